"""varweigh explain"""

from typing import Annotated, Literal

import typer

from varweigh.cli.console import EXIT_PARTIAL, EXIT_USAGE
from varweigh.cli.option_groups import Exclude, expand_option_groups
from varweigh.cli.options import (
    CandidateFlags,
    Columns,
    Quiet,
    SavedRun,
    ScoringFlags,
    Sheet,
    SourceFlags,
)
from varweigh.cli.ranking import compute_result
lazy from varweigh.mediator.results.explanation_text import format_explanation
lazy from varweigh.mediator.results.gene_explanation_text import format_gene_explanation


@expand_option_groups
def explain_variants(
    variants: Annotated[
        list[str], typer.Argument(metavar="VARIANT", help="rsIDs, alleles, HGVS names or genes.")
    ],
    *,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--in", metavar="INPUT", help="Rank this, and explain the variant within it."),
    ] = None,
    saved_run: SavedRun = None,
    columns: Columns = None,
    sheet: Sheet = None,
    sources: SourceFlags,
    scoring: Annotated[ScoringFlags, Exclude("top", "by")],
    candidates: CandidateFlags,
    format: Annotated[Literal["text", "json"], typer.Option()] = "text",
    quiet: Quiet = False,
) -> None:
    """Trace a variant's or gene's score to its source records, or show why it is missing.

    \b
    varweigh explain rs874100 --example
    varweigh explain rs874100 --from locus.run
    varweigh explain SCARF2 --from locus.run
    varweigh explain rs5763911 --in sumstats.tsv --clump --where "frequency < 0.05"
    """
    has_default_input = saved_run or (sources.example and (candidates.clump or candidates.finemap))
    result = compute_result(
        inputs or (None if has_default_input else variants),
        saved_run,
        sources,
        scoring,
        candidates,
        columns=columns,
        sheet=sheet,
        explain=variants,
        quiet=quiet,
    )
    genes_by_name = {name: result.explain_gene(name) for name in variants}
    genes = [gene for matches in genes_by_name.values() for gene in matches]
    explanations = [
        explanation
        for name in variants
        if not genes_by_name[name]
        for explanation in result.explain(name)
    ]
    if format == "json":
        print("[" + ",\n".join(item.model_dump_json() for item in (*genes, *explanations)) + "]")
    else:
        show_rank = bool(inputs or has_default_input)
        texts = [
            format_explanation(explanation, show_rank=show_rank) for explanation in explanations
        ]
        print("\n\n".join([*map(format_gene_explanation, genes), *texts]))
    if result.is_input_rejected:
        raise typer.Exit(EXIT_USAGE)
    is_partial = any(explanation.row.status == "partial" for explanation in explanations)
    is_partial |= bool(genes) and result.is_partial
    raise typer.Exit(EXIT_PARTIAL if is_partial else 0)
