"""Compiles one rule in two phases: clause parsing, then type checking."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from varweigh.errors import format_suggestion
from varweigh.rules.compiler.premises import (
    Clause,
    ClauseParser,
    PremiseCompiler,
    build_subject_ref,
    get_entity_fields,
)
from varweigh.rules.compiler.program import Example, Relation, Rule, Subject
from varweigh.rules.language.expressions import Const, Expression, Ref, Scope, normalize_literal
from varweigh.rules.language.grammar import Node, RuleSyntaxError, is_number, parse
from varweigh.rules.language.statements import (
    NAME,
    PREMISE_KEYWORDS,
    Block,
    DiagnosticCollector,
    Statement,
)
from varweigh.rules.language.weights import split_weigh
from varweigh.schema.derivation import RuleWeight
from varweigh.schema.entity_registry import EntityRegistry

_SINGLE_USE_KEYWORDS = ("then", "weigh", "share", "replaces", "label", "because")
_RESERVED_NAMES = ("node", "subject", "reliability")
_SUBJECTS: dict[str, Subject] = {"Variant": "variant", "Gene": "gene"}


def get_concluded_relation(block: Block) -> str | None:
    then = block.find_first("then")
    name = then and re.match(NAME, then.body)
    return name[0] if name else None


class RuleCompiler:
    """Parses `block` on construction; `compile` requires the types of `dependencies`."""

    def __init__(
        self,
        block: Block,
        catalogue: EntityRegistry,
        relations: Collection[str],
        diagnostics: DiagnosticCollector,
    ) -> None:
        self.block = block
        self.catalogue = catalogue
        self.diagnostics = diagnostics
        self.relation = get_concluded_relation(block)
        self.about: Subject = "variant"
        self.variable: str | None = None
        self.clause_parser = ClauseParser(catalogue, relations)
        initial_error_count = len(diagnostics.errors)
        with diagnostics.collect_errors(block.head):
            self._read_head()
        for statement in block.find_all(*PREMISE_KEYWORDS):
            with diagnostics.collect_errors(statement):
                self.clause_parser.add(statement)
        for keyword in _SINGLE_USE_KEYWORDS:
            for duplicate in block.find_all(keyword)[1:]:
                diagnostics.add(
                    duplicate, f"A rule allows one '{keyword}'. Move this to another rule."
                )
        self.is_valid = len(diagnostics.errors) == initial_error_count
        self.dependencies = {clause.node.text for clause in self.clause_parser.clauses} - set(
            catalogue
        )

    def _read_head(self) -> None:
        pattern = rf"{NAME}(?:\s+about\s+(\w+)(?:\s+({NAME}))?)?"
        entity, self.variable = self.block.head.match(pattern).groups()
        if entity and entity not in _SUBJECTS:
            raise RuleSyntaxError(
                f"Invalid rule subject '{entity}'. {format_suggestion(entity, _SUBJECTS)}"
            )
        self.about = _SUBJECTS[entity or "Variant"]
        if not self.block.find_all(*PREMISE_KEYWORDS):
            raise RuleSyntaxError("This rule has no 'when'. For every allele, write: when Variant")
        if not self.block.find_all("then", "weigh"):
            raise RuleSyntaxError("This rule has no conclusion. Add a 'then' or a 'weigh'.")

    def compile(self, relations: dict[str, Relation], weighing: RuleWeight | None) -> Rule | None:
        """Return the type-checked rule, or None after an error.

        The first rule that concludes a relation adds its signature to `relations`.
        """
        body = PremiseCompiler(self.about, self.catalogue, relations)
        try:
            for clause in self._get_clauses(body):
                body.add(clause)
        except RuleSyntaxError as error:
            self.diagnostics.add(body.current_statement or self.block.head, str(error), error.line)
            return None
        initial_error_count = len(self.diagnostics.errors)
        arguments: dict[str, Expression] = {}
        along, examples = None, []
        if then := self.block.find_first("then"):
            with self.diagnostics.collect_errors(then):
                arguments = self._compile_arguments(then, body)
                self._register_relation(arguments, relations)
        if weighing and weighing.curve and (weigh := self.block.find_first("weigh")):
            with self.diagnostics.collect_errors(weigh):
                along = body.scope.resolve_typed(parse(split_weigh(weigh)[1] or ""), "number")
        if len(self.diagnostics.errors) > initial_error_count:
            return None
        for expect in self.block.find_all("expect"):
            with self.diagnostics.collect_errors(expect):
                examples.append(self._compile_example(expect, relations))
        premises = body.finalize_premises(*arguments.values(), *filter(None, [along]))
        head = self.block.name, self.block.head.location, self.about
        return Rule(*head, premises, self.relation, arguments, weighing, along, tuple(examples))

    def _get_clauses(self, body: PremiseCompiler) -> list[Clause]:
        """Return the clauses, prefixed by the subject's record if it is read or is unbound."""
        clauses = self.clause_parser.clauses
        code = " ".join(
            statement.body for statement in self.block.find_all(*PREMISE_KEYWORDS, "then", "weigh")
        )
        reads_subject = self.variable and re.search(rf"(?<![\w.]){self.variable}\.(?!id\b)", code)
        if reads_subject or self.clause_parser.subject_conditions or not clauses[0].is_positive:
            subject_premise = Node("premise", self.about.title(), variable=self.variable)
            return [
                Clause(
                    self.block.head,
                    subject_premise,
                    conditions=self.clause_parser.subject_conditions,
                ),
                *clauses,
            ]
        if self.variable:
            body.variables[self.variable] = {"id": body.subject}
        return clauses

    def _compile_arguments(self, then: Statement, body: PremiseCompiler) -> dict[str, Expression]:
        node = parse(then.body)
        if node.kind not in ("word", "call") or node.text != self.relation:
            raise then.build_usage_error()
        if node.text in self.catalogue:
            raise RuleSyntaxError(f"{node.text} is an entity. Rename the relation.")
        arguments = {
            name: body.scope.resolve_argument(value)
            for name, value in _parse_keyword_arguments(node, then).items()
        }
        if arguments.pop(self.about, body.subject) != body.subject:
            advice = "Rename the argument."
            raise RuleSyntaxError(
                f"Argument '{self.about}' must equal the rule's subject. {advice}"
            )
        for name, value in arguments.items():
            if name in _RESERVED_NAMES or value.kind == "list":
                reason = "a list" if value.kind == "list" else "a reserved name"
                raise RuleSyntaxError(f"'{name}' is {reason}, so it cannot be an argument.")
        return dict(sorted(arguments.items()))

    def _register_relation(
        self, arguments: Mapping[str, Expression], relations: dict[str, Relation]
    ) -> None:
        assert self.relation
        fields = {
            name: Ref(name, value.kind, referenced_entity=getattr(value, "referenced_entity", None))
            for name, value in arguments.items()
        }
        relation = Relation(self.relation, self.about, fields)
        if (existing := relations.setdefault(self.relation, relation)) != relation:
            raise RuleSyntaxError(
                f"This rule concludes {_format_signature(relation)}, "
                f"but another rule concludes {_format_signature(existing)}."
            )

    def _compile_example(self, expect: Statement, relations: Mapping[str, Relation]) -> Example:
        records_text, result = expect.match(r"(.*)\bgives\s+(.+)").groups()
        nodes = () if records_text.strip() == "nothing" else parse(f"all({records_text})").children
        example = Example(
            expect.location, result, tuple(self._parse_record(node, expect) for node in nodes)
        )
        if result == "nothing":
            return example
        if is_number(result) and self.block.find_first("weigh"):
            return replace(example, points=float(result))
        fact = parse(result)
        if fact.kind not in ("word", "call") or fact.text != self.relation:
            valid_results = [
                "nothing",
                *filter(None, [self.relation, "+1" if self.block.find_first("weigh") else ""]),
            ]
            raise RuleSyntaxError(
                f"This rule cannot produce '{result}'. {format_suggestion(result, valid_results)}"
            )
        fields = {**relations[fact.text].arguments, self.about: build_subject_ref(self.about)}
        scope = Scope(fields, owner=fact.text)
        return replace(example, fact=tuple(map(scope.resolve_condition, fact.children)))

    def _parse_record(self, node: Node, expect: Statement) -> tuple[str, dict[str, Any]]:
        if node.kind not in ("word", "call"):
            raise expect.build_usage_error()
        if node.text not in self.catalogue:
            advice = format_suggestion(node.text, self.catalogue)
            raise RuleSyntaxError(f"Unknown entity '{node.text}'. {advice}", node.line)
        scope = Scope(get_entity_fields(self.catalogue[node.text]), owner=node.text)
        return node.text, {
            name: _parse_literal(scope, name, value)
            for name, value in _parse_keyword_arguments(node, expect).items()
        }


def _parse_literal(scope: Scope, name: str, node: Node) -> Any:
    target = scope.resolve(Node("word", name, line=node.line))
    if node.kind == "word" and node.text == "missing":
        return None
    if target.kind in ("text", "list") and node.kind in ("word", "string"):
        return normalize_literal(target, node) if target.kind == "text" else node.text.split()
    value = scope.resolve_typed(node, target.kind)
    if not isinstance(value, Const):
        raise RuleSyntaxError(f"The value of '{name}' must be a literal.", node.line)
    return value.value


def _parse_keyword_arguments(call: Node, statement: Statement) -> dict[str, Node]:
    arguments: dict[str, Node] = {}
    for child in call.children:
        if child.kind != "=" or not re.fullmatch(NAME, name := child.children[0].text):
            raise statement.build_usage_error()
        if name in arguments:
            raise RuleSyntaxError(f"Duplicate argument '{name}'.", child.line)
        arguments[name] = child.children[1]
    return arguments


def _format_signature(relation: Relation) -> str:
    arguments = ", ".join(
        f"{n}: {r.referenced_entity or r.kind}" for n, r in relation.arguments.items()
    )
    return f"{relation.name}({arguments}) about a {relation.about}"
