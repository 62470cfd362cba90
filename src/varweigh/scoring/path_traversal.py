"""Evaluates a path query on a result graph and ranks its end nodes by s-t reliability."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from varweigh.schema.entities import Observation
from varweigh.schema.graph import QUERY_NODE, Graph
from varweigh.scoring.reliability.records import (
    collapse_statement_edges,
    compute_edge_list_reliability,
    get_node_beliefs,
)


class PathTraversal:
    """The records reached so far and the joins that lead to them.

    Each step adds a layer of node copies. Otherwise a record visited by two steps would create a
    path that the query does not allow.
    """

    def __init__(self, graph: Graph, seeds: Iterable[int], max_paths: int) -> None:
        self._graph, self._max_paths = graph, max_paths
        self._edges, self._beliefs = graph.edges(), get_node_beliefs(graph)
        self._layers = [self._beliefs]
        nodes = pl.DataFrame({"node": list(seeds)}, {"node": pl.Int64}).unique().sort("node")
        self._joins = [nodes.select(tail=pl.lit(QUERY_NODE, pl.Int64), head="node", q=pl.lit(1.0))]
        self._trails = nodes.with_columns(
            strength=self._beliefs[nodes["node"]], trail=pl.concat_list("node")
        )

    @property
    def nodes(self) -> pl.Series:
        return self._trails["node"].unique()

    def filter_nodes(self, nodes: pl.Series) -> None:
        self._trails = self._trails.filter(pl.col("node").is_in(nodes.implode()))

    def advance(self, targets: pl.Series) -> None:
        """Follow one join to any node in `targets`."""
        self._append_layer(_filter_edges(self._edges, self.nodes, targets), self._beliefs)

    def advance_to_subjects(self, entity: str, targets: pl.Series) -> None:
        """Move from `entity` observations to their subjects, whose beliefs are already counted."""
        model = self._graph.catalogue[entity]
        assert issubclass(model, Observation)
        subject_edges = self._edges.filter(field=model.subject)
        reversed_edges = subject_edges.select(tail="head", head="tail", q=pl.lit(1.0))
        self._append_layer(
            _filter_edges(reversed_edges, self.nodes, targets), np.ones_like(self._beliefs)
        )

    def expand(self, depth: int, targets: pl.Series) -> None:
        """Add the nodes of `targets` that are within `depth` joins."""
        starts, edges = self.nodes, self._edges.clear()
        targets = targets.filter(~targets.is_in(starts.implode()))
        # Start nodes have probability 1 in the new layer: their beliefs are already counted.
        node_probabilities = self._beliefs.copy()
        node_probabilities[starts.to_numpy()] = 1.0
        self._add_joins(starts.to_frame().select(tail="node", head="node", q=1.0), 1)
        self._layers.append(node_probabilities)
        for _ in range(depth):
            edges = _filter_edges(self._edges, self.nodes, targets)
            extended_trails = self._extend_trails(edges, self._beliefs, revisit=False)
            self._trails = self._select_strongest(pl.concat([self._trails, extended_trails]))
        self._add_joins(collapse_statement_edges(self._graph, edges), 0)

    def compute_answers(self, seed: int = 0) -> pl.DataFrame:
        """Return `node value error exact trails`. `trails` holds node lists, strongest first."""
        offset = (len(self._layers) - 1) * len(self._beliefs)
        reliabilities = compute_edge_list_reliability(
            np.concatenate(self._layers), pl.concat(self._joins), seed=seed
        )
        trails = self._trails.group_by("node").agg(trails="trail")
        return reliabilities.with_columns(pl.col("node") - offset).join(trails, on="node")

    def _append_layer(self, edges: pl.DataFrame, node_probabilities: np.ndarray) -> None:
        self._trails = self._select_strongest(
            self._extend_trails(edges, node_probabilities, revisit=True)
        )
        self._add_joins(collapse_statement_edges(self._graph, edges), 1)
        self._layers.append(node_probabilities)

    def _add_joins(self, edges: pl.DataFrame, layer_offset: int) -> None:
        node_count, layer = len(self._beliefs), len(self._layers) - 1
        tail, head = (
            pl.col("tail") + layer * node_count,
            pl.col("head") + (layer + layer_offset) * node_count,
        )
        self._joins.append(edges.with_columns(tail, head))

    def _extend_trails(
        self, edges: pl.DataFrame, node_probabilities: np.ndarray, *, revisit: bool
    ) -> pl.DataFrame:
        edges = edges.with_columns(p=node_probabilities[edges["head"]])
        extended_trails = self._trails.join(edges, left_on="node", right_on="tail")
        return extended_trails.filter(
            revisit | ~pl.col("trail").list.contains(pl.col("head"))
        ).select(
            node="head",
            strength=pl.col("strength") * pl.col("q") * pl.col("p"),
            trail=pl.concat_list("trail", "head"),
        )

    def _select_strongest(self, trails: pl.DataFrame) -> pl.DataFrame:
        ordered = trails.unique("trail").sort("node", -pl.col("strength").round(12), "trail")
        return ordered.filter(pl.int_range(pl.len()).over("node") < self._max_paths)


def _filter_edges(edges: pl.DataFrame, tails: pl.Series, heads: pl.Series) -> pl.DataFrame:
    return edges.filter(
        pl.col("tail").is_in(tails.implode()), pl.col("head").is_in(heads.implode())
    )
