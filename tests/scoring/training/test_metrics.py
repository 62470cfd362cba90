import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from varweigh.scoring.training.metrics import RocCurve, bootstrap_auroc_intervals

scores = st.lists(st.sampled_from([-1.0, 0.0, 0.5, 2.0, np.nan]), min_size=1, max_size=8)


@given(scores, scores)
def test_auroc_equals_concordant_pair_fraction(positive, negative):
    labels = np.arange(len(positive) + len(negative)) < len(positive)
    values = np.array(positive + negative)
    filled_values = np.nan_to_num(values, nan=-9)
    pairs = (np.sign(np.subtract.outer(filled_values[labels], filled_values[~labels])) + 1) / 2
    assert RocCurve.from_scores(values, labels).auroc == pytest.approx(pairs.mean())


def test_average_precision_and_accuracy_at_85_percent_sensitivity():
    curve = RocCurve.from_scores(np.array([5.0, 4, 3, 2, 1]), np.array([1, 0, 1, 0, 0], bool))
    assert curve.auprc == pytest.approx((1 + 2 / 3) / 2)
    assert curve.compute_operating_point() == pytest.approx(
        {"accuracy": 0.8, "sensitivity": 1, "specificity": 2 / 3}
    )


def test_bootstrap_is_reproducible_and_matches_analytic_width():
    labels = np.arange(400) < 200
    noise = np.random.default_rng(1).random(400)
    ((low, high),) = intervals = bootstrap_auroc_intervals([noise], labels, 500, seed=3)
    assert (intervals == bootstrap_auroc_intervals([noise], labels, 500, seed=3)).all()
    assert low < RocCurve.from_scores(noise, labels).auroc < high
    assert high - low == pytest.approx(2 * 1.96 * (401 / 12 / 200**2) ** 0.5, rel=0.15)
