"""`varweigh data` against a loopback mirror, with a user's catalogue of synthetic files."""

import hashlib
import resource
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.mirror import Mirror, build_tar, build_twobit, build_zip, truncate_response
from support.synthetic_genome import SEQUENCE

from varweigh.errors import SourceError
from varweigh.network.download import Downloader
from varweigh.reference_data import twobit
from varweigh.reference_data.catalogue import Conversion, load_catalogue
from varweigh.reference_data.conversion import convert_file
from varweigh.reference_data.installer import Installer
from varweigh.reference_data.store import DataStore
from varweigh.testing import Response

CATALOGUE = """
[datasets.lab]
title = "Synthetic scores"
licence = "CC0"
source.kind = "table"
source.columns = { chrom = "chrom", pos = "pos", ref = "ref", alt = "alt" }
source.scores.cadd = "score"
convert.path = { format = "table", members = "*.tsv" }

[[datasets.lab.files]]
urls = ["http://127.0.0.1/first/scores.tsv", "http://127.0.0.1/second/scores.tsv"]
"""
FIRST, SECOND = "first/scores.tsv", "second/scores.tsv"


def format_scores(score):
    rows = "".join(f"1\t{pos}\tA\tG\t{score}\n" for pos in range(5000, 0, -1))
    return f"chrom\tpos\tref\talt\tscore\n{rows}".encode()


@pytest.fixture
def mirror(data_directory):
    (data_directory / "catalogue.toml").write_text(CATALOGUE)
    with Mirror({FIRST: format_scores(10)}) as server:
        yield server


@pytest.fixture
def run_data(cli, mirror):
    return lambda *arguments: cli("data", *arguments, "--mirror", mirror.url)


@pytest.fixture
def installed(run_data, mirror):
    """Version 10 is installed, and the mirror has version 20."""
    assert run_data("install", "lab").status == 0
    mirror.files[FIRST] = format_scores(20)
    mirror.calls.clear()


def get_installed_score(data_directory):
    import pysam

    store = DataStore(data_directory, "GRCh38")
    with pysam.TabixFile(store.build_settings("lab", store.read_manifest("lab"))["path"]) as file:
        (row,) = file.fetch("1", 99, 100)
    return int(row.split("\t")[-1])


def assert_update_recovers(run_data, data_directory):
    assert get_installed_score(data_directory) == 10
    assert run_data("update").status == 0
    assert get_installed_score(data_directory) == 20
    assert len(list((data_directory / "GRCh38/lab").iterdir())) == 1


def append_to_file_entry(data_directory, line):
    (data_directory / "catalogue.toml").write_text(f"{CATALOGUE}{line}\n")


def test_unchanged_data_is_not_downloaded_again(run_data, mirror):
    run_data("install", "lab")
    mirror.calls.clear()
    assert "already installed" in run_data("install", "lab").err
    assert "up to date" in run_data("update").err
    assert [call.headers["range"] for call in mirror.calls] == ["bytes=0-0"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "HTTP 404"),
        (b"<!DOCTYPE html><title>Maintenance</title>", "a web page"),
        (b"", "empty"),
        (b"chrom\tpos\tref\talt\tscore\n1\tten\tA\tG\t1\n", "Cannot convert scores.tsv"),
        (b"chrom\tpos\tref\talt\tscore\n", "no rows"),
    ],
)
def test_bad_response_keeps_the_installed_version(
    installed, run_data, mirror, data_directory, content, message
):
    files, mirror.files = mirror.files, {} if content is None else {FIRST: content}
    result = run_data("update")
    assert (result.status, message in result.err) == (1, True)
    mirror.files = files
    assert_update_recovers(run_data, data_directory)


def test_bad_checksum_fails_until_another_address_matches(
    installed, run_data, mirror, data_directory
):
    append_to_file_entry(
        data_directory, f'sha256 = "{hashlib.sha256(format_scores(20)).hexdigest()}"'
    )
    mirror.files[FIRST] = format_scores(30)
    result = run_data("update")
    assert (result.status, "sha256 checksum" in result.err) == (1, True)
    mirror.files[SECOND] = format_scores(20)
    assert_update_recovers(run_data, data_directory)


def test_insufficient_space_stops_before_any_download(installed, run_data, mirror, data_directory):
    append_to_file_entry(data_directory, f"size = {shutil.disk_usage(data_directory).total}")
    result = run_data("update")
    assert (result.status, "MB free" in result.err, mirror.calls) == (1, True, [])


def test_write_failure_keeps_the_installed_version(installed, run_data, data_directory):
    # A file size limit fails a write midway, as a full disk does.
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, limits[1]))
    try:
        result = run_data("update")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (result.status, "Cannot write" in result.err) == (1, True)
    assert_update_recovers(run_data, data_directory)


def test_killed_update_is_resumed(installed, run_data, mirror, data_directory):
    is_resuming, is_killed = threading.Event(), threading.Event()

    def stall_resumed_request(call, response):
        if call.headers.get("range") == "bytes=39999-":
            is_resuming.set()
            is_killed.wait(60)
            return response
        return response if "range" in call.headers else truncate_response(response, 40_000)

    mirror.intercept = stall_resumed_request
    command = [Path(sys.executable).with_name("varweigh"), "data", "update", "--mirror", mirror.url]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        is_resuming.wait(60)
        process.kill()
    is_killed.set()
    mirror.calls.clear()
    assert_update_recovers(run_data, data_directory)
    assert [call.headers["range"] for call in mirror.calls] == ["bytes=0-0", "bytes=39999-"]


