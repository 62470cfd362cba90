"""Mapping of coding alleles to mRNA coordinates, and prediction of their protein changes."""

import polars as pl

from varweigh.genomics.consequences.codons import CodingEdit, ProteinChange, predict_effect
from varweigh.genomics.consequences.transcripts import TranscriptModels
from varweigh.genomics.normalization import (
    ReferenceSequence,
)
from varweigh.schema.identifiers import reverse_complement

_MAX_STOP_DISTANCE = 3000  # bases searched for a stop codon after a frameshift
_COMPLEMENT = bytes.maketrans(b"ACGT", b"TGCA")
_START, _END, _FORWARD = pl.col("start"), pl.col("end"), pl.col("strand") > 0
_EFFECT = pl.Schema(
    {"coding_terms": pl.String}
    | {
        name: pl.Int64 if name in ("position", "end_position") else pl.String
        for name in ProteinChange._fields
    }
)


def predict_coding_effects(
    pairs: pl.DataFrame, models: TranscriptModels, genome: ReferenceSequence | None
) -> pl.DataFrame:
    """Return `coding_terms` (joined by &) and `protein_change` for each `tx start end alt`.

    An insertion has end = start - 1. Both results are null if `start` or `end` is intronic.
    """
    exons = models.exons.filter(pl.col("tx").is_in(pairs["tx"].unique().implode()))
    mrnas = _describe_mrnas(models.transcripts, exons, genome)
    edits = _build_edits(pairs, mrnas, exons, genome)
    # All possible SNVs reduce to about a thousand distinct single-codon edits.
    distinct = edits.select(CodingEdit._fields).drop_nulls("first").unique()
    effects = (predict_effect(CodingEdit(*row)) for row in distinct.iter_rows())
    effect_table = pl.DataFrame(
        [("&".join(terms), *change) for terms, change in effects], _EFFECT, orient="row"
    )
    at, to = (pl.col(name) + pl.col("number") for name in ("position", "end_position"))
    name = pl.concat_str(
        pl.lit("p."), "residue", at, "end_residue", to, "suffix", ignore_nulls=True
    )
    return edits.join(
        distinct.hstack(effect_table),
        on=CodingEdit._fields,
        how="left",
        nulls_equal=True,
        maintain_order="left",
    ).select("coding_terms", protein_change=pl.when(pl.col("position").is_not_null()).then(name))


def _compute_spliced_offset(exons: pl.DataFrame, rows: pl.DataFrame, pos: pl.Expr) -> pl.Expr:
    """Return the count of exonic bases left of `pos` in each row's `tx`; null in an intron."""
    transcript_offset = pl.col("tx").cast(pl.Int64) * 2**32
    ends = exons.select(transcript_offset + _END).to_series()
    queries = rows.select(key=transcript_offset + pos, pos=pos)
    exon = exons[ends.search_sorted(queries["key"]).clip(0, len(ends) - 1)]
    is_exonic = (exon["tx"] == rows["tx"]) & queries["pos"].is_between(exon["start"], exon["end"])
    return pl.when(pl.lit(is_exonic)).then(pl.lit(exon["before"] + queries["pos"] - exon["start"]))


def _fetch_mrna_windows(
    windows: pl.DataFrame, exons: pl.DataFrame, genome: ReferenceSequence | None
) -> pl.Series:
    """Return the bases, from 5' to 3', of each `tx chrom strand length low high`.

    `low` and `high` are 0-based, half-open offsets on the mRNA, and are clipped to it.
    """
    low, high, length, before = map(pl.col, ("low", "high", "length", "before"))
    windows = windows.with_columns(pl.col("low", "high").fill_null(0).clip(0, length)).select(
        *("tx", "chrom", "strand"),
        low=pl.when(_FORWARD).then(low).otherwise(length - high),
        high=pl.when(_FORWARD).then(high).otherwise(length - low),
    )
    transcript_offset = pl.col("tx").cast(pl.Int64) * 2**32
    exon_offsets = pl.lit(exons.select(transcript_offset + before).to_series())
    exon_indexes = pl.int_ranges(
        exon_offsets.search_sorted(transcript_offset + low, "right") - 1,
        exon_offsets.search_sorted(transcript_offset + high, "left"),
    )
    pieces = (
        windows.filter(low < high).select("chrom", "low", "high", exon=exon_indexes).explode("exon")
    )
    spans = pieces.hstack(exons[pieces["exon"]]).select(
        "chrom",
        start=_START + (low - before).clip(0),
        end=pl.min_horizontal(_END, _START + high - before - 1),
    )
    sizes = (windows["high"] - windows["low"]).clip(0)
    text = b"N" * int(sizes.sum())
    if genome and text:
        text = genome.fetch_sequences(spans, partial=True).str.join().item().encode()
    # The reverse strand's windows are slices of the reverse complement, which is appended.
    strands = pl.lit(pl.Series([text + text[::-1].translate(_COMPLEMENT)]))
    size = pl.col("size")
    offset = pl.when(_FORWARD).then(size.cum_sum() - size).otherwise(2 * len(text) - size.cum_sum())
    slices = windows.with_columns(size=sizes).select(size, offset=offset)
    return slices.select(strands.bin.slice(pl.col("offset"), size).cast(pl.String)).to_series()


