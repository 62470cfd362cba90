"""Interval operations on frames of `chrom start end`, 1-based and closed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from varweigh.schema.encoding import split_runs
from varweigh.schema.indexes import Array, expand_ranges, search_sorted

_MAX_POSITION = 2**38
_CONTIG_SHIFT = 40
_MIN_INTEGER = np.iinfo(np.int64).min


class _Intervals(NamedTuple):
    """Rows of a frame on one axis, so that one binary search covers all contigs."""

    rows: Array
    starts: Array
    ends: Array

    def sort(self) -> _Intervals:
        if (self.starts[1:] >= self.starts[:-1]).all():
            return self
        order = self.starts.argsort(kind="stable")
        return _Intervals(*(values.take(order) for values in self))


def merge_intervals(regions: pl.DataFrame, gap: int = 0) -> pl.DataFrame:
    """Merge `regions` that are at most `gap` bases apart into sorted, disjoint intervals."""
    rows, starts, ends = _sort_with_max_end(regions, _list_contigs(regions).sort())
    is_first = np.ones(rows.size, bool)
    is_first[1:] = ends[:-1] + gap + 1 < starts[1:]
    first, last = np.flatnonzero(is_first), np.flatnonzero(np.roll(is_first, -1))
    run_starts = regions.select("chrom", "start")[rows.take(first)]
    return run_starts.with_columns(end=pl.col("start") + pl.Series(ends[last] - starts[first]))


def filter_overlaps(frame: pl.DataFrame, regions: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `frame` that overlap any of `regions`, in their original order."""
    contigs = _list_contigs(regions)
    rows, sorted_regions = _to_intervals(frame, contigs), _sort_with_max_end(regions, contigs)
    # Of the regions that start before a row ends, the last has the maximum end.
    started_counts = search_sorted(sorted_regions.starts, rows.ends, "right")
    max_ends = np.append(_MIN_INTEGER, sorted_regions.ends).take(started_counts)
    return frame[pl.Series(rows.rows[max_ends >= rows.starts])]


