"""Fine-mapping arithmetic, against the stored output of susieR and coloc, and on synthetic data."""

import numpy as np
import polars as pl
import pytest

from varweigh.genomics.fine_mapping import (
    compute_coloc_posteriors,
    compute_log_abf,
    compute_pics_weights,
)
from varweigh.genomics.ld_mismatch import estimate_inconsistency, find_outliers
from varweigh.genomics.susie import fit_susie, standardize_dosages

LOCI = ["n3", "gwas_chr22", "polyfun_chr1"]
LOCI += [f"eqtl_{gene}" for gene in ("PI4KAP1", "AC023490.1", "TANGO2", "MIR4761")]


@pytest.fixture(scope="module")
def read_truth(shared):
    directory = shared / "data/gwas/finemap_truth"
    return lambda name: pl.read_csv(directory / name, separator="\t", infer_schema_length=None)


@pytest.mark.parametrize("locus", LOCI)
def test_susie_matches_susier(read_truth, locus):
    statistics, expected = (read_truth(f"{locus}/{name}.tsv.gz") for name in ("sumstats", "susie"))
    z = statistics["z"] if "z" in statistics else statistics["beta"] / statistics["se"]
    dosages = read_truth(f"{locus}/dosages.tsv.gz").drop("id").to_numpy().astype(float)
    run = read_truth("susie_runs.tsv").filter(case=locus, run="default").row(0, named=True)
    arguments = z.to_numpy(), standardize_dosages(dosages), run["n"]
    options = {"effect_count": run["L"]}
    if "prior" in statistics:
        options["prior_weights"] = statistics["prior"].to_numpy()

    fixed = fit_susie(*arguments, **options, prior_variance=50 / run["n"], tolerance=1e-8)
    assert fixed.compute_pips() == pytest.approx(expected["pip_fixed"].to_numpy(), abs=1e-4)

    sets = fit_susie(*arguments, **options).credible_sets.values()
    expected_sets = expected.with_row_index().filter(pl.col("cs_default") > 0)
    expected_sets = expected_sets.group_by("cs_default").agg("index")["index"].to_list()
    assert sorted(sorted(members) for members in sets) == sorted(expected_sets)


def test_coloc_matches_coloc_abf(read_truth):
    inputs = read_truth("coloc/inputs.tsv.gz")
    for row in read_truth("coloc/posteriors.tsv").iter_rows(named=True):
        pair = {column.name: column.to_numpy() for column in inputs.filter(pair=row["pair"])}
        log_abfs = (
            compute_log_abf(
                pair[f"beta{n}"] / pair[f"se{n}"], pair[f"se{n}"], 0.15 * pair[f"sdY{n}"]
            )
            for n in (1, 2)
        )
        expected = [row[f"PP.H{n}.abf"] for n in range(5)]
        posteriors = compute_coloc_posteriors(*log_abfs, p12=row["p12"])
        assert posteriors == pytest.approx(expected, abs=1e-8)


def test_pics_weight_falls_with_r2_and_with_the_leads_strength():
    weak, strong = (compute_pics_weights(np.array([1, 0.9, 0.8]), np.array(s)) for s in (8, 50))
    assert weak[0] == strong[0] == 1
    assert 1 > weak[1] > weak[2] > strong[2] > 0


@pytest.fixture(scope="module")
def synthetic_locus():
    """Three blocks of 20 correlated variants, with effects at indexes 0 and 20."""
    random = np.random.default_rng(1)
    blocks = np.repeat(random.binomial(2, 0.4, (3, 400)), 20, axis=0)
    dosages = np.where(
        random.random(blocks.shape) < 0.08, random.binomial(2, 0.4, blocks.shape), blocks
    )
    genotypes = standardize_dosages(dosages.astype(float))
    return genotypes @ (14 * genotypes[0] - 11 * genotypes[20] + random.normal(size=400)), genotypes


def test_susie_separates_two_signals(synthetic_locus):
    fit = fit_susie(*synthetic_locus, 50_000)
    assert sorted(members[0] for members in fit.credible_sets.values()) == [0, 20]


def test_flipped_allele_is_the_only_outlier(synthetic_locus):
    z, genotypes = synthetic_locus
    flipped = np.where(np.arange(len(z)) == 5, -z, z)
    assert np.flatnonzero(find_outliers(flipped, genotypes, np.array([0, 20]))[1]).tolist() == [5]


def test_shuffled_statistics_are_inconsistent(synthetic_locus):
    z, genotypes = synthetic_locus
    assert estimate_inconsistency(z, genotypes) < 0.1
    assert estimate_inconsistency(np.random.default_rng(1).permutation(z), genotypes) > 0.9
