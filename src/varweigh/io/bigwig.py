"""A bigWig reader (Kent et al. 2010) that reads only the index nodes and blocks that it needs."""

import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import batched
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varweigh.errors import SourceError
from varweigh.io.resource import ByteRange, Resource
from varweigh.io.version_guard import VersionGuard

type Positions = NDArray[np.int64]
type Values = NDArray[np.float32]

_MAGIC = 0x888FFC26
# Magic number, contig tree offset, block index offset, decompressed block size.
_HEADER = struct.Struct("<I4xQ8xQ20xI8x")
_CONTIG_TREE_HEADER = struct.Struct("<8xI20x")
# The maximum item count of a node.
_INDEX_HEADER = struct.Struct("<4xI40x")
_BLOCKS_PER_READ = 1024
_HEAD_BYTES = 2**16
_NODE_HEADER = struct.Struct("<?xH")
_SECTION_HEADER = struct.Struct("<4xI4xIIBxH")
_INDEX_BRANCH = [
    *((name, "<u4") for name in ("start_contig", "start", "end_contig", "end")),
    ("offset", "<u8"),
]
_INDEX_LEAF = [*_INDEX_BRANCH, ("size", "<u8")]
_BEDGRAPH, _VARIABLE_STEP, _FIXED_STEP = 1, 2, 3
_SECTION_ITEMS = {
    _BEDGRAPH: [("start", "<u4"), ("end", "<u4"), ("value", "<f4")],
    _VARIABLE_STEP: [("start", "<u4"), ("value", "<f4")],
    _FIXED_STEP: [("value", "<f4")],
}


class Contig(NamedTuple):
    id: int
    length: int


class _Spans(NamedTuple):
    """Query intervals on one contig, sorted by start, with the running maximum of their ends."""

    contig_id: int
    starts: Positions
    max_ends: Positions

    def find_overlaps(self, items: NDArray[np.void]) -> tuple[Positions, Positions]:
        """Return, for each index item, the half-open range of spans that may overlap it."""
        starts, ends = (
            ((items[f"{side}_contig"].astype(np.int64) - self.contig_id) << 32) + items[side]
            for side in ("start", "end")
        )
        return np.searchsorted(self.max_ends, starts, "right"), np.searchsorted(self.starts, ends)