def filter_positions(frame: pl.DataFrame, regions: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `frame` whose `chrom pos` is in any of `regions`."""
    positions = frame.select("chrom", start="pos", end="pos").with_row_index()
    return frame[filter_overlaps(positions, regions)["index"]]


class IntervalIndex:
    """Finds the rows of `frame` in regions, at a cost that does not grow with the other rows."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._contigs = _list_contigs(frame)
        self._intervals = _to_intervals(frame, self._contigs).sort()
        self._max_ends = np.maximum.accumulate(self._intervals.ends)

    def find_overlaps(self, regions: pl.DataFrame) -> pl.Series:
        """Return the sorted indexes of the rows that overlap any of `regions`."""
        _, starts, ends = _sort_with_max_end(regions, self._contigs)
        last = search_sorted(self._intervals.starts, ends, "right")
        # A row is tested against only the first region that does not end before the row starts.
        first = np.maximum(search_sorted(self._max_ends, starts, "left"), np.append(0, last)[:-1])
        region_indexes, indexes = _expand_runs(first, last)
        overlaps = self._intervals.ends.take(indexes) >= starts.take(region_indexes)
        rows = self._intervals.rows.take(indexes[overlaps])
        return pl.Series(np.sort(rows, kind="stable").astype(np.uint32))


def find_enclosing_intervals(frame: pl.DataFrame, merged_intervals: pl.DataFrame) -> pl.Series:
    """Return each `frame` row's index in `merged_intervals`, the result of `merge_intervals`."""
    contigs = _list_contigs(merged_intervals)
    starts, positions = (_to_intervals(side, contigs).starts for side in (merged_intervals, frame))
    return pl.Series(search_sorted(starts, positions, "right") - 1)


def find_overlap_pairs(left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
    """Return the row indices `left` and `right` of all overlapping pairs, in unspecified order."""
    contigs = _list_contigs(left)
    a, b = _to_intervals(left, contigs), _to_intervals(right, contigs)
    left_indexes, right_indexes = find_overlap_indexes(a.starts, a.ends, b.starts, b.ends)
    pairs = {"left": a.rows.take(left_indexes), "right": b.rows.take(right_indexes)}
    return pl.DataFrame(pairs).cast(pl.UInt32)


def find_position_pairs(left: pl.DataFrame, right: pl.DataFrame) -> tuple[Array, Array]:
    """Return the indexes of the rows that have the same `chrom pos`, sorted by left and right."""
    contigs = _list_contigs(right)
    a, b = _to_intervals(left, contigs, ["pos"]), _to_intervals(right, contigs, ["pos"]).sort()
    first, stop = (search_sorted(b.starts, a.starts + offset, "left") for offset in (0, 1))
    left_indexes, right_indexes = _expand_runs(first, stop)
    return a.rows.take(left_indexes), b.rows.take(right_indexes)


def find_overlap_indexes(
    left_starts: Array, left_ends: Array, right_starts: Array, right_ends: Array
) -> tuple[Array, Array]:
    """Return the left and right indexes of all overlapping pairs of intervals on one axis.

    This is fastest if the left intervals are the shorter ones, and are nearly sorted.
    """
    # Two intervals overlap if and only if one starts within the other.
    order, starts, ends = _Intervals(np.arange(left_starts.size), left_starts, left_ends).sort()
    first = search_sorted(starts, right_starts, "left")
    outer, inner = _expand_runs(first, search_sorted(starts, right_ends, "right"))
    # Few right intervals start within a left one, so only those are sorted.
    max_ends = np.append(_MIN_INTEGER, np.maximum.accumulate(ends))
    covered = np.flatnonzero(max_ends.take(first) >= right_starts)
    covered = covered[right_starts[covered].argsort(kind="stable")]
    left_outer, right_inner = _expand_runs(
        *(search_sorted(right_starts[covered], bound, "right") for bound in (starts, ends))
    )
    return order.take(np.append(inner, left_outer)), np.append(outer, covered[right_inner])


def join_region_keys(frame: pl.DataFrame, regions: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `frame` that overlap each of `regions`, with that region's `key`."""
    pairs = find_overlap_pairs(regions, frame).sort("left", "right")
    return frame[pairs["right"]].with_columns(regions["key"].gather(pairs["left"]))


def get_contig_offsets(chroms: pl.Series, contigs: pl.Series) -> Array:
    """Return the offsets that put all `contigs` on one axis. Other contigs get a negative one."""
    # Rows are usually grouped by contig, so each run's name is looked up once.
    names, run_lengths = split_runs(chroms)
    name = pl.lit(names).cast(pl.String).cast(pl.Enum(contigs), strict=False)
    codes = pl.select(name.to_physical().cast(pl.Int64).fill_null(-1)).to_series().to_numpy()
    return (codes << _CONTIG_SHIFT).repeat(run_lengths)


def _list_contigs(frame: pl.DataFrame) -> pl.Series:
    """Return the distinct values of `chrom`, in the order of their first rows."""
    names = pl.lit(split_runs(frame["chrom"])[0]).cast(pl.String)
    return pl.select(names.unique(maintain_order=True).drop_nulls()).to_series()


def _to_intervals(
    frame: pl.DataFrame, contigs: pl.Series, names: Sequence[str] = ("start", "end")
) -> _Intervals:
    """Return the rows of `frame` that are on `contigs`, and have the bounds `names`."""
    offsets = get_contig_offsets(frame["chrom"], contigs)
    is_located, bounds = offsets >= 0, []
    for column in map(frame.get_column, names):
        if column.has_nulls():
            is_located &= column.is_not_null().to_numpy()
            column = column.cast(pl.Int64).fill_null(0)
        values = column.to_numpy().astype(np.int64, copy=False)
        bounds.append(values.clip(-_MAX_POSITION, _MAX_POSITION) + offsets)
    rows = np.flatnonzero(is_located)
    if rows.size < frame.height:
        bounds = [values.take(rows) for values in bounds]
    return _Intervals(rows, bounds[0], bounds[-1])


def _sort_with_max_end(regions: pl.DataFrame, contigs: pl.Series) -> _Intervals:
    """Sort `regions` by start, and replace their ends with the cumulative maximum."""
    rows, starts, ends = _to_intervals(regions, contigs).sort()
    return _Intervals(rows, starts, np.maximum.accumulate(ends))


def _expand_runs(first: Array, stop: Array) -> tuple[Array, Array]:
    """Return the pairs (i, j) for which `first[i] <= j < stop[i]`."""
    runs = np.flatnonzero(first < stop)
    first, lengths = first.take(runs), (stop - first).take(runs)
    return runs.repeat(lengths), expand_ranges(first, lengths)
