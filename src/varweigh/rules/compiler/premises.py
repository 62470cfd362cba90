"""Type-checks the premises of one rule and determines their joins."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

from varweigh.errors import LimitError, format_suggestion
from varweigh.rules.compiler.program import Aggregate, Premise, Relation, Subject
from varweigh.rules.language.expressions import (
    Const,
    Expression,
    Op,
    Ref,
    Scope,
    get_kind,
    iter_refs,
)
from varweigh.rules.language.grammar import Node, RuleSyntaxError, parse
from varweigh.rules.language.statements import NAME, Statement
from varweigh.schema.added_fields import ADDED_ENTITY_FIELDS
from varweigh.schema.entities import REFERENCES, IdentifiedEntity, Record
from varweigh.schema.entity_registry import EntityRegistry, get_reference_fields
from varweigh.schema.frames import get_allowed_values, get_frame_schema

MAX_PREMISES = 20

_PROXY_ENTITIES = ("Association", "Qtl", "Variant")
_AGGREGATES = ("count", "min", "max", "sum", "mean")
_LET_PATTERN = rf"({NAME})\s*=\s*(\w++)(\s++distinct\b)?(.*?)\bof\s(.+)"


def build_subject_ref(about: Subject) -> Ref:
    return Ref("subject", "text", referenced_entity=REFERENCES[about])


@cache
def get_entity_fields(model: type[Record], step: int | None = None) -> dict[str, Ref]:
    """Return the fields of `model` by name, as references to premise index `step`."""
    referenced_entities = get_reference_fields(model) | (
        {"id": model.__name__} if issubclass(model, IdentifiedEntity) else {}
    )
    return {
        name: Ref(
            name,
            get_kind(dtype),
            step,
            referenced_entities.get(name) if get_kind(dtype) == "text" else None,
            get_allowed_values(model, name),
            name in ADDED_ENTITY_FIELDS.get(model.__name__, ()),
        )
        for name, dtype in get_frame_schema(model).items()
        if name != "node"
    }


@dataclass
class Clause:
    """An untyped premise and the conditions that follow it."""

    statement: Statement
    node: Node
    is_negated: bool = False
    let: tuple[str, str, bool, Node | None] | None = None
    """The variable name, aggregate function, distinct flag and aggregated expression."""
    conditions: list[tuple[Statement, Node]] = field(default_factory=list)
    post_conditions: list[tuple[Statement, Node]] = field(default_factory=list)

    @property
    def is_positive(self) -> bool:
        return not self.is_negated and self.let is None


class ClauseParser:
    """Splits the statements of a rule into premises and conditions, before type checking."""

    def __init__(self, catalogue: EntityRegistry, relations: Collection[str]) -> None:
        self.catalogue = catalogue
        self.relations = relations
        self.clauses: list[Clause] = []
        self.subject_conditions: list[tuple[Statement, Node]] = []
        """Conditions before the first premise, which apply to the subject."""

    def add(self, statement: Statement) -> None:
        if not statement.body:
            raise statement.build_usage_error()
        if statement.keyword == "let":
            name, function, distinct, value, premise_text = statement.match(_LET_PATTERN).groups()
            if function not in _AGGREGATES:
                raise RuleSyntaxError(
                    f"Unknown aggregate '{function}'. {format_suggestion(function, _AGGREGATES)}"
                )
            let = name, function, bool(distinct), parse(value) if value.strip() else None
            self._add_nonpositive_clause(statement, parse(premise_text), let=let)
        elif statement.keyword == "unless":
            node = parse(statement.body)
            if self._is_premise(node.split_conjuncts()[0]):
                self._add_nonpositive_clause(statement, node, is_negated=True)
            else:
                self._add_condition(statement, Node("not", children=(node,)))
        else:
            for node in self._flatten_conjuncts(parse(statement.body)):
                if node.kind == "not" and self._is_premise(node.children[0]):
                    self._add_nonpositive_clause(statement, node.children[0], is_negated=True)
                elif self._is_premise(node):
                    self.clauses.append(Clause(statement, node))
                else:
                    self._add_condition(statement, node)
        if len(self.clauses) > MAX_PREMISES:
            raise LimitError(f"The rule exceeds the limit of {MAX_PREMISES} premises.")

    def _flatten_conjuncts(self, node: Node) -> Iterator[Node]:
        for conjunct in node.split_conjuncts():
            yield conjunct
            if conjunct.kind in ("premise", "call"):
                for child in conjunct.children:
                    yield from self._flatten_conjuncts(child)

    def _is_premise(self, node: Node) -> bool:
        if node.kind != "word":
            return node.kind in ("premise", "call")
        # A bare word is a Boolean field of the previous premise if it has one, otherwise a table.
        previous_table = self.clauses[-1].node.text if self.clauses else ""
        if node.text in self.relations and node.text in ADDED_ENTITY_FIELDS.get(previous_table, ()):
            return True
        if previous_table in self.catalogue:
            return (
                node.text not in self.catalogue[previous_table].model_fields
                and "." not in node.text
            )
        return "." not in node.text

    def _add_nonpositive_clause(
        self,
        statement: Statement,
        node: Node,
        is_negated: bool = False,
        let: tuple[str, str, bool, Node | None] | None = None,
    ) -> None:
        """Add an `unless` or `let` clause. `node` must contain exactly one premise."""
        premise, *conditions = self._flatten_conjuncts(node)
        if premise.kind not in ("word", "premise", "call"):
            raise statement.build_usage_error()
        for condition in conditions:
            if condition.kind in ("premise", "call") or condition.text in self.relations:
                advice = "Conclude a relation from both in another rule, and name that here."
                raise RuleSyntaxError(
                    f"'{statement.keyword}' takes one premise. {advice}", condition.line
                )
        self.clauses.append(
            Clause(statement, premise, is_negated, let, [(statement, n) for n in conditions])
        )

    def _add_condition(self, statement: Statement, node: Node) -> None:
        if not self.clauses:
            self.subject_conditions.append((statement, node))
        elif self.clauses[-1].is_positive:
            self.clauses[-1].conditions.append((statement, node))
        else:
            self.clauses[-1].post_conditions.append((statement, node))


class PremiseCompiler:
    """Accumulates the typed premises of a rule and the scope of its conclusion."""

    def __init__(
        self, about: Subject, catalogue: EntityRegistry, relations: Mapping[str, Relation]
    ) -> None:
        self.about = about
        self.subject = build_subject_ref(about)
        self.catalogue = catalogue
        self.relations = relations
        self.premises: list[Premise] = []
        self.variables: dict[str, Mapping[str, Ref]] = {}
        self.aggregate_refs: dict[str, Ref] = {}
        self.scope = Scope({}, self.variables)
        self.current_statement: Statement | None = None
        """The statement to which an error is attributed."""

    def add(self, clause: Clause) -> None:
        self.current_statement = clause.statement
        step, table = len(self.premises), clause.node.text
        key, fields = self._resolve_table(table, step)
        variable = clause.node.variable
        if variable and (variable in self.variables or not re.fullmatch(NAME, variable)):
            raise RuleSyntaxError(f"Variable '{variable}' of {table} must be an unused identifier.")
        new_variables = {variable: fields} if variable else {}
        inner_scope = Scope(
            {**fields, **self.aggregate_refs}, self.variables | new_variables, table
        )
        conditions = self._compile_conditions(inner_scope, clause.conditions)
        self.current_statement = clause.statement
        anchor = self._extract_anchor(table, fields[key], conditions, clause.node.line)
        local_conditions = tuple(
            c for c in conditions if all(ref.step == step for ref in iter_refs(c))
        )
        join_conditions = tuple(
            c for c in conditions if any(ref.step != step for ref in iter_refs(c))
        )
        premise = Premise(
            step, table, key, anchor, local_conditions, join_conditions, clause.is_negated
        )
        if clause.is_positive:
            fields = {**fields, key: anchor}
            self.variables |= dict.fromkeys(new_variables, fields)
            self.scope = Scope({**fields, **self.aggregate_refs}, self.variables, table)
        else:
            aggregate = clause.let and self._compile_aggregate(inner_scope, *clause.let)
            # An unqualified field would be ambiguous between this premise and the previous one.
            self.scope = Scope(dict(self.aggregate_refs), self.variables)
            post_conditions = tuple(self._compile_conditions(self.scope, clause.post_conditions))
            premise = replace(premise, aggregate=aggregate, post_conditions=post_conditions)
        self.premises.append(premise)

    def _compile_conditions(
        self, scope: Scope, nodes: list[tuple[Statement, Node]]
    ) -> list[Expression]:
        conditions = []
        for self.current_statement, node in nodes:
            conditions.append(scope.resolve_condition(node))
        return conditions

    def _resolve_table(self, table: str, step: int) -> tuple[str, dict[str, Ref]]:
        """Return the key field name and the fields of the entity or relation `table`."""
        if table in self.catalogue:
            key = self.catalogue.get_subject_field(table) or "id"
            return key, get_entity_fields(self.catalogue[table], step)
        relation = self.relations[table]
        fields = {**relation.arguments, relation.about: build_subject_ref(relation.about)}
        return relation.about, {name: replace(ref, step=step) for name, ref in fields.items()}

    def _extract_anchor(self, table: str, key: Ref, conditions: list[Expression], line: int) -> Ref:
        """Remove the equality on `key` from `conditions` and return its other operand.

        Without such an equality, return the subject.
        """
        if key.referenced_entity == "Variant" and self.about == "gene":
            reason = "its facts would depend on the input alleles"
            raise RuleSyntaxError(f"A rule about a gene cannot read {table}: {reason}.", line)
        anchor = self.subject
        for condition in conditions:
            if isinstance(condition, Op) and condition.name == "=" and key in condition.operands:
                other = condition.operands[condition.operands[0] == key]
                if isinstance(other, Ref) and other.step != key.step:
                    conditions.remove(condition)
                    anchor = other
                    break
        if anchor.referenced_entity != key.referenced_entity:
            field = str(key.referenced_entity).lower()
            example = f"{table} with {'id' if key.name == 'id' else field} = c.{field}"
            advice = f"Join it to the {field} of an earlier premise, as in: {example}"
            raise RuleSyntaxError(f"{table} is not joined to the rest of the rule. {advice}", line)
        if (
            key.referenced_entity == "Variant"
            and anchor != self.subject
            and table not in _PROXY_ENTITIES
        ):
            reason = "only Association and Qtl records transfer from an LD proxy"
            raise RuleSyntaxError(f"{table} cannot be read on another allele: {reason}.", line)
        return anchor

    def _compile_aggregate(
        self, scope: Scope, name: str, function: str, distinct: bool, node: Node | None
    ) -> Aggregate:
        if name in self.aggregate_refs or name in self.variables:
            raise RuleSyntaxError(f"'{name}' is already used in this rule.")
        if distinct and function != "count":
            raise RuleSyntaxError(f"'distinct' applies only to 'count', got '{function}'.")
        if node is None and (distinct or function != "count"):
            raise RuleSyntaxError(
                f"'{function}' requires an argument, as in: max p.score of Prediction p"
            )
        value = None
        if node:
            value = (
                scope.resolve(node) if function == "count" else scope.resolve_typed(node, "number")
            )
        if value and value.kind == "list":
            raise RuleSyntaxError(
                f"'{name}' cannot count a list. Count the records or a scalar field."
            )
        self.aggregate_refs[name] = Ref(f"={name}", "number")
        proof_size = 1 if function in ("min", "max") else None
        return Aggregate(function, value, distinct, self.aggregate_refs[name], proof_size)

    def finalize_premises(self, *conclusions: Expression) -> tuple[Premise, ...]:
        """Return the premises with the `proof_size` of each count, given its uses."""
        expressions = [
            *conclusions,
            *(c for p in self.premises for c in (*p.join_conditions, *p.post_conditions)),
        ]
        expressions += [
            p.aggregate.value for p in self.premises if p.aggregate and p.aggregate.value
        ]
        return tuple(_set_proof_size(premise, expressions) for premise in self.premises)


def _set_proof_size(premise: Premise, expressions: list[Expression]) -> Premise:
    """Limit the proof of a count to N members if `expressions` only test for at least N.

    Otherwise each additional record would lower the reliability of the proof.
    """
    aggregate = premise.aggregate
    if aggregate is None or aggregate.function != "count":
        return premise
    minimum_counts = [0]
    for expression in expressions:
        match expression:
            case Op(">=" | ">", (aggregate.result, Const(float(bound)))):
                minimum_counts.append(
                    math.ceil(bound) if expression.name == ">=" else math.floor(bound) + 1
                )
            case _ if aggregate.result in iter_refs(expression):
                return premise
    return replace(
        premise, aggregate=replace(aggregate, proof_size=min(max(minimum_counts), 2**31))
    )
