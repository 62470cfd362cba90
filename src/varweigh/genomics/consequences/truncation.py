"""The extent of a truncation: escape from nonsense-mediated decay (NMD) and protein lost."""

import polars as pl

from varweigh.genomics.consequences.transcripts import MISSING_CODON_BASES, TranscriptModels

TRUNCATION_PATTERN = "(?i)stop_gained|frame_?shift"
"""Matches a list of consequence terms that includes a premature stop codon or a frameshift."""
_NMD_ESCAPE_DISTANCE = 50  # bases before the last exon junction: Nagy 1998, PMID 9644970


def compute_fraction_lost(first_residue: pl.Expr, protein_length: pl.Expr) -> pl.Expr:
    """Return the fraction of the protein from the 1-based `first_residue` to its end."""
    fraction = (protein_length - first_residue + 1) / protein_length
    return pl.when(protein_length > 0).then(fraction.clip(0, 1).round(4))


def describe_truncations(effects: pl.DataFrame, models: TranscriptModels) -> pl.DataFrame:
    """Return `escapes_nmd protein_fraction_lost` for each row of `effects`.

    `effects` has `tx coding_terms protein_change mrna_offset length_change`. Both results are
    null unless the row is a truncation of a transcript whose coding sequence has a known end.
    """
    columns = ("cds_first", "cds_last", "phase", "last_junction", "end_unknown")
    rows = effects.hstack(models.transcripts.select(columns)[effects["tx"]])
    is_truncation = pl.col("coding_terms").str.contains(TRUNCATION_PATTERN) & ~pl.col("end_unknown")
    change = pl.when(is_truncation).then("protein_change")
    origin = pl.col("cds_first") - MISSING_CODON_BASES
    residue = pl.coalesce(
        change.str.extract(r"(\d+)").cast(pl.Int64), (pl.col("mrna_offset") - origin) // 3 + 1
    )
    # A frameshift's stop codon is downstream of the indel, which also moves the last junction.
    frame_length = change.str.extract(r"fsTer(\d+)").cast(pl.Int64)
    stop_end = (
        origin + 3 * residue + (3 * (frame_length - 1) - pl.col("length_change")).fill_null(0)
    )
    protein_length = (pl.col("cds_last") + 1 - origin) // 3 - 1
    return rows.select(
        escapes_nmd=pl.when(is_truncation).then(
            pl.col("last_junction") - stop_end < _NMD_ESCAPE_DISTANCE
        ),
        protein_fraction_lost=pl.when(is_truncation).then(
            compute_fraction_lost(residue, protein_length)
        ),
    )
