"""varweigh rank"""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
lazy import polars as pl

from varweigh.cli.console import (
    EXIT_PARTIAL,
    EXIT_USAGE,
    TERMINAL_ROWS,
    choose_format,
    print_message,
    write_frame,
)
from varweigh.cli.option_groups import expand_option_groups
from varweigh.cli.options import (
    CandidateFlags,
    Columns,
    Inputs,
    Output,
    Quiet,
    SavedRun,
    ScoringFlags,
    Sheet,
    SourceFlags,
)
from varweigh.cli.ranking import compute_result
from varweigh.errors import UsageError
lazy from varweigh.formats.outputs.terminal import print_table
lazy from varweigh.io.atomic_write import check_destination
lazy from varweigh.mediator.blocking import run_blocking
lazy from varweigh.mediator.results.result import Result
lazy from varweigh.reports.locus_windows import fetch_locus_genes
lazy from varweigh.reports.writers import OUTPUT_FORMATS, write_output

MAX_TERMINAL_LOCI = 1_000
Format = Literal[
    "table", "tsv", "csv", "xlsx", "parquet", "vcf", "json", "xml", "graphml", "html", "svg"
]


@expand_option_groups
def rank_variants(
    inputs: Inputs = None,
    *,
    columns: Columns = None,
    sheet: Sheet = None,
    sources: SourceFlags,
    scoring: ScoringFlags,
    candidates: CandidateFlags,
    format: Annotated[
        Format | None, typer.Option(case_sensitive=False, help="[default: table]")
    ] = None,
    output: Output = None,
    save: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Also save the run, to rescore or compare.")
    ] = None,
    saved_run: SavedRun = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Rank on the workers of this Dask scheduler."),
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Rank variants by the evidence that they matter.

    \b
    varweigh rank --example
    varweigh rank rs12628193 --example --ld 0.8
    varweigh rank sumstats.tsv --clump --ld 0.8 --tissue liver -o shortlist.xlsx
    varweigh rank exome.vcf.gz --config local.toml --rules mendelian
    """
    output_format = choose_format(format, output)
    if save and output and save.resolve() == output.resolve():
        raise UsageError(f"--save and --output both name {output}. Use two different files.")
    input_paths = [Path(item) for item in (*(inputs or ()), sources.config, saved_run) if item]
    for path in filter(None, (output, save)):
        check_destination(path, input_paths)
    needs_evidence = output_format != "table" and OUTPUT_FORMATS[output_format].needs_evidence
    result = compute_result(
        inputs,
        saved_run,
        sources,
        scoring,
        candidates,
        columns=columns,
        sheet=sheet,
        keep=bool(save),
        require_graph=needs_evidence,
        scheduler=scheduler,
        quiet=quiet,
    )
    if save:
        result.save(save)
    _write_result(result, output_format, output, None if saved_run else sources)
    if not quiet:
        print_message(_format_summary(result))
    if result.is_input_rejected:
        raise typer.Exit(EXIT_USAGE)
    raise typer.Exit(EXIT_PARTIAL if result.is_partial or result.lacks_evidence else 0)


def _write_result(
    result: Result, format: str, output: Path | None, sources: SourceFlags | None
) -> None:
    """Write `result` to `output` or stdout. `sources` supply the genes of a locus plot."""
    if format == "table":
        top = None if result.options.top or output else TERMINAL_ROWS
        if output or result.options.by == "gene":
            write_frame(result.output_table, format, output, protect=result.files, top=top)
        else:
            _print_ranking(result, top)
        if not output and result.loci.height:
            _print_locus_summary(result.loci)
        return
    genes = None
    if sources and OUTPUT_FORMATS[format].needs_genes:
        genes = run_blocking(fetch_locus_genes(result, sources.open_mediator()))
    write_output(result, output or sys.stdout.buffer, format, genes=genes)


def _print_ranking(result: Result, top: int | None) -> None:
    table = result.top_table
    print_table(
        table.collect(["rank", "status"]),
        top=top,
        load_rows=lambda indexes: table.gather(indexes).collect(table.output_columns),
    )


def _print_locus_summary(loci: pl.DataFrame) -> None:
    columns = loci.select(
        "locus",
        pl.coalesce("lead_rsid", "lead").alias("lead"),
        *("neg_log_p", "set_size"),
        pl.coalesce("rsid", "variant").alias("best_variant"),
        "functional_posterior",
        pl.col("gene").alias("best_gene"),
        "gene_probability",
    )
    print("\nLoci")
    print_table(columns.select(c.name for c in columns if c.count()), top=MAX_TERMINAL_LOCI)


def _format_summary(result: Result) -> str:
    """Format the row count of each status, and the count that each filter removed."""
    status_counts = ", ".join(
        f"{count:,} {status.replace('_', ' ')}" for status, count in result.counts.items()
    )
    row_count = sum(result.counts.values())
    noun, width = "row" if row_count == 1 else "rows", len(f"{row_count:,}")
    lines = [f"{row_count:,} {noun} on {result.run.assembly}: {status_counts or 'no input'}."]
    lines += [f"  {count:>{width},}  {reason}" for reason, count in result.filter_counts.items()]
    if result.candidate_ranking:
        lines += result.candidate_ranking.format_summary()
    return "\n".join([*lines, *result.caveats])
