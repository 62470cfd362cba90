"""Tests of whether a trait's signal and a QTL share their causal variant."""

import numpy as np
import polars as pl

from varweigh.genomics.effect_sizes import convert_neg_log10_p_to_z
from varweigh.genomics.fine_mapping import (
    PRIOR_EFFECT_SD,
    compute_coloc_posteriors,
    compute_log_abf,
)

MIN_VARIANT_COUNT = 50
MIN_NULL_FRACTION = 0.1
"""Statistics with a smaller fraction of |z| < 1 are taken to be filtered by significance."""
MIN_COVERED_POSTERIOR = 0.5
"""A QTL data set must have statistics for this much of the signal's posterior."""
_DEFAULT_SE = 0.05

_weight = pl.col("weight")


def add_log_abf(statistics: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Add `absolute_z` and `log_abf`, from `beta se neg_log_p` and an optional `z`.

    `keys` identify a data set. Rows without a test statistic are dropped.
    """
    se = pl.when(pl.col("se") > 0).then("se")
    rows = statistics.with_columns(
        absolute_z=pl.coalesce(
            pl.col("beta") / se, pl.col("^z$"), convert_neg_log10_p_to_z(pl.col("neg_log_p"))
        ).abs(),
        se=pl.coalesce(se, se.median().over(keys), _DEFAULT_SE),
    ).filter(pl.col("absolute_z").is_finite())
    # Standard errors above the prior show that the phenotype is not in standard deviations.
    prior_sd = pl.when(pl.min("se") > 1).then(2 * pl.min("se")).otherwise(PRIOR_EFFECT_SD)
    values = rows.select("absolute_z", "se", prior_sd=prior_sd.over(keys))
    return rows.with_columns(log_abf=compute_log_abf(*values.to_numpy().T))


def compute_coloc_abf(pairs: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Return one `coloc.abf` test per group of `keys` that has full statistics for both traits.

    `pairs` has a row per shared variant: `variant`, `trait_posterior` (null outside the signal),
    and `absolute_z log_abf` for the QTL and, prefixed with `trait_`, for the trait. The result is
    each group's most probable shared allele, with `probability distinct_probability variant_count`.
    """
    pairs = pairs.filter(
        pl.all_horizontal(
            pl.len() >= MIN_VARIANT_COUNT,
            pl.sum("trait_posterior") >= MIN_COVERED_POSTERIOR,
            (pl.col("absolute_z", "trait_absolute_z") < 1).mean() >= MIN_NULL_FRACTION,
        ).over(keys)
    )
    groups = pairs.group_by(keys, maintain_order=True).agg("trait_log_abf", "log_abf")
    posteriors = np.array(
        [
            compute_coloc_posteriors(trait.to_numpy(), qtl.to_numpy())
            for trait, qtl in zip(groups["trait_log_abf"], groups["log_abf"], strict=True)
        ]
    ).reshape(-1, 5)
    tests = groups.select(
        *keys,
        distinct_probability=pl.Series(posteriors[:, 3]),
        probability=pl.Series(posteriors[:, 4]),
        variant_count=pl.col("log_abf").list.len(),
    )
    members = pairs.drop_nulls("trait_posterior")
    members = members.with_columns(weight=pl.col("trait_log_abf") + pl.col("log_abf"))
    return _select_heaviest(members, keys).join(tests, on=keys, nulls_equal=True)


def compute_clpp(pairs: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Return one CLPP per group of `keys`, from `trait_posterior` and the QTL's `posterior`.

    The result is each group's most probable shared allele, with `probability variant_count`.
    """
    pairs = pairs.with_columns(weight=pl.col("trait_posterior") * pl.col("posterior"))
    pairs = pairs.drop_nulls("weight").with_columns(
        probability=_weight.sum().over(keys).clip(0, 1), variant_count=pl.len().over(keys)
    )
    return _select_heaviest(pairs, keys)


def _select_heaviest(pairs: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    return pairs.sort(-_weight, "variant").unique(keys, keep="first", maintain_order=True)
