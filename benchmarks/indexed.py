"""One variant against a multi-gigabyte indexed `sites` file: the time, and the bytes read.

    python benchmarks/indexed.py [--rows 20000000]

The file is synthetic, in dbSNP's layout, and bgzipped without compression so that it is quick
to make. Each request opens the file anew, after the imports. Bytes are Linux's count for the
process. The answers must be tabix's. Needs 3 GB of disk, bgzip and tabix.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from processes import format_vcf_rows

import varweigh

SPACING = 40
INFO = "AF={};RS={};dbSNPBuildID=151;SSR=0;GENEINFO=ABC1:1234;VC=SNV;INT;GNO;NOTE=" + "x" * 20


def write_sites(path, rows):
    rows_per_contig, random = rows // 22, np.random.default_rng(1)
    numbers = random.permutation(22 * rows_per_contig).reshape(22, rows_per_contig) + 1
    with path.open("wb") as file:
        bgzip = subprocess.Popen(["bgzip", "-l", "0"], stdin=subprocess.PIPE, stdout=file)
        bgzip.stdin.write(b"##fileformat=VCFv4.2\n")
        for chrom, number in enumerate(numbers, start=1):
            sites = pl.DataFrame(
                {"number": number, "frequency": random.random(rows_per_contig).round(4)}
            )
            sites = sites.with_columns(
                chrom=chrom,
                pos=SPACING * (1 + np.arange(rows_per_contig)),
                ref=pl.lit("A"),
                alt=pl.lit("G"),
            )
            lines = format_vcf_rows(
                sites, pl.format("rs{}", "number"), pl.format(INFO, "frequency", "number")
            )
            bgzip.stdin.write(lines.write_csv(separator="\t", include_header=chrom == 1).encode())
        bgzip.communicate()
    subprocess.run(["tabix", "-p", "vcf", path], check=True)


def fetch_with_tabix(path, chrom, pos):
    line = subprocess.check_output(["tabix", path, f"{chrom}:{pos}-{pos}"], text=True).split("\t")
    return f"{chrom}:{pos}:A:G", line[2], float(line[7].split(";")[0].removeprefix("AF="))


def get_bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=20_000_000)
    rows = parser.parse_args().rows
    varweigh.rank("rs874100", example=True)  # so that imports are not counted
    with tempfile.TemporaryDirectory() as directory:
        write_sites(path := Path(directory, "sites.vcf.gz"), rows)
        print(f"{rows:,} rows, {(size := path.stat().st_size) / 1e9:.2f} GB")
        sources = {"sites": {"kind": "sites", "path": path}}
        config = {"assembly": "GRCh37", "sources": sources, "cache": {"folder": directory}}
        for chrom, name in enumerate(("allele", "rsID, first time", "another rsID"), start=7):
            expected = fetch_with_tabix(path, chrom, SPACING * (rows // 50))
            start, before = time.perf_counter(), get_bytes_read()
            table = varweigh.rank(expected[name != "allele"], config=config).table
            seconds, read = time.perf_counter() - start, get_bytes_read() - before
            assert table.select("variant", "rsid", "frequency").rows() == [expected]
            print(f"{name:17} {seconds:6.2f} s  {read / 1e6:8,.1f} MB read  {read / size:.2%}")
        cache_bytes = sum(file.stat().st_size for file in Path(directory).rglob("files/**/*"))
        print(f"{cache_bytes / 1e6:,.0f} MB kept in the cache")


if __name__ == "__main__":
    main()
