"""Colocalisation of signals with QTL sources: on synthetic statistics, and at the SORT1 locus."""

import numpy as np
import polars as pl
import pytest

import varweigh
from varweigh.mediator.inputs import loading
from varweigh.mediator.results.explanation_text import format_explanation

POSITIONS = np.arange(1, 201) * 1000
CAUSAL_ALLELE = "1:100000:A:G"
SORT1, PSRC1, CELSR2 = "ENSG00000134243", "ENSG00000134222", "ENSG00000143126"
SORT1_ALLELE = "1:109274968:G:T"


def build_statistics(causal_position, z, **constants):
    """Return synthetic statistics whose z decays with the distance from `causal_position`."""
    beta = 0.02 * z * np.exp(-abs(POSITIONS - causal_position) / 5000)
    columns = {"chrom": "1", "pos": POSITIONS, "ref": "A", "alt": "G", "beta": beta, "se": 0.02}
    return pl.DataFrame(columns | constants)


def rank_with_qtls(directory, qtls, traits=None):
    traits = build_statistics(100_000, 10) if traits is None else traits
    traits.write_csv(directory / "trait.tsv", separator="\t")
    qtls.write_csv(directory / "qtls.tsv", separator="\t")
    source = {"kind": "table", "path": str(directory / "qtls.tsv"), "gives": "Qtl"}
    source["columns"] = {name: name for name in qtls.columns}
    config = {"assembly": "GRCh38", "sources": {"qtls": source}}
    return varweigh.rank(directory / "trait.tsv", config=config, clump=True)


def get_tests(result):
    return {row["gene"]: row for row in result.graph["Colocalization"].to_dicts()}


@pytest.fixture(scope="module")
def qtls():
    shared, distinct = build_statistics(100_000, -8), build_statistics(104_000, 12)
    return pl.concat(
        [shared.with_columns(gene=pl.lit("A")), distinct.with_columns(gene=pl.lit("B"))]
    )


def test_shared_variant_colocalizes_and_overlap_does_not(qtls, tmp_path):
    result = rank_with_qtls(tmp_path, qtls)
    tests = get_tests(result)
    assert not any("no colocalisation test" in notice for notice in result.run.notices)
    assert tests["A"]["probability"] > 0.99
    assert (tests["A"]["variant"], tests["A"]["direction"]) == (CAUSAL_ALLELE, -1)
    assert tests["B"]["probability"] < 0.01 < 0.99 < tests["B"]["distinct_probability"]
    text = format_explanation(result.explain(CAUSAL_ALLELE)[0])
    assert "H4 1.000  A; H3 0.000; 200 shared variants; per ALT, trait +0.2 and QTL -0.16" in text
    result.save(tmp_path / "saved.run")
    assert get_tests(varweigh.load(tmp_path / "saved.run")) == tests


def test_direction_is_per_allele_whichever_is_the_effect_allele(qtls, tmp_path):
    traits = build_statistics(100_000, -10, effect_allele="A", other_allele="G")
    tests = get_tests(rank_with_qtls(tmp_path, qtls, traits))
    assert (tests["A"]["trait_beta"], tests["A"]["direction"]) == (pytest.approx(0.2), -1)


def test_rows_discarded_from_a_large_file_are_read_again(qtls, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "_LARGE_FILE_BYTES", 0)
    assert get_tests(rank_with_qtls(tmp_path, qtls))["A"]["variant_count"] == POSITIONS.size


def test_statistics_filtered_by_significance_are_not_tested(tmp_path):
    qtls = build_statistics(100_000, 8, gene="A").with_columns(pl.col("beta") + 0.08)
    result = rank_with_qtls(tmp_path, qtls)
    assert get_tests(result) == {}
    assert any("not only significant rows" in notice for notice in result.run.notices)


def test_fine_mapped_rows_remain_in_the_full_statistics(qtls, tmp_path):
    qtls = qtls.filter(gene="A").with_columns(posterior=pl.when(pos=100_000).then(0.9))
    traits = build_statistics(100_000, 6)
    tests = rank_with_qtls(tmp_path, qtls, traits).graph["Colocalization"].sort("method")
    assert tests["method", "variant_count"].rows() == [("clpp", 1), ("coloc_abf", POSITIONS.size)]


def test_credible_sets_give_clpp(tmp_path):
    sites = {"chrom": "1", "pos": [100_000, 101_000], "ref": "A", "alt": "G"}
    traits = pl.DataFrame(sites | {"pip": [0.7, 0.3], "credible_set": "a"})
    qtls = pl.DataFrame(sites | {"posterior": [0.1, 0.8], "gene": "A"})
    test = get_tests(rank_with_qtls(tmp_path, qtls, traits))["A"]
    assert (test["method"], test["variant"], test["direction"]) == ("clpp", "1:101000:A:G", None)
    assert test["probability"] == pytest.approx(0.7 * 0.1 + 0.3 * 0.8)


def test_sort1_matches_coloc_abf(shared, tmp_path):
    directory = shared / "data/reference/grch38-sort1"
    indices = {"gene": 0, "chrom": 1, "pos": 2, "ref": 3, "alt": 4, "beta": 9, "se": 10}
    columns = {name: pl.nth(index) for name, index in indices.items()}
    sources = {}
    for tissue in ("liver", "adipose_subcutaneous"):
        path = directory / f"gtex.{tissue}.tsv.gz"
        rows = pl.read_csv(path, separator="\t", has_header=False, infer_schema=False)
        rows = rows.select(**columns).filter(pl.col("gene").is_in([SORT1, PSRC1, CELSR2]))
        rows.write_csv(tmp_path / f"{tissue}.tsv", separator="\t")
        sources[tissue] = {"kind": "table", "path": str(tmp_path / f"{tissue}.tsv"), "gives": "Qtl"}
        sources[tissue] |= {"columns": {n: n for n in columns}, "constants": {"tissue": tissue}}
    traits = pl.read_csv(tmp_path / "liver.tsv", separator="\t").filter(gene=SORT1).drop("gene")
    inputs = pl.read_csv(
        shared / "data/gwas/finemap_truth/coloc/inputs.tsv.gz", separator="\t", infer_schema=False
    )
    allele_ids = inputs.filter(pair="liver_SORT1_vs_adipose_SORT1")["id"]
    allele_id = pl.format("chr{}_{}_{}_{}", "chrom", "pos", "ref", "alt")
    traits = traits.filter(allele_id.is_in(allele_ids.implode()))
    result = varweigh.rank(traits, config={"assembly": "GRCh38", "sources": sources}, clump=True)
    tests = result.graph["Colocalization"].filter(locus=1)
    truth = pl.read_csv(shared / "data/gwas/finemap_truth/coloc/posteriors.tsv", separator="\t")
    for pair, gene, tissue in (
        ("liver_PSRC1", PSRC1, "liver"),
        ("liver_CELSR2", CELSR2, "liver"),
        ("adipose_SORT1", SORT1, "adipose_subcutaneous"),
    ):
        (test,) = tests.filter(gene=gene, tissue=tissue).to_dicts()
        *_, h3, h4 = truth.filter(pair=f"liver_SORT1_vs_{pair}", p12=1e-5).row(0)
        assert test["probability"] == pytest.approx(h4, abs=1e-8)
        assert test["distinct_probability"] == pytest.approx(h3, abs=1e-8)
        assert (test["probability"] > 0.8) == (tissue == "liver")
    liver_tests = tests.filter(tissue="liver")
    assert set(liver_tests["variant", "direction"].rows()) == {(SORT1_ALLELE, 1)}
