"""Batching, bisection and progress reporting."""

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

from varweigh.testing import Loopback, Response, open_source


def test_executor_matches_records_by_key_within_limits():
    with FakeServer(MINIMAL_SERVICE) as server:
        result = query_scores(server)
    assert result.values("Prediction", "key", "score") == {(k, float(k[2:])) for k in KEYS}
    assert [len(call.json) for call in server.calls] == [10] * 4
    assert not server.violations


async def test_executor_reports_progress_once_per_key():
    progress_counts = []
    with FakeServer(MINIMAL_SERVICE, fault="reject", fault_keys=["rs7"]) as server:
        (offer,) = open_source(MinimalSource, url=server.url).offers()
        await offer.ask(build_request(KEYS, report_progress=progress_counts.append))
    assert sum(progress_counts) == len(KEYS)
    assert offer.estimate_cost(95)[0] == 10


@pytest.mark.parametrize("status", [400, 500])
def test_executor_bisects_batch_with_invalid_key(status):
    def handle_request(call):
        return (
            Response({"error": "bad"}, status)
            if "rs7" in call.json
            else MINIMAL_SERVICE.build_response(call, call.json)
        )

    with Loopback(handle_request) as server:
        result = query_scores(server, backoff=0)
    assert [key for key in KEYS if result.outcomes[key] != "answered"] == ["rs7"]
    assert f"HTTP {status}" in result.reasons["rs7"]


def test_executor_stops_bisecting_when_all_keys_fail():
    with Loopback(lambda call: Response("bad", 400)) as server:
        result = query_scores(server, [f"rs{n}" for n in range(1000)], connections=1)
    assert get_outcomes(result) == {"failed"}
    assert len(server.calls) < 40


@pytest.mark.parametrize("entry", [{"id": "rs7"}, {"id": "rs7", "score": "high"}])
def test_executor_fails_only_key_of_invalid_record(entry):
    with Loopback(
        lambda c: [entry if k == "rs7" else {"id": k, "score": 1} for k in c.json]
    ) as server:
        result = query_scores(server)
    assert [key for key in KEYS if result.outcomes[key] != "answered"] == ["rs7"]
    assert "does not fit" in result.reasons["rs7"]


def test_executor_limits_wrapper_exception_to_one_batch():
    class FailingSource(MinimalSource):
        async def fetch_scores(self, batch):
            if "rs1" in batch.keys:
                raise RuntimeError("oops")
            await super().fetch_scores(batch)

    with FakeServer(MINIMAL_SERVICE) as server:
        result = query_scores(server, source_class=FailingSource)
    assert ("oops" in result.reasons["rs1"], result.outcomes["rs11"]) == (True, "answered")


def test_executor_retries_then_fails_omitted_key():
    with FakeServer(MINIMAL_SERVICE, fault="drop", fault_keys=["rs2"], fault_count=1) as server:
        assert get_outcomes(query_scores(server, KEYS[:3])) == {"answered"}
        server.fault_count = None
        result = query_scores(server, KEYS[:3])
    assert result.outcomes == {"rs1": "answered", "rs2": "failed", "rs3": "answered"}
    assert "omitted the key" in result.reasons["rs2"]
