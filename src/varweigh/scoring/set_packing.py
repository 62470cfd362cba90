"""Exact maximum-weight set packing by branch and bound, for findings with shared origins."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence, Set
from typing import NamedTuple

from varweigh.errors import LimitError

MAX_STEPS = 5_000_000
"""The limit on candidates examined per allele. Thousands of associations need a few thousand."""


class _Candidate(NamedTuple):
    weight: int
    item_index: int
    line: str
    shared_origins: frozenset[Hashable]
    """The origins that at least one other candidate has."""
    dominant_origin: Hashable
    """The most frequent shared origin. Candidates that share it conflict, tightening the bound."""


def solve_set_packing(
    weights: Sequence[int],
    origins: Sequence[Set[Hashable]],
    lines: Sequence[str],
    limits: Mapping[str, int],
) -> list[int]:
    """Return the indices of the maximum-weight subset of items whose `origins` are disjoint.

    At most `limits[line]` items are selected per line. `weights` are integers so that ties are
    exact; a tie selects the earlier item.
    """
    best: tuple[int, tuple[_Candidate, ...]] = (-1, ())
    stack = [(0, best[1], _build_candidates(weights, origins, lines))]
    step_count = 0
    while stack:
        total, selected, remaining = stack.pop()
        capacity = Counter(limits) - Counter(candidate.line for candidate in selected)
        if (step_count := step_count + len(remaining)) > MAX_STEPS:
            raise LimitError(
                f"{len(weights):,} findings share origins in too many ways to choose among them "
                "exactly. Lower N in the rule set's 'studies N' lines."
            )
        remaining = [candidate for candidate in remaining if capacity[candidate.line]]
        if not remaining:
            best = (total, selected) if total > best[0] else best
        elif total + _compute_upper_bound(remaining, capacity) > best[0]:
            branch_candidate, *others = remaining
            disjoint = [
                candidate
                for candidate in others
                if branch_candidate.shared_origins.isdisjoint(candidate.shared_origins)
            ]
            stack += [
                (total, selected, others),
                (total + branch_candidate.weight, (*selected, branch_candidate), disjoint),
            ]
    return sorted(candidate.item_index for candidate in best[1])


def _build_candidates(
    weights: Sequence[int], origins: Sequence[Set[Hashable]], lines: Sequence[str]
) -> list[_Candidate]:
    """Return candidates by descending weight, only the best of those with equal conflicts."""
    origin_counts = Counter(origin for item_origins in origins for origin in item_origins)
    candidates: dict[Hashable, _Candidate] = {}
    for index in sorted(range(len(weights)), key=lambda index: -weights[index]):
        shared_origins = frozenset(origin for origin in origins[index] if origin_counts[origin] > 1)
        dominant_origin = max(
            shared_origins,
            key=lambda origin: (origin_counts[origin], str(origin)),
            default=(index,),
        )
        candidate = _Candidate(weights[index], index, lines[index], shared_origins, dominant_origin)
        candidates.setdefault((lines[index], shared_origins or index), candidate)
    return list(candidates.values())


def _compute_upper_bound(remaining: list[_Candidate], capacity: Counter[str]) -> int:
    """Return an upper bound: each line's best candidates, at most one per dominant origin."""
    free_slots, seen, total = capacity.copy(), set(), 0
    for candidate in remaining:
        if free_slots[candidate.line] and (candidate.line, candidate.dominant_origin) not in seen:
            seen.add((candidate.line, candidate.dominant_origin))
            free_slots[candidate.line] -= 1
            total += candidate.weight
    return total
