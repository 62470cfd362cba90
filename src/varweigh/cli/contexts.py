"""varweigh contexts"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from varweigh.cli.console import EXIT_PARTIAL, TERMINAL_ROWS, print_warning, write_frame
from varweigh.cli.option_groups import Exclude, Include, expand_option_groups
from varweigh.cli.options import (
    CandidateFlags,
    Inputs,
    Output,
    SavedRun,
    ScoringFlags,
    SourceFlags,
    TableFormat,
)
from varweigh.cli.ranking import compute_result
from varweigh.errors import UsageError
lazy from varweigh.mediator.results.comparison import compare_profiles, compare_tissues
lazy from varweigh.scoring.profile import read_default_profile


@expand_option_groups
def compare_contexts(
    inputs: Inputs = None,
    *,
    tissues: Annotated[
        list[str] | None,
        typer.Option("--tissue", metavar="NAME", help="Repeat it to compare tissues."),
    ] = None,
    scoring: Annotated[
        ScoringFlags, Include("rules", "species", "condition", "assay", "profile", "hard")
    ],
    against: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Show how ranks change under this profile.")
    ] = None,
    audit: Annotated[
        bool, typer.Option("--audit", help="Show the factor assigned to each record's context.")
    ] = False,
    show_profile: Annotated[
        bool, typer.Option("--show-profile", help="Print the default profile, to edit.")
    ] = False,
    saved_run: SavedRun = None,
    sources: Annotated[SourceFlags, Exclude("refresh", "commercial")],
    candidates: Annotated[CandidateFlags, Include("ld", "population", "clump")],
    format: TableFormat = None,
    output: Output = None,
) -> None:
    """Compare the rankings under several contexts, or audit the weights of one.

    \b
    varweigh contexts --example --tissue liver --tissue LCL
    varweigh contexts --example --tissue blood --audit
    varweigh contexts --example --tissue blood --against strict.toml
    """
    if show_profile:
        print(read_default_profile(), end="")
        return
    if not (tissues or scoring.species or scoring.condition or scoring.assay):
        raise UsageError("Name a context, such as --tissue liver.")
    tissues = tissues or []
    if len(tissues) > 1 and (audit or against):
        raise UsageError(f"--audit and --against take one --tissue, got {', '.join(tissues)}.")
    scoring = replace(scoring, tissue=tissues[:1])
    result = compute_result(inputs, saved_run, sources, scoring, candidates, require_graph=True)
    if audit:
        frame = result.ranker.context.summarize_matches(result.graph)
    elif against:
        frame = compare_profiles(result, against)
    else:
        frame, warnings = compare_tissues(result, tissues)
        print_warning(*warnings)
    top = None if output or audit else TERMINAL_ROWS
    write_frame(frame, format, output, protect=result.files, top=top)
    raise typer.Exit(EXIT_PARTIAL if result.is_partial else 0)
