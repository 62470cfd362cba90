"""View models of a study's overview, a locus and a ranked gene, for the pages and the report."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from varweigh.errors import UsageError
from varweigh.mediator.results.result import Result
from varweigh.mediator.study.gene_ranking import GeneExplanation
from varweigh.reports.figures.colocalization import (
    ColocalizationPlot,
    QtlDataset,
    build_colocalization_plot,
    list_qtl_datasets,
)
from varweigh.reports.figures.credible_set import CredibleSetPlot, build_credible_set_plot
from varweigh.reports.figures.locus import LocusPlot, build_locus_plot
from varweigh.reports.figures.manhattan import ManhattanPlot, build_manhattan_plot
from varweigh.reports.figures.pedigree import PedigreeLayout, build_pedigree_layout
from varweigh.reports.locus_windows import Window, get_allele_positions
from varweigh.schema.gene_results import GeneRow

_MAX_EXPLAINED_GENES = 3


@dataclass(frozen=True)
class GeneView:
    explanation: GeneExplanation
    pedigree: PedigreeLayout | None
    matches: list[dict[str, Any]]
    """The `PhenotypeMatch` records of the gene's disease, best first."""


@dataclass(frozen=True)
class LocusView:
    plot: LocusPlot
    credible_set: CredibleSetPlot | None
    gene_rows: pl.DataFrame
    genes: list[GeneView]
    """The explanations of the first `gene_rows`."""
    datasets: list[QtlDataset]
    colocalization: ColocalizationPlot | None


@dataclass(frozen=True)
class Overview:
    """What a result opens on, which depends on the kind of study."""

    manhattan: ManhattanPlot | None
    is_family: bool
    genes: list[GeneView]
    """The explanations of a family's first genes."""


def is_family_result(result: Result) -> bool:
    return bool(result.options.ped_text or result.options.hpo)


def build_overview(result: Result, max_genes: int = _MAX_EXPLAINED_GENES) -> Overview:
    is_family = is_family_result(result)
    genes = build_gene_views(result, result.genes.head(max_genes)) if is_family else []
    return Overview(build_manhattan_plot(result), is_family, genes)


def build_gene_views(result: Result, rows: pl.DataFrame) -> list[GeneView]:
    """Explain each row of the `GeneRow` frame `rows`."""
    return [_build_gene_view(result, GeneRow(**row)) for row in rows.iter_rows(named=True)]


def _build_gene_view(result: Result, row: GeneRow) -> GeneView:
    matches = []
    if result.diseases and row.disease_id:
        terms = result.diseases.terms.filter(disease=row.disease_id)
        matches = terms.sort(-pl.col("log_ratio"), "phenotype").to_dicts()
    pedigree = build_pedigree_layout(result, row.alleles or [])
    return GeneView(result.gene_ranking.explain_row(row), pedigree, matches)


def find_gene_rows(result: Result, gene: str) -> pl.DataFrame:
    """Return the `GeneRow` rows of `gene`, one for each locus. Raise `UsageError` if empty."""
    rows = result.gene_ranking.rows.filter(pl.col("gene").str.to_lowercase() == gene.lower())
    if rows.is_empty():
        raise UsageError(f"This result ranks no gene '{gene[:80]}'.")
    return rows


def build_locus_view(
    result: Result, genes: pl.DataFrame, window: Window, dataset: QtlDataset | None = None
) -> LocusView:
    """Lay out `window`. `dataset` defaults to the first of its locus's QTL data sets."""
    locus, alleles = window.locus, get_allele_positions(result)
    if locus is None:
        return LocusView(
            build_locus_plot(result, alleles, genes, window), None, pl.DataFrame(), [], [], None
        )
    datasets = list_qtl_datasets(result, locus)
    dataset = dataset or next(iter(datasets), None)
    gene_rows = result.gene_ranking.rows.filter(locus=locus)
    return LocusView(
        plot=build_locus_plot(result, alleles, genes, window, dataset),
        credible_set=build_credible_set_plot(result, locus),
        gene_rows=gene_rows,
        genes=build_gene_views(result, gene_rows.head(_MAX_EXPLAINED_GENES)),
        datasets=datasets,
        colocalization=build_colocalization_plot(result, locus, dataset) if dataset else None,
    )
