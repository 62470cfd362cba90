"""The frames that hold genotype calls, and their compact form."""

from collections.abc import Iterable

import polars as pl

CALL_SCHEMA = pl.Schema(
    dict.fromkeys(("call", "phase_set"), pl.String)
    | dict.fromkeys(("depth", "haplotype"), pl.Int64)
    | dict.fromkeys(("quality", "allele_balance"), pl.Float64)
    | {"has_failed_filter": pl.Boolean}
)
"""One sample's calls. `Genotype` describes the columns, and `has_failed_filter` is from FT.

All are null where the sample has no call.
"""
BALANCE_DECIMALS = 3
_NARROW_SCHEMA = pl.Schema({"depth": pl.Int16, "quality": pl.Int8, "haplotype": pl.Int8})


def encode_calls(calls: pl.DataFrame) -> pl.DataFrame:
    """Convert a `CALL_SCHEMA` frame, without loss, to about 12 bytes per call."""
    narrow = calls.select(_NARROW_SCHEMA.names()).cast(_NARROW_SCHEMA, strict=False)
    return calls.select(CALL_SCHEMA.names()).with_columns(
        pl.col("call", "phase_set").cast(pl.Categorical),
        pl.col("allele_balance").cast(pl.Float32),
        *(column for column in narrow if column.eq_missing(calls[column.name]).all()),
    )


def decode_calls(calls: pl.DataFrame) -> pl.DataFrame:
    return calls.cast(CALL_SCHEMA).with_columns(pl.col("allele_balance").round(BALANCE_DECIMALS))


def concat_calls(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate encoded `frames`, whose numeric types can differ."""
    return pl.concat(frames, how="vertical_relaxed")


def build_missing_calls(row_count: int) -> pl.DataFrame:
    return encode_calls(CALL_SCHEMA.to_frame()).clear(row_count)
