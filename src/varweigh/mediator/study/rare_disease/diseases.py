"""Retrieval of the diseases of the ranked genes, and their match to the patient's phenotypes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import get_args

import polars as pl

from varweigh.mediator.retrieval.executor import RequestExecutor
from varweigh.mediator.retrieval.graph_builder import GraphBuilder, build_allele_frame
from varweigh.mediator.retrieval.planner import QueryPlan
from varweigh.mediator.retrieval.record_store import RecordStore
from varweigh.mediator.study.rare_disease.phenotype_terms import PatientTerms
from varweigh.schema.entities import DiseaseMatch, PhenotypeMatch, Validity
from varweigh.schema.frames import cast_to_schema
from varweigh.schema.graph import Graph
from varweigh.schema.lookups import split_lookups

_ENTITIES = ("DiseaseMatch", "PhenotypeMatch")


@dataclass(frozen=True, eq=False, repr=False)
class DiseaseEvidence:
    """Held beside the graph, like the family's calls."""

    diseases: pl.DataFrame
    """`DiseaseMatch` records."""
    terms: pl.DataFrame
    """`PhenotypeMatch` records."""
    link_graph: Graph | None = None
    """The lookups and sources of the links. None in a loaded run, whose graph has them."""

    def attach_lookups(self, graph: Graph) -> Graph:
        if (links := self.link_graph) is None:
            return graph
        batches = [*graph.lookup_batches, *links.lookup_batches]
        return replace(graph, lookup_batches=batches, sources={**links.sources, **graph.sources})

    def attach(self, graph: Graph, first_node: int) -> Graph:
        """Return `graph` with these records, numbered from `first_node`."""
        records = dict(graph.records)
        for entity, frame in zip(_ENTITIES, (self.diseases, self.terms), strict=True):
            if frame.height:
                nodes = pl.int_range(first_node, first_node + frame.height)
                records[entity] = frame.with_columns(node=nodes)
                first_node += frame.height
        return replace(self.attach_lookups(graph), records=records)


def detach_diseases(graph: Graph) -> tuple[Graph, DiseaseEvidence]:
    """Reverse `DiseaseEvidence.attach`."""
    diseases, terms = map(graph.get_builtin_records, _ENTITIES)
    evidence = DiseaseEvidence(diseases, terms)
    if evidence.diseases.is_empty():
        return graph, evidence
    records = {name: frame for name, frame in graph.records.items() if name not in _ENTITIES}
    return replace(graph, records=records), evidence


async def fetch_local_genes(
    executor: RequestExecutor, genes: Iterable[str], entity: str
) -> tuple[Graph, RecordStore]:
    """Query only local sources, as the genes of a panel would disclose the suspected disease."""
    sources = {n: s for n, s in executor.source_set.sources.items() if not s.discloses_keys}
    builder = GraphBuilder(executor, QueryPlan(sources, [entity]), RecordStore())
    return await builder.build_to_depth(build_allele_frame([]), genes, 1), builder.store


async def fetch_disease_links(
    executor: RequestExecutor, genes: Iterable[str]
) -> tuple[pl.DataFrame, Graph]:
    """Return the consensus links of `genes` to diseases, and a graph of their lookups."""
    if "GeneDisease" not in executor.source_set.get_available_entities():
        genes = ()
    graph, _ = await fetch_local_genes(executor, genes, "GeneDisease")
    names = graph["Disease"].select("name", disease="id")
    links = merge_links(graph["GeneDisease"]).join(names, on="disease", maintain_order="left")
    batches = split_lookups(graph.get_lookups("GeneDisease"))
    return links, replace(graph, records={}, lookup_batches=batches)


def merge_links(links: pl.DataFrame) -> pl.DataFrame:
    """Reduce `GeneDisease` records to one row for each gene, disease and mode.

    Sources name one disease by different accessions, so a link that states no mode or validity
    takes those of the gene's other links. The strongest validity counts, however often reported.
    """
    validity = pl.col("validity")
    links = links.filter(pl.col("belief") > 0).with_columns(
        validity.cast(pl.Enum(get_args(Validity)))
    )
    stated_links = links.drop_nulls("mode")
    modes = pl.concat(
        [
            stated_links.select("gene", "disease", "mode"),
            links.join(stated_links, on=["gene", "disease"], how="anti")
            .select("gene", "disease")
            .join(stated_links.select("gene", "mode").unique(), on="gene", how="left"),
        ]
    ).unique()
    curations = links.group_by("gene", "disease").agg(
        validity.min(),
        pl.min("source", "release"),
        pl.col("origins").explode().drop_nulls().unique().sort(),
        pl.col("reporters").str.split(",").explode().unique().sort().str.join(","),
    )
    return (
        modes.join(curations, on=["gene", "disease"])
        .with_columns(validity.fill_null(validity.min().over("gene", "mode")).cast(pl.String))
        .sort("gene", "disease", "mode")
    )


def match_patient(links: pl.DataFrame, patient: PatientTerms | None) -> DiseaseEvidence:
    """Match the patient's phenotypes to the diseases of `links`."""
    terms = pl.DataFrame()
    if patient:
        totals, terms = patient.ontology.match_diseases(patient.terms, links["disease"])
        links = links.join(totals, on="disease", how="left", maintain_order="left")
        links = links.with_columns(term_count=len(patient.terms))
    return DiseaseEvidence(
        cast_to_schema(DiseaseMatch, links), cast_to_schema(PhenotypeMatch, terms)
    )
