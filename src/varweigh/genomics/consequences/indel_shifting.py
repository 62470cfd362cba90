"""Consequences of indels that have several equivalent placements in a repeat.

All placements produce the same sequence. If one leaves a splice site or the coding sequence
intact, it is intact. Otherwise the 3' placement on each transcript applies, as in HGVS, so the
result is independent of the strand.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from varweigh.genomics.consequences.term_sets import build_term_mask, find_most_severe
from varweigh.genomics.consequences.transcripts import TranscriptModels
from varweigh.genomics.consequences.zones import Pairs
from varweigh.genomics.normalization import (
    MAX_REPEAT_LENGTH,
    ReferenceSequence,
    count_shared_bases,
)
from varweigh.schema.indexes import Array
from varweigh.schema.terms import DISRUPTIVE_TERMS

_INITIAL_WINDOW_LENGTH = 24  # most repeats are shorter, so few alleles need a second fetch
_REF, _ALT, _SHIFT = pl.col("ref"), pl.col("alt"), pl.col("shift")
_SPLICE_SITES = build_term_mask(["splice_donor_variant", "splice_acceptor_variant"])
_DISRUPTIVE = build_term_mask(DISRUPTIVE_TERMS)
_INTRON, _SPLICE_REGION = (
    build_term_mask([t]) for t in ("intron_variant", "splice_region_variant")
)


class Selection(NamedTuple):
    """The selected placement of each allele on each transcript, as parallel arrays."""

    row: Array
    """The index of the allele."""
    pair: Array
    """The index in `Pairs`."""
    terms: Array
    named_pair: Array
    """The pair at the 3' placement, which gives the HGVS description; -1 if there is none."""
    alternative: Array
    """The index in `TERMS` of the other placement's term; -1 unless the placements disagree."""


def list_placements(alleles: pl.DataFrame, genome: ReferenceSequence | None) -> pl.DataFrame:
    """Return left-aligned `alleles`, followed by the right-aligned form of each that has another.

    The columns are `row chrom pos ref alt is_duplication`, where `row` is the index in `alleles`.
    """
    alleles = alleles.select("chrom", "pos", "ref", "alt")
    placements = alleles.with_row_index("row").with_columns(is_duplication=False)
    if genome is None or (shifted := shift_indels_right(alleles, genome)).is_empty():
        return placements
    is_duplication = pl.zeros(alleles.height, pl.Boolean, eager=True)
    is_duplication.scatter(shifted["row"], shifted["is_duplication"])
    return pl.concat(
        [placements.with_columns(is_duplication=is_duplication), shifted], rechunk=True
    )


def select_placements(
    pairs: Pairs, terms: Array, allele_rows: Array, models: TranscriptModels
) -> Selection:
    """Select one of `pairs`, which have the masks `terms`, for each allele and transcript.

    `allele_rows` is the allele of each placement.
    """
    rows, terms = allele_rows.take(pairs.row), terms.copy()
    is_selected = terms != 0
    shiftable = np.flatnonzero(is_selected & (np.bincount(allele_rows) > 1).take(rows))
    three_prime, five_prime = _match_placements(shiftable, rows[shiftable], pairs, models)
    chosen, alternatives = _compare_placements(three_prime, five_prime, terms)
    # The intermediate placements of a repeat that spans an exon junction are in a splice region.
    is_disrupted = (alternatives >= 0) & (_DISRUPTIVE >> alternatives.clip(0) & 1 > 0)
    terms[chosen[is_disrupted & (terms[chosen] & _INTRON > 0)]] |= _SPLICE_REGION

    is_selected[shiftable] = False
    fixed = np.flatnonzero(is_selected)
    selected = np.concatenate([fixed, chosen])
    return Selection(
        row=rows.take(selected),
        pair=selected,
        terms=terms.take(selected),
        named_pair=np.concatenate([fixed, three_prime]),
        alternative=np.concatenate([np.full(fixed.size, -1), alternatives]),
    )


