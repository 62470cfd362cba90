"""Rate and connection limits, against a loopback server."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from support.fake_server import FakeServer
from support.minimal_source import KEYS, MINIMAL_SERVICE, MinimalSource, get_outcomes, query_scores

from varweigh.testing import Loopback, Response
from varweigh.wrappers.runtime.web import Limits


def test_rate_limiter_is_shared_across_threads_and_sources():
    with (
        FakeServer(MINIMAL_SERVICE, delay=lambda keys: 0.02) as server,
        ThreadPoolExecutor(4) as pool,
    ):
        start = time.monotonic()
        results = list(pool.map(lambda _: query_scores(server, rate=50, connections=2), range(4)))
    assert all(get_outcomes(result) == {"answered"} for result in results)
    assert server.calls[-1].time - start >= 15 / 50
    assert server.peak_connections <= 2


def test_rate_limiter_caps_connections_at_ten():
    class HighConcurrencySource(MinimalSource):
        limits = Limits(rate=5000, connections=50)

    with FakeServer(replace(MINIMAL_SERVICE, rate=5000), delay=lambda keys: 0.1) as server:
        query_scores(server, source_class=HighConcurrencySource, batch=1)
    assert 1 < server.peak_connections <= 10


def test_rate_limiter_pauses_for_retry_after():
    with FakeServer(MINIMAL_SERVICE, fault="429", fault_count=1) as server:
        server.retry_after = 0.4
        assert get_outcomes(query_scores(server, connections=1, backoff=0)) == {"answered"}
    assert server.calls[1].time - server.calls[0].time >= 0.4


@pytest.mark.parametrize("retry_after", ["3600", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_rate_limiter_fails_on_excessive_retry_after(retry_after):
    with Loopback(lambda call: Response("no", 429, {"Retry-After": retry_after})) as server:
        runs = [query_scores(server, url=server.url + "/paused", connections=1) for _ in range(2)]
    assert all("sent Retry-After" in result.reasons["rs40"] for result in runs)
    assert len(server.calls) == 1


def test_fake_server_records_limit_violations():
    with FakeServer(replace(MINIMAL_SERVICE, rate=0.001, batch=5)) as server:
        query_scores(server, KEYS[:10], retries=0)
    assert server.violations[:2] == ["batch", "rate"]