def test_second_install_waits_for_the_first(run_data, mirror, data_directory):
    store, is_waiting = DataStore(data_directory, "GRCh38"), threading.Event()
    dataset = load_catalogue(data_directory).datasets["lab"]

    def install():
        with store.acquire_lock(lambda _: is_waiting.set()), Downloader() as downloader:
            Installer(store, downloader, print, lambda *_: None).install("lab", dataset, mirror.url)

    mirror.intercept = lambda call, response: is_waiting.wait(60) and response
    with ThreadPoolExecutor() as pool:
        for future in [pool.submit(install), pool.submit(install)]:
            future.result()
    assert is_waiting.is_set()
    mirror.files[FIRST] = format_scores(20)
    assert_update_recovers(run_data, data_directory)


@pytest.mark.parametrize("build_archive", [build_tar, build_zip])
def test_archive_writes_nothing_outside(run_data, mirror, data_directory, tmp_path, build_archive):
    empty = b"chrom\tpos\tref\talt\tscore\n"
    members = {"../../../../scores.tsv": format_scores(10), f"{tmp_path}/absolute.tsv": empty}
    if build_archive is build_tar:
        members |= {"link.tsv": str(data_directory / "catalogue.toml"), "up": "../../../.."}
        members |= {"up/linked.tsv": empty}
    mirror.files[FIRST] = build_archive(members)
    assert run_data("install", "lab").status == 0
    assert get_installed_score(data_directory) == 10
    assert list(tmp_path.rglob("*.tsv")) == []


@pytest.mark.parametrize(
    "fault", ["changed", "ignores_range", "ignores_if_range", "busy", "redirect"]
)
def test_download_faults_give_the_whole_current_file(mirror, tmp_path, fault):
    def build_faulty_response(call, response):
        if len(mirror.calls) == 1:
            if fault in ("changed", "ignores_if_range"):
                mirror.files[FIRST] = format_scores(20)
            return {
                "busy": Response("", 429, {"Retry-After": "0.01"}),
                "redirect": Response("", 302, {"Location": f"/moved/{FIRST}"}),
            }.get(fault, truncate_response(response, 1000))
        content = mirror.files[FIRST]
        if fault == "ignores_if_range" and "range" in call.headers:
            content_range = f"bytes 999-{len(content) - 1}/{len(content)}"
            return Response(
                content[999:], 206, {**response.headers, "Content-Range": content_range}
            )
        return Response(content) if fault == "ignores_range" else response

    mirror.intercept = build_faulty_response
    with Downloader() as downloader:
        downloader.download(f"{mirror.url}/{FIRST}", tmp_path / "file", lambda *_: None)
    assert (tmp_path / "file").read_bytes() == mirror.files[FIRST]


def test_damaged_installation_is_reported_and_repaired(installed, cli, run_data, data_directory):
    next(data_directory.rglob("rows.tsv.gz")).unlink()
    assert "Run: varweigh data install lab" in cli("rank", "1:100:A:G", "--local").err
    assert run_data("install", "lab").status == 0
    assert get_installed_score(data_directory) == 20


def test_remove_deletes_every_file(installed, cli, data_directory):
    assert cli("data", "remove", "lab").status == 0
    assert list((data_directory / "GRCh38").iterdir()) == []


@pytest.mark.parametrize(
    ("removed", "installed_bundles", "is_base_retained"),
    [("gwas", ["gwas", "exome"], True), ("gwas", ["gwas"], False), ("base", ["exome"], False)],
)
def test_removal_keeps_what_another_bundle_needs(
    tmp_path, removed, installed_bundles, is_base_retained
):
    catalogue = load_catalogue(tmp_path)
    names = catalogue.find_shared_names(
        [removed], catalogue.expand_names(installed_bundles), "GRCh38"
    )
    assert names == ({"phylop", *catalogue.bundles["base"]} if is_base_retained else set())


def test_commercial_skips_restricted_data(run_data, mirror):
    result = run_data("install", "revel", "--commercial")
    assert ("revel is skipped" in result.err, mirror.calls) == (True, [])


@pytest.mark.parametrize(
    ("name", "message"), [("exomes", "Did you mean 'exome'"), ("re2g", 'preset = "re2g"')]
)
def test_name_errors(run_data, name, message):
    result = run_data("install", name)
    assert (result.status, message in result.err) == (2, True)


def test_sources_check_tests_every_address(cli, mirror):
    result = cli("sources", "check", "catalogue", "--mirror", mirror.url)
    assert result.status == 1
    assert "catalogue lab: ok" in result.out
    assert f"{SECOND}: HTTP 404" in result.out
    assert "catalogue clinvar: FAULT" in result.out
    assert any(call.path.endswith("sites.chr22.vcf.bgz.tbi") for call in mirror.calls)


@pytest.mark.parametrize(("row_count", "has_hint"), [(10, False), (1000, True)])
def test_large_input_without_data_names_the_command(cli, tmp_path, row_count, has_hint):
    (path := tmp_path / "in.txt").write_text("".join(f"1:{n + 1}:A:G\n" for n in range(row_count)))
    result = cli("rank", path, "--offline", "--assembly", "GRCh37")
    assert ("varweigh data install exome --assembly GRCh37" in result.err) == has_hint


def test_twobit_conversion_spans_chunks_and_gaps(tmp_path, monkeypatch):
    import pysam

    monkeypatch.setattr(twobit, "_CHUNK_BASES", 600)
    sequence, conversion = f"NNN{SEQUENCE}ACG", Conversion(format="2bit")
    (path := tmp_path / "genome.2bit").write_bytes(content := build_twobit("chr1", sequence))
    convert_file(path, conversion, "GRCh38", output := tmp_path / "genome.fa.gz")
    with pysam.FastaFile(str(output)) as fasta:
        assert fasta.fetch("chr1") == sequence
    path.write_bytes(content[:-1])
    with pytest.raises(SourceError, match="truncated"):
        convert_file(path, conversion, "GRCh38", output)
