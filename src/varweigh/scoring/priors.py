"""Priors for a downstream model: an inclusion probability and a Gaussian for each claim."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import polars as pl
from pydantic import Field

from varweigh.errors import InputError
from varweigh.schema.graph import Graph
from varweigh.scoring.claims import align_reports
from varweigh.scoring.context import Context
from varweigh.scoring.likelihoods import Calibration, Positive
from varweigh.scoring.overlap import (
    CLAIM_KEY,
    aggregate_units,
    assign_units,
    compute_inclusion_probability,
    select_calibrated_ratio,
)

Finite = Annotated[float, Field(allow_inf_nan=False)]


def inclusion_probability(score: float, baseline: float = 0.5, kappa: float = 1.0) -> float:
    """Return the prior P such that `logit(P) = logit(baseline) + kappa * score`."""
    return float(
        pl.select(compute_inclusion_probability(baseline, pl.lit(score, pl.Float64), kappa)).item()
    )


class Gaussian(NamedTuple):
    mean: float
    variance: float

    def tempered(self, weight: float) -> Gaussian | None:
        """Return the density raised to `weight` and normalized, or None if `weight` is 0."""
        _validate_weighting(self, weight)
        return Gaussian(self.mean, self.variance / weight) if weight else None

    def updated(self, contribution: Gaussian, weight: float = 1.0) -> Gaussian:
        """Return the product of this baseline and `contribution` tempered by `weight`."""
        _validate_weighting(self, weight)
        _validate_weighting(contribution, weight)
        return Gaussian(*_multiply_gaussians(self, contribution, weight))


def _validate_weighting(gaussian: Gaussian, weight: float) -> None:
    if not (0 < gaussian.variance < math.inf and 0 <= weight < math.inf):
        raise InputError(
            f"Tempering needs a variance above 0 and weight >= 0, got {gaussian}, {weight=}."
        )


def _multiply_gaussians[Amount: (float, pl.Expr)](
    baseline: Gaussian, contribution: Gaussian, weight: Amount
) -> tuple[Amount, Amount]:
    added = weight / contribution.variance
    precision = 1 / baseline.variance + added
    mean = (baseline.mean / baseline.variance + added * contribution.mean) / precision
    return mean, 1 / precision


class PriorModel(Calibration):
    """Parameters of the priors. The defaults are not fitted; set them before fitting a model."""

    baseline: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """The inclusion probability of a claim with no evidence."""
    kappa: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 1.0
    mean: Finite = 1.0
    variance: Positive = 4.0
    """With `mean`, the Gaussian that one unit of weight 1 contributes to a claim's coefficient."""
    baseline_mean: Finite = 0.0
    baseline_variance: Positive = 1.0


@dataclass(frozen=True)
class PriorEstimates:
    table: pl.DataFrame
    """A row for each claim that has a report."""
    units: pl.DataFrame
    reports: pl.DataFrame
    """Reports that the context excludes have a null `unit`."""


def estimate_priors(
    graph: Graph,
    genes: Collection[str],
    context: Context,
    model: PriorModel,
    *,
    partners: bool = False,
) -> PriorEstimates:
    """Estimate priors for pairs of `genes` in `context`, from interaction and pathway records."""
    reports = align_reports(graph, genes, context, partners=partners)
    reports = reports.with_columns(ratio=select_calibrated_ratio(model))
    is_applicable = (pl.col("relevance") >= context.floor) & (pl.col("weight") > 0)
    included = assign_units(reports.filter(is_applicable))
    units = aggregate_units(included, model.default_ratio, model.joint)
    excluded = reports.filter(~is_applicable).with_columns(
        unit_by=pl.lit("set aside: weight too low")
    )
    reports = pl.concat([included, excluded], how="diagonal")
    order = (
        *CLAIM_KEY,
        "unit",
        "database",
        "publication",
        "accession",
        "pathway",
        "assay",
        "weight",
    )
    return PriorEstimates(
        _build_claim_table(reports, units, model), units, reports.sort(order, nulls_last=True)
    )


def _build_claim_table(
    reports: pl.DataFrame, units: pl.DataFrame, model: PriorModel
) -> pl.DataFrame:
    weight, counted = pl.col("weight"), pl.col("counted")
    unit_label = pl.format("{} ({})", "unit", weight.round(3))
    totals = units.group_by(CLAIM_KEY).agg(
        # Sorted, since the order of a floating-point sum would show in its last digits.
        score=pl.col("log_ratio").sort().sum(),
        weight=weight.filter(counted).sort().sum(),
        units=counted.sum(),
        evidence=unit_label.filter(counted).str.join(", "),
    )
    report_counts = reports.group_by(CLAIM_KEY).agg(
        reports=pl.col("sources").list.len().sum(), set_aside=pl.col("unit").null_count()
    )
    claims = report_counts.join(totals, on=CLAIM_KEY, how="left")
    claims = claims.with_columns(pl.col("score", "weight", "units").fill_null(0))
    baseline = Gaussian(model.baseline_mean, model.baseline_variance)
    mean, variance = _multiply_gaussians(baseline, Gaussian(model.mean, model.variance), weight)
    return claims.select(
        "gene",
        "partner",
        "claim",
        compute_inclusion_probability(model.baseline, pl.col("score"), model.kappa).alias(
            "probability"
        ),
        "score",
        "weight",
        mean.alias("mean"),
        variance.alias("variance"),
        pl.when(weight > 0).then(model.mean).alias("tempered_mean"),
        pl.when(weight > 0).then(model.variance / weight).alias("tempered_variance"),
        "units",
        "reports",
        "set_aside",
        "evidence",
    ).sort(-pl.col("score"), "gene", "partner", "claim")
