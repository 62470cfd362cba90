"""Exon numbers, intron numbers and HGVS c. descriptions of alleles on transcripts."""

from typing import NamedTuple

import numpy as np
import polars as pl

from varweigh.genomics.consequences.transcripts import MISSING_CODON_BASES, TranscriptModels
from varweigh.genomics.consequences.zones import Pairs
from varweigh.schema.indexes import Array, build_indexes, find_distinct_integers, invert_indexes
from varweigh.schema.text_columns import build_text, create_categorical_dtype

_PREFIXES = pl.Series("prefix", ["n.", "c.", "c.*"], pl.Enum(["n.", "c.", "c.*"]))
_SEPARATORS = pl.Series("separator", ["_", "_", "_*"], pl.Enum(["_", "_*"]))
_SIGNS = pl.Series("sign", [None, "+", "-"], pl.Enum(["+", "-"]))
_SEGMENT_BITS = 20


class _Locations(NamedTuple):
    """The transcript coordinates of positions, which are clipped to the transcript's span."""

    mrna_offset: Array
    """The 0-based offset of the nearest exonic base."""
    intron_offset: Array
    """The signed distance from that base, which is 0 in an exon."""
    segment: Array
    """Counts exons and introns from the 5' end: exon 1 is 0, intron 1 is 1, exon 2 is 2."""
    is_inside: Array

    def select(self, indexes: Array) -> _Locations:
        return _Locations(*(values.take(indexes) for values in self))

    def assign(self, indexes: Array, other: _Locations) -> None:
        for values, new_values in zip(self, other, strict=True):
            values[indexes] = new_values


def find_mrna_offsets(pairs: Pairs, edits: pl.DataFrame, models: TranscriptModels) -> Array:
    """Return the 0-based mRNA offset of the exonic base nearest to the 5' end of each pair."""
    low, high = np.sort(
        [edits[name].to_numpy().take(pairs.row) for name in ("start", "end")], axis=0
    )
    return _locate(pairs.tx, _orient(pairs.tx, low, high, models)[0], models).mrna_offset


def describe_locations(pairs: Pairs, edits: pl.DataFrame, models: TranscriptModels) -> pl.DataFrame:
    """Return `exon intron hgvs_c` for each of `pairs`."""
    rows, tx = pairs.row, pairs.tx
    start, end = (edits[name].to_numpy().take(rows) for name in ("start", "end"))
    ranges = np.flatnonzero(start != end)
    # An insertion spans its two neighbors.
    low, high = np.sort([start[ranges], end[ranges]], axis=0)
    first_positions, last_positions = start.copy(), _orient(tx[ranges], low, high, models)[1]
    first_positions[ranges] = low + high - last_positions
    first, last = _locate(tx, first_positions, models), _locate(tx[ranges], last_positions, models)
    last_segments = first.segment.copy()
    last_segments[ranges] = last.segment
    exon_counts = models.transcripts["exon_count"].to_numpy().take(tx)
    numbers = _format_segment_numbers(first.segment, last_segments, exon_counts, end < start)

    lengths = edits["duplicated_length"].to_numpy().take(rows[ranges])
    copies = np.flatnonzero(lengths)
    indexes = ranges[copies]
    copy_first, copy_last = _locate_copies(tx[indexes], start[indexes], lengths[copies], models)
    first.assign(indexes, copy_first)
    last.assign(copies, copy_last)
    return numbers.with_columns(_build_hgvs(pairs, first, ranges, last, edits, models))


def _orient(tx: Array, low: Array, high: Array, models: TranscriptModels) -> tuple[Array, Array]:
    """Return the 5' and 3' ends of the genomic ranges from `low` to `high`."""
    is_forward = models.transcripts["strand"].to_numpy().take(tx) > 0
    return np.where(is_forward, low, high), np.where(is_forward, high, low)


def _locate_copies(
    tx: Array, start: Array, lengths: Array, models: TranscriptModels
) -> tuple[_Locations, _Locations]:
    """Locate the copy on the 5' side of each duplication, which names it at its 3' placement."""
    low = start - lengths * (models.transcripts["strand"].to_numpy().take(tx) > 0)
    first, last = _orient(tx, low, low + lengths - 1, models)
    return _locate(tx, first, models), _locate(tx, last, models)


def _locate(tx: Array, positions: Array, models: TranscriptModels) -> _Locations:
    low, high, strand, length, exon_count = (
        models.transcripts[name].to_numpy().take(tx)
        for name in ("start", "end", "strand", "length", "exon_count")
    )
    clipped, is_reverse = np.minimum(np.maximum(positions, low), high), strand < 0
    indexes = models.find_exons(tx, clipped)
    exon_start, before, exon_index = (
        models.exons[name].to_numpy().take(indexes) for name in ("start", "before", "index")
    )
    left_distance = clipped - models.exons["end"].to_numpy().take(indexes - 1)
    right_distance = exon_start - clipped
    is_intronic = right_distance > 0
    # The middle base of an intron is numbered from the donor.
    is_left_nearer = is_intronic & (left_distance + is_reverse <= right_distance)
    offset = before - np.minimum(right_distance, 0) - is_left_nearer
    distance = is_left_nearer * (left_distance + right_distance) - np.maximum(right_distance, 0)
    return _Locations(
        mrna_offset=offset * strand + is_reverse * (length - 1),
        intron_offset=distance * strand,
        segment=(2 * exon_index - is_intronic) * strand + is_reverse * (2 * exon_count - 2),
        is_inside=clipped == positions,
    )


