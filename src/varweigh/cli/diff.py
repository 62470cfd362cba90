"""varweigh diff"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from varweigh.cli.console import TERMINAL_ROWS, print_message, write_frame
from varweigh.cli.options import Output, TableFormat
lazy from varweigh.mediator.results.comparison import diff_documents
lazy from varweigh.mediator.results.exports import read_document
lazy from varweigh.mediator.results.gene_comparison import diff_genes


def diff_runs(
    before: Annotated[Path, typer.Argument(help="A run saved with --save.")],
    after: Annotated[Path, typer.Argument(help="The run to compare it with.")],
    by: Annotated[
        Literal["allele", "gene"] | None,
        typer.Option(help="The table to compare.  [default: as the second run was ranked]"),
    ] = None,
    format: TableFormat = None,
    output: Output = None,
) -> None:
    """Show the ranks that differ between two saved runs, and the evidence responsible.

    \b
    varweigh rank --example --save plain.run
    varweigh rank --from plain.run --tissue liver --save liver.run
    varweigh diff plain.run liver.run
    """
    documents = read_document(before), read_document(after)
    by = by or documents[1].options.by
    compare = diff_genes if by == "gene" else diff_documents
    changes = compare(*documents)
    if changes.height or format or output:
        top = None if output else TERMINAL_ROWS
        write_frame(changes, format, output, protect=[before, after], top=top)
    print_message(
        f"{changes.height:,} {by}s differ." if changes.height else "No rank or score differs."
    )
