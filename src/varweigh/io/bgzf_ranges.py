"""Ranges of a BGZF text file, which separate processes can read as lines."""

from dataclasses import dataclass
from pathlib import Path

from isal import igzip

from varweigh.errors import InputError
from varweigh.io.bgzf import BLOCK_HEADER
from varweigh.io.lines import MAX_LINE_LENGTH, translate_read_errors

RANGE_BYTES = 4 * 2**20
"""The uncompressed size of a range."""


@dataclass(frozen=True)
class LineRange:
    """The lines that follow a line feed within consecutive blocks, and the file's first line."""

    path: Path
    file_version: tuple[int, int]
    offset: int
    """The file offset of the first block."""
    size: int
    """The uncompressed size of the blocks."""

    def read(self) -> bytes:
        """Raises `InputError` if the file at `path` is absent, damaged or another version."""
        with translate_read_errors(str(self.path)), self.path.open("rb") as file:
            if _get_file_version(self.path) != self.file_version:
                raise InputError(f"{self.path} differs from the file that was split into ranges.")
            file.seek(self.offset)
            with igzip.open(file) as stream:  # type: ignore[no-untyped-call]
                content: bytes = stream.read(self.size)
                line_end: bytes = stream.readline(MAX_LINE_LENGTH)
        if len(line_end) == MAX_LINE_LENGTH:
            raise InputError(f"{self.path} has a line of more than {MAX_LINE_LENGTH:,} bytes.")
        content += line_end
        return content.partition(b"\n")[2] if self.offset else content


def split_into_ranges(path: Path) -> list[LineRange]:
    """Return the ranges of the file at `path`, from its block headers. Empty unless it is BGZF."""
    path, version = path.absolute(), _get_file_version(path)
    offsets, sizes = [0], [0]
    with path.open("rb", buffering=0) as file:
        while header := file.read(len(BLOCK_HEADER) + 2):
            if not header.startswith(BLOCK_HEADER) or len(header) == len(BLOCK_HEADER):
                return []
            offset = file.tell() - len(header)
            if sizes[-1] >= RANGE_BYTES:
                offsets.append(offset)
                sizes.append(0)
            # BSIZE is the block's size minus 1, and the block ends with its uncompressed size.
            block_size = int.from_bytes(header[len(BLOCK_HEADER) :], "little") + 1
            file.seek(offset + max(block_size - 4, len(header)))
            sizes[-1] += int.from_bytes(file.read(4), "little")
    return [LineRange(path, version, *block) for block in zip(offsets, sizes, strict=True)]


def _get_file_version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, int(status.st_mtime)
