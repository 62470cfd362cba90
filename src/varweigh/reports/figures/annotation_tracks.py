"""Layout of the locus plot's gene and regulatory tracks."""

from typing import Any

import polars as pl

from varweigh.reports.figures.drawing import CHARACTER_WIDTH, Scale
from varweigh.reports.locus_windows import Window
from varweigh.schema.identifiers import parse_allele_id

_MAX_LANES, _NON_CODING_LANES, _MAX_REGULATORY_TRACKS = 6, 3, 8
_FEATURE_SPAN = r":(?<start>\d+)-(?<end>\d+)$"


def assign_gene_lanes(
    genes: pl.DataFrame, window: Window, x_scale: Scale, priority_genes: list[str | None]
) -> tuple[list[dict[str, Any]], int]:
    """Assign genes to lanes, coding genes first. Return them and the count that do not fit."""
    overlapping_genes = genes.filter(
        pl.col("end") >= window.start, pl.col("start") <= window.end, chrom=window.chrom
    )
    is_coding = pl.col("biotype").eq_missing("protein_coding")
    has_priority = pl.col("id").is_in([name for name in priority_genes if name])
    overlapping_genes = overlapping_genes.with_columns(is_coding=is_coding).sort(
        ~is_coding, ~has_priority, "start", "id"
    )
    lanes: list[list[tuple[float, float]]] = [[] for _ in range(_MAX_LANES)]
    visible_genes = []
    for gene in overlapping_genes.iter_rows(named=True):
        left, right = (
            x_scale(max(gene["start"], window.start)),
            x_scale(min(gene["end"], window.end)),
        )
        half_width = (len(gene["id"][:24]) + 3) * CHARACTER_WIDTH * 0.55
        middle = min(max((left + right) / 2, x_scale.start + half_width), x_scale.end - half_width)
        span = min(left, middle - half_width) - 3, max(right, middle + half_width) + 3
        for lane_index, lane in enumerate(
            lanes if gene["is_coding"] else lanes[:_NON_CODING_LANES]
        ):
            if all(span[1] < start or end < span[0] for start, end in lane):
                lane.append(span)
                exons = gene.get("exons") or []
                visible_genes.append(
                    gene
                    | {"lane": lane_index, "left": left, "right": right, "middle": middle}
                    | {"has_exons": bool(exons), "exons": _scale_spans(exons, x_scale)}
                )
                break
    return visible_genes, overlapping_genes.height - len(visible_genes)


def build_regulatory_tracks(features: pl.DataFrame, x_scale: Scale) -> list[dict[str, Any]]:
    """Return `label spans` for each kind and tissue of the `RegulatoryFeature` frame `features`.

    A feature whose name has no coordinates is drawn at its allele.
    """
    position = parse_allele_id(pl.col("variant"))[1]
    bounds = pl.col("feature").str.extract_groups(_FEATURE_SPAN).struct
    span = pl.struct(
        bounds.field(name).cast(pl.Int64, strict=False).fill_null(position).alias(name)
        for name in ("start", "end")
    )
    kind = pl.col("kind").str.replace_all("_", " ")
    label = pl.concat_str(kind, "tissue", separator=", ", ignore_nulls=True)
    tracks = features.group_by(label=label).agg(spans=span.unique().sort())
    tracks = tracks.sort(-pl.col("spans").list.len().cast(pl.Int64), "label")
    return [
        {"label": label, "spans": _scale_spans(spans, x_scale)}
        for label, spans in tracks.head(_MAX_REGULATORY_TRACKS).rows()
    ]


def _scale_spans(spans: list[dict[str, int]], x_scale: Scale) -> list[tuple[float, float]]:
    """Return the distinct left edges and widths, in pixels, of the `spans` within `x_scale`."""
    edges = {
        (x_scale(max(span["start"], x_scale.low)), x_scale(min(span["end"], x_scale.high)))
        for span in spans
        if span["end"] >= x_scale.low and span["start"] <= x_scale.high
    }
    return [(left, round(max(right - left, 1.5), 1)) for left, right in sorted(edges)]
