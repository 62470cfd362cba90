"""Conversions of association statistics, shared by input files and mapped sources."""

import math
from collections.abc import Sequence

import polars as pl

MIN_FLOAT_P_VALUE = 1e-300
"""Smaller p-values may underflow a float, so -log10 p is parsed from their text."""


def convert_odds_ratio_to_beta(odds_ratio: pl.Expr) -> pl.Expr:
    """Return the effect size on the natural log-odds scale."""
    return odds_ratio.log()


def convert_z_to_neg_log10_p(z: pl.Expr) -> pl.Expr:
    """Return -log10 of the two-sided p-value of a z-score (beta / SE), without underflow."""

    def compute_log_tail(values: pl.Series) -> pl.Series:
        if values.null_count() == len(values):
            return values
        from scipy.special import log_ndtr

        return pl.Series(log_ndtr(-values.abs().to_numpy()), nan_to_null=True)

    log_tail = z.cast(pl.Float64).map_batches(compute_log_tail, pl.Float64, is_elementwise=True)
    log_p = log_tail + math.log(2)
    return pl.when(log_p.is_finite()).then(log_p.abs() / math.log(10))


def convert_neg_log10_p_to_z(neg_log_p: pl.Expr) -> pl.Expr:
    """Return the absolute z-score of a two-sided -log10 p, without underflow."""

    def compute_quantile(log_tail: pl.Series) -> pl.Series:
        if log_tail.null_count() == len(log_tail):
            return log_tail
        from scipy.special import ndtri_exp

        return pl.Series(ndtri_exp(log_tail.to_numpy()), nan_to_null=True).abs()

    log_tail = -neg_log_p.cast(pl.Float64) * math.log(10) - math.log(2)
    return log_tail.map_batches(compute_quantile, pl.Float64, is_elementwise=True)


def flip_effect_allele(
    records: pl.DataFrame, should_flip: pl.Expr, signed_columns: Sequence[str] = ()
) -> pl.DataFrame:
    """Express the rows where `should_flip` is true in terms of the other allele.

    Negates `beta` and `signed_columns`, and complements `frequency` and `allele_count` (which
    becomes null without `allele_number`). Columns that `records` lacks are skipped.
    """
    flipped = {column: -pl.col(column) for column in ("beta", *signed_columns)}
    flipped["frequency"] = 1 - pl.col("frequency")
    total = pl.col("allele_number") if "allele_number" in records.columns else pl.lit(None)
    flipped["allele_count"] = total - pl.col("allele_count")
    return records.with_columns(
        pl.when(should_flip).then(value).otherwise(column).alias(column)
        for column, value in flipped.items()
        if column in records.columns
    )
