"""Compare rankings: between two results, or between contexts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from varweigh.errors import InputError, UsageError
from varweigh.mediator.results.rescoring import rebuild_ranker
from varweigh.mediator.results.result import Result
from varweigh.schema.derivation import Derivation
from varweigh.schema.document import Document
from varweigh.schema.graph import Graph
from varweigh.scoring.contexts import by_context, rank_moves


def diff_documents(
    before: Document, after: Document, rule_labels: Mapping[str, str] | None = None
) -> pl.DataFrame:
    """Return a row for each allele whose rank, score or status differs, largest change first.

    `rule_labels` maps a rule's name to the text that replaces it in `because`.
    """
    if before.run.assembly != after.run.assembly:
        raise InputError(
            f"The first run is on {before.run.assembly} and the second on {after.run.assembly}, "
            "so their alleles cannot be matched. Rank both on one assembly."
        )
    ranks_before, ranks_after = (
        _select_ranks(document, suffix)
        for document, suffix in ((before, "before"), (after, "after"))
    )
    rows = ranks_before.join(ranks_after, on="variant", how="full", coalesce=True)
    has_changed = pl.any_horizontal(
        pl.col(f"{name}_before").ne_missing(pl.col(f"{name}_after"))
        for name in ("rank", "score", "status")
    )
    point_changes = _describe_point_changes(before, after, rule_labels or {})
    if before.attachments or after.attachments:
        point_changes = point_changes.clear()
    rows = rows.filter(has_changed).join(point_changes, on="variant", how="left")
    reason = (
        pl.when(pl.col("status_before").is_null())
        .then(pl.lit("only in the second run"))
        .when(pl.col("status_after").is_null())
        .then(pl.lit("only in the first run"))
        .when(pl.col("status_before") != pl.col("status_after"))
        .then(
            pl.concat_str(
                pl.format("{}, now {}", "status_before", "status_after"),
                "because",
                separator="; ",
                ignore_nulls=True,
            )
        )
        # A partitioned run stores no findings.
        .when(pl.col("because").is_null(), pl.col("score_before").ne_missing(pl.col("score_after")))
        .then(pl.lit("its score changed"))
        .otherwise(pl.col("because").fill_null("other alleles moved"))
    )
    return rows.select(
        "variant",
        rsid=pl.coalesce("rsid_after", "rsid_before"),
        gene=pl.coalesce("gene_after", "gene_before"),
        rank_before="rank_before",
        rank_after="rank_after",
        moved=pl.col("rank_before") - pl.col("rank_after"),
        score_before="score_before",
        score_after="score_after",
        because=reason,
    ).sort(
        pl.col("because") == "other alleles moved",
        -pl.col("moved").abs(),
        "variant",
        nulls_last=True,
    )


def _select_ranks(document: Document, suffix: str) -> pl.DataFrame:
    rows = document.tables["results"].drop_nulls("variant").unique("variant", keep="first")
    return rows.select(
        "variant", pl.col("rsid", "gene", "rank", "score", "status").name.suffix(f"_{suffix}")
    )


def _describe_point_changes(
    before: Document, after: Document, rule_labels: Mapping[str, str]
) -> pl.DataFrame:
    """Return columns `variant because`, listing the rules whose points changed."""
    points = _sum_points_by_rule(before).join(
        _sum_points_by_rule(after), on=["variant", "rule"], how="full", coalesce=True
    )
    points_before, points_after = pl.col("points").fill_null(0), pl.col("points_right").fill_null(0)
    text = pl.format(
        "{} ({}) {} to {}",
        pl.col("rule").replace(rule_labels),
        pl.coalesce("sources_right", "sources", pl.lit("no record")),
        points_before.round(2),
        points_after.round(2),
    )
    changed = points.filter((points_after - points_before).abs() > 1e-9).sort(
        -(points_after - points_before).abs(), "rule"
    )
    return changed.group_by("variant").agg(because=text.str.join("; "))


def _sum_points_by_rule(document: Document) -> pl.DataFrame:
    """Return columns `variant rule points sources` for the counted findings."""
    nodes = pl.DataFrame(schema={"node": pl.Int64, "source": pl.String})
    nodes = pl.concat(
        [nodes, *(frame.select("node", "source") for frame in document.records.values())]
    )
    counted_findings = document.tables["findings"].filter("counted")
    sources = (
        counted_findings.select("variant", "rule", node="records")
        .explode("node")
        .join(nodes, on="node")
    )
    sources = sources.group_by("variant", "rule").agg(
        sources=pl.col("source").unique().sort().str.join(",")
    )
    return (
        counted_findings.group_by("variant", "rule")
        .agg(pl.sum("points"))
        .join(sources, on=["variant", "rule"], how="left")
    )


def compare_tissues(result: Result, tissues: Sequence[str]) -> tuple[pl.DataFrame, list[str]]:
    """Return each allele's score and rank in each of `tissues`, and warnings on unknown names."""
    base_context = result.ranker.context
    contexts = {name: base_context.model_copy(update={"tissue": name}) for name in tissues} or {
        "context": base_context
    }
    warnings = [
        warning for context in contexts.values() for warning in context.find_warnings(result.graph)
    ]
    table = by_context(_filter_ranked_alleles(result), _get_evidence_derivation(result), contexts)
    return _add_variant_names(table, result), [
        warning for warning in warnings if warning not in result.warnings
    ]


def compare_profiles(result: Result, profile: Path) -> pl.DataFrame:
    """Return the rank changes that the context profile at `profile` causes."""
    other_context = rebuild_ranker(result.options, result.graph, {"profile": profile}).context
    rank_changes = rank_moves(
        _filter_ranked_alleles(result),
        _get_evidence_derivation(result),
        result.ranker.context,
        other_context,
    )
    return _add_variant_names(rank_changes, result)


def _get_evidence_derivation(result: Result) -> Derivation:
    if result.options.method != "evidence":
        raise UsageError(
            f"Only the evidence method weighs context, and this run used {result.options.method}."
        )
    return result.scored.derivations[0]


def _filter_ranked_alleles(result: Result) -> Graph:
    """Return the graph without unranked proxies, which only contribute evidence through LD."""
    graph, ranked_ids = result.graph, result.rows.drop_nulls("rank")["variant"].implode()
    alleles = graph["Variant"].filter(pl.col("id").is_in(ranked_ids))
    return replace(graph, records={**graph.records, "Variant": alleles})


def _add_variant_names(table: pl.DataFrame, result: Result) -> pl.DataFrame:
    names = result.rows.drop_nulls("rank").select("variant", "rsid", "gene")
    return names.join(table, on="variant", maintain_order="right")
