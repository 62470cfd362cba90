import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from varweigh.genomics.intervals import (
    IntervalIndex,
    filter_overlaps,
    find_overlap_pairs,
    find_position_pairs,
    merge_intervals,
)

SPANS = st.lists(
    st.tuples(st.sampled_from("12"), st.integers(1, 40), st.integers(0, 9)), max_size=12
)
POSITIONS = st.lists(st.tuples(st.sampled_from(["1", "2", None]), st.sampled_from([1, 2, 9, None])))


def make_regions(*rows):
    return pl.DataFrame(rows, {"chrom": str, "start": int, "end": int}, orient="row")


@given(SPANS, SPANS)
def test_interval_operations_match_brute_force(left, right):
    a, b = ([(c, start, start + n) for c, start, n in side] for side in (left, right))
    bases = [[{(c, p) for p in range(s, e + 1)} for c, s, e in side] for side in (a, b)]
    pairs = [(i, j) for i, x in enumerate(bases[0]) for j, y in enumerate(bases[1]) if x & y]
    assert sorted(find_overlap_pairs(make_regions(*a), make_regions(*b)).rows()) == pairs
    assert filter_overlaps(make_regions(*a), make_regions(*b)).rows() == [a[i] for i in dict(pairs)]
    runs = [(c, p) for c, s, e in merge_intervals(make_regions(*a)).rows() for p in range(s, e + 1)]
    assert runs == sorted(set().union(*bases[0]))
    overlapping_rows = IntervalIndex(make_regions(*a)).find_overlaps(make_regions(*b))
    assert overlapping_rows.to_list() == list(dict(pairs))


@given(POSITIONS, POSITIONS)
def test_position_pairs_match_brute_force(left, right):
    frames = (
        pl.DataFrame(rows, {"chrom": str, "pos": int}, orient="row") for rows in (left, right)
    )
    expected = [
        (i, j) for i, a in enumerate(left) for j, b in enumerate(right) if a == b and None not in a
    ]
    assert list(zip(*find_position_pairs(*frames), strict=True)) == expected
