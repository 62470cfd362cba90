"""Conversion of a table's role-named cells to validated input rows."""

from dataclasses import dataclass

import polars as pl

from varweigh.formats.inputs.notation import (
    NOTATION_SCHEMA,
    RSID,
    build_span_fields,
    parse_notation,
    to_expressions,
)
from varweigh.formats.inputs.row_validation import (
    alt,
    end,
    format_reason,
    kind,
    pos,
    ref,
    validate_rows,
)
from varweigh.genomics.assembly import match_assembly_name
from varweigh.io.delimited import ROW_ERROR
from varweigh.io.values import mask_missing, parse_integer
from varweigh.io.vcf import is_sequence, split_alts
from varweigh.schema.identifiers import is_rsid, reverse_complement
from varweigh.schema.inputs import join_reasons

_ALLELES = ("ref", "alt", "effect_allele", "other_allele")
_OPTIONAL_ROLES = ("rsid", "id", "chrom", "pos", "end", "provisional", *_ALLELES)
_effect, _other, _rsid = pl.col("effect_allele"), pl.col("other_allele"), pl.col("rsid")
_by_id, _paired = pl.col("by_id"), pl.col("paired")
_ALLELE_SPECIFIC_COLUMNS = ("beta", "z", "effect_frequency")
_INDEL = r"^(?:I/D|D/I|-/[ACGT]+|[ACGT]+/-)$"
_NULL = pl.lit(None, pl.String)


@dataclass(frozen=True)
class TableConventions:
    """Properties that apply to every row of a table."""

    has_effects: bool
    has_alt: bool
    allows_genes: bool
    """False in summary statistics, where a symbol-like id is more likely an array probe."""
    has_regions: bool
    is_zero_based: bool
    is_forward_strand: bool
    has_numeric_alleles: bool
    """Alleles 1 to 4 are A, C, G and T."""


def build_input_rows(cells: pl.DataFrame, conventions: TableConventions) -> pl.DataFrame:
    rows = cells.with_columns(
        **{role: _NULL for role in _OPTIONAL_ROLES if role not in cells},
        forward=pl.lit(conventions.is_forward_strand or None, pl.Boolean),
    )
    rows = _normalize_alleles(_parse_ids(rows), conventions)
    rows = _assign_effect_allele(
        rows if conventions.has_alt else _infer_ref_and_alt(rows), conventions
    )
    rows = _assign_kind(_add_coordinates(rows, conventions), conventions)
    return validate_rows(_finalize_fields(rows, conventions))


