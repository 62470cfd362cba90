"""Execution of partitions on the workers of a Dask scheduler."""

import asyncio
import pickle
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any

from varweigh.errors import SourceError, build_missing_extra_error
from varweigh.mediator.execution.partitions import (
    Partition,
    PartitionResult,
    fetch_records,
    score_partition,
)
from varweigh.mediator.progress import Progress
from varweigh.mediator.ranking.ranker import Ranker
from varweigh.mediator.retrieval.executor import RequestExecutor
from varweigh.schema.graph import Graph

_CONNECT_TIMEOUT_SECONDS = 10


class DaskExecutor:
    """Scores partitions on the workers of the scheduler at `address`.

    If any source has a request cost, the client fetches all records, so that rate limits apply to
    the cluster as a whole.
    """

    is_distributed = True

    def __init__(self, address: str) -> None:
        self.address = address

    def map_tasks[T, R](self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Apply `function` to each of `items` on the workers. Blocks until all have finished."""
        with _translate_connection_errors(self.address):
            client = _create_client(self.address, asynchronous=False)
        with client:
            return list(client.gather(client.map(function, items, pure=False)))

    async def rank_partitions(
        self,
        request_executor: RequestExecutor,
        ranker: Ranker,
        partitions: Iterable[Partition],
        keep: bool,
    ) -> AsyncIterator[PartitionResult]:
        with _translate_connection_errors(self.address):
            client = await _create_client(self.address, asynchronous=True)
        sources = request_executor.source_set.sources.values()
        fetch_on_client = any(source.has_request_cost for source in sources)
        worker_executor = replace(request_executor, progress=Progress(listener=_ignore_progress))
        job = pickle.dumps((worker_executor, ranker))
        try:
            futures = []
            for alleles, store in partitions:
                graph = None
                if fetch_on_client:
                    builder = await fetch_records(request_executor, ranker, alleles, store)
                    graph = builder.merge_graph()
                payload = pickle.dumps((alleles, store, graph))
                futures.append(client.submit(_rank_partition, job, payload, keep, pure=False))
            while futures:
                yield await futures.pop(0)
        finally:
            await client.close()


def _create_client(address: str, *, asynchronous: bool) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise build_missing_extra_error("--scheduler", "dask") from error
    client_class: Any = Client
    return client_class(
        address, asynchronous=asynchronous, set_as_default=False, timeout=_CONNECT_TIMEOUT_SECONDS
    )


@contextmanager
def _translate_connection_errors(address: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise SourceError(
            f"Cannot connect to a Dask scheduler at --scheduler {address}: {error}"
        ) from error


def _ignore_progress(*_: object) -> None:
    """Discard a progress event: a worker has no terminal."""


@lru_cache(maxsize=1)
def _load_job(job: bytes) -> tuple[RequestExecutor, Ranker]:
    """Unpickle `job` once per worker, so that partitions share the gene models and rules."""
    request_executor, ranker = pickle.loads(job)
    return request_executor, ranker


def _rank_partition(job: bytes, payload: bytes, keep: bool) -> PartitionResult:
    request_executor, ranker = _load_job(job)
    alleles, store, fetched_graph = pickle.loads(payload)
    graph: Graph = (
        fetched_graph
        or asyncio.run(fetch_records(request_executor, ranker, alleles, store)).merge_graph()
    )
    result = score_partition(graph, ranker, alleles["id"], keep)
    return replace(result, annotations=result.annotations.compress())
