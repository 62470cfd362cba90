"""Conversion of UCSC's 2bit genome format to FASTA."""

import struct
from collections.abc import Iterator
from typing import IO

import numpy as np

_SIGNATURE = 0x1A412743
_LINE_BASES = 60
_CHUNK_BASES = _LINE_BASES * 2**18
_BASES_BY_BYTE = np.frombuffer(b"TCAG", np.uint8)[np.arange(256)[:, None] >> [6, 4, 2, 0] & 3]


def iter_fasta_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield upper-case FASTA. Raise `ValueError` if `stream` is not a complete 2bit file."""
    signature, version, sequence_count, _ = _read_integers(stream, 4)
    if (signature, version) != (_SIGNATURE, 0):
        raise ValueError("expected a little-endian 2bit file of version 0")
    offsets = {
        _read_exactly(stream, _read_exactly(stream, 1)[0]): _read_integers(stream, 1)[0]
        for _ in range(sequence_count)
    }
    for name, offset in offsets.items():
        stream.seek(offset)
        yield b">" + name + b"\n"
        yield from _iter_sequence_chunks(stream)


def _iter_sequence_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    length, gap_count = _read_integers(stream, 2)
    gap_starts, gap_sizes = _read_integers(stream, gap_count), _read_integers(stream, gap_count)
    (mask_count,) = _read_integers(stream, 1)
    _read_exactly(stream, 8 * mask_count + 4)  # the soft masks and a reserved field
    for start in range(0, length, _CHUNK_BASES):
        base_count = min(_CHUNK_BASES, length - start)
        packed = np.frombuffer(_read_exactly(stream, (base_count + 3) // 4), np.uint8)
        bases = _BASES_BY_BYTE.take(packed, axis=0).ravel()[:base_count]
        for gap_start, gap_size in zip(gap_starts, gap_sizes, strict=True):
            bases[max(gap_start - start, 0) : max(gap_start + gap_size - start, 0)] = ord("N")
        line_ends = np.arange(_LINE_BASES, base_count, _LINE_BASES)
        yield np.insert(bases, line_ends, ord("\n")).tobytes() + b"\n"


def _read_integers(stream: IO[bytes], count: int) -> tuple[int, ...]:
    return struct.unpack(f"<{count}I", _read_exactly(stream, 4 * count))


def _read_exactly(stream: IO[bytes], size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise ValueError("the 2bit file is truncated")
    return data
