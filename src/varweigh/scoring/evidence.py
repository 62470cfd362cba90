"""The `evidence` method: points = strength * reliability * relevance, summed over lines.

Points are summed as integer millionths, so a score is independent of the order of addition.
"""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import polars as pl

from varweigh.schema.derivation import Derivation, EvidenceLine, RuleWeight
from varweigh.schema.encoding import encode_text
from varweigh.schema.graph import Graph
from varweigh.schema.indexes import Array, build_indexes, compress_codes, find_group_maxima
from varweigh.schema.supporting_records import SupportingRecords
from varweigh.schema.text_columns import decode_text
from varweigh.scoring.context import Context
from varweigh.scoring.scores import ScoreResult
from varweigh.scoring.studies import find_excluded_findings

ODDS_PER_POINT = 2.08
"""The likelihood ratio of one point, so a point about doubles the odds."""

_MILLION = 1_000_000


def compute_probability[Number: (float, pl.Expr)](score: Number, prior: float) -> Number:
    """Return the probability of a calibrated claim at `score`. `prior` applies at score 0."""
    odds_against: Number = (1 - prior) / prior * ODDS_PER_POINT**-score
    return 1 / (1 + odds_against)


def weigh(graph: Graph, derivation: Derivation, context: Context | None = None) -> ScoreResult:
    """Score every allele that has findings in `derivation`, weighting records by `context`."""
    accumulator = _ScoreAccumulator(graph, derivation, context or Context())
    accumulator.apply_replacements()
    accumulator.select_strongest()
    accumulator.select_independent_studies()
    accumulator.apply_blend_shares()
    for line in sorted(derivation.scheme.lines, key=lambda line: line.name):
        if line.includes:
            accumulator.apply_includes(line)
    return ScoreResult(
        accumulator.compute_scores(),
        graph,
        (derivation.scheme,),
        accumulator.build_breakdown,
        build_contributions=accumulator.build_contributions,
    )


