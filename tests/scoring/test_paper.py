import polars as pl
import pytest
from support.scoring import A, B, build_graph, get_rule_set

from varweigh.errors import ConfigError
from varweigh.rules import derive
from varweigh.scoring import paper

PS, PR = 0.9, 0.8
SCORES = [("sift", 0.2), ("polyphen", 0.4), ("spliceai", 0.3), ("phastcons", 0.9)]
C = PR * (max((0.8 + 0.4) / 2, 0.3) + 0.9) / 2


@pytest.fixture(scope="module")
def derived():
    graph = build_graph(
        [{"id": A, "belief": PS * PR, "confidence": PR}, {"id": B, "belief": PS}],
        Consequence=[
            {"term": "splice_region_variant", "belief": 0.5, "transcript": f"T{n}"}
            for n in range(3)
        ],
        Prediction=[{"method": method, "score": score} for method, score in SCORES],
    )
    return graph, derive(get_rule_set("snpit"), graph), derive(get_rule_set("uii"), graph)


def assert_ledger_matches_scores(result):
    scores = dict(result.scores.iter_rows())
    totals = result.ledger.group_by("variant").agg(pl.sum("points"))
    assert dict(totals.iter_rows()) == pytest.approx(scores)
    assert result.ledger["counted"].equals(result.ledger["reason"].is_null())
    return scores


def test_logical_returns_leaf_weight_regardless_of_belief(derived):
    graph, tree, _ = derived
    assert assert_ledger_matches_scores(paper.logical(graph, tree)) == {A: 2, B: 1}


def test_probabilistic_averages_available_terms(derived):
    graph, _, beliefs = derived
    result = paper.probabilistic(graph, beliefs)
    assert assert_ledger_matches_scores(result) == pytest.approx(
        {A: PS * C, B: PS * paper.DEFAULT_MEAN}
    )
    assert result.ledger.filter(~pl.col("counted"))["rule"].to_list() == ["spliceai"]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [(1, PR * 0.5), (2, C * 0.5), (3, (C + 0.5) / 2), (4, 0.35 + 0.3 * C), (5, C + 0.5 - C * 0.5)],
)
def test_combined_evaluates_each_formula(derived, formula, expected):
    result = paper.combined(*derived, formula)
    assert assert_ledger_matches_scores(result)[A] == pytest.approx(PS * expected)
    assert result.terms.row(0) == pytest.approx((A, PS, PR, C, 0.5))


def test_combined_ledger_has_leaf_baseline_and_record_adjustments(derived):
    ledger = paper.combined(*derived, 2).ledger.filter("counted")
    points = dict(ledger.filter(variant=A).select("rule", "points").iter_rows())
    assert points["splice_region"] == pytest.approx(PS * PR * paper.DEFAULT_MEAN * 0.5)
    assert points["polyphen"] < 0 < points["sift"]
    assert ledger.filter(variant=B)["line"].to_list() == ["class"]
    assert set(paper.combined(*derived, 1).ledger.filter("counted")["line"]) == {"class"}


def test_combined_rejects_unknown_formula(derived):
    with pytest.raises(ConfigError, match="1 to 5"):
        paper.combined(*derived, 6)
