"""Vectorized reduction of trees and of series and parallel arcs."""

import numpy as np

from varweigh.scoring.reliability.arrays import (
    SOURCE,
    Arcs,
    BoolArray,
    Factors,
    FloatArray,
    find_roots,
    union_probabilities,
)

# Solving a fan costs its depth for each arc, so deeper ones are left to the general method.
_MAX_FAN_DEPTH = 8
_MAX_REMAINING_FRACTION = 0.9


def reduce_network(p: FloatArray, arcs: Arcs, factors: Factors) -> Arcs:
    """Record reducible nodes in `factors`, and return equivalent arcs for the unsolved ones."""
    size = len(p)
    arcs = _merge_parallel_arcs(
        arcs.filter((arcs.q > 0) & (p[arcs.head] > 0) & (arcs.head != SOURCE)), size
    )
    while arc_count := len(arcs.q):
        in_degree = np.bincount(arcs.head, minlength=size)
        sole_arcs = arcs.filter(in_degree[arcs.head] == 1)
        tree = Factors.create_unsolved(size)
        tree.set_solved(sole_arcs.head, sole_arcs.tail, sole_arcs.q * p[sole_arcs.head])
        newly_solved = np.flatnonzero(tree.is_solved & ~factors.is_solved)
        factors.set_solved(newly_solved, tree.parent[newly_solved], tree.factor[newly_solved])
        _solve_fans(p, arcs.filter(~factors.is_solved[arcs.head]), tree, factors)

        has_out_arcs = np.bincount(arcs.tail, minlength=size) > 0
        arcs = arcs.filter((has_out_arcs | ~factors.is_solved)[arcs.head])
        out_degree = np.bincount(arcs.tail, minlength=size)
        arcs = _merge_parallel_arcs(
            _merge_series_arcs(arcs, tree, (in_degree == 1) & (out_degree == 1)), size
        )
        if len(arcs.q) > arc_count * _MAX_REMAINING_FRACTION:
            break
    return arcs


def _merge_parallel_arcs(arcs: Arcs, size: int) -> Arcs:
    arcs = arcs.filter(arcs.tail != arcs.head)
    keys, q = union_probabilities(arcs.tail * size + arcs.head, arcs.q)
    return Arcs(keys // size, keys % size, q)


def _merge_series_arcs(arcs: Arcs, tree: Factors, is_series: BoolArray) -> Arcs:
    """Bypass the nodes marked in `is_series`, which have in-degree and out-degree 1."""
    parent = np.where(is_series, tree.parent, np.arange(len(is_series)))
    start, factor = find_roots(parent, np.where(is_series, tree.factor, 1.0))
    arcs = arcs.filter(~is_series[arcs.head])
    return Arcs(start[arcs.tail], arcs.head, arcs.q * factor[arcs.tail])


def _solve_fans(p: FloatArray, arcs: Arcs, tree: Factors, factors: Factors) -> None:
    """Solve each node whose paths are all branches of one tree, such as a gene under its alleles.

    Branches are independent below their common ancestor, so they merge from leaves to root.
    """
    size = len(p)
    root, depth = arcs.tail, np.zeros(len(arcs.tail), np.int64)
    for _ in range(_MAX_FAN_DEPTH):
        parent = tree.parent[root]
        root, depth = parent, depth + (parent != root)
    shared_root = np.arange(size)
    shared_root[arcs.head] = root
    is_outside_fan = (
        (root != shared_root[arcs.head]) | (root == arcs.head) | (tree.parent[root] != root)
    )
    is_fan = (np.bincount(arcs.head[is_outside_fan], minlength=size) == 0)[arcs.head]
    arcs, depth = arcs.filter(is_fan), depth[is_fan]

    target, node, probability = arcs.head[:0], arcs.tail[:0], arcs.q[:0]
    for level in range(depth.max(initial=0), -1, -1):
        leaf_arcs = arcs.filter(depth == level)
        keys = np.concatenate(
            [target * size + tree.parent[node], leaf_arcs.head * size + leaf_arcs.tail]
        )
        keys, probability = union_probabilities(
            keys, np.concatenate([probability * tree.factor[node], leaf_arcs.q])
        )
        target, node = np.divmod(keys, size)
    factors.set_solved(target, node, probability * p[target])
