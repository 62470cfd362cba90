"""Record and replay HTTP exchanges as JSON files of `{request, response, origin}`."""

import hashlib
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx

from varweigh.network.secrets import redact, redact_body
from varweigh.testing.loopback import Call, Loopback, Responder, Response
from varweigh.wrappers.runtime.web import redact_url

RECORD_VARIABLE = "VARWEIGH_RECORD"
"""If this environment variable is set, `recorded` forwards requests to the real service."""

_TRANSPORT_HEADERS = {"host", "connection", "date", "set-cookie"}
_TRANSPORT_HEADERS |= {"content-length", "content-encoding", "transfer-encoding"}


@dataclass(frozen=True)
class Recording:
    method: str
    url: str
    request_body: Any

    response: Response

    @classmethod
    def load(cls, path: Path) -> Recording:
        data = json.loads(path.read_bytes())
        request, reply = data["request"], data["response"]
        response = Response(
            reply["body"], reply["status"], _drop_transport_headers(reply["headers"])
        )
        return cls(request["method"], request["url"], request["body"], response)

    def save(self, path: Path) -> None:
        data = {
            "request": {"method": self.method, "url": self.url, "body": self.request_body},
            "response": vars(self.response),
            "origin": {"recorded": datetime.now(UTC).date().isoformat()},
        }
        path.write_text(redact(json.dumps(data, indent=1)) + "\n", encoding="utf-8")

    def matches_call(self, call: Call) -> bool:
        """Return whether `call` is the recorded request, ignoring host, path prefix and secrets."""
        url, (path, _, query) = urlsplit(self.url), redact(call.target).partition("?")
        return (
            self.method == call.method
            and unquote(url.path).rstrip("/").endswith(unquote(path).rstrip("/"))
            and sorted(parse_qsl(url.query)) == sorted(parse_qsl(query))
            and self.request_body == _decode_body(call.body)
        )


def replay(*files: Path) -> Responder:
    """Return a responder that serves the recordings in `files` and fails on any other request."""
    recordings = [Recording.load(file) for file in files]

    def respond(call: Call) -> Response:
        for recording in recordings:
            if recording.matches_call(call):
                return recording.response
        request = redact(f"{call.method} {call.target}")
        raise AssertionError(
            f"No recording of {request}. To make one, run with {RECORD_VARIABLE}=1."
        )

    return respond


def recorded(folder: Path, url: str) -> Loopback:
    """Return a server that replays the recordings in the directory `folder`.

    If VARWEIGH_RECORD is set, the server forwards requests to `url` and saves them there instead.
    """
    if not os.environ.get(RECORD_VARIABLE):
        return Loopback(replay(*sorted(folder.glob("*.json"))))

    def forward_call(call: Call) -> Response:
        target, headers = url.rstrip("/") + call.target, _drop_transport_headers(call.headers)
        upstream_response = httpx.request(
            call.method, target, headers=headers, content=call.body, timeout=180
        )
        body = _decode_body(upstream_response.content)
        response = Response(
            "" if body is None else body,
            upstream_response.status_code,
            _drop_transport_headers(upstream_response.headers),
        )
        request = redact(call.target).encode() + redact_body(call.body)
        name = re.sub(r"\W+", "_", redact(call.path)).strip("_")[:60]
        recording = Recording(
            call.method, redact_url(url) + call.target, _decode_body(call.body), response
        )
        folder.mkdir(parents=True, exist_ok=True)
        recording.save(folder / f"{name}_{hashlib.sha256(request).hexdigest()[:8]}.json")
        return response

    return Loopback(forward_call)


def _drop_transport_headers(headers: Any) -> dict[str, str]:
    return {
        name: str(value)
        for name, value in headers.items()
        if name.lower() not in _TRANSPORT_HEADERS
    }


def _decode_body(body: bytes) -> Any:
    """Return `body` with secrets redacted: parsed if it is a JSON container, None if empty."""
    text = redact_body(body).decode()
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict | list):
            return value
    return text or None
