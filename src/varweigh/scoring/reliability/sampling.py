"""Seeded bit-parallel Monte Carlo: each bit of an integer holds one trial."""

from collections.abc import Iterator, Sequence

import numpy as np

from varweigh.scoring.reliability.arrays import FloatArray
from varweigh.scoring.reliability.dominators import InArcs

Z = 4.0
"""Standard errors in a reported error; about 1 value in 15,000 lies outside it."""

_MIN_TRIALS, _MAX_TRIALS = 10_000, 250_000
_TARGET_DRAW_COUNT = 50_000_000
_DRAWS_IN_MEMORY = 2**30
_WORDS_IN_CACHE = 2**15
_DIGITS = 6


def sample_reliability(
    in_arcs: Sequence[InArcs], p: Sequence[float], inner: set[int], trials: int | None, seed: int
) -> tuple[FloatArray, FloatArray]:
    """Return `(proportion, error)` of trials that reach each `inner` node, given all others."""
    order = _order_breadth_first(in_arcs, inner)
    probabilities = np.array([c for node in order for c in (p[node], *in_arcs[node].values())])
    draws = max(1, int(np.count_nonzero(probabilities < 1)))
    trials = trials or min(max(_TARGET_DRAW_COUNT // draws, _MIN_TRIALS), _MAX_TRIALS)
    words, batch = -(-trials // 64), max(1, _DRAWS_IN_MEMORY // 64 // draws)
    random = np.random.Generator(np.random.SFC64(seed))
    hits = np.zeros(len(p))
    for word_offset in range(0, words, batch):
        width = min(batch, words - word_offset)
        reached = _propagate_reachability(
            in_arcs, order, _iter_state_masks(probabilities, width, random), (1 << 64 * width) - 1
        )
        hits[order] += [reached[node].bit_count() for node in order]
    proportion = hits / (64 * words)
    return proportion, compute_sampling_error(proportion, 64 * words)


def compute_sampling_error(proportion: FloatArray, trials: int) -> FloatArray:
    """Return the distance to the farther Wilson bound, which is positive even at 0 and 1."""
    shrinkage = Z * Z / trials
    half_width = np.sqrt(shrinkage * proportion * (1 - proportion) + shrinkage * shrinkage / 4)
    error: FloatArray = (np.abs(0.5 - proportion) * shrinkage + half_width) / (1 + shrinkage)
    return error


def _order_breadth_first(in_arcs: Sequence[InArcs], inner: set[int]) -> list[int]:
    """Return `inner` in breadth-first order, so that propagation needs few sweeps."""
    successors: list[list[int]] = [[] for _ in in_arcs]
    for node in sorted(inner):
        for tail in in_arcs[node]:
            successors[tail].append(node)
    order = [node for node, heads in enumerate(successors) if heads and node not in inner]
    root_count, unvisited = len(order), inner.copy()
    for node in order:
        for head in successors[node]:
            if head in unvisited:
                unvisited.remove(head)
                order.append(head)
    return order[root_count:]


def _propagate_reachability(
    in_arcs: Sequence[InArcs], order: list[int], states: Iterator[int], all_trials_mask: int
) -> list[int]:
    """Return, for each node, the bit mask of the trials in which it is reached."""
    reached = [all_trials_mask] * len(in_arcs)
    successors: list[list[tuple[int, int]]] = [[] for _ in in_arcs]
    for node in order:
        is_operational, reached[node] = next(states), 0
        for tail in in_arcs[node]:
            successors[tail].append((node, is_operational & next(states)))
    is_pending = [bool(bits) for bits in reached]
    sweep = [node for node, bits in enumerate(reached) if bits and successors[node]]
    propagated = [0] * len(in_arcs)
    while sweep:
        for tail in sweep:
            if is_pending[tail]:
                is_pending[tail], bits = False, reached[tail]
                if bits != propagated[tail]:
                    propagated[tail] = bits
                    for head, is_operational in successors[tail]:
                        reached[head] |= bits & is_operational
                        is_pending[head] = True
        sweep = order if any(map(is_pending.__getitem__, order)) else []
    return reached


def _iter_state_masks(
    probabilities: FloatArray, words: int, random: np.random.Generator
) -> Iterator[int]:
    """Yield, for each of `probabilities`, an integer of independent Bernoulli bits."""
    all_trials_mask, step = (1 << 64 * words) - 1, max(1, _WORDS_IN_CACHE // words)
    for start in range(0, len(probabilities), step):
        chunk = probabilities[start : start + step]
        rows = iter(_draw_bernoulli_bits(chunk[chunk < 1], words, random))
        for is_certain in (chunk == 1).tolist():
            yield all_trials_mask if is_certain else int.from_bytes(next(rows).data, "little")


def _draw_bernoulli_bits(
    probabilities: FloatArray, words: int, random: np.random.Generator
) -> np.ndarray:
    """Return `words` 64-bit words of Bernoulli bits for each of `probabilities`.

    Uniform words supply the leading binary digits of a probability, and Poisson-distributed bits
    the remainder. That is exact, and takes a few random words per 64 trials instead of 64.
    """
    minor_probability = np.minimum(probabilities, 1 - probabilities)
    digits = (minor_probability * 2**_DIGITS).astype(np.uint64)
    bits = np.zeros((len(probabilities), words), np.uint64)
    for digit_index in range(_DIGITS):
        digit = -(digits[:, None] >> digit_index & 1)
        # Where the uniform bit is set, this digit decides; elsewhere the lower digits do.
        uniform_bits = random.bit_generator.random_raw(bits.shape)
        uniform_bits &= bits ^ digit
        bits ^= uniform_bits
    # A Poisson number of uniform hits sets each bit independently.
    rate = np.log1p(-(digits / 2**_DIGITS)) - np.log1p(-minor_probability)
    row = np.repeat(np.arange(len(probabilities)), random.poisson(rate * 64 * words))
    hit = row * 64 * words + random.integers(64 * words, size=len(row))
    np.bitwise_or.at(bits.reshape(-1), hit >> 6, np.uint64(1) << (hit & 63).astype(np.uint64))
    bits ^= -(probabilities > 0.5).astype(np.uint64)[:, None]
    return bits
