"""Simulate the synthetic association statistics of the bundled example.

    python scripts/simulate_example_gwas.py DIRECTORY

DIRECTORY is that of make_example.py. The z scores are drawn from the multivariate normal
distribution that the panel's LD implies for `CAUSAL_Z_SCORES`. No trait was measured.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
import pysam
from scipy.stats import norm

from varweigh.example import STATISTICS

PANEL = "1000g.eur358.phased.vcf.gz"
CAUSAL_Z_SCORES = {"rs874100": 7.0}
SAMPLE_SIZE = 50_000
SEED = 0


def read_dosages(panel, variants):
    """Return the ALT dosages of each of `variants` that `panel` has, by allele id."""
    dosages = {}
    with pysam.VariantFile(panel) as file:
        for record in file:
            variant = f"{record.chrom}:{record.pos}:{record.ref}:{record.alts[0]}"
            if variant in variants:
                dosages[variant] = [sum(call["GT"]) for call in record.samples.values()]
    return dosages


def simulate_statistics(panel):
    rsids = dict(pl.read_csv(STATISTICS.with_name("alleles.tsv"), separator="\t").rows())
    dosages = read_dosages(panel, rsids)
    matrix = np.array(list(dosages.values()), dtype=float)
    deviations = matrix.std(axis=1, keepdims=True)
    # This times its transpose is the LD matrix.
    factor = (matrix - matrix.mean(axis=1, keepdims=True)) / deviations / np.sqrt(matrix.shape[1])
    effects = np.array([CAUSAL_Z_SCORES.get(rsids[variant], 0.0) for variant in dosages])
    noise = np.random.default_rng(SEED).standard_normal(matrix.shape[1])
    z = factor @ (factor.T @ effects + noise)
    se = 1 / (deviations[:, 0] * np.sqrt(SAMPLE_SIZE))
    chrom, pos, ref, alt = zip(*(variant.split(":") for variant in dosages), strict=True)
    return pl.DataFrame(
        {
            "chromosome": chrom,
            "base_pair_location": pos,
            "effect_allele": alt,
            "other_allele": ref,
            "beta": (z * se).round(5),
            "standard_error": se.round(5),
            "effect_allele_frequency": (matrix.mean(axis=1) / 2).round(3),
            "p_value": [f"{p:.3g}" for p in 2 * norm.sf(np.abs(z))],
            "n": SAMPLE_SIZE,
        }
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    simulate_statistics(Path(sys.argv[1]) / PANEL).write_csv(STATISTICS, separator="\t")
