"""Every command, method and format, on an input and on one ten times its size.

    python benchmarks/scaling.py SLICE [--size 5000] [--only WORD ...]

SLICE is the directory of GRCh37 22:20,000,001-21,000,000. The sequence, gene models, intervals and
LD panel are real; the alleles, rsIDs, eQTLs and interactions are synthetic, and grow with the
input. Commands are timed as whole processes, and Python calls after their imports. The formats that
spell out every record are given a tenth as many alleles.
"""

import argparse
import os
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl
import pysam
from processes import (
    SLICE_END,
    SLICE_START,
    VARWEIGH,
    generate_snvs,
    measure_command,
    write_config,
    write_vcf,
)

import varweigh

MAX_GROWTH = 12
TISSUES = ["liver", "lung", "whole_blood", "brain_cortex", "adipose_subcutaneous"]
GENES = ["SCARF2", "KLHL22", "MED15", "ZNF74", "TANGO2", "DGCR8", "RANBP1"]
SAMPLES = 500
SOURCES = """
synthetic = {{ kind = "sites", path = "{here}/sites.vcf.gz" }}
panel = {{ kind = "genotypes", path = "1000g.eur358.phased.vcf.gz", population = "EUR" }}
[sources.eqtls]
kind = "table"
path = "{here}/eqtls.tsv"
gives = "Qtl"
columns = {{ variant = "variant", gene = "gene", tissue = "tissue", p_value = "p" }}
[sources.network]
kind = "table"
path = "{here}/network.tsv"
gives = "Interaction"
columns = {{ gene = "gene", partner = "partner", origins = "pmid" }}
"""
VEP = '##INFO=<ID=CSQ,Number=.,Type=String,Description="Format: Allele|Consequence|SYMBOL">\n'

# Those that list the same alleles in another way must give them the same scores.
SAME_ALLELES = {
    "VCF": "rank snvs.vcf",
    "rsID list": "rank rsids.txt",
    "swapped sumstats": "rank sumstats.tsv",
    f"VCF of {SAMPLES} samples": "rank cohort.vcf",
    "--save": "rank snvs.vcf --save saved.run",
    "--from": "rank --from saved.run",
}
COMMANDS = {
    **SAME_ALLELES,
    "indels": "rank indels.vcf",
    "regions": "rank regions.bed",
    "annotated VCF": "rank annotated.vcf --offline --assembly GRCh37",
    "--tissue": "rank snvs.vcf --tissue liver --save liver.run",
    "--where": "rank snvs.vcf --where frequency<0.01",
    "--ld": "rank leads.txt --ld 0.5",
    "--clump": "rank sumstats.tsv --clump",
    "mendelian": "rank snvs.vcf --rules mendelian",
    **{name: f"rank snvs.vcf --method {name}" for name in ("logical", "probabilistic", "combined")},
    **{name: f"rank snvs.vcf -o out.{name}" for name in ("parquet", "vcf", "xlsx")},
    **{name: f"rank few.vcf -o out.{name}" for name in ("json", "xml", "graphml", "html")},
    "explain --in": "explain rs900000001 --in snvs.vcf",
    "diff": "diff saved.run liver.run",
    "query": "query snvs.vcf->Qtl->Gene",
    "priors": "priors genes.txt --partners",
    "plan": "plan snvs.vcf",
}


