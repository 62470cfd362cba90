"""Reading of API keys from the environment, and their redaction from output, logs and caches."""

import logging
import os
from urllib.parse import quote, quote_plus, unquote, urlsplit

from varweigh.errors import ConfigError

_PLACEHOLDER = "[hidden]"
_LOGGERS = ("httpx", "httpcore.http11")
_encoded_secrets: frozenset[str] = frozenset()


def read_secret(variable: str) -> str | None:
    """Return the environment variable `variable`, or None, and register it for redaction."""
    value = os.environ.get(variable, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise ConfigError(f"${variable} must contain only printable ASCII. Set it again.")
    register_secret(value)
    return value or None


def register_secret(value: str) -> None:
    global _encoded_secrets
    _encoded_secrets |= {value, quote(value, safe=""), quote_plus(value)} - {""}
    for name in _LOGGERS:
        logging.getLogger(name).addFilter(_redact_log)


def redact(text: str) -> str:
    for encoded_secret in sorted(_encoded_secrets, key=len, reverse=True):
        text = text.replace(encoded_secret, _PLACEHOLDER)
    return text


def redact_body(body: bytes) -> bytes:
    """Redact secrets echoed in `body`. Those under 8 characters could be data, and are skipped."""
    for encoded_secret in _encoded_secrets:
        if len(encoded_secret) >= 8:
            body = body.replace(encoded_secret.encode(), _PLACEHOLDER.encode())
    return body


def _redact_log(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), None
    return True


def redact_url(url: str) -> str:
    """Return `url` without the parts that may hold a secret: user, password and query."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    return redact(f"{parts.scheme}://{host}{parts.path}".rstrip("/"))


def validate_url(url: str) -> str:
    """Raise `ValueError` unless `url` is an HTTP address, and register its password."""
    parts = urlsplit(url := url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("give an address that starts with http:// or https://")
    if parts.password:
        register_secret(unquote(parts.password))
    return url
