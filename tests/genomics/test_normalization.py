import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import synthetic_genome

from varweigh.genomics.normalization import (
    convert_edits_to_alleles,
    left_align_edit,
    normalize_alleles,
    trim_allele,
    trim_alleles,
)
from varweigh.io.fasta import Genome
from varweigh.io.resource import LocalResource

ALLELE = {"chrom": pl.String, "pos": pl.Int64, "ref": pl.String, "alt": pl.String}
REPETITIVE = "AACACAC" + "A" * 90 + "GT" * 20 + "CAGCAGCAGT"


def make_alleles(*rows):
    return pl.DataFrame(rows, ALLELE, orient="row")


@pytest.fixture(scope="module")
def genome(tmp_path_factory):
    path = tmp_path_factory.mktemp("genome") / "genome.fa"
    path.write_text(
        f">chr1 description\n{synthetic_genome.SEQUENCE.lower()}\n>2\n{REPETITIVE}\n>3\nNNAAAR\n"
    )
    return Genome(LocalResource(path))


def test_normalize_alleles_unifies_indel_representations(genome):
    representations = [
        (500, "TCA", "T"),
        (510, "ACA", "A"),
        (505, "CACAC", "CAC"),
        (511, "CAG", "G"),
    ]
    rows = make_alleles(*(("1", *row) for row in representations)).with_row_index()
    assert normalize_alleles(rows, genome).rows() == [
        (i, "1", 500, "TCA", "T", None) for i in range(4)
    ]


def test_normalize_alleles_skips_mismatched_and_symbolic_rows(genome):
    rows = [("1", 510, "GCA", "G"), ("1", 500, "T", "<DEL>"), ("1", 500, "TC", "TC")]
    rows += [("1", 500, "T", "*"), (None, None, None, None)]
    normalized = normalize_alleles(make_alleles(*rows), genome)
    assert normalized.drop("genome_ref").rows() == rows
    assert normalized["genome_ref"].to_list() == ["ACA", None, None, None, None]


def test_normalize_alleles_trims_without_shifting_into_unknown_bases(genome):
    normalized = normalize_alleles(
        make_alleles(("3", 4, "AA", "A"), ("9", 10, "GCAT", "GTAT")), genome
    )
    assert normalized.rows() == [("3", 3, "AA", "A", None), ("9", 11, "C", "T", None)]


def normalize_naively(pos, ref, alt):
    """Normalize one base at a time, as in Tan, Abecasis and Kang (2015)."""
    while ref[-1] == alt[-1] and (pos > 1 or min(len(ref), len(alt)) > 1):
        ref, alt = ref[:-1], alt[:-1]
        if not (ref and alt):
            pos -= 1
            ref, alt = REPETITIVE[pos - 1] + ref, REPETITIVE[pos - 1] + alt
    while ref[0] == alt[0] and min(len(ref), len(alt)) > 1:
        pos, ref, alt = pos + 1, ref[1:], alt[1:]
    return "2", pos, ref, alt, None


ALLELE_CASES = st.lists(
    st.tuples(st.integers(1, len(REPETITIVE)), st.integers(1, 9), st.text("ACGT", min_size=1)),
    max_size=30,
)


def build_rows(cases):
    """Return `pos ref alt` for each case, and for deletions and duplications of its REF."""
    rows = [(pos, REPETITIVE[pos - 1 : pos - 1 + length], alt) for pos, length, alt in cases]
    rows += [(pos, ref, alt) for pos, ref, _ in rows for alt in (ref[0], ref + ref[1:], ref[-1])]
    return [row for row in rows if row[1] != row[2]]


@given(ALLELE_CASES)
def test_normalize_alleles_matches_reference_algorithm(genome, cases):
    rows = build_rows(cases)
    normalized = normalize_alleles(make_alleles(*(("2", *row) for row in rows)), genome)
    assert normalized.rows() == [normalize_naively(*row) for row in rows]


@given(ALLELE_CASES)
def test_trim_allele_matches_column_form(cases):
    rows = build_rows(cases)
    trimmed = trim_alleles(make_alleles(*(("2", *row) for row in rows)), min_length=0)
    assert trimmed.drop("chrom").rows() == [trim_allele(*row) for row in rows]


@given(ALLELE_CASES)
def test_left_align_edit_matches_column_form(genome, cases):
    rows = build_rows(cases)
    normalized = normalize_alleles(make_alleles(*(("2", *row) for row in rows)), genome)
    get_base = dict(enumerate(REPETITIVE, start=1)).get
    for row, expected in zip(rows, normalized.select("pos", "ref", "alt").rows(), strict=True):
        # Only the column form can anchor an indel on its right, at the start of a contig.
        if expected[0] > 1:
            assert left_align_edit(*trim_allele(*row), get_base) == expected


def test_left_align_edit_respects_max_shift_and_unknown_bases():
    assert left_align_edit(100, "A", "", lambda pos: "A", max_shift=10) == (89, "AA", "A")
    assert left_align_edit(100, "A", "", {99: "A"}.get) is None


def test_normalize_alleles_trims_without_genome():
    rows = make_alleles(("1", 10, "TGCGGCG", "TG"), ("1", 10, "AAC", "AAG"), ("1", 10, "A", "C"))
    trimmed = [("1", 10, "TGCGGC", "T"), ("1", 12, "C", "G"), ("1", 10, "A", "C")]
    assert trim_alleles(rows).rows() == trimmed
    assert normalize_alleles(rows, None).rows() == [(*row, None) for row in trimmed]


@pytest.mark.parametrize(
    ("edit", "expected", "expected_without_genome"),
    [
        (("1", 511, 512, None, ""), (500, "TCA", "T", None), (None, None)),
        (("1", 511, 512, None, "="), (500, "T", "TCA", None), (None, None)),
        (("1", 514, 513, "", "TT"), (513, "G", "GTT", None), (None, None)),
        (("1", 500, 501, None, "GG"), (500, "TC", "GG", None), (None, None)),
        (("1", 500, 500, "T", "G"), (500, "T", "G", None), ("T", "G")),
        (("1", 501, 502, "GG", ""), (500, "TGG", "T", "TCA"), (None, None)),
        (("2", 1, 2, None, ""), (1, "AAC", "C", None), (None, None)),
    ],
)
def test_convert_edits_to_alleles_adds_anchor(genome, edit, expected, expected_without_genome):
    schema = {"chrom": str, "pos": int, "end": int, "ref": str, "alt": str}
    edits = pl.DataFrame([edit], schema, orient="row")
    assert (
        normalize_alleles(convert_edits_to_alleles(edits, genome), genome)
        .drop("chrom", "end")
        .row(0)
        == expected
    )
    assert (
        convert_edits_to_alleles(edits, None).select("ref", "alt").row(0) == expected_without_genome
    )


def test_normalize_alleles_unifies_chr22_indel(shared):
    genome = Genome(LocalResource(shared / "data/reference/grch37-chr22-20m/genome.fa.gz"))
    rows = make_alleles(
        ("22", 20004216, "TGCGGC", "T"),
        ("22", 20004221, "CGCGGC", "C"),
        ("22", 20004216, "TGCGGCG", "TG"),
    )
    edit = make_alleles(("22", 20004226, None, "")).with_columns(end=20004230)
    rows = pl.concat([rows, convert_edits_to_alleles(edit, genome).drop("end")])
    assert set(normalize_alleles(rows, genome).rows()) == {("22", 20004216, "TGCGGC", "T", None)}
    assert genome.assembly == "GRCh37"
