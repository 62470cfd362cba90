"""Conditional logistic regression for grouped labels, such as the alleles of credible sets."""

from math import log

import numpy as np
import polars as pl
from scipy import optimize, sparse

from varweigh.schema.derivation import ScoringScheme
from varweigh.schema.indexes import Array
from varweigh.scoring.evidence import ODDS_PER_POINT
from varweigh.scoring.training.regression import Regression

PRIOR_SD = 2.0
"""The SD, in points, of the normal prior on each constant and on each increment of a curve."""
MIN_POSTERIOR = 1e-6
"""The floor of a statistical posterior, which keeps its logarithm finite."""
_LOG_ODDS_PER_POINT = log(ODDS_PER_POINT)


def get_log_posterior() -> pl.Expr:
    """Return the logarithm of `posterior`. In a group that has none, it is constant."""
    return pl.col("posterior").fill_null(0).clip(MIN_POSTERIOR).log()


def compute_group_probability(score: pl.Expr) -> pl.Expr:
    """Return each allele's probability of being the positive one of its `group`."""
    log_weight = get_log_posterior() + score * _LOG_ODDS_PER_POINT
    weight = (log_weight - log_weight.max()).exp()
    return (weight / weight.sum()).over("group")


def compute_group_metrics(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `group top_1 log_loss` from `group label probability`. Ties share the credit."""
    label, probability = pl.col("label"), pl.col("probability")
    return rows.group_by("group", maintain_order=True).agg(
        top_1=label.filter(probability >= probability.max() * (1 - 1e-9)).mean(),
        log_loss=-probability.filter(label).log().mean(),
    )


class ConditionalRegression(Regression):
    """Maximizes the likelihood of each group's positive alleles, given the group.

    `labels` also has `group posterior`. The log posterior is an offset, so the points measure what
    the evidence adds to it. Shares stay fixed. A group has no intercept, so no prior is fitted.
    """

    def solve_groups(self, labels: pl.DataFrame) -> ScoringScheme:
        """Return the fitted scheme. `labels` is the frame that was passed to the constructor."""
        group = labels.select(pl.struct("sample", "group").rank("dense") - 1).to_series().to_numpy()
        offset = labels.select(get_log_posterior()).to_series().to_numpy()
        label = labels["label"].to_numpy().astype(float)
        positive_count = np.bincount(group, label)
        log_shares = np.log([rule.share for rule in self.rules])
        features = self._build_features(log_shares)[: labels.height] * _LOG_ODDS_PER_POINT

        def compute_loss_and_gradient(steps: Array) -> tuple[float, Array]:
            log_weight = features @ steps + offset
            maxima = np.full(positive_count.size, -np.inf)
            np.maximum.at(maxima, group, log_weight)
            log_weight -= maxima[group]
            log_probability = log_weight - np.log(np.bincount(group, np.exp(log_weight)))[group]
            residual = positive_count[group] * np.exp(log_probability) - label
            loss = steps @ steps / (2 * PRIOR_SD**2) - label @ log_probability
            return float(loss), features.T @ residual + steps / PRIOR_SD**2

        solution = optimize.minimize(
            compute_loss_and_gradient,
            np.concatenate([block.start for block in self.blocks]),
            jac=True,
            method="L-BFGS-B",
            bounds=[bound for block in self.blocks for bound in block.bounds],
        )
        parameters = np.r_[solution.x, log_shares, np.zeros(2 * self.sample_count)]
        return self._build_scheme(parameters).model_copy(update={"prior": None})

    def _build_features(self, log_shares: Array) -> sparse.csr_array:
        """Return the matrix that maps the blocks' parameters to each allele's score."""
        share = np.exp(log_shares)[self.rule]
        weight = self.reliability * share / np.bincount(self.blend, share)[self.blend]
        findings = sparse.csr_array(
            (weight, (self.allele, np.arange(weight.size))), (self.label.size, weight.size)
        )
        return sparse.csr_array(findings @ self.design @ sparse.csr_array(self.heights))
