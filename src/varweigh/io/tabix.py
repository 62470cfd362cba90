"""Region queries on text files, through a tabix or CSI index or else in memory."""

import gzip
import struct
import threading
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property, partial
from itertools import dropwhile, islice
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from varweigh.errors import LimitError, SourceError
from varweigh.genomics.intervals import filter_overlaps, merge_intervals
from varweigh.io.bgzf import BLOCK_HEADER
from varweigh.io.http_resource import HttpResource
from varweigh.io.resource import Resource
from varweigh.io.text import open_text
from varweigh.io.version_guard import VersionGuard
from varweigh.schema.identifiers import normalize_contig_name

if TYPE_CHECKING:
    import pysam

MAX_UNINDEXED_BYTES = 2**30
"""The memory limit for the parsed rows of a file without an index."""

BY_START = "by_start"
"""A column whose presence in `regions` says that only the rows that start there are required."""

_BATCH_BYTES = 16 * 2**20
_WINDOW = 2**14  # bases per tabix linear-index window; closer regions share a query
_QUERY_COST_BYTES = 2**12  # one query costs about as much as reading this many compressed bytes
_MAX_POSITION = 2**31 - 2


class IndexHeader(NamedTuple):
    """The file layout that a tabix or CSI index records. Column numbers are 1-based."""

    flags: int
    chrom_column: int
    start_column: int
    end_column: int
    comment: int
    skip: int

    @property
    def zero_based(self) -> bool:
        return bool(self.flags & 0x10000)


