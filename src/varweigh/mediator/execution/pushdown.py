"""Filter push-down: costly sources are not queried for alleles that `where` is certain to reject.

A condition rejects an allele early only if it is false for every value that the allele's row can
still take, so the rows that pass are the same as without push-down.
"""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

import polars as pl

from varweigh.genomics import inheritance
from varweigh.mediator.ranking.ranker import Ranker
from varweigh.mediator.ranking.table import get_filter_columns, parse_filter
from varweigh.mediator.resolution.rows import IS_CANDIDATE
from varweigh.mediator.retrieval.executor import RequestExecutor
from varweigh.mediator.retrieval.graph_builder import GraphBuilder
from varweigh.mediator.retrieval.outcomes import IS_UNANSWERED
from varweigh.mediator.retrieval.planner import PlanStep, QueryPlan
from varweigh.mediator.retrieval.record_store import RecordStore
from varweigh.mediator.study.family.calls import Family
from varweigh.schema.entities import FAMILY_ENTITIES
from varweigh.schema.frequency_model import estimate_allele_number
from varweigh.schema.gene_ids import strip_qualifiers
from varweigh.schema.graph import Graph
from varweigh.schema.identifiers import parse_allele_id
from varweigh.schema.text_columns import decode_text
lazy from varweigh.mediator.study.family.segregation import Segregation, add_family_columns

_ENTRY_COLUMNS = ("filter", "neg_log_p", "beta", "se", "z", "study_frequency")
_MODEL_COLUMNS = ("inheritance", "inheritance_possible")
_COLUMNS_BY_ENTITY = {
    "Consequence": {"consequence", "gene", "transcript", "protein_change", "hgvs_c", "exon"},
    "Frequency": {"frequency", "frequency_filter", "max_frequency", "max_frequency_population"},
}
_MAX_FREQUENCY_LIMIT = re.compile(r"\s*max_frequency\s*<=?\s*[\d.eE+-]+\s*")
_MIN_ALLELE_NUMBER = 2_000
_RELEASE_FACTOR = 5
"""A generous bound on the ratio of a large sample's frequency between two releases of one study."""
_MAX_GENE_BASES = 2_500_000
_STAGES: tuple[Callable[[PlanStep], bool], ...] = (
    lambda step: not step.source.has_request_cost,
    lambda step: not step.source.has_request_cost or step.offer.estimate_bytes is not None,
    lambda step: True,
)
"""The steps that have run after each stage: local files, then remote files, then services."""


def enable_pushdown(
    executor: RequestExecutor, ranker: Ranker, entries: pl.DataFrame, family: Family | None
) -> RequestExecutor:
    """Return `executor` with the `input_rows` that push-down needs, if it applies to the run."""
    sources = executor.source_set.sources.values()
    # A rejected allele's score still matters as a member of a signal, and its records as a proxy.
    has_dependent_rows = entries["posterior_method"].count() or ranker.entities & {
        "Linkage",
        *FAMILY_ENTITIES,
    }
    has_costly_source = any(source.has_request_cost for source in sources)
    if has_dependent_rows or not (ranker.options.where and has_costly_source):
        return executor
    variant = pl.col("variant")
    rows = entries.filter(IS_CANDIDATE).select(
        variant, *parse_allele_id(variant), *_ENTRY_COLUMNS, p_value=10.0 ** -pl.col("neg_log_p")
    )
    if family:
        rows = add_family_columns(rows, family)
        if get_filter_columns(ranker.options.where) & set(_MODEL_COLUMNS):
            rows = _add_inheritance(rows, family, ranker.options.where)
    return replace(executor, input_rows=rows)


def _add_inheritance(rows: pl.DataFrame, family: Family, conditions: Sequence[str]) -> pl.DataFrame:
    """Add the `_MODEL_COLUMNS`, with a row for each way in which an allele may yet be paired.

    They are null for an allele that may be the partner of one that passes, as it needs a score.
    """
    schema = dict.fromkeys(("variant", "gene", "consequence"), pl.String) | {"score": pl.Float64}
    models = Segregation(family, pl.DataFrame(schema=schema)).build_columns().drop("partners")
    can_pair = inheritance.fit_compound_candidates(family.matrix) != inheritance.NO
    paired_models = [
        models.filter(can_pair).with_columns(pl.concat_list(name, pl.lit("compound_het")))
        for name in _MODEL_COLUMNS
    ]
    rows = rows.join(pl.concat([models, *paired_models]), on="variant", how="left")
    pairable = rows.filter(pl.col("variant").is_in(models["variant"].filter(can_pair).implode()))
    pairable = pairable.select("variant", "chrom", "pos").sort("pos")
    passing = pairable.filter(~pl.col("variant").is_in(_find_rejected(rows, conditions).implode()))
    partners = pairable.join_asof(
        passing,
        on="pos",
        by="chrom",
        strategy="nearest",
        tolerance=_MAX_GENE_BASES,
        check_sortedness=False,
    ).drop_nulls("variant_right")
    is_partner = pl.col("variant").is_in(partners["variant"].implode())
    return rows.with_columns(pl.when(~is_partner).then(pl.col(_MODEL_COLUMNS)).name.keep())


