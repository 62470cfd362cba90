"""The worker process that runs durable-rules on one stratum per request.

The Rete network performs joins, chaining and simple comparisons. The interpreter evaluates what it
does not support: arithmetic, three-valued `not`, aggregates and negation of incomplete tables.
"""

import json
import pickle
import sys
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from varweigh.errors import VarweighError
from varweigh.rules.compiler.program import Premise, Rule
from varweigh.rules.durable.extension import load_extension
from varweigh.rules.durable.interpreter import Row, complete_firing
from varweigh.rules.durable.matcher import StratumTask
from varweigh.rules.engine.tables import MAX_ROUNDS, WorkLimit
from varweigh.rules.language.expressions import Const, Expression, Op, Ref, get_constants
from varweigh.schema.gene_ids import strip_qualifier

rete = load_extension()

_COMPARISON_OPERATORS = {"<": "$lt", "<=": "$lte", ">": "$gt", ">=": "$gte"}
_MATCH_COST = 10

Match = tuple[int, dict[int, int]]
"""The rule index, and the node of each positive premise by premise index."""


class ReteNetwork:
    """A durable-rules ruleset. Values are encoded as integers: it misparses floats like 5e-08."""

    def __init__(self, rules: list[Rule]) -> None:
        self.codes: dict[str, int] = {}
        self.bounds = sorted(
            {b for r in rules for p in r.premises for b in _iter_thresholds(p.local_conditions)}
        )
        self.fields: dict[str, set[tuple[str, str]]] = defaultdict(set)
        self.native_conditions: set[Expression] = set()
        definition = {
            f"r{n}": {"all": self._build_patterns(r), "dist": False} for n, r in enumerate(rules)
        }
        # A state in which nothing has fired cannot be deleted.
        definition["start"] = {"all": [{"m0": {"table": -1}}]}
        self.handle = rete.create_ruleset("stratum", json.dumps(definition))

    def _build_patterns(self, rule: Rule) -> list[Row]:
        patterns = []
        for premise in filter(lambda premise: premise.is_positive, rule.premises):
            tests: list[Row] = [{"table": self._encode_value("exact", premise.table)}]
            self.fields[premise.table].add(("exact", premise.key))
            if premise.step:
                anchor_premise = rule.premises[premise.anchor.step or 0]
                name = anchor_premise.key if premise.anchor.step is None else premise.anchor.name
                self.fields[anchor_premise.table].add(("exact", name))
                tests.append({f"exact_{premise.key}": {f"m{anchor_premise.step}": f"exact_{name}"}})
            for condition in premise.local_conditions:
                if test := self._translate_condition(condition, premise):
                    self.native_conditions.add(condition)
                    tests.append(test)
            patterns.append({f"m{premise.step}": {"$and": tests}})
        return patterns

    def _translate_condition(self, condition: Expression, premise: Premise) -> Row | None:
        match condition:
            case Op("among", (Ref(name), *_)):
                self.fields[premise.table].add(("lower", name))
                texts = dict.fromkeys(get_constants(condition))
                return {
                    "$or": [{f"lower_{name}": self._encode_value("lower", text)} for text in texts]
                }
            case Op(sign, (Ref(name), Const(float(bound)))) if sign in _COMPARISON_OPERATORS:
                self.fields[premise.table].add(("number", name))
                return {
                    _COMPARISON_OPERATORS[sign]: {
                        f"number_{name}": self._encode_value("number", bound)
                    }
                }
        return None

    def _encode_value(self, encoding: str, value: Any) -> int:
        if encoding == "number":  # The rank among the rules' thresholds.
            return bisect_left(self.bounds, value) + bisect_right(self.bounds, value)
        return self.codes.setdefault(
            strip_qualifier(value).lower() if encoding == "lower" else value, len(self.codes)
        )

    def assert_rows(self, state: int, rows: Iterable[tuple[str, Row]]) -> Iterator[Match]:
        """Assert each (table name, row) pair in `state` and yield the new matches."""
        for table, row in rows:
            non_null_fields = (pair for pair in self.fields[table] if row[pair[1]] is not None)
            fact = {
                f"{encoding}_{name}": self._encode_value(encoding, row[name])
                for encoding, name in non_null_fields
            }
            yield from self.assert_fact(
                state, table=self._encode_value("exact", table), node=row["node"], **fact
            )

    def assert_fact(self, state: int, **fact: int) -> list[Match]:
        status, offset = rete.assert_fact(self.handle, json.dumps({"sid": state, **fact}))
        action = rete.start_action_for_state(self.handle, offset) if status == 0 else None
        message, matches = action and action[1], []
        while message:
            [(name, facts)] = json.loads(message).items()
            if name != "start":
                matches.append((int(name[1:]), {int(m[1:]): f["node"] for m, f in facts.items()}))
            message = rete.complete_and_start_action(self.handle, offset)
        return matches


