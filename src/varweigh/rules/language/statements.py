"""Splits a rule file into statements, preserving layout and comments for rewriting."""

import re
from bisect import bisect
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple
lazy from difflib import get_close_matches

from varweigh.errors import LimitError, RuleError, format_suggestion
from varweigh.rules.language.grammar import (
    MAX_LENGTH,
    STRING,
    RuleSyntaxError,
    normalize_typography,
)

NAME = r"[A-Za-z][A-Za-z0-9_]{0,79}"
NAMES = rf"{NAME}(?:\s*,\s*{NAME})*"

USAGE = {
    "extends": "extends functional",
    "claim": 'claim "The allele alters a gene"',
    "prior": "prior 0.1",
    "line": "line NAME best, line NAME blend or line NAME studies 3, then perhaps includes A, B",
    "drop": "drop rule NAME or drop line NAME",
    "rule": "rule NAME or rule NAME about Gene g, with each of its statements on a new line",
    "when": "when Consequence c with term = missense_variant",
    "and": "and Prediction p with method = revel",
    "unless": "unless ClinicalAssertion with significance = benign",
    "let": "let n = count of Citation or let top = max p.score of Prediction p",
    "then": "then nonsynonymous or then nonsynonymous(gene = c.gene)",
    "weigh": "weigh LINE +2 or weigh LINE along p.score  0: -1  1: +2",
    "share": "share 2",
    "replaces": "replaces RULE, RULE",
    "label": 'label "coding SNP"',
    "because": 'because "Pejaver 2022"',
    "expect": "expect Consequence(term = stop_gained) gives +4",
}
TOP_LEVEL_KEYWORDS = ("extends", "claim", "prior", "line", "drop", "rule")
PREMISE_KEYWORDS = ("when", "and", "unless", "let")

_MAX_DISPLAYED_DIAGNOSTICS = 20
# An unclosed quote consumes the rest of its line; otherwise each later quote would rescan it.
_QUOTED = re.compile(rf"{STRING}|[\"'].*")
_QUOTED_OR_COMMENT = re.compile(rf"({_QUOTED.pattern})|#.*")


@dataclass(frozen=True)
class Statement:
    keyword: str
    body: str
    """The text after the keyword, without comments."""
    file: str
    line: int
    source: str
    """The original text."""
    leading_text: str = ""
    """The preceding comments and blank lines."""

    @property
    def location(self) -> str:
        return f"{self.file}, line {self.line}"

    def match(self, pattern: str) -> re.Match[str]:
        if match := re.fullmatch(pattern, self.body, re.DOTALL):
            return match
        raise self.build_usage_error()

    def build_usage_error(self) -> RuleSyntaxError:
        return RuleSyntaxError(f"Invalid '{self.keyword}' statement. Usage: {USAGE[self.keyword]}")

    def with_body(self, body: str) -> Statement:
        """Return a copy with `body`, preserving the indentation and keyword."""
        prefix = re.match(r"\s*\w+[ \t]*", self.source)
        assert prefix
        return replace(self, body=body, source=f"{prefix[0]}{body}\n")


@dataclass
class Block:
    """A top-level statement and, for a rule, its nested statements."""

    head: Statement
    body: list[Statement] = field(default_factory=list)

    @property
    def name(self) -> str:
        has_name = self.head.keyword in ("rule", "line") and self.head.body
        return self.head.body.split(maxsplit=1)[0][:80] if has_name else ""

    @property
    def key(self) -> tuple[str, str]:
        return self.head.keyword, self.name

    def find_all(self, *keywords: str) -> list[Statement]:
        return [statement for statement in self.body if statement.keyword in keywords]

    def find_first(self, keyword: str) -> Statement | None:
        return next(iter(self.find_all(keyword)), None)

    def remove(self, *keywords: str) -> None:
        self.body = [statement for statement in self.body if statement.keyword not in keywords]

    def put(self, statement: Statement) -> None:
        """Replace the statement with the same keyword, or insert `statement` in `USAGE` order."""
        if existing := self.find_first(statement.keyword):
            self.body[self.body.index(existing)] = replace(
                statement, leading_text=statement.leading_text or existing.leading_text
            )
            return
        order = list(USAGE)
        successors = [
            s for s in self.body if order.index(s.keyword) > order.index(statement.keyword)
        ]
        self.body.insert(
            self.body.index(successors[0]) if successors else len(self.body), statement
        )


def select_suggestion_candidates(word: str, names: Collection[str]) -> list[str]:
    """Return `names`, or only the alphabetical neighbours of `word` if there are over 100.

    Fuzzy matching against every name of a large rule set would be too slow.
    """
    sorted_names = sorted(names)
    index = bisect(sorted_names, word)
    return sorted_names if len(sorted_names) <= 100 else sorted_names[max(index - 5, 0) : index + 5]


