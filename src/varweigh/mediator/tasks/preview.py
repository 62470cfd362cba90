"""Estimate the requests and the time of a ranking, without sending any request."""

from typing import Any

import polars as pl

from varweigh.mediator.core import Mediator
from varweigh.mediator.inputs.loading import Inputs, LoadedInputs
from varweigh.mediator.options import build_options
from varweigh.mediator.pipelines.default_rules import apply_default_rules
from varweigh.mediator.ranking.ranker import Ranker
from varweigh.mediator.retrieval.planner import DESCRIPTIVE_ENTITIES, PlanStep, QueryPlan
from varweigh.schema.flags import format_call_filter

_COLUMNS = pl.Schema(
    dict.fromkeys(("source", "address", "sends", "for"), pl.String)
    | {"keys": pl.Int64, "requests": pl.Int64, "seconds": pl.Float64, "note": pl.String}
    | {"bytes": pl.Int64}
)
_LOCAL_ADDRESS = "this machine"
_UNCOUNTED_NOTE = "and every allele found in the regions"
_KEY_LABELS = {
    "rsid": "rsIDs",
    "hgvs": "HGVS names",
    "region": "regions",
    "allele": "alleles",
    "gene": "genes",
}


def preview_requests(
    mediator: Mediator, inputs: Inputs, columns: Any = None, **options: Any
) -> tuple[pl.DataFrame, list[str]]:
    """Return a table with a row for each plan step, and notices about the whole plan."""
    ranker = Ranker(build_options(mediator.catalogue, **options), mediator.catalogue)
    loaded_inputs = mediator.load_inputs(inputs, ranker.options, columns=columns)
    ranker = apply_default_rules(ranker, options, loaded_inputs)
    required_entities = ranker.entities | ({"Linkage"} if ranker.options.clump else set())
    plan = QueryPlan(
        loaded_inputs.source_set.sources, required_entities, optional_entities=["Frequency"]
    )
    input_rows = loaded_inputs.build_rows()
    if not ranker.options.keep_filtered:
        input_rows = input_rows.filter(format_call_filter(with_value=False).is_null())
    rows = [
        _build_preview_row(step, key_count, note, loaded_inputs, plan)
        for step, key_count, note in _estimate_key_counts(plan, input_rows)
    ]
    notices = list(loaded_inputs.notices)
    if ranker.options.where and any(row["requests"] for row in rows):
        notices.append(
            "The counts are upper limits: alleles that --where excludes early are not sent."
        )
    if missing_entities := sorted(plan.get_unavailable_entities() - DESCRIPTIVE_ENTITIES):
        notices.append(f"No source in use gives {', '.join(missing_entities)}.")
    if any(_UNCOUNTED_NOTE in (r["note"] or "") and r["address"] != _LOCAL_ADDRESS for r in rows):
        notices.append(
            "The alleles of regions and genes are not counted here. A kilobase can hold hundreds, "
            "so a gene can take many minutes; `rank` prints an estimate after listing them."
        )
    return _count_shared_reads_once(pl.DataFrame(rows, schema=_COLUMNS)), notices


def _count_shared_reads_once(steps: pl.DataFrame) -> pl.DataFrame:
    """Charge the reads of a remote file to its first step. Without one, drop `bytes`."""
    if not steps["bytes"].count():
        return steps.drop("bytes")
    is_repeat = pl.col("bytes").is_not_null() & ~pl.struct("source", "sends").is_first_distinct()
    costs = pl.col("requests", "seconds", "bytes")
    steps = steps.with_columns(pl.when(~is_repeat).then(costs).otherwise(costs * 0))
    return steps.select(pl.exclude("note"), "note")


def _estimate_key_counts(
    plan: QueryPlan, rows: pl.DataFrame
) -> list[tuple[PlanStep, int, str | None]]:
    """Return each step with its estimated key count for the input `rows`, and a note."""
    kind_counts = dict(rows["kind"].value_counts().rows())
    gene_count = kind_counts.get("gene", 0)
    region_count = kind_counts.get("region", 0) + kind_counts.get("position", 0) + gene_count
    name_counts = {
        "rsid": rows.filter(kind="rsid")["rsid"].n_unique(),
        "hgvs": kind_counts.get("hgvs", 0),
    }
    allele_count = sum(name_counts.values()) + sum(
        kind_counts.get(kind, 0) for kind in ("allele", "pair", "edit", "position")
    )
    resolution_counts = [
        (resolver_step, name_counts["rsid"])
        for resolver_step in plan.get_resolution_steps("rsid") + plan.get_prefetch_steps("rsid")
    ]
    resolution_counts += [
        (resolver_step, name_counts["hgvs"]) for resolver_step in plan.get_resolution_steps("hgvs")
    ]
    resolution_counts += [
        (resolver_step, region_count) for resolver_step in plan.get_resolution_steps("region")
    ]
    resolution_counts += [
        (resolver_step, gene_count) for resolver_step in plan.get_gene_resolution_steps()
    ]
    steps: list[tuple[PlanStep, int, str | None]] = [
        (resolver_step, key_count, None)
        for resolver_step, key_count in resolution_counts
        if key_count
    ]
    note = _UNCOUNTED_NOTE if region_count else None
    for step in plan.get_observation_steps("allele") + plan.get_observation_steps("rsid"):
        requested_entities = step.observations or step.entities
        prefetched_count = sum(
            key_count
            for resolver_step, key_count in resolution_counts
            if resolver_step.source is step.source
            and resolver_step.source.has_request_cost
            and resolver_step.offer.takes in name_counts
            and requested_entities <= resolver_step.entities
        )
        if allele_count > prefetched_count or region_count:
            steps.append((step, allele_count - prefetched_count, note))
    return steps + [
        (step, max(allele_count, gene_count), "about one gene for each allele")
        for step in plan.get_observation_steps("gene")
    ]


def _build_preview_row(
    step: PlanStep, key_count: int, note: str | None, loaded_inputs: LoadedInputs, plan: QueryPlan
) -> dict[str, Any]:
    offer, source = step.offer, step.source
    request_count, seconds = offer.estimate_cost(key_count) if offer.estimate_cost else (None, None)
    note = "; ".join(filter(None, (note, offer.cost_note))) or None
    if not loaded_inputs.consent_policy.allows(source):
        note, request_count, seconds = (
            "nothing is sent without --consent: the input may be personal data",
            0,
            0.0,
        )
    elif offer.fallback_for in plan.sources:
        note, request_count, seconds = f"only if {offer.fallback_for} fails", 0, 0.0
    return {
        "source": source.name,
        "address": source.get_address() if source.discloses_keys else _LOCAL_ADDRESS,
        "sends": _KEY_LABELS[offer.takes],
        "for": ", ".join(sorted(step.observations or step.entities)),
        "keys": key_count,
        "requests": request_count,
        "seconds": None if seconds is None else round(seconds, 1),
        "note": note,
        "bytes": offer.estimate_bytes and offer.estimate_bytes(key_count if request_count else 0),
    }
