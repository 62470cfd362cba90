"""Expansion of an input gene with its known QTLs, which often lie outside the gene."""

from dataclasses import replace

import polars as pl

from varweigh.mediator.inputs.loading import LoadedInputs
from varweigh.mediator.ranking.candidate_genes import IS_SIGNIFICANT_QTL
from varweigh.mediator.resolution.entries import ResolvedInputs
from varweigh.mediator.resolution.names import REGION_KEY, Resolver
from varweigh.mediator.retrieval.executor import RequestExecutor
from varweigh.mediator.retrieval.gene_identity import build_gene_symbol_map
from varweigh.mediator.retrieval.graph_builder import GraphBuilder, build_allele_frame
from varweigh.mediator.retrieval.planner import QueryPlan
from varweigh.mediator.retrieval.record_store import RecordStore
from varweigh.schema.frames import (
    InputKind,
    RowStatus,
    cast_to_entries,
)

_CIS_WINDOW_BASES = 1_000_000


async def add_regulatory_variants(
    resolved: ResolvedInputs, inputs: LoadedInputs, executor: RequestExecutor
) -> ResolvedInputs:
    """Add an entry for each significant cis QTL of an input gene that is not yet a candidate.

    Sources with a request cost are skipped: they would need a request per allele in 2 Mb.
    """
    local_sources = {
        name: source
        for name, source in executor.source_set.sources.items()
        if not source.has_request_cost
    }
    plan = QueryPlan(local_sources, ["Qtl"])
    if "Gene" not in resolved.store.records or plan.get_unavailable_entities():
        return resolved
    if (windows := _build_cis_windows(inputs, resolved.store)).is_empty():
        return resolved
    nearby = await Resolver(executor, plan).fetch("region", windows)
    alleles = nearby.get_matches()
    graph = await GraphBuilder(executor, plan, RecordStore()).build_to_depth(
        build_allele_frame(alleles["id"].unique().sort()), (), 1
    )
    links = graph["Qtl"].filter(IS_SIGNIFICANT_QTL).select("variant", "gene").unique()
    links = links.with_columns(pl.col("gene").replace(build_gene_symbol_map(resolved.store)))
    external_qtls = (
        windows.join(links, on="gene")
        .join(resolved.entries, on=["input", "variant"], how="anti")
        .select("input", "variant", reason=pl.format("outside {}, but a QTL for it", "gene"))
        .unique()
        .sort("input", "variant")
    )
    if external_qtls.is_empty():
        return resolved
    is_superseded = pl.col("input").is_in(external_qtls["input"].implode()) & (
        pl.col("status") == RowStatus.NOT_FOUND
    )
    return replace(
        resolved,
        entries=pl.concat(
            [resolved.entries.filter(~is_superseded), cast_to_entries(external_qtls)]
        ),
    )


def _build_cis_windows(inputs: LoadedInputs, store: RecordStore) -> pl.DataFrame:
    """Return `input gene key chrom pos end` (1-based, closed) for each input gene."""
    gene_inputs = pl.concat(
        parsed_input.rows.filter(kind=InputKind.GENE).select("input", key="name")
        for parsed_input in inputs.parsed_inputs
    )
    spans = store.select_fields("Gene", id=pl.String, chrom=pl.String, start=pl.Int64, end=pl.Int64)
    genes = gene_inputs.join(store.get_matches(), on="key").join(spans.drop_nulls(), on="id")
    windows = genes.select(
        "input",
        "chrom",
        pl.col("end") + _CIS_WINDOW_BASES,
        pos=(pl.col("start") - _CIS_WINDOW_BASES).clip(1),
        gene=pl.col("id").replace(build_gene_symbol_map(store)),
    )
    return windows.with_columns(key=REGION_KEY).unique().sort("input", "key")
