"""Selection of one transcript among those of a gene on which an allele has the same effect."""

import numpy as np
import polars as pl

from varweigh.genomics.consequences.indel_shifting import Selection
from varweigh.genomics.consequences.term_sets import build_term_mask
from varweigh.genomics.consequences.transcripts import TranscriptModels
from varweigh.genomics.consequences.zones import FLANK, ZONE_BITS, Pairs
from varweigh.schema.indexes import Array, find_distinct_codes, find_distinct_rows, invert_indexes
from varweigh.schema.projection import ConsequenceProjection
from varweigh.schema.terms import TERMS

_SHARED_FIELDS = frozenset(
    {
        *("variant", "gene", "biotype", "minor_transcript", "term", "alternative_term"),
        *("protein_change", "escapes_nmd", "protein_fraction_lost"),
        *("match", "loftee", "loftee_filter"),
    }
)
"""The `Consequence` fields in which an omitted record always equals a retained one."""


def drop_redundant(
    selected: Selection,
    pairs: Pairs,
    distances: Array,
    models: TranscriptModels,
    projection: ConsequenceProjection,
) -> Selection:
    """Return the part of `selected` that `projection` requires. `distances` describe `pairs`."""
    if not projection.fields <= _SHARED_FIELDS or not selected.pair.size:
        return selected
    zones, tx = pairs.zones.take(selected.pair), pairs.tx.take(selected.pair)
    classes, ranks = _compare_transcripts(tx, models)
    preferences = distances.take(selected.pair).clip(0, FLANK) * (ranks.max() + 1) + ranks
    # Equal zones imply equal terms, except in a coding sequence or if placements disagree.
    retained_terms, read_terms = (
        build_term_mask(term for term in TERMS if term.lower() in terms)
        for terms in (projection.retained_terms, projection.read_terms)
    )
    is_retained = (selected.terms & retained_terms | zones & ZONE_BITS["cds"]) != 0
    is_retained |= selected.alternative >= 0
    groups = (classes << len(ZONE_BITS) | zones) << 1 | is_retained
    is_retained[_find_preferred(selected.row, groups, preferences)] = True
    indexes = np.flatnonzero(is_retained)
    selected = Selection(*(values.take(indexes) for values in selected))
    most_severe = selected.terms & -selected.terms
    return selected._replace(terms=selected.terms & read_terms | most_severe)


def _compare_transcripts(tx: Array, models: TranscriptModels) -> tuple[Array, Array]:
    """Return for each of `tx` a code for its `_SHARED_FIELDS`, and its rank in preference.

    The order is that of `schema.consequence_order`.
    """
    rows, indexes = find_distinct_codes(tx)
    shared_columns = ("chrom", "link", "gene", "biotype", "minor_transcript")
    transcripts = models.transcripts.select(*shared_columns, "is_mane", "canonical", "transcript")
    transcripts = transcripts[tx.take(rows)]
    _, classes = find_distinct_rows(transcripts.select(shared_columns))
    order = pl.arg_sort_by(
        *(pl.col(n).ne_missing(True) for n in ("is_mane", "canonical")), "transcript"
    )
    ranks = invert_indexes(transcripts.select(order).to_series().to_numpy(), transcripts.height)
    return classes.take(indexes), ranks.take(indexes)


def _find_preferred(rows: Array, groups: Array, preferences: Array) -> Array:
    """Return the index of the lowest preference in each row and group. Equal rows are adjacent."""
    # An index in the low bits of a key survives a plain sort, which is faster than `argsort`.
    index_bits = rows.size.bit_length()
    packed = np.sort(groups << index_bits | np.arange(rows.size))
    order, groups = packed & (1 << index_bits) - 1, packed >> index_bits
    rows = rows.take(order)
    is_first = np.ones(rows.size, bool)
    is_first[1:] = (groups[1:] != groups[:-1]) | (rows[1:] != rows[:-1])
    keys = preferences.take(order) << index_bits | order
    return np.minimum.reduceat(keys, np.flatnonzero(is_first)) & (1 << index_bits) - 1
