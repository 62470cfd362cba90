"""Parse text cells to typed field values, with errors that name the line and the value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from varweigh.errors import SourceError, format_suggestion
from varweigh.genomics.effect_sizes import MIN_FLOAT_P_VALUE, convert_z_to_neg_log10_p
from varweigh.io.values import MISSING, parse_integer, parse_neg_log10_p, parse_number
from varweigh.schema.identifiers import RSID_PATTERN, normalize_contig_column, strip_ensembl_version

_UNIT_INTERVAL_FIELDS = ("p_value", "frequency", "r2", "d_prime", "posterior", "confidence")
_ALLELE_FIELDS = ("ref", "alt", "effect_allele", "other_allele")
_BOOLEAN_VALUES = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), False
)
_CONTIG = r"^([A-Za-z][!-~]*|[0-9][0-9A-Za-z_]*)$"
_ALLELE_ID = (
    r"^(?<chrom>.+?)[:_\- ](?<pos>\d+)[:_\- ](?<ref>[A-Za-z]+)[:_\-/> ](?<alt>[A-Za-z]+)"
    r"(?:_b3[78])?$"
)


@dataclass(frozen=True)
class FieldSpec:
    """A record field and the expression for its source cell."""

    name: str
    dtype: pl.DataType
    cell: pl.Expr
    origin: str
    """The cell's description in error messages, such as "column 'pvalue'"."""
    allowed_values: Sequence[str] = ()
    translation: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class FieldParser:
    """Parses cells with one file's or response's missing-value markers and decimal separator."""

    location: str
    missing: Sequence[str | float] = ()
    decimal_comma: bool | None = None

    def parse_fields(self, rows: pl.DataFrame, fields: Sequence[FieldSpec]) -> pl.DataFrame:
        """Return a typed column for each of `fields`. Raises SourceError at an invalid value."""
        names = [spec.name for spec in fields]
        texts = rows.with_columns(self.extract_text(spec) for spec in fields).select(names)
        values = texts.select(self._parse_value(spec, fast_path=True) for spec in fields)
        for spec in fields:
            text = texts[spec.name]
            if values[spec.name].null_count() > text.null_count():
                # Formats such as 0,5 and 5 x 10^-8 are rare and slow to parse, so they come second.
                values = values.with_columns(texts.select(self._parse_value(spec, fast_path=False)))
                for row in (values[spec.name].is_null() & text.is_not_null()).arg_true()[:1]:
                    raise self._build_parse_error(spec, text[row], rows.row(row, named=True))
        return values

    def extract_text(self, field: FieldSpec) -> pl.Expr:
        """Return the cell's stripped and translated text, null for a missing-value marker."""
        text = field.cell.cast(pl.String).str.strip_chars()
        if field.translation:
            text = text.replace(field.translation)
        valid_markers = {"-"} if field.name in ("strand", *_ALLELE_FIELDS) else set()
        is_missing = text.is_in([*{*MISSING} - valid_markers, *map(str, self.missing)])
        numbers = [float(marker) for marker in self.missing if not isinstance(marker, str)]
        if numbers and field.dtype.is_numeric() and field.name != "strand":
            number_text = text.str.replace(",", ".", literal=True) if self.decimal_comma else text
            is_missing |= number_text.cast(pl.Float64, strict=False).is_in(numbers).fill_null(False)
        return pl.when(~is_missing).then(text).alias(field.name)

    def compute_neg_log_p(
        self, rows: pl.DataFrame, p_value: FieldSpec, values: pl.DataFrame
    ) -> pl.Series:
        """Return -log10 p: from its text if p underflows, and from beta and SE if p is 0."""
        p = values["p_value"]
        if not (p < MIN_FLOAT_P_VALUE).any():
            return 0.0 - p.log10()
        values = values.with_columns(rows.select(self.extract_text(p_value)))
        neg_log_p = parse_neg_log10_p(pl.col("p_value"), self.decimal_comma)
        if "beta" in values.columns and "se" in values.columns:
            z = pl.when(neg_log_p.is_null(), p == 0).then(pl.col("beta") / pl.col("se"))
            neg_log_p = neg_log_p.fill_null(convert_z_to_neg_log10_p(z))
        return values.select(neg_log_p).to_series()

    def _parse_value(self, field: FieldSpec, *, fast_path: bool) -> pl.Expr:
        name, text = field.name, pl.col(field.name)
        if field.allowed_values:
            normalized = text.str.to_lowercase().str.replace_all(r"[ \-]", "_")
            return normalized.replace_strict(
                {value.lower(): value for value in field.allowed_values}, default=None
            )
        if name == "chrom":
            if not fast_path:  # a spreadsheet may have formatted the name as a number
                number = parse_number(text.str.normalize("NFKC"))
                text = pl.coalesce(number.cast(pl.String).str.strip_suffix(".0"), text)
            return normalize_contig_column(pl.when(text.str.contains(_CONTIG)).then(text)).alias(
                name
            )
        if field.dtype == pl.String:
            return _parse_string(name, text).alias(name)
        if field.dtype == pl.Boolean:
            return text.str.to_lowercase().replace_strict(_BOOLEAN_VALUES, default=None)
        if name == "strand":
            text = text.replace({"+": "1", "-": "-1"})
        value = text.cast(field.dtype, strict=False)
        if field.dtype == pl.Int64:
            return (value if fast_path else parse_integer(text)).alias(name)
        value = value if fast_path else parse_number(text, self.decimal_comma)
        is_valid = value.is_between(0, 1) if name in _UNIT_INTERVAL_FIELDS else value.is_finite()
        is_valid &= value >= 0 if name == "se" else True
        return (
            pl.when(is_valid & (value > 0) if name == "odds_ratio" else is_valid)
            .then(value)
            .alias(name)
        )

    def _build_parse_error(
        self, field: FieldSpec, text: str, row: Mapping[str, object]
    ) -> SourceError:
        location = self.location
        if row.get("line") is not None:
            location += f", line {row['line']}"
        elif row.get("chrom") is not None and row.get("start") is not None:
            location += f", at {row['chrom']}:{row['start']}"
        hint = "If it marks a missing value, add it to the source's `missing`."
        if field.allowed_values:
            suggestion = format_suggestion(text, field.allowed_values)
            hint = f"{suggestion} The source's `values` can translate it."
        return SourceError(
            f"{location}: '{text[:60]}' in {field.origin} is not a valid {field.name}: "
            f"expected {_describe_expected_value(field)}. {hint}"
        )


