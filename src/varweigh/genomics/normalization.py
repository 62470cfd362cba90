"""Trimming and left alignment of alleles, for frames and for single alleles.

Positions are 1-based and closed. Alleles are on the forward strand and, as in VCF, have an anchor
base. An edit is an allele without one, so its `ref` or `alt` may be empty.
"""

from collections.abc import Callable
from typing import Protocol

import polars as pl

MAX_REPEAT_LENGTH = 500
"""The maximum distance, in bases, at which equivalent representations of an indel are searched."""

_INITIAL_FLANK = 16  # bases
_REF, _ALT = pl.col("ref"), pl.col("alt")
_LENGTH = _REF.str.len_bytes().cast(pl.Int64)
_SHORTER_LENGTH = pl.min_horizontal(_LENGTH, _ALT.str.len_bytes())
_IS_MULTIBASE = _LENGTH + _ALT.str.len_bytes() > 2
IS_SEQUENCE = _REF.str.contains("^[ACGTN]+$") & _ALT.str.contains("^[ACGTN]+$")


class ReferenceSequence(Protocol):
    """Random access to the bases of an assembly, in upper case."""

    def fetch(self, chrom: str, start: int, end: int) -> bytes:
        """Return the bases from `start` to `end`, with N where they are unknown."""

    def fetch_sequences(self, spans: pl.DataFrame, *, partial: bool = False) -> pl.Series:
        """Return the bases of each `chrom start end`; null if any is N, unless `partial`."""

    def fetch_reference_bases(self, frame: pl.DataFrame) -> pl.Series:
        """Return the bases that each `chrom pos ref` covers; null if any is N."""


def count_shared_bases(frame: pl.DataFrame, a: str, b: str, *, tail: bool = False) -> pl.Series:
    """Return the common prefix length of columns `a` and `b`, or suffix length if `tail`.

    Uses binary search on all rows at once.
    """
    shorter = pl.min_horizontal(pl.col(a).str.len_bytes(), pl.col(b).str.len_bytes())
    pair = frame.select(pl.col(a, b).cast(pl.Binary), max_length=shorter, n=pl.lit(0, pl.Int64))
    search = pair.lazy()
    for bit in reversed(range(int(pair.select(pl.max("max_length")).item() or 0).bit_length())):
        n = pl.col("n") + (1 << bit)
        x, y = ((pl.col(c).bin.tail(n) if tail else pl.col(c).bin.head(n)) for c in (a, b))
        search = search.with_columns(
            n=pl.when(n <= pl.col("max_length"), x == y).then(n).otherwise("n")
        )
    return search.collect(engine="in-memory")["n"]


def trim_alleles(frame: pl.DataFrame, *, min_length: int = 1) -> pl.DataFrame:
    """Remove the common suffix, then prefix, of `ref` and `alt`, and advance `pos` to match.

    Each retains `min_length` bases or more. Symbolic alleles and REF = ALT rows are unchanged.
    """
    indices, alleles = _select_rows(frame, min_length < _SHORTER_LENGTH, IS_SEQUENCE, _REF != _ALT)
    if alleles.is_empty():
        return frame
    shared_length = pl.min_horizontal(
        count_shared_bases(alleles, "ref", "alt", tail=True), _SHORTER_LENGTH - min_length
    )
    alleles = alleles.with_columns(
        c.str.head(c.str.len_bytes() - shared_length) for c in (_REF, _ALT)
    )
    shared_length = pl.min_horizontal(
        count_shared_bases(alleles, "ref", "alt"), _SHORTER_LENGTH - min_length
    )
    return replace_rows(
        frame,
        indices,
        alleles.select(
            pl.col("pos") + shared_length,
            _REF.str.slice(shared_length),
            _ALT.str.slice(shared_length),
        ),
    )


def trim_allele(pos: int, ref: str, alt: str) -> tuple[int, str, str]:
    """Reduce one allele to a minimal edit: the scalar form of `trim_alleles(min_length=0)`."""
    while ref and alt and ref[-1] == alt[-1]:
        ref, alt = ref[:-1], alt[:-1]
    while ref and alt and ref[0] == alt[0]:
        pos, ref, alt = pos + 1, ref[1:], alt[1:]
    return pos, ref, alt


def normalize_alleles(frame: pl.DataFrame, genome: ReferenceSequence | None) -> pl.DataFrame:
    """Trim and left-align `chrom pos ref alt`, preserving the other columns and the row order.

    Adds `genome_ref`: the reference bases if `ref` differs from them, in which case the row is not
    changed. It is null if they match or are unknown. If `genome` is None, alleles are only trimmed.
    """
    if genome is None:
        return trim_alleles(frame).with_columns(genome_ref=pl.lit(None, pl.String))
    bases = pl.lit(genome.fetch_reference_bases(frame))
    frame = frame.with_columns(genome_ref=pl.when(bases != _REF).then(bases))
    indices, alleles = _select_rows(
        frame, _IS_MULTIBASE, pl.col("genome_ref").is_null(), IS_SEQUENCE, _REF != _ALT
    )
    if alleles.is_empty():
        return frame
    return replace_rows(frame, indices, _left_align(trim_alleles(alleles), genome, _INITIAL_FLANK))


