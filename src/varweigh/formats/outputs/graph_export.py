"""Conversion of a result graph to frames of nodes and edges, and to networkx."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import polars as pl

from varweigh.formats.outputs.xml_text import replace_invalid_characters
from varweigh.schema.graph import QUERY_NODE, Graph

if TYPE_CHECKING:
    import networkx as nx


def to_networkx(graph: Graph, seeds: pl.Series) -> nx.MultiDiGraph[int]:
    """Build a graph with `entity`, `p` and non-null fields on nodes; `p` and `field` on edges.

    Node 0 is the query, with an edge to each allele or gene in `seeds`.
    """
    import networkx as nx

    network: nx.MultiDiGraph[int] = nx.MultiDiGraph(assembly=graph.assembly)
    for nodes in iter_node_frames(graph):
        network.add_nodes_from(
            (row.pop("node"), {name: value for name, value in row.items() if value is not None})
            for row in nodes.iter_rows(named=True)
        )
    network.add_edges_from(
        (tail, head, {"p": p, "field": field})
        for tail, head, p, field in build_edge_frame(graph, seeds).iter_rows()
    )
    return network


def iter_node_frames(graph: Graph) -> Iterator[pl.DataFrame]:
    """Yield `entity p node` and the fields, for the query and for each entity.

    Lists are joined and control characters replaced, since GraphML supports neither.
    """
    yield pl.DataFrame({"entity": "Query", "p": 1.0, "node": QUERY_NODE})
    for entity, frame in graph.records.items():
        frame = frame.select(column.name for column in frame if column.count())
        frame = frame.with_columns(pl.col(pl.List(pl.String)).list.join(","))
        frame = frame.with_columns(replace_invalid_characters(pl.col(pl.String)))
        if frame.height:
            yield frame.select(entity=pl.lit(entity), p="belief").with_columns(frame)


def build_edge_frame(graph: Graph, seeds: pl.Series) -> pl.DataFrame:
    """Return `tail head p field`, including an edge from the query to each id in `seeds`."""
    query_edges = [
        graph[entity]
        .filter(pl.col("id").is_in(seeds.implode()))
        .select(tail=pl.lit(QUERY_NODE, pl.Int64), head="node", p=1.0, field=pl.lit("query"))
        for entity in ("Variant", "Gene")
    ]
    return pl.concat([*query_edges, graph.edges().rename({"q": "p"})])
