"""Evaluation of a method's rules on a graph, and scoring of the findings."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from varweigh.mediator.ranking.gene_rules import check_allele_rules, check_gene_rules
from varweigh.mediator.ranking.table import get_filter_columns
from varweigh.rules import RuleSet, derive, parse_rules
from varweigh.schema.derivation import Derivation
from varweigh.schema.entity_registry import EntityRegistry
from varweigh.schema.graph import Graph
from varweigh.schema.results import RankingOptions
from varweigh.scoring import evidence, paper
from varweigh.scoring.context import Context
from varweigh.scoring.profile import Profile
from varweigh.scoring.scores import ScoreResult

_FREQUENCY_COLUMNS = {"frequency", "frequency_filter", "max_frequency", "max_frequency_population"}


@dataclass(frozen=True)
class ScoredGraph:
    graph: Graph
    derivations: tuple[Derivation, ...]
    score_result: ScoreResult

    @cached_property
    def facts(self) -> pl.DataFrame:
        return pl.concat(derivation.facts for derivation in self.derivations)


class Ranker:
    def __init__(
        self, options: RankingOptions, catalogue: EntityRegistry, max_rows: int | None = None
    ) -> None:
        self.options, self.catalogue, self.max_rows = options, catalogue, max_rows
        texts = [(options.rules_text, options.rules_name), (options.beliefs_text, "uii")]
        self.rule_sets: list[RuleSet] = [
            parse_rules(text, catalogue, name=name or "rules", allow_files=False)
            for text, name in texts
            if text is not None
        ]
        for rule_set in self.rule_sets:
            check_allele_rules(rule_set)
        self.gene_rules: RuleSet | None = None
        if options.gene_rules_text is not None:
            self.gene_rules = parse_rules(
                options.gene_rules_text, catalogue, name="genes", allow_files=False
            )
            check_gene_rules(self.gene_rules)
        profile = options.profile_text and Profile.parse(options.profile_text, name="the profile")
        settings = options.model_dump(include={"tissue", "species", "condition", "assay", "hard"})
        self.context = Context(profile=profile or None, **settings)

    def __reduce__(self) -> tuple[Any, ...]:
        return Ranker, (self.options, self.catalogue, self.max_rows)

    @cached_property
    def entities(self) -> frozenset[str]:
        """The entities to fetch. `Linkage` is costly, so it is fetched only with `ld`."""
        entities = frozenset({"Consequence"}).union(*(rules.entities for rules in self.rule_sets))
        if self.gene_rules:
            # The genes near a signal are fetched by region, and not one by one.
            entities |= self.gene_rules.entities - {"Gene"}
        if get_filter_columns(self.options.where) & _FREQUENCY_COLUMNS:
            entities |= {"Frequency"}
        return entities | {"Linkage"} if self.options.ld else entities - {"Linkage"}

    def score(self, graph: Graph) -> ScoredGraph:
        first, *others = (self.derive(rule_set, graph) for rule_set in self.rule_sets)
        derivations = (first, *(_renumber_facts(first, other, graph) for other in others))
        return ScoredGraph(graph, derivations, self._compute_scores(graph, derivations))

    def derive(self, rule_set: RuleSet, graph: Graph) -> Derivation:
        limit = {"max_rows": self.max_rows} if self.max_rows else {}
        return derive(rule_set, graph, engine=self.options.engine, **limit)

    def _compute_scores(self, graph: Graph, derivations: tuple[Derivation, ...]) -> ScoreResult:
        match self.options.method:
            case "evidence":
                return evidence.weigh(graph, derivations[0], self.context)
            case "logical":
                return paper.logical(graph, derivations[0])
            case "probabilistic":
                return paper.probabilistic(graph, derivations[0])
        tree, beliefs = derivations
        return paper.combined(graph, tree, beliefs, self.options.formula)


def _renumber_facts(first: Derivation, second: Derivation, graph: Graph) -> Derivation:
    """Shift the fact nodes of `second` past those of `first`: both start at `graph.size`."""
    offset = first.facts.height

    def shift_node(node: pl.Expr) -> pl.Expr:
        return pl.when(node >= graph.size).then(node + offset).otherwise(node)

    premises = pl.col("premises").list.eval(shift_node(pl.element()))
    facts = second.facts.with_columns(premises, node=shift_node(pl.col("node")))
    return replace(second, facts=facts, encoded_findings=second.findings.with_columns(premises))
