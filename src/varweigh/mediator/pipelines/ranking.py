"""The stages of a ranking: select the alleles, score them, and add the study's evidence."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from varweigh._version import __version__
from varweigh.mediator.candidates import loci
from varweigh.mediator.candidates.colocalization import add_colocalizations
from varweigh.mediator.candidates.regulators import add_regulatory_variants
from varweigh.mediator.execution.local import LocalExecutor
from varweigh.mediator.execution.partitions import (
    PartitionExecutor,
    PartitionResult,
    build_query_plan,
    check_allele_limit,
    check_graph_limit,
    concat_annotations,
    rank_alleles,
)
from varweigh.mediator.execution.pushdown import enable_pushdown
from varweigh.mediator.inputs.loading import (
    LoadedInputs,
)
from varweigh.mediator.ranking.ranker import Ranker
from varweigh.mediator.resolution.sorted_entries import SortedEntries
from varweigh.mediator.results.result import Result
from varweigh.mediator.retrieval.executor import RequestExecutor
from varweigh.mediator.retrieval.outcomes import (
    count_outcomes,
    format_coverage_warnings,
    require_conclusive_lookup,
)
from varweigh.mediator.retrieval.record_store import RecordStore
from varweigh.mediator.retrieval.unmatched_genes import find_unmatched_gene_warnings
from varweigh.mediator.study.association.posteriors import list_posterior_notices
from varweigh.mediator.study.family.calls import Family
from varweigh.mediator.study.family.loading import load_family
from varweigh.mediator.study.rare_disease.diseases import (
    DiseaseEvidence,
    fetch_disease_links,
    match_patient,
)
from varweigh.mediator.study.rare_disease.patient_options import should_rank_candidates
from varweigh.mediator.study.rare_disease.phenotype_terms import PatientTerms, load_patient_terms
from varweigh.schema.entities import FAMILY_ENTITIES
from varweigh.schema.results import RunMetadata
lazy from varweigh.mediator.execution.signal_graph import fetch_signal_graph
lazy from varweigh.mediator.study.rare_disease.panel import Panel, resolve_panel


@dataclass(frozen=True)
class _Selection:
    """What the later stages need of the resolved inputs."""

    entries: SortedEntries
    store: RecordStore
    family: Family | None
    executor: RequestExecutor
    """The executor for the alleles' evidence, with filter push-down."""
    notices: list[str]
    warnings: list[str]
    is_refused: bool


