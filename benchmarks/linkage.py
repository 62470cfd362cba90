"""LD and clumping beside PLINK 1.9, on the same genotypes, with the answers compared.

    python benchmarks/linkage.py PANEL.vcf.gz [--repeats 5]

PANEL is an indexed VCF of one region, such as 1000 Genomes' 504 East Asians on
7:126,253,550-128,253,550. PLINK ignores phase, so both tools get it unphased, as VCF and as
.bed. The p-values are simulated: a seeded trait with five causal variants, tested by PLINK.

varweigh is timed in this process, after its imports, from a new source to the last row. PLINK is
timed as a process, less the time that it takes to print its version. The first use of the .bed
panel compiles its .bim file into a store, which the later ones read.
"""

import argparse
import asyncio
import gzip
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import pysam

from varweigh.mediator.candidates.clumping import clump
from varweigh.schema.identifiers import parse_allele_id
from varweigh.wrappers.files.genotypes import GenotypeSettings, GenotypeSource
from varweigh.wrappers.source import Environment, Request

LEADS, MIN_R2 = 500, 0.2


def run_plink(directory, *arguments):
    command = ["plink1.9", "--keep-allele-order", "--memory", "1000", *map(str, arguments)]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)


def read_plink(path):
    rows = [line.split() for line in path.read_text().splitlines() if line.strip()]
    return pl.DataFrame(rows[1:], schema=rows[0], orient="row")


def write_panel(panel, directory):
    """Its biallelic sites, unphased, as panel.vcf.gz and panel.bed."""
    with gzip.open(panel, "rt") as lines, (directory / "panel.vcf").open("w") as out:
        for line in lines:
            if not line.startswith("#"):
                chrom, pos, _, ref, alt, rest = line.split("\t", 5)
                if "," in alt or not set(ref + alt) <= set("ACGT"):
                    continue
                cells = (chrom, pos, f"{chrom}:{pos}:{ref}:{alt}", ref, alt, rest.replace("|", "/"))
                line = "\t".join(cells)
            out.write(line)
    pysam.tabix_index(str(directory / "panel.vcf"), preset="vcf")
    run_plink(directory, "--vcf", "panel.vcf.gz", "--make-bed", "--out", "panel")


def simulate_association(panel, directory):
    """Write the panel, and give the association results."""
    write_panel(panel, directory)
    run_plink(directory, "--bfile", "panel", "--maf", 0.1, "--recode", "A")
    raw = read_plink(directory / "plink.raw")
    dosages = raw[:, 6 :: raw.width // 5].cast(pl.Float64).to_numpy()
    trait = dosages.sum(axis=1) + np.random.default_rng(1).normal(size=raw.height)
    raw.select("FID", "IID", y=trait).write_csv(directory / "trait", separator=" ")
    run_plink(directory, "--bfile", "panel", "--pheno", "trait", "--allow-no-sex", "--assoc")
    tests = read_plink(directory / "plink.qassoc").filter(pl.col("P") != "NA").select("SNP", "P")
    tests.write_csv(directory / "hits", separator=" ")
    hits = tests.select(variant="SNP", neg_log_p=-pl.col("P").cast(pl.Float64).log10())
    return hits.with_columns(parse_allele_id(pl.col("variant")))


def build_linkage_fetcher(path):
    source = GenotypeSource("panel", GenotypeSettings(path=path), Environment("GRCh37"))
    offer = next(offer for offer in source.offers() if "Linkage" in offer.gives)

    async def fetch_linkage(leads, min_r2, sites=None):
        keys = pl.DataFrame({"key": leads}).with_columns(parse_allele_id(pl.col("key")))
        request = Request(keys, "GRCh37", frozenset(offer.gives), min_r2=min_r2, sites=sites)
        response = offer.ask(request)
        return response.records["Linkage"].rename({"key": "variant"}), [
            *pl.DataFrame(response.remarks).get_column("key", default=[])
        ]

    return fetch_linkage


def measure_min_time(function, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def check_pairs_agree(directory, varweigh_result):
    plink_result = read_plink(directory / "plink.ld").filter(pl.col("SNP_A") != pl.col("SNP_B"))
    plink_result = plink_result.select(
        variant="SNP_A", proxy="SNP_B", plink=pl.col("R2").cast(pl.Float64)
    )
    joined = varweigh_result[0].join(plink_result, on=["variant", "proxy"], how="full")
    # A pair that only one tool reports must lie on the threshold.
    gap = (joined["r2"].fill_null(MIN_R2) - joined["plink"].fill_null(MIN_R2)).abs()
    assert gap.max() < 1e-5, joined.filter(gap >= 1e-5)
    return f"{joined.height:,} pairs agree"


def check_clumps_agree(directory, varweigh_result):
    plink_result = {
        lead: {lead, *members.replace("(1)", "").split(",")} - {"NONE"}
        for lead, members in read_plink(directory / "plink.clumped")["SNP", "SP2"].rows()
    }
    assert {
        lead: set(rows["variant"]) for (lead,), rows in varweigh_result.group_by("lead")
    } == plink_result
    return f"{len(plink_result)} clumps of {varweigh_result.height:,} variants agree"


def main(panel, repeats, directory):
    hits = simulate_association(panel, directory)
    leads = hits["variant"].sample(LEADS, seed=1).to_list()
    (directory / "leads").write_text("\n".join(leads))
    version = ["plink1.9", "--version"]
    start_up, _ = measure_min_time(lambda: subprocess.run(version, capture_output=True), repeats)
    jobs = {
        f"LD of {LEADS} leads": (
            lambda linkage: linkage(leads, MIN_R2),
            f"--r2 dprime --ld-snp-list leads --ld-window-kb 500 --ld-window 999999 "
            f"--ld-window-r2 {MIN_R2}",
            check_pairs_agree,
        ),
        "clumping": (
            lambda linkage: clump(hits, linkage),
            "--clump hits --clump-p1 5e-8 --clump-p2 0.01 --clump-r2 0.1 --clump-kb 500",
            check_clumps_agree,
        ),
    }
    forms = {"panel.bed": ("--bfile", "panel"), "panel.vcf.gz": ("--vcf", "panel.vcf.gz")}

    def compare(name, form, query, options, agreement):
        varweigh_result, result = measure_min_time(
            lambda: asyncio.run(query(build_linkage_fetcher(directory / form))), repeats
        )
        plink_result, _ = measure_min_time(
            lambda: run_plink(directory, *forms[form], *options.split()), repeats
        )
        plink_result -= start_up
        print(
            f"{name:16} {form:13} varweigh {varweigh_result:.3f} s  PLINK {plink_result:.3f} s  "
            f"{varweigh_result / plink_result:.2f}x  {agreement(directory, result)}"
        )

    for name, job in jobs.items():
        for form in forms:
            compare(name, form, *job)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("panel", type=Path)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        main(arguments.panel, arguments.repeats, Path(scratch))