class BigWigFile:
    """A little-endian bigWig file. Coordinates are 0-based and half-open."""

    def __init__(self, resource: Resource) -> None:
        self._resource, self._guard = resource, VersionGuard(resource)
        with self._translate_errors():
            # The head usually includes the contig tree, which a remote file then has in its cache.
            head = resource.read_range(0, _HEAD_BYTES if resource.is_remote else _HEADER.size)
            magic, tree_offset, index_offset, self._block_size = _HEADER.unpack_from(head)
            if magic != _MAGIC:
                raise ValueError(f"its magic number is {magic:#x}, expected {_MAGIC:#x}")
            self._index_root = index_offset + _INDEX_HEADER.size
            self.contigs = dict(self._iter_contigs(tree_offset))

    def fetch_maxima(self, contig: str, starts: Positions, ends: Positions) -> Values:
        """Return the maximum value in each interval, or NaN. `starts` must be sorted."""
        maxima = np.full(len(starts), np.nan, np.float32)
        spans = _Spans(self.contigs[contig].id, starts, np.maximum.accumulate(ends))
        with self._translate_errors():
            for block, rows in self._iter_blocks(spans):
                block_maxima = _compute_maxima(*_parse_section(block), starts[rows], ends[rows])
                maxima[rows] = np.fmax(maxima[rows], block_maxima)
        return maxima

    def _iter_contigs(self, tree_offset: int) -> Iterator[tuple[str, Contig]]:
        (key_size,) = self._unpack(_CONTIG_TREE_HEADER, tree_offset)
        name_field = ("name", f"S{key_size}")
        leaf = np.dtype([name_field, ("id", "<u4"), ("length", "<u4")])
        branch = np.dtype([name_field, ("offset", "<u8")])
        offsets = [tree_offset + _CONTIG_TREE_HEADER.size]
        while offsets:
            is_leaf, items = self._read_node(offsets.pop(), leaf, branch)
            if is_leaf:
                yield from ((name.decode(), Contig(*rest)) for name, *rest in items.tolist())
            else:
                offsets += items["offset"].tolist()

    def _iter_blocks(self, spans: _Spans) -> Iterator[tuple[bytes, slice]]:
        """Yield each decompressed block that overlaps `spans`, with the range of those spans."""
        leaf, branch = np.dtype(_INDEX_LEAF), np.dtype(_INDEX_BRANCH)
        offsets = [self._index_root]
        # One level at a time, so that the requests for a remote file are concurrent.
        while offsets:
            if self._resource.is_remote:
                self._resource.read_ranges([(start, start + self._node_size) for start in offsets])
            nodes, offsets = [self._read_node(offset, leaf, branch) for offset in offsets], []
            blocks: list[tuple[ByteRange, slice]] = []
            for is_leaf, items in nodes:
                first, last = spans.find_overlaps(items)
                for index in np.flatnonzero(first < last):
                    offset = int(items["offset"][index])
                    if is_leaf:
                        byte_range = offset, offset + int(items["size"][index])
                        blocks.append((byte_range, slice(first[index], last[index])))
                    else:
                        offsets.append(offset)
            for batch in batched(blocks, _BLOCKS_PER_READ, strict=False):
                ranges, rows = zip(*batch, strict=True)
                yield from zip(self._read_blocks(ranges), rows, strict=True)

    @cached_property
    def _node_size(self) -> int:
        """The maximum size of an index node."""
        (item_count,) = self._unpack(_INDEX_HEADER, self._index_root - _INDEX_HEADER.size)
        return _NODE_HEADER.size + item_count * np.dtype(_INDEX_LEAF).itemsize

    def _read_node(
        self, offset: int, leaf: np.dtype[np.void], branch: np.dtype[np.void]
    ) -> tuple[bool, NDArray[np.void]]:
        is_leaf, item_count = self._unpack(_NODE_HEADER, offset)
        dtype, start = leaf if is_leaf else branch, offset + _NODE_HEADER.size
        data = self._resource.read_range(start, start + item_count * dtype.itemsize)
        items = np.frombuffer(data, dtype, item_count)
        # Children follow their parent, which rules out a cycle in a damaged file.
        if not is_leaf and (items["offset"] <= offset).any():
            raise ValueError(f"the index node at byte {offset} points backwards")
        return bool(is_leaf), items

    def _read_blocks(self, ranges: Sequence[ByteRange]) -> Iterable[bytes]:
        start, end = max(ranges, key=lambda byte_range: byte_range[1])
        if end > self._resource.size:
            raise ValueError(f"the block at byte {start} extends past the end of the file")
        blocks = self._resource.read_ranges(ranges)
        return map(zlib.decompress, blocks) if self._block_size else blocks

    def _unpack(self, layout: struct.Struct, offset: int) -> tuple[int, ...]:
        return layout.unpack(self._resource.read_range(offset, offset + layout.size))

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            with self._guard:
                yield
        except (OSError, OverflowError, TypeError, ValueError, struct.error, zlib.error) as error:
            raise SourceError(
                f"Cannot read {self._resource} as bigWig: {error}. "
                "Check that it is a complete bigWig file, not wiggle text or bigBed."
            ) from error


def _parse_section(block: bytes) -> tuple[Positions, Positions, Values]:
    """Return the `(starts, ends, values)` of the sorted, disjoint intervals in a data block."""
    start, step, span, section_type, item_count = _SECTION_HEADER.unpack_from(block)
    if section_type not in _SECTION_ITEMS:
        raise ValueError(f"unknown section type {section_type}")
    dtype = np.dtype(_SECTION_ITEMS[section_type])
    items = np.frombuffer(block, dtype, item_count, _SECTION_HEADER.size)
    if section_type == _FIXED_STEP:
        starts = start + step * np.arange(item_count)
    else:
        starts = items["start"].astype(np.int64)
    ends = items["end"].astype(np.int64) if section_type == _BEDGRAPH else starts + span
    return starts, ends, items["value"]


def _compute_maxima(
    starts: Positions,
    ends: Positions,
    values: Values,
    query_starts: Positions,
    query_ends: Positions,
) -> Values:
    """Return the maximum of `values` over the intervals that overlap each query, or NaN."""
    first, last = np.searchsorted(ends, query_starts, "right"), np.searchsorted(starts, query_ends)
    bounds = np.stack([first, last], axis=1).ravel()
    maxima = np.fmax.reduceat(np.append(values, np.float32("nan")), bounds)[::2]
    return np.where(first < last, maxima, np.float32("nan"))
