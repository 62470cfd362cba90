"""varweigh priors"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from varweigh.cli.console import (
    EXIT_PARTIAL,
    TERMINAL_ROWS,
    choose_format,
    print_message,
    print_warning,
    show_progress,
    write_frame,
)
from varweigh.cli.option_groups import Exclude, Include, expand_option_groups
from varweigh.cli.options import (
    Output,
    Quiet,
    ScoringFlags,
    SourceFlags,
    TableFormat,
)
lazy from varweigh.io.atomic_write import check_destination
lazy from varweigh.mediator.blocking import run_blocking
lazy from varweigh.mediator.tasks.priors import LIVE_SOURCES, build_contexts, gather_priors

_TERMINAL_COLUMNS = (
    "gene",
    "partner",
    "claim",
    "probability",
    "mean",
    "variance",
    "units",
    "reports",
)


@expand_option_groups
def compute_priors(
    genes: Annotated[
        list[str], typer.Argument(metavar="GENE", help="Symbols, accessions, or files of them.")
    ],
    *,
    partners: Annotated[
        bool, typer.Option("--partners", help="Add their interactions with genes outside the set.")
    ] = False,
    claims: Annotated[
        list[str] | None,
        typer.Option(
            "--claim",
            metavar="NAME",
            help="Only physical, genetic, functional, regulatory or shared_pathway.",
        ),
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The baseline, likelihood ratios and Gaussians."),
    ] = None,
    tissues: Annotated[
        list[str] | None,
        typer.Option("--tissue", metavar="NAME", help="Repeat it for separate priors in each."),
    ] = None,
    species: Annotated[str, typer.Option(metavar="NAME", help="Or 'any'.")] = "human",
    scoring: Annotated[ScoringFlags, Include("condition", "assay", "hard")],
    profiles: Annotated[
        list[Path] | None,
        typer.Option("--profile", metavar="FILE", help="Context factors. Repeat it to compare."),
    ] = None,
    audit: Annotated[
        Literal["units", "reports", "weights"] | None,
        typer.Option(help="Show this intermediate table instead."),
    ] = None,
    sources: Annotated[SourceFlags, Exclude("example", "assembly", "consent", "personal")],
    format: TableFormat = None,
    output: Output = None,
    quiet: Quiet = False,
) -> None:
    """Turn pathway and interaction records into priors for a model, counting each study once.

    \b
    varweigh priors BRCA1 BRCA2 RAD51 PALB2 --config interactions.toml
    varweigh priors genes.txt --config interactions.toml --tissue liver --tissue blood -o priors.tsv
    varweigh priors BRCA2 --config interactions.toml --audit units
    """
    output_format = choose_format(format, output)
    mediator = sources.open_mediator(LIVE_SOURCES)
    protected_paths = [
        Path(item) for item in (*genes, *(profiles or ()), sources.config, model) if item
    ]
    if output:
        protected_paths += mediator.files
        check_destination(output, protected_paths)
    contexts = build_contexts(
        tissues,
        species,
        scoring.condition,
        scoring.assay,
        profile=profiles or (),
        hard=scoring.hard,
    )
    with show_progress(quiet) as progress:
        coroutine = gather_priors(
            mediator,
            genes,
            contexts=contexts,
            model=model,
            claims=claims or (),
            partners=partners,
            progress=progress,
        )
        result = run_blocking(coroutine)
    print_warning(*result.warnings)
    frame = getattr(result, audit or "table")
    if output_format == "table":
        frame = frame if audit else frame.select("context", *_TERMINAL_COLUMNS, "evidence")
        frame = frame if len(contexts) > 1 else frame.drop("context")
    top = None if output or audit or len(contexts) > 1 else TERMINAL_ROWS
    write_frame(frame, output_format, output, protect=protected_paths, top=top)
    if not quiet:
        baseline_note = f"has the baseline probability, {result.model.baseline:g}"
        unlisted_note = "may have unseen records" if result.is_partial else baseline_note
        print_message(
            f"{result.table.height:,} priors from {result.units.height:,} evidence units. A pair "
            f"that is not listed {unlisted_note}."
        )
    raise typer.Exit(EXIT_PARTIAL if result.is_partial else 0)
