"""Layout of the locus plot: association, score and annotation tracks, coloured by LD."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import log10
from typing import Any, NamedTuple

import polars as pl

from varweigh.mediator.results.result import Result
from varweigh.reports.figures.annotation_tracks import assign_gene_lanes, build_regulatory_tracks
from varweigh.reports.figures.colocalization import QtlDataset, get_qtls
from varweigh.reports.figures.drawing import Scale, build_labels
from varweigh.reports.locus_windows import Window

WIDTH, LEFT, RIGHT, _TOP = 1100, 72, 1080, 46
_TRACK_HEIGHT, _TRACK_SPACING, _LANE_HEIGHT = 116, 36, 30
_MAX_POINTS, _MAX_LABELS = 1_500, 4
_POINT_COLUMNS = ("variant", "name", "rank", "gene", "value", "ld", "is_lead", "x")
_LOG_P = "−log₁₀ p"


@dataclass(frozen=True)
class Track:
    title: str
    note: str
    scale: Scale
    points: list[dict[str, Any]]
    """Rows with `x y ld`, in drawing order."""
    labels: list[dict[str, Any]]
    threshold: float | None = None


@dataclass(frozen=True)
class LocusPlot:
    window: Window
    assembly: str
    allele_count: int
    is_thinned: bool
    top_allele: dict[str, Any] | None
    ld_reference: str | None
    """The name of the LD reference allele, or None if no r² is available."""
    population: str
    tracks: list[Track]
    regulatory_tracks: list[dict[str, Any]]
    regulatory_top: float
    genes: list[dict[str, Any]]
    hidden_gene_count: int
    genes_top: float
    axis_y: float
    x: Scale
    width: int = WIDTH


class _Series(NamedTuple):
    title: str
    note: str
    rows: pl.DataFrame
    threshold: float | None = None


def build_locus_plot(
    result: Result,
    alleles: pl.DataFrame,
    genes: pl.DataFrame,
    window: Window,
    dataset: QtlDataset | None = None,
) -> LocusPlot:
    """Lay out `window`, from the outputs of `get_allele_positions` and `fetch_locus_genes`.

    The QTL track shows `dataset`, or each allele's strongest QTL if that is None.
    """
    x_scale = Scale(window.start, window.end, LEFT, RIGHT)
    rows, ld_reference = _add_ld(result, _select_rows(alleles, window))
    rows = rows.with_columns(x=x_scale.map_column("pos"), name=pl.coalesce("rsid", "variant"))
    tracks, top = [], _TOP
    for series in _iter_series(result, rows, dataset):
        tracks.append(_build_track(series, top))
        top += _TRACK_HEIGHT + _TRACK_SPACING
    regulatory_tracks = []
    if result.retained_evidence:
        features = result.graph["RegulatoryFeature"].join(rows, on="variant", how="semi")
        regulatory_tracks = build_regulatory_tracks(features, x_scale)
    genes_top = top - 20 + len(regulatory_tracks) * _LANE_HEIGHT
    visible_genes, hidden_gene_count = assign_gene_lanes(
        genes, window, x_scale, rows["gene"].head(50).to_list()
    )
    lanes = max((gene["lane"] for gene in visible_genes), default=0) + 1
    return LocusPlot(
        window=window,
        assembly=result.run.assembly,
        allele_count=rows["rank"].count(),
        is_thinned=rows.height > _MAX_POINTS,
        top_allele=rows.row(0, named=True) if rows.height else None,
        ld_reference=ld_reference,
        population=get_ld_population(result),
        tracks=tracks,
        regulatory_tracks=regulatory_tracks,
        regulatory_top=top - 20,
        genes=visible_genes,
        hidden_gene_count=hidden_gene_count,
        genes_top=genes_top,
        axis_y=genes_top + lanes * _LANE_HEIGHT + 6,
        x=x_scale,
    )


def get_ld_population(result: Result) -> str:
    """Return the population that the LD records state, or else the one that was requested."""
    populations = result.graph["Linkage"]["population"].unique() if result.retained_evidence else ()
    return ", ".join(sorted(filter(None, populations))) or result.options.population


def _select_rows(alleles: pl.DataFrame, window: Window) -> pl.DataFrame:
    """Return the rows in `window`. Those outside its `locus` come last, and have no rank."""
    rows = alleles.filter(pl.col("pos").is_between(window.start, window.end), chrom=window.chrom)
    if window.locus is None:
        return rows
    is_member = pl.col("locus").eq_missing(window.locus)
    rows = rows.sort(~is_member, maintain_order=True).filter(pl.col("variant").is_first_distinct())
    return rows.with_columns(pl.when(is_member).then("rank"))


def _add_ld(result: Result, rows: pl.DataFrame) -> tuple[pl.DataFrame, str | None]:
    """Add `ld`, the r² to the top allele's lead, and `is_lead`. Also return the lead's name."""
    lead = rows["lead"][0] or rows["variant"][0] if rows.height else ""
    pairs = [rows.filter(lead=lead).select("variant", ld="r2")]
    if result.retained_evidence:
        pairs.append(result.graph["Linkage"].filter(variant=lead).select(variant="proxy", ld="r2"))
    r2_by_variant = (
        pl.concat(pairs).drop_nulls().filter(pl.col("variant") != lead).group_by("variant").max()
    )
    rows = rows.join(r2_by_variant, on="variant", how="left", maintain_order="left")
    if not rows["ld"].is_not_null().any():
        return rows.with_columns(is_lead=False), None
    rsids = result.rows.filter(variant=lead)["rsid"].drop_nulls()
    return rows.with_columns(is_lead=pl.col("variant") == lead), rsids[0] if len(rsids) else lead


def _iter_series(
    result: Result, rows: pl.DataFrame, dataset: QtlDataset | None
) -> Iterator[_Series]:
    """Yield the input's p-values or else the reported associations, then QTLs, then scores."""
    options, ranked = result.options, rows.drop_nulls("rank")
    input_rows = rows.with_columns(value="neg_log_p").drop_nulls("value")
    if input_rows.height:
        yield _Series(_LOG_P, "Association, from the input", input_rows, -log10(options.clump_p1))
    for note, records in _iter_source_records(result, dataset, not input_rows.height):
        strongest = records.group_by("variant").agg(value=pl.max("neg_log_p"))
        source_rows = ranked.join(strongest.drop_nulls(), on="variant", maintain_order="left")
        if source_rows.height:
            yield _Series(_LOG_P, note, source_rows)
    note = f"Score, by {options.method} with the {options.rules_name} rules"
    yield _Series("Score", note, ranked.with_columns(value="score"))


