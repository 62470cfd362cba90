"""Column-wise formatting of XML, shared by the XML, GraphML and Excel writers."""

from collections.abc import Sequence
from typing import IO

import polars as pl

TEXT_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
INVALID_CHARACTERS = [*map(chr, (*range(0x09), 0x0B, 0x0C, *range(0x0E, 0x20), 0xFFFE, 0xFFFF))]
"""The characters that XML 1.0 cannot represent."""

_CHUNK_ROWS = 20_000


def escape_text(text: pl.Expr | str) -> pl.Expr:
    return (pl.col(text) if isinstance(text, str) else text).str.replace_many(TEXT_ESCAPES)


def replace_invalid_characters(text: pl.Expr) -> pl.Expr:
    return text.str.replace_all(f"[{''.join(INVALID_CHARACTERS)}]", "\ufffd")


def write_fragments(frame: pl.DataFrame, fragments: Sequence[pl.Expr], stream: IO[bytes]) -> None:
    """Write the non-null `fragments` of each row of `frame`, with no separators."""
    text = pl.concat_str(fragments, ignore_nulls=True).str.join("").cast(pl.Binary)
    for rows in frame.iter_slices(_CHUNK_ROWS):
        stream.write(rows.select(text).item())
