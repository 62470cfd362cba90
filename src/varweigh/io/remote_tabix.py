"""Region queries on a remote BGZF file, through its tabix or CSI index."""

import gzip
import struct
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate, batched, groupby, islice

import polars as pl

from varweigh.errors import SourceError
from varweigh.genomics.intervals import merge_intervals
from varweigh.io.bgzf import BLOCK_HEADER
from varweigh.io.http_resource import HttpResource
from varweigh.io.resource import ByteRange, Resource
from varweigh.io.tabix import BY_START, IndexedFile, IndexHeader
from varweigh.schema.identifiers import normalize_contig_name
lazy from varweigh.io.bgzf_search import (
    MAX_BLOCK_BYTES,
    Anchor,
    Block,
    ChunkSearch,
    Span,
    iter_blocks,
)
lazy from varweigh.io.tabix_index import Chunk, ContigIndex, TabixIndex

MIN_SEARCH_RADIUS = 12
"""A search covers this many bases on each side of a site, so its neighbours cost no request."""

_SEARCH_COST_BLOCKS = 8
"""Reading this many blocks costs about as much as one search, with its additional requests."""
_MAX_SEARCH_BASES = 2**12
_CONCURRENT_SEARCHES = 512
_BATCH_BYTES = 8 * 2**20
_SAMPLE_ROWS = 1000
_EOF_MARKER_BYTES = 28

type _Search = Generator[ByteRange, bytes, Span]


def open_indexed_file(
    resource: Resource,
    parse: Callable[[pl.Series], pl.DataFrame],
    read_all: Callable[[], Iterable[pl.DataFrame]] | None = None,
) -> IndexedFile:
    """Return the `IndexedFile` for a local or remote `resource`. No request is sent."""
    file_class = RemoteIndexedFile if isinstance(resource, HttpResource) else IndexedFile
    return file_class(resource, parse, read_all)


