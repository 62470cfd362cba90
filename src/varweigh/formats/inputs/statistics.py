"""Parsing of association statistics: beta, SE, Z, frequency, posterior and -log10 p."""

import re
from collections.abc import Mapping

import polars as pl

from varweigh.formats.inputs.effect_scale import (
    classify_rows,
    compute_interval_se,
    detect_ratio_scale,
)
from varweigh.formats.inputs.row_validation import format_reason
from varweigh.genomics.effect_sizes import (
    MIN_FLOAT_P_VALUE,
    convert_odds_ratio_to_beta,
    convert_z_to_neg_log10_p,
)
from varweigh.io.delimited import normalize_column_name
from varweigh.io.values import (
    AMBIGUOUS,
    mask_missing,
    parse_neg_log10_p,
    parse_number,
)
from varweigh.schema.flags import (
    FLAGS_DTYPE,
    Flag,
    encode_flag,
    format_flag,
)
from varweigh.schema.inputs import join_reasons

STATISTIC_ROLES = (
    "p",
    "neg_log_p",
    "beta",
    "odds_ratio",
    "se",
    "z",
    "effect_frequency",
    "posterior",
    "sample_size",
)
INTERVAL_ROLES = ("ci_lower", "ci_upper", "ci")
_NEUTRAL_NAME = re.compile("effect(?:size)?|est?|estimate")
_NUMBER = r"[-−]?[\d.]+(?:,\d+)??(?:[eE][-+]?\d+)?"
_INTERVAL = rf"^[\[(]?\s*({_NUMBER})\s*(?:[-–—,;:]|to)\s*({_NUMBER})\s*[\])]?$"
_BOUND = r"^\s*(?:<=?|≤)\s*"
_ZERO = r"^(?:0+[.,]?0*|[.,]0+)(?:[eE][-+]?\d+)?$"


def is_ratio_column(cells: pl.DataFrame, role: str, decimal_comma: bool | None) -> bool:
    """Return whether the `role` column of the role-named `cells` holds ratios and not betas."""
    return detect_ratio_scale(_parse_scale_inputs(cells, role, decimal_comma), role == "odds_ratio")


def _parse_scale_inputs(cells: pl.DataFrame, role: str, decimal_comma: bool | None) -> pl.DataFrame:
    """Parse the columns that `classify_rows` reads, with the `role` column as `effect`."""

    def get_text(name: str) -> pl.Expr:
        return pl.col(name) if name in cells else pl.lit(None, pl.String)

    texts = cells.with_columns(
        effect=get_text(role),
        ci_lower=pl.coalesce(get_text("ci_lower"), get_text("ci").str.extract(_INTERVAL, 1)),
        ci_upper=pl.coalesce(get_text("ci_upper"), get_text("ci").str.extract(_INTERVAL, 2)),
        **{name: get_text(name) for name in ("se", "z", "p", "neg_log_p")},
    )
    names = ("effect", "ci_lower", "ci_upper", "se", "z", "p", "neg_log_p")
    values = pl.DataFrame([_parse_values(texts[name], decimal_comma) for name in names])
    return values.with_columns(strength=pl.coalesce("neg_log_p", "p"))


def _apply_intervals(
    values: pl.DataFrame, cells: pl.DataFrame, names: Mapping[str, str], decimal_comma: bool | None
) -> pl.DataFrame:
    """Set `beta` on each row's own scale, and a missing `se`, from the confidence interval.

    A neutrally named column can hold both scales, as in REGENIE's HTP output for several traits.
    """
    role = "beta" if "beta" in cells else "odds_ratio"
    inputs = _parse_scale_inputs(cells, role, decimal_comma)
    is_ratio, effect = pl.col("is_ratio"), pl.col("effect")
    is_neutral = _NEUTRAL_NAME.fullmatch(normalize_column_name(names[role]))
    row_scales = pl.lit(classify_rows(inputs) if is_neutral else None, pl.Boolean)
    scaled = inputs.with_columns(is_ratio=row_scales.fill_null(role == "odds_ratio")).select(
        beta=pl.when(~is_ratio).then(effect).when(effect > 0).then(effect.log()),
        se=pl.coalesce("se", compute_interval_se(is_ratio)),
    )
    return values.with_columns(
        pl.coalesce(pl.lit(scaled["beta"]), "beta").alias("beta"),
        pl.coalesce("odds_ratio", pl.lit(scaled["beta"]).exp()).alias("odds_ratio"),
        scaled["se"],
    )


