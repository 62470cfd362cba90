"""Rescores one derivation under several contexts, without rerunning lookups or rules."""

from collections.abc import Mapping

import polars as pl

from varweigh.schema.derivation import Derivation
from varweigh.schema.graph import Graph
from varweigh.scoring.context import Context
from varweigh.scoring.evidence import weigh


def by_context(
    graph: Graph, derivation: Derivation, contexts: Mapping[str, Context]
) -> pl.DataFrame:
    """Return `variant`, then `score_NAME rank_NAME` per context. Equal scores share a rank."""
    table = graph["Variant"].select(variant="id")
    for name, context in contexts.items():
        scores = weigh(graph, derivation, context).scores
        score = pl.col("score").fill_null(0.0)
        table = (
            table.join(scores, on="variant", how="left")
            .with_columns(
                score.alias(f"score_{name}"),
                score.rank("min", descending=True).cast(pl.Int64).alias(f"rank_{name}"),
            )
            .drop("score")
        )
    return table.sort(*(f"rank_{name}" for name in contexts), "variant")


def rank_moves(
    graph: Graph, derivation: Derivation, context: Context, other: Context
) -> pl.DataFrame:
    """Return `variant score rank other_score other_rank moved`.

    `moved` is positive if the allele ranks higher under `other` than under `context`.
    """
    table = by_context(graph, derivation, {"one": context, "other": other})
    return table.select(
        "variant",
        score="score_one",
        rank="rank_one",
        other_score="score_other",
        other_rank="rank_other",
        moved=pl.col("rank_one") - pl.col("rank_other"),
    )
