"""Reader of plain text, gzip, BCF and Excel files as blocks of numbered lines."""

import io
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from isal import igzip

from varweigh.errors import InputError, LimitError
from varweigh.io.bgzf import check_eof_marker
from varweigh.io.lines import LineReader, translate_read_errors
from varweigh.io.resource import LocalResource, Resource

MAX_BYTES = 200 * 2**30
"""The default limit on the uncompressed size of a file."""
MAX_SMALL_FILE_BYTES = 50_000_000
BLOCK_SIZE = 4 * 2**20

_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@contextmanager
def open_text(
    source: Resource | IO[bytes],
    name: str | None = None,
    *,
    sheet: str | Callable[[LineReader], bool] | None = None,
    max_bytes: int = MAX_BYTES,
) -> Iterator[LineReader]:
    """Open `source`, detecting its format from its content. Workbook cells are joined by tabs.

    `name` is used in messages. `sheet` is a sheet name or a predicate that selects a sheet; the
    default is the first non-empty one. More than `max_bytes` uncompressed raise `LimitError`.
    """
    name = name or (str(source) if isinstance(source, Resource) else "the input")
    with ExitStack() as stack:
        with translate_read_errors(name):
            text = _open(stack, source, name, sheet, max_bytes)
        yield text


def read_small_file(path: Path) -> str:
    """Return the whole text of a small file or workbook, such as a pedigree."""
    with open_text(LocalResource(path), max_bytes=MAX_SMALL_FILE_BYTES) as text:
        return join_lines(text)


def join_lines(text: LineReader) -> str:
    return "\n".join(line for block in text for line in block["text"])


def _open(
    stack: ExitStack, source: Resource | IO[bytes], name: str, sheet: Any, max_bytes: int
) -> LineReader:
    raw = stack.enter_context(source.open()) if isinstance(source, Resource) else source
    stream = io.BufferedReader(_SizeLimitedStream(raw, name, max_bytes))
    if stream.peek(2).startswith(b"\x1f\x8b"):
        check_eof_marker(raw, stream.peek(16), name)
        decompressed = stack.enter_context(igzip.open(stream))  # type: ignore[no-untyped-call]
        stream = io.BufferedReader(_SizeLimitedStream(decompressed, name, max_bytes))
    magic = stream.peek(4)
    if magic.startswith(_WORKBOOK_MAGIC):
        from varweigh.io.excel import read_sheet  # deferred, to import fastexcel only on use

        return read_sheet(stream, name, sheet, max_bytes)
    if magic.startswith(b"BCF\x02"):
        if isinstance(source, LocalResource) and source.path.is_file():
            path = source.path
        else:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "input.bcf"
            with path.open("wb") as copy:
                shutil.copyfileobj(stream, copy)
        return LineReader.from_chunks(name, _decode_bcf(path, name))
    reader = stack.enter_context(io.TextIOWrapper(stream, "utf-8-sig", errors="replace"))
    return LineReader.from_chunks(name, iter(lambda: reader.read(BLOCK_SIZE), ""))


class _SizeLimitedStream(io.RawIOBase):
    """Raises `LimitError` after `limit` bytes. Closing it leaves the underlying stream open."""

    def __init__(self, stream: IO[bytes], name: str, limit: int) -> None:
        self._stream, self._name, self._limit, self._count = stream, name, limit, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        self._count += len(data)
        if self._count > self._limit:
            raise LimitError(
                f"{self._name} holds more than the limit of {self._limit:,} bytes once "
                "decompressed. Split it, or keep only the rows that you need."
            )
        buffer[: len(data)] = data
        return len(data)


def _decode_bcf(path: Path, name: str) -> Iterator[str]:
    import pysam

    try:
        with pysam.VariantFile(str(path.absolute())) as records:
            lines, size = [str(records.header)], 0
            for record in map(str, records):
                lines.append(record)
                if (size := size + len(record)) > BLOCK_SIZE:
                    yield "".join(lines)
                    lines, size = [], 0
            yield "".join(lines)
    except (ValueError, OSError, NotImplementedError) as error:
        raise InputError(f"{name} is not a readable BCF file ({error}).") from error