def render(blocks: list[Block]) -> str:
    return "".join(s.leading_text + s.source for block in blocks for s in (block.head, *block.body))


class Diagnostic(NamedTuple):
    file: str
    line: int
    message: str


class RuleSetError(RuleError):
    """All errors of a rule set, with their locations in `diagnostics`."""

    def __init__(self, diagnostics: list[Diagnostic]) -> None:
        super().__init__(diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        lines = [f"{file}, line {line}: {message}" for file, line, message in self.diagnostics]
        if len(lines) > _MAX_DISPLAYED_DIAGNOSTICS:
            lines[_MAX_DISPLAYED_DIAGNOSTICS:] = [
                f"... and {len(lines) - _MAX_DISPLAYED_DIAGNOSTICS} more."
            ]
        return "\n".join(lines)


class DiagnosticCollector:
    """Collects errors, so that one pass reports all of them."""

    def __init__(self) -> None:
        self.errors: list[Diagnostic] = []

    def add(self, statement: Statement, message: str, line: int = 1) -> None:
        self.errors.append(Diagnostic(statement.file, statement.line + line - 1, message.strip()))
        if len(self.errors) > 5 * _MAX_DISPLAYED_DIAGNOSTICS:
            self.raise_if_errors()

    @contextmanager
    def collect_errors(self, statement: Statement) -> Iterator[None]:
        """Record a `RuleSyntaxError` raised in the `with` block at the location of `statement`."""
        try:
            yield
        except RuleSyntaxError as syntax_error:
            self.add(statement, str(syntax_error), syntax_error.line)
        except LimitError as error:
            raise LimitError(f"{statement.location}: {error}") from None

    def raise_if_errors(self) -> None:
        if self.errors:
            raise RuleSetError(sorted(set(self.errors)))


def split_blocks(text: str, file: str, diagnostics: DiagnosticCollector) -> list[Block]:
    blocks: list[Block] = []
    for statement in _split_statements(text, file, diagnostics):
        if statement.keyword in TOP_LEVEL_KEYWORDS:
            blocks.append(Block(statement))
        elif blocks and blocks[-1].head.keyword == "rule":
            blocks[-1].body.append(statement)
        else:
            diagnostics.add(statement, f"'{statement.keyword}' belongs under a line 'rule NAME'.")
    return blocks


def _split_statements(text: str, file: str, diagnostics: DiagnosticCollector) -> list[Statement]:
    statements: list[Statement] = []
    leading_lines: list[str] = []
    depth = 0
    for line_number, line in enumerate(re.split(r"\r\n?|\n", text.removeprefix("\ufeff")), start=1):
        if len(line) > MAX_LENGTH or (statements and len(statements[-1].body) > MAX_LENGTH):
            raise LimitError(f"{file}, line {line_number}: longer than {MAX_LENGTH:,} characters.")
        code = _QUOTED_OR_COMMENT.sub(r"\1", normalize_typography(line)).strip()
        if not code:
            leading_lines.append(line + "\n")
            continue
        word = re.split(r"\W", code, maxsplit=1)[0]
        current = Statement(
            word.lower(),
            code[len(word) :].strip(),
            file,
            line_number,
            line + "\n",
            "".join(leading_lines),
        )
        if current.keyword in USAGE and not (depth > 0 and current.keyword in ("and", "label")):
            statements.append(current)
            depth = 0
        elif statements and _is_continuation(statements[-1], code, depth):
            previous = statements[-1]
            body = previous.body + "\n" * (len(leading_lines) + 1) + code
            statements[-1] = replace(
                previous, body=body, source=previous.source + current.leading_text + current.source
            )
        else:
            diagnostics.add(
                current,
                f"Unknown keyword '{code.split()[0]}'. {format_suggestion(word, USAGE)}",
            )
            # Recover with the closest keyword to avoid cascading errors.
            statements += [
                replace(current, keyword=keyword)
                for keyword in get_close_matches(current.keyword, USAGE, 1)
            ]
        unquoted_code = _QUOTED.sub("", code)
        depth += unquoted_code.count("(") - unquoted_code.count(")")
        leading_lines = []
    return [replace(statement, body=statement.body.strip()) for statement in statements]


def _is_continuation(previous: Statement, code: str, depth: int) -> bool:
    """Return whether `code` continues `previous`, as opposed to a misspelled keyword."""
    trailing_pattern = r"(^|[-+*/=<>,]|\b(with|and|or|not|in|of|along|gives|includes|contains))$"
    leading_pattern = r"[^A-Za-z]|(?i:with|or|not|in|is|of|along|gives|includes|contains)\b"
    return depth > 0 or bool(
        re.match(leading_pattern, code) or re.search(trailing_pattern, previous.body[-20:])
    )
