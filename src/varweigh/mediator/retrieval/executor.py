"""Concurrent execution of plan steps, with a recorded outcome for every key."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from varweigh.errors import SourceError, UsageError
from varweigh.mediator.configuration.source_set import SourceSet
from varweigh.mediator.progress import Progress
from varweigh.mediator.retrieval.consent import ConsentPolicy
from varweigh.mediator.retrieval.gene_identity import (
    add_accessions,
    drop_homonyms,
    extract_gene_spans,
)
from varweigh.mediator.retrieval.input_origins import InputOrigins
from varweigh.mediator.retrieval.liftover import LiftoverAdapter, get_source_assembly
from varweigh.mediator.retrieval.planner import DESCRIPTIVE_ENTITIES, PlanStep
from varweigh.mediator.retrieval.record_store import RecordStore
from varweigh.mediator.retrieval.response_validation import (
    add_provenance,
    assign_subjects,
    extract_key_statuses,
    extract_record_frames,
    normalize_record_alleles,
)
from varweigh.schema.entities import Assembly
from varweigh.schema.flags import FLAGS_DTYPE, Flag, format_flag
from varweigh.schema.frames import LookupOutcome, cast_to_lookups
from varweigh.schema.lookups import OUTCOME_DTYPE
from varweigh.schema.projection import ConsequenceProjection
from varweigh.schema.text_columns import decode_text, drop_duplicate_text
from varweigh.wrappers.source import Reply, Request

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RequestExecutor:
    source_set: SourceSet
    progress: Progress = field(default_factory=Progress)
    population: str = "EUR"
    min_r2: float = 0.8
    consent_policy: ConsentPolicy = field(default_factory=ConsentPolicy)
    input_origins: InputOrigins = field(default_factory=InputOrigins)
    input_rows: pl.DataFrame | None = None
    """The columns of the ranked table that need no source. None disables filter push-down."""
    sites: pl.DataFrame | None = None
    """`Request.sites`, on the run's assembly."""
    excluded_subjects: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))
    """The alleles and genes for which no costly source is queried."""
    projection: ConsequenceProjection | None = None
    """None requests every `Consequence` record."""

    def exclude_subjects(self, subjects: pl.Series) -> RequestExecutor:
        return replace(self, excluded_subjects=pl.concat([self.excluded_subjects, subjects]))

    async def execute_steps(
        self,
        steps: Sequence[PlanStep],
        get_keys: Callable[[PlanStep], pl.DataFrame],
        dependencies: Mapping[str, pl.DataFrame] | None = None,
    ) -> RecordStore:
        """Execute `steps` concurrently, and each fallback step on the keys that its primary failed.

        `get_keys` returns the columns of `Request.keys` and `subject`, the allele or gene id that
        each key belongs to. `dependencies` holds the records that `Offer.needs` lists.
        """
        nomenclature_steps = [step for step in steps if step.offer.is_nomenclature]
        if not nomenclature_steps:
            return await self._execute_concurrently(steps, get_keys, dependencies)
        store = await self._execute_concurrently(nomenclature_steps, get_keys, dependencies)
        other_store = await self._execute_concurrently(
            [step for step in steps if step not in nomenclature_steps],
            lambda step: add_accessions(get_keys(step), store),
            dependencies,
        )
        return RecordStore.concat([store, other_store])

    async def _execute_concurrently(
        self,
        steps: Sequence[PlanStep],
        get_keys: Callable[[PlanStep], pl.DataFrame],
        dependencies: Mapping[str, pl.DataFrame] | None,
    ) -> RecordStore:
        source_names = {step.source.name for step in steps}
        fallback_steps = [step for step in steps if step.offer.fallback_for in source_names]

        async def execute_with_fallbacks(step: PlanStep) -> RecordStore:
            store = await self.execute_step(step, get_keys(step), dependencies)
            for fallback in fallback_steps:
                is_equivalent = (
                    fallback.offer.takes == step.offer.takes and fallback.entities & step.entities
                )
                if is_equivalent and fallback.offer.fallback_for == step.source.name:
                    keys = _select_failed_keys(get_keys(fallback), store, step)
                    store.add(await self.execute_step(fallback, keys, dependencies))
            return store

        tasks = [
            asyncio.create_task(execute_with_fallbacks(s)) for s in steps if s not in fallback_steps
        ]
        try:
            return RecordStore.concat(await asyncio.gather(*tasks))
        finally:
            for task in tasks:
                task.cancel()

    async def execute_step(
        self,
        step: PlanStep,
        keys: pl.DataFrame,
        dependencies: Mapping[str, pl.DataFrame] | None = None,
    ) -> RecordStore:
        """Execute `step` on `keys`. A source error becomes a failed lookup for every key."""
        if keys.is_empty():
            return RecordStore()
        if not step.uses_encoded_text:
            keys = decode_text(keys)
        if step.source.has_request_cost and len(self.excluded_subjects):
            is_excluded = keys["subject"].is_in(self.excluded_subjects.implode()).fill_null(False)
            if is_excluded.any():
                flag = Flag.FILTERED_EARLY
                store = record_unanswered_keys(
                    step, keys.filter(is_excluded), LookupOutcome.SKIPPED, format_flag(flag), flag
                )
                store.add(await self.execute_step(step, keys.filter(~is_excluded), dependencies))
                return store
        retrieval_time = _get_retrieval_time(step)
        if not self.consent_policy.allows(step.source):
            reason = format_flag(Flag.NO_CONSENT)
            return record_unanswered_keys(
                step, keys, LookupOutcome.SKIPPED, reason, Flag.NO_CONSENT
            )
        try:
            records, key_statuses = await self._fetch(step, keys, dependencies or {})
            return self._store_response(step, keys, records, key_statuses, retrieval_time)
        except UsageError:
            raise
        except Exception as error:
            # An error in one source, even a bug in a plug-in, must not abort the run.
            source_class = type(step.source)
            _log.debug(
                "%s.%s failed", source_class.__module__, source_class.__name__, exc_info=error
            )
            prefix = "" if isinstance(error, SourceError) else f"{type(error).__name__}: "
            return record_unanswered_keys(
                step, keys, LookupOutcome.FAILED, prefix + str(error).partition("\n")[0]
            )

    async def _fetch(
        self, step: PlanStep, keys: pl.DataFrame, dependencies: Mapping[str, pl.DataFrame]
    ) -> tuple[dict[str, pl.DataFrame], pl.DataFrame]:
        """Return the records by entity and the key statuses, both on the run's assembly."""
        keys = keys.drop("subject")
        if step.source.has_request_cost:
            keys = keys.drop("symbols", strict=False)
        if step.offer.takes != "allele":
            keys = keys.unique("key", maintain_order=True)
        source_assembly = get_source_assembly(step, self.source_set.assembly)
        if source_assembly != self.source_set.assembly:
            adapter = LiftoverAdapter(self.source_set, step, source_assembly, self.input_origins)
            return await self._fetch_with_liftover(adapter, decode_text(keys), dependencies)
        reply = await self._send_request(step, keys, source_assembly, dependencies)
        records = extract_record_frames(reply, step)
        records = normalize_record_alleles(records, step, self.source_set.genome)
        return records, extract_key_statuses(reply)

    async def _fetch_with_liftover(
        self, adapter: LiftoverAdapter, keys: pl.DataFrame, dependencies: Mapping[str, pl.DataFrame]
    ) -> tuple[dict[str, pl.DataFrame], pl.DataFrame]:
        step, source_assembly = adapter.step, adapter.source_assembly
        lifted = adapter.lift_keys(keys)
        unlifted = lifted.drop_nulls("failure").select(
            key="original", outcome=pl.lit(LookupOutcome.NOT_COVERED), reason="failure", stale=False
        )
        lifted = lifted.filter(pl.col("failure").is_null()).unique("key", maintain_order=True)
        reply = await self._send_request(
            step, lifted.select(keys.columns), source_assembly, dependencies
        )
        frames = extract_record_frames(reply, step)
        source_records = {entity: decode_text(frame) for entity, frame in frames.items()}
        source_records = normalize_record_alleles(source_records, step, None)
        records = adapter.lift_records(source_records, lifted)
        original_key = pl.col("key").replace(lifted["key"], lifted["original"])
        statuses = [unlifted, extract_key_statuses(reply).with_columns(original_key)]
        if step.resolves_alleles and "Variant" in records:
            lost_keys = source_records["Variant"].select(original_key)
            reason = f"its alleles do not lift reliably from {source_assembly}"
            statuses.append(
                lost_keys.join(records["Variant"], on="key", how="anti").with_columns(
                    outcome=pl.lit(LookupOutcome.NOT_COVERED), reason=pl.lit(reason), stale=False
                )
            )
        return records, pl.concat(statuses).unique("key", keep="first", maintain_order=True)

    async def _send_request(
        self,
        step: PlanStep,
        keys: pl.DataFrame,
        assembly: Assembly,
        dependencies: Mapping[str, pl.DataFrame],
    ) -> Reply:
        if keys.is_empty():
            return Reply()
        offer = step.offer
        task = self.progress.start_task(step.source.name, step.source.has_request_cost, keys.height)
        required_records = {
            entity: dependencies[entity] for entity in offer.needs if entity in dependencies
        }
        arguments = keys, assembly, step.entities, self.population, self.min_r2, required_records
        sites = self.sites if assembly == self.source_set.assembly else None
        request = Request(*arguments, task.advance, task.set_estimate, self.projection, sites)
        try:
            fetch: Callable[[Request], Reply | Awaitable[Reply]] = offer.ask
            is_async: bool = inspect.iscoroutinefunction(fetch)
            reply = fetch(request) if is_async else await asyncio.to_thread(fetch, request)
            return await reply if inspect.isawaitable(reply) else reply
        finally:
            task.advance(task.remaining_keys)

    def _store_response(
        self,
        step: PlanStep,
        keys: pl.DataFrame,
        records: dict[str, pl.DataFrame],
        key_statuses: pl.DataFrame,
        retrieval_time: str,
    ) -> RecordStore:
        store, subjects = RecordStore(), keys.select("key", "subject")
        resolved_entity = (
            "Variant" if step.resolves_alleles else "Gene" if step.offer.takes == "gene" else None
        )
        if resolved_entity == "Gene" and "Gene" in records:
            records["Gene"] = drop_homonyms(records["Gene"], keys)
        if resolved_entity in records:
            store.matches.append(
                records[resolved_entity].select("key", "id").unique(maintain_order=True)
            )
        if step.resolves_alleles:
            subjects = store.get_matches().rename({"id": "subject"})
        if "Gene" in records and "Consequence" in records:
            store.gene_spans.append(extract_gene_spans(records["Gene"], subjects, step.source.name))
        answered_keys = []
        for entity, frame in records.items():
            if subject := self.source_set.catalogue.get_subject_field(entity):
                frame = assign_subjects(frame, subject, step, subjects)
            if entity in step.entities and (
                subject or step.entities <= DESCRIPTIVE_ENTITIES or entity == resolved_entity
            ):
                answered_keys.append(frame["key"])
            store.records[entity].append(
                add_provenance(frame, entity, step, self.source_set, retrieval_time)
            )
            if "ref_unknown" in frame.columns:
                store.unoriented.append(store.records[entity][-1])
        outcomes = _infer_outcomes(keys, key_statuses, answered_keys)
        lookups = _build_lookups(step, outcomes, retrieval_time)
        store.lookups.append(lookups)
        if step.resolves_alleles and step.source.has_request_cost:
            # The response included observations, so record a lookup for each resolved allele.
            allele_lookups = lookups.drop("subject").join(
                subjects, on="key", maintain_order="left_right"
            )
            store.lookups.append(allele_lookups.select(lookups.columns))
        return store


