"""varweigh mcp"""

import tempfile
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated
lazy import asyncio

import typer

from varweigh.cli.console import print_warning
from varweigh.cli.option_groups import Exclude, expand_option_groups
from varweigh.cli.options import SourceFlags
from varweigh.errors import build_missing_extra_error
lazy from varweigh.mcp.file_access import AllowedDirectories
lazy from varweigh.mcp.server import create_server, serve_stdio
lazy from varweigh.service.ephemeral_directory import EphemeralDirectory
lazy from varweigh.service.service import Service
lazy from varweigh.service.settings import Settings


@expand_option_groups
def run_mcp_server(
    *,
    sources: Annotated[SourceFlags, Exclude("refresh", "personal")],
    directory: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="Let tool calls read the files under this directory."),
    ] = None,
    rules: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Also offer this rule set.")
    ] = None,
) -> None:
    """Serve an assistant by the Model Context Protocol, over stdio.

    \b
    varweigh mcp --example
    varweigh mcp --config lab.toml --directory ~/studies
    """
    if find_spec("mcp") is None:
        raise build_missing_extra_error("varweigh mcp", "mcp")

    files = AllowedDirectories(directory or ())
    keywords = sources.build_options().to_keywords()
    with EphemeralDirectory(Path(tempfile.gettempdir())) as runs_directory:
        service = Service(Settings(mediator=keywords, rule_files=rules or (), runs=runs_directory))
        print_warning(*service.sources.warnings)
        with closing(service.jobs):
            asyncio.run(serve_stdio(create_server(service, files)))
