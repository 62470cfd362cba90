"""Name resolution and type checking of parsed conditions."""

import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl

from varweigh.errors import format_suggestion
from varweigh.rules.language.grammar import Node, RuleSyntaxError, is_number
from varweigh.schema.identifiers import normalize_contig_name

Kind = Literal["number", "text", "flag", "list"]

BINARY_OPERATORS: dict[str, Callable[..., Any]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
}
"""The operators that apply unchanged to Python values and to polars expressions."""

_FUNCTION_ARITIES = {"abs": 1, "log10": 1, "min": 2, "max": 2}
_FLAGS = {"true": True, "yes": True, "false": False, "no": False}
_KIND_DESCRIPTIONS = {
    "number": "a number",
    "text": "text",
    "flag": "true or false",
    "list": "a list",
}


@dataclass(frozen=True)
class Const:
    value: float | str | bool
    kind: Kind


@dataclass(frozen=True)
class Ref:
    """A field of the premise at index `step`, or a standalone column if `step` is None."""

    name: str
    kind: Kind
    step: int | None = None
    referenced_entity: str | None = None
    """The entity whose ID the field holds."""
    choices: tuple[str, ...] = field(default=(), compare=False, repr=False)
    is_added: bool = field(default=False, compare=False, repr=False)
    """Whether release 0.1 lacks the field, so that its bare name is text where a value fits."""

    @property
    def column(self) -> str:
        return self.name if self.step is None else f"{self.step}.{self.name}"


@dataclass(frozen=True)
class Op:
    """An operation. The internal operator `among` tests text against lowercase constants."""

    name: str
    operands: tuple[Expression, ...]
    kind: Kind = "flag"


Expression = Const | Ref | Op


def iter_refs(*expressions: Expression) -> Iterator[Ref]:
    for expression in expressions:
        if isinstance(expression, Ref):
            yield expression
        elif isinstance(expression, Op):
            yield from iter_refs(*expression.operands)


def get_constants(op: Op) -> list[float | str | bool]:
    """Return the constants to which `op` compares its first operand."""
    return [operand.value for operand in op.operands[1:] if isinstance(operand, Const)]


def get_kind(dtype: pl.DataType) -> Kind:
    if dtype.is_numeric():
        return "number"
    return "flag" if dtype == pl.Boolean else "list" if dtype == pl.List else "text"


