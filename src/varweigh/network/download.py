"""Resumable downloads of whole files, within each host's limits."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt

from varweigh.errors import SourceError
from varweigh.network.endpoint import FILE_HEADERS
from varweigh.network.errors import Busy, Down
from varweigh.network.hosts import get_host_limits
from varweigh.network.response import HttpResponse

ProgressCallback = Callable[[int, int | None], None]
"""Takes the received and the total bytes."""

_CONNECT_TIMEOUT_SECONDS = 10.0
_RANGE_NOT_SATISFIABLE = 416


class Downloader:
    """Sends one request at a time. It follows redirects, as its requests disclose no variant."""

    def __init__(self) -> None:
        self._client = httpx.Client(follow_redirects=True, headers=FILE_HEADERS)
        self._next_request_times: dict[str, float] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def fetch_validator(self, url: str) -> str | None:
        """Request the first byte of `url`, and return its ETag or Last-Modified, if any."""

        def send_request() -> str | None:
            with self._open_response(url, {"Range": "bytes=0-0"}) as response:
                if response.status_code == httpx.codes.PARTIAL_CONTENT:
                    response.read()
                return _get_validator(response)

        return _call_with_retries(url, send_request)

    def download(self, url: str, path: Path, report_progress: ProgressCallback) -> str | None:
        """Download `url` to `path`, and return its ETag or Last-Modified, if any.

        An existing `path` is resumed only if the server's file is unchanged since it was started.
        """
        return _call_with_retries(url, lambda: self._download_once(url, path, report_progress))

    def _download_once(self, url: str, path: Path, report_progress: ProgressCallback) -> str | None:
        state_path = path.with_name(f"{path.name}.validator")
        previous = state_path.read_text() if path.exists() and state_path.exists() else ""
        # The last byte is requested again, so that the range of a complete file is satisfiable.
        offset = max(path.stat().st_size - 1, 0) if previous else 0
        headers = {"Range": f"bytes={offset}-", "If-Range": previous} if offset else {}
        with self._open_response(url, headers) as response:
            validator = _get_validator(response)
            if response.status_code == httpx.codes.OK:
                offset = 0
                path.unlink(missing_ok=True)
                state_path.write_text(validator or "")
                length = response.headers.get("content-length", "")
                total = int(length) if length.isdecimal() else None
            else:
                content_range = response.headers.get("content-range", "")
                match = re.fullmatch(rf"bytes {offset}-\d+/(\d+)", content_range)
                if not match or (offset and validator != previous):
                    path.unlink(missing_ok=True)
                    raise Busy("did not resume the file at the requested offset")
                total = int(match[1])
            with path.open("ab") as stream:
                stream.truncate(offset)
                for chunk in response.iter_raw():
                    offset += stream.write(chunk)
                    report_progress(offset, total)
        if total not in (None, offset):
            raise Busy(f"sent {offset:,} of {total:,} bytes")
        return validator

    @contextmanager
    def _open_response(self, url: str, headers: dict[str, str]) -> Iterator[httpx.Response]:
        limits, host = get_host_limits(url), urlsplit(url).netloc
        time.sleep(max(0.0, self._next_request_times.get(host, 0.0) - time.monotonic()))
        self._next_request_times[host] = time.monotonic() + 1 / limits.rate
        timeout = httpx.Timeout(limits.timeout, connect=_CONNECT_TIMEOUT_SECONDS)
        try:
            with self._client.stream("GET", url, headers=headers, timeout=timeout) as response:
                _validate_status(response, limits.max_retry_after)
                yield response
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise Down(f"cannot be reached ({str(error) or 'no connection'})") from None
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.TooManyRedirects) as error:
            raise Down(str(error)) from None
        except httpx.HTTPError as error:
            raise Busy(f"interrupted its response ({type(error).__name__})") from None


def _validate_status(response: httpx.Response, max_retry_after: float) -> None:
    status = response.status_code
    is_failed_resume = status == _RANGE_NOT_SATISFIABLE and "if-range" in response.request.headers
    if status in (httpx.codes.OK, httpx.codes.PARTIAL_CONTENT) or is_failed_resume:
        return
    message = f"HTTP {status} {response.reason_phrase}"
    wait = HttpResponse(status, response.headers, b"", "text").parse_retry_after()
    is_transient = status == httpx.codes.TOO_MANY_REQUESTS or response.is_server_error
    if is_transient and (wait or 0) <= max_retry_after:
        raise Busy(message, wait)
    raise SourceError(message)


def _get_validator(response: httpx.Response) -> str | None:
    """Return a value that If-Range accepts: a strong ETag, or else Last-Modified."""
    etag: str = response.headers.get("etag", "")
    return etag if etag and not etag.startswith("W/") else response.headers.get("last-modified")


def _call_with_retries[T](url: str, function: Callable[[], T]) -> T:
    limits = get_host_limits(url)

    def compute_delay(state: RetryCallState) -> float:
        retry_after: float | None = getattr(state.outcome and state.outcome.exception(), "wait", 0)
        return retry_after or limits.backoff * 2.0 ** (state.attempt_number - 1)

    retrying = Retrying(
        retry=retry_if_exception_type(Busy),
        stop=stop_after_attempt(limits.retries + 1),
        wait=compute_delay,
        reraise=True,
    )
    return retrying(function)
