"""Templates with {placeholders}. Inserted values are never expanded as templates."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def iter_placeholders(template: Any) -> Iterator[str]:
    """Yield the placeholder names in a string, or recursively in a list or dict."""
    if isinstance(template, str):
        yield from _PLACEHOLDER.findall(template)
    elif isinstance(template, dict | list):
        for item in template.values() if isinstance(template, dict) else template:
            yield from iter_placeholders(item)


def fill_template(
    template: str, values: Mapping[str, Any], escape: Callable[[Any], str] = str
) -> str:
    return _PLACEHOLDER.sub(lambda match: escape(values[match[1]]), template)


def fill_json(template: Any, values: Mapping[str, Any], keys: list[str]) -> Any:
    """Fill a JSON template. A lone placeholder keeps its type: "{keys}" is an array."""
    if isinstance(template, dict):
        return {name: fill_json(item, values, keys) for name, item in template.items()}
    if isinstance(template, list):
        return [fill_json(item, values, keys) for item in template]
    if not isinstance(template, str):
        return template
    if match := _PLACEHOLDER.fullmatch(template):
        return keys if match[1] == "keys" else values[match[1]]
    return fill_template(template, values)