def _parse_string(name: str, text: pl.Expr) -> pl.Expr:
    if name in ("variant", "proxy"):
        parts = text.str.extract_groups(_ALLELE_ID).struct
        alleles = (parts.field(allele).str.to_uppercase() for allele in ("ref", "alt"))
        chrom, pos = normalize_contig_column(parts.field("chrom")), parts.field("pos")
        allele = pl.concat_str(chrom, pos, *alleles, separator=":")
        rsid = text.str.to_lowercase().str.extract(f"^({RSID_PATTERN})$")
        return pl.coalesce(allele, rsid) if name == "proxy" else allele
    if name in _ALLELE_FIELDS:
        # Tools disagree on the position of an indel that is written with a dash.
        return pl.when(text != "-").then(text.str.to_uppercase())
    if name == "pmid":
        return pl.when(text.str.contains(r"\d")).then(text)
    if name == "population":
        return text.str.to_uppercase()
    if name in ("rsid", "method", "species", "upstream"):
        return text.str.to_lowercase()
    if name in ("gene", "partner", "transcript", "id", "ensembl_id"):
        return strip_ensembl_version(text)
    return text


def _describe_expected_value(field: FieldSpec) -> str:
    if field.allowed_values:
        return "one of the allowed values"
    by_name = (
        dict.fromkeys(_UNIT_INTERVAL_FIELDS, "a number from 0 to 1")
        | dict.fromkeys(_ALLELE_FIELDS, "bases, with the anchor base for an indel as in VCF")
        | {"variant": "chrom:pos:ref:alt", "proxy": "chrom:pos:ref:alt or an rsID"}
        | {"chrom": "the name of a contig"}
        | dict.fromkeys(("odds_ratio", "se"), "a positive number")
        | {"pmid": "one or more PubMed IDs"}
    )
    by_type = {pl.Int64(): "an integer", pl.Boolean(): "true or false"}
    return by_name.get(field.name) or by_type.get(field.dtype, "a number")
