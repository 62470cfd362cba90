"""Integer codes for text columns. Comparing and grouping codes is far cheaper than text."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from varweigh.schema.indexes import Array
from varweigh.schema.text_columns import (
    create_categorical_dtype,
    decode_text,
    drop_duplicate_text,
    get_physical_codes,
    to_categorical,
)


@dataclass(frozen=True)
class EncodedText:
    """A text column as indexes into its distinct values."""

    codes: Array
    values: pl.Series
    """The distinct values in ascending order, followed by one null."""

    def evaluate(self, expression: pl.Expr) -> Array:
        """Return `expression` for each row, computing it once per distinct value."""
        results: Array = self.values.to_frame().select(expression).to_series().to_numpy()
        return results.take(self.codes)


class TextEncoder:
    """Assigns small integers to text. Equal values have equal codes across calls.

    If `sample` is a `Categorical`, its codes are retained.
    """

    def __init__(self, sample: pl.Series | None = None) -> None:
        # Polars discards a category mapping when no series uses it, so one is retained.
        if sample is None or not isinstance(sample.dtype, pl.Categorical):
            sample = pl.Series(dtype=create_categorical_dtype())
        self._empty = sample.clear()
        self.dtype = sample.dtype

    def convert(self, text: pl.Series) -> pl.Series:
        """Return `text` as a `Categorical` whose physical values are its codes."""
        if text.dtype == self.dtype:
            return text
        run_values, run_lengths = split_runs(text)
        indexes = np.arange(len(run_values), dtype=np.uint32).repeat(run_lengths)
        return run_values.cast(pl.String).cast(self.dtype).gather(indexes)

    def encode(self, text: pl.Series) -> Array:
        """Return the code of each value of `text`, which has no nulls."""
        return self.convert(text).to_physical().to_numpy().astype(np.int64)

    def decode(self, codes: Array) -> pl.Series:
        """Reverse `encode`. The result is a `Categorical`."""
        return pl.Series(codes.astype(np.uint32)).cat.to(self.dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return TextEncoder, ()


class GraphEncoding:
    """The codes of a graph's columns, computed on first use and shared by rules and scoring."""

    def __init__(self, records: Mapping[str, pl.DataFrame]) -> None:
        self._records = records
        self._fields: dict[tuple[str, str], EncodedText] = {}
        self._allele_codes: dict[str, Array] = {}
        self.alleles = TextEncoder(self._get_column("Variant", "id"))

    def get_field(self, entity: str, field: str) -> EncodedText:
        if (entity, field) not in self._fields:
            self._fields[entity, field] = encode_text(self._get_column(entity, field))
        return self._fields[entity, field]

    def get_allele_codes(self, entity: str) -> Array:
        """Return the `alleles` code of each record's `variant`."""
        if entity not in self._allele_codes:
            self._allele_codes[entity] = self.alleles.encode(self._get_column(entity, "variant"))
        return self._allele_codes[entity]

    def _get_column(self, entity: str, field: str) -> pl.Series:
        if entity in self._records:
            return self._records[entity][field]
        return pl.Series(field, dtype=pl.String)

    def __reduce__(self) -> tuple[Any, ...]:
        return GraphEncoding, (self._records,)


def encode_text(text: pl.Series) -> EncodedText:
    if text.null_count() == text.len():
        return EncodedText(np.zeros(text.len(), np.int64), pl.Series(text.name, [None], pl.String))
    if not isinstance(text.dtype, pl.Categorical | pl.Enum):
        run_values, run_lengths = split_runs(decode_text(text.to_frame()).to_series())
        runs = encode_text(to_categorical(run_values))
        return EncodedText(np.repeat(runs.codes, run_lengths), runs.values)
    distinct = drop_duplicate_text(text)
    distinct = distinct.gather(distinct.cast(pl.String).arg_sort())
    categories = get_physical_codes(distinct)
    codes_by_category = np.full(int(categories.max()) + 2, distinct.len())
    codes_by_category[categories] = np.arange(distinct.len())
    codes = codes_by_category.take(get_physical_codes(text))
    return EncodedText(codes, distinct.cast(pl.String).extend_constant(None, 1))


def split_runs(text: pl.Series) -> tuple[pl.Series, Array]:
    """Return the value and length of each run. Comparing neighbours is cheaper than hashing."""
    values = pl.first().to_physical()
    is_start = values.slice(1).ne_missing(values.slice(0, max(text.len() - 1, 0)))
    starts = text.to_frame().select(is_start.arg_true()).to_series().to_numpy().astype(np.int64)
    starts = np.append(0, starts + 1)[: text.len()]
    return text.gather(starts), np.diff(starts, append=text.len())
