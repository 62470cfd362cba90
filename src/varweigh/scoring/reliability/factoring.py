"""Exact two-terminal reliability by series-parallel reduction and factoring."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from varweigh.scoring.reliability.dominators import InArcs

# Factoring is exponential in the arc count; a larger network would only exhaust the work limit.
_MAX_ARCS = 100


class WorkLimitError(Exception):
    """The exact solution exceeds the work limit."""


@dataclass
class WorkLimit:
    """Remaining work, in arcs processed, so that results do not depend on machine speed."""

    remaining: int

    def consume(self, arc_count: int) -> None:
        self.remaining -= arc_count
        if self.remaining < 0:
            raise WorkLimitError


class TwoTerminalNetwork:
    """The nodes on paths from `source` to `target`; both terminals are assumed operational."""

    def __init__(
        self,
        in_arcs: Sequence[InArcs] | Mapping[int, InArcs],
        p: Sequence[float] | Mapping[int, float],
        source: int,
        target: int,
        work_limit: WorkLimit,
        intractable_nodes: Container[int] = (),
    ) -> None:
        self.source, self.target, self.work_limit = source, target, work_limit
        self.in_arcs: dict[int, InArcs] = {source: {}}
        self.successors: dict[int, set[int]] = {source: set(), target: set()}
        self.p: dict[int, float] = {}
        queue = [target]
        for node in queue:
            work_limit.consume(len(in_arcs[node]))
            self.p[node] = p[node]
            self.in_arcs[node] = node_arcs = in_arcs[node].copy()
            node_arcs.pop(target, None)
            for tail in node_arcs:
                if tail in self.successors:
                    self.successors[tail].add(node)
                elif tail in intractable_nodes:
                    raise WorkLimitError
                else:
                    self.successors[tail] = {node}
                    queue.append(tail)

    def solve(self, changed: set[int] | None = None) -> float:
        """Return the reliability, conditioning on each arc from the source. Mutates the network."""
        source, target = self.source, self.target
        changed = set(self.p) if changed is None else changed
        value, undecided = 0.0, 1.0
        while True:
            self._reduce(changed)
            if target in self.successors[source]:
                direct = self._remove_arc(source, target)
                value, undecided = value + undecided * direct, undecided * (1 - direct)
            if not (undecided and self.successors[source] and self.in_arcs[target]):
                return value
            node = min(self.successors[source], key=lambda head: len(self.in_arcs[head]))
            q = self._remove_arc(source, node)
            reached = q * self.p[node]
            if reached == 1 or not self.successors[source]:
                undecided *= reached
                changed = self._merge_into_source(node)
                continue
            if sum(map(len, self.in_arcs.values())) > _MAX_ARCS:
                raise WorkLimitError
            value += undecided * reached * self._solve_conditional(node)
            undecided *= 1 - reached
            # Bayesian update of the node's probability, given that this arc did not reach it.
            self.p[node] *= (1 - q) / (1 - reached)
            changed = {node}

    def _solve_conditional(self, node: int) -> float:
        branch = TwoTerminalNetwork(self.in_arcs, self.p, self.source, self.target, self.work_limit)
        return branch.solve(branch._merge_into_source(node) if node in branch.p else set())

    def _merge_into_source(self, node: int) -> set[int]:
        """Contract a reached `node` into the source, and return its neighbours."""
        tails, heads = self._remove_node(node)
        for head, q in heads.items():
            self._add_arc(self.source, head, q)
        return {*tails, *heads}

    def _reduce(self, changed: set[int]) -> None:
        while changed:
            node = changed.pop()
            if node == self.target or node not in self.p:
                continue
            in_arcs, successors = self.in_arcs[node], self.successors[node]
            if in_arcs and successors and len(successors.union(in_arcs)) > 2:
                continue
            # Between two neighbours, a path needs one direction at most, so both may use the node.
            p = self.p[node]
            tails, heads = self._remove_node(node)
            for tail, in_q in tails.items():
                for head, out_q in heads.items():
                    if tail != head:
                        self._add_arc(tail, head, in_q * p * out_q)
            changed.update(tails, heads)

    def _remove_node(self, node: int) -> tuple[InArcs, dict[int, float]]:
        tails = self.in_arcs.pop(node)
        for tail in tails:
            self.successors[tail].remove(node)
        del self.p[node]
        return tails, {head: self.in_arcs[head].pop(node) for head in self.successors.pop(node)}

    def _remove_arc(self, tail: int, head: int) -> float:
        self.successors[tail].remove(head)
        return self.in_arcs[head].pop(tail)

    def _add_arc(self, tail: int, head: int, q: float) -> None:
        other = self.in_arcs[head].get(tail, 0.0)
        self.in_arcs[head][tail] = other + q * (1 - other)
        self.successors[tail].add(head)
