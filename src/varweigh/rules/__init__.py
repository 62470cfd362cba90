"""The rule language, its compiler and its engines. See docs/rules.md."""

from varweigh.rules.compiler.program import RuleSet
from varweigh.rules.engine.tables import MAX_ROWS
from varweigh.rules.inference import ENGINES, derive
from varweigh.rules.language.statements import RuleSetError
from varweigh.rules.loader import list_builtin_rule_sets, load_rules, parse_rules
lazy from varweigh.rules.compiler.lint import find_lint_warnings, idle_rules
lazy from varweigh.rules.examples import run_examples
lazy from varweigh.rules.rewriter import reweigh

__all__ = [
    "ENGINES",
    "MAX_ROWS",
    "RuleSet",
    "RuleSetError",
    "derive",
    "find_lint_warnings",
    "idle_rules",
    "list_builtin_rule_sets",
    "load_rules",
    "parse_rules",
    "reweigh",
    "run_examples",
]
