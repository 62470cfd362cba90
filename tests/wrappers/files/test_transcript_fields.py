"""Transcript-level `Consequence` fields, from synthetic gene models and annotations."""

import polars as pl
import pytest
from support import synthetic_genome
from support.file_sources import open_file_source, query_records

from varweigh.genomics.normalization import normalize_alleles
from varweigh.schema.identifiers import format_allele_id

BASES = "-" + synthetic_genome.SEQUENCE  # indexed by 1-based position


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return synthetic_genome.write_reference_files(tmp_path_factory.mktemp("reference"))


@pytest.fixture(scope="module")
def genes(files):
    return open_file_source("gene-models", files.genes, files.genome)


def query_edits(source, edits, strand):
    """Return the consequences of each (position, deleted length, inserted bases)."""
    alleles = []
    for pos, length, inserted in edits:
        if strand == "-":
            pos, inserted = 16262 - pos - length, synthetic_genome.reverse_complement(inserted)
        alleles.append(("1", pos - 1, BASES[pos - 1 : pos + length], BASES[pos - 1] + inserted))
    frame = pl.DataFrame(alleles, ["chrom", "pos", "ref", "alt"], orient="row")
    keys = normalize_alleles(frame, source.genome).select(format_allele_id()).to_series()
    records, _ = query_records(source, "Consequence", *keys.unique())
    return [records.filter(key=key) for key in keys]


LOCATIONS = {
    (1022, 1, "A"): ("c.12G>A", "1/3", None),
    (1041, 1, "A"): ("c.30+1G>A", None, "1/2"),
    (1070, 1, "G"): ("c.30+30A>G", None, "1/2"),
    (1200, 1, "C"): ("c.71-1G>C", None, "2/2"),
    (1221, 1, "A"): ("c.*1G>A", "3/3", None),
    (1010, 1, "N"): (f"c.-1{BASES[1010]}>N", "1/3", None),
    (1016, 2, "AT"): ("c.6_7delinsAT", "1/3", None),
    (1023, 1, ""): ("c.15del", "1/3", None),
    (1023, 0, "A"): ("c.15dup", "1/3", None),
    (1020, 0, "GGGTTT"): ("c.9_10insGGGTTT", "1/3", None),
    (1099, 4, ""): ("c.31-2_32del", "2/3", "1/2"),
    (1000, 1, "N"): (None, None, None),
}


@pytest.mark.parametrize("strand", "+-")
def test_hgvs_and_exon_numbers(genes, strand):
    records = query_edits(genes, LOCATIONS, strand)
    locations = [rows.select("hgvs_c", "exon", "intron").row(0) for rows in records]
    assert locations == list(LOCATIONS.values())


def test_indel_consequences_are_independent_of_strand(genes):
    starts = [*range(1008, 1014), *range(1034, 1046), *range(1092, 1104), *range(1214, 1222)]
    edits = [(pos, length, "") for pos in starts for length in (1, 3, 8)]
    edits += [(pos, 0, BASES[pos : pos + length]) for pos in starts for length in (1, 3, 25)]
    columns = ("term", "alternative_term", "hgvs_c", "exon", "intron", "protein_change")
    forward, reverse = (
        [rows.select(columns).sort("term").rows() for rows in query_edits(genes, edits, strand)]
        for strand in "+-"
    )
    assert forward == reverse


@pytest.mark.parametrize("strand", "+-")
def test_nmd_escape_and_fraction_lost(genes, strand):
    # The last junction follows c.70, and the protein has 29 residues.
    expected = {
        (1022, 1, "A"): (False, round(26 / 29, 4)),  # p.Trp4Ter
        (1029, 1, "T"): (True, round(23 / 29, 4)),  # p.Glu7Ter ends 49 bases before the junction
        (1026, 0, "G"): (False, round(24 / 29, 4)),  # p.Arg6AlafsTer2 ends 50 bases before it
        (1017, 1, "T"): (None, None),
    }
    records = query_edits(genes, expected, strand)
    actual = [rows.select("escapes_nmd", "protein_fraction_lost").row(0) for rows in records]
    assert actual == list(expected.values())


@pytest.mark.parametrize(("tag", "mane"), [("MANE_Select", [True, False]), ("CCDS", [None, None])])
def test_untagged_transcript_is_minor(files, tmp_path, tag, mane):
    lines = [
        line for line in synthetic_genome.format_gtf().splitlines() if "ENST90000000001" in line
    ]
    tagged = [f'{line} tag "{tag}";' for line in lines]
    untagged = [line.replace("ENST90000000001", "ENST90000000009") for line in lines]
    path = tmp_path / "genes.gtf"
    path.write_text("\n".join([*tagged, *untagged, ""]))
    source = open_file_source("gene-models", path, files.genome)
    records = query_edits(source, [(1022, 1, "A")], "+")[0].sort("transcript")
    assert records["minor_transcript"].to_list() == [False, True]
    assert records["mane"].to_list() == mane


def query_annotations(tmp_path, header, info):
    path = tmp_path / "annotated.vcf"
    path.write_text(synthetic_genome.format_vcf([("1", 1022, ".", "G", "A", info)], header))
    records, _ = query_records(open_file_source("annotated-vcf", path), "Consequence", "1:1022:G:A")
    return records.sort("transcript")


def test_vep_and_loftee_fields(tmp_path):
    layout = (
        "Allele|Consequence|SYMBOL|Feature|EXON|HGVSc|Protein_position|MANE_SELECT|LoF|LoF_filter"
    )
    header = synthetic_genome.format_info_line("CSQ", ".", "String", f"Format: {layout}")
    entries = (
        "A|stop_gained|ALPHA|T1|1/3|T1.1:c.12G>A|4/30|NM_1.1|HC|",
        "A|stop_gained|ALPHA|T2|2/2|T2.1:c.57G>A|19/20||LC|END_TRUNC",
    )
    records = query_annotations(tmp_path, header, "CSQ=" + ",".join(entries))
    columns = "exon hgvs_c mane minor_transcript escapes_nmd protein_fraction_lost loftee"
    assert records.select(columns.split()).rows() == [
        ("1/3", "c.12G>A", True, False, False, 0.9, "HC"),
        ("2/2", "c.57G>A", False, True, True, 0.1, "LC"),
    ]


def test_snpeff_rank_is_exon_or_intron(tmp_path):
    entries = (
        "A|stop_gained|HIGH|ALPHA|G1|transcript|T1|protein_coding|3/3|c.12G>A|p.Trp4*|22/140|12/93|4/30||",
        "A|intron_variant|MODIFIER|ALPHA|G1|transcript|T2|protein_coding|1/2|c.5+40G>A||||||",
    )
    header = synthetic_genome.format_info_line("ANN", ".", "String")
    records = query_annotations(tmp_path, header, "ANN=" + ",".join(entries))
    columns = "exon intron hgvs_c minor_transcript escapes_nmd protein_fraction_lost"
    assert records.select(columns.split()).rows() == [
        ("3/3", None, "c.12G>A", None, True, 0.9),
        (None, "1/2", "c.5+40G>A", None, None, None),
    ]