def parse_statistics(
    cells: pl.DataFrame, names: Mapping[str, str], decimal_comma: bool | None
) -> pl.DataFrame:
    """Parse role-named text columns to `beta se z effect_frequency posterior neg_log_p`.

    The result also has `sample_size remark flags`. `names` maps roles to the header's names.
    """
    roles = [role for role in STATISTIC_ROLES if role in cells]
    texts = cells.select(
        pl.int_range(pl.len()).alias("row"), *(mask_missing(pl.col(r)) for r in roles)
    )
    values = texts.select("row").with_columns(
        _parse_values(texts[role], decimal_comma)
        if role in roles
        else pl.lit(None, pl.Float64).alias(role)
        for role in STATISTIC_ROLES
    )
    if set(INTERVAL_ROLES) & set(cells.columns):
        values = _apply_intervals(values, cells, names, decimal_comma)
    values = values.with_columns(
        beta=pl.coalesce("beta", convert_odds_ratio_to_beta(pl.col("odds_ratio"))),
        strength=pl.coalesce("neg_log_p", "p"),
        remark=pl.lit(None, pl.String),
        flags=pl.lit(None, FLAGS_DTYPE),
    ).with_columns(
        z=pl.coalesce("z", pl.when(pl.col("se") > 0).then(pl.col("beta") / pl.col("se")))
    )
    if not {"p", "neg_log_p"} & set(roles):
        values = values.with_columns(strength=convert_z_to_neg_log10_p(pl.col("z")))
    needs_remark = [pl.lit(texts[r].is_not_null()) & pl.col(r).is_null() for r in roles]
    needs_remark += [pl.lit(texts["p"].str.contains(_BOUND))] if "p" in roles else []
    if (rows := values.filter(pl.any_horizontal(False, *needs_remark))["row"]).len():
        remarks = _build_remarks(values[rows], texts[rows], names)
        values = values.with_columns(values[c.name].clone().scatter(rows, c) for c in remarks)
    output_columns = (
        "beta",
        "se",
        "effect_frequency",
        "posterior",
        "sample_size",
        "remark",
        "flags",
    )
    z = pl.when(pl.col("beta").is_null()).then("z")
    return values.select(*output_columns, z=z, neg_log_p="strength")


def _parse_values(texts: pl.Series, decimal_comma: bool | None) -> pl.Series:
    """Parse one role's `texts`, with null for invalid values. Role `p` is returned as -log10 p."""
    role, cell = texts.name, pl.first()
    value = texts.cast(pl.Float64, strict=False)
    if role == "p":
        value = -value.scatter((value < MIN_FLOAT_P_VALUE).arg_true(), None).log10().round(12)
        fallback_parser = parse_neg_log10_p(cell.str.replace(_BOUND, ""), decimal_comma)
    else:
        fallback_parser = parse_number(cell, decimal_comma)
    # Most cells are plain numbers, so the slower parser runs only on the remainder.
    if (unparsed_indexes := (value.is_null() & texts.is_not_null()).arg_true()).len():
        value.scatter(
            unparsed_indexes, texts[unparsed_indexes].to_frame().select(fallback_parser).to_series()
        )
    is_in_range = {
        "p": cell >= 0,
        "odds_ratio": cell > 0,
        "se": cell >= 0,
        "sample_size": cell > 0,
        "effect_frequency": cell.is_between(0, 1),
        "posterior": cell.is_between(0, 1),
    }.get(role, True)
    # Some programs write log10 p, which is never positive, so the sign can be dropped.
    normalized_value = cell.abs() if role in ("p", "neg_log_p") else cell
    return (
        value.to_frame()
        .select(pl.when(cell.is_finite(), is_in_range).then(normalized_value))
        .to_series()
    )


def _build_remarks(
    values: pl.DataFrame, texts: pl.DataFrame, names: Mapping[str, str]
) -> pl.DataFrame:
    """Return `strength remark flags` for rows with a zero or bounded p, or an invalid cell."""
    text = {r: pl.lit(texts[r]) if r in texts else pl.lit(None, pl.String) for r in STATISTIC_ROLES}
    is_zero = text["p"].str.contains(_ZERO) | text["neg_log_p"].str.contains("(?i)^[-+]?inf")
    is_zero, strength, z = is_zero.fill_null(False), pl.col("strength"), pl.col("z")
    is_underflow = is_zero & strength.is_null() & z.is_null()
    return values.select(
        strength=pl.coalesce(
            strength, convert_z_to_neg_log10_p(pl.when(is_zero, strength.is_null()).then(z))
        ),
        flags=pl.when(is_underflow).then(encode_flag(Flag.P_IS_ZERO)),
        remark=join_reasons(
            pl.when(is_underflow)
            .then(pl.lit(format_flag(Flag.P_IS_ZERO)))
            .when(is_zero, strength.is_null())
            .then(pl.lit("its p-value, written as 0, is recomputed from Z or beta and SE"))
            .when(text["p"].str.contains(_BOUND))
            .then(pl.lit("its p-value is only an upper bound")),
            *(
                _format_invalid_cell(
                    text[role], role, names[role], is_zero & (role in ("p", "neg_log_p"))
                )
                for role in STATISTIC_ROLES
                if role in texts
            ),
        ),
    )


def _format_invalid_cell(text: pl.Expr, role: str, name: str, is_exempt: pl.Expr) -> pl.Expr:
    cell = pl.when(pl.col(role).is_null(), ~is_exempt).then(text)
    expected = "a probability from 0 to 1" if role == "posterior" else "a possible value"
    return (
        pl.when(cell.str.contains(AMBIGUOUS))
        .then(
            format_reason(
                "its {} '{}' is left out: the comma could mark thousands", pl.lit(name), cell
            )
        )
        .when(cell.is_not_null())
        .then(
            format_reason(f"its {{}} '{{}}' is not {expected}, and is left out", pl.lit(name), cell)
        )
    )
