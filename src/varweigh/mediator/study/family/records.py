"""Conversion between a family's calls and the records that rules read and documents hold."""

from collections.abc import Mapping
from dataclasses import fields

import polars as pl

from varweigh.genomics.inheritance import Person
from varweigh.mediator.study.family.calls import Family
from varweigh.mediator.study.family.segregation import Segregation
from varweigh.schema.entities import ENTITIES, FAMILY_ENTITIES
from varweigh.schema.frames import LookupOutcome, cast_to_lookups, cast_to_schema, gives_any
from varweigh.schema.graph import Graph
from varweigh.schema.provenance import About

_SOURCE = "input calls"


def build_family_records(segregation: Segregation, first_node: int = 0) -> dict[str, pl.DataFrame]:
    """Return the `Genotype` and `Inheritance` records, numbered from `first_node`."""
    frames = {"Genotype": segregation.family.genotypes, "Inheritance": segregation.build_records()}
    records = {}
    for entity, frame in frames.items():
        if frame.height:
            nodes = pl.int_range(first_node, first_node + frame.height)
            frame = frame.with_columns(
                node=nodes, source=pl.lit(_SOURCE), reporters=pl.lit(_SOURCE)
            )
            records[entity] = cast_to_schema(ENTITIES[entity], frame)
            first_node += frame.height
    return records


def attach_family(graph: Graph, segregation: Segregation) -> Graph:
    """Return `graph` with the family's records, and the lookups that let `unless` hold."""
    lookups = segregation.family.alleles.select(
        source=pl.lit(_SOURCE),
        offer=pl.lit("calls"),
        gives=pl.lit(sorted(FAMILY_ENTITIES)),
        kind=pl.lit("allele"),
        key="variant",
        subject="variant",
        outcome=pl.lit(LookupOutcome.ANSWERED),
    )
    return _rebuild_graph(
        graph,
        {**graph.records, **build_family_records(segregation)},
        pl.concat([graph.lookups, cast_to_lookups(lookups)]),
        {**graph.sources, _SOURCE: About(title="The input's genotype calls")},
    )


def detach_family(graph: Graph) -> tuple[Graph, Family | None]:
    """Return `graph` without its family records, and the family that they describe."""
    genotypes = graph.get_builtin_records("Genotype")
    if genotypes.is_empty():
        return graph, None
    members = genotypes.select(field.name for field in fields(Person)).unique(maintain_order=True)
    people = [Person(*row) for row in members.iter_rows()]
    public_graph = _rebuild_graph(
        graph,
        {name: frame for name, frame in graph.records.items() if name not in FAMILY_ENTITIES},
        graph.lookups.filter(~gives_any(FAMILY_ENTITIES)),
        {name: about for name, about in graph.sources.items() if name != _SOURCE},
    )
    # A record has no field for FT, and only `reliable` depends on it.
    rows = genotypes.with_columns(has_failed_filter=~pl.col("reliable"))
    return public_graph, Family.from_rows(people, rows, graph.assembly)


def _rebuild_graph(
    graph: Graph,
    records: Mapping[str, pl.DataFrame],
    lookups: pl.DataFrame,
    sources: Mapping[str, About],
) -> Graph:
    return Graph.from_records(
        records, lookups, catalogue=graph.catalogue, assembly=graph.assembly, sources=sources
    )
