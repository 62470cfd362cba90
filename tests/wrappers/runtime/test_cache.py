"""Caching of web results."""

import asyncio
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from support.fake_server import FakeServer
from support.minimal_source import (
    KEYS,
    MINIMAL_SERVICE,
    MinimalSource,
    build_request,
    get_outcomes,
    query_scores,
)

from varweigh.testing import ask, open_source
from varweigh.wrappers.source import Environment


def test_cache_hit_preserves_timestamp_and_release(tmp_path):
    environment = Environment(cache=tmp_path)
    with FakeServer(MINIMAL_SERVICE) as server:
        first, call_count = query_scores(server, [*KEYS, "rs0"], environment), len(server.calls)
        source = open_source(MinimalSource, environment, url=server.url)
        assert ask(source, "scores", [*KEYS, "rs0"]) == first
        assert len(server.calls) == call_count
        query_scores(server, [*KEYS, "rs99"], environment)
    assert server.calls[-1].json == ["rs99"]
    assert first.outcomes["rs0"] == "nothing_there"
    assert first.values("Prediction", "release") == {source.about().release} == {"7"}


def test_cache_namespace_depends_on_url_assembly_and_options(tmp_path):
    environment = Environment(cache=tmp_path)
    with FakeServer(MINIMAL_SERVICE) as server:
        source = open_source(MinimalSource, environment, url=server.url)
        for options in ({}, {"assembly": "GRCh37"}, {"population": "AFR"}, {"min_r2": 0.1}):
            ask(source, "scores", ["rs1"], **options)
        query_scores(server, ["rs1"], environment, url=server.url + "/v2")
        query_scores(server, ["rs1"], environment, belief=0.5, rate=100)
    assert len(server.calls) == 4


def test_cache_honours_offline_and_refresh(tmp_path):
    environment = Environment(cache=tmp_path)
    with FakeServer(MINIMAL_SERVICE) as server:
        query_scores(server, ["rs1"], environment)
        offline = query_scores(server, ["rs1", "rs2"], replace(environment, offline=True))
        expired = query_scores(server, ["rs1"], replace(environment, offline=True, cache_hours=0))
        assert len(server.calls) == 1
        query_scores(server, ["rs1"], replace(environment, refresh=True))
        assert len(server.calls) == 2
    assert offline.outcomes == {"rs1": "answered", "rs2": "not_asked"}
    assert offline.reasons["rs2"] == "offline, and not cached"
    assert "expired" in expired.reasons["rs1"]


def test_cache_serves_expired_entry_only_during_outage(tmp_path):
    environment = Environment(cache=tmp_path, cache_hours=0)
    with FakeServer(MINIMAL_SERVICE, speed=2) as server:
        query_scores(server, ["rs1"], environment)
        live = query_scores(server, ["rs1"], environment)
        assert (len(server.calls), live.stale) == (2, set())
        server.fault = "503"
        result = query_scores(server, ["rs1", "rs2"], environment)
    assert result.outcomes == {"rs1": "answered", "rs2": "failed"}
    assert result.stale == {"rs1"}
    assert result["Prediction"] == live["Prediction"]


async def test_cache_resumes_cancelled_run(tmp_path):
    environment, released = Environment(cache=tmp_path), threading.Event()

    def build_response(call, keys):
        if "rs21" in keys:
            released.wait()
        return MINIMAL_SERVICE.build_response(call, keys)

    async def cancel_query(offer):
        progress_counts = []
        task = asyncio.create_task(
            offer.ask(build_request(KEYS, report_progress=progress_counts.append))
        )
        while sum(progress_counts) < 20:
            await asyncio.sleep(0.005)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

    with FakeServer(replace(MINIMAL_SERVICE, build_response=build_response)) as server:
        (offer,) = open_source(MinimalSource, environment, url=server.url, connections=1).offers()
        await cancel_query(offer)
        released.set()
        server.calls.clear()
        result = await asyncio.to_thread(query_scores, server, KEYS, environment)
    assert get_outcomes(result) == {"answered"}
    assert {key for call in server.calls for key in call.json} == set(KEYS[20:])


@pytest.mark.parametrize("corruption", ["file", "row", "directory"])
def test_cache_corruption_does_not_fail_query(corruption, tmp_path, caplog):
    cache_directory = tmp_path / "cache"
    with FakeServer(MINIMAL_SERVICE) as server:
        if corruption == "directory":
            cache_directory.write_text("not a directory")
        else:
            query_scores(server, KEYS, Environment(cache=cache_directory))
        if corruption == "file":
            (cache_directory / "answers.sqlite").write_bytes(b"not a database" * 100)
        if corruption == "row":
            with (
                closing(sqlite3.connect(cache_directory / "answers.sqlite")) as connection,
                connection,
            ):
                connection.execute("UPDATE answers SET answer = x'00'")
        assert get_outcomes(query_scores(server, KEYS, Environment(cache=cache_directory))) == {
            "answered"
        }
        again = query_scores(server, KEYS, Environment(cache=cache_directory, offline=True))
    assert get_outcomes(again) == {"not_asked" if corruption == "directory" else "answered"}
    assert ("cannot be used" in caplog.text) == (corruption != "row")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX resource limits")
def test_cache_tolerates_concurrent_processes_and_full_disk(tmp_path):
    script = """
import pathlib, resource, sys
from support.minimal_source import MinimalSource
from varweigh.testing import ask, open_source
from varweigh.wrappers.source import Environment
url, cache_directory, first_id, max_bytes = sys.argv[1:]
resource.setrlimit(resource.RLIMIT_FSIZE, (int(max_bytes), int(max_bytes)))
source = open_source(MinimalSource, Environment(cache=pathlib.Path(cache_directory)), url=url)
result = ask(source, "scores", [f"rs{n}" for n in range(int(first_id), 301, 2)])
assert set(result.outcomes.values()) == {"answered"}
"""
    runs = [(tmp_path, 1, -1), (tmp_path, 2, -1), (tmp_path / "full", 1, 100)]
    with FakeServer(MINIMAL_SERVICE) as server:
        commands = [
            [sys.executable, "-B", "-c", script, server.url, *map(str, run)] for run in runs
        ]
        options = {"cwd": Path(__file__).parents[2], "stderr": subprocess.PIPE, "text": True}
        processes = [subprocess.Popen(command, **options) for command in commands]
        errors = [process.communicate()[1] for process in processes]
        all_keys = [f"rs{n}" for n in range(1, 301)]
        result = query_scores(server, all_keys, Environment(cache=tmp_path, offline=True))
    assert [process.returncode for process in processes] == [0, 0, 0], errors
    assert ["cannot be used" in text for text in errors] == [False, False, True]
    assert get_outcomes(result) == {"answered"}
