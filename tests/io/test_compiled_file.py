"""The batches in which a file without an index is stored."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from varweigh.io import store
from varweigh.io.compiled_file import open_compiled_file
from varweigh.io.resource import LocalResource
from varweigh.io.tabix import IndexedFile

ROWS = pl.DataFrame(
    {"chrom": ["1"] * 4 + ["2"] * 4, "start": [10, 20, 30, 40] * 2, "end": [35, 20, 30, 40] * 2}
)


@pytest.fixture
def open_files(tmp_path, monkeypatch):
    """A function that returns a compiled and a plain file of the same `batches`."""
    monkeypatch.setattr(store, "MIN_COMPILED_BYTES", 0)
    (path := tmp_path / "rows.tsv").write_text("content")

    def open_both(batches):
        resource = LocalResource(path)
        compiled = open_compiled_file(resource, tmp_path / "cache", "test", None, lambda: batches)
        return compiled, IndexedFile(resource, None, lambda: batches)

    return open_both


@pytest.mark.parametrize("rows", [ROWS, ROWS.sample(fraction=1, shuffle=True, seed=1)])
def test_batches_give_rows_in_file_order(open_files, rows):
    for _ in range(2):
        compiled, plain = open_files([rows.clear(), *rows.iter_slices(3)])
        for chrom, start, end in [("1", 33, 40), ("2", 1, 99), ("2", 90, 99), ("3", 1, 9)]:
            region = pl.DataFrame({"chrom": chrom, "start": start, "end": end})
            assert_frame_equal(compiled.fetch_regions(region), plain.fetch_regions(region))
        assert_frame_equal(compiled.read_all(), rows)
        assert compiled.list_contigs() == plain.list_contigs()
        assert compiled.get_contig_extents("123") == plain.get_contig_extents("123")


def test_missing_batch_is_rebuilt_only_when_required(open_files, tmp_path):
    batches = list(ROWS.iter_slices(4))
    open_files(batches)[0].read_all()
    (entry,) = (tmp_path / "cache").rglob(store.hash_key("batch 1"))
    entry.unlink()
    for batch, is_rebuilt in zip(batches, (False, True), strict=True):
        assert_frame_equal(open_files(batches)[0].fetch_regions(batch), batch)
        assert entry.exists() == is_rebuilt
