"""The Jinja environment, with autoescaping and formatting filters."""

import json
import re
from collections.abc import Callable
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader

from varweigh._version import __version__
from varweigh.reports import allele_views, external_links
from varweigh.reports.figures import drawing

_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def sanitize_xml_text(text: str) -> str:
    """Replace the characters that are invalid in XML, and so in SVG, with U+FFFD."""
    return _INVALID_XML_CHARACTERS.sub("\ufffd", text)


def _strip_proxy_details(reason: str) -> str:
    """Remove a proxy's r² and population from `reason`, since the page shows both elsewhere."""
    return re.sub(r"(proxy of \S+) \(r2 [^()]*\)", r"\1", reason)


def _format_value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3g}".replace("-", "−")
    return ", ".join(map(_format_value, value)) if isinstance(value, list) else str(value)


def create_environment(*packages: str, format_message: Callable[[str], str] = str) -> Environment:
    """Load templates from `packages`, or else from those of the reports.

    `format_message` rewrites the messages that name command-line options.
    """
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (*packages, "varweigh.reports")]),
        autoescape=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=lambda value: "" if value is None else value,
    )
    environment.filters |= {
        "format_message": format_message,
        "strip_proxy_details": _strip_proxy_details,
        "format_value": _format_value,
        "format_signed": drawing.format_signed,
        "format_fixed": lambda value: f"{value:.2f}".replace("-", "−"),
        "format_tick": lambda value: f"{value:g}".replace("-", "−"),
        "format_count": "{:,}".format,
        "format_json": json.dumps,
        "humanize": lambda name: name.replace("_", " "),
    }
    environment.globals |= {
        "version": __version__,
        "external_links": external_links,
        "allele_views": allele_views,
        "drawing": drawing,
    }
    return environment


_ENVIRONMENT = create_environment()


def render_template(name: str, environment: Environment = _ENVIRONMENT, /, **values: Any) -> str:
    return sanitize_xml_text(environment.get_template(name).render(values)).lstrip()
