"""Path queries: retrieve the steps' entities, traverse the graph, and rank the end nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from varweigh.errors import ConfigError, InputError, RuleError, format_suggestion
from varweigh.formats.outputs import notebook
from varweigh.mediator.blocking import build_mediator, run_blocking
from varweigh.mediator.configuration.config import ConfigLike
from varweigh.mediator.core import Mediator
from varweigh.mediator.pipelines.retrieval import RetrievalResult
from varweigh.mediator.progress import Progress
from varweigh.mediator.retrieval.planner import QueryPlan
from varweigh.mediator.tasks.record_labels import build_record_labels
from varweigh.rules.path_query import Step, list_successors, parse_path
from varweigh.schema.entity_registry import EntityRegistry, get_reference_fields
from varweigh.schema.graph import Graph
from varweigh.scoring.path_traversal import PathTraversal

MAX_PATHS = 20
_START_ENTITIES = ("Variant", "Gene")
_HOP_ENTITIES = ("Linkage", "Interaction")


@dataclass(frozen=True)
class QueryResult:
    table: pl.DataFrame
    """`rank entity answer detail reliability error exact sources paths node`, best first."""
    graph: Graph
    """Contains the complete record of each answer, identified by `node`."""
    notices: list[str]
    warnings: list[str]
    is_partial: bool
    """Whether a lookup failed, so answers may be missing and reliabilities too low."""

    def _repr_html_(self) -> str:
        return notebook.render_block(
            notebook.render_notes([*self.notices, *(f"Warning: {w}" for w in self.warnings)]),
            notebook.render_frame("Answers", self.table.drop("node"))
            or notebook.render_notes(["No answers."]),
        )


async def answer_query(
    mediator: Mediator,
    text: str,
    *,
    ld: float | None = None,
    population: str = "EUR",
    paths: int = 3,
    allow_files: bool = True,
    progress: Progress | None = None,
) -> QueryResult:
    """Run the path query `text`, and return each answer with at most `paths` paths.

    `ld` is the minimum r2 to fetch for steps that set none. If `allow_files` is False, no part of
    `text` is read as a file path.
    """
    if not 1 <= paths <= MAX_PATHS:
        raise ConfigError(f"paths must be between 1 and {MAX_PATHS}, got {paths}.")
    if ld is not None and not 0 <= ld <= 1:
        raise ConfigError(f"ld must be an r2 between 0 and 1, got {ld}.")
    parsed = parse_path(text, mediator.catalogue)
    steps, entities = parsed.steps, _get_required_entities(parsed.steps, mediator)
    bounds = [s.min_r2 for s in steps if s.entity == "Linkage" or s.entity is None]
    min_r2 = min((b if b is not None else 0.8 if ld is None else ld for b in bounds), default=0.8)
    retrieval = await mediator.retrieve_graph(
        parsed.inputs,
        entities,
        _count_retrieval_rounds(steps, mediator.catalogue),
        population=population,
        min_r2=min_r2,
        allow_files=allow_files,
        progress=progress,
    )
    unresolved_inputs = retrieval.inputs.filter(pl.col("variant").is_null())
    warnings = [
        f"{name}: {reason}" for name, reason in unresolved_inputs["input", "reason"].head(20).rows()
    ]
    if unresolved_inputs.height > len(warnings):
        warnings.append(f"{unresolved_inputs.height - len(warnings):,} more inputs gave no allele.")
    start_ids = {name for entity in _START_ENTITIES for name in retrieval.graph[entity]["id"]}
    unknown_genes = [gene for gene in retrieval.seeds if gene not in start_ids]
    if unknown_genes and "Variant" not in entities and not retrieval.is_partial:
        warnings.append(f"No source knows a gene named {', '.join(unknown_genes[:20])}.")
    if len(unknown_genes) == len(retrieval.seeds) and not retrieval.is_partial:
        raise InputError(
            "\n  ".join(["No input of the query resolved to an allele or a gene.", *warnings])
        )
    _check_sources(steps, retrieval.graph, mediator)
    traversal, notices = _traverse_steps(retrieval, steps, paths)
    if None in bounds and "Linkage" in retrieval.graph.records:
        notices.append(f"LD proxies are those with r2 >= {min_r2:g} in {population}.")
    table = _build_answer_table(retrieval.graph, traversal)
    warnings += retrieval.warnings
    return QueryResult(table, retrieval.graph, notices, warnings, retrieval.is_partial)


def query(text: str, *, config: ConfigLike = None, **options: Any) -> QueryResult:
    """Run the path query `text`. `options` are keywords of `Mediator` or `answer_query`.

    >>> path = "rs874100 -> Consequence with term = missense_variant -> Gene"
    >>> query(path, example=True).table["answer"].to_list()
    ['SCARF2']
    """
    return run_blocking(answer_query(build_mediator(config, options), text, **options))


def _get_required_entities(steps: Sequence[Step], mediator: Mediator) -> set[str]:
    """Return the entities to retrieve. Raise `ConfigError` if a step's entity has no source."""
    catalogue, sources = mediator.catalogue, mediator.sources
    observations = {entity for entity in catalogue if catalogue.get_subject_field(entity)}
    step_entities = {step.entity for step in steps if step.entity}
    for entity in sorted(
        QueryPlan(sources, step_entities & observations).get_unavailable_entities() & step_entities
    ):
        raise ConfigError(
            f"No source gives {entity}. Add one with --config; see `varweigh sources`."
        )
    if any(
        entity == "Variant" or catalogue.get_subject_field(entity) == "variant"
        for entity in step_entities
    ):
        step_entities.add("Variant")
    return step_entities | observations if any(step.depth for step in steps) else step_entities