def _select_failed_keys(keys: pl.DataFrame, store: RecordStore, step: PlanStep) -> pl.DataFrame:
    failed = store.get_lookups().filter(source=step.source.name, outcome=LookupOutcome.FAILED)
    return keys.filter(pl.col("key").is_in(failed["key"].implode()))


def _infer_outcomes(
    keys: pl.DataFrame, key_statuses: pl.DataFrame, answered_keys: list[pl.Series]
) -> pl.DataFrame:
    """Return each key's status. By default, its outcome depends on whether it has records."""
    dtype = keys.schema["key"]
    answered = pl.concat([keys["key"].clear(), *(values.cast(dtype) for values in answered_keys)])
    has_records = pl.col("key").is_in(drop_duplicate_text(answered).implode())
    default = (
        pl.when(has_records)
        .then(pl.lit(LookupOutcome.ANSWERED, OUTCOME_DTYPE))
        .otherwise(pl.lit(LookupOutcome.NO_RECORDS, OUTCOME_DTYPE))
    )
    rows = keys.select("key", "subject")
    if key_statuses.is_empty():
        return rows.with_columns(outcome=default)
    key_statuses = key_statuses.cast({"key": dtype, "outcome": OUTCOME_DTYPE})
    rows = rows.join(key_statuses, on="key", how="left", maintain_order="left")
    return rows.with_columns(outcome=pl.coalesce("outcome", default))


