import gzip
import pickle
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pysam
import pytest
from support import synthetic_genome

from varweigh.errors import ConfigError, SourceError
from varweigh.io.fasta import Genome
from varweigh.io.resource import LocalResource


@pytest.fixture(scope="module")
def genome(tmp_path_factory):
    path = tmp_path_factory.mktemp("genome") / "genome.fa"
    path.write_text(f">chr1 description\n{synthetic_genome.SEQUENCE.lower()}\n>2\nAC\n>3\nNNAAAR\n")
    return Genome(LocalResource(path))


def test_fetch_reference_bases_accepts_contig_aliases(genome):
    alleles = [("1", 1011, "NNN"), ("NC_000001.10", 500, "N"), ("chr1", 29500, "A"), ("9", 1, "A")]
    alleles += [("1", 40000, "A"), ("3", 6, "A"), (None, None, None), ("1", 10**15, "A")]
    bases = genome.fetch_reference_bases(
        pl.DataFrame(alleles, ["chrom", "pos", "ref"], orient="row")
    )
    assert bases.to_list() == ["ATG", "T", *[None] * 6]
    assert genome.covers("chr2") and not genome.covers("X")
    assert genome.assembly is None


def test_genome_excludes_hg19_mitochondrion(tmp_path):
    (tmp_path / "hg19.fa").write_text(">chrM\n" + "A" * 16571 + "\n")
    assert not Genome(LocalResource(tmp_path / "hg19.fa")).covers("MT")


def test_genome_is_thread_safe_and_writes_no_sibling_files(tmp_path):
    files = synthetic_genome.write_reference_files(tmp_path)
    pysam.tabix_compress(str(files.genome), str(compressed := tmp_path / "genome.fa.gz"))
    before = set(tmp_path.iterdir())
    genome = pickle.loads(pickle.dumps(Genome(LocalResource(compressed))))
    starts = range(1, 28000, 97)
    with ThreadPoolExecutor(4) as pool:
        bases = list(pool.map(lambda start: genome.fetch("1", start, start + 49).decode(), starts))
    assert bases == [synthetic_genome.SEQUENCE[start - 1 : start + 49] for start in starts]
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize("cache_is_usable", [True, False])
def test_genome_caches_index_of_large_file(tmp_path, monkeypatch, cache_is_usable):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache := tmp_path / "cache"))
    if not cache_is_usable:
        cache.write_text("not a directory")
    (path := tmp_path / "large.fa").write_text(">1\n" + "ACGT" * 2**21 + "\n")
    assert [Genome(LocalResource(path)).fetch("1", 2, 4) for _ in range(2)] == [b"CGT"] * 2
    assert len(list(tmp_path.rglob("*.fai"))) == cache_is_usable


@pytest.mark.parametrize("content", [gzip.compress(b">1\nACGT\n"), b"chrom\tpos\n"])
def test_genome_rejects_invalid_fasta(tmp_path, content):
    (tmp_path / "genome.fa.gz").write_bytes(content)
    with pytest.raises(ConfigError, match="bgzip"):
        Genome(LocalResource(tmp_path / "genome.fa.gz")).covers("1")


def test_genome_rejects_stale_index(tmp_path):
    (tmp_path / "g.fa").write_text(">1\nACGT\n")
    (tmp_path / "g.fa.fai").write_text("1\t100\t3\t100\t101\n")
    with pytest.raises(SourceError, match="samtools faidx"):
        Genome(LocalResource(tmp_path / "g.fa")).fetch("1", 50, 60)
