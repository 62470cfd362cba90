import gzip

import pytest

from varweigh.errors import InputError
from varweigh.formats.inputs import read_inputs
from varweigh.io import bgzf, bgzf_ranges
from varweigh.io.bgzf_ranges import split_into_ranges

TEXT = b"".join(b"x" * length + b"\n" for length in (7, 0, 3, 40, 1, 7, 7, 15)) + b"unterminated"
VCF = b"##fileformat=VCFv4.2\n" + b"".join(b"1\t%d\t.\tA\tC\n" % pos for pos in range(1, 9))


@pytest.fixture
def write_bgzf(tmp_path, monkeypatch):
    def write_file(content, range_bytes):
        monkeypatch.setattr(bgzf, "_BLOCK_BYTES", 8)
        monkeypatch.setattr(bgzf_ranges, "RANGE_BYTES", range_bytes)
        with (path := tmp_path / "a.gz").open("wb") as file, bgzf.open_bgzf_writer(file) as stream:
            stream.write(content)
        return path

    return write_file


@pytest.mark.parametrize("range_bytes", [1, 16, 50])
def test_each_line_is_in_one_range(write_bgzf, range_bytes):
    texts = [line_range.read() for line_range in split_into_ranges(write_bgzf(TEXT, range_bytes))]
    assert len(texts) > 1
    assert [line for text in texts for line in text.splitlines()] == TEXT.splitlines()


def test_plain_gzip_has_no_ranges(tmp_path):
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(TEXT))
    assert split_into_ranges(path) == []


def test_changed_file_is_rejected(write_bgzf):
    line_range = split_into_ranges(write_bgzf(TEXT, 16))[1]
    write_bgzf(TEXT * 2, 16)
    with pytest.raises(InputError, match="differs"):
        line_range.read()


@pytest.mark.parametrize("is_shared", [True, False])
def test_vcf_is_read_whether_or_not_workers_have_it(write_bgzf, is_shared):
    path = write_bgzf(VCF, 8)
    (expected,) = read_inputs(path)

    def map_tasks(function, ranges):
        if not is_shared:
            path.unlink()
        return list(map(function, ranges))

    (parsed,) = read_inputs(path, map_tasks=map_tasks)
    assert parsed.rows.equals(expected.rows)
