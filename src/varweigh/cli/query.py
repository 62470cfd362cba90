"""varweigh query"""

from pathlib import Path
from typing import Annotated

import typer
lazy import polars as pl

from varweigh.cli.console import (
    EXIT_PARTIAL,
    TERMINAL_ROWS,
    choose_format,
    print_message,
    print_warning,
    show_progress,
    write_frame,
)
from varweigh.cli.option_groups import Include, expand_option_groups
from varweigh.cli.options import (
    CandidateFlags,
    Output,
    Quiet,
    SourceFlags,
    TableFormat,
)
lazy from varweigh.formats.outputs.terminal import strip_control_characters
lazy from varweigh.io.atomic_write import check_destination, write_atomically
lazy from varweigh.mediator.blocking import run_blocking
lazy from varweigh.mediator.tasks.query import answer_query
lazy from varweigh.rules.path_query import parse_path


@expand_option_groups
def run_query(
    path: Annotated[str, typer.Argument(help="START -> STEP -> STEP ..., in quotes.")],
    *,
    sources: SourceFlags,
    ld: Annotated[
        float | None,
        typer.Option(metavar="R2", help="The minimum r2, where no step sets one.  [default: 0.8]"),
    ] = None,
    candidates: Annotated[CandidateFlags, Include("population")],
    paths: Annotated[int, typer.Option(metavar="N", help="Paths to show for each answer.")] = 3,
    top: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the best N.")] = None,
    format: TableFormat = None,
    output: Output = None,
    quiet: Quiet = False,
) -> None:
    """Follow a path through the records, and rank where it ends by s-t reliability.

    A step is ENTITY [from SOURCE] [with CONDITION], or *N for all within N joins.

    \b
    varweigh query --example 'rs12628193 -> Linkage with r2 >= 0.8 -> Variant -> Qtl -> Gene'
    varweigh query --example 'SCARF2 -> Consequence with term = missense_variant -> Variant'
    varweigh query --example 'rs874100 -> *4 -> Gene'
    """
    output_format, mediator = choose_format(format, output), sources.open_mediator()
    protected_paths = [
        Path(item)
        for item in (*parse_path(path, mediator.catalogue).inputs, sources.config)
        if item
    ]
    if output:
        protected_paths += mediator.files
        check_destination(output, protected_paths)
    with show_progress(quiet) as progress:
        coroutine = answer_query(
            mediator,
            path,
            ld=ld,
            population=candidates.population or "EUR",
            paths=paths,
            progress=progress,
        )
        result = run_blocking(coroutine)
    print_message(*() if quiet else result.notices)
    print_warning(*result.warnings)
    table = result.table.drop("node").head(top or result.table.height)
    if output_format != "table":
        # Paths contain commas, so the default list separator would be ambiguous.
        flat_table = table.with_columns(pl.col("paths").list.join(" | "))
        write_frame(
            table if output_format == "json" else flat_table,
            output_format,
            output,
            protect=protected_paths,
        )
    elif output:
        with write_atomically(output, protect=protected_paths) as stream:
            stream.write(_format_answers(table).encode())
    else:
        print(_format_answers(table.head(top or TERMINAL_ROWS)), end="")
    if not quiet:
        is_truncated = (
            output_format == "table" and not (top or output) and table.height > TERMINAL_ROWS
        )
        summary = f"{result.table.height:,} answer{'s' * (result.table.height != 1)}"
        print_message(
            f"{summary}; --top or --format tsv shows more." if is_truncated else f"{summary}."
        )
    raise typer.Exit(EXIT_PARTIAL if result.is_partial else 0)


def _format_answers(table: pl.DataFrame) -> str:
    """Format each answer with its paths on the following lines, as they overflow a column."""
    lines = []
    for row in table.iter_rows(named=True):
        error = "exact" if row["exact"] else f"sampled, +/- {row['error']:.1g}"
        name = "  ".join(filter(None, (row["entity"], row["answer"], row["detail"])))
        lines.append(f"{row['rank']:>3}  {name}  reliability {row['reliability']:.4g} ({error})")
        lines += [f"       {path}" for path in row["paths"]]
    return "".join(f"{strip_control_characters(line)}\n" for line in lines)
