"""Grouping and selection of rows by arithmetic on integer arrays, which is faster than joins."""

from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

Array = NDArray[Any]


def compress_codes(codes: Array) -> Array:
    """Renumber small non-negative integers consecutively from 0."""
    return np.take(np.cumsum(np.bincount(codes) > 0) - 1, codes)


def find_distinct_codes(codes: Array) -> tuple[Array, Array]:
    """Return an index of each distinct small non-negative integer, and `compress_codes(codes)`."""
    codes = codes.astype(np.int64, copy=False)
    indexes = np.full(codes.max(initial=-1) + 1, -1)
    indexes[codes] = np.arange(codes.size)
    is_present = indexes >= 0
    return indexes[is_present], (np.cumsum(is_present) - 1).take(codes)


def find_distinct_integers(values: Array) -> tuple[Array, Array]:
    """Apply `find_distinct_codes` to integers of any size, of which few are distinct."""
    series = pl.Series(values)
    return find_distinct_codes(series.unique().sort().search_sorted(series, "left").to_numpy())


def find_distinct_rows(frame: pl.DataFrame) -> tuple[Array, Array]:
    """Apply `find_distinct_codes` to the rows of `frame`."""
    first_rows = frame.with_row_index(" row").select(pl.first(" row").over(frame.columns))
    return find_distinct_codes(first_rows.to_series().to_numpy())


def expand_ranges(starts: Array, lengths: Array) -> Array:
    """Return the concatenation of `range(start, start + length)` for each start and length."""
    offsets: Array = (starts - lengths.cumsum() + lengths).repeat(lengths)
    return np.arange(offsets.size) + offsets


def build_indexes(indexes: Array) -> pl.Series:
    """Return `indexes` as a series for `gather`, in which a negative index is null."""
    return pl.Series(indexes.astype(np.uint32)).set(pl.Series(indexes < 0), None)


def invert_indexes(indexes: Array, size: int) -> Array:
    """Return for each of `range(size)` its position in `indexes`, or -1 if it has none."""
    positions = np.full(size, -1)
    positions[indexes] = np.arange(indexes.size)
    return positions


def find_group_maxima(groups: Array, *keys: Array) -> Array:
    """Return, in ascending order, the index of each group's lexicographic maximum of `keys`.

    `groups` are small non-negative integers, and `keys` have no NaN. The first item wins a tie.
    """
    indexes = np.arange(groups.size)
    distinct_count = np.count_nonzero(np.bincount(groups))
    for key in (*keys, None):
        if indexes.size == distinct_count:
            break
        values = -indexes if key is None else key
        if values.size > indexes.size:
            values = values.take(indexes)
        if (retained := find_group_ties(groups, values)).size < indexes.size:
            indexes, groups = indexes.take(retained), groups.take(retained)
    return indexes


def find_group_ties(groups: Array, values: Array) -> Array:
    """Return the indexes of all `values` that equal the maximum of their group."""
    if not values.size or (minimum := values.min()) == values.max():
        return np.arange(values.size)
    maxima = np.full(groups.max() + 1, minimum)
    np.maximum.at(maxima, groups, values)
    return np.flatnonzero(values == maxima.take(groups))


def search_sorted(values: Array, queries: Array, side: Literal["left", "right"]) -> Array:
    # Polars searches several times faster than numpy.
    return pl.Series(values).search_sorted(pl.Series(queries), side).to_numpy().astype(np.int64)
