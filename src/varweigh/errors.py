"""Exception classes. Each message states the problem, its location and a remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class VarweighError(Exception):
    """Base class of every exception that varweigh raises deliberately."""


class UsageError(VarweighError):
    """Invalid user input or settings. The command line exits with status 2."""


class InputError(UsageError):
    """An invalid variant, variant list or input file."""


class ConfigError(UsageError):
    """An invalid configuration file, source setting or option."""


class RuleError(UsageError):
    """An invalid rule file, filter condition or path query."""


class LimitError(UsageError):
    """A request exceeds a documented limit."""


class SourceError(VarweighError):
    """A source could not be queried, or its response could not be parsed."""


class OutputError(VarweighError):
    """A result could not be written."""


def format_suggestion(value: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the choice closest to `value`, or else lists all `choices`."""
    choices_by_lowercase = {choice.lower(): choice for choice in choices}
    if matches := get_close_matches(value.lower(), choices_by_lowercase, n=1):
        return f"Did you mean '{choices_by_lowercase[matches[0]]}'?"
    return (
        f"Choose from: {', '.join(sorted(choices_by_lowercase.values()))}."
        if choices_by_lowercase
        else ""
    )


def build_missing_extra_error(feature: str, extra: str) -> ConfigError:
    """Return the error for a `feature` whose optional dependency group `extra` is not installed."""
    command = f'pip install ".[{extra}]"'
    return ConfigError(
        f"{feature} needs the '{extra}' extra. "
        f"Install it from the varweigh checkout with: {command}"
    )
