"""Closed HTTP range requests for one file, under the shared limits and retries."""

import asyncio
import re
from collections.abc import Coroutine, Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any

import httpx

from varweigh.errors import SourceError
from varweigh.network.client import PendingRequest, RetryingClient
from varweigh.network.endpoint import FILE_HEADERS
from varweigh.network.errors import Busy, Down
from varweigh.network.file_version import (
    AccessDeniedError,
    FileChangedError,
    FileMissingError,
    FileVersion,
)
from varweigh.network.hosts import get_host_limits
from varweigh.network.rate_limiter import submit_to_network_loop
from varweigh.network.response import HttpResponse

MAX_UNRANGED_BYTES = 32 * 2**20
"""The largest file that is accepted whole from a server that ignores Range."""

_MAX_REDIRECTS = 5
_REDIRECT_STATUSES = (301, 302, 303, 307, 308)
_DENIED_STATUSES = (400, 401, 403)
_MISSING_STATUSES = (404, 410)
_HEAD_UNSUPPORTED_STATUSES = (405, 501)
_ACCEPTED_STATUSES = (
    *(200, 206, 416),
    *_REDIRECT_STATUSES,
    *_DENIED_STATUSES,
    *_MISSING_STATUSES,
    *_HEAD_UNSUPPORTED_STATUSES,
)


class RangeClient:
    """Thread-safe. `limit_overrides` replaces fields of each host's `Limits`."""

    def __init__(self, url: str, limit_overrides: Mapping[str, Any]) -> None:
        self._url = self._resolved_url = httpx.URL(url)
        self._limit_overrides = limit_overrides
        self._clients: dict[str, _FileClient] = {}
        self._connections = AsyncExitStack()
        self._futures: set[Future[Any]] = set()

    def fetch_version(self) -> FileVersion:
        return self._submit(self._fetch_version()).result()

    def submit_range(self, start: int, end: int, version: FileVersion) -> Future[tuple[int, bytes]]:
        """Request a half-open range. The result is `(offset, data)`, which contains the range."""
        return self._submit(self._fetch_range(start, end, version))

    def close(self) -> None:
        """Cancel the pending requests, and release the connections."""
        for future in self._futures.copy():
            future.cancel()
        submit_to_network_loop(self._connections.aclose()).result()

    def _submit[T](self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        future = submit_to_network_loop(coroutine)
        self._futures.add(future)
        future.add_done_callback(self._futures.discard)
        return future

    async def _fetch_version(self) -> FileVersion:
        response = await self._send("HEAD", {})
        has_size = response.status == 200 and "content-length" in response.headers
        if not has_size and response.status not in _MISSING_STATUSES:
            # A signed URL is valid for GET only.
            response = await self._send("GET", {"Range": "bytes=0-0"})
        _require_success(response)
        return _parse_version(response, is_head=has_size)

    async def _fetch_range(self, start: int, end: int, version: FileVersion) -> tuple[int, bytes]:
        response = await self._send("GET", {"Range": f"bytes={start}-{end - 1}"})
        if response.status != 416:
            _require_success(response)
        if response.status == 416 or _parse_version(response) != version:
            raise FileChangedError("changed on the server while it was being read; run again")
        return start if response.status == 206 else 0, response.body

    async def _send(self, method: str, headers: Mapping[str, str]) -> HttpResponse:
        url = self._resolved_url
        response = await self._follow_redirects(method, url, headers)
        if url != self._url and response.status in _DENIED_STATUSES + _MISSING_STATUSES:
            # The target of a redirect is often a signed URL, which expires.
            response = await self._follow_redirects(method, self._url, headers)
        return response

    async def _follow_redirects(
        self, method: str, url: httpx.URL, headers: Mapping[str, str]
    ) -> HttpResponse:
        """Send each request under the limits of its own host."""
        for _ in range(_MAX_REDIRECTS + 1):
            client = await self._get_client(url)
            request = httpx.Request(method, url, headers={**FILE_HEADERS, **headers})
            limits = client.limits
            pending = PendingRequest(
                request, "text", _ACCEPTED_STATUSES, limits.timeout, limits.retries, False, False
            )
            response = await client.send(pending)
            if response.status not in _REDIRECT_STATUSES:
                self._resolved_url = url
                return response
            target = url.join(response.headers.get("location", ""))
            if target.scheme not in ("https", url.scheme):
                raise Down(f"redirects from {url.scheme} to {target.scheme}, which is not followed")
            url = target
        raise Down(f"exceeded the limit of {_MAX_REDIRECTS} HTTP redirects")

    async def _get_client(self, url: httpx.URL) -> _FileClient:
        origin = f"{url.scheme}://{url.netloc.decode()}"
        if origin not in self._clients:
            limits = replace(get_host_limits(origin), **self._limit_overrides)
            self._clients[origin] = client = _FileClient(origin, limits, lambda response: None)
            await asyncio.shield(self._connections.enter_async_context(client.keep_alive()))
        return self._clients[origin]


class _FileClient(RetryingClient):
    """Returns the body as stored, and leaves redirects to its caller."""

    async def _send_with_redirects(
        self, client: httpx.AsyncClient, pending: PendingRequest
    ) -> HttpResponse:
        response = await client.send(pending.request, stream=True)
        try:
            body = await _read_raw_body(response)
        finally:
            await response.aclose()
        result = HttpResponse(response.status_code, response.headers, body, "text")
        if result.status == 206:
            _validate_range(result, pending.request.headers.get("range", ""))
        return result


async def _read_raw_body(response: httpx.Response) -> bytes:
    error = Down(
        "ignores range requests, and the file is too large to read whole. "
        "Download it, and set `path` to the copy"
    )
    is_head = response.request.method == "HEAD"
    if not is_head and int(response.headers.get("content-length", 0)) > MAX_UNRANGED_BYTES:
        raise error
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > MAX_UNRANGED_BYTES:
            raise error
    return bytes(body)


def _validate_range(response: HttpResponse, range_header: str) -> None:
    """Raise `Busy` unless `response` has the bytes of `range_header`, up to the end of the file."""
    requested = re.fullmatch(r"bytes=(\d+)-(\d+)", range_header)
    received = re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", response.headers.get("content-range", ""))
    if requested and received:
        first, last, size = map(int, received.groups())
        is_requested = (first, last) == (int(requested[1]), min(int(requested[2]), size - 1))
        if is_requested and len(response.body) == last - first + 1:
            return
    raise Busy(f"sent a truncated or different range for {range_header}")


def _parse_version(response: HttpResponse, *, is_head: bool = False) -> FileVersion:
    headers = response.headers
    if response.status == 206:
        size = int(headers["content-range"].rpartition("/")[2])
    else:
        size = int(headers["content-length"]) if is_head else len(response.body)
    return FileVersion(size, headers.get("etag") or headers.get("last-modified", ""))


def _require_success(response: HttpResponse) -> None:
    if response.status in (200, 206):
        return
    message = f"answered {replace(response, body=b'').format_excerpt()}"
    if response.status in _MISSING_STATUSES:
        raise FileMissingError(message)
    raise (AccessDeniedError if response.status in _DENIED_STATUSES else SourceError)(message)
