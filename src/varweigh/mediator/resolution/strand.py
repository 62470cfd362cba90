"""Strand inference for palindromic (A/T and C/G) SNVs, whose alleles match both strands."""

import polars as pl

from varweigh.mediator.resolution.names import Resolver
from varweigh.mediator.resolution.rows import (
    IS_PALINDROME,
    IS_SNV,
    KIND,
    MAX_OUTLIER_FRACTION,
    MIN_CONVENTION_ROWS,
    REF_ALT_SWAP_NOTE,
    append_note,
    split_rows,
)
from varweigh.mediator.retrieval.graph_builder import GraphBuilder, build_allele_frame
from varweigh.mediator.retrieval.record_store import RecordStore
from varweigh.schema.flags import Flag, add_flags, encode_flag
from varweigh.schema.frames import InputKind

# Minor allele frequencies above this are too close to 0.5 to distinguish strands. It is the
# customary limit, and TwoSampleMR's default.
_MAX_MINOR_FREQUENCY = 0.42


async def resolve_strands(rows: pl.DataFrame, resolver: Resolver) -> pl.DataFrame:
    """Set the effect direction of palindromic SNVs, and note strand flips and allele swaps.

    A file whose other SNVs are on the forward strand is assumed to be forward throughout.
    """
    if rows["sign"].null_count() == rows.height:
        return rows
    is_unstranded = (
        KIND.is_in((InputKind.PAIR, InputKind.RSID, InputKind.POSITION))
        & pl.col("sign").is_not_null()
    )
    is_informative = is_unstranded & IS_SNV & ~IS_PALINDROME
    informative_count = is_informative.sum().over("input_index")
    reverse_count = (is_informative & pl.col("reverse")).sum().over("input_index")
    is_forward = pl.col("forward") | (informative_count >= MIN_CONVENTION_ROWS) & (
        reverse_count <= MAX_OUTLIER_FRACTION * informative_count
    )
    has_direction = pl.any_horizontal(pl.col("beta", "z", "effect_frequency").is_not_null())
    ambiguous, resolved = split_rows(
        rows, is_unstranded & IS_PALINDROME & has_direction & ~is_forward
    )
    if ambiguous.height:
        resolved = pl.concat([resolved, await _infer_strand_from_frequency(ambiguous, resolver)])
    has_variant = pl.col("variant").is_not_null()
    resolved = append_note(resolved, pl.when(has_variant, "reverse").then(pl.lit("reverse strand")))
    is_swapped = has_variant & (pl.col("sign") < 0)
    # In a VCF row that was resolved by rsID from the other assembly, ALT is the effect allele.
    is_ref_swapped = (
        is_swapped & (KIND == InputKind.RSID) & (pl.col("input_alt") == pl.col("effect_allele"))
    )
    swap_note = (
        pl.when(is_swapped, has_direction)
        .then(pl.lit("alleles swapped: the effect is shown for ALT"))
        .when(is_ref_swapped)
        .then(pl.lit(REF_ALT_SWAP_NOTE))
    )
    flags = add_flags(pl.when(is_ref_swapped).then(encode_flag(Flag.REF_ALT_SWAPPED)))
    return append_note(resolved.with_columns(flags=flags), swap_note)


async def _infer_strand_from_frequency(rows: pl.DataFrame, resolver: Resolver) -> pl.DataFrame:
    """Set `sign` and `reverse` by comparing the study's ALT frequency with the population's."""
    executor = resolver.executor
    alleles = build_allele_frame(rows.drop_nulls("effect_frequency")["variant"].unique().sort())
    graph = await GraphBuilder(
        executor, resolver.plan.replan(["Frequency"]), RecordStore()
    ).build_to_depth(alleles, (), 1)
    population = executor.population.upper()
    populations = [population, "NFE"] if population == "EUR" else [population]
    panel = graph["Frequency"].filter(pl.col("population").is_in(populations))
    panel = panel.group_by("variant").agg(panel=pl.col("frequency").median())
    effect_frequency = pl.col("effect_frequency")
    study_frequency, panel_frequency = (
        pl.when(pl.col("sign") > 0).then(effect_frequency).otherwise(1 - effect_frequency),
        pl.col("panel"),
    )
    is_decisive = (
        pl.min_horizontal((study_frequency - 0.5).abs(), (panel_frequency - 0.5).abs())
        >= 0.5 - _MAX_MINOR_FREQUENCY
    )
    is_decisive &= study_frequency.is_not_null() & panel_frequency.is_not_null()
    is_flipped = is_decisive & ((study_frequency > 0.5) != (panel_frequency > 0.5))
    note = (
        pl.when(is_decisive)
        .then(pl.lit(f"strand inferred from the {population} frequency"))
        .otherwise(pl.lit("direction unknown: the alleles read the same on both strands"))
    )
    compared = append_note(rows.join(panel, on="variant", how="left", maintain_order="left"), note)
    sign = pl.when(is_flipped).then(-pl.col("sign")).when(is_decisive).then("sign")
    return compared.with_columns(sign=sign, reverse=is_flipped).drop("panel")
