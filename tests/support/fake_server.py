"""A loopback fake of a web service, which enforces its limits and injects faults."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from varweigh.testing import Call, Loopback, Response

FAULTS = ("429", "503", "html", "truncated", "cut", "stall", "drop")
MAX_CONNECTIONS = 10
_ARRIVAL_TOLERANCE_SECONDS = 0.05
"""The maximum delay with which a loaded machine timestamps a request."""


@dataclass(frozen=True)
class ServiceSpec:
    """The documented limits and the request handling of one service."""

    rate: float
    """Requests per second."""
    batch: int
    get_keys: Callable[[Call], list[str]]
    """Returns an empty list for a request without keys, such as a release query."""
    build_response: Callable[[Call, list[str]], object]
    """Returns a synthetic response for the keys, which may be a subset of those requested."""
    rate_window: float = 1.0
    """Seconds over which the service counts requests."""
    sends_retry_after: bool = True
    get_latency: Callable[[Call, list[str], object], float] = lambda call, keys, body: 0.0
    """Seconds that the service takes to send the response `body`."""


class FakeServer(Loopback):
    """Serve `service`, recording each exceeded limit in `violations`.

    `speed` divides all durations, and `settings` configures a client to match. `fault` affects
    the first `fault_count` requests, or all. 'drop' omits the keys in `fault_keys`, or all keys;
    'reject' fails any batch that contains one of them.
    """

    def __init__(
        self, service, *, fault=None, fault_count=None, fault_keys=(), speed=1.0, delay=None
    ):
        super().__init__(self._handle_request)
        self.service, self.speed, self.delay = service, speed, delay
        self.fault, self.fault_count, self.fault_keys = fault, fault_count, set(fault_keys)
        self.retry_after = 2.0
        self.violations = []
        self.peak_connections = 0
        self._connection_count = 0
        self._arrival_times = deque(maxlen=max(1, round(service.rate * service.rate_window)))
        self._window = self._arrival_times.maxlen / service.rate / speed
        self._lock = threading.Lock()
        self._closing = threading.Event()

    @property
    def settings(self):
        if self.speed == 1:
            return {"url": self.url}
        overrides = {"rate": self.service.rate * self.speed, "backoff": 0.01}
        return {"url": self.url, **overrides} | ({"timeout": 0.3} if self.fault == "stall" else {})

    def __exit__(self, *error):
        self._closing.set()
        super().__exit__(*error)

    def _handle_request(self, call):
        keys = self.service.get_keys(call)
        with self._lock:
            self._connection_count += 1
            self.peak_connections = max(self.peak_connections, self._connection_count)
            error_response = self._check_limits(call, keys)
            fault = self._take_fault()
        try:
            return error_response or self._serve(call, keys, fault)
        finally:
            with self._lock:
                self._connection_count -= 1

    def _check_limits(self, call, keys):
        is_window_full = len(self._arrival_times) == self._arrival_times.maxlen
        exceeds_rate = (
            is_window_full
            and call.time - self._arrival_times[0] < self._window - _ARRIVAL_TOLERANCE_SECONDS
        )
        self._arrival_times.append(call.time)
        if exceeds_rate:
            self.violations.append("rate")
            headers = {"Retry-After": str(self._window)} if self.service.sends_retry_after else {}
            return Response("Too many requests", 429, headers)
        if len(keys) > self.service.batch:
            self.violations.append("batch")
            return Response({"error": "POST message too large"}, 400)
        if self._connection_count > MAX_CONNECTIONS:
            self.violations.append("connections")
        return None

    def _take_fault(self):
        if self.fault_count is None:
            return self.fault
        self.fault_count -= 1
        return self.fault if self.fault_count >= 0 else None

    def _serve(self, call, keys, fault):
        if fault == "429":
            return Response("Slow down", 429, {"Retry-After": str(self.retry_after / self.speed)})
        if fault == "503":
            return Response("<html><h1>Service Unavailable</h1></html>", 503)
        if fault == "html":
            return Response("<!DOCTYPE html><html><body>Back soon</body></html>")
        if fault == "reject" and self.fault_keys & set(keys):
            return Response({"error": "bad request"}, 400)
        if fault == "stall":
            self._closing.wait()
        if fault == "drop":
            keys = [key for key in keys if self.fault_keys and key not in self.fault_keys]
        response = Response.from_value(self.service.build_response(call, keys))
        content = response.content
        latency = (
            self.delay(keys) if self.delay else self.service.get_latency(call, keys, response.body)
        )
        self._closing.wait(max(0, call.time + latency / self.speed - time.monotonic()))
        if fault in ("truncated", "cut"):
            # Both send half the body: 'cut' declares the full length, 'truncated' the half.
            length = {"Content-Length": str(len(content))} if fault == "cut" else {}
            return Response(content[: len(content) // 2], response.status, length)
        return Response(content, response.status, response.headers)
