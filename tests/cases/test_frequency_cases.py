"""The frequency model on the shared cases and on real population files."""

import pytest
from support.fake_ensembl import make_replay_handler
from support.synthetic_genome import format_info_line, format_vcf

import varweigh
from varweigh.testing import Loopback, Recording


def test_founder_and_small_populations_are_excluded(cli, shared):
    path = shared / "cases/founder-population-frequency/in.vcf"
    rows = cli("rank", path, "--local", "--rules", "mendelian", "--format", "tsv").rows
    assert len(rows) == 3
    assert len({row["score"] for row in rows}) == 1
    assert all("very rare" in row["evidence"] for row in rows)


def test_column_filter_and_rules_agree(cli, shared):
    config = shared / "cases/frequency-column/c.toml"
    options = ("--rules", "mendelian", "--format", "tsv", "--where", "frequency < 0.01")
    [row] = cli("rank", "1:949523:C:T", "--config", config, *options).rows
    assert row["status"] == "ranked"
    assert float(row["frequency"]) == pytest.approx(4e-6)
    assert float(row["max_frequency"]) < 4e-6
    assert "too common" not in row["evidence"]


def test_f508del_is_not_erased_by_its_frequency(shared):
    path = shared / "recordings/ensembl/vep_region_post_4_variants_all_scores_2026.json"
    f508del, tp53_p72r = alleles = ["7:117559590:ATCT:A", "17:7676154:G:C"]
    with Loopback(make_replay_handler(path)) as server:
        config = {"assembly": "GRCh38", "sources": {"ensembl": {"url": server.url, "rate": 999}}}
        table = varweigh.rank(alleles, config=config, rules="mendelian").table
    scores = dict(table.select("variant", "score").rows())
    assert scores[f508del] > 2
    assert scores[tp53_p72r] < -10


@pytest.mark.parametrize(
    ("review_status", "min_score"), [("", 0), ("reviewed_by_expert_panel", 10)]
)
def test_hbs_is_not_erased_by_its_frequency(shared, tmp_path, review_status, min_score):
    """The counts are gnomAD's. The annotation that carries the verdict is synthetic."""
    path = shared / "recordings/gnomad/aliased_batch_rs334_rs1801133_partial_error_2026.json"
    body = {"data": {"k0": Recording.load(path).response.body["data"]["sickle"]}}
    names = "Allele|Consequence|SYMBOL|ClinVar_CLNSIG|ClinVar_CLNREVSTAT"
    info = f"CSQ=A|missense_variant|HBB|Pathogenic|{review_status}"
    line = format_info_line("CSQ", ".", "String", f"Format: {names}")
    (tmp_path / "in.vcf").write_text(format_vcf([("11", 5227002, ".", "T", "A", info)], line))
    with Loopback(lambda call: body) as server:
        config = {"assembly": "GRCh38", "sources": {"gnomad": {"url": server.url, "rate": 999}}}
        result = varweigh.rank(tmp_path / "in.vcf", config=config, rules="mendelian", consent=True)
    [row] = result.table.to_dicts()
    assert (row["max_frequency_population"], row["max_frequency"] > 0.04) == ("AFR", True)
    assert row["score"] > min_score


def test_allele_fixed_in_a_small_cohort_is_common(shared):
    path = shared / "data/reference/grch37-chr22-20m/exome_cohort.sites.vcf.gz"
    config = {"assembly": "GRCh37", "sources": {"cohort": {"kind": "sites", "path": str(path)}}}
    row = varweigh.rank(["22:20779973:C:CG"], config=config, rules="mendelian").table.to_dicts()[0]
    assert row["frequency"] == 1
    assert row["evidence"] == "against: too common in all samples"
