"""Produce a `Result` for the commands that rank: from the sources, or from a saved run."""

from collections.abc import Sequence
from pathlib import Path

from varweigh.cli.console import print_message, print_warning, show_progress
from varweigh.cli.options import (
    CandidateFlags,
    ScoringFlags,
    SourceFlags,
    build_ranking_keywords,
    parse_columns,
)
from varweigh.errors import UsageError
lazy from varweigh.mediator.blocking import run_blocking
lazy from varweigh.mediator.results.loading import load
lazy from varweigh.mediator.results.result import Result

_SOURCE_SELECTION_FLAGS = (
    *("config", "example", "assembly", "refresh"),
    *("without", "local", "commercial"),
)


def compute_result(
    inputs: list[str] | None,
    saved_run: Path | None,
    sources: SourceFlags,
    scoring: ScoringFlags,
    candidates: CandidateFlags,
    *,
    columns: list[str] | None = None,
    sheet: str | None = None,
    keep: bool = False,
    require_graph: bool = False,
    explain: Sequence[str] = (),
    scheduler: str | None = None,
    quiet: bool = False,
) -> Result:
    """Rank `inputs` or rescore `saved_run`, and print the notices and warnings.

    `keep`, `require_graph`, `explain` and `scheduler` are as in `Mediator.rank`.
    """
    keywords = build_ranking_keywords(scoring, candidates)
    if saved_run:
        _check_rescoring_arguments(inputs, sources)
        result = load(saved_run, **keywords)
    else:
        with show_progress(quiet) as progress:
            ranking = sources.open_mediator().rank(
                inputs or (),
                columns=parse_columns(columns),
                sheet=sheet,
                keep=keep,
                require_graph=require_graph,
                explain=explain,
                scheduler=scheduler,
                progress=progress,
                **keywords,
            )
            result = run_blocking(ranking)
        if not quiet:
            print_message(*result.run.notices)
    print_warning(*result.warnings)
    return result


def _check_rescoring_arguments(inputs: list[str] | None, sources: SourceFlags) -> None:
    if inputs:
        raise UsageError("A saved run contains its inputs: pass inputs or --from, not both.")
    for name in _SOURCE_SELECTION_FLAGS:
        if getattr(sources, name):
            raise UsageError(
                f"--{name} selects sources, but --from queries none. Rank the input again."
            )
