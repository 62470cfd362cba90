"""Retrieval of the genes within reach of alleles, whether or not any record names them."""

import polars as pl

from varweigh.genomics.intervals import merge_intervals
from varweigh.mediator.retrieval.executor import RequestExecutor
from varweigh.mediator.retrieval.planner import QueryPlan
from varweigh.mediator.retrieval.record_store import RecordStore
from varweigh.schema.entities import Proximity
from varweigh.schema.gene_ids import qualify_symbol


async def fetch_nearby_genes(
    executor: RequestExecutor, plan: QueryPlan, alleles: pl.DataFrame, known: RecordStore
) -> RecordStore:
    """Fetch the `Gene` records near `alleles`. Symbols shared with `known` genes are qualified."""
    pos = pl.col("pos")
    windows = alleles.select(
        "chrom", start=(pos - Proximity.reach).clip(1), end=pos + Proximity.reach
    )
    key = pl.format("{}:{}-{}", "chrom", "start", "end")
    keys = merge_intervals(windows).select(key.alias("key"), "chrom", "start", "end", subject=key)
    store = await executor.execute_steps(plan.get_gene_region_steps(), lambda _: keys)
    # Otherwise the copies of Y_RNA would merge into one gene, with one copy's coordinates.
    genes = RecordStore.concat([known, store]).select_fields(
        "Gene", id=pl.String, ensembl_id=pl.String
    )
    symbols = genes.drop_nulls().unique()["id"]
    symbol = pl.col("id")
    is_shared = symbol.is_in(symbols.filter(symbols.is_duplicated()).implode())
    qualified = pl.when(is_shared).then(qualify_symbol(symbol, pl.col("ensembl_id")))
    store.records["Gene"] = [
        frame.with_columns(id=pl.coalesce(qualified, symbol)) for frame in store.records["Gene"]
    ]
    return store
