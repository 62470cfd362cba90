"""Reads of selected positions from synthetic VCF and PLINK panels, and the .bim store."""

import numpy as np
import polars as pl
import pysam
import pytest

from varweigh.io import store, vcf_genotypes
from varweigh.io.plink import PlinkGenotypes
from varweigh.io.resource import LocalResource
from varweigh.io.vcf_genotypes import VcfGenotypes

SITES = [(10, "A", "G"), (20, "A", "C"), (30, "TA", "TC"), (40, "C", "CA"), (50, "G", "T")]
REGION = pl.DataFrame({"chrom": "1", "start": 1, "end": 45})


def open_vcf(directory):
    lines = ["#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT S1 S2"] + [
        f"1 {pos} . {ref} {alt} . . . GT 0/{index % 2} {index // 2 % 2}/1"
        for index, (pos, ref, alt) in enumerate(SITES)
    ]
    (path := directory / "a.vcf").write_text("\n".join(lines).replace(" ", "\t") + "\n")
    pysam.tabix_index(str(path), preset="vcf")
    return VcfGenotypes(LocalResource(directory / "a.vcf.gz"))


def open_plink(directory):
    if not (directory / "a.bed").exists():
        rows = [f"{chrom} . 0 {pos} {alt} {ref}\n" for chrom in "21" for pos, ref, alt in SITES]
        (directory / "a.bim").write_text("".join(rows))
        (directory / "a.fam").write_text("F S1 0 0 0 0\nF S2 0 0 0 0\n")
        (directory / "a.bed").write_bytes(b"\x6c\x1b\x01" + bytes(range(len(rows))))
    return PlinkGenotypes(LocalResource(directory / "a.bed"), None, directory / "cache")


def assert_same_sites(actual, expected, rows=slice(None)):
    assert actual.table.equals(expected.table[rows])
    for plane in ("alt", "called", "unphased"):
        assert np.array_equal(getattr(actual.calls, plane), getattr(expected.calls, plane)[rows])


@pytest.mark.parametrize("batch_bytes", [1, 2**20])
@pytest.mark.parametrize("open_panel", [open_vcf, open_plink])
def test_positions_omit_only_other_snvs(tmp_path, monkeypatch, open_panel, batch_bytes):
    monkeypatch.setattr(vcf_genotypes, "_BATCH_BYTES", batch_bytes)
    panel = open_panel(tmp_path)
    all_sites = panel.fetch_regions(REGION)
    assert all_sites.table["pos"].to_list() == [10, 20, 30, 40]
    assert_same_sites(panel.fetch_regions(REGION, pl.Series([20, 50])), all_sites, [1, 2, 3])
    first_snvs = REGION.with_columns(end=25)
    assert_same_sites(panel.fetch_regions(first_snvs, pl.Series([15])), all_sites, slice(0, 0))


def test_bim_is_compiled_once_and_again_if_damaged(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(store, "MIN_COMPILED_BYTES", 0)
    caplog.set_level("INFO", store.__name__)
    expected = open_plink(tmp_path).fetch_regions(REGION)
    assert_same_sites(open_plink(tmp_path).fetch_regions(REGION), expected)
    assert len(caplog.records) == 1
    (entry,) = (tmp_path / "cache").rglob(store.hash_key("contig 1"))
    entry.write_bytes(entry.read_bytes()[:-1])
    assert_same_sites(open_plink(tmp_path).fetch_regions(REGION), expected)
    assert len(caplog.records) == 2
