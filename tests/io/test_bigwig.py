"""synthetic.bw was written by libBigWig, with one section type on each contig.

chr1, bedGraph:     [9, 10) 0.1, [10, 11) 7.5, [11, 12) -2, [40000, 40001) 3
chr2, variableStep: [100, 105) 1, [200, 205) 2
chr3, fixedStep:    [100, 102) 4, [110, 112) 5, [120, 122) 6
"""

from contextlib import suppress
from math import nan
from pathlib import Path

import numpy as np
import pytest

from varweigh.errors import SourceError
from varweigh.io.bigwig import BigWigFile
from varweigh.io.resource import LocalResource

SYNTHETIC = Path(__file__).with_name("synthetic.bw")


def fetch_maxima(path, contig, intervals):
    return BigWigFile(LocalResource(path)).fetch_maxima(contig, *np.array(intervals).T)


@pytest.mark.parametrize(
    ("contig", "expected"),
    [
        ("chr1", {(0, 50_000): 7.5, (8, 9): nan, (11, 12): -2, (11, 40_001): 3, (12, 13): nan}),
        ("chr2", {(99, 100): nan, (104, 105): 1, (105, 200): nan, (105, 201): 2}),
        ("chr3", {(101, 102): 4, (102, 110): nan, (111, 121): 6, (122, 123): nan}),
    ],
)
def test_section_types(contig, expected):
    maxima = fetch_maxima(SYNTHETIC, contig, list(expected))
    np.testing.assert_array_equal(maxima, list(expected.values()))


def test_truncated_file_raises_or_returns_correct_value(tmp_path):
    data, path, success_count = SYNTHETIC.read_bytes(), tmp_path / "truncated.bw", 0
    for size in range(len(data)):
        path.write_bytes(data[:size])
        with suppress(SourceError):
            assert fetch_maxima(path, "chr3", [(0, 1000)]) == [6]
            success_count += 1
    assert success_count < 10


def test_phylop_agrees_with_oxbow(shared):
    oxbow = pytest.importorskip("oxbow")
    path = shared / "data/public-files/phylop/hg38.phyloP100way.brca1.bw"
    track = np.full(43_400_000, np.nan, np.float32)
    for start, end, value in oxbow.from_bigwig(str(path)).pl()["start", "end", "value"].rows():
        track[start:end] = value
    rng = np.random.default_rng(0)
    starts = np.sort(rng.integers(42_890_000, 43_310_000, 3000))
    intervals = np.stack([starts, starts + rng.choice([1, 2, 50, 3000], len(starts))], axis=1)
    expected = [np.fmax.reduce(track[start:end]) for start, end in intervals]
    assert 0 < np.isnan(expected).sum() < 300
    np.testing.assert_array_equal(fetch_maxima(path, "chr17", intervals), expected)
