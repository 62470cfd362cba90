"""Conversion of exceptions to HTTP responses."""

from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, Response

from varweigh.errors import LimitError, SourceError, UsageError, VarweighError
from varweigh.service.errors import CapacityError, JobCancelledError, NotFoundError
from varweigh.service.models import ErrorResponse
from varweigh.web.downloads import encode_response, get_response_format
from varweigh.web.rendering import render_page

# The first match applies, so subclasses precede their base classes.
_HTTP_STATUSES = {
    NotFoundError: 404,
    JobCancelledError: 409,
    CapacityError: 429,
    LimitError: 413,
    UsageError: 422,
    SourceError: 502,
}


def register_error_handlers(app: FastAPI) -> None:
    for error_type in (VarweighError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(error_type, _handle_error)


def get_http_status(error: Exception) -> int:
    return next((status for cls, status in _HTTP_STATUSES.items() if isinstance(error, cls)), 500)


def build_error_response(request: Request, status: int, message: str) -> Response:
    """Return `message` as JSON or XML for an API request, and otherwise as an HTML page."""
    if request.scope["path"].startswith("/api/"):
        message = message.encode(errors="replace").decode()
        return encode_response(ErrorResponse(error=message), get_response_format(request), status)
    return HTMLResponse(render_page("error.html", status=status, message=message), status)


def format_validation_errors(errors: Sequence[Any], labels: Mapping[str, str] | None = None) -> str:
    """Describe the first three pydantic `errors`, omitting the values, which may be very large."""
    if errors[0]["type"] == "json_invalid":
        return f"The body is not valid JSON, at character {errors[0]['loc'][-1]}."
    sentences = []
    for error in errors[:3]:
        field = ".".join(str(key)[:40] for key in error["loc"] if key not in ("body", "query"))
        field = (labels or {}).get(field.partition(".")[0], field)
        message = "there is no such field" if error["type"] == "extra_forbidden" else error["msg"]
        sentences.append(f"{field or 'The request'}: {message.rstrip('.')}.")
    return " ".join(sentences)


async def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = build_error_response(request, error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, RequestValidationError):
        return build_error_response(request, 422, format_validation_errors(error.errors()))
    if isinstance(error, VarweighError):
        return build_error_response(request, get_http_status(error), str(error))
    return build_error_response(request, 500, "Internal error in varweigh. See the server's log.")