@dataclass(frozen=True)
class Scope:
    """The names that a condition can reference. Resolves syntax nodes to typed expressions."""

    fields: Mapping[str, Ref]
    variables: Mapping[str, Mapping[str, Ref]] | None = None
    """The fields of each named premise. None outside a rule, where a dot has no meaning."""
    owner: str | None = None
    """The entity or relation that `fields` belong to."""

    def resolve_condition(self, node: Node) -> Expression:
        return self.resolve_typed(node, "flag")

    def resolve_typed(self, node: Node, kind: Kind) -> Expression:
        expression = self.resolve(node)
        if expression.kind != kind:
            description = f"'{node.text}'" if node.text else "This"
            actual = _KIND_DESCRIPTIONS[expression.kind]
            expected = "a condition" if kind == "flag" else _KIND_DESCRIPTIONS[kind]
            raise RuleSyntaxError(
                f"{description} is {actual}, but {expected} is needed.",
                node.line,
            )
        return expression

    def resolve(self, node: Node) -> Expression:
        match node.kind:
            case "word":
                return self._resolve_word(node)
            case "string":
                return Const(node.text, "text")
            case "and" | "or" | "not":
                return Op(node.kind, tuple(map(self.resolve_condition, node.children)))
            case "+" | "-" | "*" | "/":
                return self._resolve_arithmetic(node.kind, node)
            case "call" | "premise":
                return self._resolve_call(node)
            case "missing":
                return Op("missing", (self.resolve(node.children[0]),))
            case "contains":
                return self._resolve_contains(*node.children)
            case "in":
                return self._resolve_membership(*node.children)
        return self._resolve_comparison(node)

    def resolve_argument(self, node: Node) -> Expression:
        """Resolve `node`, treating an unresolvable bare word as text."""
        is_text = self._is_added_field(node.text) or not self._is_resolvable(node.text)
        if node.kind == "word" and is_text:
            return Const(node.text, "text")
        return self.resolve(node)

    def _is_added_field(self, word: str) -> bool:
        return word in self.fields and self.fields[word].is_added

    def _is_resolvable(self, word: str) -> bool:
        return word in self.fields or is_number(word) or word in _FLAGS or self._is_dotted(word)

    def _is_dotted(self, word: str) -> bool:
        """Return True for references (`c.gene`, `c`), False for text (AC007731.1, p.Pro611Ser)."""
        if self.variables is None:
            return False
        variable, _, name = word.partition(".")
        if variable in self.variables and not re.search(r"\d", name):
            return True
        return re.fullmatch(r"[a-z]\w*\.[a-z][a-z\d_]*", word) is not None

    def _resolve_word(self, node: Node) -> Expression:
        word = node.text
        if word in self.fields:
            return self.fields[word]
        if is_number(word):
            return Const(parse_number(word, node.line), "number")
        if word.lower() in _FLAGS:
            return Const(_FLAGS[word.lower()], "flag")
        if "-" in word:
            raise RuleSyntaxError(f"Unknown field '{word}'. Put spaces around a minus.", node.line)
        if self.variables is not None and ("." in word or word in self.variables):
            return self._resolve_dotted(node, self.variables)
        problem = f"{self.owner} has no field" if self.owner else "Unknown field"
        advice = (
            format_suggestion(word, self.fields)
            or "Qualify it with a premise variable, as in c.gene."
        )
        raise RuleSyntaxError(f"{problem} '{word}'. {advice}", node.line)

    @staticmethod
    def _resolve_dotted(node: Node, variables: Mapping[str, Mapping[str, Ref]]) -> Ref:
        variable, _, name = node.text.partition(".")
        if variable not in variables:
            advice = (
                format_suggestion(variable, variables)
                or "Name a premise, as in: when Consequence c."
            )
            raise RuleSyntaxError(f"Undefined premise variable '{variable}'. {advice}", node.line)
        fields = variables[variable]
        if name not in fields:
            advice = format_suggestion(
                node.text, (f"{variable}.{field_name}" for field_name in fields)
            )
            raise RuleSyntaxError(f"Unknown field '{node.text}'. {advice}", node.line)
        return fields[name]

    def _resolve_arithmetic(self, name: str, node: Node) -> Op:
        return Op(
            name,
            tuple(self.resolve_typed(operand, "number") for operand in node.children),
            "number",
        )

    def _resolve_call(self, node: Node) -> Op:
        if node.kind == "premise":
            advice = "Is an operator such as = missing?"
            if self.variables is not None:
                advice += " A premise goes on a line of its own, after 'and' or 'unless'."
            source_text = f"{node.text} {node.variable or 'with'}"
            raise RuleSyntaxError(f"'{source_text}' is not a condition. {advice}", node.line)
        name = node.text.lower()
        if name not in _FUNCTION_ARITIES:
            advice = format_suggestion(name, _FUNCTION_ARITIES)
            raise RuleSyntaxError(f"Unknown function '{node.text}'. {advice}", node.line)
        if len(node.children) != _FUNCTION_ARITIES[name]:
            expected = "one number" if _FUNCTION_ARITIES[name] == 1 else "two numbers"
            raise RuleSyntaxError(f"'{name}' takes {expected}.", node.line)
        return self._resolve_arithmetic(name, node)

    def _resolve_contains(self, container: Node, operand: Node) -> Op:
        left = self.resolve(container)
        if left.kind not in ("text", "list") or operand.kind not in ("word", "string"):
            raise RuleSyntaxError(
                "'contains' requires text or a list, then a word or string.", container.line
            )
        if operand.kind == "word" and self._is_dotted(operand.text):
            return Op("contains", (left, self.resolve_typed(operand, "text")))
        return Op("contains", (left, Const(operand.text, "text")))

    def _resolve_membership(self, node: Node, *items: Node) -> Op:
        left = self.resolve(node)
        values = [self._resolve_right_operand(left, node, item) for item in items]
        if all(isinstance(value, Const) for value in values) and left.kind != "flag":
            return _build_among(left, values) if left.kind == "text" else Op("in", (left, *values))
        if not isinstance(left, Ref):
            raise RuleSyntaxError(
                "The left operand of 'in' must be a field to match fields or flags.", node.line
            )
        return Op("or", tuple(_build_comparison("=", left, value) for value in values))

    def _resolve_comparison(self, node: Node) -> Op:
        left_node, right_node = node.children
        left = self.resolve(left_node)
        if left.kind != "number" and node.kind not in ("=", "!=") and not _is_date(left):
            description = f"'{left_node.text}' is {_KIND_DESCRIPTIONS[left.kind]}"
            raise RuleSyntaxError(
                f"{description}, so it cannot be compared with {node.kind}.", node.line
            )
        right = self._resolve_right_operand(left, left_node, right_node)
        if (
            isinstance(left, Ref)
            and left_node.text == right_node.text
            and right_node.kind == "word"
        ):
            advice = "Name the other premise, as in c.gene, or put text in quotes."
            raise RuleSyntaxError(
                f"This compares '{left_node.text}' with itself. {advice}", node.line
            )
        return _build_comparison(node.kind, left, right)

    def _resolve_right_operand(self, left: Expression, left_node: Node, node: Node) -> Expression:
        """Resolve the right operand `node`. A bare word is read as the type of `left`."""
        if left.kind == "list":
            raise RuleSyntaxError(
                f"'{left_node.text}' is a list. Use: {left_node.text} contains ...", node.line
            )
        if node.kind == "word" and node.text in ("missing", "null"):
            raise RuleSyntaxError(
                f"Cannot compare with '{node.text}'. Use: {left_node.text} is missing", node.line
            )
        if left.kind == "text" and self._is_text(node):
            return Const(normalize_literal(left, node), "text")
        if node.kind == "word" and not self._is_resolvable(node.text) and "-" not in node.text:
            if node.text.lower() in _FLAGS:
                return self.resolve_typed(node, left.kind)
            advice = format_suggestion(
                node.text, (n for n, f in self.fields.items() if f.kind == left.kind)
            )
            description = (
                f"'{left_node.text or 'The left side'}' is {_KIND_DESCRIPTIONS[left.kind]}"
            )
            raise RuleSyntaxError(
                f"{description}, but '{node.text}' is not. {advice}".strip(), node.line
            )
        return self.resolve_typed(node, left.kind)

    def _is_text(self, node: Node) -> bool:
        if node.kind != "word":
            return node.kind == "string"
        is_field = node.text in self.fields and self.fields[node.text].kind == "text"
        return self._is_added_field(node.text) or not (is_field or self._is_dotted(node.text))


