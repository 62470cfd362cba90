"""Reliability of the records in a result graph."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from varweigh.schema.entities import Observation
from varweigh.schema.graph import QUERY_NODE, Graph
from varweigh.scoring.reliability.arrays import Arcs, FloatArray
from varweigh.scoring.reliability.solver import solve_network


def compute_record_reliability(
    graph: Graph, seeds: Iterable[str], *, seed: int = 0
) -> pl.DataFrame:
    """Return `node value error exact` for every record, with the query node as the source.

    `seeds` are the variant and gene ids joined to the query. An unreachable record has value 0.
    """
    ids = pl.Series(seeds if isinstance(seeds, pl.Series) else list(seeds), dtype=pl.String)
    identified = pl.concat(graph[thing].select("id", "node") for thing in ("Variant", "Gene"))
    seed_nodes = identified.filter(pl.col("id").is_in(ids.implode()))
    query_edges = seed_nodes.select(tail=pl.lit(QUERY_NODE, pl.Int64), head="node", q=pl.lit(1.0))
    joins = pl.concat([query_edges, collapse_statement_edges(graph, graph.edges())])

    # The nodes of a subgraph keep their numbers, which are sparse, so they are renumbered.
    records = pl.concat(
        [
            pl.select(node=pl.lit(QUERY_NODE, pl.Int64), belief=1.0),
            *(frame.select("node", "belief") for frame in graph.records.values()),
        ]
    ).sort("node")
    nodes = records["node"]
    joins = joins.with_columns(
        nodes.search_sorted(joins[end]).cast(pl.Int64).alias(end) for end in ("tail", "head")
    )
    reliabilities = compute_edge_list_reliability(records["belief"].to_numpy(), joins, seed=seed)
    return reliabilities.with_columns(nodes)[1:]


def get_node_beliefs(graph: Graph) -> FloatArray:
    """Return the belief of each node by index; the query node has 1."""
    p = np.ones(graph.size)
    for frame in graph.records.values():
        p[frame["node"].to_numpy()] = frame["belief"].to_numpy()
    return p


def compute_edge_list_reliability(
    p: FloatArray, joins: pl.DataFrame, *, seed: int = 0
) -> pl.DataFrame:
    """Return `node value error exact` from node 0, for node probabilities `p` and `tail head q`."""
    arcs = Arcs(*(joins[column].to_numpy() for column in Arcs._fields))
    value, error = solve_network(p, arcs, seed=seed)
    return pl.DataFrame(
        {"node": np.arange(len(p)), "value": value, "error": error, "exact": error == 0}
    )


def collapse_statement_edges(graph: Graph, edges: pl.DataFrame) -> pl.DataFrame:
    """Return `edges` as `tail head q`, rewired so that each statement is a single path.

    The records of a statement are fully dependent. Their out-edges move to the strongest record,
    scaled by the relative strength of the best record that has the edge. The other records, and
    superseded ones, have no out-edges.
    """
    edges = edges.select("tail", "head", "q")
    tails = edges["tail"].to_numpy()
    has_out_edges, is_observation = np.zeros((2, graph.size), bool)
    has_out_edges[tails] = True
    collapsed = []
    for name, frame in graph.records.items():
        model = graph.catalogue[name]
        if issubclass(model, Observation):
            is_observation[frame["node"].to_numpy()] = True
            records = graph.get_current_records(name)
            if (is_used := has_out_edges[records["node"].to_numpy()]).any():
                out_edges = edges.join(
                    _find_statement_leaders(model, records.filter(is_used)), on="tail"
                )
                collapsed.append(
                    out_edges.group_by(tail="leader", head="head").agg(q=pl.max("share"))
                )
    return pl.concat([edges.filter(~is_observation[tails]), *collapsed])


def _find_statement_leaders(model: type[Observation], records: pl.DataFrame) -> pl.DataFrame:
    """Return `tail leader share`: each record, its statement's strongest, and their ratio."""
    strength = pl.col("belief") * pl.col("join")
    fields = list(dict.fromkeys((model.subject, *(model.statement or model.identity))))
    return records.select(
        tail="node",
        leader=pl.col("node").get(strength.arg_max()).over(fields),
        share=(strength / strength.max().over(fields)).fill_nan(0.0),
    )
