"""Reliability in any networkx graph."""

from collections.abc import Callable, Hashable, Iterable
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from varweigh.errors import InputError
from varweigh.scoring.reliability.arrays import Arcs, FloatArray
from varweigh.scoring.reliability.solver import solve_network

if TYPE_CHECKING:
    import networkx as nx


class Reliability(NamedTuple):
    """The probability that a node is operational and connected to the source."""

    value: float
    error: float
    """0 if exact. Otherwise four standard errors: the truth is within this of `value` for all but
    about 1 value in 15,000."""
    exact: bool


def reliability[Node: Hashable](
    graph: "nx.Graph[Node]",  # noqa: UP037
    source: Node,
    *,
    targets: Iterable[Node] | None = None,
    trials: int | None = None,
    seed: int = 0,
) -> dict[Node, Reliability]:
    """Return the s-t reliability from `source` of every node, or of `targets` only.

    Nodes and edges, `source` included, are independently operational with probability `p`, an
    attribute that defaults to 1. `targets` concentrates the work limit on those nodes. Nodes with
    no exact solution are sampled `trials` times (default: 10,000 to 250,000, by graph size). The
    result is deterministic for a given graph and `seed`.
    """
    if not hasattr(graph, "is_multigraph"):
        raise InputError(f"graph must be a networkx graph, not a {type(graph).__name__}.")
    if not (trials is None or (isinstance(trials, int) and trials > 0)):
        raise InputError(f"trials must be a positive integer, got {trials!r}.")
    target_nodes = list(graph if targets is None else targets)
    for node in [source] if targets is None else [source, *target_nodes]:
        if node not in graph:
            examples = ", ".join(repr(other) for other, _ in zip(graph, range(3), strict=False))
            raise InputError(f"{node!r} is not a node of the graph. Its first are: {examples}.")

    nodes = list(dict.fromkeys([source, *graph]))
    node_indexes = {node: index for index, node in enumerate(nodes)}
    node_probabilities = [graph.nodes[node].get("p", 1.0) for node in nodes]
    p = _validate_probabilities(node_probabilities, lambda position: f"Node {nodes[position]!r}")
    # An undirected edge is listed from both ends. A search from one source tries it in one
    # direction at most, so two independent arcs give the same reliabilities.
    is_multigraph = graph.is_multigraph()
    tails, heads, edge_probabilities = [], [], []
    for tail, neighbours in graph.adjacency():
        for head, data in neighbours.items():
            for edge in data.values() if is_multigraph else (data,):
                tails.append(node_indexes[tail])
                heads.append(node_indexes[head])
                edge_probabilities.append(edge.get("p", 1.0))
    q = _validate_probabilities(
        edge_probabilities,
        lambda position: f"Edge {(nodes[tails[position]], nodes[heads[position]])!r}",
    )

    arcs = Arcs(np.array(tails, np.int64), np.array(heads, np.int64), q)
    target_indexes = np.array([node_indexes[node] for node in target_nodes], np.int64)
    solver_targets = None if targets is None else target_indexes
    value, error = (
        a[target_indexes]
        for a in solve_network(p, arcs, targets=solver_targets, trials=trials, seed=seed)
    )
    results = map(Reliability, value.tolist(), error.tolist(), (error == 0).tolist(), strict=True)
    return dict(zip(target_nodes, results, strict=True))


def _validate_probabilities(
    values: list[Any], describe_element: Callable[[int], str]
) -> FloatArray:
    """Return `values` as an array, or raise `InputError` for the first one outside [0, 1]."""
    numeric_types = {kind for kind in set(map(type, values)) if issubclass(kind, Real)}
    array = np.array([value if type(value) in numeric_types else np.nan for value in values], float)
    for index in np.flatnonzero(~((array >= 0) & (array <= 1))).tolist():
        raise InputError(
            f"{describe_element(index)} has p = {values[index]!r}. It must be a number from 0 to 1."
        )
    return array
