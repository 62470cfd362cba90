"""The grammar of conditions and premises, which produces an untyped syntax tree."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

lazy from lark import Lark, Token, UnexpectedInput

from varweigh.errors import LimitError

MAX_LENGTH = 20_000
MAX_DEPTH = 40

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
STRING = r""""(?:[^"\\\n]|\\.)*"|'[^'\n]*'"""

# Lark builds its tables at each startup, so the grammar covers only nested constructs. Numbers are
# lexed as words: whether 22 is a number or a chromosome depends on the other operand.
_GRAMMAR = rf"""
?start: any
?any: all ("or"i all)*
?all: test ("and"i test)*
?test: sum
    | "not"i test -> no
    | sum COMPARE sum -> infix
    | sum [NOT] "in"i "(" items ")" -> among
    | sum "contains"i atom -> contains
    | sum "is"i [NOT] "missing"i -> missing
    | WORD WORD -> premise
    | WORD [WORD] "with"i any -> premise
?sum: product | sum SIGN product -> infix
?product: atom | product TIMES atom -> infix
?atom: WORD -> word
    | STRING -> string
    | SIGN atom -> signed
    | "(" any ")"
    | WORD "(" [items] ")" -> call
items: any ("," any)*
NOT: "not"i
COMPARE: /[<>=!]=|[<>=]/
SIGN: /[-+]/
TIMES: /[*\/]/
WORD: /[\d.]+[eE]\+\d+|\.?\w+([-.:]\w+)*/
STRING: /{STRING}/
%ignore /\s+/
"""


class RuleSyntaxError(Exception):
    """An error within one statement. The caller adds the location and raises `RuleError`."""

    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.line = line
        """1-based, relative to the first line of the statement."""


@dataclass(frozen=True)
class Node:
    kind: str
    """word, string, call, premise, or an operator."""
    text: str = ""
    children: tuple[Node, ...] = ()
    line: int = 1
    depth: int = 0
    variable: str | None = None
    """The variable name of a premise."""

    def split_conjuncts(self) -> list[Node]:
        if self.kind != "and":
            return [self]
        return [conjunct for child in self.children for conjunct in child.split_conjuncts()]


def unquote(quoted: str) -> str:
    return re.sub(r"\\(.)", r"\1", quoted[1:-1]) if quoted[0] == '"' else quoted[1:-1]


def quote(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", " ".join(text.split())) + '"'


def normalize_typography(text: str) -> str:
    """Replace typographic quotes, minus signs and inequality signs in `text` with ASCII."""
    return text if text.isascii() else text.translate(_TYPOGRAPHY)


_TYPOGRAPHY = str.maketrans({"\u201c": '"', "\u201d": '"', "−": "-", "≥": ">=", "≤": "<="})


def _build_node(kind: str, *children: Node, token: Token | None = None, **fields: Any) -> Node:
    depth = 1 + max((child.depth for child in children), default=0)
    if depth > MAX_DEPTH:
        raise LimitError(f"A condition exceeds the nesting limit of {MAX_DEPTH}. Split it.")
    line = children[0].line if token is None else token.line or 1
    return Node(kind, str(token or ""), children, line, depth, **fields)


def _negate_if(node: Node, negation: Token | None) -> Node:
    return _build_node("not", node) if negation else node


def _apply_sign(sign: Token, operand: Node) -> Node:
    if operand.kind == "word" and operand.text[0] not in "+-" and is_number(operand.text):
        return Node("word", sign + operand.text, line=operand.line)
    return _build_node(str(sign), Node("word", "0", line=operand.line), operand)


def _build_premise(name: Token, variable: Token | None, *condition: Node) -> Node:
    return _build_node("premise", *condition, token=name, variable=variable and str(variable))


def is_number(word: str) -> bool:
    return re.fullmatch(NUMBER, word) is not None


class _TreeBuilder:
    """A Lark transformer: each method is named after a production and receives its children."""

    any = staticmethod(lambda c: _build_node("or", *c))
    all = staticmethod(lambda c: _build_node("and", *c))
    no = staticmethod(lambda c: _build_node("not", *c))
    infix = staticmethod(lambda c: _build_node("=" if c[1] == "==" else str(c[1]), c[0], c[2]))
    among = staticmethod(lambda c: _negate_if(_build_node("in", c[0], *c[2]), c[1]))
    contains = staticmethod(lambda c: _build_node("contains", *c))
    missing = staticmethod(lambda c: _negate_if(_build_node("missing", c[0]), c[1]))
    premise = staticmethod(lambda c: _build_premise(*c))
    word = staticmethod(lambda c: _build_node("word", token=c[0]))
    string = staticmethod(lambda c: Node("string", unquote(c[0]), line=c[0].line))
    signed = staticmethod(lambda c: _apply_sign(*c))
    call = staticmethod(lambda c: _build_node("call", *(c[1] or ()), token=c[0]))
    items = staticmethod(lambda c: c)


@cache
def _get_parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", transformer=_TreeBuilder())


def parse(text: str) -> Node:
    if len(text) > MAX_LENGTH:
        raise LimitError(f"A condition exceeds the limit of {MAX_LENGTH:,} characters. Split it.")
    try:
        tree: Any = _get_parser().parse(text)
    except UnexpectedInput as error:
        raise _translate_parse_error(error, text) from None
    assert isinstance(tree, Node)
    return tree


def _translate_parse_error(error: Any, text: str) -> RuleSyntaxError:
    token = getattr(error, "token", None)
    if token is not None and token.type == "$END":
        expected = "a ')'" if text.count("(") > text.count(")") else "a value or a condition"
        return RuleSyntaxError(
            f"Unexpected end of input: {expected} is missing.", text.rstrip().count("\n") + 1
        )
    unexpected = str(token or error.char)
    if unexpected in "\"'":
        advice = "A quote is not closed."
    elif unexpected[0].isalnum():
        advice = "Join conditions with 'and' or 'or', and put text that has spaces in quotes."
    else:
        advice = (
            "Write a condition as in: score >= 0.5 and gene in (A, B). "
            "Put text that has punctuation in quotes."
        )
    return RuleSyntaxError(f"Unexpected '{unexpected}'. {advice}", error.line)
