"""Penalized logistic regression for the weights of a fixed set of counted findings."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from math import inf, log
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import linalg, optimize, sparse, special

from varweigh.schema.derivation import RuleWeight, ScoringScheme
from varweigh.schema.indexes import Array
from varweigh.scoring.evidence import ODDS_PER_POINT

STEP = 0.01
"""The precision of fitted points, and the minimum step of a curve, which keeps it monotonic."""

# Penalty coefficients relative to the mean log loss, tuned on the data sets of docs/accuracy.md.
CURVATURE_PENALTY = 1e-5  # second differences of a curve
SHRINKAGE_PENALTY = 1e-5  # squared points, regardless of allele count
CENTERING_PENALTY = 1e-2  # a predictor's mean points: the presence of a score is not evidence
SHARE_PENALTY = 1e-4  # unequal shares in a blend
SLOPE_PENALTY = 5e-4  # differences between samples in log odds per point
LIMIT_PENALTY = 1.0  # points beyond a limit

DROPOUT_RATE = 0.6
DROPOUT_LOSS_WEIGHT = 0.03
"""The fraction of the loss from allele copies that omit blended scores at `DROPOUT_RATE`.

Users rarely have every predictor, so each curve must be valid without the others.
"""

_MAX_STEPS, _TOLERANCE, _RIDGE = 100, STEP / 20, 1e-9
_LOSS_TOLERANCE = 1e-6
_TRUST_RADII = 2.0, 0.5
"""The maximum step length for points and for log-scale parameters."""
_UNBOUNDED = (-np.inf, np.inf)
_LOG_ODDS_PER_POINT = log(ODDS_PER_POINT)


class CurveLimit(NamedTuple):
    """Bounds on the points of a curve at the input `value`."""

    value: float
    min_points: float = -inf
    max_points: float = inf


CurveLimits = Mapping[str, Sequence[CurveLimit]]
"""Limits by rule name. A curve bounded on both sides at a finite input value is not centred."""


@dataclass(frozen=True)
class _ParameterBlock:
    """The parameters of one rule: its points, or a curve's first knot and its increments."""

    design: Array
    """The matrix that maps knot points to finding strengths."""
    heights: Array
    """The matrix that maps parameters to knot points."""
    penalty: Array
    start: Array
    bounds: list[tuple[float, float]]


def _build_fixed_block(strengths: Array) -> _ParameterBlock:
    return _ParameterBlock(
        strengths[:, None], np.ones((1, 1)), np.zeros((1, 1)), np.ones(1), [(1, 1)]
    )


def _build_constant_block(points: float, finding_count: int) -> _ParameterBlock:
    bounds = [(STEP, np.inf) if points > 0 else (-np.inf, -STEP)]
    penalty = np.full((1, 1), SHRINKAGE_PENALTY / 100)
    return _ParameterBlock(
        np.ones((finding_count, 1)), np.ones((1, 1)), penalty, np.array([points]), bounds
    )


def _build_interpolation_matrix(rule: RuleWeight, values: Array) -> Array:
    """Return the matrix that maps the knot points of `rule` to the points at `values`."""
    knots = [value for value, _ in rule.curve]
    return np.column_stack([np.interp(values, knots, knot) for knot in np.eye(len(knots))])


def _build_curve_block(
    rule: RuleWeight, values: Array, importance: Array, is_centred: bool
) -> _ParameterBlock:
    knots, points = np.array(rule.curve).T
    is_anchored = points[0] == 0
    heights = np.tril(np.full((knots.size, knots.size), 1.0 if points[-1] >= points[0] else -1.0))
    heights[:, 0] = 1
    design = _build_interpolation_matrix(rule, values)
    second_differences = np.diff(heights, 2, axis=0)
    penalty = (
        CURVATURE_PENALTY * second_differences.T @ second_differences
        + SHRINKAGE_PENALTY * heights.T @ heights / knots.size
    )
    if is_centred and not is_anchored:
        mean = np.average(design, axis=0, weights=importance) @ heights
        penalty += CENTERING_PENALTY * np.outer(mean, mean)
    start = np.r_[points[0], abs(np.diff(points)).clip(STEP)]
    bounds = [(0.0, 0.0) if is_anchored else _UNBOUNDED, *[(STEP, np.inf)] * (knots.size - 1)]
    return _ParameterBlock(design, heights, penalty, start, bounds)


