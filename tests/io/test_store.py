"""Compiled stores return what the file does, whatever the state of the cache."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pysam
import pytest

from varweigh.errors import SourceError
from varweigh.io import compiled_file, genome_store
from varweigh.io.compiled_file import open_compiled_file
from varweigh.io.fasta import Genome
from varweigh.io.file_cache import get_cache_directory, list_cached_files
from varweigh.io.resource import LocalResource
from varweigh.io.store import Store
from varweigh.io.tabix import IndexedFile
from varweigh.reference_data.store import DataStore


@pytest.fixture(autouse=True)
def use_small_chunks(monkeypatch):
    monkeypatch.setattr("varweigh.io.store.MIN_COMPILED_BYTES", 0)
    monkeypatch.setattr(compiled_file, "_CHUNK_BASES", 2**12)
    monkeypatch.setattr(genome_store, "_CHUNK_BASES", 2**8)
    monkeypatch.setattr(genome_store, "_MAX_SPAN_LENGTH", 2**4)


def generate_intervals(seed, count, max_length, contigs="12", max_start=20_000):
    random = np.random.default_rng(seed)
    starts = random.integers(1, max_start, count)
    ends = starts + (random.random(count) ** 8 * max_length).astype(int)
    return pl.DataFrame(
        {"chrom": random.choice(list(contigs), count), "start": starts, "end": ends}
    )


def parse_lines(lines):
    cells = lines.str.split_exact("\t", 3).struct.rename_fields(["chrom", "start", "end", "name"])
    rows = cells.struct.unnest().cast({"start": pl.Int64, "end": pl.Int64})
    if (rows["name"] == "invalid").any():
        raise SourceError("invalid row")
    return rows


def write_table(directory, rows, *, indexed=True):
    path = directory / "rows.tsv"
    rows = rows.sort("chrom", "start") if indexed else rows
    rows.write_csv(path, separator="\t", include_header=False)
    if indexed:
        pysam.tabix_index(str(path), seq_col=0, start_col=1, end_col=2, force=True)
    return LocalResource(path.with_suffix(".tsv.gz") if indexed else path)


def generate_rows(seed):
    return generate_intervals(seed, 400, 9000).with_columns(name=pl.format("n{}", pl.row_index()))


def list_entries(cache):
    return list(cache.glob("files/*/*/*/*"))


@pytest.mark.parametrize("indexed", [True, False])
def test_stored_rows_equal_the_files(tmp_path, indexed):
    resource = write_table(tmp_path, generate_rows(0), indexed=indexed)
    expected = IndexedFile(resource, parse_lines)
    compiled = open_compiled_file(resource, tmp_path, "", parse_lines)
    compiled.fetch_regions(generate_intervals(0, 50, 30_000))
    assert compiled.list_contigs() == expected.list_contigs()
    reopened = open_compiled_file(resource, tmp_path, "", None)  # parsing would fail
    assert reopened.get_contig_extents("123") == expected.get_contig_extents("123")
    for seed, count in enumerate([1, 2, 5, 30, 300]):
        regions = generate_intervals(seed, count, 6000, "12" if count < 5 else "123")
        assert reopened.fetch_regions(regions).equals(expected.fetch_regions(regions))


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + b"\xff\x01" + data[101:]],
    ids=["empty", "truncated", "overwritten"],
)
def test_damaged_entries_are_rebuilt(tmp_path, damage):
    resource, regions = write_table(tmp_path, generate_rows(0)), generate_intervals(1, 30, 100)
    expected = open_compiled_file(resource, tmp_path, "", parse_lines).fetch_regions(regions)
    for path in list_entries(tmp_path):
        path.write_bytes(damage(path.read_bytes()))
    for parse in parse_lines, None:
        file = open_compiled_file(resource, tmp_path, "", parse)
        assert file.fetch_regions(regions).equals(expected)


def test_new_version_replaces_the_stale_store(tmp_path):
    regions = generate_intervals(1, 30, 100)
    for seed in range(2):
        resource = write_table(tmp_path, generate_rows(seed))
        rows = open_compiled_file(resource, tmp_path, "", parse_lines).fetch_regions(regions)
        assert rows.equals(IndexedFile(resource, parse_lines).fetch_regions(regions))
    assert len(list(tmp_path.glob("files/*/*/"))) == 1


def test_new_index_replaces_the_stale_store(tmp_path):
    resource, regions = write_table(tmp_path, generate_rows(0)), generate_intervals(1, 30, 100)
    open_compiled_file(resource, tmp_path, "", parse_lines).fetch_regions(regions)
    assert not open_compiled_file(resource, tmp_path, "", parse_lines).header
    pysam.tabix_index(str(resource), seq_col=0, start_col=1, end_col=2, line_skip=300, force=True)
    file = open_compiled_file(resource, tmp_path, "", parse_lines)
    assert len(file.header) == 300
    assert file.fetch_regions(regions)["chrom"].unique().to_list() == ["2"]


@pytest.mark.parametrize("min_compiled_bytes", [0, 2**30])
def test_file_replaced_after_a_query_is_an_error(tmp_path, monkeypatch, min_compiled_bytes):
    monkeypatch.setattr("varweigh.io.store.MIN_COMPILED_BYTES", min_compiled_bytes)
    file = open_compiled_file(write_table(tmp_path, generate_rows(0)), tmp_path, "", parse_lines)
    assert file.fetch_regions(generate_intervals(1, 30, 100, "1")).height
    write_table(tmp_path, generate_rows(1))
    with pytest.raises(SourceError, match=r"rows\.tsv\.gz changed after it was opened"):
        file.fetch_regions(generate_intervals(1, 30, 100, "2"))


def test_genome_replaced_after_a_query_is_an_error(tmp_path):
    (path := tmp_path / "g.fa").write_text(">1\nACGT\n")
    genome = Genome(LocalResource(path), tmp_path)
    assert genome.fetch("1", 1, 2) == b"AC"
    path.write_text(">1\nTTTTT\n")
    with pytest.raises(SourceError, match="changed after it was opened"):
        genome.fetch("1", 3, 4)


@pytest.mark.parametrize(
    ("age_days", "expected"),
    [
        (0, {"used", "unused", "staging", "deleted", "rsids"}),
        (2, {"used", "unused", "rsids"}),
        (31, {"used", "rsids"}),
    ],
)
def test_new_store_prunes_expired_data(tmp_path, age_days, expected):
    cache = tmp_path / "cache"
    existing, deleted = resources = [LocalResource(tmp_path / name) for name in "ab"]
    for resource in resources:
        resource.path.touch()
    for resource, purpose in (existing, "used"), (existing, "unused"), (deleted, "deleted"):
        Store(resource, cache, purpose).write_bytes("entry", purpose.encode())
    rsids = get_cache_directory(existing, lambda d: (d / "0").write_text("rsids".rjust(13)), cache)
    (staging_directory := rsids.with_name("tmp1234")).mkdir()
    (staging_directory / "entry").write_text("staging".rjust(15))
    deleted.path.unlink()
    for path in cache.rglob("*"):
        os.utime(path, (time.time() - age_days * 86_400,) * 2)
    Store(existing, cache, "used")
    Store(existing, cache, "new").write_bytes("entry", b"new")
    contents = {path.read_bytes()[8:].decode() for path in list_entries(cache)}
    assert contents == expected | {"new"}


def test_removing_a_data_set_deletes_its_stores(tmp_path):
    data_store = DataStore(tmp_path, "GRCh38")
    for name in "removed", "retained":
        (directory := data_store.get_dataset_directory(name)).mkdir(parents=True)
        resource = write_table(directory, generate_rows(0))
        Store(resource, None, "").write_bytes("entry", b"content")
    data_store.remove("removed")
    locations = [file.location for file in list_cached_files(None)]
    assert [path for path in locations if path.startswith(str(tmp_path))] == [resource.location]


def test_unwritable_cache_changes_no_result(tmp_path):
    resource, regions = write_table(tmp_path, generate_rows(0)), generate_intervals(1, 30, 100)
    file = open_compiled_file(resource, resource.path, "", parse_lines)
    expected = IndexedFile(resource, parse_lines).fetch_regions(regions)
    assert all(file.fetch_regions(regions).equals(expected) for _ in range(2))


def test_sparse_query_compiles_no_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr(compiled_file, "_CHUNK_BASES", 2**23)
    monkeypatch.setattr(compiled_file, "_WINDOW_COST_BYTES", 1)
    file = open_compiled_file(write_table(tmp_path, generate_rows(0)), tmp_path, "", parse_lines)
    assert file.fetch_regions(pl.DataFrame({"chrom": "1", "start": 1, "end": 900})).height
    assert not file.store.has_entry("1:0")


def test_invalid_row_fails_only_the_queries_that_read_it(tmp_path):
    rows = {"chrom": "1", "start": [10, 900], "end": [10, 900], "name": ["valid", "invalid"]}
    file = open_compiled_file(write_table(tmp_path, pl.DataFrame(rows)), tmp_path, "", parse_lines)
    with pytest.raises(SourceError, match="invalid row"):
        file.fetch_regions(pl.DataFrame({"chrom": "1", "start": 900, "end": 900}))
    assert file.fetch_regions(pl.DataFrame({"chrom": "1", "start": 10, "end": 10})).height == 1


def test_concurrent_writers_never_expose_a_partial_entry(tmp_path):
    resource, content = write_table(tmp_path, generate_rows(0)), bytes(range(256)) * 4000

    def write_and_read(_):
        Store(resource, tmp_path, "").write_bytes("entry", content)
        return Store(resource, tmp_path, "").read_bytes("entry") == content

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_read, range(16)))
    assert len(list_entries(tmp_path)) == 1


def test_stored_genome_equals_the_fasta(tmp_path):
    random = np.random.default_rng(0)
    sequences = {chrom: "".join(random.choice(list("ACGTacgtNR"), 1001)) for chrom in "12"}
    (path := tmp_path / "g.fa").write_text("".join(f">{c}\n{s}\n" for c, s in sequences.items()))
    spans = generate_intervals(0, 2000, 40, "123", 1100).with_columns(
        pl.col("start") - 20, pl.col("end") - 21
    )
    for _ in range(2):
        genome = Genome(LocalResource(path), tmp_path)
        expected = [genome.fetch(*span).decode() for span in spans.iter_rows()]
        assert genome.fetch_sequences(spans, partial=True).to_list() == expected
        assert len(list_entries(tmp_path)) == 8  # none beyond the two contigs


def test_cache_command_lists_and_clears_stores(tmp_path, cli):
    resource = write_table(tmp_path, generate_rows(0))
    Store(resource, None, "").write_bytes("entry", bytes(300_000))
    assert f"{resource}\t0.3" in cli("cache", "--format", "tsv").out
    assert "Deleted 0.3 MB" in cli("cache", "--clear").err
    assert not list_cached_files(None)
    assert resource.exists()
