"""Parsing of real input files."""

import gzip

import polars as pl
import pytest

from varweigh.errors import InputError
from varweigh.formats.inputs import read_inputs

WITHOUT_VARIANTS = (".ped", "studies.tsv", "meta.yaml")


def list_data_line_numbers(path):
    content = path.read_bytes()
    lines = (gzip.decompress(content) if path.suffix == ".gz" else content).splitlines()
    has_header = path.parent.name in ("sumstats", "gwas-catalog") and lines[0][:1] != b"#"
    numbers = [n for n, line in enumerate(lines, 1) if line.strip() and line[:1] != b"#"]
    return numbers[has_header:]


@pytest.mark.parametrize(
    "directory", ["vcf", "vcf-conformance", "sumstats", "gwas-catalog", "lists", "bed"]
)
def test_every_data_line_yields_a_row(shared, directory):
    for path in sorted((shared / "data/inputs" / directory).iterdir()):
        if path.name.endswith(WITHOUT_VARIANTS):
            with pytest.raises(InputError, match="names no variant"):
                read_inputs([path])
            continue
        [parsed] = read_inputs([path])
        assert parsed.rows["line"].unique().sort().to_list() == list_data_line_numbers(path), (
            path.name
        )
        refused = parsed.rows.filter(kind="refused")
        assert not refused["reason"].has_nulls()
        if directory in ("sumstats", "bed"):
            assert refused.is_empty(), path.name
        if parsed.assembly and "grch" in path.name:
            assert parsed.assembly.lower() in path.name


def test_plink1_and_plink2_effect_directions_agree(shared):
    directory = shared / "data/inputs/sumstats"
    plink1, plink2 = read_inputs(
        [directory / "plink1.TANGO2.assoc.linear", directory / "plink2.TANGO2.glm.linear"]
    )
    assert (plink2.rows["effect_allele"] == plink2.rows["ref"]).sum() == 398
    is_same_allele = plink1.rows["effect_allele"] == plink2.rows["effect_allele"]
    oriented = pl.select(
        pl.when(is_same_allele).then(plink2.rows["beta"]).otherwise(-plink2.rows["beta"])
    )
    assert (plink1.rows["beta"] - oriented.to_series()).abs().max() < 1e-3


def test_max_p_retains_published_hits(shared):
    [parsed] = read_inputs(
        [shared / "data/reference/grch37-chr22-20m/gwas.bolt-lmm.tsv"], max_p=5e-8
    )
    hits = (shared / "data/inputs/lists/chr22_hits_rsids.txt").read_text().split()
    assert sorted(parsed.rows["rsid"]) == sorted(hits)
    assert parsed.above_max_p_count == 2608 - 81
