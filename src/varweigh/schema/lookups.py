"""Batches of lookups. A batch is the `LOOKUP_SCHEMA` frame of one request to one offer.

`source`, `offer`, `gives` and `kind` are constant within a batch, so no row needs to be tested for
them. Its text columns may be encoded (see `text_columns`).
"""

from collections.abc import Iterable

import polars as pl

from varweigh.schema.frames import LOOKUP_SCHEMA, LookupOutcome
from varweigh.schema.text_columns import decode_text

OUTCOME_DTYPE = pl.Enum(LookupOutcome)


def concat_lookups(batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat([LOOKUP_SCHEMA.to_frame(), *map(decode_text, batches)])


def split_lookups(lookups: pl.DataFrame) -> list[pl.DataFrame]:
    """Reverse `concat_lookups`."""
    request = pl.struct("source", "offer", "kind", pl.col("gives").list.join(","))
    lengths = lookups.select(request.rle().struct.field("len")).to_series()
    return [
        lookups.slice(end - size, size)
        for end, size in zip(lengths.cum_sum(), lengths, strict=True)
    ]


def get_requested_entities(batch: pl.DataFrame) -> set[str]:
    return {name for (names,) in batch.head(1).select("gives").rows() for name in names or ()}


def select_batches(batches: Iterable[pl.DataFrame], entities: Iterable[str]) -> list[pl.DataFrame]:
    """Return the `batches` that requested at least one of `entities`."""
    return [batch for batch in batches if not get_requested_entities(batch).isdisjoint(entities)]
