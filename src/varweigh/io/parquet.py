"""A local or remote Parquet table as tab-separated lines, indexed by its row groups' statistics."""

import tempfile
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import batched
from pathlib import Path

import polars as pl

from varweigh.errors import SourceError
from varweigh.genomics.intervals import filter_overlaps
from varweigh.genomics.normalization import MAX_REPEAT_LENGTH
from varweigh.io.delimited import DelimitedFile
from varweigh.io.lines import LineReader
from varweigh.io.resource import ByteRange, Resource
from varweigh.io.tabix import IndexedFile, IndexHeader
from varweigh.io.values import format_contig, parse_integer
from varweigh.schema.identifiers import normalize_contig_column, normalize_contig_name
lazy from varweigh.io.parquet_footer import RowGroup, parse_row_groups

_SUFFIXES = (".parquet", ".pq", ".parq", ".pqt", ".parquet.gzip", ".parquet.snappy")
_MAGIC = b"PAR1"
_TAIL_BYTES = 2**16
_GROUPS_PER_READ = 8
_ROWS_PER_CHUNK = 50_000
_MAX_POSITION = 2**31


def is_parquet_name(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


class ParquetFile(IndexedFile):
    """Reads only `columns`, given by name or 1-based index, and leaves the other cells empty.

    `key_columns` maps `chrom`, `start` and optionally `end` to columns. Without the first two, the
    file has no index.
    """

    def __init__(
        self,
        resource: Resource,
        columns: Collection[str],
        key_columns: Mapping[str, str],
        parse: Callable[[pl.Series], pl.DataFrame],
        read_all: Callable[[], Iterable[pl.DataFrame]],
    ) -> None:
        super().__init__(resource, parse, read_all)
        self._column_names, self._key_column_names = columns, key_columns

    @property
    def indexed(self) -> bool:
        return {"chrom", "start"} <= self._key_column_names.keys() and not self.is_unopened

    def open_lines(self) -> LineReader:
        """Return the header line and all rows."""
        return LineReader.from_chunks(str(self.resource), self._iter_text_with_header())

    def iter_lines(self) -> Iterator[pl.Series]:
        return map(_split_lines, self._iter_text(self._groups))

    def fetch_lines(self, regions: pl.DataFrame) -> Generator[pl.Series]:
        # A row's REF may extend beyond its position, and its position may be 0-based.
        regions = regions.select("chrom", pl.col("start") - MAX_REPEAT_LENGTH, "end")
        indexes = filter_overlaps(self._group_spans, regions)["group"].unique().sort()
        yield _split_lines("")
        for groups in batched((self._groups[i] for i in indexes), _GROUPS_PER_READ, strict=False):
            for rows in self._read_groups(groups, self._columns):
                matches = filter_overlaps(self._select_spans(rows).with_row_index(), regions)
                yield _split_lines(self._format_rows(rows[matches["index"]]))

    @cached_property
    def index_header(self) -> IndexHeader:
        chrom, start = (self._names.index(self._keys[key]) + 1 for key in ("chrom", "start"))
        return IndexHeader(0, chrom, start, 0, ord("#"), 0)

    @cached_property
    def _contig_names(self) -> dict[str, str]:
        return dict(self._group_spans["chrom", "name"].rows())

    @cached_property
    def _footer(self) -> bytes:
        """The end of the file from its metadata on, and at least `_TAIL_BYTES` of it."""
        size = self.resource.size
        tail = self.resource.read_range(max(size - _TAIL_BYTES, 0), size)
        if not tail.endswith(_MAGIC):
            raise SourceError(f"{self.resource} is not a complete Parquet file. Copy it again.")
        length = max(int.from_bytes(tail[-8:-4], "little") + 8, _TAIL_BYTES)
        return self.resource.read_range(max(size - length, 0), size)

    @cached_property
    def _groups(self) -> list[RowGroup]:
        length = int.from_bytes(self._footer[-8:-4], "little")
        with self._translate_errors():
            return [g for g in parse_row_groups(self._footer[-8 - length : -8]) if g.row_count]

    @cached_property
    def _schema(self) -> pl.Schema:
        with self._scan([]) as table:
            return table.collect_schema()

    @property
    def _names(self) -> list[str]:
        return self._schema.names()

    def _resolve_column(self, name: str) -> str:
        text = LineReader.from_chunks(str(self.resource), [])
        return DelimitedFile(text, tuple(self._names), "\t", 1, ()).resolve_column(name)

    @cached_property
    def _columns(self) -> list[str]:
        return list(dict.fromkeys(map(self._resolve_column, self._column_names)))

    @cached_property
    def _keys(self) -> dict[str, str]:
        names = {key: self._resolve_column(name) for key, name in self._key_column_names.items()}
        return {"end": names.get("start", ""), **names}

    @cached_property
    def _group_spans(self) -> pl.DataFrame:
        """`group name chrom start end` for each contig `name` that a row group has."""
        contigs: dict[int, Iterable[str]] = {}
        for index, group in enumerate(self._groups):
            minimum, maximum = self._get_statistics(group, "chrom")
            if minimum is not None and minimum == maximum:
                contigs[index] = pl.select(format_contig(pl.lit(minimum))).to_series()
        mixed = [index for index in range(len(self._groups)) if index not in contigs]
        frames = self._read_groups([self._groups[i] for i in mixed], [self._keys["chrom"]])
        for index, frame in zip(mixed, frames, strict=True):
            contigs[index] = frame.to_series().drop_nulls().unique()
        rows = [
            (index, name, normalize_contig_name(name), *self._get_bounds(self._groups[index]))
            for index, names in contigs.items()
            for name in names
        ]
        schema = {"group": int, "name": str, "chrom": str, "start": int, "end": int}
        return pl.DataFrame(rows, schema, orient="row")

    def _get_statistics(self, group: RowGroup, key: str) -> tuple[int | str | None, ...]:
        """Return the minimum and maximum of a key column. Those of a decimal type are scaled."""
        chunk = group.get_chunk(name := self._keys[key])
        return (None, None) if self._schema[name].is_decimal() else (chunk.minimum, chunk.maximum)

    def _get_bounds(self, group: RowGroup) -> tuple[int, int]:
        start, end = self._get_statistics(group, "start")[0], self._get_statistics(group, "end")[1]
        if isinstance(start, int) and isinstance(end, int):
            return start, end
        return 0, _MAX_POSITION

    def _select_spans(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A row with an invalid position spans its contig, so that the parser reports it."""
        start, end = (
            pl.col(name).cast(pl.Int64, strict=False)
            if rows.schema[name].is_numeric()
            else parse_integer(pl.col(name).cast(pl.String).str.strip_chars())
            for name in (self._keys["start"], self._keys["end"])
        )
        return rows.select(
            chrom=normalize_contig_column(pl.col(self._keys["chrom"])),
            start=start.fill_null(0),
            end=pl.max_horizontal(start, end).fill_null(_MAX_POSITION),
        )

    def _iter_text_with_header(self) -> Iterator[str]:
        yield "\t".join(self._names) + "\n"
        yield from self._iter_text(self._groups)

    def _iter_text(self, groups: Sequence[RowGroup]) -> Iterator[str]:
        for group in groups:
            (rows,) = self._read_groups([group], self._columns)
            yield from map(self._format_rows, rows.iter_slices(_ROWS_PER_CHUNK))

    def _format_rows(self, rows: pl.DataFrame) -> str:
        with self._translate_errors():
            rows = rows.with_columns(
                pl.col(name).cast(pl.List(pl.String)).list.join(",")
                for name, dtype in rows.schema.items()
                if dtype == pl.List
            )
            cells = rows.with_columns(pl.col(pl.String).str.replace_all(r"[\t\r\n]", " "))
            cells = cells.with_columns(
                pl.lit(None, pl.String).alias(name) for name in self._names if name not in rows
            )
            return cells.select(self._names).write_csv(separator="\t", include_header=False)

    def _read_groups(
        self, groups: Sequence[RowGroup], columns: Sequence[str]
    ) -> Iterator[pl.DataFrame]:
        ranges = [c.byte_range for group in groups for c in group.chunks if c.name in columns]
        with self._scan(ranges) as table:
            # Impala and older Hive versions store text without its type annotation.
            table = table.with_columns(pl.col(pl.Binary).cast(pl.String))
            if "chrom" in self._key_column_names:
                table = table.with_columns(format_contig(pl.col(self._keys["chrom"])))
            for group in groups:
                yield table.select(columns).slice(group.first_row, group.row_count).collect()

    @contextmanager
    def _scan(self, ranges: Sequence[ByteRange]) -> Iterator[pl.LazyFrame]:
        """Yield the table. For a remote file, only the metadata and `ranges` may be read."""
        footer = self._footer
        with self._translate_errors(), tempfile.TemporaryDirectory() as directory:
            path = Path(self.resource.location)
            if self.resource.is_remote:
                # Polars would send its own requests, so it reads a sparse local copy instead.
                segments = zip(ranges, self.resource.read_ranges(ranges), strict=True)
                with (path := Path(directory, "sparse.parquet")).open("wb") as file:
                    file.write(_MAGIC)
                    file.seek(self.resource.size - len(footer))
                    file.write(footer)
                    for (start, _), data in segments:
                        file.seek(start)
                        file.write(data)
            yield pl.scan_parquet(path, glob=False, hive_partitioning=False)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, LookupError, TypeError, ValueError, pl.exceptions.PolarsError) as error:
            reason = str(error).partition("\n")[0]
            raise SourceError(
                f"Cannot read {self.resource} as a Parquet table: {reason}"
            ) from error


def _split_lines(text: str) -> pl.Series:
    return pl.read_lines(text.encode(), name="line").to_series()
