"""Posterior probabilities of causality for one causal variant: ABF, PICS and colocalisation."""

import numpy as np
from numpy.typing import NDArray

from varweigh.genomics.ld import Floats

PRIOR_EFFECT_SD = 0.15
"""The prior SD of a causal effect, in trait SDs or log odds: coloc's default."""
COVERAGE = 0.95
_PICS_EXPONENT = 6.4
"""The exponent of |r| in the standard deviation that Farh et al. (2015) fitted."""


def compute_log_abf(z: Floats, se: Floats, prior_sd: Floats | float = PRIOR_EFFECT_SD) -> Floats:
    """Return the natural logarithm of Wakefield's approximate Bayes factor for association."""
    variance_ratio = (prior_sd / se) ** 2
    return 0.5 * (z**2 * variance_ratio / (1 + variance_ratio) - np.log1p(variance_ratio))


def compute_pics_weights(r2: Floats, lead_neg_log_p: Floats) -> Floats:
    """Return each proxy's probability of being causal, relative to its lead's."""
    from scipy.special import ndtr

    sd = np.sqrt((1 - r2 ** (_PICS_EXPONENT / 2)) * lead_neg_log_p) / 2
    deficit = (1 - r2) * lead_neg_log_p
    return np.asarray(2 * ndtr(-deficit / np.maximum(sd, 1e-12)))


def select_credible_set(posteriors: Floats, coverage: float = COVERAGE) -> NDArray[np.intp]:
    """Return the indexes of the fewest `posteriors` that sum to `coverage`, highest first."""
    order = np.argsort(-posteriors, kind="stable")
    return order[: np.searchsorted(posteriors[order].cumsum(), coverage) + 1]


def compute_coloc_posteriors(
    log_abf1: Floats, log_abf2: Floats, p1: float = 1e-4, p2: float = 1e-4, p12: float = 1e-5
) -> Floats:
    """Return the posteriors of H0 to H4 of `coloc.abf`, from two traits' aligned log ABFs.

    `p1`, `p2` and `p12` are a variant's priors of being causal for one trait, the other, or both.
    """
    sum1, sum2, shared = (np.logaddexp.reduce(x) for x in (log_abf1, log_abf2, log_abf1 + log_abf2))
    with np.errstate(divide="ignore"):  # H3 is impossible if one variant has all the evidence.
        distinct = sum1 + sum2 + np.log(-np.expm1(min(shared - sum1 - sum2, 0)))
    log_weights = np.log([1, p1, p2, p1 * p2, p12]) + np.array([0, sum1, sum2, distinct, shared])
    return np.asarray(np.exp(log_weights - np.logaddexp.reduce(log_weights)))
