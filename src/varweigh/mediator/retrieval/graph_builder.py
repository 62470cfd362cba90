"""Construction of the graph by following references from alleles and genes."""

import asyncio
from collections.abc import Iterable
from functools import cache

import polars as pl

from varweigh.errors import LimitError
from varweigh.mediator.retrieval import site_matches
from varweigh.mediator.retrieval.executor import RequestExecutor, record_unanswered_keys
from varweigh.mediator.retrieval.gene_identity import (
    build_gene_keys,
    build_gene_symbol_map,
    qualify_shared_symbols,
)
from varweigh.mediator.retrieval.merging import merge_records
from varweigh.mediator.retrieval.nearby_genes import fetch_nearby_genes
from varweigh.mediator.retrieval.planner import DESCRIPTIVE_ENTITIES, PlanStep, QueryPlan
from varweigh.mediator.retrieval.proxy_resolution import orient_proxies, resolve_proxy_rsids
from varweigh.mediator.retrieval.record_store import RecordStore
from varweigh.schema.encoding import TextEncoder
from varweigh.schema.entity_registry import get_reference_fields
from varweigh.schema.frames import ALLELE_SCHEMA, LookupOutcome
from varweigh.schema.gene_ids import strip_qualifiers
from varweigh.schema.graph import Graph
from varweigh.schema.identifiers import parse_allele_id
from varweigh.schema.provenance import CONCLUSIVE_OUTCOMES
from varweigh.schema.text_columns import decode_text

_MAX_GENES = 30_000
_ACCESSION_PATTERN = r"^(ENSG\d+|\d+|[A-Z]\d[A-Z\d]{3}\d([A-Z\d]{4})?)$"


def build_allele_frame(ids: Iterable[str]) -> pl.DataFrame:
    """Return an `ALLELE_SCHEMA` frame for allele `ids`, with null rsIDs."""
    frame = pl.DataFrame({"id": ids}, schema={"id": pl.String})
    return frame.with_columns(*parse_allele_id(pl.col("id")), rsid=pl.lit(None, pl.String))


def _is_independent(step: PlanStep, steps: list[PlanStep]) -> bool:
    """Return whether `step` is costly and provides no rsIDs, so rsID steps need not await it."""
    has_fallback_role = step.offer.fallback_for or step.source.name in (
        other_step.offer.fallback_for for other_step in steps
    )
    return (
        step.source.has_request_cost and not has_fallback_role and "Variant" not in step.offer.gives
    )


