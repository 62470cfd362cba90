"""Server settings, which the operator sets and a request cannot override."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from varweigh.errors import ConfigError
from varweigh.mediator.core import Mediator
from varweigh.rules import MAX_ROWS

MB = 1_000_000


@dataclass(frozen=True)
class Limits:
    upload_bytes: int = 500 * MB
    unpacked_bytes: int = 4_000 * MB
    text_bytes: int = 10 * MB
    """The maximum size of pasted text, and of any request that is not an upload."""
    alleles: int = 200_000
    clumping_rows: int = 1_000_000
    """The maximum number of rows retained for clumping. Only those near a lead are `alleles`."""
    rule_rows: int = MAX_ROWS
    running: Mapping[str, int] = field(
        default_factory=lambda: {"small": 6, "medium": 3, "large": 2}
    )
    """The maximum number of concurrent jobs in each size class."""
    waiting: Mapping[str, int] = field(
        default_factory=lambda: {"small": 64, "medium": 32, "large": 8}
    )
    stored_bytes: int = 20_000 * MB


@dataclass(frozen=True)
class Settings:
    mediator: Mapping[str, Any] = field(default_factory=dict)
    """Keywords for `Mediator`, such as `config`, `example` and `offline`."""
    rule_files: Sequence[Path] = ()
    """Rule sets available by name, in addition to the built-in ones."""
    runs: Path = field(default_factory=lambda: user_data_path("varweigh") / "runs")
    token: str | None = None
    """If None, only requests with a loopback Host header are served."""
    hosts: Sequence[str] = ()
    """Additional names to accept in the Host header."""
    limits: Limits = field(default_factory=Limits)

    def __post_init__(self) -> None:
        if self.token is not None and not re.fullmatch(r"[!-~]{16,}", self.token):
            raise ConfigError("token must have 16 or more ASCII characters, with no spaces.")
        if self.hosts and not self.token:
            raise ConfigError(f"hosts ({', '.join(self.hosts)}) requires a token.")

    def create_mediator(self, *, without: Iterable[str] = (), **overrides: Any) -> Mediator:
        """Create a mediator for a request. `without` extends the operator's exclusions."""
        keywords = {**self.mediator, **{name: value for name, value in overrides.items() if value}}
        keywords["without"] = [*keywords.get("without", ()), *without]
        return Mediator(**keywords)
