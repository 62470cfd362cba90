"""Parses the scoring statements: evidence lines, points, curves, shares and labels."""

import re
from collections.abc import Collection
from itertools import pairwise
from typing import Any

from varweigh.errors import format_suggestion
from varweigh.rules.language.expressions import parse_number
from varweigh.rules.language.grammar import NUMBER, STRING, RuleSyntaxError, unquote
from varweigh.rules.language.statements import (
    NAME,
    NAMES,
    Block,
    DiagnosticCollector,
    Statement,
    select_suggestion_candidates,
)
from varweigh.schema.derivation import CurvePoint, EvidenceLine, RuleWeight

MAX_POINTS = 1_000
MAX_KNOTS = 100

_LINE_MODES = ("best", "blend", "studies")
_KNOT_PATTERN = re.compile(rf"(?<![^\s,])({NUMBER})\s*:\s*({NUMBER})(?![^\s,])")


def read_text(statement: Statement) -> str:
    statement.match(rf"(?:(?:{STRING})\s*)+")
    return " ".join(map(unquote, re.findall(STRING, statement.body)))


def read_prior(statement: Statement) -> float:
    prior = parse_number(statement.match(NUMBER)[0])
    if not 0 < prior < 1:
        raise RuleSyntaxError(f"prior must be a probability above 0 and below 1, got {prior:g}.")
    return prior


def read_names(text: str, valid_names: Collection[str], category: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(re.findall(r"\w+", text)))
    for name in names:
        if name not in valid_names:
            advice = format_suggestion(name, select_suggestion_candidates(name, valid_names))
            advice = advice or f"Declare it first, as in: line {name} best"
            raise RuleSyntaxError(f"Unknown {category} '{name}'. {advice}")
    return names


def read_line(statement: Statement, lines: Collection[str]) -> EvidenceLine:
    pattern = rf"({NAME})\s+([a-z]+)(?:\s+(\d{{1,4}}))?(?:\s+includes\s+({NAMES}))?"
    name, counts, studies, includes = statement.match(pattern).groups()
    if counts not in _LINE_MODES:
        raise RuleSyntaxError(
            f"Unknown line mode '{counts}'. {format_suggestion(counts, _LINE_MODES)}"
        )
    if (counts == "studies") != bool(int(studies or 0)):
        raise statement.build_usage_error()
    included = read_names(includes or "", lines, "line")
    return EvidenceLine(
        name=name, counts=counts, studies=int(studies or 0) or None, includes=included
    )


def split_weigh(statement: Statement) -> tuple[str, str | None, str]:
    """Return the evidence line, the `along` expression or None, and the points or curve text."""
    line, along, weight_text = statement.match(rf"({NAME})\s+(along\s)?(.+)").groups()
    if not along:
        return line, None, weight_text
    if not (knot := _KNOT_PATTERN.search(weight_text)):
        raise statement.build_usage_error()
    return line, weight_text[: knot.start()].strip(), weight_text[knot.start() :]


def read_weighing(
    block: Block,
    lines: Collection[str],
    weighing_rules: Collection[str],
    diagnostics: DiagnosticCollector,
) -> RuleWeight | None:
    fields: dict[str, Any] = {}
    for statement in block.find_all("weigh", "share", "replaces", "label", "because"):
        with diagnostics.collect_errors(statement):
            match statement.keyword:
                case "weigh":
                    fields |= _read_weigh(statement, lines)
                case "label" | "because":
                    fields[statement.keyword] = read_text(statement)
                case _ if not block.find_first("weigh"):
                    raise RuleSyntaxError(
                        f"'{statement.keyword}' needs a 'weigh' in the same rule."
                    )
                case "share":
                    fields["share"] = _read_share(statement)
                case "replaces":
                    names_text = statement.match(NAMES)[0]
                    fields["replaces"] = read_names(names_text, weighing_rules, "weighing rule")
    return RuleWeight(rule=block.name, **fields) if "line" in fields else None


def _read_share(statement: Statement) -> float:
    share = parse_number(statement.match(NUMBER)[0])
    if share <= 0:
        raise RuleSyntaxError(f"share must be greater than 0, got {share:g}.")
    return share


def _read_weigh(statement: Statement, lines: Collection[str]) -> dict[str, Any]:
    line, along, weight_text = split_weigh(statement)
    if along is None and not re.fullmatch(NUMBER, weight_text):
        raise statement.build_usage_error()
    read_names(line, lines, "line")
    if along is None:
        return {"line": line, "points": _parse_points(weight_text)}
    return {"line": line, "curve": _parse_curve(weight_text)}


def _parse_points(word: str) -> float:
    if abs(points := parse_number(word)) > MAX_POINTS:
        raise RuleSyntaxError(
            f"points must be between -{MAX_POINTS} and +{MAX_POINTS}, got {word}."
        )
    return points


def _parse_curve(text: str) -> tuple[CurvePoint, ...]:
    if unparsed := _KNOT_PATTERN.sub("", text).replace(",", " ").split():
        raise RuleSyntaxError(
            f"Unexpected '{unparsed[0]}' in a curve. Write its points as: 0.5: +1"
        )
    curve = [(parse_number(x), _parse_points(y)) for x, y in _KNOT_PATTERN.findall(text)]
    if not 2 <= len(curve) <= MAX_KNOTS:
        raise RuleSyntaxError(
            f"A curve needs from 2 to {MAX_KNOTS} points, got {len(curve)}. Example: 0: -1  1: +2"
        )
    if curve[0][0] > curve[-1][0]:
        curve.reverse()
    for (previous, _), (current, _) in pairwise(curve):
        if previous >= current:
            raise RuleSyntaxError(
                f"A curve's values must be in order, but {previous:g} is next to {current:g}."
            )
    return tuple(curve)