def _match_placements(
    indexes: Array, rows: Array, pairs: Pairs, models: TranscriptModels
) -> tuple[Array, Array]:
    """Return the pairs among `indexes` at the 3' and 5' placement of each allele and transcript."""
    tx = pairs.tx.take(indexes)
    is_right_aligned = pairs.row.take(indexes) != rows
    is_5_prime = is_right_aligned != (models.transcripts["strand"].to_numpy().take(tx) > 0)
    keys = rows << 32 | tx
    order = keys.argsort(kind="stable")
    groups = np.cumsum(np.diff(keys[order], prepend=-1) > 0) - 1
    matches = np.full((2, groups.max(initial=-1) + 1), -1)
    matches[is_5_prime[order].astype(np.int64), groups] = indexes[order]
    return matches[0], matches[1]


def _compare_placements(three_prime: Array, five_prime: Array, terms: Array) -> tuple[Array, Array]:
    """Return the less disruptive pair, and the other's most severe term if they disagree."""
    masks = terms[np.stack([three_prime, five_prime])]
    # 2 at a splice site, 1 for another change to the protein, and otherwise 0.
    disruptions = (masks & _SPLICE_SITES > 0).astype(np.int8) + (masks & _DISRUPTIVE > 0)
    term, other_term = find_most_severe(masks)
    has_both = (three_prime >= 0) & (five_prime >= 0)
    uses_3_prime = np.where(has_both, disruptions[0] <= disruptions[1], three_prime >= 0)
    # Two placements within the coding sequence produce the same protein, whatever their terms.
    disagrees = has_both & (term != other_term) & (disruptions != 1).any(axis=0)
    alternatives = np.where(disagrees, np.where(uses_3_prime, other_term, term), -1)
    return np.where(uses_3_prime, three_prime, five_prime), alternatives


def shift_indels_right(alleles: pl.DataFrame, genome: ReferenceSequence) -> pl.DataFrame:
    """Return the `row` index and the right-aligned form of each indel that can be shifted."""
    is_insertion, is_deletion = _ALT.str.head(1) == _REF, _REF.str.head(1) == _ALT
    indels = (
        alleles.with_row_index("row")
        .filter(_REF.str.len_bytes() != _ALT.str.len_bytes())
        .filter(is_insertion | is_deletion)
        .with_columns(longer=pl.when(is_insertion).then(_ALT).otherwise(_REF))
    )
    if indels.is_empty():
        return indels
    measured = _measure_shifts(indels, genome, _INITIAL_WINDOW_LENGTH)
    if (is_truncated := measured["shift"] == _INITIAL_WINDOW_LENGTH).any():
        long_repeats = _measure_shifts(indels.filter(is_truncated), genome, MAX_REPEAT_LENGTH)
        measured = pl.concat([measured.filter(~is_truncated), long_repeats])
    bases = pl.col("longer") + pl.col("flank")
    return measured.filter(_SHIFT > 0).select(
        *("row", "chrom"),
        pos=pl.col("pos") + _SHIFT,
        ref=bases.str.slice(_SHIFT, _REF.str.len_bytes()),
        alt=bases.str.slice(_SHIFT, _ALT.str.len_bytes()),
        is_duplication=is_insertion & (_ALT.str.len_bytes() - 1 <= _SHIFT),
    )


def _measure_shifts(indels: pl.DataFrame, genome: ReferenceSequence, limit: int) -> pl.DataFrame:
    """Add the `limit` bases of the right `flank`, and the `shift` that is possible along them."""
    start = pl.col("pos") + _REF.str.len_bytes()
    spans = indels.select("chrom", start=start, end=start + limit - 1)
    rows = indels.with_columns(flank=genome.fetch_sequences(spans, partial=True).fill_null(""))
    sequences = rows.select("flank", repeat=pl.col("longer").str.slice(1) + pl.col("flank"))
    return rows.with_columns(shift=count_shared_bases(sequences, "flank", "repeat"))