class IndexedFile:
    """A text file of genomic intervals, with an optional index. Opened lazily; thread-safe.

    `parse` converts a Series of data lines, possibly empty, into a frame with a normalized `chrom`,
    `start` and `end` (1-based and closed). If `read_all` is set, it supplies the parsed batches
    when the complete file is loaded.
    """

    max_shift = 0
    """The maximum distance, in bases, between a row's parsed interval and its indexed one."""

    def __init__(
        self,
        resource: Resource,
        parse: Callable[[pl.Series], pl.DataFrame],
        read_all: Callable[[], Iterable[pl.DataFrame]] | None = None,
    ) -> None:
        self.resource = resource
        self._parse, self._load_batches = parse, read_all
        self._guard = VersionGuard(resource, *list_index_candidates(resource))
        self._lock = threading.RLock()
        self._all_rows: pl.DataFrame | None = None
        self._extents: dict[str, tuple[int, int]] = {}
        self._handle: pysam.TabixFile | None = None

    @property
    def indexed(self) -> bool:
        return self._index is not None

    @property
    def is_unopened(self) -> bool:
        """Whether the file is remote and may not be read yet, so that its content is unknown."""
        return isinstance(self.resource, HttpResource) and self.resource.session is None

    @property
    def header(self) -> list[str]:
        """The leading comment lines, and the lines that the index skips."""
        return self._head[0]

    @property
    def sample(self) -> pl.Series:
        """The first data lines, for format detection."""
        return self._head[1]

    def iter_lines(self) -> Iterator[pl.Series]:
        """Yield all data lines in batches."""
        with self._guard, open_text(self.resource) as text:
            for block in text:
                yield block.filter(self._is_data)["text"].alias("line")

    def read_all(self) -> pl.DataFrame:
        """Return all rows. They are parsed on the first call and cached."""
        with self._lock:
            if self._all_rows is None:
                self._all_rows = pl.concat(self._iter_parsed_batches(), rechunk=True)
            return self._all_rows

    def _iter_parsed_batches(self) -> Iterator[pl.DataFrame]:
        size = 0.0
        for rows in (
            self._load_batches() if self._load_batches else map(self._parse, self.iter_lines())
        ):
            self._guard.verify_unchanged()
            if (size := size + rows.estimated_size()) > MAX_UNINDEXED_BYTES:
                raise LimitError(
                    f"{self.resource} is too large to hold in memory. Sort it by position, "
                    "compress it with bgzip and index it with tabix, and it will be read by "
                    "region."
                )
            yield rows

    def fetch_regions(self, regions: pl.DataFrame) -> pl.DataFrame:
        """Return each row that overlaps any of `regions` (`chrom start end`) once."""
        if not self.indexed:
            return filter_overlaps(self.read_all(), regions)
        margin = 0 if BY_START in regions else self.max_shift
        line_regions = regions.with_columns(pl.col("start") - margin, pl.col("end") + margin)
        with self._guard, closing(self.fetch_lines(line_regions)) as batches:
            rows = (filter_overlaps(self._parse(lines), regions) for lines in batches)
            return pl.concat(map(copy_strings, rows))

    def fetch_lines(self, regions: pl.DataFrame) -> Generator[pl.Series]:
        """Yield batches of the lines in `regions`, and some between them. Requires an index."""
        queries = merge_intervals(regions, _WINDOW)
        if queries.height * _QUERY_COST_BYTES > self.resource.size:
            # Dense queries decompress each block many times, so one for each contig is faster.
            queries = merge_intervals(queries, _MAX_POSITION)
        with closing(self._fetch(queries)) as groups:
            yield from _iter_batches(groups)

    def get_position_columns(self) -> tuple[pl.Expr, pl.Expr]:
        """Extract `chrom` and 1-based `start` from a `line` column. Requires an index."""
        chrom, start = self.index_header.chrom_column - 1, self.index_header.start_column - 1
        cells = pl.col("line").str.split_exact("\t", max(chrom, start)).struct
        with self._lock:
            names = {file_name: name for name, file_name in self._contig_names.items()}
        return (
            cells[chrom].replace_strict(names, default=None).alias("chrom"),
            (cells[start].cast(pl.Int64, strict=False) + self.index_header.zero_based).alias(
                "start"
            ),
        )

    def list_contigs(self) -> list[str]:
        if self.indexed:
            with self._lock:
                return list(self._contig_names)
        return self.read_all()["chrom"].drop_nulls().unique(maintain_order=True).to_list()

    def get_contig_extents(self, contigs: Iterable[str]) -> dict[str, tuple[int, int]]:
        """Return the minimum start and maximum end of each of `contigs` that the file contains."""
        contigs = set(contigs)
        with self._lock:
            if self.indexed:
                for chrom in contigs & self._contig_names.keys() - self._extents.keys():
                    self._extents[chrom] = self._find_contig_extent(chrom)
            elif not self._extents:
                ends = self.read_all().group_by("chrom").agg(pl.min("start"), pl.max("end"))
                self._extents = {chrom: (start, end) for chrom, start, end in ends.iter_rows()}
            return {chrom: self._extents[chrom] for chrom in contigs & self._extents.keys()}

    def find_uncovered_keys(self, keys: pl.DataFrame, margin: int = 0) -> pl.DataFrame:
        """Return `key outcome reason` for the `keys` (`key chrom start end`) that are not covered.

        These are on a contig that the file lacks, or more than `margin` bases outside its extent.
        """
        chrom = pl.col("chrom")
        extents = self.get_contig_extents(keys["chrom"].unique())
        first, last = (
            chrom.replace_strict(
                {c: extent[side] for c, extent in extents.items()},
                default=None,
                return_dtype=pl.Int64,
            )
            for side in (0, 1)
        )
        outside = (pl.col("end") < first - margin) | (pl.col("start") > last + margin)
        return keys.filter(outside.fill_null(True)).select(
            "key",
            outcome=pl.lit("not_covered"),
            reason=pl.coalesce(
                pl.format("outside the file, which spans {}:{}-{}", chrom, first, last),
                pl.format("the file has no contig {}", chrom),
            ),
        )

    @cached_property
    def _index(self) -> Resource | None:
        return next((i for i in list_index_candidates(self.resource) if i.exists()), None)

    @property
    def _is_data(self) -> pl.Expr:
        return pl.col("text").str.contains(r"^\s*[^#\s]") & (
            pl.col("line") > self.index_header.skip
        )

    @cached_property
    def _head(self) -> tuple[list[str], pl.Series]:
        header: list[str] = []
        with self._guard, open_text(self.resource) as text:
            for block in text:
                first = block.select(pl.arg_where(self._is_data).first()).item()
                header += block["text"][:first].to_list()
                if first is not None:
                    return header, block.slice(first, 1000).filter(self._is_data)["text"]
        return header, pl.Series("line", [], pl.String)

    def _fetch(self, regions: pl.DataFrame) -> Generator[list[str]]:
        column, last_chrom, last_end = self.index_header.start_column, "", 0
        with self._open_tabix() as tabix:
            for chrom, start, end in regions.iter_rows():
                if chrom not in self._contig_names or not (end > 0 and start < _MAX_POSITION):
                    continue
                rows = tabix.fetch(
                    self._contig_names[chrom], max(start - 1, 0), min(end, _MAX_POSITION)
                )
                # A long row is returned for each region that it overlaps; duplicates come first.
                min_start = last_end + 1 if chrom == last_chrom else -1
                new_rows = dropwhile(partial(_is_start_before, min_start, column), rows)
                while lines := list(islice(new_rows, 1000)):
                    yield lines
                last_chrom, last_end = chrom, end - self.index_header.zero_based

    def _find_contig_extent(self, chrom: str) -> tuple[int, int]:
        name = self._contig_names[chrom]
        with self._open_tabix() as tabix:
            first = _parse_position(next(tabix.fetch(name), ""), self.index_header.start_column)
            low, high = first - 1, _MAX_POSITION
            while high - low > 1:
                middle = (low + high) // 2
                row = next(tabix.fetch(name, max(middle, 0)), None)
                low, high = (middle, high) if row else (low, middle)
        return first + self.index_header.zero_based, high

    @cached_property
    def _contig_names(self) -> dict[str, str]:
        """Normalized contig names, mapped to the file's. Validates the index; requires the lock."""
        with self._open_tabix() as tabix:
            # Copying changes modification times, but only an edit moves the last row.
            if last_line := self._read_last_line():
                name = last_line.split("\t")[self.index_header.chrom_column - 1]
                start = _parse_position(last_line, self.index_header.start_column)
                if last_line not in map(
                    str.rstrip, tabix.fetch(name, max(start - 1, 0), start + 1)
                ):
                    raise ValueError("the index does not lead to the last row")
            return {normalize_contig_name(name): name for name in tabix.contigs}

    def _read_last_line(self) -> str | None:
        size = self.resource.size
        tail = self.resource.read_range(max(size - 2**17, 0), size)
        lines = (
            gzip.decompress(tail[max(tail.find(BLOCK_HEADER), 0) :])
            .decode(errors="replace")
            .split("\n")
        )
        complete_lines = reversed(lines[max(self.index_header.skip, 1) :])
        rows = (line.rstrip() for line in complete_lines if line.strip())
        return next((row for row in rows if ord(row[0]) != self.index_header.comment), None)

    @cached_property
    def index_header(self) -> IndexHeader:
        if self._index is None:
            return IndexHeader(0, 0, 0, 0, 0, 0)
        with (
            self._translate_index_errors(),
            self._index.open() as stream,
            gzip.open(stream) as index,
        ):
            head = index.read(40)
            return IndexHeader(
                *struct.unpack_from("<6i", head, 16 if head.startswith(b"CSI") else 8)
            )

    @contextmanager
    def _open_tabix(self) -> Iterator[pysam.TabixFile]:
        import pysam

        pysam.set_verbosity(0)
        with self._lock, self._guard, self._translate_index_errors():
            if self._handle is None:
                self._handle = pysam.TabixFile(
                    self.resource.location,
                    index=self._index.location if self._index else None,
                    encoding="utf-8",
                )
            yield self._handle

    @contextmanager
    def _translate_index_errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError as error:
            raise SourceError(
                f"{self.resource} is not UTF-8 text. Convert it with iconv."
            ) from error
        except (OSError, ValueError, EOFError, IndexError, struct.error, zlib.error) as error:
            raise SourceError(
                f"{self._index} does not match {self.resource.name}: it is out of date, or one of "
                "them is damaged. Index the file again with tabix -f."
            ) from error


def list_index_candidates(resource: Resource) -> list[Resource]:
    """Return the possible indexes of `resource` in order of preference. They need not exist."""
    # Tabix reads only text, so it cannot use the index of a BCF file.
    suffixes = () if resource.name.endswith(".bcf") else (".tbi", ".csi")
    return [resource.sibling(resource.name + suffix) for suffix in suffixes]


def copy_strings(frame: pl.DataFrame) -> pl.DataFrame:
    """Copy the string columns, so that a few rows do not retain their batch's entire buffer."""
    return frame.with_columns(pl.col(pl.String).str.pad_end(0))


def _parse_position(row: str, column: int) -> int:
    return int(row.split("\t", column)[column - 1])


def _is_start_before(limit: int, column: int, row: str) -> bool:
    return _parse_position(row, column) < limit


def _iter_batches(groups: Iterable[list[str]]) -> Iterator[pl.Series]:
    """Yield at least one Series of lines, each of about `_BATCH_BYTES`."""
    lines: list[str] = []
    size = 0
    for group in groups:
        lines += group
        size += len(group) * len(group[0])
        if size > _BATCH_BYTES:
            yield pl.Series("line", lines, pl.String)
            lines, size = [], 0
    yield pl.Series("line", lines, pl.String)
