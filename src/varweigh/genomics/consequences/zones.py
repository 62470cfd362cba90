"""The zones of a transcript that an edit overlaps, such as its introns, UTRs and splice sites.

Zone coordinates are doubled (base p is 2p), so that an insertion lies at an odd coordinate.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from varweigh.genomics.consequences.transcripts import TranscriptModels
from varweigh.genomics.intervals import find_overlap_indexes, get_contig_offsets
from varweigh.schema.indexes import Array

FLANK = 5000

# In bases from the junction: 1 is the intron's outermost base, 0 the exon's, 0.5 the gap between.
_SPLICING = (
    ("donor", "splice_donor_variant", 1, 2),
    ("donor", "splice_donor_5th_base_variant", 5, 5),
    ("donor", "splice_donor_region_variant", 3, 6),
    ("acceptor", "splice_acceptor_variant", 1, 2),
    ("acceptor", "splice_polypyrimidine_tract_variant", 2.5, 17.5),
    *((side, "splice_region_variant", -2, 0.5) for side in ("donor", "acceptor")),
    *((side, "splice_region_variant", 2.5, 8) for side in ("donor", "acceptor")),
)
EXON_MARGIN = math.ceil(max(far for _, _, _, far in _SPLICING))
"""The number of bases that splice zones extend beyond an exon."""
_MIN_INTRON_LENGTH = 13  # shorter introns are annotation fixes for frameshifts in the assembly

FLANK_ZONES = frozenset({"upstream_gene_variant", "downstream_gene_variant"})
ATTRIBUTE_ZONES = frozenset({"non_coding", "decay", "shrinks"})
"""Not regions, but properties of the transcript or the edit."""
_ZONES = (
    *dict.fromkeys(term for _, term, _, _ in _SPLICING),
    *("intron_variant", "5_prime_UTR_variant", "3_prime_UTR_variant"),
    *("exon", "cds", "left_end", "right_end"),
    *sorted(FLANK_ZONES | ATTRIBUTE_ZONES),
)
ZONE_BITS = {zone: 1 << index for index, zone in enumerate(_ZONES)}
TRANSCRIBED_BITS = sum(ZONE_BITS[zone] for zone in {*_ZONES} - FLANK_ZONES - ATTRIBUTE_ZONES)

type _Zone = tuple[Array | int, Array, Array]
"""A zone's bit, which is 0 where it does not apply, and its start and end."""


class _Hits(NamedTuple):
    """Overlaps of edits with exon rows, in doubled coordinates.

    An exon's row covers the intron or flank on its left; the last also covers the right flank.
    """

    start: Array
    end: Array
    low: Array
    high: Array
    previous: Array
    """The end of the previous exon, unless `is_first`."""
    is_first: Array
    is_last: Array
    is_forward: Array

    def get_bit(self, forward_zone: str, reverse_zone: str) -> Array:
        forward_bit, reverse_bit = ZONE_BITS[forward_zone], ZONE_BITS[reverse_zone]
        return reverse_bit + self.is_forward * (forward_bit - reverse_bit)

    def test_zones(self, zones: Iterator[_Zone]) -> Array:
        """Return the bit mask of the `zones` that each edit overlaps."""
        mask = np.zeros(self.start.size, np.int64)
        for bit, start, end in zones:
            mask |= ((start <= end) & (start <= self.end) & (end >= self.start)) * bit
        return mask


class Pairs(NamedTuple):
    """Edits on transcripts, as parallel arrays."""

    row: Array
    """The index of the edit."""
    tx: Array
    zones: Array
    """The `ZONE_BITS` that the edit overlaps."""

    def select(self, indexes: Array) -> Pairs:
        return Pairs(*(values.take(indexes) for values in self))


def find_zones(edits: pl.DataFrame, indexes: Array, models: TranscriptModels) -> Pairs:
    """Return the `edits` at `indexes` with each transcript near them, in ascending order."""
    offsets = get_contig_offsets(edits["chrom"], models.contigs)
    start, end = ((edits[name].to_numpy() + offsets).take(indexes) for name in ("start", "end"))
    rows, tx, hits = _find_hits(2 * start - (end < start), 2 * end + (end < start), models)
    rows, zones = indexes.take(rows), _compute_zones(hits, tx, models)

    is_first = np.ones(rows.size, bool)
    is_first[1:] = (rows[1:] != rows[:-1]) | (tx[1:] != tx[:-1])
    pairs = Pairs(rows, tx, zones).select(np.flatnonzero(is_first))
    later_hits = np.flatnonzero(~is_first)
    np.bitwise_or.at(pairs.zones, later_hits - np.arange(later_hits.size) - 1, zones[later_hits])
    shrinks = (edits["length_change"].to_numpy() < 0) * ZONE_BITS["shrinks"]
    return pairs._replace(zones=pairs.zones | shrinks.take(pairs.row))


