"""TSV, CSV, Excel and Parquet writers, with protection against formula injection."""

import io
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import IO

import polars as pl
from polars.io.plugins import register_io_source

from varweigh.errors import ConfigError, format_suggestion
from varweigh.io.frame_batches import decode_categoricals, iter_slices, map_in_threads
lazy from varweigh.formats.outputs.excel import build_workbook

FORMATS = ("tsv", "csv", "xlsx", "parquet")
_SUFFIXES = {name: name for name in (*FORMATS, "json", "xml", "graphml", "vcf", "html", "svg")} | {
    "txt": "tsv",
    "tab": "tsv",
    "pq": "parquet",
    "htm": "html",
    "run": "run",
}
# Unsupported suffixes. Falling back to TSV would give a file that their programs cannot open.
_ALTERNATIVE_SUFFIXES = {
    "xls": "xlsx",
    "ods": "xlsx",
    "bcf": "vcf.gz",
    "docx": "html",
    "zip": "tsv.gz",
} | (dict.fromkeys(("png", "pdf", "jpg", "jpeg", "tif", "tiff", "eps"), "svg"))
_FORMULA = r"^\s*(?:[=@＝＠]|[-+＋－].)"  # noqa: RUF001
# In locales whose list separator is a semicolon, a semicolon also starts a cell.
_FORMULA_AFTER_SEMICOLON = r";( *(?:[=@]|[-+][^0-9. ]))"
_NUMBER = r"^[-+](?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?$"


def infer_format(path: str | Path) -> str | None:
    """Return the format implied by the suffix of `path`, ignoring .gz and .bgz, or None."""
    name = Path(path).name.lower().removesuffix(".gz").removesuffix(".bgz")
    suffix = Path(name).suffix[1:]
    if suffix in _ALTERNATIVE_SUFFIXES:
        raise ConfigError(f"Cannot write .{suffix} files. Use .{_ALTERNATIVE_SUFFIXES[suffix]}.")
    return _SUFFIXES.get(suffix)


def write_table(
    frame: pl.DataFrame,
    stream: IO[bytes],
    format: str,
    extra_sheets: Mapping[str, pl.DataFrame] | None = None,
) -> None:
    """Write `frame` in `format`. Only a workbook includes `extra_sheets`, keyed by name."""
    if format == "xlsx":
        sheets = {"varweigh": frame, **(extra_sheets or {})}
        sheets = {name: flatten_columns(sheet) for name, sheet in sheets.items()}
        stream.write(build_workbook(sheets).getbuffer())
    else:
        write_batches(iter_slices(frame), stream, format)


def write_batches(batches: Iterable[pl.DataFrame], stream: IO[bytes], format: str) -> None:
    """Write the concatenated `batches`, of which there is at least one, as TSV, CSV or Parquet."""
    if format == "parquet":
        stream.write(encode_parquet(batches))
    elif format in ("tsv", "csv"):
        _write_delimited(batches, stream, "\t" if format == "tsv" else ",")
    else:
        raise ConfigError(
            f"There is no table format '{format}'. {format_suggestion(format, FORMATS)}"
        )


def encode_parquet(batches: Iterable[pl.DataFrame]) -> memoryview:
    """Return the concatenated `batches` as a Parquet file.

    It is built in memory, so that a full disk raises OSError instead of a polars error.
    """
    frames = map(decode_categoricals, batches)
    first = next(frames)
    source = register_io_source(lambda *_: chain([first], frames), schema=first.schema)
    source.sink_parquet(buffer := io.BytesIO())
    return buffer.getbuffer()


def flatten_columns(frame: pl.DataFrame) -> pl.DataFrame:
    """Reduce columns to numbers, booleans and text: lists are comma-joined, structs become JSON."""

    def flatten_column(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        if dtype == pl.List(pl.String):
            return column.list.join(",")
        if isinstance(dtype, pl.List):
            item = flatten_column(pl.element(), dtype.inner).cast(pl.String)  # type: ignore[arg-type]
            return column.list.eval(item).list.join(",")
        if isinstance(dtype, pl.Struct):
            return column.struct.json_encode()
        return column if dtype.is_numeric() or dtype == pl.Boolean else column.cast(pl.String)

    return frame.select(
        flatten_column(pl.nth(index), dtype) for index, dtype in enumerate(frame.dtypes)
    )


def _write_delimited(batches: Iterable[pl.DataFrame], stream: IO[bytes], separator: str) -> None:
    def format_rows(rows: pl.DataFrame) -> memoryview:
        cells = pl.DataFrame(list(map(_format_cells, rows)))
        cells.write_csv(buffer := io.BytesIO(), separator=separator, include_header=False)
        return buffer.getbuffer()

    frames = iter(batches)
    first = next(frames)
    header = pl.DataFrame([first.columns], orient="row")
    for text in map_in_threads(format_rows, chain([header, first], frames)):
        stream.write(text)


def _format_cells(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_numeric() or (
        cells.dtype == pl.Categorical and not _needs_escaping(cells.unique().cast(pl.String))
    ):
        return cells
    if cells.dtype != pl.String:
        cells = flatten_columns(cells.to_frame()).to_series()
        # Empty lists are common, and would otherwise send a whole column to `_escape_formulas`.
        cells = cells.replace("", None) if cells.dtype == pl.String else cells
    return _escape_formulas(cells) if cells.dtype == pl.String and _needs_escaping(cells) else cells


def _needs_escaping(cells: pl.Series) -> bool:
    """Return whether `_escape_formulas` may change any of `cells`."""
    return cells.str.contains(rf"{_FORMULA}|^$|\p{{Cc}}|{_FORMULA_AFTER_SEMICOLON}").any()


def _escape_formulas(cells: pl.Series) -> pl.Series:
    """Replace control characters, and prefix an apostrophe to text that would be a formula."""
    cell = pl.first().str.replace_all(r"\p{Cc}", " ")
    cell = cell.str.replace_all(_FORMULA_AFTER_SEMICOLON, ";'$1").replace("", None)
    is_formula = cell.str.contains(_FORMULA) & ~cell.str.contains(_NUMBER)
    escaped_cell = pl.when(is_formula).then("'" + cell).otherwise(cell).alias(cells.name)
    return cells.to_frame().select(escaped_cell).to_series()
