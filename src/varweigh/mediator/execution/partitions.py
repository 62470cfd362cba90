"""Partitioning of alleles. Alleles are scored independently, so partitions affect no score."""

from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Protocol

import polars as pl

from varweigh.errors import LimitError
from varweigh.io.frame_batches import split_batches
from varweigh.io.stored_frame import BatchedFrame, FrameSpool, StoredFrame
from varweigh.mediator.execution.projection import enable_projection
from varweigh.mediator.execution.pushdown import push_down_filters
from varweigh.mediator.ranking.annotation import annotate_alleles
from varweigh.mediator.ranking.method_warnings import find_method_warnings
from varweigh.mediator.ranking.overlapping_genes import OTHER_GENE_SCHEMA, find_other_genes
from varweigh.mediator.ranking.ranker import Ranker, ScoredGraph
from varweigh.mediator.ranking.table import encode_categoricals
from varweigh.mediator.resolution.sorted_entries import SortedEntries
from varweigh.mediator.retrieval.executor import RequestExecutor
from varweigh.mediator.retrieval.graph_builder import GraphBuilder
from varweigh.mediator.retrieval.outcomes import count_subject_outcomes
from varweigh.mediator.retrieval.planner import DESCRIPTIVE_ENTITIES, QueryPlan
from varweigh.mediator.retrieval.record_store import RecordStore
from varweigh.schema.graph import Graph
lazy from varweigh.mediator.execution.packed_graphs import pack_graph

MAX_PARTITION_SIZE = 100_000
"""Maximum alleles with evidence in memory: hundreds of megabytes in a gene-dense region."""
MAX_RETAINED_ALLELES = 500_000
"""Maximum alleles whose evidence `keep` retains as one graph, at several kilobytes each."""


@dataclass(frozen=True)
class PartitionResult:
    """What outlives a partition's graph: see `ANNOTATION_SCHEMA` and `OUTCOME_COUNT_SCHEMA`."""

    annotations: StoredFrame
    """With the categorical columns of `encode_categoricals`."""
    outcome_counts: pl.DataFrame
    warnings: list[str]
    has_evidence: bool = True
    """Whether an allele has a score other than 0, or a source gave a record that rules read."""
    packed_graph: bytes = field(default=b"", repr=False)
    """The output of `pack_graph`, if `keep` is set and the run exceeds `MAX_RETAINED_ALLELES`."""
    other_genes: pl.DataFrame = field(default_factory=OTHER_GENE_SCHEMA.to_frame)
    """The output of `find_other_genes`, in a run with candidates or a panel."""

    def spool_annotations(self, spool: FrameSpool) -> PartitionResult:
        return replace(self, annotations=spool.add(self.annotations))


type Partition = tuple[pl.DataFrame, RecordStore]
"""An `ALLELE_SCHEMA` frame, and the records already fetched for its alleles."""


class PartitionExecutor(Protocol):
    """Fetches and scores partitions, locally or on a cluster."""

    is_distributed: bool

    def rank_partitions(
        self,
        request_executor: RequestExecutor,
        ranker: Ranker,
        partitions: Iterable[Partition],
        keep: bool,
    ) -> AsyncIterator[PartitionResult]:
        """Yield the result of each of `partitions`, in order."""
        ...


def get_candidate_alleles(entries: pl.DataFrame) -> pl.DataFrame:
    """Return the distinct candidates of `entries` as `ALLELE_SCHEMA`, in genomic order."""
    return SortedEntries.from_frame(entries).collect_alleles()


def concat_annotations(partitions: Iterable[PartitionResult]) -> BatchedFrame:
    return BatchedFrame([partition.annotations for partition in partitions])


def iter_partitions(
    batches: Iterable[pl.DataFrame], size: int, store: RecordStore
) -> Iterator[Partition]:
    """Split the concatenated `batches` of alleles into partitions of `size`."""
    for partition in split_batches(batches, repeat(size)):
        if partition.is_empty():
            return
        yield partition.rechunk(), store.filter_alleles(partition["id"])