def _iter_source_records(
    result: Result, dataset: QtlDataset | None, include_associations: bool
) -> Iterator[tuple[str, pl.DataFrame]]:
    if result.retained_evidence is None:
        return
    if include_associations:
        yield "Reported association, the strongest for any trait", result.graph["Association"]
    if dataset:
        yield f"QTL of {dataset}", dataset.select(get_qtls(result))
    else:
        yield "QTL, the strongest for any gene and tissue", get_qtls(result)


def _build_track(series: _Series, top: float) -> Track:
    title, note, rows, threshold = series
    rows = rows.filter(pl.col("value").is_finite()).select(*_POINT_COLUMNS).with_row_index()
    low, high = rows.select(low=pl.min("value"), high=pl.max("value")).fill_null(0).row(0)
    scale = Scale.from_data_range(low, high, top + _TRACK_HEIGHT, top + 14, ticks=3)
    is_top = pl.col("is_lead") | (pl.col("index") < _MAX_LABELS)
    strongest_index = pl.when(pl.col("rank").is_not_null()).then("value").arg_max()
    is_labelled = is_top if title == "Score" else pl.col("index").eq_missing(strongest_index)
    rows = rows.with_columns(y=scale.map_column("value"), is_labelled=is_labelled)
    labels = build_labels(rows.filter("is_labelled").to_dicts(), LEFT, RIGHT)
    rows = rows.sort(~pl.col("is_lead"), -pl.col("ld"), "index", nulls_last=True)
    if rows.height > _MAX_POINTS:
        # Of overlapping points, retain the one with the highest r², or else the top-ranked.
        cell = (pl.col("x") // 4 * 1000 + pl.col("y") // 4).cast(pl.Int64)
        rows = rows.filter(cell.is_first_distinct() | pl.col("is_labelled"))
    threshold_y = scale(threshold) if threshold is not None and threshold <= scale.high else None
    return Track(title, note, scale, rows.reverse().to_dicts(), labels, threshold_y)
