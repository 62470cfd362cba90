"""BGZF, the blocked gzip format that tabix indexes: a writer and a truncation check."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from isal import isal_zlib

from varweigh.errors import InputError

_BLOCK_BYTES = 0xFF00
BLOCK_HEADER = bytes.fromhex("1f8b08040000000000ff060042430200")
_EOF_MARKER = BLOCK_HEADER + bytes.fromhex("1b0003000000000000000000")


def check_eof_marker(stream: IO[bytes], header: bytes, name: str) -> None:
    """Raise `InputError` if `stream`, which starts with `header`, is BGZF without an EOF marker.

    A BGZF file that is truncated between two blocks is still valid gzip.
    """
    if header[12:14] == b"BC" and stream.seekable():
        offset = stream.tell()
        stream.seek(max(0, stream.seek(0, io.SEEK_END) - len(_EOF_MARKER)))
        if stream.read() != _EOF_MARKER:
            raise InputError(f"{name} is truncated: it has no BGZF EOF marker. Copy it again.")
        stream.seek(offset)


@contextmanager
def open_bgzf_writer(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """Yield a stream that compresses into `stream`. The EOF marker is written only on success."""
    with io.BufferedWriter(_BlockWriter(stream), _BLOCK_BYTES) as blocks:
        yield blocks
    stream.write(_EOF_MARKER)


class _BlockWriter(io.RawIOBase):
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def writable(self) -> bool:
        return True

    def write(self, buffer: Any) -> int:
        data = bytes(buffer[:_BLOCK_BYTES])
        self._stream.write(_encode_block(data, isal_zlib.compress(data, 2, wbits=-15)))
        return len(data)


def _encode_block(data: bytes, deflated: bytes) -> bytes:
    size = struct.pack("<H", len(deflated) + 25)
    return BLOCK_HEADER + size + deflated + struct.pack("<II", isal_zlib.crc32(data), len(data))
