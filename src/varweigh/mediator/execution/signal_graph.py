"""Retrieval of the records that gene rules read, for a run too large to retain its evidence."""

import polars as pl

from varweigh.mediator.execution.partitions import fetch_records, get_candidate_alleles
from varweigh.mediator.ranking.ranker import Ranker
from varweigh.mediator.retrieval.executor import RequestExecutor
from varweigh.mediator.retrieval.record_store import RecordStore
from varweigh.mediator.study.association.signal_genes import select_signal_alleles
from varweigh.schema.graph import Graph


async def fetch_signal_graph(
    executor: RequestExecutor, ranker: Ranker, entries: pl.DataFrame, store: RecordStore
) -> Graph:
    """Fetch the graph of the alleles that hold a signal's posterior or its colocalizations."""
    variants = pl.concat(
        [
            select_signal_alleles(entries)["variant"],
            store.get_distinct_values("Colocalization", "variant"),
        ]
    )
    entries = entries.filter(pl.col("variant").is_in(variants.implode()))
    alleles = get_candidate_alleles(entries)
    store = store.filter_alleles(alleles["id"])
    return (await fetch_records(executor, ranker, alleles, store, for_genes=True)).merge_graph()
