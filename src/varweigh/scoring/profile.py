"""The context profile: settings for comparing tissues, species, conditions and assays."""

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from varweigh.errors import ConfigError
from varweigh.schema.validation import StrictModel, validate_settings

Factor = Annotated[float, Field(ge=0, le=1)]
MatchKind = Literal["match", "partial", "mismatch", "unknown"]


def normalize_name(name: str) -> str:
    """Return `name` without differences of case, Unicode form, punctuation or plural."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", name).casefold())
    words = re.findall(r"(?:[^\W_]|\*)+", folded)
    return " ".join(word.removesuffix("s") if len(word) > 3 else word for word in words)


class Dimension(StrictModel):
    """The synonyms, groups and relevance factors of one context dimension."""

    hard: bool = False
    mismatch: Factor = 0.2
    unknown: Factor | None = None
    """The factor for a missing value, at most and by default `mismatch`. 0 excludes the record."""
    related: Factor = 0.6
    partial: tuple[tuple[str, str, Factor], ...] = ()
    synonyms: dict[str, tuple[str, ...]] = Field({})
    groups: dict[str, tuple[str, ...]] = Field({})

    @model_validator(mode="after")
    def _validate_unknown_factor(self) -> Self:
        """Reject settings under which omitting metadata would raise a record's relevance."""
        if (self.unknown or 0) > self.mismatch:
            raise ValueError(
                f"unknown ({self.unknown}) must be less than or equal to mismatch ({self.mismatch})"
            )
        return self

    @cached_property
    def _canonical_names(self) -> dict[str, str]:
        pairs = self.synonyms.items()
        return {
            normalize_name(synonym): normalize_name(name)
            for name, synonyms in pairs
            for synonym in (*synonyms, name)
        }

    def _canonicalize(self, name: str) -> str:
        return self._canonical_names.get(normalize_name(name), normalize_name(name))

    def _expand_groups(self, name: str) -> set[str]:
        """Return `name` and the groups that contain it."""
        return {name} | {
            self._canonicalize(group)
            for group, members in self.groups.items()
            if any(fnmatchcase(name, self._canonicalize(member)) for member in members)
        }

    def compare(self, query_value: str, record_value: str | None) -> tuple[MatchKind, float]:
        """Return the match kind and relevance factor of `record_value` for `query_value`."""
        if record_value is None or not normalize_name(record_value):
            return "unknown", self.mismatch if self.unknown is None else self.unknown
        query_groups, record_groups = (
            self._expand_groups(self._canonicalize(query_value)),
            self._expand_groups(self._canonicalize(record_value)),
        )
        if self._canonicalize(query_value) in record_groups:
            return "match", 1.0
        # User-defined pairs come last, so they override the defaults.
        pair_factors = {
            frozenset(map(self._canonicalize, pair)): factor for *pair, factor in self.partial
        }
        if (
            direct_pair := frozenset(map(self._canonicalize, (query_value, record_value)))
        ) in pair_factors:
            return "partial", pair_factors[direct_pair]
        factors = [
            f
            for pair, f in pair_factors.items()
            if pair & query_groups - record_groups and pair & record_groups - query_groups
        ]
        factors += [self.related] if query_groups & record_groups else []
        return ("partial", max(factors)) if factors else ("mismatch", self.mismatch)

    def list_names(self) -> list[str]:
        synonyms = [name for others in self.synonyms.values() for name in others]
        paired = [name for first, second, _ in self.partial for name in (first, second)]
        return [*self.synonyms, *synonyms, *self.groups, *paired]

    def has_name(self, name: str) -> bool:
        canonical_names = set(map(self._canonicalize, self.list_names()))
        return bool(canonical_names & self._expand_groups(self._canonicalize(name)))


class Profile(StrictModel):
    """The settings for comparing contexts. `read_default_profile()` shows the format."""

    floor: Factor = 0.05
    tissue: Dimension = Field(default_factory=Dimension)
    species: Dimension = Field(default_factory=Dimension)
    condition: Dimension = Field(default_factory=Dimension)
    assay: Dimension = Field(default_factory=Dimension)

    @classmethod
    @cache
    def load_default(cls) -> Profile:
        return cls.model_validate(tomllib.loads(read_default_profile()))

    @classmethod
    def parse(cls, source: str | Mapping[str, Any], name: str = "the context profile") -> Profile:
        """Parse TOML text or a mapping, merged over the defaults unless `inherit = false`."""
        try:
            overrides = tomllib.loads(source) if isinstance(source, str) else dict(source)
        except tomllib.TOMLDecodeError as error:
            raise ConfigError(f"{name} is not valid TOML: {error}.") from None
        defaults = tomllib.loads(read_default_profile()) if overrides.pop("inherit", True) else {}
        return validate_settings(
            cls, _merge_settings(defaults, overrides), f"In {name},", show_value=False
        )

    def __getitem__(self, dimension: str) -> Dimension:
        settings: Dimension = getattr(self, dimension)
        return settings


def read_default_profile() -> str:
    return Path(__file__).with_name("profile.toml").read_text(encoding="utf-8")


def _merge_settings(defaults: Any, overrides: Any) -> Any:
    if isinstance(defaults, dict) and isinstance(overrides, Mapping):
        # Overrides go last, because a later synonym takes precedence over an earlier one.
        inherited = {key: value for key, value in defaults.items() if key not in overrides}
        return inherited | {
            key: _merge_settings(defaults.get(key), value) for key, value in overrides.items()
        }
    return (
        [*defaults, *overrides]
        if isinstance(defaults, list) and isinstance(overrides, list | tuple)
        else overrides
    )
