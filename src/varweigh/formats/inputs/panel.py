"""Reader of gene panels: a list of symbols, a table with a gene column, or PanelApp's JSON."""

import logging
from pathlib import Path

import polars as pl

from varweigh.errors import InputError
from varweigh.io.delimited import detect_table, is_data, normalize_column_name
from varweigh.io.panelapp import GREEN_CONFIDENCE, parse_panels
from varweigh.io.resource import LocalResource
from varweigh.io.text import MAX_SMALL_FILE_BYTES, open_text

_GENE_COLUMNS = (
    "genesymbol",
    "hgncsymbol",
    "approvedsymbol",
    "symbol",
    "gene",
    "genes",
    "genename",
)
_SYMBOL_PATTERN = r"""[^\s,;|"'\[\]]+"""
"""Quotes and brackets are separators, so that a JSON or Python list is a list of symbols."""
_TITLE_WORD_PATTERN = r"(?i)\b(panel|genes|list)\b"
_log = logging.getLogger("varweigh")


def read_panel(path: Path) -> list[str]:
    """Return the distinct gene symbols at `path`. Of PanelApp's JSON, only green genes count."""
    with open_text(LocalResource(path), max_bytes=MAX_SMALL_FILE_BYTES) as text:
        if text.head["text"].str.contains(r"^[\s\[]*\{").any():
            genes = parse_panels(text)
            symbols = genes.filter(pl.col("confidence") >= GREEN_CONFIDENCE)["symbol"]
        elif (table := detect_table(text, _GENE_COLUMNS)).header_line:
            columns = {normalize_column_name(name): name for name in table.columns}
            column = next(columns[name] for name in _GENE_COLUMNS if name in columns)
            symbols = table.read([column])[column]
        else:
            lines = pl.concat(text).filter(is_data(pl.col("text")))["text"]
            lines = _skip_title(lines.str.replace("#.*|^sep=.*", ""), path)
            symbols = _parse_symbol_list(lines, path)
    if not symbols.count():
        raise InputError(f"--panel: {path} lists no gene. Write one gene symbol on each line.")
    return symbols.drop_nulls().unique(maintain_order=True).to_list()


def _skip_title(lines: pl.Series, path: Path) -> pl.Series:
    """Remove the leading `lines` that are prose, with a warning, if symbols follow them."""
    lines = lines.filter(lines.str.contains(_SYMBOL_PATTERN))
    has_words = lines.str.contains(r"[a-z] +\w|^[A-Z][a-z]{6,}\b")
    has_no_symbol = has_words & ~lines.str.contains(r"\b[A-Z][A-Z0-9]")
    is_prose = lines.str.contains(_TITLE_WORD_PATTERN) | has_no_symbol
    title_count = (~is_prose).arg_max() or 0
    for title in lines.head(title_count):
        _log.warning("--panel: %r in %s is read as a title, not as genes.", title.strip(), path)
    return lines.slice(title_count)


def _parse_symbol_list(lines: pl.Series, path: Path) -> pl.Series:
    """Return the symbols in `lines`. Raise `InputError` if they form a table of other values."""
    rows = lines.str.extract_all(_SYMBOL_PATTERN)
    symbols = rows.explode().drop_nulls()
    # Symbols have one letter case, but for C9orf72. A header, a note or a coordinate does not.
    names = symbols.str.replace("orf", "", literal=True)
    is_mixed_case = names.str.contains("[a-z]").any() and not names.str.contains("[a-z]").all()
    has_other_values = is_mixed_case or not symbols.str.contains("[A-Za-z]").all()
    has_tabs = lines.str.contains(r"\S\t+\S").any()
    if (has_other_values or has_tabs) and (rows.list.len() > 1).sum() > 1:
        raise InputError(
            f"--panel: {path} is a table with no gene column. Name that column 'gene', or write "
            "one gene symbol on each line."
        )
    return symbols
