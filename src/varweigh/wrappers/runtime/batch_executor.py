"""Execution of one mediator request: cache lookup, batching, bisection and reply assembly."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import polars as pl

from varweigh.errors import SourceError, format_suggestion
from varweigh.network.errors import Busy, Down, Rejected
from varweigh.network.secrets import redact
from varweigh.schema.entities import GENE_ACCESSIONS, IdentifiedEntity
from varweigh.schema.frames import get_frame_schema
from varweigh.schema.provenance import CONCLUSIVE_OUTCOMES, UNANSWERED_OUTCOMES
from varweigh.wrappers.runtime.batch import Batch, EndpointFactory, FetchFunction, KeyResult
from varweigh.wrappers.runtime.batching import Rows, split_chunks
from varweigh.wrappers.runtime.cache import CacheEntry, ResultCache
from varweigh.wrappers.source import Environment, Remark, Reply, Request

_MAX_KEY_FAILURES = 5
"""Key-specific failures, with no success, after which the remaining keys fail unsent."""
_CACHE_READ_SIZE = 2000
_CACHE_KEY_COLUMNS = ("key", "rsid", *GENE_ACCESSIONS)
_EXTRA_COLUMNS = {"key": pl.String(), "alt": pl.String()}


@dataclass(frozen=True)
class BatchSpec:
    """The source- and offer-specific parameters of a `BatchExecutor`."""

    fetch: FetchFunction
    split_batches: Callable[[Rows], list[Rows]]
    estimate_seconds: Callable[[int], float]
    """Maps a batch count to the duration that the rate limits imply."""
    lists_misses: bool
    cache_namespace: str
    address: str
    get_endpoint: EndpointFactory
    get_release: Callable[[Batch], asyncio.Future[str | None]]


class BatchExecutor:
    def __init__(
        self, spec: BatchSpec, request: Request, environment: Environment, cache: ResultCache
    ):
        self.release: str | None = None
        self._spec = spec
        self._request = request
        self._environment = environment
        self._cache = cache
        self._cache_keys: dict[str, str] = {}
        self._expired_results: dict[str, KeyResult] = {}
        self._frames: dict[str, list[pl.DataFrame]] = defaultdict(list)
        self._remarks: list[Remark] = []
        self._has_succeeded = False
        self._key_failures: list[str] = []

    async def run(self) -> Reply:
        rows = self._request.keys.to_dicts()
        self._cache_keys = {row["key"]: _build_cache_key(row) for row in rows}
        rows = await asyncio.to_thread(self._load_cached_results, rows)
        if self._environment.offline:
            self._skip_offline(rows)
        elif rows:
            await self._run_batches(rows)
        records = {name: pl.concat(frames, how="diagonal") for name, frames in self._frames.items()}
        # Responses arrive in any order; sorting makes the result deterministic.
        ordered = {name: frame.sort("key", maintain_order=True) for name, frame in records.items()}
        return Reply(ordered, sorted(self._remarks, key=lambda remark: remark.key))

    def _load_cached_results(self, rows: Rows) -> Rows:
        """Add fresh cache entries to the reply, and return the `rows` that have none."""
        uncached_rows = []
        for chunk in split_chunks(rows, _CACHE_READ_SIZE):
            keys_by_cache_key = {self._cache_keys[row["key"]]: row["key"] for row in chunk}
            cache_entries = self._cache.read(self._spec.cache_namespace, list(keys_by_cache_key))
            entries = {
                keys_by_cache_key[cache_key]: entry for cache_key, entry in cache_entries.items()
            }
            fresh_results = {
                key: entry.result for key, entry in entries.items() if self._is_fresh(entry)
            }
            self._expired_results |= {
                key: entry.result for key, entry in entries.items() if key not in fresh_results
            }
            self._add_results(fresh_results)
            uncached_rows += [row for row in chunk if row["key"] not in fresh_results]
        return uncached_rows

    def _is_fresh(self, entry: CacheEntry) -> bool:
        return not entry.is_expired and (self._environment.offline or not self._environment.refresh)

    def _skip_offline(self, rows: Rows) -> None:
        for row in rows:
            state = (
                "its cached answer has expired"
                if row["key"] in self._expired_results
                else "not cached"
            )
            self._remarks.append(Remark(row["key"], "not_asked", f"offline, and {state}"))
        self._request.report_progress(len(rows))

    async def _run_batches(self, rows: Rows) -> None:
        client = self._spec.get_endpoint(None).client
        batches = self._spec.split_batches(rows)
        self._request.report_remaining_time(self._spec.estimate_seconds(len(batches)))
        batch_queue = iter(batches)

        async def run_worker() -> None:
            for batch in batch_queue:
                await self._run_batch(batch)

        # Two workers per connection overlap response parsing with the next request.
        async with client.keep_alive(), asyncio.TaskGroup() as group:
            for _ in range(2 * client.limits.connections):
                group.create_task(run_worker())

    async def _run_batch(self, rows: Rows) -> None:
        if rejection := await self._try_batch(rows):
            await self._split_batch(rows, rejection)

    async def _split_batch(self, rows: Rows, rejection: str) -> None:
        """Bisect a rejected batch. Both halves run before any recursion, for an early success."""
        if len(rows) == 1:
            self._fail_keys(rows, rejection, is_key_failure=True)
            return
        halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        for half, half_rejection in [(half, await self._try_batch(half)) for half in halves]:
            if half_rejection:
                await self._split_batch(half, half_rejection)

    async def _try_batch(self, rows: Rows) -> str | None:
        """Record a result or failure for each of `rows`, or return why the batch was rejected."""
        if not self._has_succeeded and len(self._key_failures) >= _MAX_KEY_FAILURES:
            self._fail_keys(rows, f"failed on every key tried: it {self._key_failures[-1]}")
            return None
        try:
            results = await self._fetch_results(rows)
            await asyncio.to_thread(self._store_results, results)
        except Rejected as error:
            return str(error) or "rejected the request"
        except SourceError as error:
            self._fail_keys(rows, str(error), is_key_failure=not isinstance(error, Busy | Down))
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            error_summary = f"{type(error).__name__}: {redact(str(error)):.160}"
            return f"sent a reply that does not fit ({error_summary})"
        except Exception as error:  # a bug in a wrapper must not fail the other batches
            self._fail_keys(
                rows, f"could not be queried ({redact(repr(error)):.200})", is_key_failure=True
            )
        else:
            await self._retry_omitted_keys(
                [row for row in rows if row["key"] not in results], bool(results)
            )
        return None

    async def _retry_omitted_keys(self, omitted_rows: Rows, has_other_results: bool) -> None:
        """Retry the keys that a response omitted: a separate request may report their error."""
        if omitted_rows and has_other_results:
            await self._run_batch(omitted_rows)
        elif omitted_rows:
            self._fail_keys(omitted_rows, "omitted the key from its response")

    async def _fetch_results(self, rows: Rows) -> dict[str, KeyResult]:
        batch = Batch(self._spec.get_endpoint, self._request, rows)
        release_future = self._spec.get_release(
            Batch(self._spec.get_endpoint, self._request, rows[:1])
        )
        await self._spec.fetch(batch)
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        release = batch.release or await asyncio.shield(release_future)
        results = {}
        for key, result in batch.results.items():
            if result.records and result.outcome in (None, "nothing_there"):
                result.outcome = "answered"
            if result.outcome or not self._spec.lists_misses:
                result.outcome = result.outcome or "nothing_there"
                result.release, result.retrieved = release, now
                results[key] = result
        return results

    def _store_results(self, results: Mapping[str, KeyResult]) -> None:
        cacheable_results = {
            key: result
            for key, result in results.items()
            if result.outcome not in UNANSWERED_OUTCOMES
        }
        self._merge_results(cacheable_results)
        self._has_succeeded = self._has_succeeded or bool(cacheable_results)
        self._cache.write(
            self._spec.cache_namespace,
            {self._cache_keys[key]: result for key, result in cacheable_results.items()},
        )
        # After the write, so that a key reported as complete survives a cancellation.
        self._request.report_progress(len(cacheable_results))
        for key, result in results.items():
            if result.outcome == "failed" and key in self._expired_results:
                self._fail_keys([{"key": key}], result.reason or "failed")
            elif key not in cacheable_results:
                # A partial result is not cached, but its records are returned.
                result.reason = redact(result.reason or "failed")
                self._add_results({key: result})

    def _fail_keys(self, rows: Rows, reason: str, *, is_key_failure: bool = False) -> None:
        """Fail `rows` with `reason`, falling back to expired cache entries where they exist."""
        if is_key_failure:
            self._key_failures.append(reason)
        reason = redact(reason)
        keys = [row["key"] for row in rows]
        self._add_results(
            {key: self._expired_results[key] for key in keys if key in self._expired_results},
            reason,
        )
        failed_keys = [key for key in keys if key not in self._expired_results]
        self._remarks += [
            Remark(key, "failed", f"{self._spec.address} {reason}") for key in failed_keys
        ]
        self._request.report_progress(len(failed_keys))

    def _add_results(
        self, results: Mapping[str, KeyResult], outage_reason: str | None = None
    ) -> None:
        """Merge `results` into the reply, and report their keys as complete."""
        self._merge_results(results, outage_reason)
        self._request.report_progress(len(results))

    def _merge_results(
        self, results: Mapping[str, KeyResult], outage_reason: str | None = None
    ) -> None:
        """Add `results` to the reply atomically: none is added if one violates the schema."""
        if not results:
            return
        entities = {name for result in results.values() for name in result.records}
        frames = {
            name: self._build_frame(name, results)
            for name in entities
            if self._should_include(name)
        }
        for name, frame in frames.items():
            self._frames[name].append(frame)
        for key, result in results.items():
            self.release = result.release or self.release
            outcome = result.outcome or "answered"
            if outage_reason:
                outage = f"{self._spec.address} {outage_reason}"
                reason = f"an expired cache entry, from {result.retrieved}: {outage}"
                self._remarks.append(Remark(key, outcome, reason, stale=True))
            elif result.reason or outcome not in CONCLUSIVE_OUTCOMES:
                self._remarks.append(Remark(key, outcome, result.reason))

    def _should_include(self, entity: str) -> bool:
        """Include identified entities even if unrequested, because observations reference them."""
        model = self._environment.catalogue.require(entity)
        return entity in self._request.entities or issubclass(model, IdentifiedEntity)

    def _build_frame(self, entity: str, results: Mapping[str, KeyResult]) -> pl.DataFrame:
        rows = [
            {"key": key, "release": result.release, "retrieved": result.retrieved, **record}
            for key, result in results.items()
            for record in result.records.get(entity, ())
        ]
        dtypes = {**get_frame_schema(self._environment.catalogue[entity]), **_EXTRA_COLUMNS}
        field_names = set().union(*rows)
        for name in field_names - dtypes.keys():
            raise SourceError(
                f"returned an unknown {entity} field '{name}'. {format_suggestion(name, dtypes)}"
            )
        series = [
            _build_series(name, [row.get(name) for row in rows], dtypes[name])
            for name in dtypes
            if name in field_names
        ]
        return pl.DataFrame(series)


def _build_cache_key(row: Mapping[str, Any]) -> str:
    """Join the key with its rsID and accessions, because the result may depend on them."""
    return " ".join(str(row[name]) for name in _CACHE_KEY_COLUMNS if row.get(name))


def _build_series(name: str, values: list[Any], dtype: pl.DataType) -> pl.Series:
    """Build a series of `dtype`, casting between text and numbers if necessary."""
    try:
        return pl.Series(name, values, dtype)
    except TypeError:
        try:
            return pl.Series(name, values, strict=False).cast(dtype)
        except pl.exceptions.PolarsError:
            raise ValueError(f"'{name}' is not of type {dtype}") from None
