"""Position weight matrices, scored on both alleles and both strands."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.float32]

FLANK = 35
"""Bases on each side of an allele. The widest matrix has 33 positions."""

_PSEUDOCOUNT = 0.8
_INFORMATIVE_BITS = 1.0
_CHUNK_SIZE = 1000
_STEPS = 1000
"""The number of steps to which scores are rounded to compute their distribution."""
# An N is none of the four, so it scores as the worst base.
_ONE_HOT = np.zeros((256, 4), np.float32)
_ONE_HOT[list(b"ACGT")] = np.eye(4)


@dataclass(frozen=True, eq=False)
class Motif:
    matrix: str
    factor: str
    counts: Sequence[Sequence[float]]
    """The counts of A, C, G and T at each position."""
    family: str | None = None


class _MatrixStack:
    """Matrices of one width, scaled so that window scores range from 0 to 1."""

    def __init__(self, motifs: Sequence[Motif]) -> None:
        self.motifs, self.width = motifs, len(motifs[0].counts)
        counts = np.array([motif.counts for motif in motifs]) + _PSEUDOCOUNT / 4
        frequencies = counts / counts.sum(axis=2, keepdims=True)
        log_odds = np.log2(frequencies / 0.25)
        gains = log_odds - log_odds.min(axis=2, keepdims=True)
        gains /= gains.max(axis=2).sum(axis=1)[:, None, None]
        bits = (frequencies * log_odds).sum(axis=2)
        # The reverse strand uses the reverse complement of the matrix.
        both_strands = np.concatenate([gains, gains[:, ::-1, ::-1]])
        self._weights = (
            both_strands.transpose(2, 1, 0).reshape(4 * self.width, -1).astype(np.float32)
        )
        self.bits = np.stack([bits, bits[:, ::-1]])
        self._tails = _compute_tail_probabilities(np.rint(gains * _STEPS).astype(np.int64))

    def get_score_thresholds(self, p_value: float) -> Floats:
        """Return, per matrix, the lowest score that at most `p_value` of random windows reach."""
        is_significant = self._tails <= p_value
        thresholds = (is_significant.argmax(axis=1) - 0.5) / _STEPS
        is_reachable = (is_significant & (self._tails > 0)).any(axis=1)
        return np.where(is_reachable, thresholds, np.inf).astype(np.float32)

    def score_windows(self, sequences: Floats) -> Floats:
        """Score the windows that overlap the allele, as [sequence, window and strand, matrix]."""
        margin = FLANK - self.width + 1
        windows = sliding_window_view(sequences[:, margin:-margin], self.width, axis=1)
        scores = windows.reshape(-1, 4 * self.width) @ self._weights
        return scores.reshape(len(sequences), -1, len(self.motifs))


def _compute_tail_probabilities(steps: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return P(score >= s) as [matrix, s], under a uniform base distribution."""
    count, width, _ = steps.shape
    size = _STEPS + width
    probabilities = np.zeros((count, size))
    probabilities[:, 0] = 1
    rows, columns = np.arange(count)[:, None], np.arange(size)
    for position in range(width):
        # Nothing wraps around, as the scores so far leave room for those still to come.
        previous_scores = (columns - steps[:, position, base, None] for base in range(4))
        probabilities = np.mean(
            [probabilities[rows, previous] for previous in previous_scores], axis=0
        )
    return probabilities[:, ::-1].cumsum(axis=1)[:, ::-1]


@cache
def _build_stacks(motifs: tuple[Motif, ...]) -> list[_MatrixStack]:
    def get_width(motif: Motif) -> int:
        return len(motif.counts)

    return [
        _MatrixStack(list(group)) for _, group in groupby(sorted(motifs, key=get_width), get_width)
    ]


def _encode_one_hot(alleles: pl.DataFrame, allele: str) -> Floats:
    text = "".join(alleles["left"] + alleles[allele] + alleles["right"])
    return _ONE_HOT[np.frombuffer(text.encode(), np.uint8).reshape(alleles.height, -1)]


def score_motif_changes(
    alleles: pl.DataFrame,
    motifs: tuple[Motif, ...],
    threshold: float,
    p_value: float,
    min_change: float,
) -> pl.DataFrame:
    """Return `MotifChange` records for the columns `key left ref alt right` of `alleles`.

    `left` and `right` are uppercase flanks of `FLANK` bases. An allele's score is that of its best
    window. A record is returned if REF or ALT reaches both `threshold` and `p_value`, and their
    scores differ by at least `min_change`.
    """
    stacks = [
        (stack, np.maximum(threshold, stack.get_score_thresholds(p_value)))
        for stack in _build_stacks(motifs)
    ]
    sized = alleles.with_columns(sizes=pl.struct(pl.col("ref", "alt").str.len_bytes()))
    frames = [
        frame
        for group in sized.partition_by("sizes")
        for chunk in group.iter_slices(_CHUNK_SIZE)
        for frame in _score_chunk(chunk, stacks, min_change)
    ]
    if not frames:
        return pl.DataFrame(schema={"key": pl.String})
    ref, alt = (pl.col(name).cast(pl.Float64).round(3) for name in ("ref_score", "alt_score"))
    records = pl.concat(frames).with_columns(ref, alt, change=(alt - ref).round(3))
    return records.join(_build_motif_table(motifs), on="matrix").sort("key", "matrix")


def _build_motif_table(motifs: Sequence[Motif]) -> pl.DataFrame:
    """Return `matrix factor origins`. A family's motifs are near-identical, so share an origin."""
    rows = [(m.matrix, m.factor, [f"motif:{m.family or m.factor}"]) for m in motifs]
    return pl.DataFrame(rows, ["matrix", "factor", "origins"], orient="row")


def _score_chunk(
    alleles: pl.DataFrame, stacks: list[tuple[_MatrixStack, Floats]], min_change: float
) -> Iterator[pl.DataFrame]:
    refs, alts = _encode_one_hot(alleles, "ref"), _encode_one_hot(alleles, "alt")
    is_snv = len(alleles["ref"][0]) == len(alleles["alt"][0]) == 1
    for stack, threshold in stacks:
        ref_scores, alt_scores = stack.score_windows(refs), stack.score_windows(alts)
        ref, alt = ref_scores.max(axis=1), alt_scores.max(axis=1)
        row, motif = np.nonzero(
            (np.maximum(ref, alt) >= threshold) & (abs(alt - ref) >= min_change)
        )
        informative = None
        if is_snv:
            best = np.maximum(ref_scores[row, :, motif], alt_scores[row, :, motif]).argmax(axis=1)
            window, strand = np.divmod(best, 2)
            informative = stack.bits[strand, motif, stack.width - 1 - window] >= _INFORMATIVE_BITS
        yield pl.DataFrame(
            {
                "key": alleles["key"].gather(row),
                "matrix": pl.Series([m.matrix for m in stack.motifs]).gather(motif),
                "ref_score": ref[row, motif],
                "alt_score": alt[row, motif],
                "informative": informative,
            },
            schema_overrides={"informative": pl.Boolean},
        )