def _describe_mrnas(
    transcripts: pl.DataFrame, exons: pl.DataFrame, genome: ReferenceSequence | None
) -> pl.DataFrame:
    """Return offsets on each mRNA, prefixed with `pad` bases so that codons start at 0 mod 3."""
    rows = transcripts[exons["tx"].unique().sort()]
    left, right = (
        _compute_spliced_offset(exons, rows, pl.col(name)) for name in ("cds_start", "cds_end")
    )
    rows = rows.with_columns(
        utr=pl.when(_FORWARD).then(left).otherwise(pl.col("length") - 1 - right),
        coding=right - left + 1,
    )
    first_bases = _fetch_mrna_windows(rows.with_columns(low=0, high=3), exons, genome)
    utr, phase, mitochondrial = pl.col("utr"), pl.col("phase"), pl.col("chrom") == "MT"
    pad = (3 - (utr + phase) % 3) % 3
    # Older files do not mark a coding sequence whose 5' end is incomplete.
    has_start_codon = (utr > 0) | mitochondrial | pl.lit(first_bases == "ATG")
    return rows.select(
        *("tx", "chrom", "strand", "length"),
        mitochondrial=mitochondrial,
        pad=pad,
        origin=(pad + utr) // 3,
        start_offset=pl.when(has_start_codon, phase == 0, ~pl.col("start_unknown")).then(pad + utr),
        cds=pad + utr,
        end_offset=pad + utr + pl.col("coding"),
    )


def _build_edits(
    pairs: pl.DataFrame, mrnas: pl.DataFrame, exons: pl.DataFrame, genome: ReferenceSequence | None
) -> pl.DataFrame:
    """Return the `CodingEdit` fields on a minimal mRNA window, and its first codon's `number`."""
    low, high = (
        _compute_spliced_offset(exons, pairs, _START),
        _compute_spliced_offset(exons, pairs, _END) + 1,
    )
    # An insertion at an exon boundary is mapped by its one exonic neighbor.
    insertion_offset = pl.when(_END < _START).then(pl.coalesce(low, high))
    low, high = pl.coalesce(insertion_offset, low), pl.coalesce(insertion_offset, high)
    length, pad, alt = pl.col("length"), pl.col("pad"), pl.col("alt")
    rows = pairs.hstack(mrnas[mrnas["tx"].search_sorted(pairs["tx"])].drop("tx")).with_columns(
        first=pad + pl.when(_FORWARD).then(low).otherwise(length - high),
        last=pad + pl.when(_FORWARD).then(high).otherwise(length - low),
        alt=pl.when(_FORWARD).then(alt).otherwise(reverse_complement(alt)),
    )
    first, last, cds_start, cds_end = map(pl.col, ("first", "last", "start_offset", "end_offset"))
    inserted = alt.str.len_bytes().cast(pl.Int64)
    is_internal_snv = (last - first == 1) & (inserted == 1) & (last <= cds_end - 3)
    window_start = (
        pl.when(is_internal_snv).then(first).otherwise(first - inserted - 6).clip(0) // 3 * 3
    )
    size = pl.when(is_internal_snv).then(3).otherwise(last + _MAX_STOP_DISTANCE - window_start)
    is_mapped = (
        last.is_not_null() & cds_end.is_not_null() & ((first >= pl.col("cds")) | (cds_start >= 0))
    )
    windows = rows.with_columns(low=window_start - pad, high=window_start + size - pad)
    padding = pl.lit("").str.pad_end((pad - window_start).clip(0), "N")
    return rows.select(
        "alt",
        "mitochondrial",
        bases=padding + pl.lit(_fetch_mrna_windows(windows, exons, genome)),
        first=pl.when(is_mapped).then(first - window_start),
        last=last - window_start,
        start_offset=pl.when(cds_start >= window_start).then(cds_start - window_start),
        end_offset=pl.when(is_internal_snv).then(6).otherwise(cds_end - window_start),
        number=window_start // 3 - pl.col("origin") + 1,
    )
