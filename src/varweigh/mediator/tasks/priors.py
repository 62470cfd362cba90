"""Priors for a set of genes: records are retrieved once, then evaluated in each context."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import polars as pl

from varweigh.errors import ConfigError, InputError, format_suggestion
from varweigh.mediator.blocking import build_mediator, run_blocking
from varweigh.mediator.configuration.config import ConfigLike, read_toml
from varweigh.mediator.core import Mediator
from varweigh.mediator.inputs.loading import Inputs
from varweigh.mediator.pipelines.retrieval import RetrievalResult
from varweigh.mediator.progress import Progress
from varweigh.mediator.retrieval.outcomes import IS_UNANSWERED
from varweigh.mediator.retrieval.planner import QueryPlan
from varweigh.schema.validation import validate_settings
from varweigh.scoring.context import Context
from varweigh.scoring.diagnostics import find_prior_warnings
from varweigh.scoring.likelihoods import Claim
from varweigh.scoring.priors import PriorEstimates, PriorModel, estimate_priors
from varweigh.scoring.profile import Profile

ModelLike = PriorModel | Mapping[str, Any] | str | Path | None
LIVE_SOURCES: dict[str, Any] = {"sources": {"mygene": {}, "intact": {}, "reactome": {}}}
"""The default configuration, since the default ranking sources have no gene pairs."""
_CLAIMS: tuple[str, ...] = get_args(Claim)


@dataclass(frozen=True)
class Priors:
    """Each frame starts with a `context` column."""

    table: pl.DataFrame
    """A row for each claim about two genes that some source reports."""
    units: pl.DataFrame
    """The evidence units of each claim. Their `log_ratio` adds up to its `score`."""
    reports: pl.DataFrame
    """Every report, with its provenance, its weight, and its evidence unit."""
    weights: pl.DataFrame
    """The factor of each tissue, species, condition and assay in the records."""
    model: PriorModel
    warnings: list[str]
    is_partial: bool


def build_contexts(
    tissue: str | Iterable[str] | None = None,
    species: str | None = "human",
    condition: str | None = None,
    assay: str | None = None,
    *,
    profile: str | Path | Iterable[str | Path] = (),
    hard: bool = False,
) -> dict[str, Context]:
    """Return a context per tissue and profile file, by name. `species="any"` ignores species."""
    tissues: list[str | None] = [tissue] if isinstance(tissue, str) else list(tissue or ())
    paths = [profile] if isinstance(profile, str | Path) else profile
    profiles = {str(path): Profile.parse(read_toml(Path(path)), str(path)) for path in paths}
    species = None if (species or "").lower() == "any" else species
    contexts = {}
    for label, context_profile in profiles.items() or [("", None)]:
        for name in tissues or [None]:
            context = Context(
                tissue=name,
                species=species,
                condition=condition,
                assay=assay,
                profile=context_profile,
                hard=hard,
            )
            context_name = ", ".join(context.specified_dimensions.values()) or "any"
            contexts[f"{context_name} ({label})" if len(profiles) > 1 else context_name] = context
    return contexts


async def gather_priors(
    mediator: Mediator,
    genes: Inputs,
    *,
    contexts: Mapping[str, Context] | None = None,
    model: ModelLike = None,
    claims: Iterable[str] = (),
    partners: bool = False,
    allow_files: bool = True,
    progress: Progress | None = None,
) -> Priors:
    """Estimate priors for the pairs within `genes`, in each of `contexts`.

    With `partners`, or a single gene, interactions with any other gene are included. `model` is a
    `PriorModel`, its dict or the path of its TOML file.
    """
    prior_model, requested_claims = _load_model(model, mediator), _validate_claims(claims)
    entities = {
        "PathwayMembership" if c == "shared_pathway" else "Interaction" for c in requested_claims
    }
    if QueryPlan(mediator.sources, entities).get_unavailable_entities() == entities:
        raise ConfigError(
            f"No source gives {' or '.join(sorted(entities))} records. Configure intact, string "
            'or reactome, or a file of kind "mitab" or "table".'
        )
    retrieval = await mediator.retrieve_graph(
        genes, entities, allow_files=allow_files, progress=progress
    )
    if retrieval.inputs.height or not retrieval.seeds:
        detail = (
            f"'{retrieval.inputs['input'][0]}' is not one"
            if retrieval.inputs.height
            else "give some"
        )
        raise InputError(f"Priors are for genes, by symbol or accession: {detail}.")
    graph, seeds = retrieval.graph, retrieval.seeds
    partners = partners or len(seeds) == 1
    # Identified entities have no context fields, and would dilute the match summary.
    evidence = replace(graph, records={e: graph[e] for e in entities})

    frames_by_field: dict[str, list[pl.DataFrame]] = {}
    warnings = [*retrieval.warnings, *_warn_about_unknown_genes(retrieval, entities)]
    for name, context in (contexts or build_contexts()).items():
        estimates = _filter_claims(
            estimate_priors(graph, seeds, context, prior_model, partners=partners), requested_claims
        )
        warnings += context.find_warnings(evidence) if estimates.reports.height else ()
        warnings += find_prior_warnings(estimates, prior_model, context, graph.sources)
        frames = {
            "table": _add_status(estimates.table, retrieval),
            "units": estimates.units,
            "reports": estimates.reports.drop("marks", "realigned"),
            "weights": context.summarize_matches(evidence),
        }
        for field, frame in frames.items():
            frames_by_field.setdefault(field, []).append(
                frame.select(pl.lit(name).alias("context"), pl.all())
            )
    return Priors(
        **{field: pl.concat(frames) for field, frames in frames_by_field.items()},
        model=prior_model,
        warnings=list(dict.fromkeys(warnings)),
        is_partial=retrieval.is_partial,
    )


def priors(genes: Inputs, *, config: ConfigLike = None, **options: Any) -> Priors:
    """Estimate priors. `options` go to `Mediator`, `gather_priors` and `build_contexts`."""
    default_config = None if options.get("example") else LIVE_SOURCES
    mediator = build_mediator(config or default_config, options)
    context_keys = options.keys() & {"tissue", "species", "condition", "assay", "profile", "hard"}
    if context_keys and "contexts" in options:
        raise ConfigError(f"Pass either contexts or {', '.join(sorted(context_keys))}, not both.")
    options.setdefault(
        "contexts", build_contexts(**{name: options.pop(name) for name in context_keys})
    )
    return run_blocking(gather_priors(mediator, genes, **options))


def _load_model(model: ModelLike, mediator: Mediator) -> PriorModel:
    if isinstance(model, str | Path):
        model = validate_settings(PriorModel, read_toml(Path(model)), f"In {model},")
    elif not isinstance(model, PriorModel):
        model = validate_settings(PriorModel, dict(model or {}), "In the prior model,")
    source_names = list(mediator.config.sources)
    for source, _ in model.list_calibrated_pairs():
        if source not in source_names:
            raise ConfigError(
                f"The prior model names an unknown source: '{source}'. "
                f"{format_suggestion(source, source_names)}"
            )
    return model


def _validate_claims(claims: Iterable[str]) -> list[str]:
    names = [claim.lower() for claim in ([claims] if isinstance(claims, str) else claims)]
    for claim in set(names) - set(_CLAIMS):
        raise ConfigError(f"There is no claim '{claim}'. {format_suggestion(claim, _CLAIMS)}")
    return names or list(_CLAIMS)


def _filter_claims(estimates: PriorEstimates, claims: list[str]) -> PriorEstimates:
    frames = (estimates.table, estimates.units, estimates.reports)
    return PriorEstimates(*(frame.filter(pl.col("claim").is_in(claims)) for frame in frames))


def _add_status(table: pl.DataFrame, retrieval: RetrievalResult) -> pl.DataFrame:
    def has_unanswered_lookup(entity: str) -> pl.Expr:
        genes = retrieval.graph.get_lookups(entity).filter(IS_UNANSWERED)["subject"].implode()
        return pl.col("gene").is_in(genes) | pl.col("partner").is_in(genes)

    by_pathway = pl.when(claim="shared_pathway").then(has_unanswered_lookup("PathwayMembership"))
    partial = pl.when(by_pathway.otherwise(has_unanswered_lookup("Interaction"))).then(
        pl.lit("partial")
    )
    return table.with_columns(status=partial.otherwise(pl.lit("complete")))


def _warn_about_unknown_genes(retrieval: RetrievalResult, entities: set[str]) -> list[str]:
    graph = retrieval.graph
    covered_genes = {gene for entity in entities for gene in graph[entity]["gene"].unique()}
    covered_genes |= {
        *graph["Interaction"]["partner"],
        *graph.lookups.filter(IS_UNANSWERED)["subject"],
    }
    if not (unknown_genes := [gene for gene in retrieval.seeds if gene not in covered_genes]):
        return []
    suffix = f" and {len(unknown_genes) - 10:,} more" if unknown_genes[10:] else ""
    return [
        f"No source has a record of {', '.join(unknown_genes[:10])}{suffix}. Check the spelling, "
        "and whether your files name genes by symbol or by accession."
    ]
