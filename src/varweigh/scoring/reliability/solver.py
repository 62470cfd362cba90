"""The solver pipeline: reduction, dominator decomposition, bounded factoring, sampling."""

import numpy as np

from varweigh.scoring.reliability.arrays import (
    SOURCE,
    Arcs,
    Factors,
    FloatArray,
    IntArray,
    find_roots,
)
from varweigh.scoring.reliability.dominators import DominatorTree, build_dominator_tree
from varweigh.scoring.reliability.factoring import TwoTerminalNetwork, WorkLimit, WorkLimitError
from varweigh.scoring.reliability.reduction import reduce_network
from varweigh.scoring.reliability.sampling import sample_reliability

# Work is counted in arcs handled, a few microseconds each.
_BASE_WORK_LIMIT, _WORK_LIMIT_PER_ARC = 600_000, 40
_WORK_LIMIT_WHEN_SAMPLING = 10_000
_MAX_SHARE_MULTIPLE = 4
"""A node may consume this multiple of an equal share of the remaining work."""


def solve_network(
    p: FloatArray,
    arcs: Arcs,
    *,
    targets: IntArray | None = None,
    trials: int | None = None,
    seed: int = 0,
) -> tuple[FloatArray, FloatArray]:
    """Return `(value, error)`: each node's reliability from node 0, with error 0 where exact.

    With `targets`, the values of all other nodes are undefined.
    """
    factors = Factors.create_unsolved(len(p))
    arcs = reduce_network(p, arcs, factors)
    if not factors.is_solved[arcs.head].all():
        _solve_core(p, build_dominator_tree(arcs), factors, targets, trials, seed)
    value, error = factors.compute_reliabilities()
    return np.minimum(value, 1.0) * p[SOURCE], error * p[SOURCE]


def _solve_core(
    p: FloatArray,
    core: DominatorTree,
    factors: Factors,
    targets: IntArray | None,
    trials: int | None,
    seed: int,
) -> None:
    nodes = np.array(core.nodes)
    unsolved = np.flatnonzero(~factors.is_solved[nodes])
    factors.parent[nodes[unsolved]] = nodes[core.dominator][unsolved]
    if targets is not None:
        unsolved = unsolved[np.isin(nodes[unsolved], _include_dominators(targets, factors.parent))]
    probabilities = p[nodes].tolist()
    exact, intractable = _factor_nodes(core, probabilities, unsolved.tolist())
    factors.factor[nodes[list(exact)]] = list(exact.values())
    if intractable:
        inner = _find_upstream_nodes(core, intractable)
        proportion, error = sample_reliability(core.in_arcs, probabilities, inner, trials, seed)
        parent = [core.dominator[node] if node in inner else node for node in range(len(nodes))]
        start, _ = find_roots(np.array(parent), np.ones(len(nodes)))
        factors.set_solved(nodes[intractable], nodes[start[intractable]], proportion[intractable])
        factors.error[nodes[intractable]] = error[intractable]


def _include_dominators(targets: IntArray, parent: IntArray) -> list[int]:
    needed = set()
    for node in targets.tolist():
        while node not in needed:
            needed.add(node)
            node = int(parent[node])
    return list(needed)


def _factor_nodes(
    core: DominatorTree, p: list[float], unsolved: list[int]
) -> tuple[dict[int, float], list[int]]:
    """Return the exact factors on the dominator by node, and the nodes that need sampling."""
    exact: dict[int, float] = {}
    # A successor of an intractable node, under the same dominator, is intractable too.
    intractable: set[int] = set()
    remaining = _BASE_WORK_LIMIT + _WORK_LIMIT_PER_ARC * sum(map(len, core.in_arcs))
    for solved_count, node in enumerate(unsolved):
        in_arcs, dominator = core.in_arcs[node], core.dominator[node]
        if len(in_arcs) == 1:
            exact[node] = in_arcs[dominator] * p[node]
            continue
        if not intractable.isdisjoint(in_arcs) and dominator not in intractable:
            intractable.add(node)
            continue
        allowed = min(remaining, _MAX_SHARE_MULTIPLE * remaining // (len(unsolved) - solved_count))
        work_limit = WorkLimit(allowed)
        try:
            exact[node] = (
                TwoTerminalNetwork(
                    core.in_arcs, p, dominator, node, work_limit, intractable
                ).solve()
                * p[node]
            )
        except WorkLimitError:
            intractable.add(node)
            # Once sampling is required, additional sampled nodes cost little.
            remaining = min(
                remaining, _WORK_LIMIT_WHEN_SAMPLING + len(p) + allowed - work_limit.remaining
            )
        remaining = max(0, remaining - allowed + work_limit.remaining)
    return exact, sorted(intractable)


def _find_upstream_nodes(core: DominatorTree, intractable: list[int]) -> set[int]:
    """Return the nodes on paths from each intractable node's dominator (exclusive) to it."""
    inner: set[int] = set()
    # Dominators nearest the source go first, so each node is visited once.
    for target in sorted(intractable, key=core.dominator.__getitem__):
        stack, dominator = [target], core.dominator[target]
        while stack:
            node = stack.pop()
            if node != dominator and node not in inner:
                inner.add(node)
                stack += core.in_arcs[node]
    return inner
