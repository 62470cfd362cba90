"""Compact storage for the text columns of large frames.

Besides `String`, a text column may be a `Categorical` or an `Enum`, or a `Struct` of parts whose
concatenation is the text. A run then builds text only for the rows that it shows.
"""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
import polars as pl

from varweigh.schema.indexes import Array, invert_indexes

_ENCODED_TYPES = (pl.Categorical, pl.Enum, pl.Struct)


def create_categorical_dtype() -> pl.Categorical:
    """Return a type with a dictionary of its own, which is freed with its last column."""
    return pl.Categorical(pl.Categories.random())


def to_categorical(text: pl.Series) -> pl.Series:
    if isinstance(text.dtype, pl.Categorical):
        return text
    return text.cast(pl.String).cast(create_categorical_dtype())


def is_encoded(dtype: pl.DataType) -> bool:
    return isinstance(dtype, _ENCODED_TYPES)


def build_text(name: str, dtype: pl.DataType) -> pl.Expr:
    """Return the column `name`, which has the type `dtype`, as a `String`."""
    column = pl.col(name)
    if not isinstance(dtype, pl.Struct):
        return column.cast(pl.String)
    text = pl.concat_str(column.struct.unnest(), ignore_nulls=True)
    return pl.when(column.is_not_null()).then(text).alias(name)


def decode_text(frame: pl.DataFrame, exclude: Collection[str] = ()) -> pl.DataFrame:
    """Convert the encoded columns of `frame`, other than those in `exclude`, to `String`."""
    columns = [
        build_text(name, dtype)
        for name, dtype in frame.schema.items()
        if is_encoded(dtype) and name not in exclude
    ]
    return frame.with_columns(columns) if columns else frame


def concat_encoded(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate `frames` diagonally. They may store a text column in different ways."""
    frames = [frame for frame in frames if frame.height] or frames[:1]
    schemas = [frame.schema for frame in frames]
    common_types = {}
    for name in {name for schema in schemas for name in schema}:
        dtypes = [schema[name] for schema in schemas if name in schema]
        if any(dtype != dtypes[0] for dtype in dtypes):
            categoricals = (dtype for dtype in dtypes if isinstance(dtype, pl.Categorical))
            common_types[name] = next(categoricals, pl.String())
    converted = (
        frame.with_columns(
            build_text(name, schema[name]).cast(dtype)
            for name, dtype in common_types.items()
            if schema.get(name, dtype) != dtype
        )
        for frame, schema in zip(frames, schemas, strict=True)
    )
    return pl.concat(converted, how="diagonal")


def get_physical_codes(text: pl.Series) -> Array:
    """Return the codes of a dictionary column, with -1 for null."""
    codes = pl.first().to_physical().cast(pl.Int64).fill_null(-1)
    return text.to_frame().select(codes).to_series().to_numpy()


def drop_duplicate_text(text: pl.Series) -> pl.Series:
    """Return the distinct values of a `String` or dictionary column, without null."""
    if not isinstance(text.dtype, pl.Categorical):
        return text.unique().drop_nulls()
    codes = get_physical_codes(text)
    is_present = np.zeros(codes.max(initial=0) + 2, bool)
    is_present[codes] = True
    return pl.Series(text.name, np.flatnonzero(is_present[:-1]), pl.UInt32).cat.to(text.dtype)


def find_distinct_text(text: pl.Series) -> pl.Series:
    """Return the result of `drop_duplicate_text` as a `String`."""
    return drop_duplicate_text(text).cast(pl.String)


def map_text(
    text: pl.Series, function: Callable[[pl.Expr], pl.Expr], dtype: pl.DataType
) -> pl.Series:
    """Return `function` of `text` as `dtype`. It is computed once for each distinct value."""
    text = to_categorical(text)
    distinct = drop_duplicate_text(text)
    results = pl.select(function(pl.lit(distinct.cast(pl.String))).cast(dtype)).to_series()
    codes = get_physical_codes(distinct)
    # The code of null, and the index of a code that is not present, both select the last item.
    indexes = invert_indexes(codes, codes.max(initial=0) + 2) % (codes.size + 1)
    rows = indexes.astype(np.uint32).take(get_physical_codes(text))
    return results.extend_constant(None, 1).rechunk().gather(rows).alias(text.name)


def replace_text(text: pl.Series, replacements: Mapping[str, str]) -> pl.Series:
    """Apply `replacements` to a text column, and retain its type unless that is an `Enum`."""
    text = to_categorical(text) if isinstance(text.dtype, pl.Enum) else text
    return map_text(text, lambda values: values.replace(replacements), text.dtype)
