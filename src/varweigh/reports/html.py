"""Rendering of a result as a self-contained HTML report."""

import base64
import hashlib
from pathlib import Path

import polars as pl

from varweigh.mediator.blocking import run_blocking
from varweigh.mediator.core import Mediator
from varweigh.mediator.results.result import Result
from varweigh.reports.allele_views import build_allele_views
from varweigh.reports.locus_windows import (
    fetch_locus_genes,
    find_locus_windows,
    get_allele_positions,
)
from varweigh.reports.result_summary import ResultSummary
from varweigh.reports.study_views import build_locus_view, build_overview
from varweigh.reports.templating import render_template

MAX_ROWS, MAX_LOCI, MAX_GENES, MAX_EXPLAINED = 5_000, 10, 10, 20


def report(result: Result, mediator: Mediator | None = None, *, title: str | None = None) -> str:
    """Return an HTML page with the table, the top loci or genes, and the top alleles.

    `mediator` is queried for gene locations. If it is None, no source is queried, and the plots
    show only the genes that have coordinates in `result`.
    """
    return run_blocking(build_report(result, mediator, title=title))


async def build_report(
    result: Result, mediator: Mediator | None = None, *, title: str | None = None
) -> str:
    """Return the page of `report`, without blocking on source requests."""
    return render_report(result, await fetch_locus_genes(result, mediator), title)


def render_report(result: Result, genes: pl.DataFrame, title: str | None = None) -> str:
    """Render the HTML report. `genes` is the output of `fetch_locus_genes`."""
    rows, top = result.rows, result.options.top
    rows = (rows.filter(pl.col("rank") <= top) if top else rows).head(MAX_ROWS)
    # After clumping, rank 1 of every locus precedes rank 2 of any.
    top_rows = rows.drop_nulls("rank").sort("rank", maintain_order=True).head(MAX_EXPLAINED)
    explained_variants = top_rows["variant"].to_list() if result.retained_evidence else []
    style = (Path(__file__).with_name("static") / "style.css").read_text(encoding="utf-8")
    overview = build_overview(result, MAX_GENES)
    loci = [] if overview.is_family else find_locus_windows(get_allele_positions(result))
    return render_template(
        "report.html",
        result=result,
        summary=ResultSummary(result),
        title=title or "Ranked variants",
        style=style,
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        rows=rows,
        loci=loci,
        overview=overview,
        locus_views=[build_locus_view(result, genes, window) for window in loci[:MAX_LOCI]],
        reported_loci=[window.locus for window in loci[:MAX_LOCI]],
        alleles=[build_allele_views(result, variant)[0] for variant in explained_variants],
        explained_variants=explained_variants,
    )
