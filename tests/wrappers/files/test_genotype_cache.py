"""Windows of required sites give the same LD as complete windows, in any order of queries."""

import numpy as np
import polars as pl
import pysam
import pytest

from varweigh.genomics.genotype_window import find_alleles
from varweigh.genomics.ld import pack_bits
from varweigh.io.resource import LocalResource
from varweigh.io.vcf_genotypes import VcfGenotypes
from varweigh.wrappers.files import genotype_cache

SAMPLE_COUNT, MAX_DISTANCE = 20, 30_000


def open_panel(directory, positions, random):
    """Every third record is an MNP, whose allele is one base after the record's position."""
    names = " ".join(f"S{index}" for index in range(SAMPLE_COUNT))
    lines = [f"#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT {names}"]
    for index, pos in enumerate(positions):
        calls = " ".join(random.choice(["0|0", "0|1", "1|1"], SAMPLE_COUNT))
        site = f"{pos} . A G" if index % 3 else f"{pos - 1} . TA TG"
        lines.append(f"1 {site} . . . GT {calls}")
    (path := directory / "a.vcf").write_text("\n".join(lines).replace(" ", "\t") + "\n")
    pysam.tabix_index(str(path), preset="vcf")
    return VcfGenotypes(LocalResource(directory / "a.vcf.gz"))


@pytest.mark.parametrize("offsets", [(0, 1), (-2, 8), (-1000, 1000)])
def test_required_sites_have_all_their_proxies(tmp_path, monkeypatch, offsets):
    monkeypatch.setattr(genotype_cache, "_READ_SITE_OFFSETS", offsets)
    monkeypatch.setattr(genotype_cache, "_MAX_EXTENDED_SITES", 20)
    random = np.random.default_rng(1)
    positions = random.integers(2, 9_000, 120).cumsum()
    panel = open_panel(tmp_path, positions, random)
    sites = pl.DataFrame({"chrom": "1", "pos": random.choice(positions, 40, replace=False)})
    samples = pack_bits(np.ones(2 * SAMPLE_COUNT, np.bool_))
    complete_cache, sparse_cache = (genotype_cache.GenotypeCache(panel, None) for _ in range(2))

    def find_proxies(cache, lead, required_sites):
        window = cache.load_window(lead, MAX_DISTANCE, samples, required_sites)
        matches = find_alleles(lead, window.table, allow_swap=False)
        return window.find_proxies(matches, MAX_DISTANCE, 0).join(sites, on="pos", how="semi")

    proxy_count = 0
    leads = sites.with_columns(key=pl.lit("lead"), ref=pl.lit("A"), alt=pl.lit("G"))
    for lead in pl.concat([leads, leads.sort("pos")]).iter_slices(1):
        expected = find_proxies(complete_cache, lead, None).sort("pos")
        assert find_proxies(sparse_cache, lead, sites).sort("pos").equals(expected)
        proxy_count += expected.height
    assert proxy_count > 200
