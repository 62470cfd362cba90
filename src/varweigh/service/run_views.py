"""The views of a stored run: its overview, a locus, a gene and a variant. None queries a source."""

from dataclasses import dataclass

from varweigh.errors import UsageError
from varweigh.formats.inputs.notation import parse_region
from varweigh.mediator.results.result import Result
from varweigh.reports import allele_views, study_views
from varweigh.reports.figure_catalog import FigureSelection
from varweigh.reports.figures.locus import LocusPlot, build_locus_plot
from varweigh.reports.locus_windows import Window, find_locus_windows, get_allele_positions
from varweigh.service.errors import NotFoundError
from varweigh.service.models import ExplainResponse, Name, PageRequest
from varweigh.service.run_store import StoredRun
from varweigh.service.run_tables import TablePage, get_allele_page

_MAX_EXPLAINED_LOCI = 20


class ViewRequest(PageRequest):
    """The state of a view's table, locus plot and QTL data set."""

    region: Name = ""
    gene: Name = ""
    tissue: Name = ""


@dataclass(frozen=True)
class RunView:
    """The overview of a run or one of its loci. An invalid region or condition is not fatal."""

    table_page: TablePage
    table_error: str | None
    windows: list[Window]
    """The windows of all the loci."""
    plot: LocusPlot | None
    region_error: str | None
    overview: study_views.Overview | None = None
    locus: study_views.LocusView | None = None


def build_run_overview(run: StoredRun, request: ViewRequest) -> RunView:
    result, alleles = run.result, get_allele_positions(run.result)
    overview, windows = study_views.build_overview(result), find_locus_windows(alleles)
    # A GWAS has a view for each locus, and a family's alleles are too far apart to plot.
    has_plot = not (overview.is_family or (overview.manhattan and result.loci.height))
    plot, region_error = None, None
    if windows and (has_plot or request.region):
        window, region_error = _apply_region(windows[0], request.region, locus=None)
        plot = build_locus_plot(result, alleles, run.genes, window)
    return RunView(*_get_table_page(result, request), windows, plot, region_error, overview)


def build_locus_view(run: StoredRun, locus: int, request: ViewRequest) -> RunView:
    result, alleles = run.result, get_allele_positions(run.result)
    if not (locus_windows := find_locus_windows(alleles.filter(locus=locus))):
        raise NotFoundError(f"This result has no ranked allele in locus {locus}.")
    window, region_error = _apply_region(locus_windows[0], request.region, locus)
    dataset = FigureSelection(gene=request.gene, tissue=request.tissue).dataset
    view = study_views.build_locus_view(result, run.genes, window, dataset)
    table = _get_table_page(result, request.model_copy(update={"locus": locus}))
    return RunView(*table, find_locus_windows(alleles), view.plot, region_error, locus=view)


def build_gene_views(run: StoredRun, gene: str) -> list[study_views.GeneView]:
    """Return a view of `gene` for each of its first loci."""
    try:
        rows = study_views.find_gene_rows(run.result, gene)
    except UsageError as error:
        raise NotFoundError(str(error)) from None
    return study_views.build_gene_views(run.result, rows.head(_MAX_EXPLAINED_LOCI))


def build_variant_views(run: StoredRun, variant: str) -> list[allele_views.AlleleView]:
    """Return a view for each allele of `variant`."""
    return allele_views.build_allele_views(run.result, variant)


def build_explain_response(result: Result, name: str) -> ExplainResponse:
    """Explain the gene `name` if `result` ranks it, and otherwise the variant `name`."""
    genes = result.explain_gene(name)
    return ExplainResponse(
        explanations=[] if genes else allele_views.explain_variant(result, name),
        genes=genes,
        warnings=result.warnings,
        partial=result.is_partial,
    )


def _get_table_page(result: Result, request: PageRequest) -> tuple[TablePage, str | None]:
    """Return the page of `request`, or an empty page and the error if `request` is invalid."""
    try:
        return get_allele_page(result.rows, request), None
    except UsageError as error:
        return TablePage(result.rows.clear()), str(error)


def _apply_region(default: Window, region: str, locus: int | None) -> tuple[Window, str | None]:
    """Return the window of `region`, or `default` and the error if `region` is invalid."""
    try:
        return Window(*parse_region(region), default.name, locus) if region else default, None
    except UsageError as error:
        return default, str(error)
