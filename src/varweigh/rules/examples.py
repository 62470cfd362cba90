"""Runs the `expect` statements of a rule set."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from varweigh.rules.compiler.program import Example, Rule, RuleSet
from varweigh.rules.engine.conditions import ExpressionCompiler
from varweigh.rules.engine.tables import MAX_ROWS
from varweigh.rules.inference import derive
from varweigh.schema.derivation import Derivation
from varweigh.schema.entities import Observation
from varweigh.schema.entity_registry import get_reference_fields
from varweigh.schema.graph import Graph

ALLELE = "1:1000:A:G"
GENE = "GENE"

_TOLERANCE = 0.00501
_DEFAULTS: dict[str, dict[str, Any]] = {
    "Variant": {"id": ALLELE, "chrom": "1", "pos": 1000, "ref": "A", "alt": "G"},
    "Gene": {"id": GENE},
    "Consequence": {"gene": GENE},
    "Qtl": {"gene": GENE},
}


@dataclass(frozen=True)
class ExampleResult:
    rule: str
    location: str
    """The file name and line number of the `expect` statement."""
    passed: bool
    expected: str
    actual: str
    """The rule's result, formatted for display."""
    points: float | None


def run_examples(rule_set: RuleSet, *, max_rows: int = MAX_ROWS) -> list[ExampleResult]:
    """Return a result for each `expect` statement. `max_rows` is divided equally among them."""
    examples = [(rule, example) for rule in rule_set.rules for example in rule.examples]
    return [_run_example(rule_set, *pair, max_rows // len(examples)) for pair in examples]


def _run_example(rule_set: RuleSet, rule: Rule, example: Example, max_rows: int) -> ExampleResult:
    replacing_rules = [w.rule for w in rule_set.scheme.weighings if rule.name in w.replaces]
    subset = _select_dependencies(rule_set, {rule.name, *replacing_rules})
    derivation = derive(subset, _build_graph(subset, example), max_rows=max_rows)
    subject = ALLELE if rule.about == "variant" else GENE
    findings = derivation.findings.filter(variant=subject)
    replaced_by = [name for name in replacing_rules if name in findings["rule"]]
    strengths = [] if replaced_by else findings.filter(rule=rule.name)["strength"].to_list()
    points = max(strengths, key=abs, default=None)
    facts = derivation.facts.filter(subject=subject, rule=rule.name)

    if example.points is not None:
        passed = points is not None and abs(points - example.points) < _TOLERANCE
    elif example.fact is not None:
        passed = _has_fact(derivation, rule, example, facts["node"])
    else:
        passed = points is None and (facts.is_empty() or bool(replaced_by))
    descriptions = facts["statement"].unique().sort().to_list()
    descriptions += [] if points is None else [f"{round(points, 2):+g}"]
    note = f" (replaced by {', '.join(replaced_by)})" if replaced_by else ""
    return ExampleResult(
        rule.name,
        example.location,
        passed,
        example.expected,
        (" and ".join(descriptions) or "nothing") + note,
        points,
    )


def _has_fact(derivation: Derivation, rule: Rule, example: Example, nodes: pl.Series) -> bool:
    facts = derivation.relations[rule.relation or ""].rename({"subject": rule.about})
    tests = map(ExpressionCompiler().compile, example.fact or ())
    return not facts.filter(pl.col("node").is_in(nodes.implode()), *tests).is_empty()


def _select_dependencies(rule_set: RuleSet, names: set[str]) -> RuleSet:
    """Return `rule_set` restricted to the rules in `names` and their dependencies."""
    premise_tables = (
        p.table for rule in rule_set.rules if rule.name in names for p in rule.premises
    )
    tables = rule_set.get_table_dependencies(*premise_tables)
    strata = (
        replace(s, rules=tuple(r for r in s.rules if r.name in names or r.relation in tables))
        for s in rule_set.strata
    )
    retained_strata = tuple(stratum for stratum in strata if stratum.rules)
    relations = {
        name: rule_set.relations[name] for stratum in retained_strata for name in stratum.relations
    }
    return replace(rule_set, strata=retained_strata, relations=relations)


def _build_graph(rule_set: RuleSet, example: Example) -> Graph:
    """Build a graph of the example's records in which every lookup has succeeded."""
    records: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for entity, fields in example.records:
        records[entity].append(_fill_defaults(rule_set, entity, fields))
    for entity_name in ("Variant", "Gene"):
        if not any(record["id"] == _DEFAULTS[entity_name]["id"] for record in records[entity_name]):
            records[entity_name].append(_fill_defaults(rule_set, entity_name, {}))
    gives = sorted(rule_set.entities)
    lookups = [
        {"source": "example", "gives": gives, "subject": subject, "outcome": "answered"}
        for subject in set(_iter_referenced_ids(rule_set, records))
    ]
    return Graph.from_records(records, lookups, catalogue=rule_set.catalogue)


def _fill_defaults(rule_set: RuleSet, entity: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    model = rule_set.catalogue[entity]
    record = dict(_DEFAULTS.get(entity, {}))
    if issubclass(model, Observation):
        record[model.subject] = ALLELE if model.subject == "variant" else GENE
    return record | dict(fields)


def _iter_referenced_ids(
    rule_set: RuleSet, records: Mapping[str, list[dict[str, Any]]]
) -> Iterator[str]:
    for entity, rows in records.items():
        fields = ("id", *get_reference_fields(rule_set.catalogue[entity]))
        yield from (row[f] for row in rows for f in fields if isinstance(row.get(f), str))