class GraphBuilder:
    def __init__(self, executor: RequestExecutor, plan: QueryPlan, store: RecordStore) -> None:
        self.executor, self.plan = executor, plan
        self.store = RecordStore.concat([store])
        # Allele ids are encoded once, and every record and lookup then shares their codes.
        self._encoder = TextEncoder()
        self._alleles = self._encode_ids(pl.DataFrame(schema=ALLELE_SCHEMA))
        self._genes: set[str] = set()

    async def fetch_for_ranking(
        self,
        alleles: pl.DataFrame,
        proxy_entities: frozenset[str],
        partner_entities: frozenset[str],
        nearby_gene_entities: frozenset[str] | None = None,
    ) -> None:
        """Fetch the records of `alleles` and their genes, then those of proxies and partners.

        These are fetched in full, so that a score does not depend on the other input alleles.
        Unless `nearby_gene_entities` is None, they are fetched for every gene within reach.
        """
        await self.fetch_alleles(alleles, self.plan)
        # A gene of an excluded allele may be the interaction partner of any other.
        required_genes = None if partner_entities else self._get_required_genes(alleles)
        await self._fetch_genes(
            self._get_referenced_genes(partners=False), self.plan, required_genes
        )
        if nearby_gene_entities is not None:
            nearby = await fetch_nearby_genes(self.executor, self.plan, alleles, self.store)
            self.store.add(nearby)
            await self._fetch_genes(
                nearby.get_distinct_values("Gene", "id"), self.plan.replan(nearby_gene_entities)
            )
        await self.fetch_alleles(self._get_unfetched_proxies(), self.plan.replan(proxy_entities))
        await self._attribute_site_matches()
        while True:
            gene_count = len(self._genes)
            await self._fetch_genes(
                self._get_referenced_genes(), self.plan.replan(partner_entities)
            )
            if "Interaction" not in partner_entities or len(self._genes) == gene_count:
                return
            if len(self._map_to_symbols(self._get_referenced_genes())) > _MAX_GENES:
                raise LimitError(
                    f"The rules follow interactions to more than {_MAX_GENES:,} genes. "
                    "Read Interaction on an allele's own genes only, or use a smaller network."
                )

    async def build_to_depth(
        self, alleles: pl.DataFrame, genes: Iterable[str], depth: int
    ) -> Graph:
        """Fetch `depth` levels, each for the proxies and partners that the last one references."""
        for _ in range(depth):
            await self.fetch_alleles(alleles, self.plan)
            await self._fetch_genes(
                {*genes, *self._get_referenced_genes(partners=False)}, self.plan
            )
            alleles, genes = self._get_unfetched_proxies(), self._get_referenced_genes()
        await self.fetch_alleles(alleles, self.plan.replan(()))
        await self._fetch_genes(genes, self.plan.replan(()))
        return self.merge_graph()

    def merge_graph(self) -> Graph:
        qualify_shared_symbols(self.store)
        source_set = self.executor.source_set
        source_names = {name for frame in self.store.lookups for name in frame.head(1)["source"]}
        sources = source_set.get_metadata(source_names)
        return merge_records(
            self.store, self._alleles, source_set.catalogue, source_set.assembly, sources
        )

    async def fetch_alleles(
        self, alleles: pl.DataFrame, plan: QueryPlan, *, orient: bool = True
    ) -> None:
        """Fetch the records of `alleles` (`ALLELE_SCHEMA`) into `store`.

        With `orient`, determine REF and ALT for the proxies whose source leaves them unordered.
        """
        if alleles.is_empty():
            return
        alleles = self._encode_ids(alleles)
        self._alleles = pl.concat([self._alleles, alleles])
        steps = plan.get_observation_steps("allele") + plan.get_observation_steps("rsid")
        by_rsid = [
            step for step in steps if step.offer.takes == "rsid" or step.offer.needs == ("Variant",)
        ]
        derived = [step for step in steps if step.offer.needs and step not in by_rsid]
        direct = [step for step in steps if step not in by_rsid + derived]
        independent = [step for step in direct if _is_independent(step, direct)]
        independent_store, _ = await asyncio.gather(
            self._execute_for_alleles(independent, self._add_rsids(alleles)),
            self._fetch_in_dependency_order(
                [step for step in direct if step not in independent], by_rsid, alleles, plan, orient
            ),
        )
        self.store.add(independent_store)
        if derived:
            self.store.add(await self._execute_for_alleles(derived, self._add_rsids(alleles)))

    def _encode_ids(self, alleles: pl.DataFrame) -> pl.DataFrame:
        return alleles.cast({"id": self._encoder.dtype})

    async def _fetch_in_dependency_order(
        self,
        direct: list[PlanStep],
        by_rsid: list[PlanStep],
        alleles: pl.DataFrame,
        plan: QueryPlan,
        orient: bool,
    ) -> None:
        # Alleles with a known rsID need not wait for the sources that provide rsIDs.
        without_input_rsids = (
            alleles.with_columns(rsid=pl.lit(None, pl.String)) if by_rsid else alleles.clear()
        )
        with_rsid = self._add_rsids(without_input_rsids).drop_nulls("rsid")
        stores = await asyncio.gather(
            self._execute_for_alleles(direct, self._add_rsids(alleles)),
            self._execute_for_alleles(by_rsid, with_rsid),
        )
        if (store := RecordStore.concat(stores)).unoriented and orient:
            await orient_proxies(store, self.executor, plan)
        self.store.add(store)
        if by_rsid:
            remaining = alleles.join(with_rsid, on="id", how="anti", maintain_order="left")
            self.store.add(await self._execute_for_alleles(by_rsid, self._add_rsids(remaining)))

    def _add_rsids(self, alleles: pl.DataFrame) -> pl.DataFrame:
        source_rsids = self.store.select_fields(
            "Variant", id=pl.String, rsid=pl.String
        ).drop_nulls()
        if source_rsids.is_empty():
            return alleles
        source_rsids = self._encode_ids(source_rsids).group_by("id").agg(source_rsid=pl.min("rsid"))
        alleles = alleles.join(source_rsids, on="id", how="left", maintain_order="left")
        return alleles.with_columns(rsid=pl.coalesce("source_rsid", "rsid")).drop("source_rsid")

    async def _execute_for_alleles(
        self, steps: list[PlanStep], alleles: pl.DataFrame
    ) -> RecordStore:
        if alleles.is_empty() or not steps:
            return RecordStore()

        def get_keys(step: PlanStep) -> pl.DataFrame:
            pending = self._exclude_fetched_alleles(step, alleles)
            if step.offer.takes == "rsid":
                return decode_text(pending.select(key="rsid", subject="id").drop_nulls())
            return pending.select(pl.col("id").alias("key"), pl.exclude("id"), subject="id")

        required_entities = {
            entity for step in steps for entity in step.offer.needs
        } - DESCRIPTIVE_ENTITIES
        records = self.merge_graph().records if required_entities else {}
        input_entities = self.executor.source_set.catalogue.input_entities
        dependencies = {name: records[name] for name in records.keys() - input_entities}
        store = await self.executor.execute_steps(steps, get_keys, dependencies)
        await resolve_proxy_rsids(store, self.executor, self.plan)
        without_rsid = alleles.filter(pl.col("rsid").is_null()).select(key="id", subject="id")
        for step in steps:
            if step.offer.takes == "rsid" and without_rsid.height:
                store.add(
                    record_unanswered_keys(
                        step, without_rsid, LookupOutcome.NOT_COVERED, "the allele has no rsID"
                    )
                )
        return store

    def _exclude_fetched_alleles(self, step: PlanStep, alleles: pl.DataFrame) -> pl.DataFrame:
        """Drop the alleles for which the source has already returned all entities of `step`."""
        requested_entities = step.observations or step.entities
        for lookups in self.store.lookups:
            # Each frame holds one request, so these columns are constant within it.
            for source, offer, kind, gives in lookups.head(1)[
                "source", "offer", "kind", "gives"
            ].rows():
                is_same_offer = source == step.source.name and (
                    offer == step.offer.name or kind != "allele"
                )
                if is_same_offer and requested_entities <= set(gives):
                    completed = lookups.filter(
                        pl.col("outcome").is_in((*CONCLUSIVE_OUTCOMES, LookupOutcome.NOT_COVERED))
                    )
                    alleles = alleles.filter(
                        ~pl.col("id").is_in(
                            completed["subject"].drop_nulls().cast(pl.String).implode()
                        )
                    )
        return alleles

    async def _attribute_site_matches(self) -> None:
        """Detach site-level associations from the ALT alleles that a study is unlikely to test.

        Each site's alleles come from local sources, so that the other inputs change no score.
        """
        matched = build_allele_frame(site_matches.list_site_matched_alleles(self.store))
        if matched.is_empty():
            return
        sources = {name: s for name, s in self.plan.sources.items() if not s.has_request_cost}
        plan = QueryPlan(sources, ["Frequency"])
        site_key = pl.format("{}:{}-{}", "chrom", "pos", "pos")
        sites = matched.select(
            site_key.alias("key"), "chrom", start="pos", end="pos", subject=pl.lit(None, pl.String)
        )
        store = await self.executor.execute_steps(
            plan.get_resolution_steps("region"), lambda _: sites
        )
        alleles = build_allele_frame(store.get_distinct_values("Variant", "id"))
        alleles = alleles.filter(pl.len().over("chrom", "pos") > 1)
        builder = GraphBuilder(self.executor, plan, store)
        await builder.fetch_alleles(alleles, plan)
        frequencies = builder.store.select_fields(
            "Frequency", variant=pl.String, frequency=pl.Float64
        )
        untested = site_matches.find_untested_alleles(alleles, frequencies)
        site_matches.detach_site_matches(self.store, untested)

    def _get_unfetched_proxies(self) -> pl.DataFrame:
        proxies = self.store.get_distinct_values("Linkage", "proxy")
        if len(proxies):
            proxies = proxies.filter(~proxies.is_in(self._alleles["id"].implode()))
        return build_allele_frame(proxies)

    def _get_referenced_genes(self, *, partners: bool = True) -> set[str]:
        qualify_shared_symbols(self.store)
        catalogue = self.executor.source_set.catalogue
        return {
            gene
            for entity in list(self.store.records)
            if catalogue.get_subject_field(entity) == "variant"
            or (partners and catalogue.get_subject_field(entity))
            for field, referenced_entity in get_reference_fields(catalogue[entity]).items()
            if referenced_entity == "Gene"
            for gene in self.store.get_distinct_values(entity, field).to_list()
        }

    def _get_required_genes(self, alleles: pl.DataFrame) -> set[str] | None:
        """Return the genes of the alleles that are not excluded; None if none is excluded."""
        if self.executor.excluded_subjects.is_empty():
            return None
        ids = alleles["id"].filter(~alleles["id"].is_in(self.executor.excluded_subjects.implode()))
        qualify_shared_symbols(self.store)
        builder = GraphBuilder(self.executor, self.plan, self.store.filter_alleles(ids))
        return builder._get_referenced_genes(partners=False)

    async def _fetch_genes(
        self, genes: Iterable[str], plan: QueryPlan, required_genes: set[str] | None = None
    ) -> None:
        """Fetch the records of `genes`; from costly sources, only those of `required_genes`."""
        if not (new_genes := self._map_to_symbols(genes) - self._genes):
            return
        steps = plan.get_observation_steps("gene")
        # Without a use for its record, a gene is looked up only to replace its accession.
        needs_records = bool(steps) or "Gene" in plan.required_entities
        get_keys = cache(lambda is_complete: self._build_resolution_keys(new_genes, is_complete))
        self.store.add(
            await self.executor.execute_steps(
                plan.get_gene_resolution_steps(),
                lambda step: get_keys(needs_records or step.offer.is_nomenclature),
            )
        )
        qualify_shared_symbols(self.store)
        new_symbols = self._map_to_symbols(new_genes) - self._genes
        self._genes |= new_genes | new_symbols
        if steps:
            gene_keys = build_gene_keys(new_symbols, self.store)
            executor = self.executor
            if required_genes is not None:
                # A shared symbol may be qualified by now, so symbols are compared unqualified.
                symbols = pl.Series(list(self._map_to_symbols(required_genes)), dtype=pl.String)
                required = pl.select(strip_qualifiers(pl.lit(symbols))).to_series().implode()
                others = gene_keys.filter(~strip_qualifiers(pl.col("subject")).is_in(required))
                executor = executor.exclude_subjects(others["subject"])
            self.store.add(await executor.execute_steps(steps, lambda _: gene_keys))

    def _build_resolution_keys(self, genes: set[str], is_complete: bool) -> pl.DataFrame:
        """Return the keys of `genes`; unless `is_complete`, only those of unknown accessions."""
        if is_complete:
            return build_gene_keys(genes, self.store)
        undescribed = genes.difference(self.store.get_distinct_values("Gene", "id").to_list())
        keys = build_gene_keys(undescribed, self.store)
        return keys.filter(pl.col("key").str.contains(_ACCESSION_PATTERN))

    def _map_to_symbols(self, genes: Iterable[str]) -> set[str]:
        symbols = build_gene_symbol_map(self.store)
        return {symbols.get(gene, gene) for gene in genes}
