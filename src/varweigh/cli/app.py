"""The Typer application, and the conversion of errors to exit statuses."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Iterable
from pkgutil import resolve_name
from typing import Annotated

import typer

from varweigh._version import __version__
from varweigh.cli.allocators import configure_allocators
from varweigh.cli.console import EXIT_USAGE, print_message
from varweigh.errors import UsageError, VarweighError

_COMMANDS = {
    "rank": "rank_variants",
    "explain": "explain_variants",
    "query": "run_query",
    "priors": "compute_priors",
    "plan": "show_plan",
    "diff": "diff_runs",
    "contexts": "compare_contexts",
    "evaluate": "evaluate_methods",
    "calibrate": "calibrate_rules",
    "serve": "run_server",
    "mcp": "run_mcp_server",
    "schema": "print_schema",
    "cache": "show_cache",
    "data": "app",
    "rules": "app",
    "sources": "app",
}
"""The function or command group in the module of each command's name."""


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"varweigh {__version__}")
        raise typer.Exit


def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Tells which variants matter, and why.

    Start with: varweigh rank --example

    Exit status: 0 complete, 1 failed, 2 bad usage or input, 3 partial.
    """


def create_app(command_names: Iterable[str] = _COMMANDS) -> typer.Typer:
    app = typer.Typer(
        name="varweigh",
        callback=_handle_global_options,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in command_names:
        command = resolve_name(f"varweigh.cli.{name}:{_COMMANDS[name]}")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            # Without `short_help`, the command list truncates each summary.
            app.command(name, short_help=command.__doc__.partition("\n")[0])(command)
    return app


def run_app() -> None:
    _configure_process()
    try:
        try:
            # Typer builds the options of every registered command, whichever one runs.
            create_app(_COMMANDS.keys() & sys.argv[1:2] or _COMMANDS)()
        finally:
            sys.stdout.flush()
    except VarweighError as error:
        print_message(f"Error: {error}")
        sys.exit(EXIT_USAGE if isinstance(error, UsageError) else 1)
    except OSError as error:
        # Python flushes stdout again at exit, which would repeat the error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            location = f": {error.filename}" if error.filename else ""
            print_message(f"Error: {error.strerror or error}{location}.")
        sys.exit(1)


def _configure_process() -> None:
    # Imports allocate many objects but no garbage, and no command needs BLAS threads.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Pydantic would otherwise scan the metadata of every installed package for plug-ins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    configure_allocators()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Replace characters that the locale cannot encode, instead of failing.
        sys.stdout.reconfigure(errors="replace")
