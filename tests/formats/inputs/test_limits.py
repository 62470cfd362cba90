import gzip
import io
import random

import pysam
import pytest
import xlsxwriter

from varweigh.errors import InputError, LimitError, VarweighError
from varweigh.formats.inputs.dispatch import read_inputs, read_stream
from varweigh.io import text
from varweigh.schema.inputs import INPUT_COLUMNS


def test_line_length_limit(read_content):
    with pytest.raises(LimitError, match="line 2, is longer"):
        read_content(gzip.compress(b"rs1\n") + gzip.compress(b"A" * 2**20) * 70)


def test_decompressed_size_limit(read_content):
    with pytest.raises(LimitError, match="once decompressed"):
        read_content(gzip.compress(b"\n" * 2**21), max_bytes=2**20)


def test_row_count_limit(read_content):
    with pytest.raises(LimitError, match="limit of 2 variants"):
        read_content("rs1\nrs2\nrs3\n", max_rows=2)


def test_header_size_limit(read_content):
    with pytest.raises(LimitError, match="The header of"):
        read_content("##fileformat=VCFv4.2\n" + "##\n" * 1_000_000)


@pytest.mark.parametrize(
    "start", ["##fileformat=VCF\n1\t5\t.\tA\t", "1:5:A:", "chr pos ref alt\n1 5 A "]
)
def test_alt_count_limit(read_content, start):
    rows = read_content(start + "C," * 1000 + "G\n" + start.splitlines()[-1] + "T\n").rows
    assert rows["kind"].to_list() == ["refused", "allele"]
    assert "limit of 1,000 ALT" in rows["reason"][0]


def test_column_count_limit(read_content):
    with pytest.raises(LimitError, match="20,001 columns, over the limit of 20,000"):
        read_content("SNP\tP" + "\tx" * 20_000 + "\nrs1\t1\n")


def test_worksheet_extent_limit(read_content):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "rs1")
        sheet.write("XFD1048576", "rs2")
    with pytest.raises(LimitError, match="spans over"):
        read_content(buffer.getvalue())


def test_truncated_compressed_file_raises(read_content, tmp_path):
    with pytest.raises(InputError, match="is truncated"):
        read_content(gzip.compress(b"rs1\n" * 99)[:-9])
    with pysam.BGZFile(str(tmp_path / "complete"), "wb") as blocks:
        blocks.write(b"rs1\n")
    with pytest.raises(InputError, match="EOF marker"):
        read_content((tmp_path / "complete").read_bytes()[:-28])


FUZZ_SAMPLES = [
    "rs12\n22:100:A:G\nNC_000022.10:g.5_6insA\nNC_000022.10:9:2:\nAPP, BRCA1\n1:5-9\n1 5 5 A/- +\n",
    "##fileformat=VCFv4.2\n##contig=<ID=1,length=249250621>\n"
    "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ts\n"
    "1\t5\trs1\tA\tG,T\t.\tq\tAF=1\tES:SE:LP\t1,2:1,1:3,inf\n1\t6\t.\tA\t<DEL>\t.\t.\t.\tLP\t1\n",
    "SNP,CHR,BP,A1,A2,strand,OR,SE,P,TEST,build\nrs1,1,5,A,G,-,1.2,0.1,0.5,ADD,37\n"
    '"x\ny",X,6,I,D,+,0,1,1e-400,ADD,36\n',
    "#CHROM POS END ID REF ALT A1 BETA LOG10P\n1 5 5 1:5:A:G A G,T G 0.5 3\n1 6 6 . - C C 1 NA\n",
    "SNPS\tSTRONGEST SNP-RISK ALLELE\tMERGED\tSNP_ID_CURRENT\tP-VALUE\n"
    "rs1, rs2\trs1-A\t1\t9\t1E-9\n",
    "track x\nchr1\t5\t9\nchr1\t7\t20\tname\n",
]
FUZZ_TOKENS = [
    *"\t\n,;|\"'#:-.0 9<>{}[(\\\ré٣²",
    "NA",
    "1e999",
    "9" * 25,
    "rs",
    "SNP",
    "gene",
    "pos",
    "\ufeff",
]


def mutate_bytes(content, rng):
    for _ in range(rng.randint(1, 5)):
        offset = rng.randrange(len(content) + 1)
        replacement = rng.choice([b"", rng.randbytes(1), *[rng.choice(FUZZ_TOKENS).encode()] * 4])
        content = content[:offset] + replacement + content[offset + rng.choice([0, 0, 1, 3, 12]) :]
    return content


def build_workbook():
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        book.add_worksheet().write_column(0, 0, ["SNP", "rs1"])
    return buffer.getvalue()


def check_mutated_input(content, seed):
    """Assert that a mutated `content` raises `VarweighError` or gives valid rows."""
    rng = random.Random(seed)
    stream = io.BytesIO(mutate_bytes(content, rng))
    try:
        rows = read_stream(stream, "fuzz", max_p=rng.choice([None, 0.01])).rows
    except VarweighError as error:
        assert "fuzz" in str(error)
        return
    assert rows.schema == INPUT_COLUMNS
    assert not any(rows[name].has_nulls() for name in ("input", "line", "kind"))
    assert not rows.filter(kind="refused")["reason"].has_nulls()


@pytest.mark.parametrize("sample", range(len(FUZZ_SAMPLES) + 2))
def test_fuzzed_files_raise_only_varweigh_errors(sample):
    samples = [
        *map(str.encode, FUZZ_SAMPLES),
        gzip.compress(FUZZ_SAMPLES[1].encode(), mtime=0),
        build_workbook(),
    ]
    for seed in range(12):
        check_mutated_input(samples[sample], seed)


def test_fuzzed_arguments_each_yield_a_row():
    rng = random.Random(1)
    forms = FUZZ_SAMPLES[0].encode().splitlines() * 300
    texts = [mutate_bytes(form, rng).decode(errors="surrogateescape") + "  " * 3 for form in forms]
    [parsed] = read_inputs(texts, allow_files=False)
    assert set(parsed.rows["line"]) == set(range(1, len(texts) + 1))


@pytest.mark.parametrize("sample", FUZZ_SAMPLES[1:4])
def test_rows_are_independent_of_block_size(read_content, monkeypatch, sample):
    content = sample + sample.splitlines(keepends=True)[-1] * 3 if '"' not in sample else sample * 3
    expected = read_content(content).rows
    monkeypatch.setattr(text, "BLOCK_SIZE", 67)
    assert read_content(content).rows.equals(expected)
