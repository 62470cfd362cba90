"""The genomic windows of a result's loci, and the genes in them."""

from typing import NamedTuple

import polars as pl

from varweigh.errors import UsageError
from varweigh.formats.inputs.notation import parse_region
from varweigh.mediator.core import Mediator
from varweigh.mediator.pipelines.gene_locations import get_gene_locations
from varweigh.mediator.results.result import Result
from varweigh.schema.identifiers import parse_allele_id

MAX_LOCI = 200
# In bases.
_MAX_GAP, _MIN_MARGIN, _GENE_SEARCH_MARGIN = 250_000, 5_000, 250_000
_WINDOW_SCHEMA = {"chrom": pl.String, "start": pl.Int64, "end": pl.Int64}


class Window(NamedTuple):
    """A genomic interval, 1-based and closed."""

    chrom: str
    start: int
    end: int
    name: str = ""
    locus: int | None = None
    """The clump or signal to show, since several may overlap in one interval."""

    def __str__(self) -> str:
        return f"{self.chrom}:{self.start}-{self.end}"

    def zoom(self, center: int, factor: float = 1) -> Window:
        """Return a window `factor` times as wide, centered on position `center`."""
        half_width = max(round((self.end - self.start) * factor / 2), 20)
        return Window(
            self.chrom, max(center - half_width, 1), center + half_width, locus=self.locus
        )


def get_allele_positions(result: Result) -> pl.DataFrame:
    """Return the rows that have an allele, in table order, with `chrom` and 1-based `pos`."""
    return result.rows.drop_nulls("variant").with_columns(parse_allele_id(pl.col("variant"))[:2])


def find_locus_windows(alleles: pl.DataFrame) -> list[Window]:
    """Return a window for each locus in the output of `get_allele_positions`, in table order.

    A locus is a clump or, without clumping, a run of ranked alleles with no gap over `_MAX_GAP`.
    """
    is_gap = (pl.col("pos").diff() > _MAX_GAP) | (pl.col("chrom") != pl.col("chrom").shift())
    rows = alleles.drop_nulls("rank")
    rows = rows.select("chrom", "pos", "locus", "gene", name=pl.coalesce("rsid", "variant"))
    rows = rows.with_row_index().sort("chrom", "pos")
    loci = rows.group_by(
        group=pl.coalesce("locus", -is_gap.fill_null(True).cum_sum().cast(pl.Int64))
    )
    top_row = pl.col("chrom", "locus", "gene", "name", "index").get(pl.col("index").arg_min())
    spans = loci.agg(top_row, start=pl.min("pos"), end=pl.max("pos")).sort("index").head(MAX_LOCI)
    windows = []
    for span in spans.iter_rows(named=True):
        margin = max((span["end"] - span["start"]) // 20, _MIN_MARGIN)
        labels = (span["locus"] and f"Locus {span['locus']}", span["name"], span["gene"])
        start, end = max(span["start"] - margin, 1), span["end"] + margin
        windows.append(
            Window(span["chrom"], start, end, " · ".join(filter(None, labels)), span["locus"])
        )
    return windows


def select_window(alleles: pl.DataFrame, locus: int | None, region: str = "") -> Window:
    """Return `region`, or else the window of `locus`, or else that of the first locus."""
    if region:
        return Window(*parse_region(region), locus=locus)
    windows = find_locus_windows(alleles if locus is None else alleles.filter(locus=locus))
    if not windows:
        scope = "" if locus is None else f" in locus {locus}"
        raise UsageError(f"No allele was ranked{scope}, so there is no locus to plot.")
    return windows[0]


async def fetch_locus_genes(result: Result, mediator: Mediator | None) -> pl.DataFrame:
    """Return the gene locations for the locus plots of `result`.

    If `mediator` is None, query no source and return only the locations in `result`.
    """
    if mediator is None:
        return get_gene_locations(result)
    windows = find_locus_windows(get_allele_positions(result))
    regions = pl.DataFrame(
        [window[:3] for window in windows], schema=_WINDOW_SCHEMA, orient="row"
    ).select(
        "chrom",
        (pl.col("start") - _GENE_SEARCH_MARGIN).clip(1),
        pl.col("end") + _GENE_SEARCH_MARGIN,
    )
    return await mediator.locate_genes(result, regions)
