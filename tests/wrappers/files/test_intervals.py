"""BED and bigWig sources, on synthetic tracks."""

from pathlib import Path

import pytest
from support import synthetic_genome
from support.tables import open_toml_source, query_entity

from varweigh.errors import SourceError

BIGWIG = Path(__file__).parents[2] / "io" / "synthetic.bw"
ENHANCER = 'constants.kind = "enhancer"'


def create_bed_source(directory, text, toml=ENHANCER):
    (directory / "a.bed").write_text(text)
    return open_toml_source(directory, f'path = "a.bed"\n{toml}', "bed")


@pytest.mark.parametrize(
    "preamble",
    ["", "chrom\tstart\tend\n", "#chrom\tstart\tend\n", 'browser hide all\ntrack name="a b"\n'],
)
def test_interval_ends(tmp_path, preamble):
    inside = ["1:101:A:G", "1:200:A:G", "1:100:AC:A", "1:101:A:AC", "1:199:A:AC"]
    outside = ["1:100:A:G", "1:201:A:G", "1:99:AC:A", "1:200:AC:A", "1:100:A:AC", "1:200:A:AC"]
    result = query_entity(
        create_bed_source(tmp_path, preamble + "chr1\t100\t200\n"),
        "RegulatoryFeature",
        *inside,
        *outside,
    )
    assert result.records.select("key", "kind", "feature", "match").rows() == [
        (key, "enhancer", "1:101-200", "interval") for key in inside
    ]
    assert not result.gaps


def test_nested_intervals_with_index(tmp_path):
    (tmp_path / "a.bed").write_text("1\t0\t90000\twide\n1\t10\t20\tsmall\n1\t50000\t50001\tfar\n")
    synthetic_genome.compress_and_index(tmp_path / "a.bed", "bed")
    track = open_toml_source(tmp_path, f'path = "a.bed.gz"\ncolumns.feature = 4\n{ENHANCER}', "bed")
    result = query_entity(track, "RegulatoryFeature", "1:15:A:G", "1:50001:A:G", "X:15:A:G")
    assert result.records["feature"].to_list() == ["wide", "small", "wide", "far"]
    assert list(result.gaps) == ["X:15:A:G"]


def test_bigwig_returns_maximum_over_changed_bases(tmp_path):
    track = open_toml_source(tmp_path, f"path = '{BIGWIG}'\nmethod = 'phyloP'", "bigwig")
    expected = {"10:A:G": 0.1, "10:ACC:A": 7.5, "11:AC:A": -2, "10:A:AT": 7.5, "40001:A:G": 3}
    absent = ["1:13:A:G", "1:60000:A:G", "9:10:A:G"]
    result = query_entity(track, "Prediction", *(f"1:{key}" for key in expected), *absent)
    assert {key[2:]: score for key, score in result.records["key", "score"].rows()} == expected
    assert set(result.records["method"]) == {"phylop"}
    assert sorted(result.gaps) == absent
    assert query_entity(track, "Prediction", "9:10:A:G").records.is_empty()


def test_bigwig_rejects_wiggle_text(tmp_path):
    (tmp_path / "a.bw").write_text("fixedStep chrom=1 start=1\n" * 9)
    with pytest.raises(SourceError, match="as bigWig"):
        open_toml_source(tmp_path, 'path = "a.bw"\nmethod = "phylop"', "bigwig").offers()


def test_bedgraph_scores(tmp_path):
    (tmp_path / "a.bedGraph").write_text("chr1\t9\t10\t0.1\nchr1\t10\t12\t7.5\n")
    track = open_toml_source(tmp_path, 'path = "a.bedGraph"\nscores = { phylop = 4 }', "bed")
    records = query_entity(track, "Prediction", "1:10:A:G", "1:12:A:G").records
    assert records["method", "score"].rows() == [("phylop", 0.1), ("phylop", 7.5)]
