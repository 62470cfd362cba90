"""Retrieval of the records around the inputs, without scoring."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from varweigh.mediator.execution.partitions import (
    check_allele_limit,
    get_candidate_alleles,
)
from varweigh.mediator.inputs.loading import (
    LoadedInputs,
)
from varweigh.mediator.resolution.entries import resolve_inputs
from varweigh.mediator.resolution.names import Resolver
from varweigh.mediator.resolution.rows import KIND, split_rows
from varweigh.mediator.retrieval.executor import RequestExecutor
from varweigh.mediator.retrieval.gene_identity import build_gene_symbol_map
from varweigh.mediator.retrieval.graph_builder import GraphBuilder
from varweigh.mediator.retrieval.outcomes import (
    IS_UNANSWERED,
    count_outcomes,
    format_coverage_warnings,
    require_conclusive_lookup,
)
from varweigh.mediator.retrieval.planner import QueryPlan
from varweigh.mediator.retrieval.record_store import RecordStore
from varweigh.schema.graph import Graph


@dataclass(frozen=True)
class RetrievalResult:
    graph: Graph
    seeds: list[str]
    """The ids of the alleles and genes that the query names."""
    inputs: pl.DataFrame
    """The resolution of each input other than a gene, with the columns of `InputRecord`."""
    warnings: list[str]

    @property
    def is_partial(self) -> bool:
        return bool(self.graph.lookups.select(IS_UNANSWERED.any()).item())


async def retrieve_records(
    loaded_inputs: LoadedInputs,
    executor: RequestExecutor,
    entities: frozenset[str],
    depth: int,
    max_alleles: int | None,
) -> RetrievalResult:
    plan = QueryPlan(loaded_inputs.source_set.sources, entities)
    rows = loaded_inputs.build_rows()
    gene_rows, variant_rows = split_rows(rows, KIND == "gene")
    resolver = Resolver(executor, plan)
    gene_ids = await _resolve_gene_ids(gene_rows["name"], resolver)
    resolved = await resolve_inputs(
        rows if "Variant" in entities else variant_rows,
        loaded_inputs.parsed_inputs,
        resolver,
    )
    alleles = get_candidate_alleles(resolved.entries)
    check_allele_limit(max_alleles, alleles.height)
    graph_builder = GraphBuilder(executor, plan, resolved.store)
    graph = await graph_builder.build_to_depth(alleles, gene_ids, depth)
    require_conclusive_lookup(outcome_counts := count_outcomes(graph.lookups))
    symbols = build_gene_symbol_map(graph_builder.store)
    seeds = [*alleles["id"], *dict.fromkeys(symbols.get(gene, gene) for gene in gene_ids)]
    warnings = [
        *loaded_inputs.source_set.load_errors,
        *resolved.warnings,
        *format_coverage_warnings(outcome_counts),
    ]
    return RetrievalResult(graph, seeds, resolved.entries, warnings)


async def _resolve_gene_ids(names: pl.Series, resolver: Resolver) -> Sequence[str]:
    """Map gene names to ids. An unresolved name is unchanged, as a table may be keyed by it."""
    keys = names.unique(maintain_order=True).to_frame("key")
    store: RecordStore = await resolver.fetch("gene", keys)
    ids = keys.join(store.get_matches(), on="key", how="left", maintain_order="left_right")
    return ids.select(pl.coalesce("id", "key")).to_series().to_list()
