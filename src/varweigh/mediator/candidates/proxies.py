"""Expansion of the candidates with the alleles in linkage disequilibrium with a lead."""

import polars as pl

from varweigh.errors import ConfigError
from varweigh.mediator.execution.partitions import get_candidate_alleles
from varweigh.mediator.resolution.names import Resolver
from varweigh.mediator.resolution.rows import IS_CANDIDATE, append_note, split_rows
from varweigh.mediator.retrieval.executor import RequestExecutor
from varweigh.mediator.retrieval.graph_builder import GraphBuilder
from varweigh.mediator.retrieval.planner import QueryPlan
from varweigh.mediator.retrieval.record_store import RecordStore
from varweigh.schema.frames import (
    InputKind,
    RowStatus,
    cast_to_entries,
)


async def add_proxies(
    entries: pl.DataFrame, executor: RequestExecutor, plan: QueryPlan, initial_store: RecordStore
) -> tuple[pl.DataFrame, RecordStore]:
    """Add an entry for each proxy of a lead. Without clumping, every candidate is a lead."""
    if "Linkage" in plan.get_unavailable_entities():
        raise ConfigError('--ld needs a source of LD: ensembl, or one of kind "genotypes".')
    candidates = entries.filter(IS_CANDIDATE)
    leads = candidates.filter((pl.col("lead") == pl.col("variant")).fill_null(True))
    graph_builder = GraphBuilder(executor, plan, initial_store)
    await graph_builder.fetch_alleles(get_candidate_alleles(leads), plan.replan(["Linkage"]))
    store = graph_builder.store
    proxies = _build_proxy_entries(leads, store.records["Linkage"], executor.min_r2)
    unoriented = [allele for frame in store.unoriented for allele in frame["id"]]
    orientation_note = pl.lit("REF and ALT may be exchanged: no genome or known variant tells")
    proxies = append_note(
        proxies, pl.when(pl.col("variant").is_in(unoriented)).then(orientation_note)
    )
    proxies = proxies.join(candidates, on="variant", how="anti", maintain_order="left")
    # A row that clumping filtered is reinstated as a proxy, and keeps its statistics.
    reinstated, other_entries = split_rows(
        entries, pl.col("variant").is_in(proxies["variant"].implode())
    )
    with_statistics = reinstated.drop(
        "locus", "lead", "r2", "reason", "flags", "status", "is_proxy"
    )
    with_statistics = with_statistics.join(
        proxies.drop("input"), on="variant", maintain_order="left"
    )
    new_proxies = proxies.join(reinstated, on="variant", how="anti", maintain_order="left")
    frames = [with_statistics, new_proxies]
    if (
        unresolved := _build_proxy_entries(leads, store.unresolved_proxies, executor.min_r2)
    ).height:
        unresolved = unresolved.with_columns(
            key="variant",
            rsid="variant",
            kind=pl.lit(InputKind.RSID),
            status=pl.lit(RowStatus.RANKED),
        )
        frames.append(
            Resolver(executor, plan).apply_lookup_outcomes(
                unresolved, store, pl.col("key").is_not_null()
            )
        )
    return pl.concat([other_entries, *(cast_to_entries(frame) for frame in frames)]), store


def _build_proxy_entries(
    leads: pl.DataFrame, linkage: list[pl.DataFrame], min_r2: float
) -> pl.DataFrame:
    """Return one row per proxy, assigned to the lead with which it has the highest r2."""
    schema = pl.Schema(
        dict.fromkeys(("variant", "proxy", "population", "panel", "source"), pl.String)
        | {"r2": pl.Float64}
    )
    leads = leads.select("variant", "input", "locus", "rsid").unique("variant", keep="first")
    links = (
        pl.concat([schema.to_frame(), *(records.select(schema.names()) for records in linkage)])
        .filter(pl.col("r2") >= min_r2)
        .join(leads, on="variant")
        .sort("proxy", -pl.col("r2"), "variant", "source")
        .unique("proxy", keep="first", maintain_order=True)
    )
    panel = pl.coalesce("panel", "source")
    panel_label = pl.concat_str("population", panel, separator=", ", ignore_nulls=True)
    lead, r2 = pl.coalesce("rsid", "variant"), pl.col("r2").round(2)
    reason = pl.format("proxy of {} (r2 {} in {})", lead, r2, panel_label)
    return links.select(
        "input", "locus", "r2", variant="proxy", lead="variant", is_proxy=True, reason=reason
    )
