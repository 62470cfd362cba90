"""Writes fitted weights into the text of a rule set, preserving its layout and comments."""

import re
from collections.abc import Iterable

from varweigh.errors import RuleError, format_suggestion
from varweigh.rules.compiler.program import RuleSet
from varweigh.rules.examples import run_examples
from varweigh.rules.language.grammar import NUMBER, quote
from varweigh.rules.language.statements import (
    Block,
    DiagnosticCollector,
    Statement,
    render,
    split_blocks,
)
from varweigh.rules.language.weights import split_weigh
from varweigh.rules.loader import parse_rules
from varweigh.schema.derivation import RuleWeight


def reweigh(
    rule_set: RuleSet, weighings: Iterable[RuleWeight], *, prior: float | None = None
) -> str:
    """Return the text of `rule_set` with the points, curves, shares and reasons of `weighings`.

    `prior` replaces the prior unless it is None. Numbers are written with six significant digits.
    `expect` statements are updated to the resulting points.
    """
    blocks = split_blocks(rule_set.text, rule_set.name, DiagnosticCollector())
    rules = {block.name: block for block in blocks if block.find_first("weigh")}
    current_weights = {weighing.rule: weighing for weighing in rule_set.scheme.weighings}
    changed = {new.rule: new for new in weighings if new != current_weights.get(new.rule)}
    for name, weighing in changed.items():
        if name not in rules:
            raise RuleError(f"Unknown weighing rule '{name}'. {format_suggestion(name, rules)}")
        _rewrite_weights(rules[name], current_weights[name], weighing)
    if prior is not None:
        _set_prior(blocks, prior)
    updated_rule_set = parse_rules(
        render(blocks), rule_set.catalogue, rule_set.name, allow_files=False
    )
    points = {o.location: o.points for o in run_examples(updated_rule_set) if o.rule in changed}
    blocks = split_blocks(updated_rule_set.text, rule_set.name, DiagnosticCollector())
    for block in blocks:
        block.body = [
            _update_expected_points(statement, points.get(statement.location))
            for statement in block.body
        ]
    return render(blocks)


def _rewrite_weights(block: Block, old: RuleWeight, new: RuleWeight) -> None:
    weigh = block.find_first("weigh")
    assert weigh
    along = split_weigh(weigh)[1]
    if not new.curve:
        block.put(weigh.with_body(f"{new.line} {(new.points or 0) + 0.0:+g}"))
    elif along:
        curve = "  ".join(f"{x:g}: {y + 0.0:+g}" for x, y in new.curve)
        block.put(weigh.with_body(f"{new.line} along {' '.join(along.split())}  {curve}"))
    else:
        raise RuleError(f"Rule '{new.rule}' has no 'along', so it cannot take a curve.")
    indent = weigh.source[: len(weigh.source) - len(weigh.source.lstrip())]
    if new.share != old.share:
        block.put(_build_statement("share", f"{new.share:g}", indent))
    if new.because and new.because != old.because:
        block.put(_build_statement("because", quote(new.because), indent))


def _build_statement(keyword: str, body: str, indent: str = "") -> Statement:
    return Statement(keyword, body, "", 0, f"{indent}{keyword:{7 if indent else 0}} {body}\n")


def _set_prior(blocks: list[Block], prior: float) -> None:
    for block in blocks:
        if block.head.keyword == "prior":
            block.head = block.head.with_body(f"{prior:g}")
            return
    after_claim = (index + 1 for index, block in enumerate(blocks) if block.head.keyword == "claim")
    blocks.insert(next(after_claim, len(blocks)), Block(_build_statement("prior", f"{prior:g}")))


def _update_expected_points(statement: Statement, points: float | None) -> Statement:
    if points is None:
        return statement
    replacement = f"gives {round(points, 2) + 0.0:+g}"
    return statement.with_body(re.sub(rf"gives\s+{NUMBER}$", replacement, statement.body))
