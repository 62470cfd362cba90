"""varweigh plan"""

from typing import Annotated, Literal

import typer
lazy import polars as pl

from varweigh.cli.console import format_duration, print_message, write_frame
from varweigh.cli.option_groups import Exclude, Include, expand_option_groups
from varweigh.cli.options import (
    CandidateFlags,
    Columns,
    Inputs,
    ScoringFlags,
    SourceFlags,
    build_ranking_keywords,
    parse_columns,
)
lazy from varweigh.mediator.tasks.preview import preview_requests


@expand_option_groups
def show_plan(
    inputs: Inputs = None,
    *,
    columns: Columns = None,
    sources: Annotated[SourceFlags, Exclude("refresh")],
    scoring: Annotated[ScoringFlags, Include("method", "rules", "tissue", "where")],
    candidates: Annotated[CandidateFlags, Include("ld", "population", "clump")],
    format: Annotated[Literal["table", "tsv", "json"], typer.Option()] = "table",
) -> None:
    """Show the requests that `rank` would send, and their estimated time. Sends nothing.

    \b
    varweigh plan variants.txt --ld 0.8
    """
    keywords = build_ranking_keywords(scoring, candidates)
    steps, notices = preview_requests(
        sources.open_mediator(), inputs or (), parse_columns(columns), **keywords
    )
    write_frame(steps, format)
    # Services are queried concurrently, so the slowest one determines the total time.
    totals = steps.group_by("source").agg(pl.sum("requests", "seconds"))
    request_count = totals["requests"].sum()
    duration = format_duration(max(totals["seconds"], default=0))
    size = f", {int(steps['bytes'].sum()) / 1e6:,.1f} MB of files" if "bytes" in steps else ""
    summary = (
        f"{request_count:,} requests{size}, about {duration}; fewer if cached or close together."
    )
    sends_requests = request_count and not sources.offline
    print_message(*notices, summary if sends_requests else "Nothing would leave this machine.")
