"""An HTTP server on 127.0.0.1 whose responses come from a callback."""

import json
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl, unquote


@dataclass(frozen=True)
class Call:
    """An HTTP request that the server received."""

    method: str
    target: str
    """The raw path and query string."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """Header names are lower-case."""
    body: bytes = b""
    time: float = field(default_factory=time.monotonic)

    @property
    def path(self) -> str:
        return unquote(self.target.partition("?")[0])

    @property
    def params(self) -> dict[str, str]:
        """The query parameters, merged with those of a URL-encoded body."""
        pairs = parse_qsl(self.target.partition("?")[2], keep_blank_values=True)
        if "urlencoded" in self.headers.get("content-type", ""):
            pairs += parse_qsl(self.body.decode(), keep_blank_values=True)
        return dict(pairs)

    @property
    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Response:
    """An HTTP response. A `str` or `bytes` body is sent unchanged, any other as JSON."""

    body: Any = ""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_value(cls, value: Any) -> Response:
        return value if isinstance(value, Response) else cls(value)

    @property
    def content(self) -> bytes:
        if isinstance(self.body, bytes):
            return self.body
        return (self.body if isinstance(self.body, str) else json.dumps(self.body)).encode()


Responder = Callable[[Call], Any]
"""Returns a `Response`, or a body to send with status 200."""


class Loopback:
    """A context manager that serves `respond` at `url` and logs the requests in `calls`.

    An exception in `respond` is re-raised on exit, so the callback may contain assertions.
    """

    def __init__(self, respond: Responder) -> None:
        self.respond = respond
        self.calls: list[Call] = []
        self._errors: list[Exception] = []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.handle_call = self._handle_call
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        if self._errors:
            raise self._errors[0]

    def _handle_call(self, call: Call) -> Response:
        self.calls.append(call)
        try:
            return Response.from_value(self.respond(call))
        except Exception as error:
            self._errors.append(error)
            return Response(f"the test's responder failed: {error!r}", 410)


class _Server(ThreadingHTTPServer):
    request_queue_size = 64
    handle_call: Callable[[Call], Response]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):  # the client disconnected
            super().handle()

    def do_GET(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        length = int(headers.get("content-length", 0))
        if len(body := self.rfile.read(length)) < length:
            raise ConnectionAbortedError
        response = self.server.handle_call(Call(self.command, self.path, headers, body))
        content = response.content
        content_type = (
            "text/plain" if isinstance(response.body, str | bytes) else "application/json"
        )
        response_headers = {"content-type": content_type, "content-length": str(len(content))}
        response_headers |= {name.lower(): value for name, value in response.headers.items()}
        self.send_response(response.status)
        for name, value in response_headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
        self.close_connection |= int(response_headers["content-length"]) != len(content)

    do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass
