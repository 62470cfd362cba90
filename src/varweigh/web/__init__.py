"""The web interface, the HTTP API and the HTML report. docs/web.md describes them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from varweigh.reports.html import report
    from varweigh.service.settings import Limits, Settings
    from varweigh.web.app import create_app

__all__ = ["Limits", "Settings", "create_app", "report"]

# Imported on first use, so that `report` does not load the web framework.
_MODULES = {
    "Limits": "service.settings",
    "Settings": "service.settings",
    "create_app": "web.app",
    "report": "reports.html",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'varweigh.web' has no attribute '{name}'")
    return getattr(import_module(f"varweigh.{_MODULES[name]}"), name)
