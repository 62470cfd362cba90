"""Checks of z-scores against a panel's LD. `genotypes` come from `susie.standardize_dosages`."""

import numpy as np
from numpy.typing import NDArray

from varweigh.genomics.ld import Floats

_MIN_PARTNER_R2 = 0.6
_MAX_DEVIATION = 4
"""In standard deviations."""
# Fractions of a z-score that are tolerated: for the locus's other signals and the panel's
# sampling error, and for sample sizes that differ between variants.
_LD_ERROR, _SAMPLE_SIZE_ERROR = 0.15, 0.05


def find_outliers(
    z: Floats, genotypes: Floats, leads: NDArray[np.intp]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return which variants are in strong LD with one of `leads`, and which contradict that LD.

    A partner's z-score is expected to be r times its lead's, as in DENTIST-S (Kanai et al. 2022).
    """
    r, lead_z = genotypes[leads] @ genotypes.T, z[leads, None]
    is_partner = r**2 >= _MIN_PARTNER_R2
    is_partner[np.arange(len(leads)), leads] = False
    variance = (1 - r**2) * (1 + (_LD_ERROR * np.abs(z).max()) ** 2)
    variance += (_SAMPLE_SIZE_ERROR * lead_z) ** 2
    is_outlier = is_partner & ((z - r * lead_z) ** 2 > _MAX_DEVIATION**2 * variance)
    return np.asarray(is_partner.any(axis=0)), np.asarray(is_outlier.any(axis=0))


def estimate_inconsistency(z: Floats, genotypes: Floats) -> float:
    """Return the maximum likelihood s in z ~ N(0, (1 - s) R + s I), as Zou et al. (2022) define.

    It is 0 if the panel's LD matrix R explains `z`, and 1 if `z` ignores R.
    """
    vectors, singular_values, _ = np.linalg.svd(genotypes, full_matrices=False)
    projections = (z @ vectors) ** 2
    s = np.linspace(0.005, 1, 200)
    variances = np.outer(1 - s, singular_values**2) + s[:, None]
    deviance = (np.log(variances) + projections / variances).sum(axis=1)
    # The null space of R, which exists if variants outnumber samples.
    deviance += (len(z) - len(projections)) * np.log(s) + (z @ z - projections.sum()) / s
    return float(s[deviance.argmin()])
