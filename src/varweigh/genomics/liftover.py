"""Conversion of alleles and regions between assemblies. Positions are 1-based and closed."""

from collections.abc import Callable
from functools import cached_property

import polars as pl

from varweigh.genomics.intervals import find_overlap_pairs
from varweigh.genomics.normalization import (
    ReferenceSequence,
    normalize_alleles,
)
from varweigh.schema.identifiers import reverse_complement

_START, _END, _REF, _ALT = pl.col("start"), pl.col("end"), pl.col("ref"), pl.col("alt")
ROUND_TRIP_FAILURE = "it does not lift back to its original position"


class Liftover:
    """A mapping between assemblies, defined by the ungapped blocks of a chain file.

    `load_blocks` is called on first use. It returns `chrom start end` on the source assembly, the
    `chain` number, the target contig `to`, the strand `sign`, and `origin`, the target position of
    `start`. MT is not lifted: both assemblies use the rCRS, and hg19's chains do not.
    """

    def __init__(self, load_blocks: Callable[[], pl.DataFrame]) -> None:
        self._load_blocks = load_blocks

    def lift_alleles(
        self,
        frame: pl.DataFrame,
        genome: ReferenceSequence | None = None,
        inverse: Liftover | None = None,
    ) -> pl.DataFrame:
        """Lift `chrom pos ref alt`, preserving the other columns and the row order.

        `genome` is the target assembly's sequence. Adds `flipped` (mapped to the reverse strand),
        `swapped` (REF and ALT were exchanged, which requires `genome`) and `failure`, a reason.
        A row that fails retains its original values. With `inverse`, the chain in the opposite
        direction, a row fails unless it lifts back to its origin.
        """
        length = _REF.str.len_bytes().cast(pl.Int64)
        spans = frame.select("chrom", start="pos", end=pl.col("pos") + length - 1)
        mapped = self._map_round_trip(spans, inverse, exact=True)
        flipped = pl.col("flipped")
        lifted = mapped.hstack(frame.select("ref", "alt")).select(
            "chrom",
            "flipped",
            "failure",
            *(pl.when(flipped).then(reverse_complement(c)).otherwise(c) for c in (_REF, _ALT)),
            pos="start",
        )
        lifted = _swap_reference_alleles(normalize_alleles(lifted, genome), genome)
        # On the reverse strand an indel's anchor is its last base; moving it requires the genome.
        needs_genome = flipped & (_REF.str.tail(1) == _ALT.str.tail(1)) & (genome is None)
        lifted = lifted.with_columns(
            failure=pl.coalesce(
                "failure",
                pl.when(needs_genome).then(
                    pl.lit("the indel changes strand, which needs a genome")
                ),
                pl.format("the other assembly has {} there, which is neither allele", "genome_ref"),
            )
        )
        return _merge_lifted_rows(frame, lifted.drop("genome_ref"), ("chrom", "pos", "ref", "alt"))

    def lift_regions(self, frame: pl.DataFrame, inverse: Liftover | None = None) -> pl.DataFrame:
        """Lift `chrom start end`, and add `flipped` and `failure` as `lift_alleles` does.

        A region is lifted if one chain maps at least 50% of it and every other chain under 5%.
        """
        return _merge_lifted_rows(
            frame, self._map_round_trip(frame, inverse, exact=False), ("chrom", "start", "end")
        )

    def _map_round_trip(
        self, spans: pl.DataFrame, inverse: Liftover | None, *, exact: bool
    ) -> pl.DataFrame:
        mapped = self._map_intervals(spans, exact=exact)
        if inverse is None:
            return mapped
        lifted = _merge_lifted_rows(spans, mapped, ("chrom", "start", "end"))
        returned = inverse._map_intervals(lifted.select("chrom", "start", "end"), exact=exact)
        overlaps_origin = (
            (returned["chrom"] == spans["chrom"])
            & (returned["start"] <= spans["end"])
            & (returned["end"] >= spans["start"])
        )
        failure = pl.when(~overlaps_origin.fill_null(False)).then(pl.lit(ROUND_TRIP_FAILURE))
        return mapped.with_columns(failure=pl.coalesce("failure", failure))

    def _map_intervals(self, spans: pl.DataFrame, *, exact: bool) -> pl.DataFrame:
        pairs = find_overlap_pairs(spans, self._blocks)
        queries = spans[pairs["left"]].select(first=_START, last=_END)
        first, last = pl.max_horizontal("start", "first"), pl.min_horizontal("end", "last")
        a, b = (pl.col("origin") + pl.col("sign") * (p - _START) for p in (first, last))
        coverage = (last - first + 1) / (pl.col("last") - pl.col("first") + 1)
        chains = (
            self._blocks[pairs["right"]]
            .hstack(queries)
            .group_by("chain", row=pairs["left"])
            .agg(
                chrom=pl.first("to"),
                start=pl.min_horizontal(a, b).min(),
                end=pl.max_horizontal(a, b).max(),
                flipped=pl.first("sign") < 0,
                share=coverage.max() if exact else coverage.sum(),
            )
        )
        chain_count = (pl.col("share") >= 0.05).sum().over("row")
        failure = (
            pl.when(chain_count > 1)
            .then(pl.lit("it is split between places in the other assembly"))
            .when(pl.col("share") < (1 if exact else 0.5))
            .then(pl.lit("part of it is missing from the other assembly"))
        )
        best = chains.with_columns(failure=failure).sort("share").unique("row", keep="last")
        rows = spans.select(old="chrom", first="start", last="end").with_row_index("row")
        is_mitochondrial = pl.col("old") == "MT"
        absent = pl.when(pl.col("chrom").is_null()).then(pl.lit("it is not in the chain file"))
        return rows.join(best, on="row", how="left", maintain_order="left").select(
            chrom=pl.when(is_mitochondrial).then("old").otherwise("chrom"),
            start=pl.when(is_mitochondrial).then("first").otherwise("start"),
            end=pl.when(is_mitochondrial).then("last").otherwise("end"),
            flipped=pl.col("flipped").fill_null(False) & ~is_mitochondrial,
            failure=pl.when(~is_mitochondrial).then(pl.coalesce(absent, "failure")),
        )

    @cached_property
    def _blocks(self) -> pl.DataFrame:
        return self._load_blocks()


def _swap_reference_alleles(lifted: pl.DataFrame, genome: ReferenceSequence | None) -> pl.DataFrame:
    swapped = (pl.col("genome_ref") == _ALT).fill_null(False)
    lifted = lifted.with_columns(
        ref=pl.when(swapped).then(_ALT).otherwise(_REF),
        alt=pl.when(swapped).then(_REF).otherwise(_ALT),
        swapped=swapped,
    )
    return normalize_alleles(lifted, genome) if lifted["swapped"].any() else lifted


def _merge_lifted_rows(
    original: pl.DataFrame, mapped: pl.DataFrame, columns: tuple[str, ...]
) -> pl.DataFrame:
    is_lifted = mapped["failure"].is_null()
    flags = (mapped[name] & is_lifted for name in ("flipped", "swapped") if name in mapped.columns)
    coordinates = (mapped[name].zip_with(is_lifted, original[name]) for name in columns)
    return original.with_columns(*coordinates, *flags, mapped["failure"])
