"""Binary classification metrics. A higher score predicts positive; a missing score ranks last."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from varweigh.schema.indexes import Array

SENSITIVITY = 0.85
"""The sensitivity at which the SNPit paper reports accuracy."""


@dataclass(frozen=True)
class RocCurve:
    """Cumulative true and false positive counts at each distinct score, in descending order."""

    true_positives: Array
    false_positives: Array

    @classmethod
    def from_scores(cls, scores: Array, labels: Array) -> RocCurve:
        return cls._from_bins(_compute_bins(scores, labels))

    @classmethod
    def _from_bins(cls, bins: Array, multiplicities: Array | None = None) -> RocCurve:
        counts = np.bincount(bins, multiplicities, minlength=(bins.max() | 1) + 1).reshape(-1, 2)
        false_positives, true_positives = np.vstack([(0, 0), counts.cumsum(axis=0)]).T
        return cls(true_positives, false_positives)

    @property
    def sensitivity(self) -> Array:
        return np.asarray(self.true_positives / self.true_positives[-1])

    @property
    def false_positive_rate(self) -> Array:
        return np.asarray(self.false_positives / self.false_positives[-1])

    @property
    def precision(self) -> Array:
        """The precision at each threshold. Unlike `sensitivity`, it has no initial zero."""
        return np.asarray(
            self.true_positives[1:] / (self.true_positives + self.false_positives)[1:]
        )

    @property
    def auroc(self) -> float:
        return float(np.trapezoid(self.sensitivity, self.false_positive_rate))

    @property
    def auprc(self) -> float:
        """Average precision."""
        return float(np.diff(self.sensitivity) @ self.precision)

    def compute_operating_point(self) -> dict[str, float]:
        """Return metrics at the highest threshold with a sensitivity of at least `SENSITIVITY`."""
        index = np.argmax(self.sensitivity >= SENSITIVITY)
        correct_count = (
            self.true_positives[index] + self.false_positives[-1] - self.false_positives[index]
        )
        return {
            "accuracy": float(correct_count / (self.true_positives[-1] + self.false_positives[-1])),
            "sensitivity": float(self.sensitivity[index]),
            "specificity": float(1 - self.false_positive_rate[index]),
        }


def _compute_bins(scores: Array, labels: Array) -> Array:
    """Return 2 * rank + label, where rank is the 0-based dense rank by descending score."""
    ranks = np.unique(np.where(np.isnan(scores), np.inf, -scores), return_inverse=True)[1]
    return np.asarray(ranks * 2 + labels)


def bootstrap_auroc_intervals(
    rankings: Sequence[Array], labels: Array, resamples: int, seed: int
) -> Array:
    """Return a (low, high) 95% percentile interval per ranking, by paired stratified bootstrap."""
    rng = np.random.default_rng(seed)
    classes = np.flatnonzero(labels), np.flatnonzero(~labels)
    bins = [_compute_bins(scores, labels) for scores in rankings]
    areas = np.empty((resamples, len(rankings)))
    for row in areas:
        sampled_indices = np.concatenate([rng.choice(members, members.size) for members in classes])
        multiplicities = np.bincount(sampled_indices, minlength=labels.size).astype(float)
        row[:] = [RocCurve._from_bins(ranking_bins, multiplicities).auroc for ranking_bins in bins]
    return np.percentile(areas, (2.5, 97.5), axis=0).T