@dataclass(frozen=True)
class RankingPipeline:
    inputs: LoadedInputs
    executor: RequestExecutor
    partition_executor: PartitionExecutor
    read_options: Mapping[str, Any]
    """The options with which `inputs` were parsed."""
    keep: bool
    require_graph: bool
    explain: Sequence[str]
    max_alleles: int | None

    async def run(self, ranker: Ranker) -> Result:
        inputs = self.inputs
        patient, term_warnings = load_patient_terms(inputs.source_set, ranker.options.hpo)
        ranker, panel = await self._resolve_panel(ranker)
        selection = await self._select_alleles(ranker)
        rules_read_family = bool(selection.family and ranker.entities & FAMILY_ENTITIES)
        if require_graph := self.require_graph or rules_read_family:
            check_graph_limit(selection.entries.allele_count)
        partitions, evidence = await rank_alleles(
            selection.executor,
            ranker,
            selection.entries,
            selection.store,
            self.keep or require_graph,
            self.partition_executor,
        )
        diseases, gene_warnings = await self._match_genes(ranker, partitions, patient, panel)
        warnings = [*selection.warnings, *term_warnings, *gene_warnings]
        result = Result(
            _build_run_metadata(inputs, ranker, replace(selection, warnings=warnings), partitions),
            ranker,
            selection.entries,
            partitions,
            evidence,
            vcf=inputs.vcf,
            is_input_rejected=selection.is_refused,
            family=selection.family,
            diseases=diseases,
        )
        if rules_read_family:
            return result.rescore(max_rows=ranker.max_rows)
        return result if evidence else await self._fetch_evidence(result, selection.store)

    async def _resolve_panel(self, ranker: Ranker) -> tuple[Ranker, Panel | None]:
        if not ranker.options.panel_genes:
            return ranker, None
        panel = await resolve_panel(self.executor, ranker.options.panel_genes)
        options = ranker.options.model_copy(update={"panel_genes": panel.genes})
        return Ranker(options, ranker.catalogue, ranker.max_rows), panel

    async def _select_alleles(self, ranker: Ranker) -> _Selection:
        inputs, executor = self.inputs, self.executor
        plan = build_query_plan(executor, ranker)
        resolved = await loci.select_candidates(inputs, executor, plan, ranker.options)
        resolved = await add_colocalizations(resolved, inputs, executor, plan, self.read_options)
        resolved = await add_regulatory_variants(resolved, inputs, executor)
        input_calls = inputs.release_rows()
        entries = SortedEntries.from_frame(resolved.entries)
        check_allele_limit(self.max_alleles, entries.allele_count)
        family, family_warnings = load_family(
            input_calls, resolved.entries, inputs.source_set.assembly
        )
        return _Selection(
            entries,
            resolved.store,
            family,
            enable_pushdown(executor, ranker, resolved.entries, family),
            list_posterior_notices(resolved.entries) if entries.has_signals else [],
            [*resolved.warnings, *family_warnings],
            resolved.is_refused,
        )

    async def _match_genes(
        self,
        ranker: Ranker,
        partitions: Sequence[PartitionResult],
        patient: PatientTerms | None,
        panel: Panel | None,
    ) -> tuple[DiseaseEvidence | None, list[str]]:
        """Return the diseases of the alleles' genes, and the warnings about unmatched genes."""
        warnings = await find_unmatched_gene_warnings(
            self.executor,
            build_query_plan(self.executor, ranker),
            (partition.outcome_counts for partition in partitions),
        )
        if panel:
            warnings += panel.list_warnings(_list_genes(partitions))
        if not should_rank_candidates(ranker.options):
            return None, warnings
        links, link_graph = await fetch_disease_links(self.executor, _list_genes(partitions))
        warnings += format_coverage_warnings(count_outcomes(link_graph.lookups))
        return replace(match_patient(links, patient), link_graph=link_graph), warnings

    async def _fetch_evidence(self, result: Result, store: RecordStore) -> Result:
        """Fetch again the records that the gene rules and `explain` need of a partitioned run."""
        ranker = result.ranker
        if ranker.gene_rules:
            graph = await fetch_signal_graph(self.executor, ranker, result.entries, store)
            result = replace(result, signal_graph=graph)
        if not self.explain:
            return result
        alleles = result.find_alleles(self.explain).drop_nulls()
        entries = result.sorted_entries.filter(pl.col("variant").is_in(alleles.implode()))
        _, evidence = await rank_alleles(
            self.executor, ranker, SortedEntries.from_frame(entries), store, True, LocalExecutor()
        )
        return replace(result, evidence_by_allele=dict.fromkeys(alleles, evidence))


def _list_genes(partitions: Sequence[PartitionResult]) -> pl.Series:
    genes = concat_annotations(partitions).collect(["gene"])["gene"].unique().cast(pl.String)
    other_genes = (partition.other_genes["gene"] for partition in partitions)
    return pl.concat([genes, *other_genes]).drop_nulls().unique()


def _build_run_metadata(
    loaded_inputs: LoadedInputs,
    ranker: Ranker,
    selection: _Selection,
    partitions: Sequence[PartitionResult],
) -> RunMetadata:
    resolution_lookups = selection.store.get_lookups().filter(pl.col("subject").is_null())
    outcome_counts = pl.concat(
        [
            count_outcomes(resolution_lookups),
            *(partition.outcome_counts for partition in partitions),
        ]
    )
    require_conclusive_lookup(outcome_counts)
    return RunMetadata(
        varweigh=__version__,
        assembly=loaded_inputs.source_set.assembly,
        configuration=json.dumps(loaded_inputs.source_set.describe_configuration(), default=str),
        entities=sorted(ranker.entities | {"Frequency"}),
        notices=[
            *loaded_inputs.notices,
            *selection.notices,
            *_list_unused_entity_notices(ranker),
        ],
        warnings=[
            *loaded_inputs.source_set.load_errors,
            *selection.warnings,
            *format_coverage_warnings(outcome_counts),
        ],
    )


def _list_unused_entity_notices(ranker: Ranker) -> list[str]:
    """Return a notice for each user-declared entity that no rule reads."""
    unused_entities = ranker.catalogue.declared.keys() - ranker.entities
    return [
        f"No rule reads {name}, so it adds no points. See --rules."
        for name in sorted(unused_entities)
    ]
