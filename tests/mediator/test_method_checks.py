import pytest
from support.slices import PHASED, build_chr22_config

import varweigh
from varweigh.errors import ConfigError


@pytest.fixture(scope="module")
def result():
    return varweigh.rank(["rs874100", "rs882745"], example=True)


@pytest.mark.parametrize("method", ["probabilistic", "combined"])
def test_probability_methods_refuse_rules_in_points(result, method):
    with pytest.raises(ConfigError, match="needs weights from 0 to"):
        result.rescore(method=method, rules="functional")


def test_paper_method_reports_ignored_context(result):
    (warning,) = result.rescore(method="logical", tissue="liver", hard=True).warnings
    assert "logical method ignores the tissue" in warning


def test_probabilistic_method_reports_missing_evidence(result):
    assert any("found no evidence" in w for w in result.rescore(method="probabilistic").warnings)


def test_allele_in_a_noncoding_transcript_is_within_its_gene(shared):
    result = varweigh.rank("rs3088200", config=build_chr22_config(shared))
    assert result.rows["candidate_genes"].to_list() == ["ZNF74 (within gene)"]


def test_panel_of_another_population_gives_no_proxies(shared):
    config = build_chr22_config(shared, panel=PHASED | {"population": "EUR"})
    result = varweigh.rank("rs12628193", config=config, ld=0.8, population="AFR")
    assert result.rows.height == 1
    assert any("its `population` is EUR" in warning for warning in result.warnings)
