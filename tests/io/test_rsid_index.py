"""Tests of the cached rsID index, on synthetic records."""

import pytest
from support import synthetic_genome
from support.file_sources import query_records

from varweigh.io import rsid_index
from varweigh.io.tabix import IndexedFile
from varweigh.wrappers.files.sites import SitesSettings, SitesSource
from varweigh.wrappers.source import Environment

ROWS = [
    "chr1\t100\trs30\tA\tG\t.\t.\t.",
    "chr1\t100\trs3;rs4\tA\tC,T\t.\t.\t.",
    "chr1\t90000\t17\tC\tT\t.\t.\tRS=8|9",
    "chr2\t5\tRS4\tG\tA\t.\t.\tNOTE=rs3",
]
RSIDS = ("rs3", "rs4", "rs9", "rs17", "rs" + "9" * 30)
EXPECTED = [
    ("rs3", "1", 100, "C"),
    ("rs4", "1", 100, "C"),
    ("rs3", "1", 100, "T"),
    ("rs4", "1", 100, "T"),
    ("rs9", "1", 90000, "T"),
    ("rs4", "2", 5, "A"),
]


@pytest.fixture
def lookup_rsids(tmp_path, monkeypatch):
    monkeypatch.setattr(rsid_index, "_MAX_SCAN_BYTES", 0)
    header = ["##fileformat=VCFv4.2", "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO"]
    (path := tmp_path / "sites.vcf").write_text("\n".join([*header, *ROWS, ""]))
    settings = SitesSettings(path=synthetic_genome.compress_and_index(path))

    def lookup(*rsids):
        source = SitesSource("sites", settings, Environment("GRCh37", cache=tmp_path / "cache"))
        variants, _ = query_records(source, "Variant", *rsids, takes="rsid")
        return variants.select("key", "chrom", "pos", "alt").rows()

    return lookup


def test_rsid_index_avoids_second_scan(lookup_rsids, monkeypatch):
    assert lookup_rsids(*RSIDS) == EXPECTED
    monkeypatch.delattr(IndexedFile, "iter_lines")
    assert lookup_rsids(*RSIDS) == EXPECTED
    assert lookup_rsids("rs5") == []


def test_rsid_lookup_scans_if_index_is_corrupt(lookup_rsids, tmp_path):
    lookup_rsids("rs3")
    [run] = tmp_path.glob("cache/files/*/*/*/*")
    run.write_bytes(run.read_bytes()[:40])
    assert lookup_rsids(*RSIDS) == EXPECTED


def test_rsid_lookup_scans_if_cache_is_not_writable(lookup_rsids, tmp_path):
    (tmp_path / "cache").write_text("not a directory")
    assert lookup_rsids(*RSIDS) == EXPECTED
