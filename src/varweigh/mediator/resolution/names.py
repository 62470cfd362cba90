"""Resolution of rsIDs, HGVS names, regions and gene names through the sources."""

import asyncio
from collections.abc import Sequence

import polars as pl

from varweigh.mediator.resolution.rows import append_note, reject_rows, split_rows
from varweigh.mediator.retrieval.executor import RequestExecutor
from varweigh.mediator.retrieval.gene_identity import build_gene_keys
from varweigh.mediator.retrieval.outcomes import IS_UNANSWERED, format_failure_reason
from varweigh.mediator.retrieval.planner import PlanStep, QueryPlan
from varweigh.mediator.retrieval.record_store import RecordStore
from varweigh.schema.frames import InputKind, LookupOutcome, RowStatus
from varweigh.schema.inputs import join_reasons
from varweigh.schema.provenance import KeyKind

REGION_KEY = pl.format("{}:{}-{}", "chrom", "pos", pl.coalesce("end", "pos"))
_KEY_LABELS = {"rsid": "rsIDs", "hgvs": "HGVS names", "region": "regions", "gene": "gene names"}


class Resolver:
    """Looks up the `key` column of rows, and accumulates the responses in `store` for the graph."""

    def __init__(self, executor: RequestExecutor, plan: QueryPlan) -> None:
        self.executor, self.plan = executor, plan
        self.genome, self.assembly = executor.source_set.genome, executor.source_set.assembly
        self.store = RecordStore()

    def fork(self) -> Resolver:
        """Return a resolver with an empty store, whose records stay out of this one's graph."""
        return Resolver(self.executor, self.plan)

    def get_steps(self, kind: KeyKind) -> list[PlanStep]:
        return (
            self.plan.get_gene_resolution_steps()
            if kind == "gene"
            else self.plan.get_resolution_steps(kind)
        )

    def get_local_steps(self, kind: KeyKind) -> list[PlanStep]:
        """Return the steps whose source has no request cost."""
        return [step for step in self.get_steps(kind) if not step.source.has_request_cost]

    async def fetch(
        self, kind: KeyKind, rows: pl.DataFrame, steps: Sequence[PlanStep] | None = None
    ) -> RecordStore:
        """Look up the distinct keys of `rows`, by default with all steps for `kind`."""
        if kind == "gene":
            keys = build_gene_keys(rows["key"].unique(), RecordStore())
        else:
            span = {"start": pl.col("pos"), "end": pl.coalesce("end", "pos")}
            keys = rows.select("key", "chrom", **span) if kind == "region" else rows.select("key")
        keys = keys.unique("key", maintain_order=True).with_columns(subject=pl.lit(None, pl.String))
        store = await self.executor.execute_steps(
            self.get_steps(kind) if steps is None else steps, lambda _: keys
        )
        self.store.add(store)
        return store

    async def expand(self, kind: KeyKind, rows: pl.DataFrame) -> pl.DataFrame:
        """Return one row per `id` that a key resolves to, or one row with the reason for none."""
        store = await self._fetch_with_prefetch(kind, rows)
        rows = rows.join(
            store.get_matches().sort("id"), on="key", how="left", maintain_order="left_right"
        )
        if not self.get_steps(kind):
            reason = f"no source in use can look up {_KEY_LABELS[kind]}"
            return reject_rows(rows, pl.lit(reason))
        return self.apply_lookup_outcomes(rows, store, pl.col("id").is_null())

    async def _fetch_with_prefetch(self, kind: KeyKind, rows: pl.DataFrame) -> RecordStore:
        """Run `fetch` concurrently with the steps that can prefetch evidence by the same keys."""
        if not (steps := self.plan.get_prefetch_steps(kind)):
            return await self.fetch(kind, rows)
        store, prefetched = await asyncio.gather(
            self.fetch(kind, rows), self.fork().fetch(kind, rows, steps)
        )
        prefetched.records.pop("Variant", None)
        self.store.add(prefetched.filter_alleles(store.get_matches()["id"]))
        return store

    def apply_lookup_outcomes(
        self,
        rows: pl.DataFrame,
        store: RecordStore,
        is_unresolved: pl.Expr,
        unresolved_reason: pl.Expr | None = None,
    ) -> pl.DataFrame:
        """Set `status` and `reason` from the lookups in `store`, rejecting `is_unresolved` rows.

        A row is `not_found` only if every source responded, and `partial` otherwise.
        """
        outcomes = self._format_outcomes(store.get_lookups().filter(pl.col("subject").is_null()))
        unresolved, resolved = split_rows(
            rows.join(outcomes, on="key", how="left", maintain_order="left"), is_unresolved
        )
        failure_reason = pl.col("failure_reason")
        not_found_reason = (
            pl.coalesce("not_found_reason", pl.lit("not found"))
            if unresolved_reason is None
            else join_reasons(unresolved_reason, "not_found_reason")
        )
        unresolved = reject_rows(
            unresolved,
            pl.when(failure_reason.is_null()).then(not_found_reason),
            RowStatus.NOT_FOUND,
        )
        unresolved = reject_rows(
            unresolved,
            pl.when(failure_reason.is_not_null()).then(
                join_reasons(failure_reason, "not_found_reason")
            ),
            RowStatus.PARTIAL,
        )
        resolved = append_note(resolved, join_reasons("remark", failure_reason)).with_columns(
            status=pl.when(failure_reason.is_not_null())
            .then(pl.lit(RowStatus.PARTIAL))
            .otherwise("status")
        )
        return pl.concat([resolved, unresolved]).drop(
            "failure_reason", "not_found_reason", "remark"
        )

    def _format_outcomes(self, lookups: pl.DataFrame) -> pl.DataFrame:
        """Return `key failure_reason not_found_reason remark`, with one row per key."""
        metadata_by_source = self.executor.source_set.get_metadata(lookups["source"].unique())
        source_labels = {
            name: f"{name} ({metadata.release})"
            for name, metadata in metadata_by_source.items()
            if metadata.release
        }
        source, outcome = pl.col("source").replace(source_labels), pl.col("outcome")
        verb = (
            pl.when(outcome == LookupOutcome.NOT_COVERED)
            .then(pl.lit("not covered by"))
            .otherwise(pl.lit("not found in"))
        )
        not_found_reason = pl.concat_str(
            pl.format("{} {}", verb, source), "reason", separator=": ", ignore_nulls=True
        )
        reasons = lookups.select(
            "key",
            failure_reason=pl.when(IS_UNANSWERED).then(format_failure_reason()),
            not_found_reason=pl.when(~IS_UNANSWERED).then(not_found_reason),
            remark=pl.when(outcome == LookupOutcome.ANSWERED).then("reason"),
        )
        joined_reasons = pl.exclude("key").drop_nulls().unique(maintain_order=True).str.join("; ")
        return (
            reasons.group_by("key")
            .agg(joined_reasons)
            .with_columns(pl.exclude("key").replace("", None))
        )

    async def locate_genes(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Convert gene rows to region rows that span the gene (1-based, closed)."""
        rows = await self.expand("gene", rows.with_columns(key="name"))
        spans = self.store.select_fields(
            "Gene", id=pl.String, chrom=pl.String, start=pl.Int64, end=pl.Int64
        )
        # Distinct genes that share a symbol must not span the sequence between them.
        spans = spans.drop_nulls().sort("start")
        starts_gene = pl.col("start") > pl.col("end").cum_max().shift(fill_value=0)
        spans = (
            spans.with_columns(gene_index=starts_gene.cum_sum().over("id", "chrom"))
            .group_by("id", "chrom", "gene_index", maintain_order=True)
            .agg(pos=pl.min("start"), end=pl.max("end"))
        )
        located = rows.drop("chrom", "pos", "end").join(
            spans.sort("chrom", "pos"), on="id", how="left", maintain_order="left_right"
        )
        located = located.filter(
            pl.col("chrom").is_not_null() | pl.col("chrom").is_null().all().over("row")
        )
        has_no_location = pl.col("chrom").is_null() & (pl.col("kind") == InputKind.GENE)
        located = reject_rows(
            located,
            pl.when(has_no_location).then(pl.lit("no source places this gene")),
            RowStatus.NOT_FOUND,
        )
        return (
            located.with_columns(pl.col("kind").replace(InputKind.GENE, InputKind.REGION))
            .select(rows.columns)
            .drop("id", "key")
        )
