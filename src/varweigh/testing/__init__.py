"""Utilities for testing a source: a loopback server, recorded responses and contract checks."""

from varweigh.testing.loopback import Call, Loopback, Response
from varweigh.testing.recordings import Recording, recorded, replay
from varweigh.testing.source_checks import ask, open_source

__all__ = [
    "Call",
    "Loopback",
    "Recording",
    "Response",
    "ask",
    "open_source",
    "recorded",
    "replay",
]
