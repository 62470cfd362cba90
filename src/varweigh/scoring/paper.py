"""The three ranking methods of the SNPit paper, reconstructed from its text without figures.

Each method replaces the allele's Pr. In the allele's subgraph the only path to it is the join from
the query, so its s-t reliability is Ps times that Pr.
"""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from varweigh.errors import ConfigError
from varweigh.schema.derivation import Derivation
from varweigh.schema.graph import Graph
from varweigh.schema.text_columns import decode_text
from varweigh.scoring.evidence import weigh
from varweigh.scoring.scores import ScoreResult

MAX_LEAF_WEIGHT = 4
MIN_LEAF_WEIGHT = 1.0
ALTERNATIVE_MECHANISMS = ("protein", "splice", "binding_site")
"""Lines of which only the highest term enters the mean."""
DEFAULT_MEAN = 0.5
"""The mean when every term is absent. The paper specifies none; 0 would make C * L zero."""
LOGICAL_SHARE = 0.7
"""`a` in formula 4. The paper specifies no value; this one favours its more accurate method."""

_C, _L, _PR, _PS = map(pl.col, ("C", "L", "Pr", "Ps"))

FORMULAS: dict[int, tuple[str, pl.Expr, pl.Expr]] = {
    1: ("Pr * L", pl.lit(0.0), _PR * _L),
    2: ("C * L", _L, pl.lit(0.0)),
    3: ("(C + L) / 2", pl.lit(0.5), _L / 2),
    4: ("a * L + (1 - a) * C", pl.lit(1 - LOGICAL_SHARE), LOGICAL_SHARE * _L),
    5: ("C + L - C * L", 1 - _L, _L),
}
"""The text of each formula, then its slope and intercept as a linear function of C."""


def logical(graph: Graph, tree: Derivation) -> ScoreResult:
    """Score each allele by the highest weight (1 to 4) of its matching leaves in `tree`."""
    leaves = _score_leaves(graph, tree)
    scores = leaves.filter("counted").group_by("variant").agg(score=pl.sum("points"))
    weight = _compute_base_terms(graph).join(scores, on="variant", maintain_order="left")
    terms = weight.select("variant", "Ps", "Pr", C=None, L=pl.col("score") / MAX_LEAF_WEIGHT)
    return ScoreResult(
        weight.select("variant", "score"), graph, (tree.scheme,), lambda: leaves, terms
    )


def probabilistic(graph: Graph, beliefs: Derivation) -> ScoreResult:
    """Score by Ps * C, with C = Pr * mean(max(protein, splice, binding site), conservation, LD)."""
    contributions = _compute_mean_contributions(graph, beliefs)
    means = contributions.group_by("variant").agg(mean=pl.col("points").sort().sum())
    terms = (
        _compute_base_terms(graph)
        .join(means, on="variant", maintain_order="left")
        .select("variant", "Ps", "Pr", C=(_PR * pl.col("mean")).round(9), L=None)
    )
    scores = terms.select("variant", score=(_PS * _C).round(9))
    return ScoreResult(
        scores,
        graph,
        (beliefs.scheme,),
        _scale_points(lambda: contributions, terms, _PS * _PR),
        terms,
    )


def combined(graph: Graph, tree: Derivation, beliefs: Derivation, formula: int = 2) -> ScoreResult:
    """Score by Ps times `FORMULAS[formula]`, a function of C and L = leaf weight / 4.

    In the ledger, the leaf has the allele's score without records, and each record contributes in
    proportion to its difference from `DEFAULT_MEAN`.
    """
    if formula not in FORMULAS:
        raise ConfigError(f"formula must be from 1 to {len(FORMULAS)}, got {formula}.")
    _, slope, intercept = FORMULAS[formula]
    logical_result, probabilistic_result = logical(graph, tree), probabilistic(graph, beliefs)
    assert logical_result.terms is not None and probabilistic_result.terms is not None
    terms = probabilistic_result.terms.with_columns(logical_result.terms["L"])
    baseline_score = _PS * (slope * _PR * DEFAULT_MEAN + intercept)
    build_adjustments = _scale_points(
        lambda: _compute_mean_contributions(graph, beliefs, DEFAULT_MEAN), terms, _PS * _PR * slope
    )

    def build_breakdown() -> pl.DataFrame:
        unused = pl.col("counted") & pl.col("variant").is_in(
            terms.filter(slope == 0)["variant"].implode()
        )
        reason = pl.when(unused).then(pl.lit(f"formula {formula} makes no use of it here"))
        records = build_adjustments().filter(pl.col("records").list.len() > 0)
        records = records.with_columns(
            exclusion_reason=reason.otherwise("exclusion_reason"),
            counted=pl.col("counted") & ~unused,
        )
        leaves = _scale_points(
            logical_result.build_breakdown, terms, baseline_score / (_L * MAX_LEAF_WEIGHT)
        )()
        return pl.concat([leaves, records], how="diagonal")

    return ScoreResult(
        terms.select("variant", score=(_PS * (slope * _C + intercept)).round(9)),
        graph,
        (tree.scheme, beliefs.scheme),
        build_breakdown,
        terms,
    )