def record_unanswered_keys(
    step: PlanStep,
    keys: pl.DataFrame,
    outcome: LookupOutcome,
    reason: str,
    flag: Flag | None = None,
) -> RecordStore:
    """Return a store that has only lookups: one per key, with `outcome` and `reason`."""
    rows = keys.select(
        "key",
        "subject",
        outcome=pl.lit(outcome),
        reason=pl.lit(reason),
        flags=pl.lit(flag, FLAGS_DTYPE),
    )
    return RecordStore(lookups=[_build_lookups(step, rows, _get_retrieval_time(step))])


def _build_lookups(step: PlanStep, rows: pl.DataFrame, retrieval_time: str) -> pl.DataFrame:
    return cast_to_lookups(
        rows.with_columns(
            source=pl.lit(step.source.name),
            offer=pl.lit(step.offer.name),
            gives=pl.lit(sorted(step.entities), pl.List(pl.String)),
            kind=pl.lit(step.offer.takes),
            time=pl.lit(retrieval_time),
        ),
        keep_encoded=True,
    )


def _get_retrieval_time(step: PlanStep) -> str:
    """Return the current UTC time, or a file's modification time so that output is reproducible."""
    path = getattr(step.source.settings, "path", None)
    timestamp = datetime.now(UTC)
    if isinstance(path, Path) and path.exists():
        timestamp = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    return timestamp.strftime("%Y-%m-%dT%H:%M:%SZ")