def parse_number(word: str, line: int = 1) -> float:
    if not (is_number(word) and math.isfinite(value := float(word))):
        raise RuleSyntaxError(f"'{word}' is not a finite number.", line)
    return value


def normalize_literal(target: Expression, node: Node) -> str:
    """Return the text of `node` in the canonical form of `target`'s allowed values or contigs."""
    if not isinstance(target, Ref):
        return node.text
    if not target.choices:
        return normalize_contig_name(node.text) if target.name == "chrom" else node.text
    for choice in target.choices:
        if choice.lower() == node.text.lower():
            return choice
    prefix_matches = [
        choice for choice in target.choices if choice.lower().startswith(node.text.lower())
    ]
    advice = format_suggestion(node.text, prefix_matches or target.choices)
    raise RuleSyntaxError(f"'{node.text}' is not a value of {target.name}. {advice}", node.line)


def _is_date(expression: Expression) -> bool:
    """Return whether `expression` is an ISO date field, which can be ordered as text."""
    return isinstance(expression, Ref) and expression.name in ("date", "retrieved")


def _build_among(left: Expression, values: list[Expression]) -> Op:
    texts = (str(value.value).lower() for value in values if isinstance(value, Const))
    return Op("among", (left, *(Const(text, "text") for text in texts)))


def _build_comparison(name: str, left: Expression, right: Expression) -> Op:
    if left.kind == "text" and name in ("=", "!="):
        if isinstance(left, Const):
            left, right = right, left
        if isinstance(right, Const):
            among = _build_among(left, [right])
            return among if name == "=" else Op("not", (among,))
    return Op(name, (left, right))
