"""Time SuSiE-RSS on one synthetic locus, beside susieR if `--rscript` is given.

    python benchmarks/finemap.py --rscript "$(which Rscript)"

Both start from z-scores in memory. susieR is given its LD matrix outside the timed section.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from varweigh.genomics.ld import Floats
from varweigh.genomics.susie import fit_susie, standardize_dosages

SAMPLE_SIZE, PANEL_SIZE, BLOCK_SIZE, REPEAT_COUNT = 50_000, 500, 20, 5
R_PROGRAM = f"""
z <- scan("z.txt", quiet = TRUE)
R <- cor(t(matrix(scan("genotypes.txt", quiet = TRUE), nrow = length(z), byrow = TRUE)))
seconds <- replicate({REPEAT_COUNT}, system.time(
  fit <<- susieR::susie_rss(z, R, n = {SAMPLE_SIZE}))[["elapsed"]])
write(fit$pip, "pip.txt", 1)
cat(min(seconds), as.character(packageVersion("susieR")))
"""


def simulate_locus(variant_count: int) -> tuple[Floats, Floats]:
    """Return z-scores and standardized genotypes, in LD blocks, with three causal variants."""
    random = np.random.default_rng(0)
    founders = random.binomial(2, 0.3, (variant_count // BLOCK_SIZE + 1, PANEL_SIZE))
    dosages = np.repeat(founders, BLOCK_SIZE, axis=0)[:variant_count]
    is_mutated = random.random(dosages.shape) < 0.05
    dosages = np.where(is_mutated, random.binomial(2, 0.3, dosages.shape), dosages)
    genotypes = standardize_dosages(dosages.astype(float))
    effects = np.array([9, -7, 6]) @ genotypes[random.choice(variant_count, 3, replace=False)]
    return genotypes @ (effects + random.normal(size=PANEL_SIZE)), genotypes


def measure_susier(rscript: str, z: Floats, genotypes: Floats) -> tuple[float, str, Floats]:
    """Return susieR's best time in seconds, its version and its PIPs."""
    with tempfile.TemporaryDirectory() as directory:
        np.savetxt(Path(directory, "z.txt"), z)
        np.savetxt(Path(directory, "genotypes.txt"), genotypes)
        Path(directory, "fit.R").write_text(R_PROGRAM)
        output = subprocess.check_output([rscript, "fit.R"], cwd=directory, text=True)
        seconds, version = output.split()
        return float(seconds), version, np.loadtxt(Path(directory, "pip.txt"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", type=int, default=1000)
    parser.add_argument("--rscript", help="the Rscript of an installation that has susieR")
    arguments = parser.parse_args()
    z, genotypes = simulate_locus(arguments.variants)
    durations = []
    for _ in range(REPEAT_COUNT):
        start = time.perf_counter()
        pips = fit_susie(z, genotypes, SAMPLE_SIZE).compute_pips()
        durations.append(time.perf_counter() - start)
    print(f"varweigh: {min(durations):.3f} s, best of {REPEAT_COUNT}")
    if arguments.rscript:
        seconds, version, expected_pips = measure_susier(arguments.rscript, z, genotypes)
        print(f"susieR {version}: {seconds:.3f} s, {seconds / min(durations):.1f} times as long")
        print(f"largest PIP difference: {np.abs(pips - expected_pips).max():.1e}")


if __name__ == "__main__":
    main()