def _parse_ids(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `input`, `rsid` and, for rows without coordinates, `id_kind`, `id_pos` and so on."""
    label, rsid_cell = mask_missing(pl.col("id")), mask_missing(_rsid)
    rsid = pl.coalesce(
        rsid_cell.str.replace(r"^(\d+)$", "rs$1").str.extract(rf"\b({RSID})\b"),
        label.str.extract(rf"^({RSID})$"),
    )
    # An rsID column may hold other ids, or words such as 'novel'.
    other_id = pl.when(rsid_cell.str.contains("[0-9]") | pos.is_null()).then(rsid_cell)
    rows = rows.with_columns(input=pl.coalesce(label, other_id), rsid=rsid.str.to_lowercase())
    has_coordinates = pl.all_horizontal(mask_missing(pl.col("chrom", "pos")).is_not_null())
    has_coordinates &= alt.is_not_null() | _other.is_not_null()
    is_plain_rsid = is_rsid(pl.col("input"))
    rows = rows.with_row_index("row")
    parsed_ids = parse_notation(rows.filter(~has_coordinates, ~is_plain_rsid)["row", "input"])
    parsed_ids = parsed_ids.select("row", pl.col(NOTATION_SCHEMA.names()).name.prefix("id_"))
    return rows.join(parsed_ids, on="row", how="left", maintain_order="left_right")


def _normalize_alleles(rows: pl.DataFrame, conventions: TableConventions) -> pl.DataFrame:
    codes = {"0": None, "TRUE": "T"}  # PLINK's missing allele; R reads a column of T as true
    codes |= dict(zip("1234", "ACGT", strict=True)) if conventions.has_numeric_alleles else {}
    cell = pl.col(*_ALLELES)
    alleles = pl.when(cell == "-").then(cell).otherwise(mask_missing(cell))
    rows = rows.with_columns(alleles.str.to_uppercase().replace(codes))
    return _orient_to_forward_strand(rows) if "strand" in rows else rows


def _infer_ref_and_alt(rows: pl.DataFrame) -> pl.DataFrame:
    """Infer REF and ALT for a table without an ALT column, where possible.

    GWAS-SSF states which allele is REF. An id is ignored if there are allele columns, because its
    alleles may be in alphabetical order.
    """
    ref_allele = pl.when(ref == "EA").then(_effect).when(ref == "OA").then(_other).otherwise(ref)
    alt_allele = (
        pl.when(ref_allele == _effect).then(_other).when(ref_allele == _other).then(_effect)
    )
    uses_id = _effect.is_null() & (pl.col("id_kind") == "allele")
    return rows.with_columns(
        ref=pl.when(uses_id).then("id_ref").when(alt_allele.is_not_null()).then(ref_allele),
        alt=pl.when(uses_id).then("id_alt").otherwise(alt_allele),
    )


def _assign_effect_allele(rows: pl.DataFrame, conventions: TableConventions) -> pl.DataFrame:
    """Default the effect allele to ALT. Split several ALTs, unless one allele was tested."""
    if rows["alt"].str.contains(",", literal=True).any():
        alts = pl.when(_effect.is_null()).then(split_alts(alt)).otherwise(pl.concat_list(alt))
        rows = rows.with_columns(alt=alts).explode("alt")
        rows = rows.with_columns(alt.replace("", None))
    effect = pl.coalesce(_effect, "id_effect_allele", alt if conventions.has_effects else _NULL)
    ref_allele, alt_allele = pl.coalesce(ref, "id_ref"), pl.coalesce(alt, "id_alt")
    opposite_allele = (
        pl.when(effect == ref_allele).then(alt_allele).when(effect == alt_allele).then(ref_allele)
    )
    single_other = pl.when(~_other.str.contains(",", literal=True)).then(_other)
    other = pl.coalesce(single_other, "id_other_allele", opposite_allele)
    return rows.with_columns(effect_allele=effect, other_allele=other)


def _add_coordinates(rows: pl.DataFrame, conventions: TableConventions) -> pl.DataFrame:
    """Take coordinates from their columns or, if those are empty, from the id."""
    rows = rows.with_columns(
        written=mask_missing(pos), number=parse_integer(pos) + int(conventions.is_zero_based)
    )
    from_id = pl.col("written").is_null()
    complete_kinds = ["edit", "hgvs", "region", *(["gene"] if conventions.allows_genes else [])]
    line_label = pl.format("line {}", "line")
    return rows.with_columns(
        contig=pl.when(from_id).then("id_contig").otherwise(_parse_chromosome()),
        pos=pl.when(from_id).then("id_pos").otherwise("number"),
        end=pl.when(from_id).then("id_end").otherwise(parse_integer(end)),
        rsid=pl.coalesce(_rsid, "id_rsid"),
        input=pl.coalesce("input", _format_input_label(), line_label)
        if rows["input"].has_nulls()
        else "input",
        assembly=pl.coalesce(_parse_assemblies(rows), "id_assembly"),
        by_id=(from_id & pl.col("id_kind").is_in(complete_kinds)).fill_null(False),
        paired=(is_sequence(_effect) & is_sequence(_other).fill_null(True)).fill_null(False),
    )


def _assign_kind(rows: pl.DataFrame, conventions: TableConventions) -> pl.DataFrame:
    """Set `kind` to the most specific representation that each row has."""
    has_position = pl.col("contig").is_not_null() & pos.is_not_null()
    # PLINK 2 marks a REF that is only the major allele.
    has_ref = ref.is_not_null() & pl.col("provisional").ne_missing("Y")
    has_ref &= is_sequence(ref) | (ref == "-") | _rsid.is_null()
    rows = rows.with_columns(by_id=_by_id & (_rsid.is_null() | (pl.col("input") == "RS1")))
    return rows.with_columns(
        kind=pl.when(_by_id)
        .then("id_kind")
        .when(has_position, has_ref)
        .then(to_expressions(build_span_fields())["kind"])
        .when(has_position, _paired)
        .then(pl.lit("pair"))
        .when(_rsid.is_not_null())
        .then(pl.lit("rsid"))
        .when(has_position)
        .then(pl.lit("region" if conventions.has_regions else "position"))
    )


def _finalize_fields(rows: pl.DataFrame, conventions: TableConventions) -> pl.DataFrame:
    """Retain only the fields that each row's kind uses, and drop effects without an allele."""
    span, uses_span = to_expressions(build_span_fields()), ~_by_id & kind.is_in(("allele", "edit"))
    alt_filter = pl.coalesce(alt, "id_alt")
    # I, D and '-' can be interpreted once the rsID is resolved to an allele.
    is_indel = (kind == "rsid") & pl.concat_str(_effect, _other, separator="/").str.contains(_INDEL)
    has_alleles = _paired | is_indel.fill_null(False)
    is_directed = has_alleles & (kind != "edit")
    undirected_reason = format_reason(
        "its alleles {}/{} name no bases, so it has no direction", _effect, _other
    )
    return rows.with_columns(
        pl.when(is_directed).then(
            pl.col("effect_allele", "other_allele", *_ALLELE_SPECIFIC_COLUMNS)
        ),
        refusal=pl.coalesce(_format_refusal(), pl.when(uses_span).then(span["refusal"])),
        reason=join_reasons(
            pl.col("remark"),
            pl.when(_effect.is_not_null(), ~has_alleles, kind != "edit").then(undirected_reason),
        ),
        name=pl.when(_by_id).then("id_name"),
        pos=pl.when(uses_span).then(span["pos"]).otherwise(pos),
        end=pl.when(uses_span).then(span["end"]).when(kind.is_in(("region", "edit"))).then(end),
        ref=pl.when(uses_span).then(span["ref"]).when(_by_id).then("id_ref"),
        alt=pl.when(uses_span)
        .then(span["alt"])
        .when(_by_id)
        .then("id_alt")
        .when(kind == "rsid", ~has_alleles, is_sequence(alt_filter))
        .then(alt_filter),
    )


def _format_refusal() -> pl.Expr:
    position_text = pl.col("written")
    has_plink_codes = pl.all_horizontal(
        allele.fill_null("1").is_in(("1", "2")) for allele in (_effect, _other)
    )
    symbolic = pl.coalesce(allele.str.extract(r"^(\*|<.*>)$") for allele in (_effect, _other))
    return (
        pl.when(pl.col(ROW_ERROR).is_not_null())
        .then(pl.format("its cells cannot be told apart: {}", ROW_ERROR))
        .when(alt.str.contains(",", literal=True))
        .then(format_reason("it tests {}, and does not say for which ALT of {}", _effect, alt))
        .when(_by_id)
        .then("id_refusal")
        .when(kind.is_null(), position_text.is_not_null(), pos.is_null())
        .then(format_reason("its position '{}' is not an exact whole number", position_text))
        .when(kind.is_null())
        .then(pl.coalesce("id_refusal", pl.lit("it has no rsID, and no chromosome and position")))
        .when(kind.is_in(("rsid", "position")), symbolic.is_not_null())
        .then(format_reason("its allele {} is symbolic, which is not supported", symbolic))
        .when(kind == "position", ~has_plink_codes)
        .then(format_reason("its alleles {}/{} name no bases, and it has no rsID", _effect, _other))
        .when(kind == "region", end.is_null())
        .then(pl.lit("its end is missing or is not a whole number"))
    )


def _parse_chromosome() -> pl.Expr:
    # pandas writes an integer column with nulls as floats: 22.0.
    return mask_missing(pl.col("chrom")).str.replace(r"^(\d+)[.,]0+$", "$1").replace("0", None)


def _format_input_label() -> pl.Expr:
    first, second = pl.coalesce(ref, _other), pl.coalesce(alt, _effect)
    region = pl.concat_str(
        pos, pl.when(second.is_null()).then(end), separator="-", ignore_nulls=True
    )
    label = pl.concat_str("chrom", region, first, second, separator=":", ignore_nulls=True)
    return pl.when(pos.is_not_null()).then(label)


def _parse_assemblies(rows: pl.DataFrame) -> pl.Expr:
    if "assembly" not in rows:
        return _NULL
    cells = rows.select(mask_missing(pl.col("assembly"))).to_series().drop_nulls().unique()
    names = {cell: match_assembly_name(cell[:200]) or f"'{cell[:30]}'" for cell in cells}
    return pl.col("assembly").replace_strict(names, default=None, return_dtype=pl.String)


def _orient_to_forward_strand(rows: pl.DataFrame) -> pl.DataFrame:
    strand = pl.col("strand").str.to_lowercase()
    is_reverse = strand.is_in(("-", "−", "-1", "r", "rev", "reverse", "minus"))
    is_forward = strand.is_in(("+", "1", "+1", "f", "fwd", "forward", "plus"))
    return rows.with_columns(
        *(
            pl.when(is_reverse, is_sequence(allele))
            .then(reverse_complement(allele))
            .otherwise(allele)
            for allele in (_effect, _other)
        ),
        forward=pl.when(is_reverse | is_forward).then(True),
    )