class Regression:
    """A model whose parameters are the rule blocks, log shares, and per-sample intercept and slope.

    Each sample has a separate slope because label noise differs between samples. The geometric
    mean of the slopes is one point. Parameters that are not fitted have equal bounds.
    """

    def __init__(
        self,
        scheme: ScoringScheme,
        fitted: Collection[str],
        labels: pl.DataFrame,
        counted: pl.DataFrame,
        limits: CurveLimits,
    ) -> None:
        """`labels` has `label sample`. The `allele` column of `counted` is a row index into it."""
        self.scheme, self.rules, self.fitted = scheme, scheme.weighings, fitted
        self.limits = {name: limits.get(name, ()) for name in fitted}
        self.blends = [line.name for line in scheme.lines if line.counts == "blend"]
        self.label, self.sample = (np.tile(labels[name], 2) for name in ("label", "sample"))
        self.sample_count = int(self.sample.max()) + 1
        self.importance = np.outer(
            (1 - DROPOUT_LOSS_WEIGHT, DROPOUT_LOSS_WEIGHT), _compute_allele_weights(labels)
        ).ravel()

        is_blended = pl.col("line").is_in(self.blends)
        rule_findings = [
            self._add_dropout_copies(rule, counted.filter(rule=rule.rule), labels.height)
            for rule in self.rules
        ]
        self.blocks = list(map(self._build_block, self.rules, rule_findings, strict=True))
        self.design = sparse.block_diag([sparse.csr_array(b.design) for b in self.blocks], "csr")
        self.heights = linalg.block_diag(*(block.heights for block in self.blocks))
        self.penalty = linalg.block_diag(
            *(block.penalty for block in self.blocks),
            np.diag(
                np.repeat(
                    (SHARE_PENALTY, 0, SLOPE_PENALTY),
                    (len(self.rules), self.sample_count, self.sample_count),
                )
            ),
        )
        self.limit_matrix, self.min_points, self.max_points = self._build_limit_constraints()

        counted = pl.concat(rule_findings)
        self.allele = counted["allele"].to_numpy().astype(np.intp)
        self.reliability = counted["reliability"].to_numpy()
        self.rule = np.repeat(
            np.arange(len(rule_findings)), [frame.height for frame in rule_findings]
        )
        # A finding outside a blend forms a singleton group.
        blend = pl.struct("allele", "line", alone=pl.when(~is_blended).then(pl.int_range(pl.len())))
        self.blend = counted.select(blend.rank("dense") - 1).to_series().to_numpy().astype(np.intp)

    def _add_dropout_copies(
        self, rule: RuleWeight, findings: pl.DataFrame, allele_count: int
    ) -> pl.DataFrame:
        """Return `findings` and their copies after dropout, offset by `allele_count`."""
        retained = findings
        if rule.line in self.blends:
            # Draw per rule and allele, so that dropout is independent of other findings.
            draws = np.random.default_rng(list(rule.rule.encode())).random(allele_count)
            retained = findings.filter(draws[findings["allele"].to_numpy()] >= DROPOUT_RATE)
        return pl.concat([findings, retained.with_columns(pl.col("allele") + allele_count)])

    def _build_block(self, rule: RuleWeight, findings: pl.DataFrame) -> _ParameterBlock:
        if rule.rule not in self.fitted:
            return _build_fixed_block(findings["strength"].to_numpy())
        if rule.points is not None:
            return _build_constant_block(rule.points, findings.height)
        importance = self.importance[findings["allele"].to_numpy()]
        is_anchored = any(np.isfinite(limit).all() for limit in self.limits[rule.rule])
        is_centred = rule.line in self.blends and not is_anchored
        return _build_curve_block(rule, findings["value"].to_numpy(), importance, is_centred)

    def _build_limit_constraints(self) -> tuple[Array, Array, Array]:
        """Return the matrix from parameters to limited points, and their lower and upper bounds."""
        limits = [np.reshape(self.limits.get(rule.rule, ()), (-1, 3)) for rule in self.rules]
        matrices = [
            _build_interpolation_matrix(rule, rule_values[:, 0]) @ block.heights
            if rule_values.size
            else block.heights[:0]
            for rule, block, rule_values in zip(self.rules, self.blocks, limits, strict=True)
        ]
        padding = np.zeros((0, len(self.rules) + 2 * self.sample_count))
        _, lower_bounds, upper_bounds = np.concatenate(limits).T
        return linalg.block_diag(*matrices, padding), lower_bounds, upper_bounds

    def _split_parameters(self, parameters: Array) -> list[Array]:
        sizes = (self.design.shape[1], len(self.rules), self.sample_count)
        return np.split(parameters, np.cumsum(sizes))

    def _compute_forward_pass(self, parameters: Array) -> tuple[Array, Array, Array, Array]:
        """Return points and blend fraction per finding, and slope and log odds per allele."""
        steps, log_shares, intercepts, log_slopes = self._split_parameters(parameters)
        points = self.design @ (self.heights @ steps) * self.reliability
        share = np.exp(log_shares)[self.rule]
        blend_fraction = share / np.bincount(self.blend, share)[self.blend]
        slope = _LOG_ODDS_PER_POINT * np.exp(log_slopes - log_slopes.mean())[self.sample]
        score = np.bincount(self.allele, blend_fraction * points, self.label.size)
        return points, blend_fraction, slope, score * slope + intercepts[self.sample]

    def compute_loss(self, parameters: Array) -> float:
        *_, log_odds = self._compute_forward_pass(parameters)
        log_loss = self.importance @ np.logaddexp(0, np.where(self.label, -log_odds, log_odds))
        points = self.limit_matrix @ parameters
        limit_penalty = (
            LIMIT_PENALTY * np.square(points - points.clip(self.min_points, self.max_points)).sum()
        )
        return float(log_loss + limit_penalty + parameters @ self.penalty @ parameters)

    def _compute_derivatives(self, parameters: Array) -> tuple[Array, Array]:
        """Return the gradient and Gauss-Newton Hessian of the loss, excluding the limit penalty."""
        points, blend_fraction, slope, log_odds = self._compute_forward_pass(parameters)
        deviation = points - np.bincount(self.blend, blend_fraction * points)[self.blend]
        alleles, finding_slope = np.arange(self.label.size), slope[self.allele] * blend_fraction
        gain = log_odds - self._split_parameters(parameters)[2][self.sample]

        def build_sparse_block(
            values: Array, rows: Array, columns: Array, width: int
        ) -> sparse.csr_array:
            return sparse.csr_array((values, (rows, columns)), (alleles.size, width))

        findings = np.arange(blend_fraction.size)
        # Derivatives of the log odds with respect to each knot, share, intercept and slope.
        jacobian = sparse.hstack(
            [
                build_sparse_block(
                    finding_slope * self.reliability, self.allele, findings, blend_fraction.size
                )
                @ self.design,
                build_sparse_block(
                    finding_slope * deviation, self.allele, self.rule, len(self.rules)
                ),
                build_sparse_block(np.ones(alleles.size), alleles, self.sample, self.sample_count),
                build_sparse_block(gain, alleles, self.sample, self.sample_count),
            ],
            "csr",
        )
        centred = np.eye(self.sample_count) - 1 / self.sample_count
        chain = linalg.block_diag(
            self.heights, np.eye(len(self.rules) + self.sample_count), centred
        )
        probability = special.expit(log_odds)
        variance = sparse.diags_array(self.importance * probability * (1 - probability))
        gradient = chain.T @ (jacobian.T @ (self.importance * (probability - self.label)))
        curvature = chain.T @ (jacobian.T @ (variance @ jacobian)).toarray() @ chain
        return gradient + 2 * self.penalty @ parameters, curvature + 2 * self.penalty

    def _compute_step(self, parameters: Array, lower: Array, upper: Array) -> Array:
        """Return the step that minimizes the quadratic model of the loss, within the bounds.

        This is non-negative least squares: each parameter is measured from its nearer bound, and
        each finite limit adds a slack variable. The other bound is enforced by scaling the step.
        """
        gradient, curvature = self._compute_derivatives(parameters)
        free, stiffness = np.flatnonzero(lower < upper), np.sqrt(2 * LIMIT_PENALTY)
        cholesky_factor = linalg.cholesky(
            curvature[np.ix_(free, free)] + _RIDGE * np.eye(free.size)
        )
        points = self.limit_matrix @ parameters
        margins = np.r_[points - self.min_points, self.max_points - points]
        is_finite = np.isfinite(margins)
        constraints = np.r_[self.limit_matrix, -self.limit_matrix][np.ix_(is_finite, free)]
        system = np.r_[cholesky_factor, stiffness * constraints]
        target = np.r_[
            -linalg.solve_triangular(cholesky_factor, gradient[free], trans="T"),
            -stiffness * margins[is_finite],
        ]
        slack_columns = -stiffness * np.eye(target.size)[:, free.size :]

        radius = np.where(free < self.heights.shape[1], *_TRUST_RADII)
        max_decrease = np.minimum((parameters - lower)[free], radius)
        max_increase = np.minimum((upper - parameters)[free], radius)
        direction = np.where(max_decrease <= max_increase, 1.0, -1.0)
        origin = -direction * np.minimum(max_decrease, max_increase)
        solution, _ = optimize.nnls(
            np.c_[system * direction, slack_columns],
            target - system @ origin,
            maxiter=100 * target.size,
        )
        distance = solution[: free.size]
        free_step = origin + direction * distance
        opposite_bound = np.maximum(max_decrease, max_increase)
        step = np.zeros(parameters.size)
        step[free] = free_step / (direction * free_step / opposite_bound).max(initial=1)
        return step

    def solve(self) -> ScoringScheme:
        shares = [log(rule.share) for rule in self.rules]
        parameters = np.concatenate(
            [*(b.start for b in self.blocks), shares, [0] * 2 * self.sample_count]
        )
        bounds = [bound for block in self.blocks for bound in block.bounds]
        bounds += [
            (-3, 3) if rule.rule in self.fitted and rule.line in self.blends else (share, share)
            for rule, share in zip(self.rules, shares, strict=True)
        ]
        lower, upper = np.array(bounds + [_UNBOUNDED] * 2 * self.sample_count).T
        parameters = parameters.clip(lower, upper)
        # Start each sample at even odds.
        mean = np.bincount(self.sample, self.importance * self._compute_forward_pass(parameters)[3])
        self._split_parameters(parameters)[2][:] = -mean / np.bincount(self.sample, self.importance)
        for _ in range(_MAX_STEPS):
            step = self._compute_step(parameters, lower, upper)
            previous_loss = self.compute_loss(parameters)
            while (
                abs(step).max() > _TOLERANCE
                and self.compute_loss(parameters + step) > previous_loss
            ):
                step /= 2
            parameters += step
            if previous_loss - self.compute_loss(parameters) < _LOSS_TOLERANCE:
                break
        return self._build_scheme(parameters)

    def _build_scheme(self, parameters: Array) -> ScoringScheme:
        steps, log_shares, intercepts, _ = self._split_parameters(parameters)
        by_rule = np.split(steps, np.cumsum([block.start.size for block in self.blocks])[:-1])
        weighings = tuple(
            _update_weighing(rule, block.heights @ rule_values, share)
            if rule.rule in self.fitted
            else rule
            for rule, block, rule_values, share in zip(
                self.rules, self.blocks, by_rule, np.exp(log_shares), strict=True
            )
        )
        # The classes were balanced for the fit; this restores the sample's class ratio.
        prior = special.expit(intercepts[0] + special.logit(self.label.mean()))
        rounded_prior = (
            float(f"{np.clip(prior, 1e-6, 0.999):.3g}") if self.sample_count == 1 else None
        )
        return self.scheme.model_copy(update={"weighings": weighings, "prior": rounded_prior})


def _compute_allele_weights(labels: pl.DataFrame) -> Array:
    """Return weights that balance the classes and grow as the fourth root of sample size."""
    weight = pl.len().over("sample") ** 0.25 / pl.len().over("sample", "label")
    return labels.select(weight / weight.sum()).to_series().to_numpy()


def _update_weighing(rule: RuleWeight, heights: Array, share: float) -> RuleWeight:
    points = [round(float(height), 2) + 0.0 for height in heights]
    curve = tuple(zip((value for value, _ in rule.curve), points, strict=False))
    weight = {"curve": curve} if rule.curve else {"points": points[0]}
    return rule.model_copy(update={**weight, "share": round(float(share), 2)})
