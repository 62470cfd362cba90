"""Array representation of a network and of its partial reliability solution."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

IntArray = NDArray[np.int64]
FloatArray = NDArray[np.float64]
BoolArray = NDArray[np.bool_]

SOURCE = 0
"""Index of the source node in every network."""


class Arcs(NamedTuple):
    """Directed edges `tail -> head`, each operational with probability `q`."""

    tail: IntArray
    head: IntArray
    q: FloatArray

    def filter(self, mask: BoolArray) -> Arcs:
        return Arcs(self.tail[mask], self.head[mask], self.q[mask])


@dataclass
class Factors:
    """Each solved node's reliability, as `factor` times that of the dominator `parent`.

    Every path to a node passes through its dominator, and the subpaths before and after it are
    independent, so the two probabilities multiply.
    """

    parent: IntArray
    factor: FloatArray
    error: FloatArray
    is_solved: BoolArray

    @classmethod
    def create_unsolved(cls, size: int) -> Factors:
        nodes = np.arange(size)
        return cls(nodes, np.ones(size), np.zeros(size), nodes == SOURCE)

    def set_solved(self, nodes: IntArray, parent: IntArray, factor: FloatArray) -> None:
        self.parent[nodes], self.factor[nodes], self.is_solved[nodes] = parent, factor, True

    def compute_reliabilities(self) -> tuple[FloatArray, FloatArray]:
        """Return `(value, error)` by node, given an operational source; 0 if unreachable."""
        root, value = find_roots(self.parent, self.factor)
        upper = find_roots(self.parent, self.factor + self.error)[1] if self.error.any() else value
        reached = root == SOURCE
        return np.where(reached, value, 0.0), np.where(reached, upper - value, 0.0)


def find_roots(parent: IntArray, factor: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return each node's root in the forest `parent`, and the product of `factor` up to it.

    A root is its own parent, with a factor of 1. Pointer jumping halves the depth in each round.
    """
    for _ in range(len(parent).bit_length()):
        grandparent = parent[parent]
        if np.array_equal(grandparent, parent):
            break
        factor, parent = factor * factor[parent], grandparent
    return parent, factor


def union_probabilities(keys: IntArray, probabilities: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return the distinct `keys` and, for each, the probability of the union of its events."""
    order = np.argsort(keys, kind="stable")
    keys, probabilities = keys[order], probabilities[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    if len(starts) == len(keys):
        return keys, probabilities
    # Log space avoids rounding very small probabilities to zero.
    with np.errstate(divide="ignore"):
        union = -np.expm1(np.add.reduceat(np.log1p(-probabilities), starts))
    is_single = np.diff(starts, append=len(keys)) == 1
    return keys[starts], np.where(is_single, probabilities[starts], union)
