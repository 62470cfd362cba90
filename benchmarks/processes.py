"""Process timing, and the synthetic inputs that several benchmarks share."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pysam

VARWEIGH = [Path(sys.executable).with_name("varweigh")]
SLICE_START, SLICE_END = 20_000_000, 21_000_000
DOT = pl.lit(".")


class ResourceUsage(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s ({self.cpu:.2f} s of CPU), {self.megabytes:,.0f} MB"


def measure_command(command, output=os.devnull, repeats=1):
    return summarize_usage([_run_command(command, Path(output)) for _ in range(repeats)])


def summarize_usage(usages):
    """Return the median wall and CPU seconds, and the maximum resident memory in MB."""
    seconds, cpu, megabytes = zip(*usages, strict=True)
    return ResourceUsage(np.median(seconds), np.median(cpu), max(megabytes))


def _run_command(command, output):
    # An installed package has its bytecode, so let a checkout keep it too.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    # GNU time, since a child of this process would start with this process's peak.
    arguments = ["/usr/bin/time", "-f", "\n%U %S %M", *map(str, command)]
    with output.open("wb") as stream:
        start = time.perf_counter()
        process = subprocess.run(
            arguments, stdout=stream, stderr=subprocess.PIPE, text=True, env=environment
        )
        seconds = time.perf_counter() - start
    if process.returncode:
        sys.exit(f"{' '.join(arguments[3:])} failed:\n{process.stderr[-2000:]}")
    user, system, kilobytes = map(float, process.stderr.split()[-3:])
    return ResourceUsage(seconds, user + system, kilobytes / 1024)


def generate_snvs(slice_directory, count, seed=1):
    """Return `count` distinct, sorted synthetic SNVs (1-based) on the chromosome 22 slice."""
    with pysam.FastaFile(str(slice_directory / "genome.fa.gz")) as genome:
        bases = np.array(list(genome.fetch("22", SLICE_START, SLICE_END).upper()))
    valid_offsets, alphabet = np.flatnonzero(bases != "N"), np.array(list("ACGT"))
    indexes = np.sort(
        np.random.default_rng(seed).choice(3 * len(valid_offsets), count, replace=False)
    )
    offsets = valid_offsets[indexes // 3]
    alts = alphabet[(np.searchsorted(alphabet, bases[offsets]) + 1 + indexes % 3) % 4]
    return pl.DataFrame(
        {"chrom": "22", "pos": offsets + SLICE_START + 1, "ref": bases[offsets], "alt": alts}
    )


def format_vcf_rows(alleles, id=DOT, info=DOT, **samples):
    fixed = {"POS": "pos", "ID": id, "REF": "ref", "ALT": "alt", "QUAL": DOT, "FILTER": DOT}
    return alleles.select(pl.col("chrom").alias("#CHROM"), **fixed, INFO=info, **samples)


def write_vcf(alleles, path, header="", **columns):
    with path.open("wb") as stream:
        stream.write(f"##fileformat=VCFv4.2\n{header}".encode())
        stream.flush()
        format_vcf_rows(alleles, **columns).write_csv(stream, separator="\t", quote_style="never")
    return path


def write_config(slice_directory, path, extra=""):
    """Write a configuration with gene models, frequencies and two interval sources."""
    path.write_text(f"""
folder = "{slice_directory.absolute()}"
assembly = "GRCh37"
genome = "genome.fa.gz"

[sources]
genes = {{ kind = "gene-models", path = "genes.ensembl75.gtf.gz" }}
known = {{ kind = "sites", path = "known_variants.vcf.gz" }}
dnase = {{ kind = "bed", path = "dnase_peaks.k562.bed.gz", constants.kind = "open_chromatin" }}
fantom = {{ kind = "bed", path = "fantom5_enhancers.bed.gz", constants.kind = "enhancer" }}
{extra}
""")
    return path
