"""Execution of partitions in this process."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from varweigh.mediator.execution.partitions import (
    Partition,
    PartitionResult,
    fetch_records,
    score_partition,
)
from varweigh.mediator.ranking.ranker import Ranker
from varweigh.mediator.retrieval.executor import RequestExecutor
from varweigh.mediator.retrieval.graph_builder import GraphBuilder


class LocalExecutor:
    """Scores one partition while fetching the next, to keep a second core or a service busy."""

    is_distributed = False

    async def rank_partitions(
        self,
        request_executor: RequestExecutor,
        ranker: Ranker,
        partitions: Iterable[Partition],
        keep: bool,
    ) -> AsyncIterator[PartitionResult]:
        def score_records(builder: GraphBuilder, alleles: pl.Series) -> PartitionResult:
            return score_partition(builder.merge_graph(), ranker, alleles, keep)

        pending: list[asyncio.Future[PartitionResult]] = []
        with ThreadPoolExecutor(2) as pool:
            for alleles, store in partitions:
                builder = await fetch_records(request_executor, ranker, alleles, store)
                future = pool.submit(score_records, builder, alleles["id"])
                pending.append(asyncio.wrap_future(future))
                del builder  # so that its records are freed as soon as they are scored
                if len(pending) > 1:
                    yield await pending.pop(0)
            for result in pending:
                yield await result
