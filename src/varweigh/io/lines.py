"""Text as blocks of numbered lines, independent of the container format."""

import gzip
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import cast

import polars as pl
from isal import isal_zlib

from varweigh.errors import InputError, LimitError

MAX_LINE_LENGTH = 64 * 2**20
"""In characters. A VCF record with 500,000 samples is about a quarter of this length."""
LINE_SCHEMA = pl.Schema({"line": pl.Int64, "text": pl.String})
DECOMPRESSION_ERROR = cast(type[Exception], isal_zlib.error)


@dataclass(frozen=True)
class LineReader:
    """An iterable of `line text` blocks. It can be iterated only once, since it may read a pipe."""

    name: str
    head: pl.DataFrame
    """The first blocks as `line text`, for format detection. `line` is 1-based."""
    rest: Iterable[pl.DataFrame] = ()
    sheet: str | None = None
    sheets: tuple[str, ...] = ()

    @classmethod
    def from_chunks(cls, name: str, chunks: Iterable[str]) -> LineReader:
        """Build a reader from `chunks` of any size, which need not end at line boundaries."""
        blocks = _iter_line_blocks(name, chunks)
        # Two blocks, because an unterminated last line forms a separate block.
        return cls(name, pl.concat([pl.DataFrame(schema=LINE_SCHEMA), *islice(blocks, 2)]), blocks)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return chain([self.head], self.rest)


@contextmanager
def translate_read_errors(name: str) -> Iterator[None]:
    """Convert I/O and decompression errors into an `InputError` that names the file `name`."""
    try:
        yield
    except (EOFError, gzip.BadGzipFile, DECOMPRESSION_ERROR) as error:
        raise InputError(f"{name} is truncated or damaged ({error}). Copy it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from error


def _iter_line_blocks(name: str, chunks: Iterable[str]) -> Iterator[pl.DataFrame]:
    line_number, partial_line = 1, ""
    with translate_read_errors(name):
        for chunk in chunks:
            if "\0" in chunk:
                raise InputError(
                    f"{name} is not UTF-8 text: it is binary, UTF-16, or compressed by something "
                    "other than gzip. Save it as UTF-8 text, gzipped or not, or as .xlsx."
                )
            if len(partial_line) + max(chunk.find("\n"), 0) > MAX_LINE_LENGTH:
                raise LimitError(
                    f"{name}, line {line_number}, is longer than the limit of "
                    f"{MAX_LINE_LENGTH:,} characters. "
                    "If it is a VCF, drop its samples with: bcftools view -G"
                )
            if end := chunk.rfind("\n") + 1:
                block = _split_numbered_lines(partial_line + chunk[:end], line_number)
                line_number, partial_line = line_number + block.height, ""
                yield block
            partial_line += chunk[end:]
    if partial_line:
        yield _split_numbered_lines(partial_line, line_number)


def _split_numbered_lines(text: str, first_line_number: int) -> pl.DataFrame:
    lines = pl.read_lines(text.encode(errors="replace"), name="text").to_series()
    numbers = pl.int_range(
        first_line_number, first_line_number + len(lines), dtype=pl.Int64, eager=True
    )
    return pl.DataFrame({"line": numbers, "text": lines})
