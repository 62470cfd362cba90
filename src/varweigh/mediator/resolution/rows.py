"""Operations on input rows during resolution. The frames have `RESOLUTION_SCHEMA`."""

from collections.abc import Sequence

import polars as pl

from varweigh.io.frame_batches import align_chunks
from varweigh.schema.flags import Flag, has_flag
from varweigh.schema.frames import InputKind, RowStatus
from varweigh.schema.inputs import ParsedInput, join_reasons

KIND = pl.col("kind")
IS_CANDIDATE = pl.col("variant").is_not_null() & (pl.col("status") != RowStatus.FILTERED)
IS_SNV = pl.col("variant").str.contains(r":\w:\w$")
IS_PALINDROME = pl.col("variant").str.contains(r":(A:T|T:A|C:G|G:C)$")
SIGNIFICANCE = pl.coalesce("neg_log_p", pl.when(has_flag(Flag.P_IS_ZERO)).then(1e6))
"""Sort key in -log10 p. A p-value that underflowed to 0 sorts above every other."""
REF_ALT_SWAP_NOTE = "REF and ALT change places between the assemblies"

MIN_CONVENTION_ROWS, MAX_OUTLIER_FRACTION = 10, 0.01
"""A file follows a convention if this many rows show it, and at most this fraction deviates."""
FILE_SAMPLE_SIZE, SERVICE_SAMPLE_SIZE = 1000, 50
"""Rows per input that are checked against local files, or against a service in one request."""

_INITIAL_COLUMNS = {
    "variant": pl.lit(None, pl.String),
    "status": pl.when(KIND == InputKind.REFUSED)
    .then(pl.lit(RowStatus.REFUSED))
    .otherwise(pl.lit(RowStatus.RANKED)),
    "sign": pl.lit(None, pl.Int8),
    "reverse": pl.lit(False),
    "forward": pl.col("forward").fill_null(False),
    "matches_assembly": pl.lit(None, pl.Boolean),
    "input_alt": pl.col("alt"),
}


def concat_input_rows(parsed_inputs: Sequence[ParsedInput]) -> pl.DataFrame:
    """Concatenate the rows of all inputs, and initialize the columns that resolution fills."""
    frames = [
        parsed_input.rows.with_columns(
            pl.col("assembly").fill_null(pl.lit(parsed_input.assembly, pl.String)),
            input_index=pl.lit(index),
        )
        for index, parsed_input in enumerate(parsed_inputs)
    ]
    return align_chunks(pl.concat(frames).with_columns(**_INITIAL_COLUMNS).with_row_index("row"))


def append_note(rows: pl.DataFrame, note: pl.Expr) -> pl.DataFrame:
    """Append `note` to `reason` in the rows where `note` is not null."""
    notes = rows.with_columns(note=note)["note"]
    if notes.null_count() == rows.height:
        return rows
    return rows.with_columns(reason=join_reasons("reason", pl.lit(notes)))


def reject_rows(
    rows: pl.DataFrame, reason: pl.Expr, status: RowStatus = RowStatus.REFUSED
) -> pl.DataFrame:
    """Stop resolving the rows where `reason` is not null: set `status`, and prepend `reason`."""
    reasons = rows.with_columns(rejection=reason)["rejection"]
    if reasons.null_count() == rows.height:
        return rows
    is_rejected = pl.lit(reasons).is_not_null()
    return rows.with_columns(
        reason=join_reasons(pl.lit(reasons), "reason"),
        kind=pl.when(is_rejected).then(pl.lit(InputKind.REFUSED)).otherwise(KIND),
        status=pl.when(is_rejected).then(pl.lit(status)).otherwise("status"),
        variant=pl.when(~is_rejected).then("variant"),
    )


def sample_rows(rows: pl.DataFrame, max_count: int = FILE_SAMPLE_SIZE) -> pl.DataFrame:
    """Return at most `max_count` evenly spaced rows of each input."""
    frames = rows.partition_by("input_index")
    samples = (frame.gather_every((frame.height - 1) // max_count + 1) for frame in frames)
    return pl.concat([rows.clear(), *samples])


def split_rows(rows: pl.DataFrame, condition: pl.Expr) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the rows where `condition` is true, and those where it is false or null."""
    mask = rows.select(condition.fill_null(False)).to_series()
    if mask.all():
        return rows, rows.clear()
    return (rows.filter(mask), rows.filter(~mask)) if mask.any() else (rows.clear(), rows)
