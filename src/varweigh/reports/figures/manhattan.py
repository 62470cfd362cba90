"""Layout of the Manhattan plot of the input's p-values."""

from dataclasses import dataclass
from math import log10
from typing import Any

import polars as pl

from varweigh.mediator.results.result import Result
from varweigh.reports.figures.drawing import Scale, build_labels
from varweigh.schema.flags import Flag, has_flag
from varweigh.schema.identifiers import get_chromosome_order, parse_allele_id

WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 1100, 72, 1080, 30, 270
_CELL_PIXELS, _MAX_LABELS, _MIN_TICK_SPACING = 3, 40, 16
_GAP_FRACTION = 0.004


@dataclass(frozen=True)
class ManhattanPlot:
    layers: list[list[tuple[float, float]]]
    """The points of the odd chromosomes, of the even ones, and of the loci."""
    leads: list[dict[str, Any]]
    """`locus name x y` for the strongest allele of each locus."""
    labels: list[dict[str, Any]]
    x_ticks: list[tuple[str, float]]
    x_title: str
    y: Scale
    threshold: float
    point_count: int
    has_skipped_rows: bool
    """Whether the reader discarded the rows that were too weak to clump."""
    left: int = _LEFT
    right: int = _RIGHT
    width: int = WIDTH


def build_manhattan_plot(result: Result) -> ManhattanPlot | None:
    """Lay out the input's p-values, or return None if it has none with a position."""
    rows = _select_associations(result.entries)
    if rows.is_empty():
        return None
    chromosomes = _compute_chromosome_offsets(rows)
    x_scale = Scale(chromosomes["start"][0], chromosomes["end"][-1], _LEFT + 6, _RIGHT - 6)
    threshold = -log10(result.options.clump_p1)
    highest = max(rows.select(pl.max("neg_log_p")).item(), threshold)
    y_scale = Scale.from_data_range(0, highest, _BOTTOM, _TOP)
    rows = rows.join(chromosomes, on="chrom").with_columns(pl.col("pos") + pl.col("offset"))
    rows = rows.with_columns(
        x=x_scale.map_column("pos"),
        y=y_scale.map_column("neg_log_p"),
        layer=pl.when(pl.col("locus").is_null()).then(pl.col("index") % 2).otherwise(2),
    )
    cells = rows.group_by("layer", (pl.col("x", "y") // _CELL_PIXELS).name.prefix("cell_"))
    points = cells.agg(pl.min("x", "y")).sort("x", "y")
    leads = _select_leads(rows, result.loci)
    x_title, x_ticks = _build_x_axis(chromosomes, x_scale, result.run.assembly)
    return ManhattanPlot(
        layers=[points.filter(layer=layer).select("x", "y").rows() for layer in range(3)],
        leads=leads,
        labels=build_labels(leads[:_MAX_LABELS], _LEFT, _RIGHT),
        x_ticks=x_ticks,
        x_title=x_title,
        y=y_scale,
        threshold=y_scale(threshold),
        point_count=rows.height,
        has_skipped_rows=bool(result.entries.select(has_flag(Flag.SKIPPED_ROWS).any()).item()),
    )


def _select_associations(entries: pl.DataFrame) -> pl.DataFrame:
    chrom, pos = parse_allele_id(pl.col("variant"))[:2]
    rows = entries.filter(pl.col("neg_log_p").is_finite()).select(
        "neg_log_p",
        "locus",
        chrom=pl.coalesce(chrom, "unresolved_chrom"),
        pos=pl.coalesce(pos, "unresolved_pos"),
    )
    return rows.drop_nulls(["chrom", "pos"])


def _compute_chromosome_offsets(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `index chrom start end offset`, where `offset` maps a position to the axis."""
    spans = rows.group_by("chrom").agg(first=pl.min("pos") - 50, last=pl.max("pos") + 50)
    spans = spans.sort(get_chromosome_order(pl.col("chrom")), "chrom").with_row_index()
    length = pl.col("last") - pl.col("first")
    padded_length = length + length.sum() * _GAP_FRACTION
    start = padded_length.cum_sum() - padded_length + pl.col("first").first()
    return spans.select(
        "index", "chrom", start=start, end=start + length, offset=start - pl.col("first")
    )


def _select_leads(rows: pl.DataFrame, loci: pl.DataFrame) -> list[dict[str, Any]]:
    leads = rows.drop_nulls("locus").sort("locus", "y", "x").unique("locus", keep="first")
    leads = leads.join(loci.select("locus", "gene"), on="locus", how="left").sort("locus")
    name = pl.concat_str("locus", "gene", separator=": ", ignore_nulls=True)
    return leads.select("locus", "x", "y", name=name).to_dicts()


def _build_x_axis(
    chromosomes: pl.DataFrame, x_scale: Scale, assembly: str
) -> tuple[str, list[tuple[str, float]]]:
    """Return the axis title and its ticks: positions for one chromosome, and otherwise names."""
    if chromosomes.height == 1:
        title = f"Chromosome {chromosomes['chrom'][0]} (Mb, {assembly})"
        return title, x_scale.get_megabase_ticks()
    ticks: list[tuple[str, float]] = []
    for chrom, start, end in chromosomes.select("chrom", "start", "end").rows():
        x = x_scale((start + end) / 2)
        if not ticks or x - ticks[-1][1] >= _MIN_TICK_SPACING:
            ticks.append((chrom, x))
    return f"Chromosome ({assembly})", ticks
