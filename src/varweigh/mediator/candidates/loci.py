"""Selection of candidate alleles: the whole input, or the loci that clumping finds in it."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from varweigh.errors import InputError
from varweigh.mediator.candidates.call_filters import filter_uncalled_alleles
from varweigh.mediator.execution.partitions import get_candidate_alleles
from varweigh.mediator.inputs.loading import LoadedInputs
from varweigh.mediator.resolution.entries import ResolvedInputs, resolve_inputs
from varweigh.mediator.resolution.names import Resolver
from varweigh.mediator.resolution.rows import IS_CANDIDATE, KIND, SIGNIFICANCE, reject_rows
from varweigh.mediator.retrieval.executor import RequestExecutor
from varweigh.mediator.retrieval.graph_builder import GraphBuilder
from varweigh.mediator.retrieval.outcomes import IS_UNANSWERED, format_failure_reason
from varweigh.mediator.retrieval.planner import QueryPlan
from varweigh.mediator.retrieval.record_store import RecordStore
from varweigh.mediator.study.association.posteriors import add_posteriors
from varweigh.mediator.study.association.signals import assign_lead_signals, assign_supplied_signals
from varweigh.mediator.study.association.statistics import add_study_statistics
from varweigh.schema.flags import Flag, add_flags, encode_flag, format_clump_filter, format_flag
from varweigh.schema.frames import (
    InputKind,
    RowStatus,
    cast_to_entries,
    gives_any,
)
from varweigh.schema.identifiers import parse_allele_id
from varweigh.schema.inputs import ParsedInput, join_reasons
from varweigh.schema.provenance import CONCLUSIVE_OUTCOMES
from varweigh.schema.results import RankingOptions
lazy from varweigh.mediator.candidates.clumping import clump, is_p_at_most, is_p_below
lazy from varweigh.mediator.candidates.proxies import add_proxies
lazy from varweigh.mediator.study.association.susie_regions import fine_map_regions, get_panel

_SUPPLIED_COLUMNS = ("posterior", "credible_set")


async def select_candidates(
    inputs: LoadedInputs, executor: RequestExecutor, plan: QueryPlan, options: RankingOptions
) -> ResolvedInputs:
    """Resolve, clump and expand the inputs as `options` specify, with an entry for every input."""
    rows, parsed_inputs = inputs.build_rows(), inputs.parsed_inputs
    permitted_sources = filter(executor.consent_policy.allows, plan.sources.values())
    panel = get_panel(permitted_sources) if options.finemap == "susie" else None
    if options.finemap:
        rows = rows.with_columns(rows[name].clear(rows.height) for name in _SUPPLIED_COLUMNS)
    should_clump = options.clump and not rows["credible_set"].count()
    if should_clump:
        rows = _filter_unclumpable_rows(rows, parsed_inputs, options)
    resolved = await resolve_inputs(rows, parsed_inputs, Resolver(executor, plan))
    entries = filter_uncalled_alleles(resolved.entries, options.keep_filtered)
    store = resolved.store
    if should_clump:
        loci = await _find_loci(entries, executor, plan, store, options)
        entries = _assign_loci(entries, loci, options)
    else:
        entries = assign_supplied_signals(entries, 2000 * options.clump_kb)
    if options.clump:
        entries = pl.concat([entries, _summarize_skipped_rows(parsed_inputs, options)])
    if panel:
        fetch_dosages = partial(panel.fetch_dosages, population=options.population)
        entries, warnings = await asyncio.to_thread(
            fine_map_regions, entries, fetch_dosages, options
        )
        resolved = replace(resolved, warnings=[*resolved.warnings, *warnings])
    if options.ld:
        entries, store = await add_proxies(entries, executor, plan, store)
        if not entries["locus"].count():
            entries = assign_lead_signals(entries)
    entries = add_posteriors(entries, options)
    if executor.source_set.catalogue.has_builtin("StudyStatistic"):
        store = add_study_statistics(store, entries)
    return replace(resolved, entries=entries, store=store)


def _filter_unclumpable_rows(
    rows: pl.DataFrame, parsed_inputs: Sequence[ParsedInput], options: RankingOptions
) -> pl.DataFrame:
    """Filter, before any source is queried, the rows that cannot be in any clump."""
    if rows.select(SIGNIFICANCE.is_null().all()).item() and not any(
        parsed_input.above_max_p_count for parsed_input in parsed_inputs
    ):
        raise InputError(
            "--clump requires p-values, but the input has none. Use summary statistics."
        )
    is_lead = is_p_at_most(options.clump_p1, SIGNIFICANCE)
    is_near = pl.col("pos").is_null()
    if rows.filter(is_lead)["pos"].has_nulls():
        is_near = pl.lit(True)
    else:
        lead = pl.when(is_lead).then("pos")
        for nearest in (lead.forward_fill(), lead.backward_fill()):
            gap = (nearest.over("chrom", order_by="pos") - pl.col("pos")).abs()
            is_near |= (gap <= options.clump_kb * 1000).fill_null(False)
    flag = (
        pl.when(KIND == InputKind.REFUSED)
        .then(None)
        .when(SIGNIFICANCE.is_null())
        .then(encode_flag(Flag.NO_P_VALUE))
        .when(~is_near)
        .then(encode_flag(Flag.NO_NEARBY_LEAD))
    )
    # With --ld, a row above the threshold can be a proxy, which then needs its statistics.
    # SuSiE reads such rows too.
    if not options.ld and options.finemap != "susie":
        is_significant = is_p_at_most(max(options.clump_p1, options.clump_p2), SIGNIFICANCE)
        flag = flag.when(~is_significant).then(encode_flag(Flag.P_ABOVE_THRESHOLD))
    rows = rows.with_columns(flags=add_flags(flag))
    return reject_rows(rows, format_clump_filter(options), RowStatus.FILTERED)


def _summarize_skipped_rows(
    parsed_inputs: Sequence[ParsedInput], options: RankingOptions
) -> pl.DataFrame:
    """Return one entry per file for the rows that its reader counted and discarded."""
    rows = [
        {
            "input": f"{parsed_input.above_max_p_count:,} rows of {parsed_input.name}",
            "status": RowStatus.FILTERED,
            "reason": format_flag(Flag.P_ABOVE_THRESHOLD, options),
            "flags": Flag.P_ABOVE_THRESHOLD | Flag.SKIPPED_ROWS,
        }
        for parsed_input in parsed_inputs
        if parsed_input.above_max_p_count
    ]
    return cast_to_entries(pl.DataFrame(rows))


async def _find_loci(
    entries: pl.DataFrame,
    executor: RequestExecutor,
    plan: QueryPlan,
    initial_store: RecordStore,
    options: RankingOptions,
) -> pl.DataFrame:
    """Return the result of `clump` for the candidates, with each lead's `failure_reason`."""
    candidates = entries.filter(IS_CANDIDATE)
    alleles, failures = get_candidate_alleles(candidates), [RecordStore().get_lookups()]

    async def fetch_linkage(
        leads: list[str], min_r2: float, sites: pl.DataFrame
    ) -> tuple[pl.DataFrame, Collection[str]]:
        lead_alleles = alleles.filter(pl.col("id").is_in(leads))
        graph_builder = GraphBuilder(
            replace(executor, min_r2=min_r2, sites=sites),
            plan,
            initial_store.filter_alleles(lead_alleles["id"]),
        )
        # r2 is the same whichever allele is REF.
        await graph_builder.fetch_alleles(lead_alleles, plan.replan(["Linkage"]), orient=False)
        store = graph_builder.store
        lookups = store.get_lookups().filter(gives_any(["Linkage"]))
        failures.append(lookups.filter(IS_UNANSWERED))
        covered = lookups.filter(pl.col("outcome").is_in(CONCLUSIVE_OUTCOMES))["subject"]
        pairs = store.select_fields("Linkage", variant=pl.String, proxy=pl.String, r2=pl.Float64)
        return pairs, set(leads) - set(covered)

    hits = (
        candidates.group_by("variant")
        .agg(neg_log_p=SIGNIFICANCE.max())
        .with_columns(parse_allele_id(pl.col("variant"))[:2])
    )
    loci = await clump(
        hits,
        fetch_linkage,
        p1=options.clump_p1,
        p2=options.clump_p2,
        r2=options.clump_r2,
        kb=options.clump_kb,
    )
    failure_reasons = (
        pl.concat(failures)
        .group_by(lead="subject")
        .agg(failure_reason=format_failure_reason().min())
    )
    return loci.join(failure_reasons, on="lead", how="left")


