import os
import shutil

import polars as pl
import pysam
import pytest
from support import synthetic_genome

from varweigh.errors import LimitError, SourceError
from varweigh.io import tabix
from varweigh.io.resource import LocalResource
from varweigh.io.tabix import IndexedFile
from varweigh.schema.identifiers import normalize_contig_column

ROWS = [("chr1", 99, 900_000), *(("chr1", n, n + 10) for n in range(1000, 2_000_000, 1000))]
ROWS += [("NC_000002.11", 0, 5), ("NC_000002.11", 0, 5)]


def parse_bed(lines):
    cell = lines.str.split("\t").list
    rows = pl.DataFrame({"chrom": cell.get(0), "start": cell.get(1), "end": cell.get(2)})
    return rows.select(
        normalize_contig_column(pl.col("chrom")),
        pl.col("start").cast(int) + 1,
        pl.col("end").cast(int),
    )


def make_regions(*rows):
    return pl.DataFrame(rows, {"chrom": str, "start": int, "end": int}, orient="row")


def write_bed(path, rows=ROWS):
    path.write_text("#chrom\tstart\tend\n" + "".join(f"{c}\t{s}\t{e}\n" for c, s, e in rows))
    return path


@pytest.fixture(params=["plain", "tbi", "csi"])
def file(request, tmp_path):
    path = write_bed(tmp_path / "rows.bed")
    if request.param != "plain":
        path = synthetic_genome.compress_and_index(path, "bed", csi=request.param == "csi")
    return IndexedFile(LocalResource(path), parse_bed)


def test_fetch_regions_returns_each_row_once(file):
    regions = make_regions(
        ("1", 500_010, 500_010), ("1", 1000, 1001), ("1", 800_011, 801_000), ("2", 1, 1)
    )
    expected = [("1", 100, 900_000), ("1", 1001, 1010), ("1", 500_001, 500_010)]
    assert file.fetch_regions(regions).rows() == [*expected, ("2", 1, 5), ("2", 1, 5)]
    assert file.fetch_regions(
        make_regions(("9", 1, 5), ("1", 10**12, 10**12), ("1", -9, -1))
    ).is_empty()
    assert file.fetch_regions(make_regions()).columns == ["chrom", "start", "end"]


def test_indexed_file_reports_contig_extents_and_uncovered_keys(file):
    assert file.header == ["#chrom\tstart\tend"]
    assert file.list_contigs() == ["1", "2"]
    assert file.get_contig_extents(["1", "2", "3"]) == {"1": (100, 1_999_010), "2": (1, 5)}
    keys = make_regions(("1", 150, 150), ("2", 6, 6), ("X", 1, 1)).with_columns(
        key=pl.Series([*"abc"])
    )
    assert file.find_uncovered_keys(keys).rows() == [
        ("b", "not_covered", "outside the file, which spans 2:1-5"),
        ("c", "not_covered", "the file has no contig X"),
    ]
    assert file.find_uncovered_keys(keys, margin=1)["key"].to_list() == ["c"]


def test_fetch_regions_parses_only_overlapping_lines(tmp_path):
    parsed_lines = []
    path = synthetic_genome.compress_and_index(write_bed(tmp_path / "rows.bed"), "bed")
    file = IndexedFile(
        LocalResource(path), lambda lines: parsed_lines.extend(lines) or parse_bed(lines)
    )
    file.fetch_regions(make_regions(("1", 1_500_005, 1_500_005)))
    assert parsed_lines == ["chr1\t1500000\t1500010"]


@pytest.mark.parametrize(
    "rows",
    [
        [*ROWS, ("chr3", 1, 2)],
        [("chr1", 1, 2)] * 5 + ROWS,
        [*ROWS, ("NC_000002.11", 70_000, 70_009)],
    ],
)
def test_fetch_regions_rejects_stale_index(tmp_path, rows):
    path = synthetic_genome.compress_and_index(write_bed(tmp_path / "rows.bed"), "bed")
    pysam.tabix_compress(str(write_bed(tmp_path / "new.bed", rows)), str(path), force=True)
    with pytest.raises(SourceError, match=r"out of date.*tabix -f"):
        IndexedFile(LocalResource(path), parse_bed).fetch_regions(make_regions(("1", 5000, 5001)))


def test_fetch_regions_ignores_index_modification_time(tmp_path):
    path = synthetic_genome.compress_and_index(write_bed(tmp_path / "rows.bed"), "bed")
    os.utime(f"{path}.tbi", (0, 0))
    assert (
        IndexedFile(LocalResource(path), parse_bed).fetch_regions(make_regions(("2", 1, 1))).height
        == 2
    )


@pytest.mark.parametrize("suffix", ["", ".tbi"])
def test_fetch_regions_rejects_truncated_file_or_index(tmp_path, suffix):
    path = synthetic_genome.compress_and_index(write_bed(tmp_path / "rows.bed"), "bed")
    shutil.copy(f"{path}{suffix}", original := tmp_path / "whole")
    os.truncate(f"{path}{suffix}", original.stat().st_size // 2)
    with pytest.raises(SourceError, match="damaged"):
        IndexedFile(LocalResource(path), parse_bed).fetch_regions(make_regions(("1", 5000, 5001)))


def test_read_all_enforces_memory_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(tabix, "MAX_UNINDEXED_BYTES", 1000)
    with pytest.raises(LimitError, match="tabix"):
        IndexedFile(LocalResource(write_bed(tmp_path / "rows.bed")), parse_bed).read_all()
