"""Selection of a result's figures by name, and their encoding as SVG, PNG or PDF."""

from dataclasses import dataclass
from typing import Literal

import polars as pl
from pydantic import BaseModel, ConfigDict, Field

from varweigh.errors import UsageError
from varweigh.mediator.results.result import Result
from varweigh.reports.allele_views import build_allele_views
from varweigh.reports.figures.colocalization import (
    QtlDataset,
    build_colocalization_plot,
    list_qtl_datasets,
)
from varweigh.reports.figures.credible_set import build_credible_set_plot
from varweigh.reports.figures.locus import build_locus_plot
from varweigh.reports.figures.manhattan import build_manhattan_plot
from varweigh.reports.figures.pedigree import build_pedigree_layout
from varweigh.reports.locus_windows import get_allele_positions, select_window
from varweigh.reports.study_views import find_gene_rows
from varweigh.reports.templating import render_template

FigureKind = Literal[
    "manhattan", "locus", "credible_set", "colocalization", "waterfall", "graph", "pedigree"
]
FigureFormat = Literal["svg", "png", "pdf"]
FIGURE_MEDIA_TYPES = {"svg": "image/svg+xml", "png": "image/png", "pdf": "application/pdf"}
_PNG_PIXELS_PER_INCH = 216


class FigureSelection(BaseModel):
    """The subject of a figure. Each kind of figure reads only the fields that apply to it."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, str_max_length=20_000)

    locus: int | None = Field(None, ge=1, le=10**9)
    """The locus's number. The default is the first locus."""
    region: str = ""
    """The interval of a locus plot, as chrom:start-end."""
    name: str = ""
    """The variant of a waterfall, a graph or a pedigree."""
    gene: str = ""
    """The gene of a QTL data set, or the gene whose alleles a pedigree shows."""
    tissue: str = ""
    """The tissue of a QTL data set."""

    @property
    def dataset(self) -> QtlDataset | None:
        return QtlDataset(self.gene, self.tissue or None) if self.gene else None


@dataclass(frozen=True, repr=False)
class Figure:
    kind: FigureKind
    layout: object
    result: Result

    def to_svg(self) -> str:
        return render_template(f"{self.kind}.svg", figure=self.layout, result=self.result)

    def encode(self, format: FigureFormat) -> bytes:
        if format == "svg":
            return self.to_svg().encode()
        import vl_convert  # Slow to load, and most runs do not need it.

        if format == "pdf":
            return vl_convert.svg_to_pdf(self.to_svg())
        return vl_convert.svg_to_png(self.to_svg(), ppi=_PNG_PIXELS_PER_INCH)


def build_figure(
    result: Result, genes: pl.DataFrame, kind: FigureKind, selection: FigureSelection | None = None
) -> Figure:
    """Lay out a figure of `result`. `genes` is the output of `fetch_locus_genes`."""
    layout = _build_layout(result, genes, kind, selection or FigureSelection())
    if layout is None:
        raise UsageError(f"This result has no data for the figure '{kind}' of that selection.")
    return Figure(kind, layout, result)


def _build_layout(
    result: Result, genes: pl.DataFrame, kind: FigureKind, selection: FigureSelection
) -> object | None:
    locus = selection.locus or 1
    match kind:
        case "manhattan":
            return build_manhattan_plot(result)
        case "locus":
            alleles = get_allele_positions(result)
            window = select_window(alleles, selection.locus, selection.region)
            return build_locus_plot(result, alleles, genes, window, selection.dataset)
        case "credible_set":
            return build_credible_set_plot(result, locus)
        case "colocalization":
            dataset = selection.dataset or next(iter(list_qtl_datasets(result, locus)), None)
            return build_colocalization_plot(result, locus, dataset) if dataset else None
        case "pedigree" if selection.gene:
            variants = find_gene_rows(result, selection.gene)["alleles"][0]
            return build_pedigree_layout(result, variants.to_list())
    allele = build_allele_views(result, selection.name)[0]
    return {"waterfall": allele.waterfall, "graph": allele.graph, "pedigree": allele.pedigree}[kind]
