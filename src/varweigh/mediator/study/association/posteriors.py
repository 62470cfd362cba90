"""Statistical posteriors of each signal's alleles: supplied, by Bayes factors, or from r2."""

import math

import polars as pl

from varweigh.mediator.resolution.rows import IS_CANDIDATE, SIGNIFICANCE
from varweigh.schema.flags import Flag, has_flag
from varweigh.schema.results import RankingOptions
lazy from varweigh.genomics.effect_sizes import MIN_FLOAT_P_VALUE, convert_neg_log10_p_to_z
lazy from varweigh.genomics.fine_mapping import (
    COVERAGE,
    PRIOR_EFFECT_SD,
    compute_log_abf,
    compute_pics_weights,
)

METHOD_DESCRIPTIONS = {
    "supplied": "as supplied",
    "abf": "by approximate Bayes factors, with one causal variant per signal",
    "susie": "by SuSiE-RSS",
    "r2_approximation": "approximated from r2 with the lead, in the manner of PICS",
    "uniform": "equal within each set, which has no statistics",
}
_DEFAULT_SE = 0.01
"""For a study without standard errors. The Bayes factors then depend only on z."""
_MAX_Z_ERROR = 0.05
_KEYS = ["locus", "variant"]

_method, _posterior = pl.col("posterior_method"), pl.col("posterior")


def select_strongest_rows(entries: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Return the most significant of the `entries` that share `keys`, whatever their order."""
    order = entries.sort(-SIGNIFICANCE, -_posterior, "beta", "z", nulls_last=True)
    return order.unique(keys, keep="first").sort(keys)


def add_absolute_z(members: pl.DataFrame) -> pl.DataFrame:
    """Add `absolute_z`: beta / SE, unless that contradicts a p-value of the same `locus`.

    Published betas and SEs are often rounded, and some p-values come from a more exact test.
    """
    neg_log_p, wald_z, p_z = pl.col("neg_log_p"), pl.col("wald_z"), pl.col("p_z")
    lowest_p = pl.max_horizontal(neg_log_p.max().over("locus"), -math.log10(MIN_FLOAT_P_VALUE))
    ratio = pl.when(pl.col("se") > 0).then(pl.col("beta") / pl.col("se"))
    members = members.with_columns(
        wald_z=pl.coalesce(ratio, "z").abs(),
        p_z=pl.coalesce(neg_log_p, pl.when(has_flag(Flag.P_IS_ZERO)).then(lowest_p)),
    ).with_columns(p_z=convert_neg_log10_p_to_z(p_z))
    is_contradicted = ((wald_z - p_z).abs() > _MAX_Z_ERROR * (p_z + 2)).any().over("locus")
    z = pl.when(is_contradicted).then(pl.coalesce(p_z, wald_z)).otherwise(pl.coalesce(wald_z, p_z))
    return members.with_columns(absolute_z=z).drop("wald_z", "p_z")


def add_posteriors(entries: pl.DataFrame, options: RankingOptions) -> pl.DataFrame:
    """Set `posterior`, `posterior_method` and `credible_set` in each signal that has no method."""
    members = entries.filter(IS_CANDIDATE, pl.col("locus").is_not_null(), _method.is_null())
    if members.is_empty():
        return entries
    members = add_absolute_z(select_strongest_rows(members, _KEYS))
    z_count = pl.col("absolute_z").count().over("locus")
    members = members.with_columns(
        posterior_method=pl.when(_posterior.count().over("locus") > 0)
        .then(pl.lit("supplied"))
        .when(z_count > int(bool(options.ld)))
        .then(pl.lit("abf"))
        .otherwise(pl.lit("r2_approximation" if options.ld else "uniform"))
    )
    weight = pl.col("weight")
    members = pl.concat(
        rows.with_columns(weight=_compute_weights(rows, method).cast(pl.Float64))
        for (method,), rows in members.partition_by("posterior_method", as_dict=True).items()
    ).with_columns(posterior=pl.coalesce(_posterior, weight / weight.sum().over("locus")))
    preceding_mass = (_posterior.cum_sum() - _posterior).over("locus", order_by=-_posterior)
    updates = members.with_columns(is_needed=preceding_mass < COVERAGE).select(
        *_KEYS, _posterior, _method, credible_set=_format_set_names()
    )
    return entries.update(updates, on=_KEYS)


def _compute_weights(members: pl.DataFrame, method: str) -> pl.Expr:
    """Return the unnormalized posteriors of `members`, whose signals all use `method`."""
    if method == "abf":
        return _compute_abf_weights(members)
    if method == "r2_approximation":
        # A lead without a p-value is assumed to be just genome-wide significant.
        threshold = -math.log10(RankingOptions().clump_p1)
        strength = SIGNIFICANCE.max().over("locus").fill_null(threshold)
        values = members.select(pl.col("r2").fill_null(1).clip(0, 1), strength)
        return pl.lit(pl.Series(compute_pics_weights(*values.to_numpy().T)))
    return pl.lit(1 if method == "uniform" else None)


def _compute_abf_weights(members: pl.DataFrame) -> pl.Expr:
    se = pl.when(pl.col("se") > 0).then("se")
    values = members.select(
        "locus", "absolute_z", se=pl.coalesce(se, se.median().over("locus"), _DEFAULT_SE)
    )
    # Standard errors above the prior show that the trait is not in standard deviations.
    prior_sd = pl.max_horizontal(PRIOR_EFFECT_SD, 2 * pl.min("se").over("locus")).alias("prior_sd")
    log_abfs = compute_log_abf(*values.select("absolute_z", "se", prior_sd).to_numpy().T)
    values = values.with_columns(log_abf=pl.Series(log_abfs, nan_to_null=True))
    return pl.lit(values.select((pl.col("log_abf") - pl.max("log_abf").over("locus")).exp())[:, 0])


def _format_set_names() -> pl.Expr:
    """Return the supplied set, or else the locus number in each computed signal's 95% set."""
    # Alleles with equal posteriors are all in the set, or all outside it.
    threshold = pl.when("is_needed").then(_posterior).min().over("locus")
    is_member = (_posterior >= threshold) & (_method != "supplied")
    is_unnamed = pl.col("credible_set").count().over("locus") == 0
    name = pl.when(is_member, is_unnamed).then(pl.col("locus").cast(pl.String))
    return pl.coalesce("credible_set", name)


def list_posterior_notices(entries: pl.DataFrame) -> list[str]:
    """Return one notice per method, with its number of signals."""
    counts = entries.drop_nulls("posterior_method").group_by(_method).agg(pl.n_unique("locus"))
    return [
        f"Posteriors of {count:,} signal{'s' * (count > 1)}: {METHOD_DESCRIPTIONS[method]}."
        for method, count in counts.sort(_method).rows()
    ]
