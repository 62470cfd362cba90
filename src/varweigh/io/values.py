"""Parsers of numbers and missing-value markers in text cells. An invalid cell becomes null."""

import polars as pl

from varweigh.genomics.effect_sizes import MIN_FLOAT_P_VALUE

_MISSING = ("", ".", "-", "--", "?", "NA", "N/A", "#NA", "#N/A", "<NA>", "NAN", "-NAN", "NULL")
MISSING = tuple(
    {
        spelling
        for marker in (*_MISSING, "NONE", "NR", "\\N", "–", "—")
        for spelling in (marker, marker.lower(), marker.title())
    }
    | {"NaN"}
)

# In 1,234 the comma is either a thousands separator or a decimal separator.
AMBIGUOUS = r"^[-+]?[1-9]\d{0,2},\d{3}$"
_GROUPED = r"^[-+]?[1-9]\d{0,2}(?:(?:,\d{3})+(?:\.\d+)?|(?:['’\s_]\d{3})+(?:[.,]\d+)?)$"  # noqa: RUF001


def mask_missing(cell: pl.Expr) -> pl.Expr:
    """Replace missing-value markers such as NA, . and #N/A with null."""
    return pl.when(~cell.is_in(MISSING)).then(cell)


def parse_number(cell: pl.Expr, decimal_comma: bool | None = None) -> pl.Expr:
    """Parse a finite float from forms such as 0.05, 0,05, −1.2, 5%, 1,234.5 and 5 × 10^-8.

    1,234 is null if `decimal_comma` (see `DelimitedFile.decimal_comma`) is None.
    """
    standard = cell.cast(pl.Float64, strict=False)
    nonstandard = _normalize_number_text(pl.when(standard.is_null()).then(cell), decimal_comma)
    scale = pl.when(nonstandard.str.ends_with("%")).then(100.0).otherwise(1.0)
    value = pl.coalesce(
        standard, nonstandard.str.strip_suffix("%").cast(pl.Float64, strict=False) / scale
    )
    return pl.when(value.is_finite()).then(value)


def _normalize_number_text(cell: pl.Expr, decimal_comma: bool | None) -> pl.Expr:
    cell = (
        cell.str.normalize("NFKC")  # Converts superscript and full-width digits to ASCII.
        .str.replace_all("[−–]", "-")
        .str.replace(r"\s*[x×X*·]\s*10\s*(?:\^|\*\*)?\s*\(?(-\s*\d+)\)?$|[dD]([-+]\d+)$", "e$1$2")
        .str.replace_all(r"^\+|[\s'’]", "")  # noqa: RUF001
        # A spreadsheet's accounting formats write -0.3 as (0.3) or 0.3-.
        .str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", "-$1$2")
    )
    if decimal_comma:
        return cell.str.replace(",", ".", literal=True)
    grouped = cell.str.contains(_GROUPED)
    if decimal_comma is None:
        cell = pl.when(~cell.str.contains(AMBIGUOUS)).then(cell)
    return (
        pl.when(grouped)
        .then(cell.str.replace_all(",", "", literal=True))
        .otherwise(cell.str.replace(",", ".", literal=True))
    )


def parse_integer(cell: pl.Expr) -> pl.Expr:
    """Parse an integer from 20779822, 20,779,822, 20.779.822, 20779822.0 or R's 2e+07.

    A spreadsheet's 2.08E+07 is null, since it has lost digits.
    """
    standard = cell.cast(pl.Int64, strict=False)
    nonstandard = pl.when(standard.is_null()).then(cell).str.replace(r"[.,]0{1,2}$", "")
    grouped = nonstandard.str.contains(r"^\d+$|^[1-9]\d{0,2}(?:[,.'’\s_]\d{3})+$")  # noqa: RUF001
    digits = (
        pl.when(grouped).then(nonstandard.str.replace_all(r"\D", "")).cast(pl.Int64, strict=False)
    )
    # R writes an integer with an exponent only where that is exact and shorter.
    power = (
        pl.when(nonstandard.str.contains(r"^\d(\.\d+)?e\+\d\d$"))
        .then(nonstandard)
        .cast(pl.Float64, strict=False)
    )
    exact = pl.when(nonstandard.str.len_bytes() <= power.log10() + 1e-9).then(power.round())
    return pl.coalesce(standard, digits, exact.cast(pl.Int64, strict=False))


def format_contig(cell: pl.Expr) -> pl.Expr:
    """Return a contig of any type as text. A data frame with missing values writes 1 as 1.0."""
    return cell.cast(pl.String).str.strip_chars().str.replace(r"\.0+$", "")


def parse_neg_log10_p(cell: pl.Expr, decimal_comma: bool | None = None) -> pl.Expr:
    """Parse a p-value as -log10(p) without underflow: 1e-400 is 400. Null unless 0 < p <= 1."""
    p = parse_number(cell, decimal_comma)
    underflow_text = _normalize_number_text(
        pl.when(p < MIN_FLOAT_P_VALUE).then(cell), True
    ).str.to_lowercase()
    fields = underflow_text.str.split_exact("e", 1).struct
    mantissa, exponent = (fields[n].cast(pl.Float64, strict=False) for n in (0, 1))
    value = pl.when(p >= MIN_FLOAT_P_VALUE).then(-p.log10()).otherwise(-exponent - mantissa.log10())
    return pl.when(value.is_finite(), value >= 0).then(value.abs().round(12))