def _iter_thresholds(conditions: Iterable[Expression]) -> Iterator[float]:
    for condition in conditions:
        if isinstance(condition, Op):
            yield from (value for value in get_constants(condition) if isinstance(value, float))


def run_task(task: StratumTask) -> dict[str, list[Row]]:
    """Return the firings by rule name.

    Rules that join within one subject use a small state per subject; the others share one state.
    """
    firings: dict[str, list[Row]] = defaultdict(list)
    rules = task.stratum.rules
    local_rules = [
        r for r in rules if all(p.anchor.step is None for p in r.premises if p.is_positive)
    ]
    if task.stratum.recursive and len(local_rules) < len(rules):
        local_rules = []
    for group, by_subject in (
        (local_rules, True),
        ([r for r in rules if r not in local_rules], False),
    ):
        for rule, firing in _iter_firings(task, group, by_subject) if group else ():
            firings[rule.name].append(firing)
    return dict(firings)


def _index_rows(task: StratumTask, rules: list[Rule]) -> dict[tuple[str, str], list[Row]]:
    rows_by_key = defaultdict(list)
    for table, key in sorted({(p.table, p.key) for rule in rules for p in rule.premises}):
        for row in task.tables[table]:
            rows_by_key[table, row[key]].append(row)
    return rows_by_key


def _iter_firings(
    task: StratumTask, rules: list[Rule], by_subject: bool
) -> Iterator[tuple[Rule, Row]]:
    network, work_limit = ReteNetwork(rules), WorkLimit(task.max_rows)
    rows_by_node = {row["node"]: row for rows in task.tables.values() for row in rows}
    rows_by_key = _index_rows(task, rules)
    states: dict[str, list[tuple[str, Row]]] = defaultdict(list)
    for (table, key), table_rows in rows_by_key.items():
        if table in network.fields:
            states[key if by_subject else ""] += [(table, row) for row in table_rows]

    nodes: dict[tuple[Any, ...], int] = {}
    for state, rows in enumerate(states.values(), start=1):
        network.assert_fact(state, table=-1)
        for _ in range(MAX_ROUNDS):
            matches, rows = network.assert_rows(state, rows), []
            for rule_index, matched_nodes in matches:
                rule = rules[rule_index]
                work_limit.consume(_MATCH_COST, rule, queries=0)
                matched_rows = {step: rows_by_node[node] for step, node in matched_nodes.items()}
                if not (
                    firing := complete_firing(
                        rule,
                        matched_rows,
                        network.native_conditions,
                        rows_by_key,
                        task.incomplete_subjects,
                    )
                ):
                    continue
                if task.stratum.recursive and rule.relation and not firing["incomplete_entity"]:
                    fact = {name: firing[f".{name}"] for name in rule.arguments}
                    fact[rule.about], node = firing["subject"], task.first_node + len(nodes)
                    firing["node"] = nodes.setdefault((rule.relation, *fact.values()), node)
                    if firing["node"] == node:
                        rows_by_node[node] = fact | {"node": node}
                        rows.append((rule.relation, rows_by_node[node]))
                yield rule, firing
            if not rows:
                break
        else:
            raise work_limit.build_recursion_error(rule)
        rete.delete_state(network.handle, str(state))
    rete.delete_ruleset(network.handle)


def serve() -> None:
    """Answer pickled tasks from stdin on stdout until end of file."""
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            reply: object
            try:
                reply = run_task(pickle.load(sys.stdin.buffer))
            except VarweighError as error:
                reply = error
            pickle.dump(reply, sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
