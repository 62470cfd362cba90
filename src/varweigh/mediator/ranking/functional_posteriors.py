"""Reweighting of each signal's posteriors by its alleles' scores."""

import polars as pl

from varweigh.schema.results import RankingOptions
from varweigh.scoring.evidence import ODDS_PER_POINT

_posterior, _weight, _value = pl.col("posterior"), pl.col("weight"), pl.col("functional_posterior")
_MAX_POINT_DIFFERENCE = 900
"""A larger difference between two scores would underflow their odds ratio."""


def add_functional_posteriors(rows: pl.DataFrame, options: RankingOptions) -> pl.DataFrame:
    """Add `functional_posterior`: `posterior` * `ODDS_PER_POINT` ** `score`, rescaled by `locus`.

    Each signal retains its sum. An unscored allele counts as 0 points. The scores of the paper's
    methods are not log odds, so they give no functional posterior.
    """
    if options.method != "evidence" or not rows["posterior_method"].count():
        return rows
    score = pl.col("score").fill_null(0)
    points = (score - score.max().over("locus")).clip(-_MAX_POINT_DIFFERENCE)
    in_signal = pl.col("posterior_method").is_not_null()
    rows = rows.with_columns(
        weight=pl.when(in_signal).then(_posterior * ODDS_PER_POINT**points), is_capped=False
    )
    # The posteriors of a signal with several causal variants sum to more than 1. An allele that
    # would exceed 1 is capped, and the others share the rest.
    while True:
        free_mass = (_posterior.sum() - pl.col("is_capped").sum()).over("locus")
        free_weight = _weight.filter(~pl.col("is_capped")).sum().over("locus")
        share = (_weight / free_weight).fill_nan(0) * free_mass.clip(0)
        rows = rows.with_columns(functional_posterior=pl.when("is_capped").then(1).otherwise(share))
        if not (rows["functional_posterior"] > 1).any():
            return rows.drop("weight", "is_capped")
        rows = rows.with_columns(is_capped=(_value >= 1).fill_null(False))