class _ScoreAccumulator:
    """The findings as parallel arrays, with points in millionths. Each step excludes some."""

    def __init__(self, graph: Graph, derivation: Derivation, context: Context) -> None:
        self.graph, self.scheme, self.findings = (
            graph,
            derivation.scheme,
            derivation.encoded_findings,
        )
        self.rules = sorted(self.scheme.weighings, key=lambda weighing: weighing.rule)
        self.rule_index = encode_text(self.findings["rule"]).evaluate(
            pl.col("rule")
            .cast(pl.Enum(rule.rule for rule in self.rules))
            .to_physical()
            .fill_null(0)
            .cast(pl.Int64)
        )
        self.rules_with_findings = {
            int(code): self.rules[code] for code in np.flatnonzero(np.bincount(self.rule_index))
        }
        self.lines_with_findings = {rule.line for rule in self.rules_with_findings.values()}
        self.allele_index = graph.encoding.alleles.encode(self.findings["variant"])
        self.records = SupportingRecords(self.findings)
        self.allele_count = int(self.allele_index.max(initial=-1)) + 1
        self.reason_codes: dict[str | None, int] = {None: 0}
        self.exclusion_code = np.zeros(self.findings.height, np.int32)
        self.is_representative = np.zeros(self.findings.height, bool)

        weights = context.compute_weights(graph)
        # The relevance of a finding is the minimum over its records.
        self.relevance = self.records.compute_minima(
            weights["node"], weights["relevance"].to_numpy(), 1.0
        )
        # Rounding removes the low bits of the product, which depend on the order of its factors.
        self.weight = self.findings["reliability"].to_numpy().round(12) * self.relevance
        self.strength = self.findings["strength"].to_numpy() * _MILLION
        self.standalone_points = _round_to_integers(self.strength * self.weight)
        self.points = self.standalone_points.copy()
        if weights.height:
            self.exclude(self.relevance == 0, "excluded by its context")
            self.exclude(self.relevance < context.floor, f"relevance below {context.floor:g}")
        self.exclude(self.weight == 0, "its records are given no belief")

    def map_rules(self, value: Callable[[RuleWeight], Any], dtype: type = np.int64) -> Array:
        return np.array([value(rule) for rule in self.rules], dtype).take(self.rule_index)

    def get_active_rows(self, lines: Collection[str]) -> Array:
        """Return the indices of the findings in `lines` that are not excluded."""
        if self.lines_with_findings.isdisjoint(lines):
            return np.zeros(0, np.int64)
        in_lines = self.map_rules(lambda rule: rule.line in lines, bool)
        return np.flatnonzero(in_lines & (self.exclusion_code == 0))

    def get_line_names(self, counts: str) -> list[str]:
        return [line.name for line in self.scheme.lines if line.counts == counts]

    def exclude(self, rows: Array, reason: str) -> None:
        code = self.reason_codes.setdefault(reason, len(self.reason_codes))
        self.exclusion_code[rows] = np.where(
            self.exclusion_code[rows], self.exclusion_code[rows], code
        )
        self.points[rows] = 0

    def sum_by_allele(self, rows: Array | slice, values: Array) -> Array:
        """Return the sum of `values[rows]` for each allele."""
        sums = np.zeros(self.allele_count, np.int64)
        np.add.at(sums, self.allele_index[rows], values[rows])
        return sums

    def apply_replacements(self) -> None:
        is_active = self.exclusion_code == 0
        names = {rule.rule for rule in self.rules_with_findings.values()}
        for code, rule in self.rules_with_findings.items():
            if (
                names.intersection(rule.replaces)
                and (rows := np.flatnonzero(is_active & (self.rule_index == code))).size
            ):
                has_finding = np.zeros(self.allele_count, bool)
                has_finding[self.allele_index[rows]] = True
                is_replaced = np.array([other.rule in rule.replaces for other in self.rules])
                replaced_rows = np.flatnonzero(
                    is_replaced[self.rule_index] & has_finding[self.allele_index]
                )
                self.exclude(replaced_rows, f"replaced by {rule.rule}")

    def select_strongest(self) -> None:
        """Select one finding per sign in each `best` line, and one per rule in each blend."""
        preference = self.records.compute_preferences(self.graph)
        for line in self.get_line_names("best"):
            rows = self.get_active_rows([line])
            points = self.standalone_points[rows]
            groups = self.allele_index[rows] * 2 + (points < 0)
            selected = find_group_maxima(
                groups, abs(points), -preference[rows], -self.rule_index[rows]
            )
            self.exclude(
                np.delete(rows, selected), f"line {line} counts only its strongest finding each way"
            )
            self.is_representative[rows[selected]] = True

        rows = self.get_active_rows(self.get_line_names("blend"))
        # Select a predictor's most damaging value. Negative values are compared by strength,
        # because points would favour a less reliable duplicate, which is closer to zero.
        points = self.standalone_points[rows]
        priority = np.where(points > 0, points, _round_to_integers(self.strength[rows]))
        groups = compress_codes(self.rule_index[rows]) * self.allele_count + self.allele_index[rows]
        self.exclude(
            np.delete(rows, find_group_maxima(groups, priority, abs(points))),
            "a blend takes a rule once",
        )

    def select_independent_studies(self) -> None:
        if (rows := self.get_active_rows(self.get_line_names("studies"))).size:
            candidates = decode_text(
                self.findings.select("rule", "line", "records")[rows]
            ).with_columns(
                row=pl.Series(rows),
                allele=self.allele_index[rows],
                worth=self.standalone_points[rows],
            )
            exclusions = find_excluded_findings(self.graph, self.scheme, candidates)
            for reason, excluded_rows in (
                exclusions.group_by("exclusion_reason").agg("row").iter_rows()
            ):
                self.exclude(np.array(excluded_rows), reason)

    def apply_blend_shares(self) -> None:
        """Scale each blended finding to its contribution to the weighted mean."""
        share = self.map_rules(lambda rule: round(rule.share * _MILLION))
        for line in self.get_line_names("blend"):
            rows = self.get_active_rows([line])
            total_share = self.sum_by_allele(rows, share).clip(1)[self.allele_index[rows]]
            self.points[rows] = _round_to_integers(
                self.standalone_points[rows] * (share[rows] / total_share)
            )

    def apply_includes(self, line: EvidenceLine) -> None:
        """Count either `line` or its included lines of the same sign, whichever is stronger.

        Lines of the opposite sign still count, so a weak verdict cannot cancel strong evidence.
        """
        if not (line_rows := self.get_active_rows([line.name])).size:
            return
        line_points = self.sum_by_allele(line_rows, self.points)
        same_sign_rows = []
        for included_line in line.includes:
            rows = self.get_active_rows([included_line])
            has_same_sign = (
                np.sign(self.sum_by_allele(rows, self.points)) * np.sign(line_points) > 0
            )
            same_sign_rows.append(rows[has_same_sign[self.allele_index[rows]]])
        rows = np.unique(np.concatenate(same_sign_rows))
        is_line_stronger = abs(line_points) >= abs(self.sum_by_allele(rows, self.points))
        self.exclude(
            rows[is_line_stronger[self.allele_index[rows]]], f"part of the {line.name} verdict"
        )
        self.exclude(
            line_rows[~is_line_stronger[self.allele_index[line_rows]]],
            "the evidence that it includes weighs more",
        )

    def compute_scores(self) -> pl.DataFrame:
        alleles = np.flatnonzero(np.bincount(self.allele_index))
        scores = self.sum_by_allele(slice(None), self.points)[alleles] / _MILLION
        return pl.DataFrame(
            {"variant": self.graph.encoding.alleles.decode(alleles), "score": scores}
        )

    def build_breakdown(self) -> pl.DataFrame:
        return self.findings.with_columns(
            relevance=self.relevance,
            worth=self.standalone_points / _MILLION,
            points=self.points / _MILLION,
            counted=self.exclusion_code == 0,
            exclusion_reason=pl.Series(list(self.reason_codes), dtype=pl.String)[
                self.exclusion_code
            ],
            consequence=self._find_consequences(self.findings, self.is_representative),
        )

    def build_contributions(self) -> pl.DataFrame:
        rows = np.flatnonzero(is_shown := (self.points != 0) | self.is_representative)
        # A frame with one chunk for each rule is faster to filter than to index.
        findings = self.findings.select("variant", "rule", "records").filter(is_shown).rechunk()
        return findings.with_columns(
            points=self.points.take(rows) / _MILLION,
            consequence=self._find_consequences(findings, self.is_representative.take(rows)),
        )

    def _find_consequences(self, findings: pl.DataFrame, is_representative: Array) -> pl.Series:
        """Return the node of the preferred `Consequence` of each representative finding."""
        nodes = self.graph.get_encoded("Consequence")["node"]
        indexes = SupportingRecords(findings).find_lowest(nodes, self.graph.consequence_keys)
        indexes[np.flatnonzero(~is_representative)] = -1
        return nodes.gather(build_indexes(indexes))


def _round_to_integers(millionths: Array) -> Array:
    return millionths.round().astype(np.int64)