def _assign_loci(
    entries: pl.DataFrame, loci: pl.DataFrame, options: RankingOptions
) -> pl.DataFrame:
    """Set `locus`, `lead` and `r2`, and filter the entries that are in no clump."""
    entries = entries.drop("locus", "lead", "r2").join(
        loci, on="variant", how="left", maintain_order="left"
    )
    is_unclumped = IS_CANDIDATE & pl.col("locus").is_null()
    flag = (
        pl.when(is_unclumped, ~is_p_below(options.clump_p2, SIGNIFICANCE))
        .then(encode_flag(Flag.P_ABOVE_THRESHOLD))
        .when(is_unclumped)
        .then(encode_flag(Flag.NOT_IN_LD))
    )
    entries = entries.with_columns(flags=add_flags(flag))
    note = (
        pl.when(is_unclumped)
        .then(format_clump_filter(options))
        .when(pl.col("by") == "distance")
        .then(
            join_reasons(
                pl.lit("clumped by distance: no panel has it, or its lead"), "failure_reason"
            )
        )
    )
    status = (
        pl.when(is_unclumped)
        .then(pl.lit(RowStatus.FILTERED))
        .when(pl.col("failure_reason").is_not_null())
        .then(pl.lit(RowStatus.PARTIAL))
    )
    entries = entries.with_columns(
        reason=join_reasons(note, "reason"),
        status=status.otherwise("status"),
    )
    return cast_to_entries(entries)
