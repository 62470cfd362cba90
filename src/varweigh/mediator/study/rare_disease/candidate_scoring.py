"""Scoring of candidates with a rule set, by the engine and the scorer that score alleles."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from varweigh.rules import RuleSet, derive
from varweigh.schema.entities import Candidate
from varweigh.schema.frames import cast_to_schema
from varweigh.schema.graph import Graph
from varweigh.scoring.evidence import weigh
from varweigh.scoring.scores import ScoreResult

SECTION = pl.col("line").str.extract("^(allele|phenotype)").fill_null("genotype")
"""The part of a candidate's score that a finding's line belongs to."""


@dataclass(frozen=True, eq=False, repr=False)
class ScoredCandidates:
    candidates: pl.DataFrame
    """Any fields of `Candidate`, one row for each candidate."""
    rule_set: RuleSet

    @cached_property
    def _score_result(self) -> ScoreResult:
        # The engine scores variants, so each candidate is presented as one, named by its index.
        subjects = self.candidates.with_columns(variant=pl.int_range(pl.len()).cast(pl.String))
        records = {"Variant": subjects.select(id="variant"), "Candidate": subjects}
        graph = Graph.from_records(records, catalogue=self.rule_set.catalogue)
        return weigh(graph, derive(self.rule_set, graph))

    @cached_property
    def rows(self) -> pl.DataFrame:
        """Every field of `Candidate`, with `score`, in the order of `candidates`."""
        scores = self._score_result.scores
        values = pl.zeros(self.candidates.height, eager=True)
        values.scatter(scores["variant"].cast(pl.Int64), scores["score"])
        return cast_to_schema(Candidate, self.candidates).with_columns(score=values)

    @cached_property
    def findings(self) -> pl.DataFrame:
        """`index rule line label value points section` of the findings that have points."""
        findings = self._score_result.ledger.filter(pl.col("points") != 0)
        return findings.select(
            pl.col("variant").cast(pl.UInt32).alias("index"),
            *("rule", "line", "label", "value", "points"),
            section=SECTION,
        ).sort("index", -pl.col("points").abs(), "rule")


def select_best(rows: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Return the best scored candidate of each value of the columns `keys`, best first."""
    ordered = rows.sort("score", descending=True, maintain_order=True)
    return ordered.unique(keys, keep="first", maintain_order=True)
