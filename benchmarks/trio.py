"""Rank a synthetic trio of five million alleles; then save the run, and explain an allele.

    python benchmarks/trio.py WORKLOAD DIRECTORY [--contigs 4 22] [--only CASE ...]

WORKLOAD is the `660-tiles` directory that genome.py writes. Each size takes that many of its 22
contigs, at the same density. The inputs are written to DIRECTORY, or reused if they are there.
The compiled stores are those of the user's cache, so the first run also fills them.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
import pysam
from genome_workload import BASES, VCF_COLUMNS, VCF_HEADER
from processes import VARWEIGH, format_vcf_rows, measure_command

from varweigh.io.bgzf import open_bgzf_writer

ALLELES_PER_CONTIG = 227_273
SAMPLES = ("CHILD", "FATHER", "MOTHER")
PEDIGREE = "F CHILD FATHER MOTHER 1 2\nF FATHER 0 0 1 1\nF MOTHER 0 0 2 1\n"
MEAN_DEPTH, FILTERED_FRACTION, MISSING_FRACTION = 30, 0.03, 0.005
CASES = ("table", "explain", "save", "explain-saved")


def generate_alleles(workload, chrom, random):
    """Return every known allele of `chrom`, and novel SNVs up to `ALLELES_PER_CONTIG`."""
    with pysam.TabixFile(str(workload / "known.vcf.gz")) as file:
        fields = pl.Series(list(file.fetch(chrom))).str.splitn("\t", len(VCF_COLUMNS))
    known = fields.struct.rename_fields(VCF_COLUMNS).struct.unnest().cast({"pos": pl.Int64})
    with pysam.FastaFile(str(workload / "genome.fa.gz")) as genome:
        bases = np.frombuffer(genome.fetch(chrom).encode(), np.uint8)
    is_free = bases != ord("N")
    is_free[known["pos"].to_numpy() - 1] = False
    offsets = random.choice(np.flatnonzero(is_free), ALLELES_PER_CONTIG - known.height, False)
    codes, letters = BASES.searchsorted(bases[offsets]), pl.Series(list("ACGT"))
    alts = letters[(codes + random.integers(1, 4, len(codes))) % 4]
    novel = pl.DataFrame(
        {"chrom": chrom, "pos": offsets + 1, "id": ".", "ref": letters[codes], "alt": alts}
    )
    return pl.concat([known.select(novel.columns), novel]).sort("pos", "alt")


def generate_calls(count, random):
    """Return the GT:AD:DP:GQ cells of each sample. At least one parent carries each allele."""
    haplotypes = random.random((count, 4)) < random.beta(0.5, 1.5, (count, 1))
    rows = np.arange(count)
    haplotypes[rows, random.integers(4, size=count)] = True
    child = sum(haplotypes[rows, start + random.integers(2, size=count)] * 1 for start in (0, 2))
    parents = haplotypes[:, :2].sum(axis=1), haplotypes[:, 2:].sum(axis=1)
    cells = {}
    for sample, copies in zip(SAMPLES, (child, *parents), strict=True):
        depths = random.poisson(MEAN_DEPTH, count)
        alt_depths = random.binomial(depths, np.array([0.002, 0.5, 0.998])[copies])
        genotypes = pl.Series(["0/0", "0/1", "1/1", "./."])[
            np.where(random.random(count) < MISSING_FRACTION, 3, copies)
        ]
        qualities = np.minimum(random.poisson(3 * depths), 99)
        values = map(pl.Series, (depths - alt_depths, alt_depths, depths, qualities))
        cells[sample] = pl.format("{}:{},{}:{}:{}", *map(pl.lit, (genotypes, *values)))
    return cells


def write_trio(workload, directory, contig_count):
    """Return the paths of an indexed VCF and its PED file, which are written on first use."""
    path, ped_path = directory / f"trio-{contig_count}.vcf.gz", directory / "trio.ped"
    directory.mkdir(parents=True, exist_ok=True)
    ped_path.write_text(PEDIGREE)
    if path.with_suffix(".gz.tbi").exists():
        return path, ped_path
    with path.open("wb") as file, open_bgzf_writer(file) as stream:
        stream.write(("\t".join([VCF_HEADER.rstrip(), "FORMAT", *SAMPLES]) + "\n").encode())
        for number in range(1, contig_count + 1):
            random = np.random.default_rng(number)
            alleles = generate_alleles(workload, str(number), random)
            calls = generate_calls(alleles.height, random)
            rows = format_vcf_rows(alleles, id="id", FORMAT=pl.lit("GT:AD:DP:GQ"), **calls)
            has_failed = random.random(rows.height) < FILTERED_FRACTION
            rows = rows.with_columns(FILTER=pl.Series(["PASS", "LowQual"])[has_failed * 1])
            stream.write(rows.write_csv(separator="\t", include_header=False).encode())
    pysam.tabix_index(str(path), preset="vcf")
    return path, ped_path


def run_size(workload, directory, contig_count, cases):
    path, ped_path = write_trio(workload, directory, contig_count)
    options = ["--config", workload / "standard.toml", "--ped", ped_path]
    table_path, run_path = (
        directory / f"trio-{contig_count}.{suffix}" for suffix in ("tsv", "run")
    )
    allele_count = contig_count * ALLELES_PER_CONTIG
    print(f"{allele_count:,} alleles")
    for case in cases:
        if case.startswith("explain"):
            top = pl.read_csv(table_path, separator="\t", n_rows=1)["variant"].item()
            source = ["--in", path, *options] if case == "explain" else ["--from", run_path]
            arguments = ["explain", top, *source]
        else:
            arguments = ["rank", path, *options, "--output", table_path]
            arguments += ["--save", run_path] if case == "save" else []
        usage = measure_command([*VARWEIGH, *arguments], directory / f"{case}.txt")
        print(f"  {case}: {usage}, {usage.cpu / allele_count * 1e6:.1f} s of CPU per million")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--contigs", type=int, nargs="+", default=[4, 22])
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    arguments = parser.parse_args()
    for contig_count in arguments.contigs:
        run_size(arguments.workload, arguments.directory, contig_count, arguments.only)


if __name__ == "__main__":
    main()
