"""A parser of tabix and CSI indexes. Positions are 0-based; offsets are BGZF virtual offsets."""

import struct
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cached_property

_MERGE_GAP_BYTES = 2**16
_VCF_PRESET = 2
_TABIX_MIN_SHIFT, _TABIX_DEPTH = 14, 5

type Chunk = tuple[int, int]
"""A half-open range of virtual offsets."""


@dataclass(frozen=True)
class ContigIndex:
    """The bins of one contig. A window is the span of a leaf bin."""

    min_shift: int
    depth: int
    bins: dict[int, list[Chunk]]
    min_offsets: dict[int, int]
    """By window, the offset of the first row that overlaps it. A CSI index omits some windows."""

    def find_chunks(self, start: int, end: int) -> list[Chunk]:
        """Return sorted, disjoint chunks that contain every row that overlaps a half-open range."""
        end = min(end, 1 << (self.min_shift + 3 * self.depth))
        first_window, last_window = start >> self.min_shift, (end - 1) >> self.min_shift
        index = bisect_right(self._offset_windows, first_window)
        low = self.min_offsets[self._offset_windows[index - 1]] if index else 0
        # Rows are sorted by start, so none overlaps after the first row of a later leaf bin.
        leaf_start = _get_first_bin(self.depth)
        index = bisect_right(self._bin_ids, leaf_start + last_window)
        high = self.bins[self._bin_ids[index]][0][0] if index < len(self.bins) else self.extent[1]
        chunks = [
            (max(first, low), min(last, high))
            for level in range(self.depth + 1)
            for bin_id in self._list_bins(level, first_window, last_window)
            for first, last in self.bins[bin_id]
            if last > low and first < high
        ]
        merged: list[Chunk] = []
        for first, last in sorted(chunks):
            if merged and (first >> 16) - (merged[-1][1] >> 16) <= _MERGE_GAP_BYTES:
                merged[-1] = merged[-1][0], max(merged[-1][1], last)
            else:
                merged.append((first, last))
        return merged

    def expand_to_windows(self, span: tuple[int, int]) -> tuple[int, int]:
        """Return the half-open range of the windows that a 1-based, closed `span` overlaps."""
        first, last = ((position - 1) >> self.min_shift for position in span)
        return first << self.min_shift, (last + 1) << self.min_shift

    @cached_property
    def extent(self) -> Chunk:
        chunks = [chunk for chunks in self.bins.values() for chunk in chunks]
        return min(chunks)[0], max(last for _, last in chunks)

    @cached_property
    def inner_range(self) -> tuple[int, int]:
        """A half-open range of positions with rows both before and after it. It may be empty."""
        leaf_start = _get_first_bin(self.depth)
        windows = [bin_id - leaf_start for bin_id in self._bin_ids if bin_id >= leaf_start] or [0]
        return (windows[0] + 1) << self.min_shift, windows[-1] << self.min_shift

    def _list_bins(self, level: int, first_window: int, last_window: int) -> list[int]:
        first, last = (
            _get_first_bin(level) + (window >> 3 * (self.depth - level))
            for window in (first_window, last_window)
        )
        return self._bin_ids[bisect_left(self._bin_ids, first) : bisect_right(self._bin_ids, last)]

    @cached_property
    def _bin_ids(self) -> list[int]:
        return sorted(self.bins)

    @cached_property
    def _offset_windows(self) -> list[int]:
        return sorted(self.min_offsets)


class TabixIndex:
    """A decompressed index. Raises `ValueError` or `struct.error` if `data` is not one."""

    def __init__(self, data: bytes) -> None:
        self._depth: int
        self._data, self._is_csi = data, data.startswith(b"CSI\1")
        if self._is_csi:
            self._min_shift, self._depth, metadata_size = struct.unpack_from("<3i", data, 4)
            header_offset, self._offset = 16, 20 + metadata_size
        elif data.startswith(b"TBI\1"):
            self._min_shift, self._depth, header_offset = _TABIX_MIN_SHIFT, _TABIX_DEPTH, 8
        else:
            raise ValueError("it is neither a tabix nor a CSI index")
        *fields, names_size = struct.unpack_from("<7i", data, header_offset)
        self.header_fields: tuple[int, ...] = tuple(fields)
        names_end = header_offset + 28 + names_size
        if not self._is_csi:
            self._offset = names_end
        names = data[header_offset + 28 : names_end].decode().split("\0")[:-1]
        contigs = {name: self._read_contig() for name in names}
        self.contigs = {name: contig for name, contig in contigs.items() if contig.bins}

    @property
    def is_vcf(self) -> bool:
        return self.header_fields[0] & 0xFFFF == _VCF_PRESET

    def _read_contig(self) -> ContigIndex:
        bins, min_offsets = {}, {}
        for _ in range(self._read("<i")[0]):
            bin_id, *bin_offset, chunk_count = self._read("<IQi" if self._is_csi else "<Ii")
            offsets = self._read(f"<{2 * chunk_count}Q")
            # A bin past the last level holds statistics.
            if offsets and bin_id < _get_first_bin(self._depth + 1):
                bins[bin_id] = sorted(zip(offsets[::2], offsets[1::2], strict=True))
                if self._is_csi:
                    min_offsets[self._get_first_window(bin_id)] = bin_offset[0]
        if not self._is_csi:
            min_offsets = dict(enumerate(self._read(f"<{self._read('<i')[0]}Q")))
        return ContigIndex(self._min_shift, self._depth, bins, min_offsets)

    def _get_first_window(self, bin_id: int) -> int:
        level = ((7 * bin_id + 1).bit_length() - 1) // 3
        return (bin_id - _get_first_bin(level)) << 3 * (self._depth - level)

    def _read(self, layout: str) -> tuple[int, ...]:
        values = struct.unpack_from(layout, self._data, self._offset)
        self._offset += struct.calcsize(layout)
        return values


def _get_first_bin(level: int) -> int:
    return ((1 << 3 * level) - 1) // 7
