"""Colocalisation of the input's signals with the QTLs of the sources."""

import asyncio
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from varweigh.genomics.intervals import filter_positions
from varweigh.mediator.execution.partitions import get_candidate_alleles
from varweigh.mediator.inputs.loading import LoadedInputs, restore_rows
from varweigh.mediator.resolution.entries import ResolvedInputs, resolve_inputs
from varweigh.mediator.resolution.names import Resolver
from varweigh.mediator.resolution.rows import IS_CANDIDATE
from varweigh.mediator.retrieval.executor import RequestExecutor
from varweigh.mediator.retrieval.graph_builder import GraphBuilder
from varweigh.mediator.retrieval.planner import QueryPlan
from varweigh.mediator.retrieval.record_store import RecordStore
from varweigh.mediator.study.association.posteriors import select_strongest_rows
from varweigh.schema.entities import Colocalization
from varweigh.schema.frames import cast_to_schema
from varweigh.schema.identifiers import parse_allele_id
lazy from varweigh.genomics.colocalization import (
    MIN_VARIANT_COUNT,
    add_log_abf,
    compute_clpp,
    compute_coloc_abf,
)

WINDOW_BASES = 500_000
"""`coloc.abf` reads the variants within this distance of a signal's best allele."""
_MIN_POSTERIOR = 1e-3
"""An allele below this could add no more than this to a CLPP, so its QTLs are not requested."""
_SIGNALS_PER_BATCH = 10
_DATA_SET = ["gene", "tissue", "condition", "assay", "study", "source"]
_TEST_KEYS = ["locus", *_DATA_SET]
_TRAIT_SIGN = pl.coalesce("beta", "z").sign()


async def add_colocalizations(
    resolved: ResolvedInputs,
    inputs: LoadedInputs,
    executor: RequestExecutor,
    plan: QueryPlan,
    read_options: Mapping[str, Any],
) -> ResolvedInputs:
    """Add a `Colocalization` for each signal and each QTL data set that permits a test.

    `read_options` are those with which `inputs` were parsed.
    """
    members = resolved.entries.filter(IS_CANDIDATE, pl.col("posterior_method").is_not_null())
    if members.is_empty() or "Qtl" not in plan.required_entities:
        return resolved
    if not executor.source_set.catalogue.has_builtin("Colocalization"):
        return resolved
    if (qtl_plan := QueryPlan(plan.sources, ["Qtl"])).get_unavailable_entities():
        return resolved
    members = select_strongest_rows(members, ["locus", "variant"])
    probable = members.filter(pl.col("posterior") >= _MIN_POSTERIOR)
    qtls = await _fetch_qtls(probable, resolved.store, executor, qtl_plan)
    pairs = qtls.join(
        probable.select(
            "locus", "variant", trait_posterior="posterior", trait_beta="beta", sign=_TRAIT_SIGN
        ),
        on="variant",
    )
    tests = [compute_clpp(pairs, _TEST_KEYS).with_columns(method=pl.lit("clpp"))]

    # A source with a request cost would need a request for each variant of a region.
    local_sources = {name: s for name, s in plan.sources.items() if not s.has_request_cost}
    local_plan = QueryPlan(local_sources, ["Qtl"])
    hits = _split_reporters(pairs).filter(pl.col("source").is_in(list(local_sources)))
    # Sources that give only credible sets have no regional statistics.
    hits = hits.filter(pl.col("posterior").is_null())
    windows = _build_windows(probable.join(hits, on="locus", how="semi"), inputs)
    if windows.height:
        inputs = await asyncio.to_thread(_restore_discarded_rows, inputs, windows, read_options)
        rows = inputs.build_rows()
        for batch in windows.iter_slices(_SIGNALS_PER_BATCH):
            tests += await _compute_window_tests(batch, rows, members, inputs, executor, local_plan)
    records = _build_records(pl.concat(tests, how="diagonal_relaxed"))
    inputs.notices.extend(_format_untested_notices(pairs, records, local_sources.keys()))
    if records.is_empty():
        return resolved
    store = RecordStore.concat([resolved.store])
    store.records[Colocalization.__name__].append(records)
    return replace(resolved, store=store)


def _format_untested_notices(
    pairs: pl.DataFrame, tests: pl.DataFrame, local_sources: Collection[str]
) -> Iterator[str]:
    """Yield a notice for each source whose QTLs overlap a signal in `pairs` that has no test."""
    untested = _split_reporters(pairs).join(
        tests, on=[key for key in _TEST_KEYS if key != "source"], how="anti", nulls_equal=True
    )
    counts = untested.group_by("source").agg(pl.n_unique("locus")).sort("source")
    for source, count in counts.iter_rows():
        reason = (
            f"coloc.abf needs both sides' full statistics for {MIN_VARIANT_COUNT} shared variants "
            "that hold most of the signal, and not only significant rows"
            if source in local_sources
            else "coloc.abf reads only local files"
        )
        signals = "1 signal" if count == 1 else f"{count:,} signals"
        yield f"QTLs of {source} overlap {signals} with no colocalisation test: {reason}."