def write_inputs(slice_directory, size):
    snvs, random = generate_snvs(slice_directory, size), np.random.default_rng(1)
    snvs = snvs.with_columns(
        variant=pl.concat_str("chrom", "pos", "ref", "alt", separator=":"),
        rsid=pl.format("rs{}", 900_000_000 + pl.Series(random.permutation(size))),
        frequency=random.beta(0.3, 2, size).round(4),
    )
    ref, alt, is_odd = pl.col("ref"), pl.col("alt"), pl.col("pos") % 2 == 1
    write_vcf(snvs, Path("sites.vcf"), id="rsid", info=pl.format("AF={}", "frequency"))
    pysam.tabix_index("sites.vcf", preset="vcf")
    eqtls = snvs.select("variant").join(pl.DataFrame({"tissue": TISSUES}), how="cross")
    eqtls = eqtls.with_columns(
        gene=random.choice(GENES, eqtls.height), p=10 ** -random.exponential(2, eqtls.height)
    )
    eqtls.write_csv("eqtls.tsv", separator="\t")
    ends = [pl.format("GENE{}", pl.Series(random.integers(size // 10, size=size))) for _ in "ab"]
    pmid = pl.format("pmid:{}", pl.int_range(size) // 4)
    pl.select(gene=ends[0], partner=ends[1], pmid=pmid).write_csv("network.tsv", separator="\t")
    Path("genes.txt").write_text("\n".join(f"GENE{n}" for n in range(size // 100)))
    write_config(slice_directory, Path("varweigh.toml"), SOURCES.format(here=Path.cwd()))

    write_vcf(snvs, Path("snvs.vcf"))
    write_vcf(snvs.gather_every(10), Path("few.vcf"))
    write_vcf(snvs, Path("cohort.vcf"), FORMAT=pl.lit("GT"), **generate_genotype_columns())
    write_vcf(generate_indels(snvs, slice_directory), Path("indels.vcf"))
    csq = pl.format("CSQ={}|missense_variant|SCARF2,{}|intron_variant|MED15", alt, alt)
    write_vcf(snvs, Path("annotated.vcf"), VEP, info=csq)
    snvs.select("rsid").write_csv("rsids.txt", include_header=False)
    snvs.select(
        "rsid",
        chromosome="chrom",
        base_pair_location="pos",
        effect_allele=pl.when(is_odd).then(ref).otherwise(alt),
        other_allele=pl.when(is_odd).then(alt).otherwise(ref),
        beta=random.normal(size=size).round(3),
        p_value=10 ** -random.exponential(1.5, size),
    ).write_csv("sumstats.tsv", separator="\t")
    starts = np.linspace(SLICE_START, SLICE_END - 2000, size // 100, dtype=int)
    Path("regions.bed").write_text("".join(f"22\t{s}\t{s + 200}\n" for s in starts))
    with pysam.VariantFile(slice_directory / "1000g.eur358.phased.vcf.gz") as panel:
        common = [f"{r.chrom}:{r.pos}:{r.ref}:{r.alts[0]}" for r in panel if r.rlen == 1]
    Path("leads.txt").write_text("\n".join(random.permutation(common)[: size // 100]))


def generate_indels(snvs, slice_directory):
    """Insertions and deletions of one to three bases, not yet left-aligned."""
    with pysam.FastaFile(str(slice_directory / "genome.fa.gz")) as genome:
        bases = genome.fetch("22", 0, SLICE_END + 4).upper()
    longer = pl.Series([bases[p - 1 : p + 1 + n % 3] for n, p in enumerate(snvs["pos"])])
    deletes = (pl.col("pos") % 2 == 0) & ~longer.str.contains("N")
    return snvs.with_columns(
        ref=pl.when(deletes).then(longer).otherwise("ref"),
        alt=pl.when(deletes).then("ref").otherwise(pl.col("ref") + pl.col("alt")),
    )


def generate_genotype_columns():
    return {f"s{n}": pl.lit("0/1" if n % 7 == 0 else "0/0") for n in range(SAMPLES)}


def select_scores(table):
    return table.select("variant", "score").sort("variant")


def measure_commands(case_names):
    usages, tables = {}, []
    for name in case_names:
        command = COMMANDS[name].split()
        if not {"diff", "--from", "--offline"} & set(command):
            command += ["--config", "varweigh.toml"]
        if command[0] in ("rank", "query", "priors") and "-o" not in command:
            command += ["-o", "out.tsv"]
        usages[name] = measure_command([*VARWEIGH, *command])
        if name in SAME_ALLELES:
            tables.append(
                select_scores(pl.read_csv("out.tsv", separator="\t", infer_schema_length=None))
            )
            assert tables[-1].equals(tables[0]), f"{name} gives other scores"
    return usages, tables[:1]


def measure_python_calls(expected):
    seconds = {}

    def call(name, function, *arguments, **options):
        start = time.perf_counter()
        value = function(*arguments, **options)
        table = getattr(value, "table", None)
        seconds[name] = time.perf_counter() - start
        assert table is None or table.height, f"{name} gives no rows"
        return value

    frame = pl.read_csv("sumstats.tsv", separator="\t")
    result = call("rank(frame)", varweigh.rank, frame, config="varweigh.toml", keep=True)
    assert all(select_scores(result.table).equals(table) for table in expected), "Python differs"
    call("rescore", result.rescore, tissue="liver")
    call("explain", result.explain, "rs900000001")
    call("save", result.save, "python.run")
    call("load", varweigh.load, "python.run")
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("slice", type=Path)
    parser.add_argument("--size", type=int, default=5000)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the names of cases")
    options = parser.parse_args()
    case_names = [name for name in COMMANDS if any(word in name for word in options.only)]
    slice_directory, rounds = options.slice.absolute(), []
    for size in (options.size, 10 * options.size):
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            os.environ["XDG_CACHE_HOME"] = directory
            write_inputs(slice_directory, size)
            usages, tables = measure_commands(case_names)
            if not rounds:
                measure_python_calls(tables)  # so that imports are not counted
            rounds.append((usages, measure_python_calls(tables)))
    (small, small_calls), (large, large_calls) = rounds
    rows = [(n, small[n].seconds, large[n].seconds, large[n]) for n in case_names]
    rows += [(f"Python: {n}", small_calls[n], large_calls[n], None) for n in small_calls]
    print(f"| Case | {options.size:,}, s | {10 * options.size:,}, s | Growth | CPU, s | MB |")
    print("|---" * 6 + "|")
    for name, before, after, usage in rows:
        more = f"{usage.cpu:.1f} | {usage.megabytes:,.0f}" if usage else " | "
        print(f"| {name} | {before:.2f} | {after:.2f} | {after / before:.1f}x | {more} |")
    if steep := [name for name, before, after, _ in rows if after > MAX_GROWTH * before]:
        sys.exit(f"These grow more than {MAX_GROWTH} times: {', '.join(steep)}")


if __name__ == "__main__":
    main()
