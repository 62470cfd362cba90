"""Per-service limits. This module does not import httpx, which a cached run does not need."""

from dataclasses import dataclass

MAX_CONNECTIONS = 10


@dataclass(frozen=True)
class Limits:
    rate: float = 5.0
    """Requests per second, across the process."""
    connections: int = 4
    """Concurrent requests, across the process."""
    timeout: float = 30.0
    """Seconds for one request, from connecting to the last byte."""
    timeout_per_key: float = 0.0
    """Additional seconds for each key of a batch."""
    retries: int = 3
    backoff: float = 0.4
    """Seconds before the first retry. The delay doubles with each retry."""
    max_retry_after: float = 90.0
    """Seconds. A service that sends a longer Retry-After is treated as unavailable."""
    failure_window: float = 10.0
    """Seconds of consecutive failures (at least five) after which the service is unavailable."""
    max_response_megabytes: float = 200.0
    latency: float = 0.5
    """Typical seconds per request. Used only for estimates."""

    def estimate_seconds(self, request_count: int) -> float:
        """Return the minimum duration of `request_count` requests under both limits."""
        if not request_count:
            return 0.0
        rounds, remainder = divmod(request_count - 1, self.connections)
        queue_seconds = rounds * self.latency + remainder / self.rate
        return max((request_count - 1) / self.rate, queue_seconds) + self.latency


@dataclass(frozen=True)
class Host:
    """A base URL and its limits."""

    url: str
    limits: Limits
