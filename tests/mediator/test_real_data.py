"""Common sources of error in variant annotation, tested on real data."""

import polars as pl
import pytest
from support.slices import (
    CHAINS,
    CLINVAR,
    PHASED,
    UNPHASED,
    build_app_gene_config,
    build_chr1_config,
    build_chr22_config,
)
from support.synthetic_genome import format_vcf

import varweigh


def rank_rows(inputs, config, **options):
    return varweigh.rank(inputs, config=config, **options).rows.to_dicts()


@pytest.fixture
def write_file(tmp_path):
    def write(text, name="input.tsv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def test_rsid_expands_to_all_alleles(shared):
    result = varweigh.rank("rs63750264", config=build_app_gene_config(shared))
    assert set(result.table["input"]) == {"rs63750264"}
    on_app = result.graph["Consequence"].filter(
        transcript="ENST00000346798", term="missense_variant"
    )
    assert dict(on_app.select("variant", "protein_change").rows()) == {
        "21:25891784:C:A": "p.Val717Phe",
        "21:25891784:C:G": "p.Val717Leu",
        "21:25891784:C:T": "p.Val717Ile",
    }


def test_effect_allele_selects_one_allele(shared, write_file):
    input_path = write_file("rsid\teffect_allele\tother_allele\tp\nrs63750264\tT\tC\t0.01\n")
    assert [row["variant"] for row in rank_rows(input_path, build_app_gene_config(shared))] == [
        "21:25891784:C:T"
    ]


def test_unknown_rsid_reason_names_source(shared):
    (row,) = rank_rows("rs7422339", build_chr22_config(shared))
    assert row["status"] == "not_found"
    assert "not found in known" in row["reason"]


def test_rows_join_on_position_and_alleles(shared):
    config = build_chr22_config(shared)
    table = varweigh.rank(config["folder"] / "gwas.bolt-lmm.tsv", config=config).table
    assert table.height == 2608
    assert set(table["status"]) == {"ranked"}
    assert table.filter(pl.col("input").str.contains("rs177428"))["rsid"].to_list() == [
        "rs80296680"
    ]


def test_assembly_check_uses_whole_input(shared, write_file):
    result = varweigh.rank(
        write_file("22 20443002 T C\n22 20241019 A G\n"), config=build_chr22_config(shared)
    )
    matching_row, mismatching_row = result.table.to_dicts()
    assert (mismatching_row["status"], mismatching_row["reason"][:29]) == (
        "refused",
        "REF is T, but GRCh37 has C th",
    )
    assert "another assembly" in matching_row["reason"]
    assert "--assembly GRCh38" in result.warnings[0]


def test_other_assembly_is_lifted(shared, write_file):
    config = build_chr22_config(shared) | {"liftover": CHAINS}
    lifted = rank_rows(write_file("22 20443002 T C\n22 20241019 A G\n"), config, assembly="GRCh38")
    assert {(row["variant"], row["rsid"]) for row in lifted} == {
        ("22:20797289:T:C", "rs5763911"),
        ("22:20228542:A:G", "rs701428"),
    }


def test_file_on_wrong_assembly_is_rejected(shared, write_file):
    variants = varweigh.rank("22:20770000-20800000", config=build_chr22_config(shared)).table[
        "variant"
    ]
    allele_fields = [variant.split(":") for variant in variants]
    shifted = "".join(f"{c}:{int(p) + 1234}:{r}:{a}\n" for c, p, r, a in allele_fields)
    result = varweigh.rank(write_file(shifted), config=build_chr22_config(shared))
    assert result.counts == {"refused": len(variants)}
    assert result.is_input_rejected


HEADER = "rsid\teffect_allele\tother_allele\tbeta\teffect_allele_frequency\tp_value\n"


def test_swapped_alleles_negate_beta(shared, write_file):
    (row,) = rank_rows(
        write_file(HEADER + "rs874100\tG\tC\t-0.0178\t0.632\t1e-18\n"), build_chr22_config(shared)
    )
    assert (row["variant"], row["beta"], row["study_frequency"]) == (
        "22:20779822:G:C",
        0.0178,
        0.368,
    )
    assert "swapped" in row["reason"]


def test_strand_is_inferred(shared, write_file):
    text = "rs701428\tC\tT\t0.1\t0.62\t0.1\nrs62222177\tC\tG\t0.1\t0.12\t0.1\n"
    text += "rs4819858\tC\tG\t0.1\t0.49\t0.1\n"
    actual = {
        row["rsid"]: row for row in rank_rows(write_file(HEADER + text), build_chr22_config(shared))
    }
    assert (actual["rs701428"]["variant"], actual["rs701428"]["beta"]) == ("22:20228542:A:G", 0.1)
    assert "reverse strand" in actual["rs701428"]["reason"]
    assert (actual["rs62222177"]["variant"], actual["rs62222177"]["beta"]) == (
        "22:20032007:C:G",
        0.1,
    )
    assert "inferred" in actual["rs62222177"]["reason"]
    assert (actual["rs4819858"]["status"], actual["rs4819858"]["beta"]) == ("ranked", None)
    assert "direction unknown" in actual["rs4819858"]["reason"]


def test_indel_representations_normalize_to_one_allele(shared):
    representations = [
        *("22 20004216 TGCGGC T", "22 20004221 CGCGGC C", "22 20004216 TGCGGCG TG"),
        "NC_000022.10:g.20004226_20004230del",
    ]
    (row,) = rank_rows(representations, build_chr22_config(shared))
    assert (row["variant"], row["rsid"]) == ("22:20004216:TGCGGC:T", "rs551721384")
    assert row["input"].split(",") == representations


@pytest.mark.parametrize("genes", ["genes.ensembl75.gtf.gz", "genes.refgene.gtf.gz"])
def test_contig_names_are_normalized(shared, genes):
    config = build_chr22_config(shared, genes={"kind": "gene-models", "path": genes})
    (row,) = rank_rows(
        ["22:20779822:G:C", "chr22:20779822:G:C", "NC_000022.10:g.20779822G>C"], config
    )
    assert (row["gene"], row["consequence"]) == ("SCARF2", "missense_variant")


def test_source_without_shared_contigs_warns(shared):
    result = varweigh.rank("1:865580:G:A", config=build_chr22_config(shared))
    assert result.table.select("status", "score").row(0) == ("not_found", None)
    assert "not covered by genes" in result.table["reason"][0]
    assert any("genes covers none of the input" in warning for warning in result.warnings)


def test_mitochondrial_genetic_code(shared):
    config = {
        "folder": shared / "data/reference/mt-rcrs",
        "genome": "genome.fa.gz",
        "sources": {"genes": {"kind": "gene-models", "path": "genes.ensembl107.gtf.gz"}},
    }
    actual = {
        row["variant"]: row["consequence"]
        for row in rank_rows(["chrM 5921 A G", "MT 5949 G A"], config)
    }
    assert actual == {"MT:5921:A:G": "synonymous_variant", "MT:5949:G:A": "stop_gained"}


def test_non_sequence_alleles_are_rejected(shared, write_file):
    alts = [("C,*", "."), ("<NON_REF>", "."), ("<DEL>", "END=20790000"), (".", ".")]
    vcf = write_file(format_vcf([("22", 20779822, ".", "G", *alt) for alt in alts]), "input.vcf")
    first, *others = rank_rows(vcf, build_chr22_config(shared))
    assert (first["variant"], first["consequence"]) == ("22:20779822:G:C", "missense_variant")
    assert [(row["status"], row["consequence"]) for row in others] == [("refused", None)] * 4


def test_bed_interval_bounds(shared):
    config = build_chr22_config(
        shared,
        enhancers={
            "kind": "bed",
            "path": "fantom5_enhancers.bed.gz",
            "constants": {"kind": "enhancer"},
        },
    )
    genome = varweigh.Mediator(config).get_source_set().genome
    bases = {
        pos: genome.fetch("22", pos, pos).decode()
        for pos in (20068627, 20068628, 20068902, 20068903)
    }
    alleles = [f"22:{pos}:{ref}:{'A' if ref != 'A' else 'C'}" for pos, ref in bases.items()]
    inside = varweigh.rank(alleles, config=config).graph["RegulatoryFeature"]["variant"]
    assert [allele in inside for allele in alleles] == [False, True, True, False]


def test_evidence_joins_on_allele(shared):
    graph = varweigh.rank("21 25162996 C T", config=build_app_gene_config(shared)).graph
    assert graph["Frequency"].filter(population="AFR")["frequency"].to_list() == [0]
    graph = varweigh.rank("1 977433 C T", config=build_chr1_config(shared, clinvar=CLINVAR)).graph
    assert graph["ClinicalAssertion"]["significance"].to_list() == ["likely_benign"]


def test_frequency_filter_uses_alt_frequency(shared):
    (row,) = rank_rows("rs1209259", build_chr22_config(shared), where="frequency < 0.05")
    assert (row["status"], row["frequency"]) == ("filtered", pytest.approx(0.982, abs=1e-3))


def test_missing_frequency_is_not_zero(shared):
    result = varweigh.rank(
        "22 20797289 T C",
        config=build_chr22_config(shared),
        where="frequency < 0.01",
        rules="mendelian",
    )
    (row,) = result.table.to_dicts()
    assert (row["status"], row["frequency"]) == ("ranked", None)
    assert "unknown whether frequency < 0.01" in row["reason"]
    assert result.graph.get_lookups("Frequency")["outcome"].to_list() == ["not_covered"]


def test_clinvar_significance_is_parsed(shared):
    early = {"kind": "sites", "path": "1000g.early_calls.sites.vcf.gz"}
    config = build_chr1_config(shared, clinvar=CLINVAR, early=early)
    result = varweigh.rank(
        ["1 865580 G A", "1 911595 A G", "1 977433 C G"], config=config, rules="mendelian"
    )
    significances = dict(result.graph["ClinicalAssertion"].select("variant", "significance").rows())
    assert significances["1:865580:G:A"] == "conflicting"
    assert result.table["variant"][0] == "1:977433:C:G"
    (common,) = result.explain("1:911595:A:G")
    assert common.row.score < 0
    assert {"ClinicalAssertion", "Frequency"} <= {record.entity for record in common.records}


def test_gene_matches_displayed_consequence(shared):
    result = varweigh.rank("22 20100133 G A", config=build_chr22_config(shared))
    assert result.table.select("gene", "consequence").row(0) == ("TRMT2A", "missense_variant")
    consequences = result.graph["Consequence"]
    assert consequences.filter(transcript="ENST00000252136")["protein_change"].to_list() == [
        "p.Pro611Ser"
    ]
    assert {
        ("RANBP1", "upstream_gene_variant"),
        ("DGCR8", "downstream_gene_variant"),
        ("TRMT2A", "3_prime_UTR_variant"),
    } <= set(consequences.select("gene", "term").rows())


def test_duplicate_records_count_once(shared):
    once = varweigh.rank("1 977433 C G", config=build_chr1_config(shared, a=CLINVAR))
    twice = varweigh.rank("1 977433 C G", config=build_chr1_config(shared, a=CLINVAR, b=CLINVAR))
    assert twice.graph["ClinicalAssertion"]["reporters"].to_list() == ["a,b"]
    assert twice.table["score"][0] == once.table["score"][0]


def test_later_release_supersedes_earlier(shared):
    old_release = {"kind": "clinvar", "path": "clinvar.20191007.vcf.gz"}
    two_releases = varweigh.rank(
        "1 955654 C T", config=build_chr1_config(shared, new=CLINVAR, old=old_release)
    )
    assert set(
        two_releases.graph["ClinicalAssertion"].select("significance", "superseded", "date").rows()
    ) == {
        ("likely_benign", False, "2023-07-10"),
        ("uncertain", True, "2019-10-07"),
    }
    assert (
        two_releases.table["score"][0]
        == rank_rows("1 955654 C T", build_chr1_config(shared, new=CLINVAR))[0]["score"]
    )


def test_p_value_underflow(shared, write_file):
    text = "rsid\tp\tbeta\tse\nrs701428\t1e-400\t1\t1\nrs5763911\t3e-350\t1\t1\n"
    text += "rs1209259\t0\t1\t0.02\n"
    actual = {
        row["rsid"]: row["neg_log_p"]
        for row in rank_rows(write_file(text), build_chr22_config(shared))
    }
    assert actual == pytest.approx(
        {"rs701428": 400, "rs5763911": 349.52, "rs1209259": 544.67}, abs=0.01
    )
    regenie = write_file("CHROM GENPOS ID ALLELE0 ALLELE1 LOG10P\n22 20228542 rs701428 A G 7.5\n")
    assert rank_rows(regenie, build_chr22_config(shared))[0]["neg_log_p"] == 7.5


def test_lead_missing_from_panel_is_reported(shared):
    table = varweigh.rank(
        ["rs12628193", "rs5763911"], config=build_chr22_config(shared, panel=PHASED), ld=0.8
    ).table
    assert table.filter(input="rs12628193").height == 7
    assert table["rsid"][0] == "rs874100"
    assert "1000g.eur358" in table["reason"][0]
    assert "not in the panel" in table.filter(rsid="rs5763911")["reason"].item()


def test_clumps_match_plink(shared):
    config = build_chr22_config(shared, panel=UNPHASED)
    result = varweigh.rank(config["folder"] / "gwas.bolt-lmm.tsv", config=config, clump=True)
    leads = result.table.filter(pl.col("variant") == pl.col("lead"))
    assert leads["rsid"].to_list() == ["rs874100", "rs9680797"]
    assert sum(result.counts.values()) == 2608
    assert result.table.filter(rank=1)["locus"].to_list() == [1, 2]


@pytest.mark.parametrize("method", ["evidence", "logical", "probabilistic", "combined"])
def test_every_input_has_a_row(shared, method):
    hits = shared / "data/inputs/lists/chr22_hits_rsids.txt"
    table = varweigh.rank(hits, config=build_chr22_config(shared), method=method).table
    assert {name for cell in table["input"] for name in cell.split(",")} == set(
        hits.read_text().split()
    )
    assert set(table["status"]) == {"ranked"}
    if method == "logical":
        intronic = table.filter(consequence="intron_variant")["score"]
        assert table.filter(rsid="rs874100")["score"].item() > intronic.max()


@pytest.mark.parametrize("name", ["22:20770000-20800000", "SCARF2"])
def test_region_and_gene_expand_to_alleles(shared, name):
    assert "rs874100" in varweigh.rank(name, config=build_chr22_config(shared)).table["rsid"]


def test_source_on_other_assembly_is_queried_through_chain(shared, write_file):
    lab = write_file("chrom\tpos\tref\talt\tscore\n22\t20443002\tT\tC\t31\n")
    columns = {name: name for name in ("chrom", "pos", "ref", "alt", "score")}
    source = {"kind": "table", "path": lab, "gives": "Prediction", "assembly": "GRCh38"}
    config = build_chr22_config(
        shared, lab=source | {"columns": columns, "constants": {"method": "cadd"}}
    )
    unlifted = varweigh.rank("rs5763911", config=config)
    assert "no to_GRCh38 chain" in unlifted.warnings[0]
    lifted = varweigh.rank("rs5763911", config=config | {"liftover": CHAINS})
    assert lifted.graph["Prediction"].select("variant", "score").rows() == [("22:20797289:T:C", 31)]


def test_plink_proxies_are_oriented_without_genome(shared):
    config = build_chr22_config(shared, panel=UNPHASED)
    expected = varweigh.rank("rs12628193", config=config, ld=0.2).table["variant"]
    actual = varweigh.rank("rs12628193", config=config | {"genome": None}, ld=0.2).table["variant"]
    assert set(actual) == set(expected)
