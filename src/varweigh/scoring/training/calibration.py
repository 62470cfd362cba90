"""Fits rule weights to labels and cross-validates them by chromosome."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from varweigh.errors import ConfigError, InputError, format_suggestion
from varweigh.schema.derivation import Derivation, ScoringScheme
from varweigh.schema.graph import Graph
from varweigh.scoring.evidence import compute_probability, weigh
from varweigh.scoring.scores import ScoreResult
from varweigh.scoring.training.conditional import ConditionalRegression, compute_group_probability
from varweigh.scoring.training.regression import CurveLimits, Regression

MIN_ALLELES = 50
"""The minimum number of labelled alleles on which a rule must count to be fitted."""
ROUNDS = 2
"""The number of fits. The counted findings depend on the weights, so each round reselects them."""


@dataclass(frozen=True)
class Sample:
    """Labelled alleles with their findings."""

    graph: Graph
    derivation: Derivation
    labels: pl.DataFrame
    """`variant chrom label`, with a Boolean label. Grouped labels add `group posterior`."""

    @property
    def is_grouped(self) -> bool:
        return "group" in self.labels.columns

    def rescore(self, scheme: ScoringScheme) -> ScoreResult:
        """Score the existing firings with the strengths of `scheme`."""
        findings = self.derivation.findings
        strength, value = findings["strength"].to_numpy().copy(), findings["value"].to_numpy()
        rows = dict(findings.with_row_index().group_by("rule").agg("index").iter_rows())
        for rule in scheme.weighings:
            if rule_rows := rows.get(rule.rule):
                curve = np.array(rule.curve).T
                strength[rule_rows] = (
                    np.interp(value[rule_rows], *curve) if rule.curve else rule.points
                )
        findings = findings.with_columns(strength=strength)
        return weigh(self.graph, replace(self.derivation, scheme=scheme, encoded_findings=findings))

    def score_labels(self, scheme: ScoringScheme) -> pl.DataFrame:
        """Return the labels with `score` and `probability` under `scheme`."""
        scores = self.rescore(scheme).scores
        score = pl.col("score").fill_null(0.0)
        probability = (
            compute_probability(score, scheme.prior) if scheme.prior else pl.lit(None, pl.Float64)
        )
        if self.is_grouped:
            probability = compute_group_probability(score)
        rows = self.labels.join(scores, on="variant", how="left", maintain_order="left")
        return rows.with_columns(score, probability=probability)

    def filter_labels(self, predicate: pl.Expr) -> Sample:
        return replace(self, labels=self.labels.filter(predicate))


def fit_weights(
    samples: Sequence[Sample], keep: Collection[str] = (), limits: CurveLimits | None = None
) -> ScoringScheme:
    """Fit the weights of all rules, except the rules and lines named in `keep`.

    The `because` of each fitted rule records the fit. Only a single, ungrouped sample yields a
    prior. Grouped samples are fitted by a conditional likelihood, to which `limits` do not apply.
    """
    scheme = samples[0].derivation.scheme
    names = {name for rule in scheme.weighings for name in (rule.rule, rule.line)}
    for name in sorted(set(keep) - names):
        raise ConfigError(f"keep: unknown rule or line '{name}'. {format_suggestion(name, names)}")
    is_grouped = samples[0].is_grouped
    columns = ["variant", "label", *(("group", "posterior") if is_grouped else ())]
    labels = pl.concat(
        sample.labels.select(*columns, sample=pl.lit(index, pl.Int64)).sort(columns)
        for index, sample in enumerate(samples)
    ).with_row_index("allele")
    free_rules = [
        rule.rule
        for rule in scheme.weighings
        if (rule.curve or rule.points) and rule.rule not in keep and rule.line not in keep
    ]
    allele_counts: dict[str, int] = {}
    limits = limits or {}
    for _ in range(ROUNDS):
        counted = _collect_counted_findings(samples, scheme, labels)
        support = counted.filter(pl.col("rule").is_in(free_rules)).group_by("rule")
        eligible_rules = support.agg(pl.n_unique("allele")).filter(pl.col("allele") >= MIN_ALLELES)
        allele_counts |= dict(eligible_rules.iter_rows())
        if not allele_counts:
            raise InputError(
                f"No rule counts on {MIN_ALLELES} of the {labels.height:,} alleles that a fit may "
                "use. Give more labelled variants, or sources that cover them."
            )
        arguments = scheme, eligible_rules["rule"].to_list(), labels, counted, limits
        scheme = (
            ConditionalRegression(*arguments).solve_groups(labels)
            if is_grouped
            else Regression(*arguments).solve()
        )
    limit_notes = dict.fromkeys(limits, ", within limits set by judgement")
    because = {
        name: {"because": f"Fitted on {n:,} labelled alleles{limit_notes.get(name, '')}"}
        for name, n in allele_counts.items()
    }
    weighings = tuple(rule.model_copy(update=because.get(rule.rule)) for rule in scheme.weighings)
    return scheme.model_copy(update={"weighings": weighings})


def _collect_counted_findings(
    samples: Sequence[Sample], scheme: ScoringScheme, labels: pl.DataFrame
) -> pl.DataFrame:
    return pl.concat(
        sample.rescore(scheme)
        .ledger.filter("counted")
        .join(labels.filter(sample=index), on="variant")
        .select("allele", "rule", "line", "value", "strength", "reliability")
        for index, sample in enumerate(samples)
    ).sort("rule", "allele", "value", "reliability")


def split_chromosomes(samples: Sequence[Sample], folds: int) -> list[list[str]]:
    """Partition chromosomes into up to `folds` groups of similar size, so no gene spans folds."""
    chromosomes = pl.concat(sample.labels.select("chrom") for sample in samples)
    sizes = chromosomes.group_by("chrom").len().sort("len", "chrom", descending=True)
    if sizes.height < 2:
        raise InputError(
            "The labelled variants lie on one chromosome, so a fit could not be tested on "
            "another. Give variants from several."
        )
    groups: list[dict[str, int]] = [{} for _ in range(min(folds, sizes.height))]
    for chrom, size in sizes.iter_rows():
        min(groups, key=lambda group: sum(group.values()))[chrom] = size
    return [list(group) for group in groups]


def cross_validate(
    samples: Sequence[Sample],
    keep: Collection[str] = (),
    folds: int = 5,
    limits: CurveLimits | None = None,
) -> list[pl.DataFrame]:
    """Return `Sample.score_labels` per sample, fitted without each allele's chromosome."""
    fold_scores = []
    for group in split_chromosomes(samples, folds):
        is_held_out = pl.col("chrom").is_in(group)
        training = [sample.filter_labels(~is_held_out) for sample in samples]
        if any(sample.labels["label"].n_unique() < 2 for sample in training):
            raise InputError(
                f"Without chromosome {', '.join(group)} only one class is left. Each class needs "
                "variants on several chromosomes."
            )
        scheme = fit_weights(training, keep, limits)
        fold_scores.append(
            [sample.filter_labels(is_held_out).score_labels(scheme) for sample in samples]
        )
    return [pl.concat(frames).sort("variant") for frames in zip(*fold_scores, strict=True)]
