"""Operations on a large frame, one batch of rows at a time."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import polars as pl

BATCH_SIZE = 50_000
"""The row count of one step over a whole input, which bounds the step's temporary memory."""
_THREAD_COUNT = 2


def map_in_threads[T, R](function: Callable[[T], R], batches: Iterable[T]) -> Iterator[R]:
    """Yield `function` of each batch, in order. Polars releases the GIL, so the calls overlap."""
    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        yield from pool.map(function, batches, buffersize=_THREAD_COUNT)


def compact_empty_columns(frame: pl.DataFrame) -> pl.DataFrame:
    """Replace each column that has only nulls with a null constant, which takes no memory."""
    null_counts = frame.null_count().row(0)
    return frame.with_columns(
        pl.lit(None, dtype).alias(name)
        for (name, dtype), null_count in zip(frame.schema.items(), null_counts, strict=True)
        if null_count == frame.height
    )


def decode_categoricals(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.cast({pl.Categorical: pl.String})


def concat_in_chunks(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate `frames`, of which there is at least one, into chunks of `BATCH_SIZE` rows."""
    chunks = []
    for chunk in split_batches(frames, repeat(BATCH_SIZE)):
        chunks.append(chunk.rechunk())
        if chunk.height < BATCH_SIZE:
            break
    return pl.concat(chunks)


def align_chunks(frame: pl.DataFrame) -> pl.DataFrame:
    """Split the contiguous columns of `frame` as `concat_in_chunks` does, without a copy.

    Polars copies a whole frame on its next operation if the chunks of its columns differ.
    """
    return pl.concat(iter_slices(frame))


def iter_slices(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Yield the slices of `BATCH_SIZE` rows. An empty `frame` has one slice."""
    return frame.iter_slices(BATCH_SIZE) if frame.height else iter([frame])


def gather_rows(frame: pl.DataFrame, indexes: pl.Series) -> pl.DataFrame:
    """Gather from the slice that `indexes` span, at a cost that ignores the other chunks."""
    values = indexes.to_numpy()
    start, end = int(values.min(initial=frame.height)), int(values.max(initial=0)) + 1
    return frame[start:end][indexes - start]


def split_batches(
    batches: Iterable[pl.DataFrame], row_counts: Iterable[int]
) -> Iterator[pl.DataFrame]:
    """Yield consecutive slices of the concatenated `batches`, of `row_counts` rows or the rest."""
    frames = iter(batches)
    remaining = next(frames)
    for row_count in row_counts:
        while remaining.height < row_count and (frame := next(frames, None)) is not None:
            remaining = pl.concat([remaining, frame])
        yield remaining[:row_count]
        remaining = remaining[row_count:]
