"""Calibration on grouped labels, with simulated credible sets."""

import numpy as np
import polars as pl
import pytest

from varweigh.rules import load_rules
from varweigh.scoring.evidence import ODDS_PER_POINT

GROUP_COUNT, GROUP_SIZE, TRUE_POINTS, BELIEF = 600, 4, 2.0, 0.8


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Synthetic sets in which an enhancer adds `TRUE_POINTS`, and also predicts a higher PIP."""
    directory = tmp_path_factory.mktemp("groups")
    rng = np.random.default_rng(0)
    shape = GROUP_COUNT, GROUP_SIZE
    is_enhancer = rng.random(shape) < 0.3
    pip = rng.uniform(0.2, 1, shape) * (1 + 3 * is_enhancer)
    pip /= pip.sum(axis=1, keepdims=True)
    log_odds = np.log(pip * ODDS_PER_POINT ** (TRUE_POINTS * is_enhancer)) + rng.gumbel(size=shape)
    index = np.arange(pip.size)
    rows = pl.DataFrame(
        {
            "chrom": 1 + index // GROUP_SIZE % 3,
            "pos": 1000 + 10 * index,
            "ref": "A",
            "alt": "G",
            "pip": pip.ravel(),
            "signal": index // GROUP_SIZE,
            "label": (log_odds == log_odds.max(axis=1, keepdims=True)).ravel(),
        }
    )
    # One allele is a negative in a second group, which has no positive.
    repeated_row = rows.filter("label").head(1).with_columns(signal=-1, label=False)
    pl.concat([rows, repeated_row], how="vertical_relaxed").write_csv(directory / "labels.csv")
    rows.filter(is_enhancer.ravel()).write_csv(directory / "enhancers.csv")
    (directory / "config.toml").write_text(
        'assembly = "GRCh38"\n[sources.enhancers]\nkind = "table"\npath = "enhancers.csv"\n'
        'gives = "RegulatoryFeature"\nconstants = { kind = "enhancer" }\n'
        'columns = { chrom = "chrom", pos = "pos", ref = "ref", alt = "alt" }\n'
    )
    return directory


def run_calibrate(cli, directory, *arguments):
    config, output = directory / "config.toml", directory / "fitted.rules"
    return cli("calibrate", *arguments, "--config", config, "--offline", "-o", output)


def test_grouped_fit_recovers_the_points_beyond_the_pip(cli, directory):
    result = run_calibrate(cli, directory, directory / "labels.csv", "--group", "signal")
    assert result.status == 0, result.err
    assert "top_1" in result.out
    assert "1 rows that are in a group with only one class" in result.err
    scheme = load_rules(directory / "fitted.rules").scheme
    (rule,) = [rule for rule in scheme.weighings if rule.rule == "enhancer"]
    assert rule.points * BELIEF == pytest.approx(TRUE_POINTS, abs=0.35)
    assert scheme.prior is None


def test_group_requires_an_existing_column(cli, directory):
    labels = directory / "labels.csv"
    assert "signal" in run_calibrate(cli, directory, labels, "--group", "signals").err
    arguments = "--positives", labels, "--negatives", labels, "--group", "signal"
    assert "requires a table" in run_calibrate(cli, directory, *arguments).err