async def fetch_records(
    request_executor: RequestExecutor,
    ranker: Ranker,
    alleles: pl.DataFrame,
    store: RecordStore,
    *,
    for_genes: bool = False,
) -> GraphBuilder:
    """Fetch all records that `ranker` reads for `alleles`, reusing those in `store`.

    `for_genes` adds the genes within reach, if `ranker` has gene rules.
    """
    gene_rules = ranker.gene_rules if for_genes else None
    gene_entities = gene_rules.entities - {"Gene"} if gene_rules else None
    proxy_entities = frozenset().union(*(rules.proxy_entities for rules in ranker.rule_sets))
    partner_entities = frozenset().union(*(rules.partner_entities for rules in ranker.rule_sets))
    plan = build_query_plan(request_executor, ranker)
    request_executor, store = await push_down_filters(
        request_executor, plan, ranker.options.where, alleles, store
    )
    graph_builder = GraphBuilder(request_executor, plan, store)
    await graph_builder.fetch_for_ranking(alleles, proxy_entities, partner_entities, gene_entities)
    return graph_builder


def build_query_plan(request_executor: RequestExecutor, ranker: Ranker) -> QueryPlan:
    return QueryPlan(
        request_executor.source_set.sources, ranker.entities, optional_entities=["Frequency"]
    )


def summarize_partition(scored: ScoredGraph, ranker: Ranker, alleles: pl.Series) -> PartitionResult:
    warnings = find_method_warnings(scored, ranker)
    annotations = annotate_alleles(scored, ranker, alleles)
    evidence_entities = ranker.entities - DESCRIPTIVE_ENTITIES
    has_evidence = (annotations["score"] != 0).any() or any(
        entity in scored.graph.records for entity in evidence_entities
    )
    stored = StoredFrame(encode_categoricals(annotations))
    result = PartitionResult(stored, count_subject_outcomes(scored.graph), warnings, has_evidence)
    if not (ranker.options.candidate_rules_text or ranker.options.panel_genes):
        return result
    return replace(result, other_genes=find_other_genes(scored.graph, annotations))


def score_partition(
    graph: Graph, ranker: Ranker, alleles: pl.Series, keep: bool = False
) -> PartitionResult:
    result = summarize_partition(ranker.score(graph), ranker, alleles)
    return replace(result, packed_graph=pack_graph(graph, alleles)) if keep else result


def check_allele_limit(max_alleles: int | None, allele_count: int) -> None:
    if max_alleles and allele_count > max_alleles:
        raise LimitError(
            f"The input has {allele_count:,} alleles; the limit here is {max_alleles:,}."
        )


def check_graph_limit(allele_count: int) -> None:
    """Raise `LimitError` if the evidence of `allele_count` alleles exceeds one graph."""
    if allele_count > MAX_RETAINED_ALLELES:
        raise LimitError(
            f"The run has {allele_count:,} alleles. JSON, XML, GraphML, comparing contexts and "
            "rules that read genotypes need all the evidence at once, which is limited to "
            f"{MAX_RETAINED_ALLELES:,} alleles. Split the input, or write a table or a saved run."
        )


async def rank_alleles(
    request_executor: RequestExecutor,
    ranker: Ranker,
    entries: SortedEntries,
    store: RecordStore,
    keep: bool,
    partition_executor: PartitionExecutor,
) -> tuple[list[PartitionResult], ScoredGraph | None]:
    """Score the candidates of `entries`, and return their graph too if they form one partition.

    With `keep`, that partition is larger, and the partitions of a run that exceeds it are packed.
    """
    max_size = 0 if partition_executor.is_distributed else MAX_PARTITION_SIZE
    if entries.allele_count <= (MAX_RETAINED_ALLELES if keep else max_size):
        alleles = entries.collect_alleles()
        store = store.filter_alleles(alleles["id"], include_resolution_lookups=True)
        builder = await fetch_records(request_executor, ranker, alleles, store, for_genes=True)
        scored = ranker.score(builder.merge_graph())
        return [summarize_partition(scored, ranker, alleles["id"])], scored
    if not keep:
        request_executor = enable_projection(request_executor, ranker)
    # Two local partitions are in memory at once, and a projection halves their records.
    is_halved = request_executor.projection is None or partition_executor.is_distributed
    size = MAX_PARTITION_SIZE // 2 if is_halved else MAX_PARTITION_SIZE
    partitions = iter_partitions(entries.iter_alleles(), size, store)
    results = partition_executor.rank_partitions(request_executor, ranker, partitions, keep)
    spool = FrameSpool(entries.allele_count)
    return [result.spool_annotations(spool) async for result in results], None
