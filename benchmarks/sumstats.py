"""Clump and rank ten million rows of summary statistics, against a panel of as many variants.

    python benchmarks/sumstats.py SLICE [--rows 10000000]

SLICE is the directory of GRCh37 7:126,253,550-128,253,550. Its 504 East Asians' genotypes and its
gene models are laid end to end, along the chromosomes. The sequence and the statistics are
synthetic: noise, and in every other tile one causal variant whose signal spreads by the real LD.
Half the rows have their alleles swapped. PLINK 1.9 clumps the same files, and the loci must be the
same. Needs 5 GB of disk.
"""

import argparse
import math
import os
import subprocess
import tempfile
from contextlib import ExitStack, chdir
from pathlib import Path

import numpy as np
import polars as pl
import pysam
from linkage import read_plink, run_plink, write_panel
from processes import VARWEIGH, measure_command
from scipy.stats import norm, zscore

from varweigh.genomics.assembly import get_contig_lengths

TILE, ORIGIN = 3_000_000, 125_750_000
TILE_LOCATIONS = [
    (c, n) for c, length in get_contig_lengths("GRCh37").items() for n in range(length // TILE)
]
CONFIG = """
assembly = "GRCh37"
genome = "genome.fa"
[sources]
panel = { kind = "genotypes", path = "genome.bed", population = "EAS" }
genes = { kind = "gene-models", path = "genes.gtf.gz" }
"""


def read_tile(slice_directory):
    """The slice's SNVs that vary, their rows of the .bed file, and their dosages as z-scores."""
    write_panel(slice_directory / "1000g.eas504.phased.vcf.gz", Path.cwd())
    run_plink(".", "--bfile", "panel", "--mac", 1, "--snps-only", "--make-bed", "--out", "tile")
    names = ["chrom", "id", "cm", "pos", "alt", "ref"]
    sites = pl.read_csv("tile.bim", separator="\t", has_header=False, new_columns=names)
    calls = np.fromfile("tile.bed", np.uint8, offset=3).reshape(sites.height, -1)
    bits = np.unpackbits(calls, axis=1).astype(np.float32)
    dosages = bits[:, ::2] + bits[:, 1::2]
    sites = sites.with_columns(pl.col("pos") - ORIGIN, is_common=dosages.std(axis=1) > 0.4)
    return sites, calls, np.nan_to_num(zscore(dosages, axis=1))


def simulate_statistics(sites, dosages, has_signal, random):
    z = random.normal(size=sites.height)
    if has_signal:
        causal = random.choice(np.flatnonzero(sites["is_common"]))
        z += random.uniform(6, 12) * (dosages @ dosages[causal]) / dosages.shape[1]
    swapped = pl.Series(random.random(sites.height) < 0.5)
    return sites.select(
        SNP="id",
        CHR="chrom",
        BP="pos",
        effect_allele=pl.when(swapped).then("ref").otherwise("alt"),
        other_allele=pl.when(swapped).then("alt").otherwise("ref"),
        beta=(z / 50).round(5),
        se=0.02,
        P=2 * norm.sf(abs(z)),
    )


def generate_sequence(sites, random):
    bases = random.choice(np.frombuffer(b"ACGT", np.uint8), TILE)
    bases[sites["pos"].to_numpy() - 1] = np.frombuffer("".join(sites["ref"]).encode(), np.uint8)
    return np.insert(bases.reshape(-1, 60), 60, ord("\n"), axis=1).tobytes()


def shift_genes(genes, chrom, shift, tile):
    names = pl.nth(8).str.replace_all('(gene_id|transcript_id|gene_name) "', f"${{0}}T{tile}_")
    return genes.with_columns(pl.lit(chrom).alias(genes.columns[0]), pl.nth(3, 4) + shift, names)


def write_genome(slice_directory, rows):
    sites, calls, dosages = read_tile(slice_directory)
    plain = {"separator": "\t", "include_header": False, "quote_style": "never"}
    gtf = slice_directory / "genes.ensembl75.gtf.gz"
    genes = pl.read_csv(gtf, separator="\t", has_header=False, comment_prefix="#", quote_char=None)
    tiles, random = math.ceil(rows / sites.height), np.random.default_rng(1)
    sequence = generate_sequence(sites, random)
    with ExitStack() as stack:
        bed, bim, fasta, gtf, sumstats = (
            stack.enter_context(Path(name).open("wb"))
            for name in ("genome.bed", "genome.bim", "genome.fa", "genes.gtf", "sumstats.tsv")
        )
        bed.write(b"\x6c\x1b\x01")
        for tile, (chrom, tile_index) in enumerate(TILE_LOCATIONS[:tiles]):
            tile_sites = sites.with_columns(
                pl.col("pos") + tile_index * TILE,
                chrom=pl.lit(chrom),
                id=pl.format("rs{}", pl.int_range(pl.len()) + 1 + tile * sites.height),
            )
            bed.write(calls.tobytes())
            tile_sites.drop("is_common").write_csv(bim, **plain)
            fasta.write(sequence if tile_index else f">{chrom}\n".encode() + sequence)
            shift_genes(genes, chrom, tile_index * TILE - ORIGIN, tile).write_csv(gtf, **plain)
            tests = simulate_statistics(tile_sites, dosages, tile % 2 == 0, random)
            tests.write_csv(sumstats, separator="\t", include_header=tile == 0)
    Path("genome.fam").write_bytes(Path("tile.fam").read_bytes())
    Path("varweigh.toml").write_text(CONFIG)
    index = "bgzip -l 1 -@ 2 genes.gtf && tabix -p gff genes.gtf.gz"
    subprocess.run(index, shell=True, check=True)
    pysam.faidx("genome.fa")
    return tiles * sites.height


def check_loci_agree():
    loci = pl.read_csv("ranked.tsv", separator="\t", infer_schema=False).drop_nulls("locus")
    # Where r2 is the threshold exactly, PLINK's rounding decides.
    ties = set(loci.filter(r2="0.1")["rsid"])
    loci = {frozenset(rows["rsid"]) - ties for rows in loci.partition_by("locus")}
    plink_loci = {
        frozenset({lead, *members.replace("(1)", "").split(",")} - {"NONE"} - ties)
        for lead, members in read_plink(Path("plink.clumped"))["SNP", "SP2"].rows()
    }
    assert loci == plink_loci, f"{len(loci - plink_loci)} of {len(loci)} loci are not PLINK's"
    print(f"{len(loci):,} loci of {sum(map(len, loci)):,} variants agree; {len(ties)} tied")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("slice", type=Path)
    parser.add_argument("--rows", type=int, default=10_000_000)
    arguments = parser.parse_args()
    slice_directory = arguments.slice.absolute()
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        os.environ["XDG_CACHE_HOME"] = directory
        print(f"{write_genome(slice_directory, arguments.rows):,} rows")
        varweigh_arguments = (
            "rank sumstats.tsv --clump --population EAS --config varweigh.toml -o ranked.tsv"
        )
        usage = measure_command([*VARWEIGH, *varweigh_arguments.split()])
        print(f"varweigh, clumping and ranking: {usage}")
        plink_arguments = (
            "--clump sumstats.tsv --clump-p1 5e-8 --clump-r2 0.1 --clump-kb 500 --memory 4000"
        )
        usage = measure_command(["plink1.9", "--bfile", "genome", *plink_arguments.split()])
        print(f"PLINK, clumping: {usage}")
        check_loci_agree()


if __name__ == "__main__":
    main()