def left_align_alleles(frame: pl.DataFrame, genome: ReferenceSequence | None) -> pl.DataFrame:
    """Apply `normalize_alleles` without `genome_ref`, so that few rows need reference bases."""
    may_move = (_REF.str.tail(1) == _ALT.str.tail(1)) | (_SHORTER_LENGTH > 1)
    indices, alleles = _select_rows(frame, _IS_MULTIBASE, may_move)
    if alleles.is_empty():
        return frame
    return replace_rows(frame, indices, normalize_alleles(alleles, genome)["pos", "ref", "alt"])


def _left_align(frame: pl.DataFrame, genome: ReferenceSequence, width: int) -> pl.DataFrame:
    """Prepend `width` reference bases and trim again, which removes the suffix first."""
    indices, alleles = _select_rows(frame, _REF.str.tail(1) == _ALT.str.tail(1))
    if alleles.is_empty():
        return frame
    pos = pl.col("pos")
    spans = alleles.select("chrom", start=pos - width, end=pos - 1)
    flanks = genome.fetch_sequences(spans, partial=True)
    flank = pl.lit(flanks.str.extract("([ACGT]*)$").fill_null(""))
    alleles = trim_alleles(
        alleles.with_columns(pos - flank.str.len_bytes(), ref=flank + _REF, alt=flank + _ALT)
    )
    repeat_indices, repeats = _select_rows(alleles, flank.str.len_bytes() == width)
    alleles = replace_rows(alleles, repeat_indices, _left_align(repeats, genome, width * 4))
    return replace_rows(frame, indices, alleles)


def left_align_edit(
    pos: int,
    ref: str,
    alt: str,
    get_base: Callable[[int], str | None],
    max_shift: int = MAX_REPEAT_LENGTH,
) -> tuple[int, str, str] | None:
    """Convert one minimal edit to a normalized allele: the scalar form of `normalize_alleles`.

    `get_base` returns the reference base at a position, or None if it is unknown. An indel moves
    at most `max_shift` bases. The result is `pos ref alt`, or None if a required base is unknown.
    """
    if ref and alt:
        return pos, ref, alt
    start, indel = pos, ref or alt
    while (anchor := get_base(start - 1)) == indel[-1]:
        if pos - start == max_shift or start == 2:
            break
        start, indel = start - 1, anchor + indel[:-1]
    if anchor is None:
        return None
    return (start - 1, anchor + indel, anchor) if ref else (start - 1, anchor, anchor + indel)


def convert_edits_to_alleles(edits: pl.DataFrame, genome: ReferenceSequence | None) -> pl.DataFrame:
    """Convert `edits` (`chrom pos end ref alt`) to VCF alleles, for `normalize_alleles`.

    A stated `ref` is retained so that it can be validated, and an `alt` of '=' is a duplication.
    `ref` and `alt` are null if they require bases that `genome` does not provide.
    """

    def fetch_bases(start: pl.Expr, end: pl.Expr) -> pl.Expr:
        spans = edits.select("chrom", start=start, end=end)
        return pl.lit(genome.fetch_sequences(spans) if genome else None, pl.String)

    pos, end = pl.col("pos"), pl.col("end")
    ref = pl.when(end < pos).then(pl.lit("")).otherwise(pl.coalesce(_REF, fetch_bases(pos, end)))
    alt = pl.when(_ALT == "=").then(ref + ref).otherwise(_ALT)
    needs_anchor, is_contig_start = (ref == "") | (alt == ""), pos == 1
    left_anchor = (
        pl.when(needs_anchor, ~is_contig_start)
        .then(fetch_bases(pos - 1, pos - 1))
        .otherwise(pl.lit(""))
    )
    right_anchor = (
        pl.when(needs_anchor, is_contig_start)
        .then(fetch_bases(end + 1, end + 1))
        .otherwise(pl.lit(""))
    )
    ref, alt = left_anchor + ref + right_anchor, left_anchor + alt + right_anchor
    is_complete = ref.is_not_null() & alt.is_not_null()
    return edits.with_columns(
        pos=pl.when(is_complete, needs_anchor, ~is_contig_start).then(pos - 1).otherwise(pos),
        ref=pl.when(is_complete).then(ref),
        alt=pl.when(is_complete).then(alt),
    )


def _select_rows(frame: pl.DataFrame, *conditions: pl.Expr) -> tuple[pl.Series, pl.DataFrame]:
    """Return the indices and allele columns of the rows that meet `conditions`, usually few."""
    first, *others = conditions
    selected = (
        frame.select(pl.col("^(chrom|pos|ref|alt|genome_ref)$")).with_row_index().filter(first)
    )
    selected = selected.filter(others) if others else selected
    return selected["index"], selected.drop("index")


def replace_rows(
    frame: pl.DataFrame, indices: pl.Series, replacements: pl.DataFrame
) -> pl.DataFrame:
    """Return `frame` with the rows at `indices` set to the non-null values of `replacements`."""
    source_indices = pl.repeat(None, frame.height, dtype=pl.UInt32, eager=True)
    source_indices = source_indices.scatter(
        indices, pl.int_range(len(indices), dtype=pl.UInt32, eager=True)
    )
    return frame.with_columns(
        pl.coalesce(column.gather(source_indices), pl.col(column.name)).alias(column.name)
        for column in replacements
    )
