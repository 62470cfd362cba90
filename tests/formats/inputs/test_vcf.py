import gzip

import polars as pl
import pysam
import pytest

from varweigh.errors import InputError
from varweigh.formats.inputs.dispatch import read_inputs, read_stream
from varweigh.io import vcf

COLUMNS = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO"
BODY = "chr22\t200\trs1;x\tg\tC,T\t.\tPASS\t.\nchr22\t100\t55\tGA\tG\t.\t.\t.\n"


def add_header(body, *meta, samples=""):
    return "\n".join(["##fileformat=VCFv4.2", *meta, COLUMNS + samples, body])


PLAIN = add_header(BODY, "##contig=<ID=chr22>")
ALLELES = [("22", 200, "G", "C", "rs1"), ("22", 200, "G", "T", "rs1"), ("22", 100, "GA", "G", None)]


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        gzip.compress(PLAIN.encode()),
        BODY,
        PLAIN.replace("\t", "  "),
        PLAIN.replace("#C", "C"),
    ],
    ids=["plain", "gzipped", "headerless", "spaces", "no hash"],
)
def test_vcf_format_variations_parse_identically(read_content, content):
    parsed = read_content(content)
    assert parsed.rows["chrom", "pos", "ref", "alt", "rsid"].rows() == ALLELES
    assert parsed.is_vcf
    assert parsed.layout == "other"


def test_bcf_is_read_from_file_and_stream(tmp_path):
    (tmp_path / "a.vcf").write_text(PLAIN)
    path = tmp_path / "a.bcf"
    with (
        pysam.VariantFile(str(tmp_path / "a.vcf")) as text,
        pysam.VariantFile(str(path), "wb", header=text.header) as binary,
    ):
        for record in text:
            binary.write(record)
    with path.open("rb") as stream:
        for parsed in (*read_inputs([path]), read_stream(stream, "upload")):
            assert parsed.rows["chrom", "pos", "ref", "alt", "rsid"].rows() == ALLELES


def test_non_sequence_alleles_are_refused(read_content):
    body = "1\t5\t.\tG\tC,*,<NON_REF>,<DEL>,G]2:9],R\n1\t6\t.\tT\t.\n1\tx\t.\tT\tA\n1\t7\n"
    rows = read_content(add_header(body)).rows
    assert rows["kind"].to_list() == ["allele", *["refused"] * 8]
    expected_reasons = [
        "a deletion",
        "unobserved",
        "symbolic",
        "breakend",
        "'R'",
        "no ALT",
        "number",
        "lacks",
    ]
    assert all(
        expected in reason
        for expected, reason in zip(expected_reasons, rows["reason"][1:], strict=True)
    )


@pytest.mark.parametrize(
    ("meta", "assembly"),
    [
        (["##contig=<ID=chr22,length=51304566>", "##reference=GRCh38"], "GRCh37"),
        (["##contig=<ID=22,assembly=b37>"], "GRCh37"),
        (["##reference=file:///hg19/Homo_sapiens_assembly38.fasta"], "GRCh38"),
        (['##SnpEffCmd="SnpEff GRCh37.75 calls/a.vcf"'], "GRCh37"),
        (["##reference=genome.fa", "##command=lift hg19"], None),
    ],
)
def test_assembly_is_detected_from_header(read_content, meta, assembly):
    assert read_content(add_header(BODY, *meta)).assembly == assembly


@pytest.mark.parametrize("meta", ["##reference=hg18.fa", "##contig=<ID=1,length=247249719>"])
def test_unsupported_assembly_raises(read_content, meta):
    with pytest.raises(InputError, match="is on NCBI36"):
        read_content(add_header(BODY, meta))


def test_hg19_chrm_is_refused(read_content):
    parsed = read_content(add_header("chrM\t5\t.\tA\tG\n", "##contig=<ID=chrM,length=16571>"))
    assert "rCRS" in parsed.rows["reason"][0]


def test_genotypes_and_filters_are_detected(read_content):
    record = "1\t5\t.\tA\tG\t9\tLowQual\tANN=G|x\tGT\t0/1\n"
    for parsed in (read_content(record), read_content(add_header(record, samples="\tFORMAT\tS"))):
        assert parsed.layout == "other"
        assert parsed.rows["kind", "filter"].row(0) == ("allele", "LowQual")


def test_gwas_vcf_parses_selected_study(read_content):
    body = "1\t5\t.\tA\tG,T\t.\t.\t.\tES:LP\t0.1,-0.2:9,400\t1,1:1,2\n"
    body += "1\t6\t.\tA\tC\t.\t.\t.\tLP\t1\t3\n"
    text = add_header(body, samples="\tFORMAT\tone\ttwo")
    parsed = read_content(text)
    assert parsed.layout == "statistics"
    assert parsed.rows["effect_allele", "beta", "neg_log_p"].rows() == [
        ("G", 0.1, 9),
        ("T", -0.2, 400),
        ("C", None, 1),
    ]
    other = read_content(text, columns={"study": "two"}, max_p=0.01)
    assert (other.rows["neg_log_p"].to_list(), other.above_max_p_count) == ([2, 3], 1)


def test_info_values_are_split_per_allele():
    header = vcf.Header(
        ('##INFO=<ID=R,Number=R,Description="a, Number=1">', "##INFO=<ID=L,Number=.>")
    )
    lines = [
        "1\t5\t.\tA\tG,T\t.\t.\tMAF=9;AF=0.1,.;R=a,b,c;L=x%3By,z;DB",
        "1\t6\t.\tA\tG,T\t.\t.\tAF=1",
    ]
    values = [
        vcf.extract_info("AF", header),
        vcf.extract_info("R", header),
        vcf.unescape_value(vcf.extract_info("L", header)),
    ]
    rows = (
        vcf.split_alleles(vcf.parse_records(pl.Series(lines)))
        .select(*values, vcf.has_flag("DB"))
        .collect()
    )
    assert rows.rows() == [
        ("0.1", "b", "x;y,z", True),
        (None, "c", "x;y,z", True),
        *[(None, None, None, False)] * 2,
    ]
