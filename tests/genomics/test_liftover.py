import polars as pl
import pytest
from support import synthetic_genome

from varweigh.errors import ConfigError
from varweigh.io.chain import open_chain
from varweigh.io.fasta import Genome
from varweigh.io.resource import LocalResource

# Source chr1:1-300 maps to 1001 of the synthetic genome, with a gap in both assemblies;
# chr2 maps to the reverse strand of 401-600; chr3 maps to two locations.
CHAINS = """# a comment
chain 9 chr1 5000 + 0 300 chr1 30000 + 1000 1295 1
100\t10\t5
190

chain 8 chr2 5000 + 0 200 chr1 30000 - 29400 29600 2
200

chain 7 chr3 5000 + 0 50 chr1 30000 + 2000 2050 3
50

chain 6 chr3 5000 + 0 50 chr1 30000 + 3000 3050 4
50

chain 5 chrM 16571 + 0 100 chrM 16569 + 2 102 5
100
"""


@pytest.fixture
def liftover(tmp_path):
    (tmp_path / "synthetic.chain").write_text(CHAINS)
    return open_chain(LocalResource(tmp_path / "synthetic.chain"))


def make_alleles(*rows):
    return pl.DataFrame(rows, ["chrom", "pos", "ref", "alt"], orient="row")


def test_lift_alleles_flips_swaps_and_reports_failures(liftover, tmp_path):
    cases = {
        ("1", 11, "A", "C"): ("1", 1011, "A", "C", False, False),
        ("1", 11, "C", "A"): ("1", 1011, "A", "C", False, True),
        ("1", 146, "CT", "C"): None,  # at 1141, which reads GT
        ("1", 146, "GT", "G"): ("1", 1141, "GT", "G", False, False),
        ("2", 101, "A", "G"): ("1", 500, "T", "C", True, False),
        ("2", 88, "CTG", "C"): ("1", 500, "TCA", "T", True, False),
        ("MT", 73, "A", "G"): ("MT", 73, "A", "G", False, False),
        ("1", 105, "A", "C"): None,
        ("1", 100, "AC", "A"): None,
        ("3", 10, "A", "C"): None,
    }
    lifted = liftover.lift_alleles(
        make_alleles(*cases),
        Genome(LocalResource(synthetic_genome.write_reference_files(tmp_path).genome)),
    )
    expected = [new or (*old, False, False) for old, new in cases.items()]
    assert lifted.drop("failure").rows() == expected
    assert lifted["failure"].drop_nulls().to_list() == [
        "the other assembly has GT there, which is neither allele",
        "it is not in the chain file",
        "part of it is missing from the other assembly",
        "it is split between places in the other assembly",
    ]


def test_lift_alleles_requires_genome_for_reverse_strand_indel(liftover):
    lifted = liftover.lift_alleles(make_alleles(("2", 88, "CTG", "C"), ("2", 101, "A", "G")))
    assert lifted["failure"].to_list() == ["the indel changes strand, which needs a genome", None]


def test_lift_regions_requires_one_covering_chain(liftover):
    regions = [("1", 51, 200), ("2", 1, 10), ("1", 250, 900), ("3", 1, 50)]
    lifted = liftover.lift_regions(pl.DataFrame(regions, ["chrom", "start", "end"], orient="row"))
    assert lifted.rows()[:2] == [("1", 1051, 1195, False, None), ("1", 591, 600, True, None)]
    assert lifted["failure"].is_null().to_list() == [True, True, False, False]


@pytest.mark.parametrize("text", ["", "chrom\tpos\n1\t2\n", "chain 1 chr1\n100\n"])
def test_open_chain_rejects_invalid_file(tmp_path, text):
    (tmp_path / "x").write_text(text)
    with pytest.raises(ConfigError, match="not a UCSC chain file"):
        open_chain(LocalResource(tmp_path / "x")).lift_alleles(make_alleles(("1", 1, "A", "C")))


def test_lift_alleles_round_trips_with_ucsc_chains(shared):
    directory = shared / "data/reference/grch37-chr22-20m"
    alleles = make_alleles(("22", 20443002, "T", "C"), ("22", 20241019, "A", "G"))
    to_grch37 = open_chain(LocalResource(directory / "hg38ToHg19.over.chain.gz"))
    lifted = to_grch37.lift_alleles(alleles, Genome(LocalResource(directory / "genome.fa.gz")))
    assert lifted["pos"].to_list() == [20797289, 20228542]
    round_trip = open_chain(LocalResource(directory / "hg19ToHg38.over.chain.gz")).lift_alleles(
        lifted
    )
    assert round_trip.select(alleles.columns).equals(alleles)