def _check_sources(steps: Sequence[Step], graph: Graph, mediator: Mediator) -> None:
    """Validate the steps' source names against `graph`, whose records may add upstream names."""
    available_names = {
        *mediator.sources,
        *(metadata.upstream for metadata in graph.sources.values()),
    }
    available_names |= {
        name for records in graph.records.values() for name in records["upstream"].unique()
    }
    names = _to_lowercase([name for name in available_names if name])
    for name in (name for step in steps for name in step.sources if name.lower() not in names):
        raise RuleError(
            f"No source in use is, or holds data from, '{name}'. {format_suggestion(name, names)}"
        )


def _count_retrieval_rounds(steps: Sequence[Step], catalogue: EntityRegistry) -> int:
    """Return the number of retrieval rounds: one, plus one per hop to a proxy or partner."""
    retrieval_steps = [
        s for s in steps if s.entity is None or catalogue.get_subject_field(s.entity)
    ]
    rounds = [
        (s.depth + 1) // 2 if s.entity is None else s.entity in _HOP_ENTITIES
        for s in retrieval_steps
    ]
    return max(
        1,
        sum(rounds)
        + (bool(retrieval_steps) and retrieval_steps[-1].entity not in (None, *_HOP_ENTITIES)),
    )


def _traverse_steps(
    retrieval: RetrievalResult, steps: Sequence[Step], paths: int
) -> tuple[PathTraversal, list[str]]:
    graph = retrieval.graph
    is_seed = pl.col("id").is_in(retrieval.seeds)
    seeds = {entity: graph[entity].filter(is_seed)["node"] for entity in _START_ENTITIES}
    _check_start(
        steps[0], [entity for entity, nodes in seeds.items() if len(nodes)], graph.catalogue
    )
    traversal, notices, previous_entity = (
        PathTraversal(graph, pl.concat(seeds.values()), paths),
        [],
        None,
    )
    for step in steps:
        matching_nodes, node_count = _find_matching_nodes(graph, step), len(traversal.nodes)
        if step.entity is None:
            traversal.expand(step.depth, matching_nodes)
        elif previous_entity is None and (step is not steps[0] or step.entity in _START_ENTITIES):
            traversal.filter_nodes(matching_nodes)
        elif previous_entity and _is_back_reference(previous_entity, step.entity, graph.catalogue):
            traversal.advance_to_subjects(previous_entity, matching_nodes)
        else:
            traversal.advance(matching_nodes)
        if node_count and traversal.nodes.is_empty():
            notices.append(f"No record fits the step '{step.text}'.")
        previous_entity = step.entity
    return traversal, notices


def _check_start(step: Step, starts: list[str], catalogue: EntityRegistry) -> None:
    allowed = [name for start in starts for name in (start, *list_successors(start, catalogue))]
    # A gene also represents its alleles, even if it has none.
    is_allele_step = step.entity in ("Variant", *list_successors("Variant", catalogue))
    if starts and step.entity and not (step.entity in allowed or is_allele_step):
        raise RuleError(
            f"A {starts[0].lower()} does not lead straight to {step.entity}. Name the steps "
            f"between, as in -> Consequence -> Gene, or expand, as in -> *4 -> {step.entity}."
        )


def _is_back_reference(observation: str, entity: str, catalogue: EntityRegistry) -> bool:
    """Return whether the subject of `observation` is its only reference to `entity`."""
    fields = [
        f for f, target in get_reference_fields(catalogue[observation]).items() if target == entity
    ]
    return fields == [catalogue.get_subject_field(observation)]


def _find_matching_nodes(graph: Graph, step: Step) -> pl.Series:
    """Return the nodes that satisfy the condition and the source filter of `step`."""
    nodes = [pl.Series(dtype=pl.Int64)]
    for entity in [step.entity] if step.entity else graph.records:
        records = graph.get_current_records(entity)
        if step.condition is not None:
            records = records.filter(step.condition)
        # In an expansion, the source filter does not apply to identified entities.
        if step.sources and (step.entity or graph.catalogue.get_subject_field(entity)):
            names = pl.concat_list(pl.col("reporters").str.split(","), "upstream")
            matches_source = names.list.eval(
                pl.element().str.to_lowercase().is_in(_to_lowercase(step.sources))
            )
            records = records.filter(matches_source.list.any())
        nodes.append(records["node"])
    return pl.concat(nodes)


def _to_lowercase(names: Sequence[str]) -> list[str]:
    return [name.lower() for name in names]


def _build_answer_table(graph: Graph, traversal: PathTraversal) -> pl.DataFrame:
    answers = traversal.compute_answers()
    path_nodes = (
        answers.select("node", path_node="trails").explode("path_node").with_row_index("path")
    )
    path_nodes = path_nodes.explode("path_node")
    labels = build_record_labels(graph, path_nodes["path_node"])
    path_nodes = path_nodes.join(
        labels.select("label", path_node="node"), on="path_node", maintain_order="left"
    )
    path_texts = path_nodes.group_by("node", "path", maintain_order=True).agg(
        pl.col("label").str.join(" -> ")
    )
    paths_by_answer = path_texts.group_by("node").agg(
        paths=pl.col("label").unique(maintain_order=True)
    )
    return (
        answers.join(labels, on="node")
        .join(paths_by_answer, on="node")
        .with_columns(reliability=pl.col("value").round_sig_figs(12))
        .sort(-pl.col("reliability"), "entity", "answer", "detail", "sources")
        .select(
            pl.int_range(1, pl.len() + 1).alias("rank"),
            *("entity", "answer", "detail", "reliability", "error", "exact", "sources", "paths"),
            "node",
        )
    )
