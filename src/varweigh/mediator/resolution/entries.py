"""Dispatch of input rows to the resolver of their kind, and construction of the entries."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from varweigh.io.frame_batches import compact_empty_columns, iter_slices
from varweigh.mediator.resolution.allele_filter import filter_matching_alleles
from varweigh.mediator.resolution.alleles import convert_edits, resolve_alleles
from varweigh.mediator.resolution.assemblies import convert_to_run_assembly
from varweigh.mediator.resolution.assembly_check import (
    check_file_assemblies,
    check_rsid_positions,
    check_unverified_files,
)
from varweigh.mediator.resolution.names import REGION_KEY, Resolver
from varweigh.mediator.resolution.rows import KIND, append_note, reject_rows, split_rows
from varweigh.mediator.resolution.strand import resolve_strands
from varweigh.mediator.retrieval.record_store import RecordStore
from varweigh.schema.frames import (
    InputKind,
    RowStatus,
    cast_to_entries,
)
from varweigh.schema.identifiers import parse_allele_id
from varweigh.schema.inputs import ParsedInput
from varweigh.schema.provenance import KeyKind
lazy from varweigh.mediator.resolution.orientation import orient_pairs


@dataclass(frozen=True)
class ResolvedInputs:
    entries: pl.DataFrame
    """An `ENTRY_SCHEMA` frame, in input order."""
    store: RecordStore
    warnings: list[str]
    is_refused: bool
    """No allele remains, because of invalid arguments or a file on another assembly."""


async def resolve_inputs(
    rows: pl.DataFrame, parsed_inputs: Sequence[ParsedInput], resolver: Resolver
) -> ResolvedInputs:
    """Resolve `rows` (`RESOLUTION_SCHEMA`) to one entry per allele, or one with a reason."""
    source_set = resolver.executor.source_set
    forks: list[Resolver] = []
    batches = list(iter_slices(rows))
    if len(batches) > 1 and _are_rows_independent(rows, resolver):
        frames = [
            _share_equal_columns((await _resolve_rows(batch, resolver, forks)).sort("row"), batch)
            for batch in batches
        ]
        rows = pl.concat(frames)
    else:
        rows = await _resolve_rows(rows, resolver, forks)
    rows = await check_rsid_positions(rows, resolver)
    rows, warnings, has_wrong_assembly = check_file_assemblies(
        rows, parsed_inputs, source_set.assembly
    )
    rows, unverified_warnings = check_unverified_files(rows, parsed_inputs, resolver)
    warnings += unverified_warnings
    rows = await resolve_strands(rows, resolver)
    for load_error in source_set.load_errors:
        # A source that failed to load leaves the evidence of every allele incomplete.
        is_resolved = pl.col("variant").is_not_null()
        status = pl.when(is_resolved).then(pl.lit(RowStatus.PARTIAL)).otherwise("status")
        rows = append_note(rows, pl.when(is_resolved).then(pl.lit(load_error))).with_columns(
            status=status
        )
    store = RecordStore.concat(fork.store for fork in (resolver, *forks))
    has_invalid_arguments = (rows["status"] == RowStatus.REFUSED).all() and rows["file"].has_nulls()
    is_refused = (has_wrong_assembly or has_invalid_arguments) and rows[
        "variant"
    ].null_count() == rows.height
    if not rows["row"].is_sorted():
        rows = rows.sort("row", maintain_order=True)
    entries = pl.concat(compact_empty_columns(_build_entries(batch)) for batch in iter_slices(rows))
    return ResolvedInputs(entries, store, warnings, is_refused)


def _are_rows_independent(rows: pl.DataFrame, resolver: Resolver) -> bool:
    """Return whether each of `rows` resolves to one entry, whatever the other rows are."""
    is_plain = KIND.is_in((InputKind.ALLELE, InputKind.REFUSED)) & pl.col("other_allele").is_null()
    return resolver.genome is not None and bool(rows.select(is_plain.all()).item())


def _share_equal_columns(resolved: pl.DataFrame, original: pl.DataFrame) -> pl.DataFrame:
    """Replace the columns that resolution only copied by the `original` ones, to save memory."""
    changed = [name for name in resolved.columns if not resolved[[name]].equals(original[[name]])]
    rows = original.with_columns(resolved[changed].rechunk())
    return rows.with_columns(variant="input") if rows["variant"].equals(rows["input"]) else rows


async def _resolve_rows(
    rows: pl.DataFrame, resolver: Resolver, forks: list[Resolver]
) -> pl.DataFrame:
    """Return the resolved `rows` in any order, and append the resolvers used to `forks`."""
    source_set = resolver.executor.source_set
    rows = convert_to_run_assembly(rows, source_set, resolver.executor.input_origins)
    rows = convert_edits(rows, source_set.genome)
    gene_rows, rows = split_rows(rows, KIND == InputKind.GENE)
    if gene_rows.height:
        rows = pl.concat([rows, await resolver.locate_genes(gene_rows)])
    # One resolver per kind, so that records are stored in this order and not in order of arrival.
    resolvers = {kind: resolver.fork() for kind in sorted(rows["kind"].unique())}
    forks += resolvers.values()
    frames = await asyncio.gather(
        *(
            _resolve_kind(kind, split_rows(rows, kind == KIND)[0], fork)
            for kind, fork in resolvers.items()
        )
    )
    return pl.concat([rows.clear(), *frames])


async def _resolve_kind(kind: str, rows: pl.DataFrame, resolver: Resolver) -> pl.DataFrame:
    match kind:
        case InputKind.ALLELE:
            return await resolve_alleles(rows, resolver)
        case InputKind.PAIR:
            return await orient_pairs(rows, resolver)
        case InputKind.RSID:
            return filter_matching_alleles(
                await _expand_to_alleles("rsid", pl.col("rsid"), rows, resolver)
            )
        case InputKind.HGVS:
            rows = rows.with_columns(ref=pl.lit(None, pl.String), alt=pl.lit(None, pl.String))
            return await _expand_to_alleles("hgvs", pl.col("name"), rows, resolver)
        case InputKind.REGION:
            return await _expand_to_alleles("region", REGION_KEY, rows, resolver)
        case InputKind.POSITION:
            rows = await _expand_to_alleles("region", REGION_KEY, rows, resolver)
            return filter_matching_alleles(_filter_by_start_position(rows))
    return rows


async def _expand_to_alleles(
    kind: KeyKind, key: pl.Expr, rows: pl.DataFrame, resolver: Resolver
) -> pl.DataFrame:
    expanded = await resolver.expand(kind, rows.with_columns(key=key))
    return expanded.with_columns(variant="id").select(rows.columns)


def _filter_by_start_position(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep the alleles that start at a row's position, and not deletions that only span it."""
    starts_at_position = (parse_allele_id(pl.col("variant"))[1] == pl.col("pos")).fill_null(True)
    matches, spanning = split_rows(rows, starts_at_position)
    spanning = spanning.join(matches, on="row", how="anti").unique("row")
    reason = pl.lit("no known allele starts at this position")
    return pl.concat([matches, reject_rows(spanning, reason, RowStatus.NOT_FOUND)])


def _build_entries(rows: pl.DataFrame) -> pl.DataFrame:
    """Convert resolved rows to entries, with `beta`, `z` and the frequency oriented to ALT."""
    sign = pl.when(pl.col("variant").is_not_null()).then("sign")
    frequency = pl.col("effect_frequency")
    rows = rows.with_columns(
        pl.when(pl.col("variant").is_null())
        .then(pl.col("chrom", "pos"))
        .name.prefix("unresolved_"),
        alt="input_alt",
        beta=pl.col("beta") * sign,
        z=pl.col("z") * sign,
        study_frequency=pl.when(sign > 0)
        .then(frequency)
        .when(sign < 0)
        .then((1 - frequency).round(12)),
    )
    return cast_to_entries(rows)
