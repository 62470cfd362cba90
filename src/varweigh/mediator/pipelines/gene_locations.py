"""Gene coordinates for locus plots, which need more of them than a ranking retrieves."""

import asyncio
from typing import Protocol, runtime_checkable

import polars as pl

from varweigh.mediator.configuration.source_set import SourceSet
from varweigh.mediator.results.result import Result
from varweigh.mediator.retrieval.consent import ConsentPolicy
from varweigh.mediator.retrieval.executor import RequestExecutor
from varweigh.mediator.retrieval.planner import PlanStep, QueryPlan
from varweigh.schema.entities import GENE_ACCESSIONS, Assembly
from varweigh.schema.provenance import CONCLUSIVE_OUTCOMES

_MAX_GENES = 200
_COORDINATES = ["chrom", "start", "end"]
_SCHEMA = {"id": pl.String, "chrom": pl.String, "biotype": pl.String} | dict.fromkeys(
    ("start", "end", "strand"), pl.Int64
)


@runtime_checkable
class ExonSource(Protocol):
    assembly: Assembly

    def fetch_exons(self, regions: pl.DataFrame) -> pl.DataFrame:
        """Return `gene chrom start end` for `regions` (`key chrom start end`)."""
        ...


def get_gene_locations(result: Result) -> pl.DataFrame:
    """Return `id chrom biotype start end strand` (1-based, closed) of the genes in `result`."""
    genes = result.graph["Gene"] if result.retained_evidence else pl.DataFrame(schema=_SCHEMA)
    return genes.select(*_SCHEMA).drop_nulls(_COORDINATES)


async def fetch_gene_locations(
    source_set: SourceSet, result: Result, regions: pl.DataFrame
) -> pl.DataFrame:
    """Return `get_gene_locations(result)` plus the genes that `source_set` locates.

    Sources that list genes by region are queried for `regions` (`chrom start end`, 1-based,
    closed). Without such a source, the genes of the ranked alleles are queried by name.
    With an `ExonSource`, the column `exons` lists each gene's `start` and `end` pairs.
    """
    locations = get_gene_locations(result)
    if result.retained_evidence is None or regions.is_empty():
        return locations
    region_key = pl.format("{}:{}-{}", *_COORDINATES)
    keys = {
        "gene": _build_gene_keys(result).filter(~pl.col("key").is_in(locations["id"].implode())),
        "region": regions.select(region_key.alias("key"), *_COORDINATES, subject=region_key),
    }
    records = await _create_executor(source_set, result).execute_steps(
        _plan_steps(source_set), lambda step: keys[step.offer.takes]
    )
    fetched = records.select_fields("Gene", **_SCHEMA).drop_nulls(_COORDINATES)
    genes = pl.concat([locations, fetched]).unique(["id", "chrom"], keep="first")
    located_by = set(records.get_lookups().filter(outcome="answered")["source"])
    for name, source in sorted(source_set.sources.items()):
        is_readable = name in located_by and not source.discloses_keys
        if (
            is_readable
            and isinstance(source, ExonSource)
            and source.assembly == result.run.assembly
        ):
            genes = _add_exons(genes, await asyncio.to_thread(source.fetch_exons, keys["region"]))
            break
    return genes.sort("id", "chrom")


def _add_exons(genes: pl.DataFrame, exons: pl.DataFrame) -> pl.DataFrame:
    spans = exons.group_by("chrom", id="gene").agg(exons=pl.struct("start", "end").sort())
    return genes.join(spans, on=["id", "chrom"], how="left")


def _create_executor(source_set: SourceSet, result: Result) -> RequestExecutor:
    """Create an executor with the consent of `result`, since gene names reveal its input."""
    sources = source_set.sources
    lookups = result.graph.lookups.filter(pl.col("outcome").is_in(CONCLUSIVE_OUTCOMES))
    queried_sources = [sources[name] for name in lookups["source"].unique() if name in sources]
    consent_policy = ConsentPolicy.from_previous_sources(queried_sources)
    return RequestExecutor(source_set, consent_policy=consent_policy)


def _build_gene_keys(result: Result) -> pl.DataFrame:
    """Return request keys for the genes in the consequences of the top-ranked alleles."""
    graph, variants = result.graph, result.rows.drop_nulls(["variant", "rank"]).select("variant")
    consequences = variants.join(graph["Consequence"], on="variant", maintain_order="left")
    keys = consequences.select(key="gene").drop_nulls().unique(maintain_order=True).head(_MAX_GENES)
    return keys.join(graph["Gene"].select(*GENE_ACCESSIONS, key="id", subject="id"), on="key")


def _plan_steps(source_set: SourceSet) -> list[PlanStep]:
    plan = QueryPlan(source_set.sources, ["Gene"])
    return plan.get_gene_region_steps() or plan.get_gene_resolution_steps()
