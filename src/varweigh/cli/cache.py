"""varweigh cache"""

from typing import Annotated, Literal
lazy import shutil

import typer
lazy import polars as pl

from varweigh.cli.option_groups import Include, expand_option_groups
from varweigh.cli.options import SourceFlags
lazy from varweigh.cli.console import print_message, write_frame
lazy from varweigh.io.file_cache import get_cache_root, list_cached_files
lazy from varweigh.rules.cache import RULES_SUBDIRECTORY


@expand_option_groups
def show_cache(
    *,
    clear: Annotated[
        bool, typer.Option("--clear", help="Delete the stores. They are rebuilt on first use.")
    ] = False,
    format: Annotated[Literal["table", "tsv", "json"], typer.Option()] = "table",
    sources: Annotated[SourceFlags, Include("config")],
) -> None:
    """Show the size of the stores compiled from reference files, or delete them.

    \b
    varweigh cache --clear
    """
    cache_root = get_cache_root(sources.open_mediator().config.cache_directory)
    files = list_cached_files(cache_root)
    total = f"{sum(file.size for file in files) / 1e6:,.1f} MB of compiled stores in {cache_root}"
    if clear:
        for file in files:
            shutil.rmtree(file.directory)
        shutil.rmtree(cache_root / RULES_SUBDIRECTORY, ignore_errors=True)
        print_message(f"Deleted {total}.")
        return
    rows = [(file.location, round(file.size / 1e6, 1)) for file in files]
    schema = {"file": pl.String, "megabytes": pl.Float64}
    write_frame(pl.DataFrame(rows, schema, orient="row"), format)
    print_message(f"{total}.")
