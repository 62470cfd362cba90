"""Excel output. xlsxwriter builds the workbook and its headers, and the rows are added by column.

Every text cell is an inline string, so no value can become a formula or a link.
"""

import io
import re
import zipfile
from collections.abc import Mapping
from typing import IO, Any

import polars as pl
import xlsxwriter
from xlsxwriter.utility import xl_col_to_name, xl_range

from varweigh.errors import LimitError
from varweigh.formats.outputs.xml_text import INVALID_CHARACTERS, TEXT_ESCAPES, write_fragments

MAX_EXCEL_ROWS = 1_048_575
"""Excludes the header row."""
_MAX_CELL_LENGTH = 32_767
_CELL_ESCAPES = TEXT_ESCAPES | {text: f"_x{ord(text):04X}_" for text in INVALID_CHARACTERS}


def build_workbook(sheets: Mapping[str, pl.DataFrame]) -> io.BytesIO:
    """Return a workbook of `sheets`, by name. Their columns are numbers, booleans or text."""
    with xlsxwriter.Workbook(template := io.BytesIO(), {"in_memory": True}) as book:
        for name, frame in sheets.items():
            _add_header_sheet(book, name, frame)
    frames = {
        f"xl/worksheets/sheet{number}.xml": frame for number, frame in enumerate(sheets.values(), 1)
    }
    with (
        zipfile.ZipFile(template) as source,
        zipfile.ZipFile(buffer := io.BytesIO(), "w") as target,
    ):
        for member in source.infolist():
            content = source.read(member)
            member.compress_type, member.compress_level = zipfile.ZIP_DEFLATED, 2
            frame = frames.get(member.filename, pl.DataFrame())
            # zipfile selects ZIP64 from this estimate, which exceeds the size of the rows.
            member.file_size = 100 * frame.height * frame.width
            with target.open(member, "w") as stream:
                if frame.height:
                    _write_sheet(content, frame, stream)
                else:
                    stream.write(content)
    return buffer


def _add_header_sheet(book: Any, name: str, frame: pl.DataFrame) -> None:
    if frame.height > MAX_EXCEL_ROWS:
        raise LimitError(
            f"An Excel sheet holds {MAX_EXCEL_ROWS:,} rows, and there are {frame.height:,}. "
            "Write TSV or Parquet, or keep fewer rows with --top or --where."
        )
    sheet, bold = book.add_worksheet(name), book.add_format({"bold": True})
    for index, column in enumerate(frame):
        max_length = max(map(len, map(str, column.head(200).drop_nulls())), default=0)
        sheet.set_column(index, index, min(max(max_length, len(column.name) + 2), 60) + 2)
        sheet.write_string(0, index, column.name, bold)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, frame.height, max(frame.width - 1, 0))


def _write_sheet(header_sheet: bytes, frame: pl.DataFrame, stream: IO[bytes]) -> None:
    """Write the XML `header_sheet` with the rows of `frame` after its header row."""
    start, end_tag, end = header_sheet.partition(b"</sheetData>")
    dimension = f'<dimension ref="{xl_range(0, 0, frame.height, frame.width - 1)}"'
    stream.write(re.sub(rb'<dimension ref="[^"]*"', dimension.encode(), start, count=1))
    cells = [_format_cell(index, column) for index, column in enumerate(frame) if column.count()]
    rows = frame.rename({name: str(index) for index, name in enumerate(frame.columns)})
    rows = rows.with_columns(row=pl.int_range(2, frame.height + 2).cast(pl.String))
    write_fragments(rows, [pl.format('<row r="{}">', "row"), *cells, pl.lit("</row>")], stream)
    stream.write(end_tag + end)


def _format_cell(index: int, column: pl.Series) -> pl.Expr:
    value, start = pl.col(str(index)), f'<c r="{xl_col_to_name(index)}{{}}"'
    if column.dtype == pl.Boolean:
        return pl.format(start + ' t="b"><v>{}</v></c>', "row", value.cast(pl.UInt8))
    if column.dtype == pl.String:
        is_too_long = value.str.len_chars() > _MAX_CELL_LENGTH
        text = (
            pl.when(is_too_long).then(value.str.head(_MAX_CELL_LENGTH - 1) + "…").otherwise(value)
        )
        # Excel decodes _xHHHH_ as a character, so a literal one needs its underscore encoded.
        text = text.str.replace_all("_x[0-9a-fA-F]{4}_", "_x005F$0").str.replace_many(_CELL_ESCAPES)
        space = ' xml:space="preserve"' if column.str.contains(r"^\s|\s$").any() else ""
        return pl.format(f'{start} t="inlineStr"><is><t{space}>{{}}</t></is></c>', "row", text)
    number = pl.format(start + "><v>{}</v></c>", "row", value)
    error = pl.format(start + ' t="e"><v>#NUM!</v></c>', "row")
    return pl.when(~value.is_finite()).then(error).otherwise(number)
