"""Warnings about the genes of a table that no local gene source recognizes."""

import asyncio
from collections.abc import Iterable

import polars as pl

from varweigh.mediator.retrieval.executor import RequestExecutor
from varweigh.mediator.retrieval.gene_identity import build_gene_keys
from varweigh.mediator.retrieval.planner import PlanStep, QueryPlan
from varweigh.mediator.retrieval.record_store import RecordStore
from varweigh.schema.frames import LookupOutcome
from varweigh.schema.provenance import UNANSWERED_OUTCOMES

_MAX_LISTED_GENES = 5


async def find_unmatched_gene_warnings(
    executor: RequestExecutor, plan: QueryPlan, outcome_counts: Iterable[pl.DataFrame]
) -> list[str]:
    """Check the genes of each table that had no record for a gene in the run."""
    is_missed = pl.col("outcome").is_in((LookupOutcome.NO_RECORDS, LookupOutcome.NOT_COVERED))
    source_names = set(pl.concat(outcome_counts).filter(is_missed)["source"])
    steps = [step for step in plan.get_gene_resolution_steps() if not step.source.has_request_cost]
    warnings = []
    for table_step in plan.get_observation_steps("gene") if steps else ():
        name, list_keys = table_step.source.name, table_step.offer.list_keys
        if not list_keys or name not in source_names:
            continue
        keys = build_gene_keys(await asyncio.to_thread(list_keys), RecordStore())
        store = await _resolve_genes(executor, steps, keys)
        if store.get_lookups()["outcome"].is_in(UNANSWERED_OUTCOMES).any():
            continue
        unmatched = keys.join(store.get_matches(), on="key", how="anti")["key"].sort()
        if len(unmatched):
            has_nomenclature = any(step.offer.is_nomenclature for step in steps)
            advice = "" if has_nomenclature else ' A source of kind "hgnc" follows renamed symbols.'
            suffix = ", ..." if len(unmatched) > _MAX_LISTED_GENES else "."
            warnings.append(
                f"{name}: {len(unmatched):,} of {keys.height:,} genes match no gene in "
                f"{' or '.join(step.source.name for step in steps)}: "
                f"{', '.join(unmatched.head(_MAX_LISTED_GENES))}{suffix}{advice}"
            )
    return list(dict.fromkeys(warnings))


async def _resolve_genes(
    executor: RequestExecutor, steps: list[PlanStep], keys: pl.DataFrame
) -> RecordStore:
    return await executor.execute_steps(steps, lambda _: keys)
