"""Per-service rate limiters and connection pools, shared by all threads and event loops.

All requests run on one background event loop, so that one limiter and one connection pool can
serve callers on different loops.
"""

import asyncio
import os
import ssl
import threading
import time
from collections.abc import AsyncIterator, Coroutine
from concurrent.futures import Future
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

import httpx
from aiolimiter import AsyncLimiter

from varweigh.network.errors import Down
from varweigh.network.limits import Limits

# Lengthens the interval between requests, because network jitter can shorten it on arrival.
_INTERVAL_FACTOR = 1.05
_initialization_lock = threading.Lock()


@cache
def _get_network_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="varweigh-network", daemon=True).start()
    return loop


def submit_to_network_loop[T](coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    with _initialization_lock:
        loop = _get_network_loop()
    return asyncio.run_coroutine_threadsafe(coroutine, loop)


async def run_on_network_loop[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Await `coroutine` on the network loop. Cancelling the caller cancels it."""
    return await asyncio.wrap_future(submit_to_network_loop(coroutine))


@cache
def _get_ssl_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class RateLimiter:
    """One service's rate limit and connections. Use it on the network loop only."""

    def __init__(self, rate: float, connections: int, use_tls: bool) -> None:
        self._start_limiter = AsyncLimiter(1, _INTERVAL_FACTOR / rate)
        self._send_limiter = AsyncLimiter(1, _INTERVAL_FACTOR / rate)
        self._connection_slots = asyncio.Semaphore(connections)
        self._pool_limits = httpx.Limits(max_connections=connections)
        self._use_tls = use_tls
        self._client: httpx.AsyncClient | None = None
        self._reference_count = 0
        self._paused_until = 0.0

    def pause(self, seconds: float) -> None:
        """Delay all requests by `seconds`, as a Retry-After header requires."""
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    async def _wait_for_pause(self, max_seconds: float) -> bool:
        """Sleep until the pause ends, and return whether there was one."""
        remaining_seconds = self._paused_until - time.monotonic()
        if remaining_seconds > max_seconds:
            raise Down(f"sent Retry-After; run again in {remaining_seconds:.0f} s")
        if remaining_seconds > 0:
            await asyncio.sleep(remaining_seconds)
        return remaining_seconds > 0

    @asynccontextmanager
    async def acquire_client(self, max_retry_after: float) -> AsyncIterator[httpx.AsyncClient]:
        """Wait for a connection slot and the rate limit, then yield the shared client."""
        async with self._connection_slots:
            await self._start_limiter.acquire()
            while await self._wait_for_pause(max_retry_after):
                await self._start_limiter.acquire()
            if self._client is None:
                # Loading the certificates takes longer than a local request does.
                verify = (
                    _get_ssl_context() if self._use_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                )
                self._client = httpx.AsyncClient(verify=verify, limits=self._pool_limits)
            yield self._client

    async def wait_for_send_slot(self) -> None:
        """Apply the rate limit again at send time, because connection setup delays a request."""
        await self._send_limiter.acquire()

    async def add_reference(self) -> None:
        self._reference_count += 1

    async def remove_reference(self) -> None:
        """Decrement the reference count, and close the connections when it reaches zero."""
        self._reference_count -= 1
        if not self._reference_count and (client := self._client):
            self._client = None
            await asyncio.shield(client.aclose())


@cache
def _get_cached_rate_limiter(address: str, rate: float, connections: int) -> RateLimiter:
    return RateLimiter(rate, connections, use_tls=address.startswith("https"))


def get_rate_limiter(address: str, limits: Limits) -> RateLimiter:
    with _initialization_lock:
        return _get_cached_rate_limiter(address, limits.rate, limits.connections)


def _reset_after_fork() -> None:
    """A forked child has no network thread, and must not share its parent's connections."""
    _get_network_loop.cache_clear()
    _get_cached_rate_limiter.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
