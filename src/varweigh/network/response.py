"""An HTTP response: body parsing and the mapping of statuses to errors."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cached_property
from http.client import responses
from typing import Any, Literal

from varweigh.errors import SourceError
from varweigh.network.errors import Busy, Down, Rejected
from varweigh.network.secrets import redact

BodyFormat = Literal["json", "xml", "text"]

_HTML = re.compile(rb"\s*(<\?xml[^>]*>\s*)?<(!doctype\s+html|html|head|body|h1)\b", re.IGNORECASE)
_ERROR_FIELDS = ("error", "errors", "error_message", "errormessage")
_RETRYABLE_STATUSES = (408, 425, 429)
_BATCH_REJECTED_STATUSES = (400, 413, 414, 422)
_ACCESS_DENIED_STATUSES = (401, 402, 403, 407, 410, 451)


@dataclass
class HttpResponse:
    status: int
    headers: Mapping[str, str]
    body: bytes
    format: BodyFormat = "json"

    @cached_property
    def data(self) -> Any:
        """The body as JSON values, an lxml element or text, according to `format`."""
        if _HTML.match(self.body):
            raise Busy(f"sent an HTML page (HTTP {self.status}) instead of data")
        try:
            return _READERS[self.format](self.body)
        except ValueError, SyntaxError, RecursionError:
            raise Busy(f"sent {self.format.upper()} that is truncated or malformed") from None

    def format_excerpt(self) -> str:
        """Return the status line and, unless it is HTML, the redacted start of the body."""
        excerpt = "" if _HTML.match(self.body) else self.body[:2000].decode(errors="replace")
        excerpt = format_error_text(excerpt)
        status = f"HTTP {self.status} {responses.get(self.status, '')}".strip()
        return f"{status}: {excerpt}" if excerpt else status

    def to_error(self) -> SourceError:
        """Return the exception that corresponds to this response's unexpected status."""
        message = f"answered {self.format_excerpt()}"
        if self.status in _RETRYABLE_STATUSES or self.status >= 500:
            return Busy(message, self.parse_retry_after())
        if self.status in _ACCESS_DENIED_STATUSES:
            return Down(message)
        return (
            Rejected(message) if self.status in _BATCH_REJECTED_STATUSES else SourceError(message)
        )

    def parse_retry_after(self) -> float | None:
        """Return the Retry-After header (a number or a date) in seconds, or None."""
        header = self.headers.get("retry-after", "")
        with suppress(ValueError):
            return max(0.0, float(header))
        with suppress(ValueError):
            return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
        return None


def find_error_message(value: Any) -> str | None:
    """Return the error that the JSON object `value` reports, by the usual field names."""
    if not isinstance(value, dict):
        return None
    fields = {name.lower(): item for name, item in value.items()}
    # A number under these names is a measurement, such as a standard error.
    errors = (item for name in _ERROR_FIELDS if type(item := fields.get(name)) not in (int, float))
    error = next(filter(None, errors), None)
    has_failure_status = fields.get("success") is False or (
        str(fields.get("status")).lower() in ("error", "fail", "failed", "failure")
    )
    if not (error or has_failure_status):
        return None
    detail = error if error and error is not True else fields.get("message") or value
    return format_error_text(detail if isinstance(detail, str) else json.dumps(detail))


def format_error_text(text: str) -> str:
    """Return the start of a service's `text` as one redacted, printable line."""
    return "".join(filter(str.isprintable, " ".join(redact(text).split())))[:160]


def _read_xml(body: bytes) -> Any:
    from lxml import etree

    parser = etree.XMLParser(resolve_entities=False, no_network=True, load_dtd=False)
    return etree.fromstring(body, parser)


_READERS: dict[BodyFormat, Any] = {"json": json.loads, "xml": _read_xml, "text": bytes.decode}
