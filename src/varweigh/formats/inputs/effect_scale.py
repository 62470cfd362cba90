"""Detection of whether an effect column holds betas or ratios, from its SE, interval and p."""

import polars as pl

from varweigh.genomics.effect_sizes import convert_neg_log10_p_to_z

_INTERVAL_WIDTH = 2 * 1.959964
"""The width of a 95% confidence interval, in standard errors."""
_MIN_DISTRIBUTION_ROWS = 10

_effect, _se = pl.col("effect"), pl.col("se")
_lower, _upper = pl.col("ci_lower"), pl.col("ci_upper")


def compute_interval_se(is_ratio: pl.Expr) -> pl.Expr:
    """Return the SE of beta from `ci_lower` and `ci_upper`, or null if they are invalid."""
    width = pl.when(is_ratio).then((_upper / _lower).log()).otherwise(_upper - _lower)
    return pl.when(width.is_finite(), width > 0).then(width / _INTERVAL_WIDTH)


def classify_rows(values: pl.DataFrame) -> pl.Series:
    """Return whether each row's effect is a ratio, or null if the row fits both scales or neither.

    `values` has `effect se ci_lower ci_upper z strength`, where `strength` is -log10 p.
    """
    reported_z = pl.coalesce(pl.col("z").abs(), convert_neg_log10_p_to_z(pl.col("strength")))
    beta_z = _effect / pl.coalesce(compute_interval_se(pl.lit(False)), _se)
    ratio_z = _effect.log() / pl.coalesce(compute_interval_se(pl.lit(True)), _se)
    z = pl.col("reported_z")
    # Firth, saddle-point and likelihood-ratio p-values differ from the Wald test's.
    by_p = _compare_errors((beta_z.abs() - z).abs(), (ratio_z.abs() - z).abs(), 0.2 * z + 0.2)
    # A ratio is the geometric mean of its bounds, and a beta is their arithmetic mean.
    by_symmetry = _compare_errors(
        (_effect - (_lower + _upper) / 2).abs(),
        (_effect - (_lower * _upper).sqrt()).abs(),
        0.02 * (_upper - _lower),
    )
    by_fit = pl.coalesce(by_p, pl.when(z.is_null()).then(by_symmetry))
    is_ratio = pl.when((_effect < 0) | (_lower < 0)).then(False).otherwise(by_fit)
    return values.with_columns(reported_z=reported_z).select(is_ratio=is_ratio).to_series()


def _compare_errors(beta_error: pl.Expr, ratio_error: pl.Expr, tolerance: pl.Expr) -> pl.Expr:
    """Return true if only the ratio scale fits within `tolerance`, false if only beta does."""
    is_ratio = ratio_error < beta_error
    best_error = pl.min_horizontal(beta_error, ratio_error)
    worst_error = pl.max_horizontal(beta_error, ratio_error)
    is_decisive = (best_error <= tolerance) & (worst_error > 3 * best_error + tolerance / 3)
    return pl.when(is_decisive, beta_error.is_finite(), ratio_error.is_finite()).then(is_ratio)


def detect_ratio_scale(values: pl.DataFrame, is_named_ratio: bool) -> bool:
    """Return whether the effects of `values` (see `classify_rows`) are ratios.

    The majority of the rows decides. Without one, the distribution does, and then the name.
    """
    votes = classify_rows(values).drop_nulls()
    if 2 * votes.sum() != len(votes):
        return 2 * votes.sum() > len(votes)
    effects = values["effect"].drop_nulls()
    is_centered_on_one = (
        len(effects) >= _MIN_DISTRIBUTION_ROWS
        and effects.is_between(0.5, 2).sum() >= 0.8 * len(effects)
        and (effects > 0).all()
        and (effects < 1).any()
        and (effects > 1).any()
    )
    return is_named_ratio or (votes.is_empty() and is_centered_on_one)
