"""Reader of Excel sheets as tab-separated lines, numbered by sheet row."""

import io
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from typing import IO

import fastexcel
import polars as pl

from varweigh.errors import InputError, LimitError, format_suggestion
from varweigh.io.lines import LINE_SCHEMA, LineReader

MAX_WORKBOOK_BYTES = 512 * 2**20
"""The maximum uncompressed size. A workbook is loaded into memory completely."""
MAX_CELLS = 20_000_000
"""The maximum area of a sheet's bounding rectangle, which the parser allocates completely."""

_PARSE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


def read_sheet(
    stream: IO[bytes], name: str, sheet: str | Callable[[LineReader], bool] | None, max_bytes: int
) -> LineReader:
    """Read the sheet that `sheet` names or accepts, or else the first non-empty visible sheet."""
    limit = min(max_bytes, MAX_WORKBOOK_BYTES)
    data = stream.read(limit + 1)
    try:
        _check_size(data, name, limit)
        workbook = fastexcel.read_excel(data)
        sheet_names = tuple(workbook.sheet_names)
        if isinstance(sheet, str) and sheet not in sheet_names:
            raise InputError(
                f"{name} has no sheet '{sheet}'. {format_suggestion(sheet, sheet_names)}"
            )
        fallback = None
        for sheet_name in [sheet] if isinstance(sheet, str) else sheet_names:
            text = LineReader(
                name,
                _read_lines(workbook, sheet_name, hidden=sheet == sheet_name),
                sheet=sheet_name,
            )
            if text.head.height and (not callable(sheet) or sheet(text)):
                return replace(text, sheets=sheet_names)
            fallback = fallback or (text if text.head.height else None)
    except (fastexcel.FastExcelError, *_PARSE_ERRORS) as error:
        raise InputError(
            f"{name} is not a readable Excel workbook. If it is a zip archive, unpack it; "
            "if it has a password, save it without one."
        ) from error
    return replace(
        fallback or LineReader(name, pl.DataFrame(schema=LINE_SCHEMA)), sheets=sheet_names
    )


def _check_size(data: bytes, name: str, limit: int) -> None:
    advice = "Save the sheet as CSV, which is read in blocks."
    too_large = LimitError(f"{name} exceeds the limit of {limit:,} bytes for a workbook. {advice}")
    if len(data) > limit:
        raise too_large
    if not data.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > limit:
            raise too_large
        for member in archive.namelist():
            if "worksheets/" in member and _count_spanned_cells(archive, member) > MAX_CELLS:
                raise LimitError(f"A sheet of {name} spans over {MAX_CELLS:,} cells. {advice}")


def _count_spanned_cells(archive: zipfile.ZipFile, member: str) -> int:
    """Return the area of the rectangle from A1 to the last non-empty row and column."""
    rows, letters = 0, "A"
    with archive.open(member) as xml:
        while chunk := xml.read(2**22):
            tags = pl.Series([chunk.decode("latin-1")]).str.extract_all(r' r="[A-Z]+\d+"[^/>]*>')
            references = tags.explode().str.extract_groups(r'"([A-Z]+)(\d+)').struct.unnest()
            numbers = references["2"].cast(pl.Int64, strict=False).drop_nulls().unique()
            rows = max([rows, *numbers])
            letters = max(
                [letters, *references["1"].drop_nulls().unique()], key=lambda c: (len(c), c)
            )
    return rows * sum((ord(c) - 64) * 26**index for index, c in enumerate(letters[:-9:-1]))


def _read_lines(workbook: fastexcel.ExcelReader, sheet_name: str, *, hidden: bool) -> pl.DataFrame:
    sheet = workbook.load_sheet(sheet_name, header_row=None, skip_rows=0, dtypes="string")
    if not sheet.width or not (hidden or sheet.visible == "visible"):
        return pl.DataFrame(schema=LINE_SCHEMA)
    # As strings, numbers are rounded to a few decimals, which would turn small p-values into 0.
    numbers = workbook.load_sheet(
        sheet_name, header_row=None, skip_rows=0, dtypes="float"
    ).to_polars()
    cells = []
    for strings, exact in zip(sheet.to_polars(), numbers, strict=True):
        rounded = pl.lit(strings).cast(pl.Float64, strict=False)
        is_rounded = rounded.is_not_null() & (rounded != exact)
        cell = pl.when(is_rounded).then(pl.lit(exact).cast(pl.String)).otherwise(pl.lit(strings))
        cells.append(cell.str.replace_all(r"[\t\r\n]", " ").str.replace_all('"', "'").fill_null(""))
    rows = pl.select(text=pl.concat_str(cells, separator="\t"))
    return rows.with_row_index("line", 1).cast(LINE_SCHEMA)