def _compute_base_terms(graph: Graph) -> pl.DataFrame:
    prior = (pl.col("belief") / pl.col("confidence")).fill_nan(0.0).round(9)
    return graph["Variant"].select(variant="id", Ps=prior, Pr="confidence")


def _scale_points(
    build_breakdown: Callable[[], pl.DataFrame], terms: pl.DataFrame, factor: pl.Expr
) -> Callable[[], pl.DataFrame]:
    return lambda: (
        build_breakdown()
        .join(terms.select("variant", factor=factor), on="variant", maintain_order="left")
        .with_columns(points=pl.col("points") * pl.col("factor"))
        .drop("factor")
    )


def _score_leaves(graph: Graph, tree: Derivation) -> pl.DataFrame:
    # The decision tree tests only whether a record exists, so belief is ignored.
    certain = replace(tree, encoded_findings=tree.findings.with_columns(reliability=1.0))
    leaves = decode_text(weigh(graph, certain).build_breakdown())
    return _add_default_findings(graph, leaves, "no_other_leaf", "class", MIN_LEAF_WEIGHT)


def _compute_mean_contributions(
    graph: Graph, beliefs: Derivation, offset: float = 0.0
) -> pl.DataFrame:
    """Return the findings with their contribution to the mean of terms, relative to `offset`."""
    line, counted, strength = pl.col("line"), pl.col("counted"), pl.col("strength")
    # Count a prediction once, regardless of the number of transcripts.
    prediction_nodes = pl.col("records").list.eval(
        pl.element().filter(~pl.element().is_in(graph["Consequence"]["node"].implode()))
    )
    is_first = pl.struct(
        "variant", "rule", "strength", prediction_nodes.list.max()
    ).is_first_distinct()
    term, is_alternative = pl.col("term"), line.is_in(ALTERNATIVE_MECHANISMS)
    leading_line = line.filter(is_alternative & (term == term.filter(is_alternative).max())).min()
    contributions = (
        beliefs.findings.lazy()
        .with_columns(first=is_first, whole=(strength * 1e9).round().cast(pl.Int64))
        .with_columns(votes=pl.sum("first").over("variant", "line"))
        .with_columns(
            term=(pl.col("whole") * pl.col("first")).sum().over("variant", "line") / pl.col("votes")
        )
        .with_columns(
            counted=pl.col("first") & (~is_alternative | (line == leading_line.over("variant")))
        )
        .with_columns(terms=(counted / pl.col("votes")).sum().over("variant").round())
        .with_columns(strength - offset)
        .with_columns(
            relevance=1.0,
            worth=strength,
            points=strength * counted / pl.col("votes") / pl.col("terms"),
            exclusion_reason=pl.when(~pl.col("first"))
            .then(pl.lit("the same record on another transcript"))
            .when(~counted)
            .then(pl.lit("only the highest of protein, splice and binding site counts")),
            consequence=pl.lit(None, pl.Int64),
        )
        .drop("first", "whole", "votes", "term", "terms")
        .collect(engine="in-memory")
    )
    return _add_default_findings(
        graph, contributions, "no_predictions", "none", DEFAULT_MEAN - offset
    )


def _add_default_findings(
    graph: Graph, breakdown: pl.DataFrame, rule: str, line: str, points: float
) -> pl.DataFrame:
    """Add a finding worth `points` for each allele without one, so that points sum to scores."""
    unscored = graph["Variant"].select(variant="id").join(breakdown, on="variant", how="anti")
    empty_list = pl.lit([], pl.List(pl.Int64))
    rows = unscored.with_columns(
        rule=pl.lit(rule),
        line=pl.lit(line),
        premises=empty_list,
        records=empty_list,
        counted=True,
        **dict.fromkeys(("reliability", "relevance"), 1.0),
        **dict.fromkeys(("strength", "worth", "points"), points),
    )
    return pl.concat([breakdown, rows], how="diagonal")