def _find_hits(starts: Array, ends: Array, models: TranscriptModels) -> tuple[Array, Array, _Hits]:
    """Return the interval index, transcript and bounds of each overlap with an exon row, sorted."""
    low, high = (2 * bound for bound in models.exon_bounds)
    previous, is_first = np.roll(high, 1), models.exons["index"].to_numpy() == 0
    is_last = np.roll(is_first, -1)
    row_starts = np.where(is_first, low - 2 * FLANK, previous - 2 * EXON_MARGIN)
    row_ends = high + np.where(is_last, 2 * FLANK, 2 * EXON_MARGIN)
    rows, exons = find_overlap_indexes(starts, ends, row_starts, row_ends)
    packed = np.sort(rows << 32 | exons)  # faster than a sort by two keys
    rows, exons = packed >> 32, packed & 2**32 - 1
    tx = models.exons["tx"].to_numpy().take(exons).astype(np.int64)
    bounds = (values.take(exons) for values in (low, high, previous, is_first, is_last))
    is_forward = (models.transcripts["strand"].to_numpy() > 0).take(tx)
    return rows, tx, _Hits._make([starts.take(rows), ends.take(rows), *bounds, is_forward])


def _compute_zones(hits: _Hits, tx: Array, models: TranscriptModels) -> Array:
    start, is_non_coding = pl.col("start"), pl.col("cds_start").is_null()
    is_decayed = pl.col("biotype").eq_missing("nonsense_mediated_decay")
    transcripts = models.transcripts.select(
        bits=is_non_coding * ZONE_BITS["non_coding"] + is_decayed * ZONE_BITS["decay"],
        cds_start=(pl.col("cds_start") - start).fill_null(0),
        cds_end=(pl.col("cds_end") - start).fill_null(0),
    )
    zones = transcripts["bits"].to_numpy().take(tx) | hits.test_zones(_iter_outer_zones(hits))
    margin = 2 * EXON_MARGIN
    is_near_exon = (hits.end >= hits.low - margin) & (hits.start <= hits.high + margin)
    near = np.flatnonzero(is_near_exon | (hits.start <= hits.previous + margin) & ~hits.is_first)
    hits, tx = _Hits(*(values.take(near) for values in hits)), tx.take(near)
    cds_start, cds_end = (
        2 * (models.transcript_bounds[0] + transcripts[name].to_numpy()).take(tx)
        for name in ("cds_start", "cds_end")
    )
    is_coding = zones.take(near) & ZONE_BITS["non_coding"] == 0
    zones[near] |= hits.test_zones(_iter_exon_zones(hits, is_coding, cds_start, cds_end))
    zones[near] |= hits.test_zones(_iter_splice_zones(hits))
    return np.asarray(zones)


def _iter_outer_zones(hits: _Hits) -> Iterator[_Zone]:
    up, down = "upstream_gene_variant", "downstream_gene_variant"
    yield hits.is_first * hits.get_bit(up, down), hits.low - 2 * FLANK, hits.low - 1
    yield hits.is_last * hits.get_bit(down, up), hits.high + 1, hits.high + 2 * FLANK
    margin = np.where(hits.low - hits.previous <= 2 * _MIN_INTRON_LENGTH, 1, 5)
    yield ~hits.is_first * ZONE_BITS["intron_variant"], hits.previous + margin, hits.low - margin


def _iter_exon_zones(
    hits: _Hits, is_coding: Array, cds_start: Array, cds_end: Array
) -> Iterator[_Zone]:
    yield hits.is_first * ZONE_BITS["left_end"], hits.low, hits.low
    yield hits.is_last * ZONE_BITS["right_end"], hits.high, hits.high
    yield ZONE_BITS["exon"], hits.low, hits.high
    # An insertion at an exon-intron boundary is treated as exonic.
    start, end = hits.low - ~hits.is_first, hits.high + ~hits.is_last
    five, three = "5_prime_UTR_variant", "3_prime_UTR_variant"
    yield is_coding * hits.get_bit(five, three), start, np.minimum(end, cds_start - 1)
    yield is_coding * ZONE_BITS["cds"], np.maximum(start, cds_start), np.minimum(end, cds_end)
    yield is_coding * hits.get_bit(three, five), np.maximum(start, cds_end + 1), end


def _iter_splice_zones(hits: _Hits) -> Iterator[_Zone]:
    has_intron = ~hits.is_first & (hits.low - hits.previous > 2 * _MIN_INTRON_LENGTH)
    for side, term, near_bases, far_bases in _SPLICING:
        near, far = int(2 * near_bases), int(2 * far_bases)
        is_on_left = hits.is_forward == (side == "donor")
        start = np.where(is_on_left, hits.previous + near, hits.low - far)
        yield has_intron * ZONE_BITS[term], start, start + far - near
