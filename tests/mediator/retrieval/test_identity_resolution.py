"""Identity of genes, lifted alleles and site-level records, on synthetic files."""

import pytest
from support.synthetic_genome import SEQUENCE, format_gtf, format_info_line, format_vcf

import varweigh
from varweigh.errors import ConfigError
from varweigh.scoring.context import Context

ALPHA_ALLELE = "1:1017:C:T"
BETA_ALLELE = "1:15244:G:A"
CONSTRAINT = {
    "kind": "table",
    "path": "constraint.tsv",
    "gives": "Constraint",
    "columns": {"gene": "gene", "value": "z"},
    "constants": {"metric": "missense_z"},
}
GENE_MODELS = {"kind": "gene-models", "path": "genes.gtf"}
SITES = {"kind": "sites", "path": "sites.vcf"}
HGNC_TEXT = (
    "hgnc_id\tsymbol\tname\tprev_symbol\tentrez_id\tensembl_gene_id\tuniprot_ids\n"
    'HGNC:1\tNEWALPHA\talpha\t"ALPHA|OLDALPHA|REUSED"\t1\tENSG90000000001\t\n'
    "HGNC:2\tBETA\tbeta\tREUSED\t2\tENSG90000000002\t\n"
)


@pytest.fixture
def rank_with(tmp_path, tiny):
    def rank_inputs(inputs, sources, files, settings=None, **options):
        for name, text in ({"genes.gtf": format_gtf()} | files).items():
            (tmp_path / name).write_text(text)
        settings = settings or {"genome": str(tiny.genome)}
        config = {"assembly": "GRCh38", "folder": str(tmp_path), "sources": sources, **settings}
        return varweigh.rank(inputs, config=config, **options)

    return rank_inputs


def get_column(result, name):
    return dict(result.rows["variant", name].rows())


def test_genes_with_one_symbol_keep_their_own_evidence(rank_with, tmp_path):
    sources = {"genes": GENE_MODELS, "constraint": CONSTRAINT}
    files = {"constraint.tsv": "gene\tz\nENSG90000000001\t5.5\nENSG90000000002\t0.1\n"}
    alleles = [ALPHA_ALLELE, BETA_ALLELE]
    expected = get_column(rank_with(alleles, sources, files, rules="mendelian"), "score")
    assert expected[ALPHA_ALLELE] > expected[BETA_ALLELE]
    files["genes.gtf"] = format_gtf().replace("BETA", "ALPHA")
    alone = rank_with([BETA_ALLELE], sources, files, rules="mendelian")
    assert get_column(alone, "score") == {BETA_ALLELE: expected[BETA_ALLELE]}
    result = rank_with(alleles, sources, files, rules="mendelian", where=["gene = ALPHA"])
    assert get_column(result, "score") == expected
    assert result.rows["gene", "status"].rows() == [("ALPHA", "ranked")] * 2
    rules = tmp_path / "symbol.rules"
    rules.write_text(
        "line effect best\n\n"
        "rule symbol\n  when Consequence c with gene = ALPHA\n  weigh effect +2\n"
    )
    assert result.rescore(rules=rules).rows["score"].min() > 0


@pytest.mark.parametrize(
    ("symbol", "is_matched"), [("NEWALPHA", True), ("oldalpha", True), ("REUSED", False)]
)
def test_hgnc_follows_unambiguous_renames(rank_with, symbol, is_matched):
    hgnc = {"kind": "hgnc", "path": "hgnc.txt"}
    sources = {"genes": GENE_MODELS, "constraint": CONSTRAINT, "hgnc": hgnc}
    files = {"constraint.tsv": f"gene\tz\n{symbol}\t5.5\n", "hgnc.txt": HGNC_TEXT}
    result = rank_with([ALPHA_ALLELE], sources, files, rules="mendelian")
    assert result.graph["Constraint"]["gene"].to_list() == ["ALPHA"] * is_matched
    assert any("match no gene" in warning for warning in result.warnings) != is_matched


