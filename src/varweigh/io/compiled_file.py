"""Region queries on a local file's parsed rows, which are stored in chunks on first use."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from varweigh.errors import SourceError, VarweighError
from varweigh.genomics.intervals import IntervalIndex, filter_overlaps, merge_intervals
from varweigh.genomics.normalization import MAX_REPEAT_LENGTH
from varweigh.io.remote_tabix import open_indexed_file
from varweigh.io.resource import Resource
from varweigh.io.store import MAX_COMPILATION_FACTOR, Store, open_store
from varweigh.io.tabix import IndexedFile, copy_strings

_MAX_CHUNKED_BYTES = 2**30  # a store of a file such as gnomAD's or CADD's could fill the disk
_CHUNK_BASES = 2**23
_MAX_POSITION = 2**31
_WINDOW_BASES = 2**14  # the resolution of a tabix index
_WINDOW_COST_BYTES = 2**14  # a query costs about as much as reading this many compressed bytes
_START, _END = pl.col("start"), pl.col("end")


@dataclass(frozen=True)
class _Chunk:
    name: str
    rows: pl.DataFrame
    """The parsed rows, in compact types."""
    schema: pl.Schema
    """The parsed types."""

    @cached_property
    def _intervals(self) -> IntervalIndex:
        return IntervalIndex(self.rows)

    def fetch_regions(self, regions: pl.DataFrame) -> pl.DataFrame:
        return copy_strings(self.rows[self._intervals.find_overlaps(regions)]).cast(self.schema)


class _BatchSummary(NamedTuple):
    batch_count: int
    extents: pl.DataFrame
    """`chrom start end batch`, if the rows have positions."""


class SummarizedFile(IndexedFile):
    """An `IndexedFile` whose first lines, contig names and extents are kept in `store`."""

    def __init__(
        self,
        resource: Resource,
        store: Store,
        parse: Callable[[pl.Series], pl.DataFrame],
        read_all: Callable[[], Iterable[pl.DataFrame]] | None = None,
    ) -> None:
        super().__init__(resource, parse, read_all)
        self.store = store

    def list_contigs(self) -> list[str]:
        return super().list_contigs() if self.indexed else list(self._unindexed_extents)

    def get_contig_extents(self, contigs: Iterable[str]) -> dict[str, tuple[int, int]]:
        if self.indexed:
            return super().get_contig_extents(contigs)
        extents = self._unindexed_extents
        return {chrom: extents[chrom] for chrom in contigs if chrom in extents}

    @cached_property
    def _head(self) -> tuple[list[str], pl.Series]:
        if (frames := self.store.read_frames("head")) is None:
            header, sample = super()._head
            columns = pl.Series("header", header, pl.String), sample
            self.store.write_frames("head", frames := [copy_strings(c.to_frame()) for c in columns])
        return frames[0].to_series().to_list(), frames[1].to_series()

    def _find_contig_extent(self, chrom: str) -> tuple[int, int]:
        find_extent = super()._find_contig_extent
        extent = self.store.load_frame(
            f"extent of {chrom}", lambda: pl.DataFrame({"pos": find_extent(chrom)})
        )
        return extent.item(0, 0), extent.item(1, 0)

    @cached_property
    def _unindexed_extents(self) -> dict[str, tuple[int, int]]:
        extents = self.store.load_frame("extents", self._find_unindexed_extents)
        return {chrom: (start, end) for chrom, start, end in extents.iter_rows()}

    def _find_unindexed_extents(self) -> pl.DataFrame:
        return _compute_extents(self.read_all())


class CompiledFile(SummarizedFile):
    """Also stores parsed rows: by position if the file has an index, and otherwise by batch."""

    _has_invalid_rows = False
    _last_chunk: _Chunk | None = None
    _batches: Mapping[int, _Chunk] = frozendict()
    """The batches of the last query."""

    def __init__(
        self,
        resource: Resource,
        store: Store,
        parse: Callable[[pl.Series], pl.DataFrame],
        read_all: Callable[[], Iterable[pl.DataFrame]] | None,
        precompute: Callable[[pl.DataFrame], pl.DataFrame] | None,
    ) -> None:
        super().__init__(resource, store, parse, read_all)
        self._precompute = precompute

    def read_all(self) -> pl.DataFrame:
        with self._lock:
            if self._all_rows is None:
                batches = map(self._read_batch, range(self._batch_summary.batch_count))
                self._all_rows = pl.concat((b.rows.cast(b.schema) for b in batches), rechunk=True)
            return self._all_rows

    def fetch_regions(self, regions: pl.DataFrame) -> pl.DataFrame:
        if not self.indexed:
            with self._lock:
                return self._fetch_from_batches(regions)
        if self.resource.size <= _MAX_CHUNKED_BYTES and not self._has_invalid_rows:
            pieces = self._split_at_chunks(regions)
            if pieces.height and self._should_use_chunks(pieces):
                with suppress(VarweighError):
                    return self._fetch_from_chunks(pieces)
                # An invalid row is an error only for the queries that read it.
                self._has_invalid_rows = True
        return super().fetch_regions(regions)

    def _split_at_chunks(self, regions: pl.DataFrame) -> pl.DataFrame:
        """Return sorted, disjoint `chrom start end chunk` that cover `regions`."""
        merged = merge_intervals(regions)
        merged = merged.filter(pl.col("chrom").is_in(self.list_contigs()))
        # Finding an extent takes many queries, so only long regions are clipped to it.
        long_regions = merged.filter(_END - _START > _CHUNK_BASES)
        extents = self.get_contig_extents(long_regions["chrom"].unique())
        last_position = pl.col("chrom").replace_strict(
            {chrom: end + MAX_REPEAT_LENGTH for chrom, (_, end) in extents.items()},
            default=_MAX_POSITION,
            return_dtype=pl.Int64,
        )
        chunk_start = pl.col("chunk") * _CHUNK_BASES
        return (
            merged.select("chrom", _START.cast(pl.Int64).clip(0), _END.clip(None, last_position))
            .filter(_END >= 0, _START <= _END + 1)
            .with_columns(chunk=pl.int_ranges(_START // _CHUNK_BASES, _END // _CHUNK_BASES + 1))
            .explode("chunk")
            .drop_nulls("chunk")
            .with_columns(_START.clip(chunk_start), _END.clip(None, chunk_start + _CHUNK_BASES - 1))
        )

    def _should_use_chunks(self, pieces: pl.DataFrame) -> bool:
        """Return whether the missing chunks cost little more to compile than `pieces` to query."""
        chunks = pieces["chrom", "chunk"].unique().iter_rows()
        missing_count = sum(not self.store.has_entry(f"{chrom}:{index}") for chrom, index in chunks)
        if not missing_count or not self.store.is_writable:
            return not missing_count
        windows = merge_intervals(pieces.with_columns(pl.col("start", "end") // _WINDOW_BASES))
        window_count = int((windows["end"] - windows["start"] + 1).sum())
        return (
            window_count * _WINDOW_BASES * MAX_COMPILATION_FACTOR >= missing_count * _CHUNK_BASES
            or window_count * _WINDOW_COST_BYTES >= self.resource.size
        )

    def _fetch_from_chunks(self, pieces: pl.DataFrame) -> pl.DataFrame:
        frames, last_chrom, last_end = [], "", 0
        for regions in pieces.partition_by("chrom", "chunk"):
            chrom, index = regions["chrom", "chunk"].row(0)
            chunk = self._load_chunk(f"{chrom}:{index}", partial(self._parse_chunk, chrom, index))
            rows = chunk.fetch_regions(regions)
            # A row that starts this early also overlaps a region in the previous chunk.
            frames.append(rows.filter(rows["start"] > last_end) if chrom == last_chrom else rows)
            last_chrom, last_end = chrom, regions["end"][-1]
        return pl.concat(frames)

    def _load_chunk(self, name: str, parse_rows: Callable[[], pl.DataFrame]) -> _Chunk:
        """Return a chunk. The last one is cached, because the next query often starts in it."""
        chunk = self._last_chunk
        if chunk is None or chunk.name != name:
            frames = self.store.read_frames(name) or self._write_rows(name, parse_rows())
            chunk = self._last_chunk = _Chunk(name, frames[0], frames[1].schema)
        return chunk

    def _write_rows(self, name: str, rows: pl.DataFrame) -> list[pl.DataFrame]:
        rows = self._precompute(rows) if self._precompute else rows
        frames = [copy_strings(pl.DataFrame(map(_shrink_column, rows))).rechunk(), rows.clear()]
        self.store.write_frames(name, frames)
        return frames

    def _fetch_from_batches(self, regions: pl.DataFrame) -> pl.DataFrame:
        """Search the batches whose extents overlap `regions`: only a few if the file is sorted."""
        extents = filter_overlaps(self._batch_summary.extents, regions)
        indexes = extents["batch"].unique().sort().to_list() or [0]
        self._batches = {index: self._read_batch(index) for index in indexes}
        return pl.concat(batch.fetch_regions(regions) for batch in self._batches.values())

    def _read_batch(self, index: int) -> _Chunk:
        if batch := self._batches.get(index):
            return batch
        name = f"batch {index}"
        if (frames := self.store.read_frames(name)) is None:
            self._compile_batches()
            frames = self.store.read_frames(name)
        if frames is None:
            raise SourceError(f"The store of {self.resource} was deleted. Run the command again.")
        return _Chunk(name, frames[0], frames[1].schema)

    @cached_property
    def _batch_summary(self) -> _BatchSummary:
        count, extents = self.store.read_frames("batches") or self._compile_batches()
        return _BatchSummary(count.item(), extents)

    def _compile_batches(self) -> list[pl.DataFrame]:
        """Store the complete file, and return the frames of its `_BatchSummary`."""
        self.store.report_compilation()
        extents = []
        for index, rows in enumerate(self._iter_parsed_batches()):
            self._write_rows(f"batch {index}", rows)
            has_intervals = {"chrom", "start", "end"} <= set(rows.columns)
            batch_extents = _compute_extents(rows) if has_intervals else pl.DataFrame()
            extents.append(batch_extents.with_columns(batch=index))
        frames = [pl.DataFrame({"count": len(extents)}), pl.concat(extents)]
        self.store.write_frames("batches", frames)
        return frames

    def _find_unindexed_extents(self) -> pl.DataFrame:
        return _compute_extents(self._batch_summary.extents)

    def _parse_chunk(self, chrom: str, index: int) -> pl.DataFrame:
        self.store.report_compilation(chrom)
        # The margin includes the rows that normalization moves into the chunk.
        start, end = index * _CHUNK_BASES, (index + 1) * _CHUNK_BASES
        region = {
            "chrom": chrom,
            "start": start - MAX_REPEAT_LENGTH,
            "end": end + MAX_REPEAT_LENGTH,
        }
        return super().fetch_regions(pl.DataFrame(region))


def _compute_extents(rows: pl.DataFrame) -> pl.DataFrame:
    contigs = rows.group_by("chrom", maintain_order=True)
    return contigs.agg(_START.min(), _END.max()).drop_nulls("chrom")


def _shrink_column(column: pl.Series) -> pl.Series:
    """Convert `column` to the smallest integer type, or to dictionary codes if it is repetitive."""
    if column.null_count() == len(column):
        return pl.Series(column.name, dtype=pl.Null).clear(len(column))
    if column.dtype == pl.String and column.head(1000).n_unique() < 100:
        return column.cast(pl.Enum(column.drop_nulls().unique(maintain_order=True)))
    return column.shrink_dtype() if column.dtype.is_integer() else column


def open_compiled_file(
    resource: Resource,
    cache_root: Path | None,
    purpose: str,
    parse: Callable[[pl.Series], pl.DataFrame],
    read_all: Callable[[], Iterable[pl.DataFrame]] | None = None,
    precompute: Callable[[pl.DataFrame], pl.DataFrame] | None = None,
) -> IndexedFile:
    """Open `resource`, with a store if it is large and local. `purpose` identifies `parse`.

    `precompute` converts the rows that are stored. Other rows are returned as they are parsed.
    """
    if store := open_store(resource, cache_root, purpose):
        return CompiledFile(resource, store, parse, read_all, precompute)
    return open_indexed_file(resource, parse, read_all)
