"""SuSiE-RSS (Zou et al. 2022): a sum of single effects, fitted to z-scores and a panel's LD."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from varweigh.genomics.fine_mapping import select_credible_set
from varweigh.genomics.ld import Floats

MAX_ITERATIONS = 100
_MIN_PURITY = 0.5
"""The minimum absolute correlation between any two members of a credible set."""
_PURITY_BLOCK_SIZE = 64
_MIN_PRIOR_VARIANCE = 1e-9
_INITIAL_PRIOR_VARIANCE = 0.2
_LOG_VARIANCE_BOUNDS = (-30, 15)


@dataclass(frozen=True)
class SusieFit:
    alpha: Floats
    """Effects by variants: the probability that each variant is the one with that effect."""
    prior_variances: Floats
    credible_sets: dict[int, NDArray[np.intp]]
    """The variant indexes of each effect that has a pure 95% set, most probable first."""
    has_converged: bool

    def compute_pips(self, effects: list[int] | None = None) -> Floats:
        """Return the inclusion probabilities over `effects`: by default, all non-null ones."""
        rows = self.prior_variances > _MIN_PRIOR_VARIANCE if effects is None else effects
        return np.asarray(1 - np.prod(1 - self.alpha[rows], axis=0))


def standardize_dosages(dosages: Floats) -> Floats:
    """Scale variants-by-samples `dosages` so that `x @ x.T` is their correlation matrix.

    A missing dosage (NaN) is imputed as the variant's mean. Every variant must be polymorphic.
    """
    centered = np.nan_to_num(dosages - np.nanmean(dosages, axis=1, keepdims=True))
    return np.asarray(centered / np.linalg.norm(centered, axis=1, keepdims=True))


def fit_susie(
    z: Floats,
    genotypes: Floats,
    sample_size: float,
    *,
    effect_count: int = 10,
    prior_variance: float | None = None,
    prior_weights: Floats | None = None,
    tolerance: float = 1e-3,
) -> SusieFit:
    """Fit `z` with the LD of `genotypes` (see `standardize_dosages`), at residual variance 1.

    Each effect's prior variance is estimated unless `prior_variance` is given. Iteration stops
    when the evidence lower bound rises by less than `tolerance`. The LD matrix is never formed.
    """
    scale = sample_size - 1
    xty = scale * z / np.sqrt(z**2 + sample_size - 2)
    weights = np.ones(len(z)) if prior_weights is None else prior_weights
    log_prior = np.log(weights / weights.sum())
    effect_count = min(effect_count, len(z))
    alpha, fitted = np.zeros((2, effect_count, len(z)))
    variances = np.full(effect_count, prior_variance or _INITIAL_PRIOR_VARIANCE)
    means, residual, elbo, has_converged = np.zeros_like(alpha), xty.copy(), -np.inf, False
    for _ in range(MAX_ITERATIONS):
        previous_elbo, elbo = elbo, 0.0
        for effect in range(effect_count):
            residual += fitted[effect]
            z_squared = residual**2 / scale
            if prior_variance is None:
                variances[effect] = _estimate_variance(
                    z_squared, log_prior, scale, variances[effect]
                )
            log_bf, alpha[effect] = _fit_single_effect(
                z_squared, log_prior, scale * variances[effect]
            )
            shrinkage = variances[effect] / (1 + scale * variances[effect])
            means[effect] = alpha[effect] * shrinkage * residual
            fitted[effect] = scale * (genotypes @ (means[effect] @ genotypes)) if shrinkage else 0
            # Minus the KL divergence, without the second moments, which the likelihood cancels.
            elbo += log_bf - means[effect] @ (residual - fitted[effect] / 2)
            residual -= fitted[effect]
        elbo += means.sum(axis=0) @ (xty + residual) / 2
        if has_converged := bool(elbo - previous_elbo < tolerance):
            break
    sets = _find_credible_sets(alpha, variances, genotypes)
    return SusieFit(alpha, variances, sets, has_converged)


def _fit_single_effect(
    z_squared: Floats, log_prior: Floats, variance_ratio: float
) -> tuple[float, Floats]:
    """Return the log Bayes factor and the posteriors. `variance_ratio` is prior over sampling."""
    log_weights = z_squared * (variance_ratio / (1 + variance_ratio) / 2) + log_prior
    maximum = log_weights.max()
    weights = np.exp(log_weights - maximum)
    total = weights.sum()
    return float(maximum + np.log(total) - np.log1p(variance_ratio) / 2), weights / total


def _estimate_variance(z_squared: Floats, log_prior: Floats, scale: float, current: float) -> float:
    """Return the prior variance with the highest marginal likelihood, which may be 0."""
    from scipy.optimize import minimize_scalar

    def compute_loss(variance: float) -> float:
        return -_fit_single_effect(z_squared, log_prior, scale * variance)[0]

    optimum = minimize_scalar(
        lambda log_variance: compute_loss(np.exp(log_variance)),
        bounds=_LOG_VARIANCE_BOUNDS,
        method="bounded",
    )
    variance = min(float(np.exp(optimum.x)), current, key=compute_loss)
    return variance if compute_loss(variance) < 0 else 0.0


def _find_credible_sets(
    alpha: Floats, variances: Floats, genotypes: Floats
) -> dict[int, NDArray[np.intp]]:
    sets: dict[int, NDArray[np.intp]] = {}
    for effect in np.flatnonzero(variances > _MIN_PRIOR_VARIANCE):
        members = select_credible_set(alpha[effect])
        is_duplicate = any(set(members) == set(other) for other in sets.values())
        if not is_duplicate and _is_pure(genotypes[members]):
            sets[int(effect)] = members
    return sets


def _is_pure(genotypes: Floats) -> bool:
    # In blocks, because a diffuse set is large and fails on its first rows.
    return all(
        np.abs(genotypes[start : start + _PURITY_BLOCK_SIZE] @ genotypes.T).min() >= _MIN_PURITY
        for start in range(0, len(genotypes), _PURITY_BLOCK_SIZE)
    )
