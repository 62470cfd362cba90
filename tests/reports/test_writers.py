import io

import pytest

import varweigh
from varweigh.errors import UsageError
from varweigh.mediator.results.exports import FORMATS
from varweigh.reports.writers import OUTPUT_FORMATS, write_output


@pytest.fixture(scope="module")
def result():
    return varweigh.rank("rs874100", example=True)


def test_output_formats_extend_export_formats():
    assert set(OUTPUT_FORMATS) == {*FORMATS, "html", "svg"}


@pytest.mark.parametrize("format", ["tsv", "json", "html", "svg"])
def test_write_output_to_path_matches_stream(result, format, tmp_path):
    stream, path = io.BytesIO(), tmp_path / "output"
    write_output(result, stream, format)
    write_output(result, path, format)
    assert b"rs874100" in stream.getvalue()
    assert path.read_bytes() == stream.getvalue()


def test_write_output_rejects_unknown_format(result):
    with pytest.raises(UsageError, match="'tsvv'"):
        write_output(result, io.BytesIO(), "tsvv")
