"""TSV, CSV, Excel and Parquet output."""

import csv
import io

import openpyxl
import polars as pl
import pytest
from support.ranked_table import RANKED_TABLE

from varweigh.errors import LimitError
from varweigh.formats.outputs.excel import MAX_EXCEL_ROWS
from varweigh.formats.outputs.tables import infer_format, write_table

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(1)", " =1", "\t=1", "{=1}", '"=1"', "http://a.invalid/"]


def write_to_buffer(frame, format):
    write_table(frame, stream := io.BytesIO(), format)
    stream.seek(0)
    return stream


@pytest.mark.parametrize(("format", "separator"), [("tsv", "\t"), ("csv", ",")])
def test_delimited_output_escapes_formulas(format, separator):
    frame = pl.DataFrame({"=name": [*FORMULAS, "a\nb;=1", "-1.5", "-"], "beta": -0.5})
    rows = list(csv.reader(io.TextIOWrapper(write_to_buffer(frame, format)), delimiter=separator))
    assert not any(row[0].strip().startswith(tuple("=+-@")) for row in rows[:-2])
    assert rows[1] == ["'=1+1", "-0.5"]
    assert [row[0] for row in rows[-3:]] == ["a b;'=1", "-1.5", "-"]


def test_excel_output_preserves_cell_types():
    sheet = openpyxl.load_workbook(
        write_to_buffer(pl.DataFrame({"a": FORMULAS, "b": -0.5}), "xlsx")
    ).active
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [(f, "s") for f in FORMULAS]
    assert sheet["B2"].value == -0.5


def test_excel_output_escapes_text_and_keeps_empty_cells():
    frame = pl.DataFrame(
        {
            "row": [" a<b> & c ", None, "x" * 40_000],
            "flag": [True, None, False],
            "number": [1e-300, float("nan"), None],
            "empty": pl.Series([None] * 3, dtype=pl.String),
            "control": ["a\x01", None, None],
        }
    )
    sheet = openpyxl.load_workbook(write_to_buffer(frame, "xlsx"), read_only=True).active
    assert list(sheet.values)[1:] == [
        (" a<b> & c ", True, 1e-300, None, "a_x0001_"),
        (None, None, "#NUM!", None, None),
        ("x" * 32_766 + "…", False, None, None, None),
    ]


def test_excel_output_enforces_row_limit():
    with pytest.raises(LimitError, match="1,048,575 rows"):
        write_to_buffer(pl.select(a=pl.int_range(MAX_EXCEL_ROWS + 1)), "xlsx")


def test_table_formats_round_trip():
    assert pl.read_parquet(write_to_buffer(RANKED_TABLE, "parquet")).equals(RANKED_TABLE)
    loaded = pl.read_csv(write_to_buffer(RANKED_TABLE, "tsv"), separator="\t")
    assert loaded["score", "candidate_genes"].rows() == [(2.5, "APP,B"), (-1, None), (None, None)]
    assert (
        write_to_buffer(RANKED_TABLE.clear(), "csv").read().decode()
        == ",".join(RANKED_TABLE.columns) + "\n"
    )
    assert [infer_format(name) for name in ("a.XLSX", "a.vcf.gz", "a")] == ["xlsx", "vcf", None]