def _format_segment_numbers(
    first: Array, last: Array, exon_counts: Array, is_insertion: Array
) -> pl.DataFrame:
    """Return `exon intron`, such as 3/14 or 3-4/14, for the segments from `first` to `last`."""
    keys = ((exon_counts << _SEGMENT_BITS | first) << _SEGMENT_BITS | last) << 1 | is_insertion
    rows, indexes = find_distinct_integers(keys)
    first_segment, last_segment, count = (
        pl.lit(pl.Series(v[rows])) for v in (first, last, exon_counts)
    )
    # An insertion at an exon-intron boundary is exonic.
    spans_intron = pl.lit(pl.Series(~is_insertion[rows])) | (first_segment == last_segment)
    introns = _format_numbers(first_segment // 2 + 1, (last_segment + 1) // 2, count - 1)
    numbers = pl.select(
        exon=_format_numbers((first_segment + 1) // 2 + 1, last_segment // 2 + 1, count),
        intron=pl.when(spans_intron).then(introns),
    )
    return numbers.cast(create_categorical_dtype())[indexes]


def _format_numbers(first: pl.Expr, last: pl.Expr, count: pl.Expr) -> pl.Expr:
    """Format 3/14 or 3-4/14; null if the range from `first` to `last` is empty."""
    return (
        pl.when(first == last)
        .then(pl.format("{}/{}", first, count))
        .when(first < last)
        .then(pl.format("{}-{}/{}", first, last, count))
    )


def _build_hgvs(
    pairs: Pairs,
    first: _Locations,
    ranges: Array,
    last: _Locations,
    edits: pl.DataFrame,
    models: TranscriptModels,
) -> pl.Series:
    """Return HGVS descriptions in parts; null where one extends beyond its transcript.

    The pairs at the indexes `ranges` end at `last`, and the others have one base.
    """
    rows, tx = pairs.row, pairs.tx
    # Ensembl counts the missing bases of an incomplete first codon, but only for exonic SNVs.
    is_padded = edits["is_snv"].to_numpy().take(rows) & (first.intron_offset == 0)
    parts = _build_coordinates(tx, first, is_padded, _PREFIXES, models)
    range_starts = first.select(ranges)
    has_end = (range_starts.mrna_offset != last.mrna_offset) | (
        range_starts.intron_offset != last.intron_offset
    )
    ends = _build_coordinates(tx[ranges], last, False, _SEPARATORS, models).filter(has_end)
    ends = ends.to_struct("end").to_frame()
    ends = ends.select(build_text("end", ends.dtypes[0]))
    is_reverse = models.transcripts["strand"].to_numpy().take(tx) < 0
    changes = pl.concat([edits["forward_text"], edits["reverse_text"]], rechunk=True)
    parts = parts.with_columns(
        ends["end"].gather(build_indexes(invert_indexes(ranges[has_end], tx.size))),
        change=changes.gather(rows + is_reverse * edits.height),
    )
    is_inside = first.is_inside.copy()
    is_inside[ranges] &= last.is_inside
    return parts.select(
        hgvs_c=pl.when(pl.lit(pl.Series(is_inside))).then(pl.struct(pl.all()))
    ).to_series()


def _build_coordinates(
    tx: Array,
    locations: _Locations,
    is_padded: Array | bool,
    prefixes: pl.Series,
    models: TranscriptModels,
) -> pl.DataFrame:
    """Return the parts of each HGVS coordinate, such as c.*, 12, + and 5.

    `prefixes` apply to a non-coding transcript, a coding one, and the region after its stop codon.
    """
    transcripts = models.transcripts.select(
        is_coding=pl.col("cds_first").is_not_null().cast(pl.UInt8),
        origin=pl.col("cds_first").fill_null(0),
        cds_last=pl.col("cds_last").fill_null(2**40),
        padding=pl.when(pl.col("cds_first").is_not_null()).then(MISSING_CODON_BASES).otherwise(0),
    )
    is_coding, origin, cds_last, padding = (column.to_numpy().take(tx) for column in transcripts)
    offset, distance = locations.mrna_offset, locations.intron_offset
    from_start, is_after_cds = offset - origin + is_padded * padding, offset > cds_last
    position = np.where(is_after_cds, offset - cds_last, from_start + (from_start >= 0))
    return pl.DataFrame(
        [
            prefixes.gather(is_coding + is_after_cds),
            pl.Series("position", position.astype(np.int32)),
            _SIGNS.gather((distance != 0).astype(np.uint8) + (distance < 0)),
            build_indexes(abs(distance) - (distance == 0)).alias("distance"),
        ]
    )
