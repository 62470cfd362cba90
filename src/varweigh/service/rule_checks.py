"""Checks of a user's rule text: errors, lint warnings and rules that cannot fire."""

from collections.abc import Iterable, Iterator

import polars as pl

from varweigh.errors import format_suggestion
from varweigh.mediator.core import Mediator
from varweigh.mediator.results.result import Result
from varweigh.rules import RuleSet, RuleSetError, find_lint_warnings, idle_rules, parse_rules
from varweigh.rules.compiler.program import Premise
from varweigh.rules.language.expressions import Expression, Op, Ref, get_constants
from varweigh.schema.entities import FAMILY_ENTITIES
from varweigh.service.models import RuleCheckResponse, RuleDiagnostic
from varweigh.service.rule_sets import EDITED_RULES_NAME


def check_rule_text(text: str, mediator: Mediator, result: Result | None) -> RuleCheckResponse:
    """Check `text` against the sources of `mediator`, and its changed rules against `result`."""
    catalogue = result.ranker.catalogue if result else mediator.catalogue
    try:
        rule_set = parse_rules(text, catalogue, name=EDITED_RULES_NAME, allow_files=False)
    except RuleSetError as error:
        return describe_rule_error(error)
    notes = [f"In rule {note.rule}, {note.message}" for note in find_lint_warnings(rule_set)]
    unreachable_rules = idle_rules(rule_set, mediator.get_source_set().get_available_entities())
    return RuleCheckResponse(
        rules=len(rule_set.rules) + len(rule_set.unresolved_rules),
        mistakes=[],
        notes=notes + (find_unmatched_rule_notes(rule_set, result) if result else []),
        idle=[f"{note.rule}: {note.message}" for note in unreachable_rules],
    )


def describe_rule_error(error: RuleSetError) -> RuleCheckResponse:
    """Return the diagnostics of `error`. One that is not in edited text names its file."""
    diagnostics = [
        RuleDiagnostic(line=line, message=message)
        if file == EDITED_RULES_NAME
        else RuleDiagnostic(line=None, message=f"{file}, line {line}: {message}")
        for file, line, message in error.diagnostics
    ]
    return RuleCheckResponse(rules=0, mistakes=diagnostics, notes=[], idle=[])


def find_unmatched_rule_notes(rule_set: RuleSet, result: Result) -> list[str]:
    """Say why each rule that differs from those of `result` matches none of its records."""
    previous_rules = {
        rule.name: (rule.premises, rule.weighing) for rule in result.ranker.rule_sets[0].rules
    }
    notes = []
    for rule in rule_set.rules:
        if previous_rules.get(rule.name) != (rule.premises, rule.weighing):
            reasons = (_find_mismatch(p, result) for p in rule.premises if p.is_positive)
            if reason := next(filter(None, reasons), None):
                notes.append(f"Rule {rule.name} cannot fire: {reason}")
    return notes


def _find_mismatch(premise: Premise, result: Result) -> str | None:
    entity, graph = premise.table, result.graph
    # A family's records are added to the graph only for the rules that read them.
    if entity not in graph.catalogue or (result.family and entity in FAMILY_ENTITIES):
        return None
    if (records := graph[entity]).is_empty():
        advice = " Rank the input again with LD proxies." * (entity == "Linkage")
        return f"this result has no {entity} record.{advice}"
    for field, constants in _iter_required_values(premise.local_conditions):
        if records.schema.get(field) == pl.String:
            values = records[field].drop_nulls().unique().sort().to_list()
            if not {value.lower() for value in values} & set(constants):
                suggestion = format_suggestion(constants[0], values) if values else ""
                choices = " or ".join(constants)
                return f"no {entity} record here has {field} = {choices}. {suggestion}".strip()
    return None


def _iter_required_values(conditions: Iterable[Expression]) -> Iterator[tuple[str, list[str]]]:
    """Yield each text field that `conditions` restrict, with its allowed values in lower case."""
    for condition in conditions:
        match condition:
            case Op("among", (Ref(field), *_)):
                yield field, list(map(str, get_constants(condition)))
            case Op("and", operands):
                yield from _iter_required_values(operands)
