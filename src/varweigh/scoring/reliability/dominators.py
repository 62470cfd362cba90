"""Dominator tree construction: the last node that every path from the source to a node crosses."""

from collections import defaultdict
from dataclasses import dataclass

from varweigh.scoring.reliability.arrays import SOURCE, Arcs

InArcs = dict[int, float]
"""The arcs into one node, as a mapping from tail to probability."""


@dataclass(frozen=True)
class DominatorTree:
    """The subnetwork reachable from the source, renumbered in depth-first preorder."""

    nodes: list[int]
    """Original index of each node."""
    in_arcs: list[InArcs]
    """Excludes back arcs to a dominator, which no simple path uses."""
    dominator: list[int]


def build_dominator_tree(arcs: Arcs) -> DominatorTree:
    tails, heads = arcs.tail.tolist(), arcs.head.tolist()
    preorder_index, parent = _traverse_depth_first(tails, heads)
    in_arcs: list[InArcs] = [{} for _ in parent]
    for tail, head, q in zip(tails, heads, arcs.q.tolist(), strict=True):
        if tail in preorder_index:
            in_arcs[preorder_index[head]][preorder_index[tail]] = q
    dominator = _find_immediate_dominators(in_arcs, parent)
    _drop_back_arcs(in_arcs, dominator)
    return DominatorTree(list(preorder_index), in_arcs, dominator)


def _traverse_depth_first(tails: list[int], heads: list[int]) -> tuple[dict[int, int], list[int]]:
    successors = defaultdict(list)
    for tail, head in zip(tails, heads, strict=True):
        successors[tail].append(head)
    preorder_index, parent = {SOURCE: 0}, [0]
    stack = [(0, iter(successors[SOURCE]))]
    while stack:
        current, remaining_heads = stack[-1]
        for head in remaining_heads:
            if head not in preorder_index:
                preorder_index[head] = len(parent)
                stack.append((len(parent), iter(successors[head])))
                parent.append(current)
                break
        else:
            stack.pop()
    return preorder_index, parent


def _find_immediate_dominators(in_arcs: list[InArcs], parent: list[int]) -> list[int]:
    """Return each node's immediate dominator, by the Semi-NCA variant of Lengauer-Tarjan."""
    size = len(parent)
    semidominator, min_label, ancestor = list(range(size)), list(range(size)), parent.copy()
    for node in range(size - 1, 0, -1):
        minimum = node
        for tail in in_arcs[node]:
            if tail > node and ancestor[tail] > node:
                _compress_path(tail, node, ancestor, min_label)
            if min_label[tail] < minimum:
                minimum = min_label[tail]
        semidominator[node] = min_label[node] = minimum
    dominator = parent.copy()
    for node in range(1, size):
        while dominator[node] > semidominator[node]:
            dominator[node] = dominator[dominator[node]]
    return dominator


def _compress_path(node: int, limit: int, ancestor: list[int], min_label: list[int]) -> None:
    path = []
    while ancestor[node] > limit:
        path.append(node)
        node = ancestor[node]
    top, minimum = ancestor[node], min_label[node]
    for descendant in reversed(path):
        ancestor[descendant] = top
        if min_label[descendant] < minimum:
            minimum = min_label[descendant]
        min_label[descendant] = minimum


def _drop_back_arcs(in_arcs: list[InArcs], dominator: list[int]) -> None:
    """Remove arcs from a node's dominator subtree to that node, in place.

    Each subtree gets a contiguous index range, so that dominance is a range test.
    """
    size = len(dominator)
    subtree_size, first, next_offset = [1] * size, [0] * size, [1] * size
    for node in range(size - 1, 0, -1):
        subtree_size[dominator[node]] += subtree_size[node]
    for node in range(1, size):
        first[node] = next_offset[dominator[node]]
        next_offset[dominator[node]] += subtree_size[node]
        next_offset[node] = first[node] + 1
    for node in range(1, size):
        if subtree_size[node] > 1:
            descendant = range(first[node], first[node] + subtree_size[node])
            in_arcs[node] = {t: q for t, q in in_arcs[node].items() if first[t] not in descendant}