class RemoteIndexedFile(IndexedFile):
    """Reads BGZF blocks without htslib, which is also faster for a local file with long lines.

    Until a remote resource has a session, the file has no index, header or sample.
    """

    def fetch_lines(self, regions: pl.DataFrame) -> Generator[pl.Series]:
        with self._guard, self._translate_index_errors():
            chunks, searches = self._plan_reads(regions)
            for batch in batched(searches, _CONCURRENT_SEARCHES, strict=False):
                chunks += self._run_searches(batch)
            yield from self._iter_chunk_lines(_merge_chunks(chunks))

    def find_uncovered_keys(self, keys: pl.DataFrame, margin: int = 0) -> pl.DataFrame:
        # A contig's exact extent costs requests, and the index settles most keys without it.
        for chrom in keys["chrom"].unique() if self.indexed else ():
            if contig := self._get_contig(chrom):
                first, last = contig.inner_range
                is_inner = pl.col("start").is_between(first + 1, last)
                keys = keys.filter(~is_inner | (pl.col("chrom") != chrom))
        return super().find_uncovered_keys(keys, margin)

    @cached_property
    def _index(self) -> Resource | None:
        if self.is_unopened:
            return None
        _ = self.resource.size  # an error about the file itself takes precedence
        return super()._index

    @cached_property
    def _parsed_index(self) -> TabixIndex:
        assert self._index
        with self._translate_index_errors():
            index = TabixIndex(gzip.decompress(self._index.read_range(0, self._index.size)))
            if index.contigs:
                self._validate_end(
                    max(contig.extent[1] for contig in index.contigs.values()), index
                )
            return index

    def _validate_end(self, end: int, index: TabixIndex) -> None:
        """Raise `ValueError` unless the file's last row ends at the virtual offset `end`."""
        size, offset = self.resource.size, end >> 16
        if not end & 0xFFFF and offset == size - _EOF_MARKER_BYTES:
            return
        if not 0 <= size - offset <= 2 * MAX_BLOCK_BYTES:
            raise ValueError("the index does not end where the file does")
        blocks = iter_blocks(self.resource.read_range(offset, size), offset)
        rest = b"".join(block.text for block in blocks)[end & 0xFFFF :]
        if any(line[0] != index.header_fields[4] for line in rest.splitlines() if line.strip()):
            raise ValueError("the index does not lead to the last row")

    @cached_property
    def index_header(self) -> IndexHeader:
        return IndexHeader(*(self._parsed_index.header_fields if self.indexed else (0,) * 6))

    @cached_property
    def _contig_names(self) -> dict[str, str]:
        return {normalize_contig_name(name): name for name in self._parsed_index.contigs}

    def _get_contig(self, chrom: str) -> ContigIndex | None:
        return self._parsed_index.contigs.get(self._contig_names.get(chrom, ""))

    @cached_property
    def _head_blocks(self) -> list[Block]:
        """The blocks of the header and of the first rows."""
        extents = (contig.extent[0] for contig in self._parsed_index.contigs.values())
        end = (min(extents, default=0) >> 16) + MAX_BLOCK_BYTES
        with self._translate_index_errors():
            return list(iter_blocks(self.resource.read_range(0, end), 0))

    @cached_property
    def _head(self) -> tuple[list[str], pl.Series]:
        if self.is_unopened:
            return [], pl.Series("text", [], pl.String)
        if not self.indexed:
            return super()._head
        text = b"".join(block.text for block in self._head_blocks)
        if self._head_blocks[-1].end < self.resource.size:
            text = text[: text.rfind(b"\n") + 1]
        lines = pl.read_lines(text.decode("utf-8-sig", "replace").encode(), name="text")
        lines = lines.with_row_index("line", 1)
        first = lines.select(pl.arg_where(self._is_data).first()).item()
        return lines["text"][:first].to_list(), lines.filter(self._is_data)["text"][:_SAMPLE_ROWS]

    @cached_property
    def _block_bytes(self) -> int:
        return max(block.end - block.offset for block in self._head_blocks[-3:])

    @cached_property
    def _has_end_column(self) -> bool:
        header = self.index_header
        return not self._parsed_index.is_vcf and header.end_column not in (0, header.start_column)

    def _plan_reads(self, regions: pl.DataFrame) -> tuple[list[Span], list[_Search]]:
        """Return the chunks to read whole, and the searches that are cheaper than their chunks."""
        chunks: list[Span] = []
        searches: list[_Search] = []
        for (chrom,), rows in merge_intervals(regions).group_by("chrom", maintain_order=True):
            if not (contig := self._get_contig(chrom)):
                continue
            spans = rows.filter(pl.col("end") > 0).select(pl.col("start").clip(1), "end").rows()
            for bounds, group in groupby(spans, contig.expand_to_windows):
                window_spans = list(group)
                for chunk in contig.find_chunks(*bounds):
                    if self._should_search(chunk, window_spans, BY_START in regions):
                        low, high = (Anchor(chunk[i], bounds[i], chunk[i] >> 16) for i in (0, 1))
                        searches += [self._start_search((low, high), *s) for s in window_spans]
                    else:
                        chunks.append(Span(*chunk))
        return chunks, searches

    def _should_search(
        self, chunk: Chunk, spans: Sequence[tuple[int, int]], by_start: bool
    ) -> bool:
        """A search can miss a long row that starts before its span, which `by_start` permits."""
        chunk_bytes = (chunk[1] >> 16) - (chunk[0] >> 16)
        return (
            chunk_bytes > len(spans) * _SEARCH_COST_BLOCKS * self._block_bytes
            and not self._has_end_column
            and (by_start or not self._parsed_index.is_vcf)
            and all(end - start < _MAX_SEARCH_BASES for start, end in spans)
        )

    def _start_search(self, anchors: tuple[Anchor, Anchor], start: int, end: int) -> _Search:
        if end - start < 2 * MIN_SEARCH_RADIUS:
            middle = (start + end + 1) // 2
            start, end = middle - MIN_SEARCH_RADIUS, middle + MIN_SEARCH_RADIUS
        return ChunkSearch(anchors, start, end, self._block_bytes, self._parse_position).run()

    def _parse_position(self, text: bytes) -> int:
        """Return the 1-based position of the row that `text` starts with."""
        header = self.index_header
        row, newline, _ = text.partition(b"\n")
        cells = (row + (b"\t" if newline else b"")).split(b"\t", header.start_column)
        if len(cells) <= header.start_column or row[0] == header.comment:
            raise ValueError("the text has no complete position")
        return int(cells[-2]) + header.zero_based

    def _run_searches(self, searches: Sequence[_Search]) -> list[Span]:
        """Advance `searches` in rounds, so that the requests of each round are concurrent."""
        chunks = []
        replies: Iterable[tuple[_Search, bytes | None]] = [(search, None) for search in searches]
        while True:
            probes = {}
            for search, data in replies:
                try:
                    probes[search] = next(search) if data is None else search.send(data)
                except StopIteration as stop:
                    chunks.append(stop.value)
            if not probes:
                return chunks
            replies = zip(probes, self.resource.read_ranges(list(probes.values())), strict=True)

    def _iter_chunk_lines(self, chunks: Sequence[Span]) -> Iterator[pl.Series]:
        """Yield at least one batch of the data lines in the sorted, disjoint `chunks`."""
        texts: list[bytes] = []
        size = 0
        for text in self._iter_chunk_texts(chunks):
            if (size := size + len(text)) > _BATCH_BYTES and (end := text.rfind(b"\n") + 1):
                yield self._split_rows(b"".join([*texts, text[:end]]))
                texts, size = [text[end:]], 0
            else:
                texts.append(text)
        yield self._split_rows(b"".join(texts))

    def _iter_chunk_texts(self, chunks: Sequence[Span]) -> Iterator[bytes]:
        ranges = list(map(self._estimate_first_read, chunks))
        totals = accumulate(end - start for start, end in ranges)
        items = zip(chunks, ranges, totals, strict=True)
        for _, group in groupby(items, lambda item: item[2] // (4 * _BATCH_BYTES)):
            batch_chunks, batch_ranges, _ = zip(*group, strict=True)
            for pair in zip(batch_chunks, self.resource.read_ranges(batch_ranges), strict=True):
                yield from self._decode_chunk(*pair)

    def _estimate_first_read(self, chunk: Span) -> ByteRange:
        """The index does not give the size of a chunk's last block, so it may be estimated."""
        last_block_bytes = self._block_bytes * 9 // 8 if chunk.last & 0xFFFF else 0
        end = chunk.end_byte or (chunk.last >> 16) + last_block_bytes
        return chunk.first >> 16, min(end, (chunk.first >> 16) + _BATCH_BYTES)

    def _decode_chunk(self, chunk: Span, data: bytes) -> Iterator[bytes]:
        """Yield the text of `chunk`, given its first bytes, and read the remaining ones."""
        first, last, offset = chunk.first, chunk.last, chunk.first >> 16
        while True:
            for block in iter_blocks(data, offset):
                base = block.offset << 16
                yield block.text[max(first - base, 0) : last - base]
                if (offset := block.end) << 16 >= last:
                    yield b"\n"  # the file's last line may be unterminated
                    return
            read_ahead = min(2 * len(data), _BATCH_BYTES)
            end = min(max(last >> 16, offset), offset + read_ahead) + MAX_BLOCK_BYTES
            data = self.resource.read_range(offset, end)
            if next(iter_blocks(data, offset), None) is None:
                raise ValueError(f"the block at byte {offset} is truncated")

    def _split_rows(self, text: bytes) -> pl.Series:
        if not text.isascii():
            text.decode()  # raises the error that a local file does
        lines = pl.read_lines(text, name="line").to_series()
        is_comment = lines.str.starts_with(chr(self.index_header.comment))
        return lines.filter(~is_comment & (lines != ""))

    def _find_contig_extent(self, chrom: str) -> tuple[int, int]:
        contig = self._parsed_index.contigs[self._contig_names[chrom]]
        first, last = contig.extent
        with self._translate_index_errors():
            start = self._parse_position(
                b"".join(islice(self._decode_chunk(Span(first, last), b""), 2))
            )
            tail = pl.concat(self._iter_chunk_lines([Span(self._find_tail(contig), last)]))
            last_start = self._parse_position(f"{tail[-1]}\n".encode())
        return start, max([last_start, *self._parse(tail)["end"].drop_nulls()])

    def _find_tail(self, contig: ContigIndex) -> int:
        """Return the offset of a row near the end of `contig`, or of its last window."""
        chunks = contig.find_chunks(contig.inner_range[1], 2**62) or [contig.extent]
        first, last = chunks[0][0], chunks[-1][1]
        offset = (last >> 16) - 4 * self._block_bytes
        if not self._has_end_column and offset > first >> 16:
            data = self.resource.read_range(offset, (last >> 16) + self._block_bytes)
            index = data.find(BLOCK_HEADER)
            for block in iter_blocks(data[index:], offset + index) if index >= 0 else ():
                row = block.text.find(b"\n") + 1
                if 0 < row < len(block.text) and block.offset < last >> 16:
                    return (block.offset << 16) + row
        return first

    @contextmanager
    def _translate_index_errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError as error:
            raise SourceError(f"{self.resource} is not UTF-8 text.") from error
        except (OSError, ValueError, EOFError, IndexError, struct.error, zlib.error) as error:
            for resource in (self.resource, self._index):
                if isinstance(resource, HttpResource):
                    resource.clear_cache()
            raise SourceError(
                f"{self._index} does not match {self.resource.name} ({error}): it is out of date, "
                "or one of them is damaged."
            ) from error


def _merge_chunks(chunks: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for chunk in sorted(chunks, key=lambda chunk: chunk.first):
        if not merged or chunk.first > merged[-1].last:
            merged.append(chunk)
        elif chunk.last > merged[-1].last:
            merged[-1] = chunk._replace(first=merged[-1].first)
    return merged