async def push_down_filters(
    executor: RequestExecutor,
    plan: QueryPlan,
    conditions: Sequence[str],
    alleles: pl.DataFrame,
    store: RecordStore,
) -> tuple[RequestExecutor, RecordStore]:
    """Fetch the records that `conditions` read, cheapest first, and exclude rejected alleles.

    Returns the executor with its `excluded_subjects`, and `store` with the fetched records.
    """
    if executor.input_rows is None:
        return executor, store
    rows = executor.input_rows.filter(pl.col("variant").is_in(alleles["id"].implode()))
    executor = executor.exclude_subjects(_find_rejected(rows, conditions))
    columns = get_filter_columns(conditions)
    steps = plan.get_observation_steps("allele") + plan.get_observation_steps("rsid")
    entities = {entity for entity, names in _COLUMNS_BY_ENTITY.items() if names & columns}
    completed_steps: list[PlanStep] = []
    for is_in_stage in _STAGES:
        stage_steps = [
            step
            for step in steps
            if step.entities & entities and is_in_stage(step) and _is_direct(step)
        ]
        if stage_steps == completed_steps:
            continue
        new_steps = [step for step in stage_steps if step not in completed_steps]
        builder = GraphBuilder(executor, plan, store)
        await builder.fetch_alleles(alleles, plan.restrict(new_steps))
        store, completed_steps = builder.store, stage_steps
        # The final pass queries these keys again, or records that it skips them.
        store.lookups = [lookups.filter(~IS_UNANSWERED) for lookups in store.lookups]
        pending = {entity for step in steps if step not in stage_steps for entity in step.entities}
        graph = await _build_graph(executor, plan, alleles, store, "gene" in columns)
        rejected = _reject_by_records(rows, graph, conditions, entities, pending, plan)
        executor = executor.exclude_subjects(rejected)
    return executor, store


def _is_direct(step: PlanStep) -> bool:
    """Return whether `step` needs no other step's records, so that it can run early."""
    return step.offer.takes == "allele" and not step.offer.needs


async def _build_graph(
    executor: RequestExecutor,
    plan: QueryPlan,
    alleles: pl.DataFrame,
    store: RecordStore,
    needs_symbols: bool,
) -> Graph:
    """Merge the records in `store`. Local sources supply gene symbols if `needs_symbols`."""
    sources = {
        name: source
        for name, source in plan.sources.items()
        if needs_symbols and not source.has_request_cost
    }
    builder = GraphBuilder(executor, QueryPlan(sources, ["Gene"]), store)
    await builder.fetch_for_ranking(alleles, frozenset(), frozenset())
    return builder.merge_graph()


def _reject_by_records(
    rows: pl.DataFrame,
    graph: Graph,
    conditions: Sequence[str],
    entities: set[str],
    pending_entities: Collection[str],
    plan: QueryPlan,
) -> pl.Series:
    """Return the alleles that fail, by the columns that no pending entity can change."""
    if "Consequence" in entities.difference(pending_entities):
        # Any of an allele's consequences may become the displayed one.
        is_genic = pl.col("term") != "intergenic_variant"
        consequences = graph["Consequence"].select(
            *("variant", "transcript", "protein_change", "hgvs_c", "exon"),
            consequence="term",
            gene=pl.when(is_genic).then(strip_qualifiers(pl.col("gene"))),
        )
        if any(step.source.has_request_cost for step in plan.get_gene_resolution_steps()):
            consequences = consequences.drop("gene")  # a service may yet rename it
        rows = rows.join(consequences, on="variant", how="left")
    if "Frequency" in entities.difference(pending_entities):
        rows = rows.join(decode_text(graph.frequency_summary), on="variant", how="left")
    limits = filter(_MAX_FREQUENCY_LIMIT.fullmatch, conditions)
    floors = _compute_max_frequency_floors(graph["Frequency"])
    return pl.concat([_find_rejected(rows, conditions), _find_rejected(floors, limits)])


def _compute_max_frequency_floors(records: pl.DataFrame) -> pl.DataFrame:
    """Return `variant max_frequency` with a value that further records do not undercut.

    A passing record of a large continental sample yields only to a higher one, or to its own copy
    from another release, for which the value is divided by `_RELEASE_FACTOR`.
    """
    selected = records.drop_nulls("max_frequency")
    return selected.filter(
        estimate_allele_number(selected) >= _MIN_ALLELE_NUMBER,
        pl.col("filter").is_null(),
        pl.col("population").str.to_uppercase() != "ALL",
    ).select("variant", pl.col("max_frequency") / _RELEASE_FACTOR)


def _find_rejected(rows: pl.DataFrame, conditions: Iterable[str]) -> pl.Series:
    """Return the alleles all of whose `rows` fail a condition. Unknown values fail none."""
    failures = [
        ~parse_filter(condition).fill_null(True)
        & pl.all_horizontal(pl.lit(True), *(pl.col(name).is_not_null() for name in columns))
        for condition in conditions
        if (columns := get_filter_columns([condition])) <= set(rows.columns)
    ]
    rows = rows.with_columns(fails=pl.any_horizontal(pl.lit(False), *failures))
    return rows.group_by("variant").agg(pl.col("fails").all()).filter("fails")["variant"]
