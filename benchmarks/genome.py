"""Rank a synthetic genome, and annotate it with bcftools (sites, intervals and `csq`) as the peer.

    python benchmarks/genome.py SLICE DIRECTORY [--tiles 660] [--repeats 3] [--only CASE ...]

SLICE is the directory of GRCh37 22:20,000,001-21,000,000. Each tile is a varied copy of it, with
1,500 input alleles. The workload is written to DIRECTORY, or reused if it is there. Each case is
timed once with an empty cache, and then `--repeats` times with its compiled stores.
"""

import argparse
import os
import tempfile
from contextlib import chdir
from pathlib import Path

import polars as pl
from genome_workload import POPULATION_FIELDS, VCF_COLUMNS, write_workload
from processes import VARWEIGH, measure_command, summarize_usage

# The input, configuration and sites file of each case.
CASES = {
    "genome": ("input.vcf.gz", "standard.toml", "known.vcf.gz"),
    "scattered": ("scattered.vcf.gz", "standard.toml", "known.vcf.gz"),
    "dense": ("input.vcf.gz", "dense.toml", "dense.vcf.gz"),
    "one": (None, "unindexed.toml", None),
}
PEER_HEADER = """##INFO=<ID=DNASE,Number=0,Type=Flag,Description="">
##INFO=<ID=PHRED,Number=1,Type=Float,Description="">
"""
PEER_TERMS = {
    "stop_gained": "stop_gained",
    "missense_variant": "missense",
    "synonymous_variant": "synonymous",
    "splice_donor_variant": "splice_donor",
    "splice_acceptor_variant": "splice_acceptor",
}


def build_peer_command(input_name, sites_name, header_path):
    fields = ",".join(["ID", *(f"INFO/{name}" for name in POPULATION_FIELDS)])
    stages = [
        f"annotate -Ou -a {sites_name} -c {fields} {input_name}",
        f"annotate -Ou -a peaks.bed.gz -c CHROM,FROM,TO -m +DNASE -h {header_path}",
        "csq -l -v 0 -f genome.fa.gz -g genes.gff3",
    ]
    if sites_name == "dense.vcf.gz":
        stages.insert(2, "annotate -Ou -a scores.tsv.gz -c CHROM,POS,REF,ALT,PHRED")
    return ["bash", "-o", "pipefail", "-c", " | ".join(f"bcftools {stage}" for stage in stages)]


def read_vcf(path):
    rows = pl.read_csv(
        path, separator="\t", comment_prefix="#", has_header=False, new_columns=VCF_COLUMNS,
        infer_schema=False, quote_char=None,
    )  # fmt: skip
    return rows.with_columns(variant=pl.concat_str("chrom", "pos", "ref", "alt", separator=":"))


def check_agreement(varweigh_path, peer_path):
    peer = read_vcf(peer_path).select("variant", "id", "info")
    joined = pl.read_csv(varweigh_path, separator="\t", infer_schema=False).join(peer, on="variant")
    assert joined.height == peer.height, f"only {joined.height:,} alleles are in both outputs"
    info, term = pl.col("info"), pl.col("consequence")
    peer_frequency = info.str.extract(r"(?:^|;)AF=([^;]+)").cast(pl.Float64).fill_null(0)
    difference = (peer_frequency - pl.col("frequency").cast(pl.Float64).fill_null(0)).abs()
    in_peak = pl.col("evidence").str.contains("chromatin").fill_null(False)
    peer_term = term.replace_strict(PEER_TERMS, default=None)
    agreements = {
        "coding or splice-site term": (info.str.contains(peer_term).drop_nulls(), 0.98),
        "rsID": (pl.col("rsid").fill_null(".") == pl.col("id"), 1),
        "frequency": (difference < 1e-4, 1),
        # bcftools does not extend a deletion to a peak that starts within it.
        "overlap with a peak": (in_peak == info.str.contains("DNASE"), 0.999),
    }
    for description, (agrees, min_fraction) in agreements.items():
        count, total = joined.select(agrees.sum().alias("count"), agrees.len()).row(0)
        print(f"  {count:,} of {total:,} agree: {description}")
        assert count >= min_fraction * total > 0, "the results differ"


def run_case(name, repeats, directory):
    input_name, config_name, sites_name = CASES[name]
    if sites_name is None:
        input_name = read_vcf("scattered.vcf.gz")["variant"][1]
    os.environ["XDG_CACHE_HOME"] = str(directory / "cache")
    command = [*VARWEIGH, "rank", input_name, "--config", config_name, "--format", "tsv"]
    print(f"{name}\n  varweigh, first run: {measure_command(command, directory / 'first.tsv')}")
    commands = {"varweigh": (command, output := directory / "out.tsv")}
    if sites_name:
        (header_path := directory / "header.txt").write_text(PEER_HEADER)
        peer_command = build_peer_command(input_name, sites_name, header_path)
        commands["bcftools"] = peer_command, directory / "peer.vcf"
    # The tools take turns, so that a change in the machine's speed affects both.
    rounds = [[measure_command(*item) for item in commands.values()] for _ in range(repeats)]
    usages = list(map(summarize_usage, zip(*rounds, strict=True)))
    for tool, usage in zip(commands, usages, strict=True):
        print(f"  {tool}: {usage}")
    assert output.read_bytes() == (directory / "first.tsv").read_bytes(), "the runs differ"
    if sites_name:
        ratios = sorted(peer.seconds / own.seconds for own, peer in rounds)
        ratio = usages[1].seconds / usages[0].seconds
        print(f"  {ratio:.2f} times as fast; {ratios[0]:.2f} to {ratios[-1]:.2f} by round")
        check_agreement(output, directory / "peer.vcf")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slice", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--tiles", type=int, default=660)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="*", choices=CASES, default=CASES)
    arguments = parser.parse_args()
    workload = arguments.directory / f"{arguments.tiles}-tiles"
    if not workload.exists():
        arguments.directory.mkdir(parents=True, exist_ok=True)
        staging_directory = Path(tempfile.mkdtemp(dir=arguments.directory))
        write_workload(arguments.slice, staging_directory, arguments.tiles)
        staging_directory.rename(workload)
    for name in arguments.only:
        with chdir(workload), tempfile.TemporaryDirectory() as directory:
            run_case(name, arguments.repeats, Path(directory))


if __name__ == "__main__":
    main()
