"""Frames that are held in batches: in memory, or in a temporary file if there are many rows."""

import copy
import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import IO, Self
lazy import tempfile

import numpy as np
import polars as pl
from numpy.typing import NDArray

from varweigh.errors import LimitError
from varweigh.io import frame_batches
from varweigh.io.frame_batches import decode_categoricals, iter_slices

MAX_MEMORY_ROWS = 1_200_000
"""A larger frame is compressed and spilled, which costs CPU time."""
_MAX_BUCKET_COUNT = 16

type _Columns = Sequence[str] | None
"""Column names. None selects all."""


class StoredFrame:
    """An immutable frame: as it is, or as compressed Arrow IPC in memory or in a file."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.schema, self.height = frame.schema, frame.height
        null_counts = frame.null_count().row(0, named=True)
        self.non_empty_columns = [name for name in self.schema if null_counts[name] < self.height]
        self._content: pl.DataFrame | Callable[[], bytes] = _select(frame, self.non_empty_columns)

    @property
    def is_compressed(self) -> bool:
        return not isinstance(self._content, pl.DataFrame)

    def compress(self, store: Callable[[bytes], Callable[[], bytes]] | None = None) -> Self:
        """`store` takes the compressed bytes, and returns their reader. The default is memory."""
        if isinstance(self._content, pl.DataFrame):
            content = self._content.write_ipc(None, compression="zstd").getvalue()
        else:
            content = self._content()
        compressed = copy.copy(self)
        compressed._content = store(content) if store else partial(bytes, content)
        return compressed

    def load(self, columns: _Columns = None) -> pl.DataFrame:
        names = self.schema.names() if columns is None else columns
        stored_names = [name for name in self.non_empty_columns if name in names]
        if isinstance(self._content, pl.DataFrame):
            frame = self._content
        elif stored_names:
            frame = pl.read_ipc(self._content(), columns=stored_names)
        else:
            frame = pl.DataFrame(height=self.height)
        return _select(_add_null_columns(frame, names, self.schema), names)


def _select(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Unlike `DataFrame.select`, this plans no query and keeps the height if `names` is empty."""
    return frame[list(names)] if names else pl.DataFrame(height=frame.height)


def _add_null_columns(frame: pl.DataFrame, names: Sequence[str], schema: pl.Schema) -> pl.DataFrame:
    present = set(frame.columns)
    nulls = [pl.lit(None, schema[name]).alias(name) for name in names if name not in present]
    return frame.with_columns(nulls) if nulls else frame


class FrameSpool:
    """Spills the batches of a frame of `row_count` rows, if that exceeds `MAX_MEMORY_ROWS`.

    The file has no name, and is closed with the last reference to any of its batches.
    """

    def __init__(self, row_count: int) -> None:
        self._is_large = row_count > MAX_MEMORY_ROWS

    def add(self, batch: pl.DataFrame | StoredFrame) -> StoredFrame:
        stored = batch if isinstance(batch, StoredFrame) else StoredFrame(batch)
        return stored.compress(self._append) if self._is_large else stored

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(prefix="varweigh-")  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def _append(self, content: bytes) -> Callable[[], bytes]:
        try:
            offset = self._file.tell()
            self._file.write(content)
            self._file.flush()
        except OSError as error:
            raise LimitError(
                f"Cannot write a temporary file for this large input: {error.strerror}. "
                "Set TMPDIR to a directory with 150 MB free for each million alleles."
            ) from error
        return partial(self._read, offset, len(content))

    def _read(self, offset: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, offset)


@dataclass(frozen=True, eq=False, repr=False)
class BatchedFrame:
    batches: Sequence[StoredFrame]
    """At least one batch. They have the same schema."""

    @property
    def height(self) -> int:
        return sum(batch.height for batch in self.batches)

    def has_values(self, column: str) -> bool:
        return any(column in batch.non_empty_columns for batch in self.batches)

    def collect(self, columns: _Columns = None) -> pl.DataFrame:
        return pl.concat(self.iter_batches(columns))

    def evaluate(self, expression: pl.Expr) -> pl.Series:
        """Return the values of the elementwise `expression`, which reads categoricals as text."""
        columns = list(dict.fromkeys(expression.meta.root_names()))
        frames = map(decode_categoricals, self.iter_batches(columns))
        return pl.concat(frame.with_columns(value=expression)["value"] for frame in frames)

    def filter(self, predicate: pl.Expr) -> pl.DataFrame:
        return self.gather(self.evaluate(predicate).arg_true())

    def iter_batches(self, columns: _Columns = None) -> Iterator[pl.DataFrame]:
        return (batch.load(columns) for batch in self.batches)

    def gather(self, indexes: pl.Series, columns: _Columns = None) -> pl.DataFrame:
        """Return the rows at `indexes`. Only the batches that have any of them are loaded."""
        if not (parts := list(self._iter_parts(indexes, columns))):
            return self.batches[0].load(columns).clear()
        rows, order = _concat_parts(parts)
        return rows[order] if len(parts) > 1 else rows

    def iter_gathered(self, indexes: pl.Series, columns: _Columns = None) -> Iterator[pl.DataFrame]:
        """Yield `gather(indexes, columns)` in slices.

        Compressed batches are loaded once each, and their rows are distributed to buckets.
        """
        if (
            not any(batch.is_compressed for batch in self.batches)
            or len(indexes) <= frame_batches.BATCH_SIZE
        ):
            yield from (
                self.gather(part[:, 0], columns) for part in iter_slices(indexes.to_frame())
            )
            return
        bucket_size = max(frame_batches.BATCH_SIZE, len(indexes) // _MAX_BUCKET_COUNT + 1)
        offsets = np.arange(0, len(indexes) + bucket_size, bucket_size)
        buckets: list[list[tuple[_Positions, StoredFrame]]] = [[] for _ in offsets[1:]]
        spool = FrameSpool(len(indexes))
        for positions, rows in self._iter_parts(indexes, columns):
            bounds = pairwise(positions.searchsorted(offsets).tolist())
            for bucket, (start, end) in zip(buckets, bounds, strict=True):
                if start < end:
                    part = spool.add(rows[start:end])
                    bucket.append((positions[start:end], part))
        while buckets:
            rows, order = _concat_parts(
                [(positions, part.load()) for positions, part in buckets.pop(0)]
            )
            yield from (rows[part[:, 0]] for part in iter_slices(pl.DataFrame(order)))

    def _iter_parts(self, indexes: pl.Series, columns: _Columns) -> Iterator[_Part]:
        offsets = np.cumsum([0, *(batch.height for batch in self.batches)])
        values = indexes.to_numpy()
        # A stable sort of 16-bit integers is a radix sort.
        batch_indexes = offsets[1:].searchsorted(values, "right").astype(np.uint16)
        order = batch_indexes.argsort(kind="stable").astype(np.uint32)
        groups = np.split(order, np.bincount(batch_indexes).cumsum()[:-1])
        for batch, offset, positions in zip(self.batches, offsets, groups, strict=False):
            if len(positions):
                yield positions, batch.load(columns)[values[positions] - offset]


type _Positions = NDArray[np.uint32]
type _Part = tuple[_Positions, pl.DataFrame]
"""The ascending positions in the result of a gather, and the rows of one batch at them."""


def _concat_parts(parts: Sequence[_Part]) -> tuple[pl.DataFrame, NDArray[np.intp]]:
    """Return the rows of `parts`, and the permutation that sorts them by position."""
    order = np.concatenate([positions for positions, _ in parts]).argsort(kind="stable")
    return pl.concat((rows for _, rows in parts), rechunk=True), order
