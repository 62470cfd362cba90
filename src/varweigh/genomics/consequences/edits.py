"""Alleles as edits of the reference: the replaced interval, and the HGVS text of the change."""

import polars as pl

from varweigh.schema.identifiers import reverse_complement
from varweigh.schema.indexes import find_distinct_rows
from varweigh.schema.text_columns import create_categorical_dtype

_REF, _ALT = pl.col("ref"), pl.col("alt")


def build_edits(alleles: pl.DataFrame) -> pl.DataFrame:
    """Convert trimmed `chrom pos ref alt is_duplication` to edits, which have no anchor base.

    The columns are `chrom start end alt length_change is_snv duplicated_length`, and the HGVS text
    (C>T, del, insAG) on each strand: `forward_text reverse_text`. An insertion has end = start - 1.
    """
    changes = alleles.select("ref", "alt", "is_duplication")
    distinct_rows, indexes = find_distinct_rows(changes)
    edits = _describe_changes(_strip_anchor_bases(changes[distinct_rows]))[indexes]
    return edits.with_columns(pl.col("start", "end") + alleles["pos"], alleles["chrom"])


def _strip_anchor_bases(changes: pl.DataFrame) -> pl.DataFrame:
    """Return `ref alt` without anchor bases, and `start end` relative to the allele's position."""
    ref_length, alt_length = (bases.str.len_bytes().cast(pl.Int64) for bases in (_REF, _ALT))
    is_indel = ref_length != alt_length
    has_left_anchor = is_indel & (_REF.str.head(1) == _ALT.str.head(1))
    has_right_anchor = is_indel & ~has_left_anchor & (_REF.str.tail(1) == _ALT.str.tail(1))
    start, anchor_count = pl.col("start"), pl.col("anchor_count")
    return changes.with_columns(
        start=has_left_anchor.cast(pl.Int64),
        end=ref_length - 1 - has_right_anchor,
        anchor_count=(has_left_anchor | has_right_anchor).cast(pl.Int64),
        length_change=alt_length - ref_length,
    ).with_columns(
        _REF.str.slice(start, ref_length - anchor_count),
        _ALT.str.slice(start, alt_length - anchor_count),
    )


def _describe_changes(changes: pl.DataFrame) -> pl.DataFrame:
    start, end, dtype = pl.col("start"), pl.col("end"), create_categorical_dtype()

    def format_change(ref: pl.Expr, alt: pl.Expr) -> pl.Expr:
        return (
            pl.when("is_snv")
            .then(ref + ">" + alt)
            .when("is_duplication")
            .then(pl.lit("dup"))
            .when(end < start)
            .then("ins" + alt)
            .when(alt == "")
            .then(pl.lit("del"))
            .when(pl.col("reverse_alt") == _REF)
            .then(pl.lit("inv"))
            .otherwise("delins" + alt)
        )

    return changes.with_columns(
        is_snv=(start == end) & (_ALT.str.len_bytes() == 1),
        reverse_ref=reverse_complement(_REF),
        reverse_alt=reverse_complement(_ALT),
    ).select(
        *("start", "end", "alt", "length_change", "is_snv"),
        duplicated_length=_ALT.str.len_bytes().cast(pl.Int64) * pl.col("is_duplication"),
        forward_text=format_change(_REF, _ALT).cast(dtype),
        reverse_text=format_change(pl.col("reverse_ref"), pl.col("reverse_alt")).cast(dtype),
    )
