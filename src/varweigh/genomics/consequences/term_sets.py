"""Sets of Sequence Ontology terms as bit masks, and Ensembl's definitions of them by zone.

Bit i of a mask is `TERMS[i]`, so its lowest bit is its most severe term.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np
import polars as pl

from varweigh.genomics.consequences.zones import ATTRIBUTE_ZONES, FLANK_ZONES, ZONE_BITS
from varweigh.schema.indexes import Array
from varweigh.schema.terms import TERMS
from varweigh.schema.text_columns import to_categorical


def build_term_mask(terms: Iterable[str]) -> int:
    return sum(1 << TERMS.index(term) for term in set(terms))


def find_most_severe(masks: Array) -> Array:
    """Return the index in `TERMS` of the most severe term of each non-empty mask."""
    indexes: Array = np.bitwise_count(masks ^ (masks - 1)).astype(np.int64) - 1
    return indexes


def expand_terms(masks: Array) -> tuple[Array, Array]:
    """Return the mask's index and the index in `TERMS`, for each term of each non-empty mask."""
    counts = np.bitwise_count(masks).astype(np.int64)
    terms, offsets = np.empty(counts.sum(), np.int64), counts.cumsum() - counts
    while masks.size:
        terms[offsets] = find_most_severe(masks)
        masks = masks & (masks - 1)
        remaining = np.flatnonzero(masks)
        masks, offsets = masks.take(remaining), offsets.take(remaining) + 1
    return np.arange(counts.size).repeat(counts), terms


def get_term_names(indexes: pl.Series) -> pl.Series:
    return to_categorical(pl.Series(TERMS)).gather(indexes)


@cache
def classify_zones(bits: int, coding_terms: str | None = None) -> int:
    """Return the terms of an edit in the zones `bits`. `coding_terms` are joined by &."""
    zones = {zone for zone, bit in ZONE_BITS.items() if bits & bit}
    if {"left_end", "right_end", "shrinks"} <= zones:
        return build_term_mask(["transcript_ablation"])
    if zones <= FLANK_ZONES | ATTRIBUTE_ZONES:
        return build_term_mask(zones & FLANK_ZONES)
    terms = zones - FLANK_ZONES
    if "cds" in zones:
        terms.update((coding_terms or "coding_sequence_variant").split("&"))
    if "non_coding" in zones:
        exonic = "exon" in zones
        terms.add(f"non_coding_transcript{'_exon' if exonic else ''}_variant")
    if "decay" in zones:
        terms.add("NMD_transcript_variant")
    # A more specific splice term suppresses a more general one.
    if "splice_donor_5th_base_variant" in zones:
        terms.discard("splice_donor_region_variant")
    if any(zone.startswith(("splice_donor", "splice_acceptor")) for zone in zones):
        terms.discard("splice_region_variant")
    if "exon" in zones:
        terms.discard("splice_polypyrimidine_tract_variant")
    return build_term_mask(terms.intersection(TERMS))
