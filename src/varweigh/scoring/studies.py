"""Selects the findings of `studies N` lines: the maximum-weight set with disjoint origins."""

import polars as pl

from varweigh.schema.derivation import ScoringScheme
from varweigh.schema.entities import Observation
from varweigh.schema.graph import Graph
from varweigh.schema.text_columns import decode_text
from varweigh.scoring.set_packing import solve_set_packing

_UNKNOWN_ORIGIN_PREFIX = "unknown:"


def find_excluded_findings(
    graph: Graph, scheme: ScoringScheme, candidates: pl.DataFrame
) -> pl.DataFrame:
    """Return `row exclusion_reason` for the `candidates` that are not selected.

    `candidates` has `row allele rule line worth records`, with `worth` in millionths of a point.
    """
    limits = {line.name: line.studies or 1 for line in scheme.lines if line.counts == "studies"}
    points = pl.col("worth")
    # Sorting by content makes tie-breaking independent of record order.
    findings = _add_origins(graph, candidates).sort(
        "allele", -points.abs(), -points, "rule", "unit", "row"
    )
    distinct = findings.unique(("allele", "line", "unit"), keep="first", maintain_order=True)
    limit = pl.col("line").replace_strict(limits, return_dtype=pl.Int64)
    top_findings = distinct.filter(pl.int_range(pl.len()).over("allele", "line") < limit)
    # If the top findings of an allele's lines have disjoint origins, they are already optimal.
    selected_origins = top_findings.select("allele", "origins").explode("origins")
    has_conflict = pl.col("allele").is_in(
        selected_origins.filter(selected_origins.is_duplicated())["allele"].implode()
    )
    conflicts = (
        distinct.filter(has_conflict).group_by("allele").agg("row", "worth", "origins", "line")
    )
    rows = [
        row_indices[index]
        for _, row_indices, item_points, origins, lines in conflicts.iter_rows()
        for index in solve_set_packing(
            list(map(_compute_packing_weight, item_points)), list(map(set, origins)), lines, limits
        )
    ]
    selected_rows = pl.concat(
        [top_findings.filter(~has_conflict)["row"], pl.Series(rows, dtype=pl.Int64)]
    )
    return _explain_exclusions(findings, pl.col("row").is_in(selected_rows.implode()), limit)


def _compute_packing_weight(points: int) -> int:
    """Return a weight ordered by the magnitude of `points`; ties favour positive points."""
    return (abs(points) << 64) + max(points, 0)


def _add_origins(graph: Graph, candidates: pl.DataFrame) -> pl.DataFrame:
    """Add `origins`, and `unit`, which joins them into one string."""
    record_nodes = candidates.select("row", node="records").explode("node")
    origins_by_row = record_nodes.join(
        _get_record_origins(graph, record_nodes["node"]), on="node"
    ).group_by("row")
    origins = origins_by_row.agg(
        stated_origins=pl.col("origin").drop_nulls().unique().sort(),
        nodes=pl.col("node").unique().sort().cast(pl.String),
    ).select(
        "row",
        # A finding without origins conflicts only with findings that have the same records.
        origins=pl.when(pl.col("stated_origins").list.len() > 0)
        .then("stated_origins")
        .otherwise(pl.concat_list(_UNKNOWN_ORIGIN_PREFIX + pl.col("nodes").list.join(","))),
    )
    unique_origin = pl.concat_list(
        _UNKNOWN_ORIGIN_PREFIX + "finding " + pl.col("row").cast(pl.String)
    )
    return (
        candidates.drop("records")
        .join(origins, on="row", how="left")
        .with_columns(pl.col("origins").fill_null(unique_origin))
        .with_columns(unit=pl.col("origins").list.join("\n"))
    )


def _get_record_origins(graph: Graph, nodes: pl.Series) -> pl.DataFrame:
    """Return `node origin` for the observations among `nodes`.

    Linkage is excluded: it only transfers a finding, so its reference panel is not an origin.
    """
    frames = [pl.DataFrame(schema={"node": pl.Int64, "origin": pl.String})]
    for entity, records in graph.encoded_records.items():
        if issubclass(graph.catalogue[entity], Observation) and entity != "Linkage":
            selected_records = decode_text(
                records.filter(pl.col("node").is_in(nodes.implode()))
            ).lazy()
            origin = pl.col("origins")
            if entity in ("Association", "Qtl"):
                origin = (
                    pl.when(origin.list.len() > 0)
                    .then(origin)
                    .otherwise(_build_fallback_origin(entity))
                )
            frames.append(
                selected_records.select("node", origin=origin).explode("origin").collect()
            )
    return pl.concat(frames)


def _build_fallback_origin(entity: str) -> pl.Expr:
    """Return the origins of statistics that cite none: their study, otherwise their table.

    This prevents one signal from counting once per LD proxy and gene.
    """
    setting = pl.col("trait" if entity == "Association" else "tissue").fill_null("")
    table = pl.concat_str(pl.lit(f"table:{entity}"), setting, separator=" ").str.strip_chars()
    return pl.concat_list(pl.coalesce("study:" + pl.col("study"), table))


def _explain_exclusions(
    findings: pl.DataFrame, is_selected: pl.Expr, limit: pl.Expr
) -> pl.DataFrame:
    selected_origins = (
        findings.filter(is_selected).select("allele", "origins", holder="rule").explode("origins")
    )
    excluded = findings.filter(~is_selected)
    conflicts = (
        excluded.select("row", "allele", "origins")
        .explode("origins")
        .join(selected_origins, on=("allele", "origins"))
        .sort("origins")
        .unique("row", keep="first")
    )
    origin = pl.col("origins")
    shared_origin = (
        pl.when(origin.str.starts_with(_UNKNOWN_ORIGIN_PREFIX))
        .then(pl.lit("its record"))
        .otherwise(origin)
    )
    return (
        excluded.drop("origins")
        .join(conflicts, on="row", how="left")
        .select(
            "row",
            exclusion_reason=pl.coalesce(
                pl.format("shares {} with a finding of {}", shared_origin, "holder"),
                pl.format("line {} takes only its heaviest {}", "line", limit),
            ),
        )
    )
