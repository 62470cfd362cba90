"""varweigh rules"""

from typing import Annotated, Literal

import typer
lazy import polars as pl

from varweigh.cli.option_groups import Include, expand_option_groups
from varweigh.cli.options import (
    SourceFlags,
)
lazy from varweigh.cli.console import print_warning, write_frame
lazy from varweigh.formats.outputs.terminal import strip_control_characters
lazy from varweigh.rules import (
    find_lint_warnings,
    idle_rules,
    list_builtin_rule_sets,
    load_rules,
    run_examples,
)

app = typer.Typer(
    rich_markup_mode=None, no_args_is_help=True, help="List, print and check rule sets."
)

RuleSetName = Annotated[
    str, typer.Argument(metavar="NAME|FILE", help="A built-in rule set, or a rule file.")
]


@app.command("list")
def list_rule_sets(
    format: Annotated[
        Literal["table", "tsv", "json"], typer.Option(help="The output format.")
    ] = "table",
) -> None:
    """List the built-in rule sets.

    \b
    varweigh rules list
    """
    rows = [
        {"name": rule_set.name, "rules": len(rule_set.rules), "claim": rule_set.scheme.claim}
        for rule_set in map(load_rules, list_builtin_rule_sets())
    ]
    write_frame(pl.DataFrame(rows), format)


@app.command("show")
@expand_option_groups
def show_rules(
    rules: RuleSetName = "functional",
    *,
    sources: Annotated[SourceFlags, Include("example", "config")],
) -> None:
    """Print a rule set, with the sets that it extends expanded.

    \b
    varweigh rules show functional > my.rules
    """
    text = load_rules(rules, sources.open_mediator().catalogue).text
    print(*map(strip_control_characters, text.expandtabs(4).splitlines()), sep="\n")


@app.command("check")
@expand_option_groups
def check_rules(
    rules: RuleSetName = "functional",
    *,
    sources: Annotated[SourceFlags, Include("example", "config", "assembly", "without", "offline")],
) -> None:
    """Report errors, run the `expect` lines, and list the rules that cannot fire.

    Sends nothing. Exits with 2 on an error, and with 1 if an `expect` fails.

    \b
    varweigh rules check my.rules --config lab.toml
    """
    mediator = sources.open_mediator()
    rule_set = load_rules(rules, mediator.catalogue)
    outcomes = run_examples(rule_set)
    failures = [outcome for outcome in outcomes if not outcome.passed]
    unreachable_rules = idle_rules(rule_set, mediator.get_source_set().get_available_entities())
    print_warning(*mediator.get_source_set().load_errors)

    rules_by_reason: dict[str, list[str]] = {}
    for note in sorted(unreachable_rules):
        rules_by_reason.setdefault(note.message, []).append(note.rule)
    lines = [
        f"Can never fire, since {reason}: {', '.join(names)}."
        for reason, names in rules_by_reason.items()
    ]
    lines += [
        f"{warning.location}: in rule {warning.rule}, {warning.message}"
        for warning in find_lint_warnings(rule_set)
    ]
    lines += [
        f"{failure.location}: rule {failure.rule} should give {failure.expected}, "
        f"but gives {failure.actual}."
        for failure in failures
    ]
    lines.append(
        f"{rule_set.name}: {len(rule_set.rules) + len(rule_set.unresolved_rules)} rules; "
        f"{len(outcomes) - len(failures)} of {len(outcomes)} examples pass; "
        f"{len(unreachable_rules)} can never fire "
        f"with the sources {', '.join(mediator.sources) or '(none)'}."
    )
    print(*map(strip_control_characters, lines), sep="\n")
    if failures:
        raise typer.Exit(1)
