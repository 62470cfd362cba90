"""Fit a rule set to labelled variants, and write it as an ordinary rule file."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from varweigh.mediator.blocking import run_blocking
from varweigh.mediator.core import Mediator
from varweigh.mediator.options import build_options
from varweigh.mediator.progress import Progress
from varweigh.mediator.ranking.ranker import Ranker
from varweigh.mediator.tasks.labelled import LabelledGraph, Labels, retrieve_labelled_graph
from varweigh.rules import RuleSet, derive, reweigh
from varweigh.scoring.training.calibration import Sample, cross_validate, fit_weights
from varweigh.scoring.training.conditional import compute_group_metrics
from varweigh.scoring.training.metrics import RocCurve


@dataclass(frozen=True)
class Calibration:
    text: str
    """The rule file, fitted on every chromosome."""
    fitted_rules: list[str]
    """The rules whose weights were fitted."""
    prior: float | None
    held_out: pl.DataFrame
    """Columns `variant chrom label score probability`, cross-validated by chromosome."""
    metrics: pl.DataFrame
    """Columns `weights auroc auprc`, for the initial, cross-validated and in-sample scores.

    Grouped labels have `weights top_1 log_loss` instead.
    """
    labelled: LabelledGraph


async def build_sample(
    mediator: Mediator, labels: Labels, rules: str | Path | None, progress: Progress | None = None
) -> tuple[RuleSet, Sample, LabelledGraph]:
    """Retrieve the evidence for `labels` and apply `rules`, once for any number of fits."""
    rules = rules or ("gwas" if labels.group else None)
    ranker = Ranker(build_options(mediator.catalogue, rules=rules), mediator.catalogue)
    labelled = await retrieve_labelled_graph(mediator, labels, ranker.entities, progress)
    alleles = labelled.labels.filter(pl.n_unique("variant").over("site") == 1)
    if multiallelic_count := labelled.labels["site"].n_unique() - alleles["site"].n_unique():
        labelled.warnings.append(
            f"Left out: {multiallelic_count:,} rsIDs with several alleles, "
            "as the label may apply to any of them."
        )
    (rule_set,) = ranker.rule_sets
    return rule_set, Sample(labelled.graph, derive(rule_set, labelled.graph), alleles), labelled


def calibrate(
    mediator: Mediator,
    labels: Labels,
    *,
    rules: str | Path | None = None,
    keep: Collection[str] = (),
    folds: int = 5,
    progress: Progress | None = None,
) -> Calibration:
    """Fit the weights of `rules` to `labels`, cross-validated by chromosome. Blocks until done.

    `keep` names the rules and lines whose weights stay fixed.
    """
    rule_set, sample, labelled = run_blocking(build_sample(mediator, labels, rules, progress))
    (held_out,) = cross_validate([sample], keep, folds)
    initial_scheme, fitted_scheme = rule_set.scheme, fit_weights([sample], keep)
    scores = {
        "as they were": sample.score_labels(initial_scheme),
        "fitted, on unseen chromosomes": held_out,
        "fitted, on the alleles fitted to": sample.score_labels(fitted_scheme),
    }
    metrics = pl.DataFrame(
        {"weights": name, **_compute_metrics(rows, sample.is_grouped)}
        for name, rows in scores.items()
    ).with_columns(pl.selectors.float().round(4))
    fitted_rules = [
        weight.rule for weight in fitted_scheme.weighings if weight not in initial_scheme.weighings
    ]
    text = reweigh(rule_set, fitted_scheme.weighings, prior=fitted_scheme.prior)
    if sample.is_grouped:
        # An inherited prior was fitted to the previous weights.
        text = re.sub(r"(?m)^[ \t]*prior\s.*\n?", "", text)
    return Calibration(text, fitted_rules, fitted_scheme.prior, held_out, metrics, labelled)


def _compute_metrics(rows: pl.DataFrame, is_grouped: bool) -> dict[str, float]:
    if is_grouped:
        return compute_group_metrics(rows).drop("group").mean().row(0, named=True)
    curve = RocCurve.from_scores(rows["score"].to_numpy(), rows["label"].to_numpy())
    return {"auroc": curve.auroc, "auprc": curve.auprc}
