"""Retries, timeouts, redirects and the circuit breaker, against a loopback server."""

import asyncio
import gc
from contextlib import suppress
from dataclasses import replace
from itertools import product

import httpx
import pytest
from support.fake_server import FAULTS, FakeServer
from support.minimal_source import (
    KEYS,
    MINIMAL_SERVICE,
    MinimalSource,
    build_request,
    get_outcomes,
    query_scores,
)

from varweigh.network.client import RetryingClient
from varweigh.network.errors import Down
from varweigh.testing import Loopback, Response, open_source
from varweigh.wrappers.runtime.web import Busy, Limits
from varweigh.wrappers.source import Environment


@pytest.mark.parametrize("fault", sorted(set(FAULTS) - {"stall", "drop"}))
def test_client_retries_transient_fault(fault):
    with FakeServer(MINIMAL_SERVICE, fault=fault, fault_count=2, speed=100) as server:
        assert get_outcomes(query_scores(server, rate=200)) == {"answered"}


@pytest.mark.parametrize("fault", FAULTS)
def test_client_stops_on_persistent_fault_without_caching(fault, tmp_path):
    environment, keys = Environment(cache=tmp_path), [f"rs{n}" for n in range(1, 501)]
    with FakeServer(MINIMAL_SERVICE, fault=fault, speed=100) as server:
        result = query_scores(server, keys, environment, rate=200)
        assert get_outcomes(result) == {"failed"}
        assert server.url in result.reasons["rs500"]
        assert len(server.calls) <= (50 if fault == "drop" else 40)
        server.fault = None
        assert get_outcomes(query_scores(server, KEYS, environment, rate=200)) == {"answered"}


def test_client_retries_timeout_after_other_successes():
    with FakeServer(MINIMAL_SERVICE, fault="stall", fault_count=1, speed=2) as server:
        assert get_outcomes(query_scores(server, rate=200, timeout=0.5)) == {"answered"}


@pytest.mark.parametrize("status", [500, 503])
def test_client_opens_circuit_after_failure_window(status):
    class LowRateSource(MinimalSource):
        limits = Limits(rate=20, connections=1, retries=10, backoff=0, failure_window=0.1)

    with Loopback(lambda call: Response("no", status)) as server:
        assert get_outcomes(query_scores(server, source_class=LowRateSource)) == {"failed"}
    assert len(server.calls) <= 6


def test_client_opens_circuit_on_refused_connection():
    with FakeServer(MINIMAL_SERVICE) as server:
        pass
    result = query_scores(server, rate=0.001)  # a second request would wait 1,000 s
    assert all("cannot be reached" in result.reasons[key] for key in KEYS)


def test_client_rejects_oversized_response():
    class SizeLimitedSource(MinimalSource):
        limits = Limits(rate=500, max_response_megabytes=0.001)

    with Loopback(lambda call: " " * 5000 + "[]") as server:
        assert (
            "over 0.001 MB"
            in query_scores(server, ["rs1"], source_class=SizeLimitedSource).reasons["rs1"]
        )


def test_client_retries_error_raised_by_inspect():
    class InspectingSource(MinimalSource):
        def inspect(self, page):
            if page.data == {"error": "later"}:
                raise Busy("is busy", wait=0.01)

    replies = iter([{"error": "later"}, [{"id": "rs1", "score": 1}]])
    with Loopback(lambda call: next(replies)) as server:
        assert get_outcomes(
            query_scores(server, ["rs1"], source_class=InspectingSource, backoff=0)
        ) == {"answered"}


def test_client_follows_only_same_origin_redirects():
    def send_redirect(call):
        is_old = call.path == "/scores"
        return (
            Response("", 307, {"Location": "/v2"})
            if is_old
            else MINIMAL_SERVICE.build_response(call, call.json)
        )

    with Loopback(send_redirect) as target_server:
        assert get_outcomes(query_scores(target_server, ["rs1"])) == {"answered"}
        with Loopback(lambda call: Response("", 307, {"Location": target_server.url})) as server:
            assert "redirects to" in query_scores(server, ["rs1"]).reasons["rs1"]
    assert len(target_server.calls) == 2


@pytest.mark.parametrize("fault", ["stall", "html"])
async def test_client_cancellation_leaks_no_socket_or_exception(fault, caplog):
    """The timeout, circuit breaker and caller can each cancel a connecting request."""

    async def cancel_query(offer, seconds):
        task = asyncio.create_task(offer.ask(build_request([f"rs{n}" for n in range(300)])))
        await asyncio.wait([task], timeout=seconds)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    settings = {"rate": 5000, "backoff": 0, "connections": 8}
    with FakeServer(replace(MINIMAL_SERVICE, rate=1e5), fault=fault) as server:
        for timeout, seconds in product((0.002, 0.005, 0.01), (0.01, 0.02, 0.03, 0.06)):
            (offer,) = open_source(
                MinimalSource, url=server.url, timeout=timeout, **settings
            ).offers()
            await cancel_query(offer, seconds)
    gc.collect()  # an unclosed socket emits ResourceWarning, which fails the test
    assert not [record for record in caplog.records if record.name == "asyncio"]


def test_client_retrieves_connect_error_concurrent_with_cancellation(monkeypatch, caplog):
    async def fail_while_cancelled(self, client, pending):
        self._open_circuit(Down("is unavailable"))
        raise httpx.ConnectError("connection refused")

    monkeypatch.setattr(RetryingClient, "_send_with_redirects", fail_while_cancelled)
    with FakeServer(MINIMAL_SERVICE) as server:
        assert "is unavailable" in query_scores(server, ["rs1"]).reasons["rs1"]
    gc.collect()  # asyncio logs an unretrieved exception when its task is collected
    assert not [record for record in caplog.records if record.name == "asyncio"]


def test_client_ignores_failure_of_release_request():
    class ReleaseSource(MinimalSource):
        async def find_release(self, batch):
            return (await batch.get("/release")).data

        async def fetch_scores(self, batch):
            await super().fetch_scores(batch)
            batch.release = None

    def handle_request(call):
        if call.path == "/release":
            return Response("forbidden", 403)
        return MINIMAL_SERVICE.build_response(call, call.json)

    with Loopback(handle_request) as server:
        result = query_scores(server, source_class=ReleaseSource, connections=1)
    assert get_outcomes(result) == {"answered"}
