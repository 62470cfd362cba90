"""varweigh sources"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal
lazy import asyncio

import typer

from varweigh.cli.data import Mirror
from varweigh.cli.option_groups import Include, expand_option_groups
from varweigh.cli.options import (
    Inputs,
    SourceFlags,
)
lazy from varweigh.cli.console import print_warning, write_frame
lazy from varweigh.formats.outputs.terminal import strip_control_characters
lazy from varweigh.mediator.tasks.checks import check_catalogue, check_sources
lazy from varweigh.mediator.tasks.listing import list_sources
lazy from varweigh.wrappers.builtin import SERVICES
lazy from varweigh.wrappers.scaffold import create_plugin_package

app = typer.Typer(rich_markup_mode=None)

_TERMINAL_COLUMNS = ("source", "in_use", "takes", "gives")


@app.callback(invoke_without_command=True)
@expand_option_groups
def show_sources(
    context: typer.Context,
    *,
    sources: Annotated[SourceFlags, Include("example", "config", "assembly")],
    include_unused: Annotated[
        bool, typer.Option("--all", help="Also list the services not in use.")
    ] = False,
    format: Annotated[
        Literal["table", "tsv", "json"],
        typer.Option(help="tsv and json add addresses and licences."),
    ] = "table",
) -> None:
    """List the sources, check them, or create a plug-in. Listing sends nothing.

    \b
    varweigh sources --config lab.toml
    """
    context.obj = sources
    if context.invoked_subcommand:
        return

    mediator = sources.open_mediator()
    table = list_sources(mediator, include_unused or not (sources.config or sources.example))
    write_frame(table.select(_TERMINAL_COLUMNS) if format == "table" else table, format)
    print_warning(*mediator.get_source_set().load_errors)


@app.command("check")
@expand_option_groups
def run_checks(
    context: typer.Context,
    name: Annotated[
        str | None,
        typer.Argument(metavar="NAME", help="One source, or `catalogue`.  [default: all in use]"),
    ] = None,
    inputs: Inputs = None,
    *,
    sources: Annotated[SourceFlags, Include("example", "config", "assembly", "consent")],
    mirror: Mirror = None,
) -> None:
    """Probe each service with a well-known variant, and read each file. Exits with 1 on an error.

    With inputs, report how many of them the source matches. With no configuration, also test
    the addresses that `varweigh data install` uses.

    \b
    varweigh sources check
    varweigh sources check catalogue
    varweigh sources check lab variants.txt --config lab.toml
    """
    # The options may also precede the subcommand, as in `sources --config FILE check`.
    parent_flags: SourceFlags = context.obj
    sources = replace(
        sources,
        example=sources.example or parent_flags.example,
        config=sources.config or parent_flags.config,
        assembly=sources.assembly or parent_flags.assembly,
        refresh=True,
    )
    is_service_probe = name in SERVICES and not inputs
    is_configured = sources.config or sources.example
    checks = []
    if name != "catalogue" or is_configured:
        mediator = sources.open_mediator({"sources": {name: {}}} if is_service_probe else None)
        checks += asyncio.run(check_sources(mediator, name, inputs or ()))
    if name in (None, "catalogue") and not is_configured:
        checks += check_catalogue(mirror)
    for check in checks:
        print(strip_control_characters(f"{check.source}: {'FAULT' if check.errors else 'ok'}"))
        for line in (*check.notes, *(f"fault: {error}" for error in check.errors)):
            print(*(f"  {strip_control_characters(text)}" for text in line.split("\n")), sep="\n")
    raise typer.Exit(1 if any(check.errors for check in checks) else 0)


@app.command("new")
def create_plugin(
    name: Annotated[str, typer.Argument(help="Lower-case words, as in lab-scores.")],
    directory: Annotated[Path, typer.Option("--folder", help="The parent directory.")] = Path(),
) -> None:
    """Create a Python plug-in package: a source, its test and its packaging.

    \b
    varweigh sources new lab-scores
    """
    module = create_plugin_package(name, directory)
    print(f"Wrote {module.parent}. Edit {module.name}, and add this to your configuration:\n")
    print(f'[sources.{name}]\nkind = "{module.as_posix()}"\n')
    print(f"Or run `pip install {module.parent.absolute()}`, and leave out `kind`.")