def test_gene_input_resolves_through_hgnc(rank_with, tiny):
    hgnc = {"kind": "hgnc", "path": "hgnc.txt"}
    sources = {"genes": GENE_MODELS, "known": SITES, "hgnc": hgnc}
    files = {"sites.vcf": tiny.sites.read_text(), "hgnc.txt": HGNC_TEXT}
    assert get_column(rank_with(["OLDALPHA"], sources, files), "gene")[ALPHA_ALLELE] == "ALPHA"


def test_site_level_association_counts_for_the_common_alt(rank_with):
    study = {"kind": "table", "path": "study.tsv", "gives": "Association"}
    study["columns"] = {"rsid": "snp", "p_value": "p"}
    sites = format_vcf([("1", 25000, "rs7", "A", "C,G", "AF=0.3,0.0001")], format_info_line("AF"))
    files = {"sites.vcf": sites, "study.tsv": "snp\tp\nrs7\t1e-30\n"}
    sources, rare_allele = {"genes": GENE_MODELS, "known": SITES}, "1:25000:A:G"
    baseline = get_column(rank_with(["rs7"], sources, files), "score")
    sources["study"] = study
    scores = get_column(rank_with(["rs7"], sources, files), "score")
    assert scores["1:25000:A:C"] > baseline["1:25000:A:C"]
    alone = rank_with([rare_allele], sources, files)
    assert alone.rows["score"].item() == scores[rare_allele] == baseline[rare_allele]
    assert "common ALT" in alone.rows["reason"].item()


@pytest.fixture
def rank_lifted(rank_with):
    """Rank with chains under which GRCh37 1:150 lifts to 1:1150, which lifts back to 1:550."""

    def rank_inputs(inputs, chains=("to_GRCh37", "to_GRCh38"), **options):
        rows = [("1", 150, "rs1", "C", "T", "AF=0.001"), ("1", 550, "rs2", "C", "T", "AF=0.3")]
        files = {
            "sites.vcf": format_vcf(rows, format_info_line("AF")),
            "to_GRCh38": "chain 1 chr1 9000 + 100 200 chr1 9000 + 1100 1200 1\n100\n\n",
            "to_GRCh37": "chain 1 chr1 9000 + 1100 1200 chr1 9000 + 500 600 1\n100\n\n",
        }
        sources = {"known": SITES | {"assembly": "GRCh37"}}
        settings = {"liftover": {name: name for name in chains}}
        return rank_with(inputs, sources, files, settings, rules="mendelian", **options).rows

    return rank_inputs


@pytest.mark.parametrize("chains", [("to_GRCh37", "to_GRCh38"), ("to_GRCh38",)])
def test_source_on_input_assembly_is_queried_by_input_position(rank_lifted, chains):
    rows = rank_lifted(["1:150:C:T"], chains, assembly="GRCh37")
    assert rows["variant", "rsid", "frequency"].rows() == [("1:1150:C:T", "rs1", 0.001)]


@pytest.mark.parametrize(
    ("text", "reason"), [("1:1150:C:T", "does not lift back"), ("rs1", "do not lift reliably")]
)
def test_lift_without_round_trip_is_not_trusted(rank_lifted, text, reason):
    rows = rank_lifted([text])
    assert rows["status", "frequency"].rows() == [("not_found", None)]
    assert reason in rows["reason"].item()


def test_run_without_evidence_is_not_a_ranking(cli, tiny, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text(f"[sources.known]\nkind = 'sites'\npath = '{tiny.sites}'\n")
    alleles = [f"1:{pos}:{SEQUENCE[pos - 1]}:{SEQUENCE[pos - 1]}A" for pos in (3000, 3001)]
    result = cli("rank", *alleles, "--config", config, "--format", "tsv")
    assert result.status == 3
    assert [row["status"] for row in result.rows] == ["not_found"] * 2
    assert "No source gave evidence" in result.err


@pytest.mark.parametrize("tissue", ["me\u0301ninges", "M\u00c9NINGES", "\uff4d\u00e9ninges"])
def test_tissue_names_match_in_any_unicode_form(tissue):
    assert Context(tissue=tissue).compare("tissue", "m\u00e9ninges") == ("match", 1.0)


def test_priors_accept_the_example_configuration():
    with pytest.raises(ConfigError, match="No source gives Interaction"):
        varweigh.priors(["SCARF2"], example=True)
