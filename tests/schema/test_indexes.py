import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from varweigh.schema.indexes import expand_ranges, find_distinct_rows, find_group_maxima


@pytest.mark.parametrize("size", [0, 1, 300])
def test_group_maxima_equal_brute_force(size):
    generator = np.random.default_rng(size)
    groups, integers = generator.integers(0, 40, size), generator.integers(-1, 2, size)
    floats = generator.choice([-np.inf, 0.5, 2.0], size)
    expected = [
        max(np.flatnonzero(groups == group), key=lambda index: (integers[index], floats[index]))
        for group in set(groups)
    ]
    assert find_group_maxima(groups, integers, floats).tolist() == sorted(expected)


@given(st.lists(st.tuples(st.sampled_from(["a", "", None]), st.sampled_from([0, -7, None]))))
def test_distinct_rows_reconstruct_the_frame(rows):
    frame = pl.DataFrame(rows, {"text": str, "number": int}, orient="row")
    distinct_rows, indexes = find_distinct_rows(frame)
    assert distinct_rows.size == len(set(rows))
    assert frame[distinct_rows][indexes].rows() == rows


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 3))))
def test_expand_ranges_equals_brute_force(ranges):
    expected = [index for start, length in ranges for index in range(start, start + length)]
    assert expand_ranges(*np.array(ranges, np.int64).reshape(-1, 2).T).tolist() == expected
