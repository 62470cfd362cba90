"""Maximum-likelihood fit of link strengths to the choice among each locus's genes."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from varweigh.schema.derivation import RuleWeight

PRIOR_LOGIT, PRIOR_PRECISION = -3.0, 0.04
"""A weak normal prior on each strength's logit, which also fixes their common scale."""


@dataclass(frozen=True)
class Curve:
    """A rule's free strengths, from the greatest. A knot with a strength of 0 stays at 0."""

    weighing: RuleWeight
    knot_indexes: list[int]

    @classmethod
    def from_weighing(cls, weighing: RuleWeight) -> Curve:
        strengths = [strength for _, strength in weighing.curve] or [1.0]
        indexes = [index for index, strength in enumerate(strengths) if strength]
        return cls(weighing, indexes if strengths[0] >= strengths[-1] else indexes[::-1])

    def build_basis(self, links: pl.DataFrame) -> np.ndarray:
        """Return the matrix that maps the free strengths to this rule's effects in `links`."""
        factor = (links["reliability"] * (links["rule"] == self.weighing.rule)).to_numpy()
        if not (knots := [knot for knot, _ in self.weighing.curve]):
            return factor[:, None]
        values, units = links["value"].fill_null(0).to_numpy(), np.eye(len(knots))
        columns = [np.interp(values, knots, units[index]) for index in self.knot_indexes]
        return factor[:, None] * np.stack(columns, axis=1)

    def apply_strengths(self, strengths: np.ndarray) -> RuleWeight:
        rounded = [float(f"{strength:.2g}") for strength in strengths]
        if not self.weighing.curve:
            return self.weighing.model_copy(update={"points": rounded[0]})
        fitted = dict(zip(self.knot_indexes, rounded, strict=True))
        curve = tuple((x, fitted.get(i, 0.0)) for i, (x, _) in enumerate(self.weighing.curve))
        return self.weighing.model_copy(update={"curve": curve})


def fit_strengths(
    weighings: list[RuleWeight], links: pl.DataFrame, candidates: pl.DataFrame
) -> list[RuleWeight]:
    """Return `weighings` with monotonic strengths that maximize the likelihood of the labels.

    `candidates` has `set locus gene label`, and `links` their counted links. A locus is weighted
    by the inverse of the number of loci that its causal gene labels in its set.
    """
    key, label = ["set", "locus", "gene"], pl.col("label")
    candidates = candidates.join(links, on=key, how="semi")
    candidates = candidates.filter(label.max().over("set", "locus") > 0).with_row_index("row")
    candidates = candidates.with_columns(
        group=pl.struct("set", "locus").rank("dense") - 1,
        causal_gene=pl.col("gene").filter(label > 0).min().over("set", "locus"),
    )
    loci = candidates.unique("group").sort("group")
    weights = loci.select(1 / pl.len().over("set", "causal_gene")).to_series().to_numpy()
    links = links.join(candidates.select(*key, "row"), on=key)
    rows, groups = links["row"].to_numpy(), candidates["group"].to_numpy()
    labels = candidates["label"].to_numpy()

    curves = [Curve.from_weighing(weighing) for weighing in weighings]
    basis = sparse.hstack([sparse.csr_array(c.build_basis(links)) for c in curves], format="csr")
    # A curve's parameters are its greatest logit, then non-positive steps.
    sizes = [len(curve.knot_indexes) for curve in curves]
    accumulate = sparse.block_diag([np.tril(np.ones((size, size))) for size in sizes]).toarray()
    is_first = np.concatenate([np.arange(size) == 0 for size in sizes])

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logits = accumulate @ parameters
        strengths = expit(logits)
        failures = 1 - basis @ strengths
        gene_failures = np.exp(np.bincount(rows, np.log(failures)))
        scores = 1 - gene_failures + 1e-12
        totals, positives = np.bincount(groups, scores), np.bincount(groups, scores * labels)
        score_gradient = weights[groups] * (1 / totals[groups] - labels / positives[groups])
        gradient = basis.T @ ((score_gradient * gene_failures)[rows] / failures)
        deviations = logits - PRIOR_LOGIT
        loss = weights @ np.log(totals / positives) + PRIOR_PRECISION / 2 * deviations @ deviations
        logit_gradient = gradient * strengths * (1 - strengths) + PRIOR_PRECISION * deviations
        return loss, accumulate.T @ logit_gradient

    solution = minimize(
        compute_loss,
        np.where(is_first, PRIOR_LOGIT, -1.0),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-12, 6) if first else (-6, 0) for first in is_first],
        options={"ftol": 1e-7},
    )
    strengths = np.split(expit(accumulate @ solution.x), np.cumsum(sizes)[:-1])
    return [curve.apply_strengths(part) for curve, part in zip(curves, strengths, strict=True)]
