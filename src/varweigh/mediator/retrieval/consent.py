"""The decision whether lookup keys may be sent to a source."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from varweigh.schema.inputs import InputLayout, ParsedInput
from varweigh.wrappers.source import Source

PUBLIC_LAYOUTS = frozenset({InputLayout.IDENTIFIERS, InputLayout.STATISTICS, InputLayout.REGIONS})
"""The layouts that need no consent. Any other VCF or table may hold a person's calls."""


@dataclass(frozen=True)
class ConsentPolicy:
    """Whether keys (alleles, rsIDs, regions and genes) may leave this machine."""

    may_disclose_keys: bool = True

    @classmethod
    def from_inputs(cls, parsed_inputs: Iterable[ParsedInput], consent: bool) -> Self:
        """Require `consent` unless every input has one of the `PUBLIC_LAYOUTS`."""
        return cls(consent or all(parsed.layout in PUBLIC_LAYOUTS for parsed in parsed_inputs))

    @classmethod
    def from_previous_sources(cls, sources: Iterable[Source[Any]]) -> Self:
        """Allow follow-up lookups to disclose keys only if one of a run's `sources` already did."""
        return cls(any(source.discloses_keys for source in sources))

    def allows(self, source: Source[Any]) -> bool:
        """Return whether keys may be sent to `source`."""
        return self.may_disclose_keys or not source.discloses_keys
