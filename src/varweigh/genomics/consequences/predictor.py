"""The consequences of alleles on transcripts.

The unit of work is a pair: one placement of an allele on one transcript. Pairs are parallel integer
arrays, and their text stays encoded (see `schema.text_columns`).
"""

import numpy as np
import polars as pl

from varweigh.genomics.consequences.coding import predict_coding_effects
from varweigh.genomics.consequences.coordinates import describe_locations, find_mrna_offsets
from varweigh.genomics.consequences.edits import build_edits
from varweigh.genomics.consequences.indel_shifting import (
    Selection,
    list_placements,
    select_placements,
)
from varweigh.genomics.consequences.redundancy import drop_redundant
from varweigh.genomics.consequences.segments import copy_to_segments, find_representatives
from varweigh.genomics.consequences.term_sets import (
    build_term_mask,
    classify_zones,
    expand_terms,
    get_term_names,
)
from varweigh.genomics.consequences.transcripts import TranscriptModels
from varweigh.genomics.consequences.truncation import describe_truncations
from varweigh.genomics.consequences.zones import TRANSCRIBED_BITS, ZONE_BITS, Pairs, find_zones
from varweigh.genomics.normalization import ReferenceSequence
from varweigh.schema.indexes import (
    Array,
    build_indexes,
    find_distinct_codes,
    find_distinct_rows,
    invert_indexes,
)
from varweigh.schema.projection import ConsequenceProjection
from varweigh.schema.text_columns import to_categorical

_INTERGENIC = build_term_mask(["intergenic_variant"])


def predict_consequences(
    alleles: pl.DataFrame,
    models: TranscriptModels,
    genome: ReferenceSequence | None,
    projection: ConsequenceProjection | None = None,
) -> pl.DataFrame:
    """Return `row tx` and `Consequence` fields for left-aligned `chrom pos ref alt`.

    `row` is the index in `alleles`. An allele with no transcript within `FLANK` has one row, with
    the term `intergenic_variant` and a null `tx`; these rows come last. Records that
    `projection` does not require may be omitted.
    """
    placements = list_placements(alleles, genome)
    edits = build_edits(placements)
    rows = placements["row"].to_numpy().astype(np.int64)
    representatives = find_representatives(edits, rows, models)
    pairs = find_zones(edits, np.flatnonzero(representatives.take(rows) == rows), models)
    coding = np.flatnonzero(pairs.zones & ZONE_BITS["cds"])
    effects = _predict_effects(pairs.select(coding), edits, models, genome)
    terms = _classify_pairs(pairs.zones, coding, effects["coding_terms"])
    selected = select_placements(pairs, terms, rows, models)
    if projection:
        distances = _compute_distances(pairs, edits, models)
        selected = drop_redundant(selected, pairs, distances, models, projection)
    selected, pairs = copy_to_segments(selected, pairs, representatives, rows, models)
    effect_indexes = invert_indexes(coding, pairs.tx.size).take(selected.pair)
    effects = effects.drop("coding_terms")
    return _build_records(selected, pairs, edits, effects, effect_indexes, alleles.height, models)


def _build_records(
    selected: Selection,
    pairs: Pairs,
    edits: pl.DataFrame,
    effects: pl.DataFrame,
    effect_indexes: Array,
    allele_count: int,
    models: TranscriptModels,
) -> pl.DataFrame:
    """Return a row for each term of `selected`, whose rows of `effects` are `effect_indexes`."""
    intergenic = np.flatnonzero(np.bincount(selected.row, minlength=allele_count) == 0)
    indexes, terms = expand_terms(np.append(selected.terms, np.full(intergenic.size, _INTERGENIC)))

    def get_record_values(values: Array) -> pl.Series:
        """Expand `values` of `selected` to the records. A negative value becomes null."""
        return build_indexes(np.append(values, np.full(intergenic.size, -1)).take(indexes))

    locations, location_indexes = _locate_pairs(selected, pairs, edits, models)
    distances = _compute_distances(pairs.select(selected.pair), edits, models)
    columns = [
        pl.Series("row", np.append(selected.row, intergenic).take(indexes)),
        get_record_values(pairs.tx.take(selected.pair)).alias("tx"),
        get_record_values(distances).cast(pl.Int64).alias("distance"),
        get_term_names(build_indexes(terms)).alias("term"),
        get_term_names(get_record_values(selected.alternative)).alias("alternative_term"),
        *locations["exon", "intron"][get_record_values(location_indexes.take(selected.pair))],
        locations["hgvs_c"][get_record_values(location_indexes.take(selected.named_pair))],
        *effects[get_record_values(effect_indexes)],
    ]
    return pl.DataFrame(columns)


def _predict_effects(
    pairs: Pairs, edits: pl.DataFrame, models: TranscriptModels, genome: ReferenceSequence | None
) -> pl.DataFrame:
    """Return `coding_terms` and the fields of a protein change for each of the coding `pairs`."""
    if not pairs.tx.size:
        return pl.DataFrame(schema={"coding_terms": pl.String, "protein_change": pl.String})
    rows = edits["start", "end", "alt", "length_change"][pairs.row].with_columns(
        tx=pairs.tx.astype(np.uint32), mrna_offset=find_mrna_offsets(pairs, edits, models)
    )
    effects = predict_coding_effects(rows, models, genome)
    truncations = describe_truncations(rows.hstack(effects), models)
    return effects.with_columns(to_categorical(effects["protein_change"])).hstack(truncations)


def _classify_pairs(zones: Array, coding: Array, coding_terms: pl.Series) -> Array:
    """Return each pair's mask of terms. The pairs at the indexes `coding` have `coding_terms`."""
    rows, indexes = find_distinct_codes(zones)
    masks = np.array([classify_zones(bits) for bits in zones[rows].tolist()], np.int64)[indexes]
    cases = pl.DataFrame([pl.Series("zones", zones[coding]), coding_terms])
    rows, indexes = find_distinct_rows(cases)
    masks[coding] = np.array([classify_zones(*case) for case in cases[rows].rows()])[indexes]
    return masks


def _compute_distances(pairs: Pairs, edits: pl.DataFrame, models: TranscriptModels) -> Array:
    """Return the bases between each edit in a flank and its transcript; -1 for other pairs."""
    indexes = np.flatnonzero(pairs.zones & TRANSCRIBED_BITS == 0)
    flanking = pairs.select(indexes)
    start, end = (edits[name].to_numpy().take(flanking.row) for name in ("start", "end"))
    low, high = (models.transcripts[name].to_numpy().take(flanking.tx) for name in ("start", "end"))
    distances = np.full(pairs.tx.size, -1)
    distances[indexes] = np.maximum(low - np.maximum(start, end), np.minimum(start, end) - high)
    return distances


def _locate_pairs(
    selected: Selection, pairs: Pairs, edits: pl.DataFrame, models: TranscriptModels
) -> tuple[pl.DataFrame, Array]:
    """Return the locations that `selected` needs, and each pair's index in them or -1."""
    # The extra item is for the pair index -1. A pair in a flank has no transcript coordinates.
    is_located = np.zeros(pairs.tx.size + 1, bool)
    is_located[selected.pair] = is_located[selected.named_pair] = True
    indexes = np.flatnonzero(is_located[:-1] & (pairs.zones & TRANSCRIBED_BITS > 0))
    locations = describe_locations(pairs.select(indexes), edits, models)
    return locations, invert_indexes(indexes, is_located.size)
