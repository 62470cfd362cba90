"""Annotated VCF output."""

import io

import polars as pl
import pysam
from support.ranked_table import RANKED_TABLE

from varweigh.formats.outputs.vcf import write_vcf
from varweigh.io.atomic_write import write_atomically
from varweigh.io.bgzf import open_bgzf_writer


def test_write_vcf_adds_info_fields_idempotently(read_content, tmp_path):
    parsed = read_content(
        "##fileformat=VCFv4.2\n##contig=<ID=chr1>\n"
        '##INFO=<ID=DP,Number=1,Type=Integer,Description="">\n'
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
        "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tme\n"
        "chr1\t5\t.\tA\t*,G\t.\t.\tDP=3\tGT\t1/2\n"
        "chr1\t7\t.\tA\tT\t.\t.\t.\tGT\t0/0\n"
        "chr1\t9\t.\tCAA\tCA\t.\t.\t.\tGT\t0/1\n"
    )
    variants = pl.Series([None, "1:5:A:G", "1:7:A:T", "1:9:CA:C"])
    links = parsed.rows.select("file", "line", "alt", variant=variants)
    with (
        write_atomically(path := tmp_path / "out.vcf.gz") as file,
        open_bgzf_writer(file) as stream,
    ):
        write_vcf(parsed.path, RANKED_TABLE, links, stream)
    pysam.tabix_index(str(path), preset="vcf")
    with pysam.VariantFile(str(path)) as result:
        first, second, third = result.fetch("chr1")
    assert (first.info["DP"], first.samples["me"]["GT"]) == (3, (1, 2))
    assert first.info["VW_SCORE"] == (None, 2.5)
    assert first.info["VW_STATUS"] == ("refused", "ranked")
    assert first.info["VW_REASON"][1].startswith("a%3Db%3B_c%2C_d")
    assert not second.info
    assert third.info["VW_VARIANT"] == ("1:9:CA:C",)

    reparsed = read_content(path.read_bytes(), "again.vcf.gz")
    links = reparsed.rows.select("file", "line", "alt", variant=variants)
    with open_bgzf_writer(second_output := io.BytesIO()) as stream:
        write_vcf(reparsed.path, RANKED_TABLE, links, stream)
    assert second_output.getvalue() == path.read_bytes()


def test_write_vcf_adds_missing_header(read_content):
    parsed = read_content("chr1 5 . A G\r\n")
    links = parsed.rows.select("file", "line", "alt", variant=pl.lit("1:5:A:G"))
    write_vcf(parsed.path, RANKED_TABLE["input", "variant", "rank"], links, output := io.BytesIO())
    lines = output.getvalue().decode().splitlines()
    assert lines[0] == "##fileformat=VCFv4.2"
    assert lines[-2].startswith("#CHROM\tPOS")
    assert lines[-1] == "chr1\t5\t.\tA\tG\t.\t.\tVW_VARIANT=1:5:A:G;VW_RANK=1"
