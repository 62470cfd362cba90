"""Segments of the genome in which every allele has the same terms on the same transcripts.

Away from exons, consequences change only at the end of a flank. They are predicted for one
representative allele of each segment, and copied to the others.
"""

import numpy as np
import polars as pl

from varweigh.genomics.consequences.indel_shifting import Selection
from varweigh.genomics.consequences.transcripts import TranscriptModels
from varweigh.genomics.consequences.zones import EXON_MARGIN, FLANK, Pairs
from varweigh.genomics.intervals import get_contig_offsets
from varweigh.schema.indexes import Array, expand_ranges, find_distinct_codes, search_sorted


def find_representatives(edits: pl.DataFrame, rows: Array, models: TranscriptModels) -> Array:
    """Return the index of each allele's representative. `rows` is the allele of each of `edits`."""
    offsets = get_contig_offsets(edits["chrom"], models.contigs)
    allele_count = rows.max(initial=-1) + 1
    # The span of all placements of an allele, with the neighbors of an insertion.
    starts = (edits["start"].to_numpy() + offsets)[:allele_count] - 1
    ends = starts.copy()
    np.maximum.at(ends, rows, edits["end"].to_numpy() + offsets + 1)

    exon_starts, exon_ends = map(np.sort, models.exon_bounds)
    started_counts = search_sorted(exon_starts, ends + EXON_MARGIN, "right")
    is_near_exon = started_counts > search_sorted(exon_ends, starts - EXON_MARGIN, "left")
    low, high = models.transcript_bounds
    flank_bounds = np.sort(np.append(low - FLANK, high + FLANK + 1))
    first, last = (search_sorted(flank_bounds, bound, "right") for bound in (starts, ends))

    segments = started_counts + first
    distinct = np.flatnonzero(is_near_exon | (first != last))
    segments[distinct] = segments.max(initial=0) + 1 + np.arange(distinct.size)
    representatives, indexes = find_distinct_codes(segments)
    return np.take(representatives, indexes)


def copy_to_segments(
    selected: Selection, pairs: Pairs, representatives: Array, rows: Array, models: TranscriptModels
) -> tuple[Selection, Pairs]:
    """Extend `selected` and its `pairs` to the alleles that are not their own representative."""
    members = np.flatnonzero(representatives != np.arange(representatives.size))
    # The selections of an allele are adjacent.
    counts = np.bincount(selected.row, minlength=representatives.size)
    offsets = np.zeros(representatives.size, np.int64)
    first_indexes = np.flatnonzero(np.diff(selected.row, prepend=-1))
    offsets[selected.row.take(first_indexes)] = first_indexes
    originals = representatives.take(members)
    sources = expand_ranges(offsets.take(originals), counts.take(originals))
    alleles = members.repeat(counts.take(originals))

    # The placements of a member agree, so the 3' one applies: its last edit on a forward strand.
    _, tx, zones = pairs.select(selected.pair.take(sources))
    last_edits = np.zeros(representatives.size, np.int64)
    np.maximum.at(last_edits, rows, np.arange(rows.size))
    is_forward = models.transcripts["strand"].to_numpy().take(tx) > 0
    edits = alleles + is_forward * (last_edits.take(alleles) - alleles)

    indexes = pairs.tx.size + np.arange(tx.size)
    copies = (alleles, indexes, selected.terms.take(sources), indexes, np.full(tx.size, -1))
    return (
        Selection(*map(np.append, selected, copies, strict=True)),
        Pairs(*map(np.append, pairs, (edits, tx, zones), strict=True)),
    )
