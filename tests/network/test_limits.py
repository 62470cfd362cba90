"""Duration estimates."""

import pytest

from varweigh.wrappers.runtime.web import Limits


def test_limits_estimate_seconds_from_rate_and_connections():
    assert Limits(rate=1, connections=4, latency=2).estimate_seconds(10) == 11
    assert Limits(rate=10, connections=2, latency=2).estimate_seconds(10) == pytest.approx(10.1)
