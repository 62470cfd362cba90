import io

import polars as pl
import pytest


@pytest.fixture
def rank_case(cli, shared, monkeypatch):
    def run_case(case, *arguments):
        monkeypatch.chdir(shared / "cases" / case)
        result = cli("rank", *arguments, "--format", "tsv")
        assert result[0] == 0, result
        return pl.read_csv(io.StringIO(result[1]), separator="\t")

    return run_case


def test_last_exon_truncation(rank_case):
    case, rules = "last-exon-truncation", ("--rules", "mendelian")
    predicted = rank_case(case, "stops.vcf", "--config", "config.toml", *rules)
    assert predicted.select("protein_change", "hgvs_c", "exon").rows() == [
        ("p.Gln58Ter", "c.172C>T", "2/14"),
        ("p.Glu766Ter", "c.2296G>T", "14/14"),
    ]
    assert predicted["evidence"].str.contains("escapes NMD").to_list() == [False, True]
    annotated = rank_case(case, "loftee.vcf", "--local", *rules)
    assert annotated["protein_change"].to_list() == ["p.Gln58Ter", "p.Glu766Ter"]
    assert "LOFTEE" in annotated["evidence"][1]
    assert predicted["score"][0] > predicted["score"][1] > annotated["score"][1]


def test_duplication_across_splice_site(rank_case):
    rows = rank_case("duplication-across-splice-site", "dups.vcf", "--config", "config.toml")
    assert rows["consequence"].to_list() == ["splice_region_variant"] * 4
    assert rows["score"].n_unique() == 1
    assert (
        rows["reason"]
        .str.contains("ambiguous placement.*(frameshift|stop_gained)")
        .all(ignore_nulls=False)
    )
