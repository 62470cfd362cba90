"""Warnings about valid rules that cannot fire or probably contain a typo."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches

from varweigh.rules.compiler.program import Premise, Rule, RuleSet, RuleWarning, find_reachable
from varweigh.rules.language.expressions import Expression, Op, Ref, get_constants
from varweigh.schema.terms import METHODS


def idle_rules(rule_set: RuleSet, offered: Collection[str]) -> list[RuleWarning]:
    """Return a warning for each rule that cannot fire if sources supply only `offered` entities."""
    catalogue = rule_set.catalogue
    # The mediator creates a record of an identified entity for every referenced ID.
    available_entities = {
        name
        for name in catalogue
        if name in offered
        or name in catalogue.input_entities
        or not catalogue.get_subject_field(name)
    }
    populated_tables = set(available_entities)
    # A table without a source is never complete, nor is a relation whose first premise reads it.
    dependents: dict[str, set[str]] = {}
    for rule in rule_set.rules:
        dependents.setdefault(rule.premises[0].table, set()).update(filter(None, [rule.relation]))
    incomplete_tables = find_reachable(dependents, *(catalogue.keys() - available_entities))

    def is_unsatisfiable(premise: Premise) -> bool:
        return (
            premise.table not in populated_tables
            if premise.is_positive
            else premise.table in incomplete_tables
        )

    idle_candidates = rule_set.rules
    while fireable_names := {
        rule.name for rule in idle_candidates if not any(map(is_unsatisfiable, rule.premises))
    }:
        populated_tables |= {
            rule.relation
            for rule in idle_candidates
            if rule.name in fireable_names and rule.relation
        }
        idle_candidates = [rule for rule in idle_candidates if rule.name not in fireable_names]
    warnings = list(rule_set.unresolved_rules)
    for rule in idle_candidates:
        missing_entities = (
            rule_set.get_entity_dependencies(
                *(p.table for p in rule.premises if is_unsatisfiable(p))
            )
            - available_entities
        )
        warnings.append(
            RuleWarning(
                rule.name, rule.location, f"no source gives {' or '.join(sorted(missing_entities))}"
            )
        )
    return warnings


def find_lint_warnings(rule_set: RuleSet) -> list[RuleWarning]:
    """Return a warning for each unknown prediction method that resembles one of `METHODS`."""
    return [
        RuleWarning(
            rule.name,
            rule.location,
            f"'{method}' is not a known method. Did you mean '{matches[0]}'?",
        )
        for rule in rule_set.rules
        for method in _iter_prediction_methods(rule)
        if method not in METHODS and (matches := get_close_matches(method, METHODS, 1, cutoff=0.8))
    ]


def _iter_prediction_methods(rule: Rule) -> Iterator[str]:
    stack: list[Expression] = [
        c for p in rule.premises if p.table == "Prediction" for c in p.local_conditions
    ]
    while stack:
        match stack.pop():
            case Op("among", (Ref("method"), *_)) as condition:
                yield from map(str, get_constants(condition))
            case Op(_, operands):
                stack += operands
