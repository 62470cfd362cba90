"""Interpolation search for rows inside a chunk of a BGZF file.

An index locates rows to a 16 kb window, which is megabytes of a wide file. The search estimates a
byte offset from the position, reads a few blocks there, and narrows its bounds from their rows.
"""

import struct
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from typing import NamedTuple

from isal import isal_zlib

from varweigh.io.bgzf import BLOCK_HEADER
from varweigh.io.lines import DECOMPRESSION_ERROR
from varweigh.io.resource import ByteRange

MAX_BLOCK_BYTES = 2**16
_MARGIN_FACTOR = 1.5
"""The blocks read on each side of an estimate: one for alignment, and the rest for its error."""
_MAX_INTERPOLATIONS = 5
"""After this many probes the search bisects, which bounds its cost where rows are clustered."""


class Block(NamedTuple):
    offset: int
    end: int
    """The file offset of the next block."""
    text: bytes


class Anchor(NamedTuple):
    """A virtual offset at which a row starts, and that row's position or an estimate of it."""

    offset: int
    position: int
    byte: int
    """The row's approximate file offset, as if its block were compressed evenly."""


class Span(NamedTuple):
    """A half-open range of virtual offsets."""

    first: int
    last: int
    end_byte: int | None = None
    """The file offset at which the block of `last` ends, if it is known."""


def iter_blocks(data: bytes, offset: int) -> Iterator[Block]:
    """Yield the complete blocks of `data`, which starts with the block at file offset `offset`.

    Raises `ValueError` for an invalid header or checksum.
    """
    index = 0
    while index + 18 <= len(data):
        if data[index : index + 4] + data[index + 12 : index + 14] != BLOCK_HEADER[:4] + b"BC":
            raise ValueError(f"there is no BGZF block at byte {offset + index}")
        end = index + struct.unpack_from("<H", data, index + 16)[0] + 1
        if end > len(data):
            return
        try:
            text = isal_zlib.decompress(data[index:end], wbits=31)
        except DECOMPRESSION_ERROR as error:
            raise ValueError(f"the block at byte {offset + index} is damaged") from error
        yield Block(offset + index, offset + end, text)
        index = end


class ChunkSearch:
    """Narrows a chunk to the rows whose positions are from `start` to `end`, inclusive.

    Only rows in blocks with a valid checksum move a bound, so a poor estimate costs requests and
    never loses a row. `block_bytes` is the typical size of a compressed block.
    """

    def __init__(
        self,
        bounds: tuple[Anchor, Anchor],
        start: int,
        end: int,
        block_bytes: int,
        parse_position: Callable[[bytes], int],
    ) -> None:
        self._low, self._high = bounds
        self._start, self._end = start, end
        self._block_bytes, self._parse_position = block_bytes, parse_position
        self._anchors: list[Anchor] = []
        self._block_ends: dict[int, int] = {}

    def run(self) -> Generator[ByteRange, bytes, Span]:
        """Yield each range to read, receive its bytes, and return the span of the rows."""
        margin, probe_count = self._block_bytes, 0
        read_range = (0, 0)
        while self._count_excess_bytes() > 2 * margin:
            probe = self._choose_probe(margin, probe_count)
            # Extend an adjacent range, so that the block on the boundary becomes complete.
            if probe[0] <= read_range[1] + margin and probe[1] >= read_range[0] - margin:
                probe = min(probe[0], read_range[0]), max(probe[1], read_range[1])
            anchor_count, read_range = len(self._anchors), probe
            self._add_anchors((yield probe), probe[0])
            probe_count += 1
            if len(self._anchors) == anchor_count:
                margin *= 2
        last = self._high.offset
        return Span(self._find_first_offset(), last, self._block_ends.get(last >> 16))

    def _find_first_offset(self) -> int:
        """Return the low bound, moved back over the adjacent blocks that were read anyway."""
        starts = {end: start for start, end in self._block_ends.items()}
        block = self._low.offset >> 16
        while block in starts:
            block = starts[block]
        return min(a.offset for a in (self._low, *self._anchors) if a.offset >> 16 >= block)

    def _list_brackets(self) -> list[tuple[Anchor, Anchor]]:
        """Return the nearest anchors around `start`, and those around `end` if they differ."""
        inside = sorted(a for a in self._anchors if self._start <= a.position <= self._end)
        if inside:
            return [(self._low, inside[0]), (inside[-1], self._high)]
        return [(self._low, self._high)]

    def _count_excess_bytes(self) -> int:
        return max(right.byte - left.byte for left, right in self._list_brackets())

    def _choose_probe(self, margin: int, probe_count: int) -> ByteRange:
        brackets = self._list_brackets()
        if probe_count >= _MAX_INTERPOLATIONS:
            left, right = max(brackets, key=lambda pair: pair[1].byte - pair[0].byte)
            first = last = (left.byte + right.byte) // 2
        else:
            first = _interpolate(*brackets[0], self._start)
            last = _interpolate(*brackets[-1], self._end + 1)
        if probe_count:
            margin = int(margin * _MARGIN_FACTOR)
        else:
            # The first estimate is too inexact to include the rows, so it only measures.
            first = last = (first + last) // 2
        low, high = self._low.offset >> 16, self._high.offset >> 16
        limit = self._block_ends.get(high, high + self._block_bytes)
        return max(first - margin, low), min(last + margin, limit)

    def _add_anchors(self, data: bytes, offset: int) -> None:
        if (index := data.find(BLOCK_HEADER)) < 0:
            return
        low, high = self._low.offset, self._high.offset
        for block in iter_blocks(data[index:], offset + index):
            self._block_ends[block.offset] = block.end
            for anchor in self._iter_anchors(block, low, high):
                if anchor not in self._anchors:
                    self._anchors.append(anchor)
                if anchor.position < self._start:
                    self._low = max(self._low, anchor)
                elif anchor.position > self._end:
                    self._high = min(self._high, anchor)

    def _iter_anchors(self, block: Block, low: int, high: int) -> Iterator[Anchor]:
        """Yield the first and the last two rows that start in `block`, between two offsets."""
        text = block.text
        last = text.rfind(b"\n", 0, -1)
        for newline in {text.find(b"\n"), text.rfind(b"\n", 0, max(last, 0)), last} - {-1}:
            if low < (offset := (block.offset << 16) + newline + 1) < high:
                byte = block.offset + (block.end - block.offset) * newline // len(text)
                with suppress(ValueError):  # a comment, or a position in the next block
                    yield Anchor(offset, self._parse_position(text[newline + 1 :]), byte)


def _interpolate(left: Anchor, right: Anchor, position: int) -> int:
    """Estimate the file offset of `position` between two anchors."""
    fraction = (position - left.position) / max(right.position - left.position, 1)
    return left.byte + int((right.byte - left.byte) * min(max(fraction, 0), 1))