async def _fetch_qtls(
    entries: pl.DataFrame, store: RecordStore, executor: RequestExecutor, plan: QueryPlan
) -> pl.DataFrame:
    """Return the strongest `Qtl` of each data set for each allele of `entries`."""
    alleles = get_candidate_alleles(entries)
    graph_builder = GraphBuilder(executor, plan, store.filter_alleles(alleles["id"]))
    return _select_strongest_qtls((await graph_builder.build_to_depth(alleles, (), 1))["Qtl"])


def _split_reporters(qtls: pl.DataFrame) -> pl.DataFrame:
    """Return each merged record once per reporter, so that each source's data set is complete."""
    return qtls.with_columns(source=pl.col("reporters").str.split(",")).explode("source")


def _select_strongest_qtls(qtls: pl.DataFrame) -> pl.DataFrame:
    return qtls.sort("posterior", "neg_log_p", descending=True, nulls_last=True).unique(
        ["variant", *_DATA_SET], keep="first", maintain_order=True
    )


def _build_windows(members: pl.DataFrame, inputs: LoadedInputs) -> pl.DataFrame:
    """Return `locus center chrom start end` for each signal whose input has positions.

    `center` is an allele id. The bounds are in the input's own assembly.
    """
    positions = pl.concat(
        parsed_input.rows.select("file", "line", "chrom", "pos")
        for parsed_input in inputs.parsed_inputs
    ).drop_nulls()
    members = members.join(positions, on=["file", "line"])
    centers = members.sort("locus", -pl.col("posterior"), "variant").unique(
        "locus", keep="first", maintain_order=True
    )
    return centers.select(
        "locus",
        "chrom",
        center="variant",
        start=pl.col("pos") - WINDOW_BASES,
        end=pl.col("pos") + WINDOW_BASES,
    ).sort("chrom", "start")


def _restore_discarded_rows(
    inputs: LoadedInputs, windows: pl.DataFrame, read_options: Mapping[str, Any]
) -> LoadedInputs:
    """Read `windows` again from each file whose reader discarded the rows with high p-values."""
    parsed_inputs = [restore_rows(parsed, windows, read_options) for parsed in inputs.parsed_inputs]
    return replace(inputs, parsed_inputs=parsed_inputs)


async def _compute_window_tests(
    windows: pl.DataFrame,
    rows: pl.DataFrame,
    members: pl.DataFrame,
    inputs: LoadedInputs,
    executor: RequestExecutor,
    plan: QueryPlan,
) -> list[pl.DataFrame]:
    """Return the `coloc.abf` tests of the signals in `windows`, from the input's `rows`."""
    rows = filter_positions(rows, windows)
    if rows.height < MIN_VARIANT_COUNT:
        return []
    region = await resolve_inputs(rows, inputs.parsed_inputs, Resolver(executor, plan))
    statistics = select_strongest_rows(region.entries.filter(IS_CANDIDATE), ["variant"])
    qtls = await _fetch_qtls(statistics, region.store, executor, plan)
    qtls = _select_strongest_qtls(_split_reporters(qtls))
    traits = add_log_abf(_assign_windows(statistics, windows, members), ["locus"]).select(
        "locus",
        "variant",
        "trait_posterior",
        trait_absolute_z="absolute_z",
        trait_log_abf="log_abf",
        trait_beta="beta",
        sign=_TRAIT_SIGN,
    )
    pairs = add_log_abf(qtls, _DATA_SET).join(traits, on="variant").sort("locus", "variant")
    return [compute_coloc_abf(pairs, _TEST_KEYS).with_columns(method=pl.lit("coloc_abf"))]


def _assign_windows(
    statistics: pl.DataFrame, windows: pl.DataFrame, members: pl.DataFrame
) -> pl.DataFrame:
    """Return `statistics` once per window that contains them, with `locus trait_posterior`.

    `coloc.abf` assumes one causal variant, so the alleles of stronger signals are masked.
    """
    centers = windows.select("locus", *parse_allele_id(pl.col("center"))[:2])
    rows = (
        statistics.select(
            "variant", "beta", "se", "z", "neg_log_p", *parse_allele_id(pl.col("variant"))[:2]
        )
        .join(centers, on="chrom", suffix="_center")
        .filter((pl.col("pos") - pl.col("pos_center")).abs() <= WINDOW_BASES)
    )
    posteriors = members.select("locus", "variant", trait_posterior="posterior")
    first_loci = members.group_by("variant").agg(first_locus=pl.min("locus"))
    rows = rows.join(posteriors, on=["locus", "variant"], how="left")
    is_masked = (pl.col("first_locus") < pl.col("locus")) & pl.col("trait_posterior").is_null()
    return rows.join(first_loci, on="variant", how="left").filter(~is_masked.fill_null(False))


def _build_records(tests: pl.DataFrame) -> pl.DataFrame:
    direction = (pl.col("sign") * pl.col("beta").sign()).replace(0, None)
    records = tests.with_columns(qtl_beta="beta", direction=direction, node=0)
    return cast_to_schema(Colocalization, records.sort(*_TEST_KEYS, "method"))
