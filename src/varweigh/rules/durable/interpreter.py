"""Row-wise evaluation of conditions and aggregates for the durable engine."""

import math
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any

from varweigh.rules.compiler.program import Aggregate, Premise, Rule
from varweigh.rules.language.expressions import BINARY_OPERATORS, Const, Expression, Ref
from varweigh.schema.gene_ids import strip_qualifier

Row = dict[str, Any]


def _contains(container: str | list[str], item: str) -> bool:
    return item.lower() in (
        container.lower() if isinstance(container, str) else map(str.lower, container)
    )


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "not": operator.not_,
    **BINARY_OPERATORS,
    "/": lambda a, b: a / b if b else None,
    "abs": abs,
    "log10": lambda a: math.log10(a) if a > 0 else None,
    "min": min,
    "max": max,
    "among": lambda text, *choices: strip_qualifier(text).lower() in choices,
    "in": lambda number, *choices: number in choices,
    "contains": _contains,
}
_AGGREGATES: dict[str, Callable[[list[Any]], float | None]] = {
    "count": lambda values: float(len(values)),
    "sum": lambda values: float(sum(values)),
    "mean": lambda values: sum(values) / len(values) if values else None,
    "min": lambda values: min(values, default=None),
    "max": lambda values: max(values, default=None),
}


def evaluate(expression: Expression, binding: Row) -> Any:
    """Evaluate `expression` on `binding` in three-valued logic, where None is unknown."""
    if isinstance(expression, Const):
        return expression.value
    if isinstance(expression, Ref):
        return binding[expression.column]
    values = [evaluate(operand, binding) for operand in expression.operands]
    if expression.name == "missing":
        return values[0] is None
    if expression.name in ("and", "or"):
        dominant_value = expression.name == "or"
        return (
            dominant_value
            if dominant_value in values
            else None
            if None in values
            else not dominant_value
        )
    return None if None in values else _FUNCTIONS[expression.name](*values)


def complete_firing(
    rule: Rule,
    matched_rows: Mapping[int, Row],
    native_conditions: Collection[Expression],
    rows: Mapping[tuple[str, str], list[Row]],
    incomplete_subjects: Mapping[str, Mapping[str, str]],
) -> Row | None:
    """Return the firing for a match of the positive premises, or None if the rule fails.

    `matched_rows` is keyed by premise index and `rows` by (table, key). The Rete network has
    already tested `native_conditions`. `incomplete_subjects[table][subject]` is an entity name.
    """
    binding: Row = {"subject": matched_rows[0][rule.premises[0].key], "incomplete_entity": None}
    for premise in rule.premises:
        conditions = [*premise.local_conditions, *premise.join_conditions]
        if premise.is_positive:
            binding |= _bind_row(premise, matched_rows[premise.step])
            conditions = [
                condition for condition in conditions if condition not in native_conditions
            ]
        else:
            anchor = binding[premise.anchor.column]
            members = [binding | _bind_row(premise, row) for row in rows[premise.table, anchor]]
            members = [m for m in members if all(evaluate(c, m) for c in conditions)]
            if anchor is None or (premise.is_negated and members):
                return None
            if premise.aggregate:
                binding |= _compute_aggregate(premise.step, premise.aggregate, members)
            binding["incomplete_entity"] = binding["incomplete_entity"] or incomplete_subjects[
                premise.table
            ].get(anchor)
            conditions = list(premise.post_conditions)
        if not all(evaluate(condition, binding) for condition in conditions):
            return None
    binding |= {f".{name}": evaluate(value, binding) for name, value in rule.arguments.items()}
    return binding | {"value": rule.along and evaluate(rule.along, binding)}


def _bind_row(premise: Premise, row: Row) -> Row:
    return {f"{premise.step}.{name}": value for name, value in row.items()}


def _compute_aggregate(step: int, aggregate: Aggregate, members: list[Row]) -> Row:
    members = sorted(members, key=operator.itemgetter(f"{step}._order"))
    value = aggregate.value or Const(1.0, "number")
    pairs = [(v, m[f"{step}.node"]) for m in members if (v := evaluate(value, m)) is not None]
    if aggregate.function in ("min", "max"):
        pairs.sort(key=operator.itemgetter(0), reverse=aggregate.function == "max")
    if aggregate.distinct:
        first_nodes = dict(reversed(pairs))
        pairs = [(value, node) for value, node in pairs if first_nodes[value] == node]
    return {
        aggregate.result.column: _AGGREGATES[aggregate.function]([value for value, _ in pairs]),
        f"{step}.node": [node for _, node in pairs[: aggregate.proof_size]],
    }
