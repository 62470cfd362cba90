"""An HTTP client for one source and one host, with retries, timeouts and a circuit breaker."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import httpx
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type

from varweigh.errors import SourceError
from varweigh.network.errors import Busy, Down, Rejected
from varweigh.network.limits import Limits
from varweigh.network.rate_limiter import get_rate_limiter, run_on_network_loop
from varweigh.network.response import BodyFormat, HttpResponse
from varweigh.network.secrets import redact_body

_SEND_HEADERS_EVENT = "http11.send_request_headers.started"
_CONNECT_TIMEOUT_SECONDS = 4.0
_MAX_REDIRECTS = 3
_COOLDOWN_SECONDS = 20.0
"""How long the circuit breaker stays open."""
_FAILURE_THRESHOLD = 2
"""Consecutive requests that exhaust their retries before the circuit opens, after a success."""
_MIN_WINDOW_FAILURES = 5
_UNRESPONSIVE_RETRIES = 1
"""Retries of a request that timed out while no other request succeeded."""


@dataclass(frozen=True)
class PendingRequest:
    """A request with its expected body format, accepted statuses, timeout (s) and retry limit."""

    request: httpx.Request
    format: BodyFormat
    accept: Collection[int]
    timeout: float
    retries: int
    is_splittable: bool
    """Whether it has several keys, so that the caller can retry it as smaller batches."""
    is_optional: bool
    """Whether the circuit breaker ignores its outcome."""


class RetryingClient:
    def __init__(
        self, address: str, limits: Limits, inspect: Callable[[HttpResponse], None]
    ) -> None:
        self.limits = limits
        self.success_count = 0
        self._rate_limiter = get_rate_limiter(address, limits)
        self._inspect = inspect
        self._consecutive_failures = 0
        self._failure_times: list[float] = []
        """Monotonic times of the failed attempts since the last success."""
        self._last_error = ""
        self._cooldown_end = 0.0
        self._pending_tasks: set[asyncio.Task[HttpResponse]] = set()

    @asynccontextmanager
    async def keep_alive(self) -> AsyncIterator[None]:
        """Keep pooled connections open between the requests sent in this context."""
        await run_on_network_loop(self._rate_limiter.add_reference())
        try:
            yield
        finally:
            await asyncio.shield(run_on_network_loop(self._rate_limiter.remove_reference()))

    async def send(self, pending: PendingRequest) -> HttpResponse:
        """Send `pending` with retries. Raise `Down` without sending if the circuit is open."""
        self._require_available()
        return await run_on_network_loop(self._send(pending))

    def _require_available(self) -> None:
        if time.monotonic() < self._cooldown_end:
            raise Down(self._last_error)

    async def _send(self, pending: PendingRequest) -> HttpResponse:
        self._require_available()
        await self._rate_limiter.add_reference()
        task = asyncio.create_task(self._send_with_retries(pending))
        self._pending_tasks.add(task)
        try:
            return await task
        except asyncio.CancelledError:
            # A cancelled caller would never retrieve the circuit breaker's exception.
            if not ((caller := asyncio.current_task()) and caller.cancelling()):
                self._require_available()
            raise
        except Busy as error:
            self._consecutive_failures += not pending.is_optional
            if self._consecutive_failures >= (_FAILURE_THRESHOLD if self.success_count else 1):
                self._open_circuit(error)
            raise
        except Down as error:
            if not pending.is_optional:
                self._open_circuit(error)
            raise
        finally:
            self._pending_tasks.discard(task)
            await self._rate_limiter.remove_reference()

    def _open_circuit(self, error: SourceError) -> None:
        """Fail all requests with `error` until the cooldown ends, including pending ones."""
        self._last_error, self._cooldown_end = str(error), time.monotonic() + _COOLDOWN_SECONDS
        for task in self._pending_tasks:
            if not task.cancelling():
                task.cancel()

    async def _send_with_retries(self, pending: PendingRequest) -> HttpResponse:
        def should_stop(state: RetryCallState) -> bool:
            is_server_error = state.outcome is not None and isinstance(
                state.outcome.exception(), _InternalServerError
            )
            retries = (
                min(1, pending.retries)
                if is_server_error and pending.is_splittable
                else pending.retries
            )
            return state.attempt_number > retries

        timeout_count = 0

        async def send_attempt() -> HttpResponse:
            nonlocal timeout_count
            try:
                return await self._send_attempt(pending)
            except _Unresponsive as error:
                timeout_count += 1
                if timeout_count > _UNRESPONSIVE_RETRIES:
                    raise Down(str(error)) from None
                raise

        retrying = AsyncRetrying(
            retry=retry_if_exception_type(Busy),
            stop=should_stop,
            wait=self._compute_backoff,
            reraise=True,
        )
        try:
            response: HttpResponse = await retrying(send_attempt)
        except _InternalServerError as error:
            raise Rejected(str(error)) from None
        if not pending.is_optional:
            self.success_count += 1
            self._consecutive_failures, self._failure_times = 0, []
        return response

    def _compute_backoff(self, state: RetryCallState) -> float:
        return self.limits.backoff * 2.0 ** (state.attempt_number - 1)

    async def _send_attempt(self, pending: PendingRequest) -> HttpResponse:
        async with self._rate_limiter.acquire_client(self.limits.max_retry_after) as client:
            try:
                response = await self._send_with_timeout(client, pending)
                self._validate_response(response, pending)
            except Busy as error:
                if error.wait:
                    self._rate_limiter.pause(error.wait)
                elif not pending.is_optional and self._record_failure():
                    raise Down(str(error)) from None
                raise
            return response

    def _record_failure(self) -> bool:
        """Record a failed attempt, and return whether failures have lasted `failure_window`.

        Under a low rate limit, exhausting the retries of every request would take minutes.
        """
        self._failure_times.append(now := time.monotonic())
        return (
            len(self._failure_times) >= _MIN_WINDOW_FAILURES
            and now - self._failure_times[0] >= self.limits.failure_window
        )

    def _validate_response(self, response: HttpResponse, pending: PendingRequest) -> None:
        self._inspect(response)
        if response.status in pending.accept:
            return
        if response.status == 500:
            raise _InternalServerError(str(response.to_error()), response.parse_retry_after())
        if response.status != 200:
            raise response.to_error()
        _ = response.data  # raises Busy for a malformed body, so that the request is retried

    async def _send_with_timeout(
        self, client: httpx.AsyncClient, pending: PendingRequest
    ) -> HttpResponse:
        initial_success_count = self.success_count
        try:
            async with asyncio.timeout(pending.timeout):
                return await self._send_shielded(client, pending)
        except TimeoutError:
            error_type = _Unresponsive if self.success_count == initial_success_count else Busy
            raise error_type(f"timed out after {pending.timeout:.3g} s") from None
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            message = f"cannot be reached ({str(error) or 'no connection'})"
            raise (Busy if self.success_count else Down)(message) from None
        except httpx.HTTPError as error:
            raise Busy(f"interrupted its response ({type(error).__name__})") from None

    async def _send_shielded(
        self, client: httpx.AsyncClient, pending: PendingRequest
    ) -> HttpResponse:
        """Send one attempt, deferring cancellation until its connection is established."""
        connected = asyncio.Event()

        async def trace(event: str, info: dict[str, Any]) -> None:
            if event == _SEND_HEADERS_EVENT and info["request"].method != b"CONNECT":
                connected.set()
                await self._rate_limiter.wait_for_send_slot()

        def on_done(task: asyncio.Task[HttpResponse]) -> None:
            connected.set()
            # A cancelled shield leaves the exception unretrieved, and asyncio would log it.
            if not task.cancelled():
                task.exception()

        timeouts = httpx.Timeout(None, connect=_CONNECT_TIMEOUT_SECONDS).as_dict()
        pending.request.extensions = {"timeout": timeouts, "trace": trace}
        request_task = asyncio.create_task(self._send_with_redirects(client, pending))
        request_task.add_done_callback(on_done)
        try:
            return await asyncio.shield(request_task)
        finally:
            if not request_task.done():
                cleanup_task = asyncio.create_task(_cancel_after_connect(request_task, connected))
                # A second cancellation (timeout or circuit breaker) must not interrupt cleanup.
                while not cleanup_task.done():
                    with suppress(asyncio.CancelledError):
                        await asyncio.shield(cleanup_task)

    async def _send_with_redirects(
        self, client: httpx.AsyncClient, pending: PendingRequest
    ) -> HttpResponse:
        """Follow same-origin redirects only, so that API keys and variants reach no other host."""
        request = pending.request
        for _ in range(_MAX_REDIRECTS + 1):
            response = await client.send(request, stream=True)
            try:
                if response.next_request is None:
                    body = redact_body(await self._read_body(response))
                    return HttpResponse(
                        response.status_code, response.headers, body, pending.format
                    )
            finally:
                await response.aclose()
            request, origin = response.next_request, pending.request.url
            if (request.url.scheme, request.url.netloc) != (origin.scheme, origin.netloc):
                target = f"{request.url.scheme}://{request.url.netloc.decode()}"
                raise Down(f"redirects to {target}; if you trust that address, put it in `url`")
        raise Down(f"exceeded the limit of {_MAX_REDIRECTS} HTTP redirects")

    async def _read_body(self, response: httpx.Response) -> bytes:
        body = bytearray()
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > self.limits.max_response_megabytes * 1e6:
                raise Rejected(f"sent a response of over {self.limits.max_response_megabytes:g} MB")
        return bytes(body)


async def _cancel_after_connect(task: asyncio.Task[HttpResponse], connected: asyncio.Event) -> None:
    """Cancel `task` once `connected` is set: httpx leaks a socket that is still connecting."""
    await connected.wait()
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


class _InternalServerError(Busy):
    """HTTP 500: a transient failure, or a server error caused by one key of the batch."""


class _Unresponsive(Busy):
    """A timeout during which no other request to the service succeeded."""
