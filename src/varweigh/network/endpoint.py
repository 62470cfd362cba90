"""Construction of requests from a base URL, default headers and default query parameters."""

from collections.abc import Callable, Collection, Mapping
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

import httpx

from varweigh.network.client import PendingRequest, RetryingClient
from varweigh.network.errors import Rejected
from varweigh.network.limits import Limits
from varweigh.network.response import BodyFormat, HttpResponse

_ACCEPT_HEADERS = {"json": "application/json", "xml": "application/xml, text/xml", "text": "*/*"}
DEFAULT_HEADERS = {"User-Agent": f"varweigh/{version('varweigh')}", "Accept-Encoding": "gzip"}
FILE_HEADERS = DEFAULT_HEADERS | {"Accept-Encoding": "identity"}
"""Byte offsets refer to the stored file, so its transfer must not be compressed."""
_SAFE_PATH_CHARACTERS = "%/:@!$&'()*+,;="
_OPTIONAL_TIMEOUT_SECONDS = 5.0


class Endpoint:
    def __init__(
        self,
        url: str,
        address: str,
        limits: Limits,
        inspect: Callable[[HttpResponse], None],
        headers: Mapping[str, str],
        params: Mapping[str, str],
    ) -> None:
        self.client = RetryingClient(address, limits, inspect)
        self._base_url = httpx.URL(url)
        self._headers = headers
        self._params = params

    def build_request(
        self,
        method: str,
        path: str,
        format: BodyFormat,
        params: Mapping[str, Any],
        headers: Mapping[str, str],
        body: Mapping[str, Any],
    ) -> httpx.Request:
        """Build a request for `path` under the base URL. `body` holds httpx's body keywords."""
        path, _, query = path.partition("?")
        base_path = self._base_url.raw_path.decode().partition("?")[0]
        full_path = f"{base_path.rstrip('/')}/{path.lstrip('/')}" if path else base_path
        request_params = {name: value for name, value in params.items() if value is not None}
        query_params = self._base_url.params.merge(query).merge(self._params).merge(request_params)
        try:
            url = self._base_url.copy_with(
                raw_path=quote(full_path, _SAFE_PATH_CHARACTERS).encode()
            )
            url = url.copy_with(params=query_params)
        except httpx.InvalidURL as error:
            raise Rejected(f"has an invalid request URL ({error})") from None
        request_headers = httpx.Headers({**DEFAULT_HEADERS, "Accept": _ACCEPT_HEADERS[format]})
        request_headers.update(self._headers)
        request_headers.update(headers)
        return httpx.Request(method, url, headers=request_headers, **body)

    async def send(
        self,
        request: httpx.Request,
        format: BodyFormat,
        accept: Collection[int],
        key_count: int,
        is_optional: bool,
    ) -> HttpResponse:
        """Send `request` with a timeout scaled by `key_count`. An optional one is not retried."""
        limits = self.client.limits
        timeout, retries = limits.timeout + limits.timeout_per_key * key_count, limits.retries
        if is_optional:
            timeout, retries = min(timeout, _OPTIONAL_TIMEOUT_SECONDS), 0
        pending = PendingRequest(
            request, format, accept, timeout, retries, key_count > 1, is_optional
        )
        return await self.client.send(pending)
