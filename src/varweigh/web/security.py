"""Host, origin and token checks, request size limits, and security headers."""

import hashlib
import hmac
import ipaddress
from collections.abc import Callable
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from varweigh.service.settings import MB, Settings

_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    # A result's URL grants access to it, so it must not be sent to linked sites.
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}
_UPLOAD_PATHS = ("/rank", "/api/rank/file")
_PUBLIC_PATHS = ("/api/health", "/static/style.css", "/static/icon.svg", "/static/page.js")


def is_loopback(host: str) -> bool:
    address = _parse_ip_address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def _parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _parse_host(url: str) -> tuple[str, str]:
    """Return the host name of `url`, and the host name with its port."""
    try:
        components = urlsplit(url.lower())
        return components.hostname or "", components.netloc
    except ValueError:
        return "", ""


def hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class SecurityMiddleware:
    def __init__(
        self, app: ASGIApp, settings: Settings, build_error: Callable[[Request, int, str], Response]
    ) -> None:
        self.app, self.settings, self.build_error = app, settings, build_error
        self._token_hash = settings.token and hash_secret(settings.token)
        # Cookies ignore ports, so two servers on one machine need different cookie names.
        self._cookie_name = f"varweigh_key_{hash_secret(self._token_hash or '')[:8]}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request, limits = Request(scope), self.settings.limits
        max_bytes = limits.upload_bytes if scope["path"] in _UPLOAD_PATHS else limits.text_bytes
        early_response = (
            self._check_host_and_origin(request)
            or self._authenticate(request)
            or self._check_content_length(request, max_bytes)
        )
        return await (early_response or self.app)(
            scope, _limit_body_size(receive, max_bytes), send_with_headers
        )

    def _check_host_and_origin(self, request: Request) -> Response | None:
        name, host = _parse_host("//" + request.headers.get("host", ""))
        # DNS rebinding needs a host name, so an IP address is safe to accept.
        is_allowed = name in map(str.lower, self.settings.hosts) or (
            self._token_hash and _parse_ip_address(name)
        )
        if not (is_loopback(name) or is_allowed):
            advice = "The operator can add it with --allow-host."
            return self.build_error(
                request, 400, f"The Host header '{name[:80]}' is not allowed. {advice}"
            )
        origin = request.headers.get("origin")
        if origin is not None and _parse_host(origin)[1] != host:
            return self.build_error(request, 403, "The Origin header must match the Host header.")
        return None

    def _authenticate(self, request: Request) -> Response | None:
        """Return a redirect or an error response, or None if `request` may proceed."""
        if not self._token_hash or request.scope["path"] in _PUBLIC_PATHS:
            return None
        token = request.query_params.get("token")
        if token and request.method == "GET" and self._matches_token(hash_secret(token.strip())):
            # Exchange the token for a cookie, and redirect to remove it from the URL.
            url = request.url.remove_query_params("token")
            response = RedirectResponse(f"/{url.path.lstrip('/')}?{url.query}".rstrip("?"), 303)
            response.set_cookie(
                self._cookie_name, self._token_hash, httponly=True, secure=url.is_secure
            )
            return response
        bearer = request.headers.get("authorization", "").partition(" ")[2]
        if self._matches_token(hash_secret(bearer)) or self._matches_token(
            request.cookies.get(self._cookie_name, "")
        ):
            return None
        message = "The token is invalid." if token or bearer else "This server needs a token."
        error_response = self.build_error(request, 401, f"{message} Ask the person who started it.")
        error_response.headers["www-authenticate"] = "Bearer"
        return error_response

    def _matches_token(self, token_hash: str) -> bool:
        return hmac.compare_digest(token_hash.encode(), (self._token_hash or "").encode())

    def _check_content_length(self, request: Request, max_bytes: int) -> Response | None:
        length = request.headers.get("content-length", "")
        is_too_large = length.isdecimal() and int(length) > max_bytes
        return (
            self.build_error(request, 413, _format_size_error(max_bytes)) if is_too_large else None
        )


def _format_size_error(max_bytes: int) -> str:
    return (
        f"The request body exceeds the limit of {max_bytes / MB:g} MB. "
        "Upload it as a gzipped file, or use the command line."
    )


def _limit_body_size(receive: Receive, max_bytes: int) -> Receive:
    """Wrap `receive` to enforce `max_bytes`, since a body may have no Content-Length."""
    byte_count = 0

    async def receive_with_limit() -> Message:
        nonlocal byte_count
        message = await receive()
        byte_count += len(message.get("body", b""))
        if byte_count > max_bytes:
            raise HTTPException(413, _format_size_error(max_bytes))
        return message

    return receive_with_limit
