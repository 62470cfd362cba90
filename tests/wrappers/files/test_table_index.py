"""An indexed table gives the same records through its index and through its store."""

import pysam
import pytest
from support.tables import open_toml_source, query_entity

from varweigh.errors import SourceError

SCORE_TOML = "columns = { chrom = 1, pos = 2, ref = 3, alt = 4 }\nscores.cadd = 5\n"


@pytest.fixture(params=[0, 2**30], ids=["compiled", "tabix"], autouse=True)
def select_reader(request, monkeypatch):
    monkeypatch.setattr("varweigh.io.store.MIN_COMPILED_BYTES", request.param)


def open_indexed_table(directory, rows, toml, *, position_index=1, **options):
    path = directory / "rows.tsv"
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    pysam.tabix_index(str(path), seq_col=0, start_col=position_index, end_col=position_index)
    return open_toml_source(directory, f'path = "rows.tsv.gz"\nheader = false\n{toml}', **options)


@pytest.mark.parametrize(
    ("prefix_length", "normalized", "expected_count"),
    [(41, "false", 1), (500, "false", 1), (501, "false", 0), (41, "true", 0), (0, "true", 1)],
)
def test_untrimmed_row(tmp_path, prefix_length, normalized, expected_count):
    prefix = "C" * prefix_length
    rows = [(1, 2000 - prefix_length, f"{prefix}A", f"{prefix}G", 0.5), (1, 9000, "A", "G", 0.1)]
    source = open_indexed_table(tmp_path, rows, f"{SCORE_TOML}normalized = {normalized}")
    assert query_entity(source, "Prediction", "1:2000:A:G").records.height == expected_count
    assert any("ignored" in note for note in source.check().notes) == (not expected_count)


def test_region_includes_a_row_that_left_alignment_moves_into_it(tmp_path):
    (genome := tmp_path / "g.fa").write_text(f">1\n{'C' * 10}{'A' * 50}{'G' * 10}\n")
    toml = f"{SCORE_TOML}identifies = true"
    source = open_indexed_table(tmp_path, [(1, 59, "AA", "A", 0.5)], toml, genome=genome)
    records = query_entity(source, "Variant", "1:5-15", takes="region").records
    assert records["pos", "ref", "alt"].rows() == [(10, "CA", "C")]


def test_index_on_another_position_column_is_an_error(tmp_path):
    source = open_indexed_table(
        tmp_path, [(1, 2000, "A", "G", 0.5, 7000)], SCORE_TOML, position_index=5
    )
    with pytest.raises(SourceError, match=r"index of .* mapped to `pos`"):
        query_entity(source, "Prediction", "1:2000:A:G")


def test_index_without_the_end_column_is_an_error(tmp_path):
    source = open_indexed_table(
        tmp_path, [(1, 100, 9000)], "constants.kind = 'enhancer'", kind="bed"
    )
    with pytest.raises(SourceError, match=r"index of .* mapped to `end`"):
        query_entity(source, "RegulatoryFeature", "1:2000:A:G")
