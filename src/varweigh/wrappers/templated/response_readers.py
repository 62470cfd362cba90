"""Selection of records and their fields in a response: dotted paths in JSON, XPath in XML."""

import json
from collections.abc import Mapping
from typing import Any, Protocol

from varweigh.errors import SourceError, format_suggestion
from varweigh.network.response import find_error_message, format_error_text
from varweigh.wrappers.mapping.json_paths import Node, Steps, has_field, parse_path, walk_path

SEPARATOR = ";"
"""Joins the values of a multi-valued field. The `split` setting separates them again."""

_XML_ERROR_PATH = (
    "(. | *)[contains(' error errors ', concat(' ', translate(local-name(), 'EROS', 'eros'), ' '))]"
    "[string(number()) = 'NaN']"
)
"""An `error` or `errors` element in any letter case, unless it holds a number."""


class ResponseReader(Protocol):
    def find_records(self, document: Any, path: str) -> list[Any]: ...

    def get_record_values(self, record: Any, path: str) -> list[str]: ...

    def get_document_values(self, document: Any, path: str) -> list[str]: ...

    def find_document_error(self, document: Any) -> str | None:
        """Return the error that a response reports at its top level."""
        ...

    def find_record_error(self, record: Any) -> str | None: ...

    def matches_shape(self, record: Any, path: str) -> bool:
        """Return whether `record` has the field at `path`, even with a null value."""
        ...


class JsonReader:
    """Reads the paths of `json_paths`.

    In a record, `.` is the record itself and `$name` is the key that the last `*` matched. A field
    that the record lacks is looked up in its ancestors.
    """

    def find_records(self, document: Any, path: str) -> list[Node]:
        steps = parse_path(path)
        _require_non_null(Node(document), steps)
        return list(walk_path(Node(document), steps, _raise_missing_field))

    def find_document_error(self, document: Any) -> str | None:
        return find_error_message(document)

    def find_record_error(self, record: Node) -> str | None:
        return find_error_message(record.value)

    def get_record_values(self, record: Node, path: str) -> list[str]:
        steps = parse_path(path)
        node = _find_ancestor_with_field(record, steps)
        if path == "$name":
            return [] if node.name is None else [node.name]
        values = (match.value for match in walk_path(node, steps))
        return [value if isinstance(value, str) else json.dumps(value) for value in values]

    def get_document_values(self, document: Any, path: str) -> list[str]:
        return self.get_record_values(Node(document), path)

    def matches_shape(self, record: Node, path: str) -> bool:
        steps = parse_path(path)
        is_required = bool(steps and record.value) and not steps[0].endswith("?")
        return not is_required or has_field(_find_ancestor_with_field(record, steps), steps[0])


def _require_non_null(root: Node, steps: Steps) -> None:
    """Raise if the response, or a field in `steps` that is not marked optional, is null."""
    if root.value is None:
        raise SourceError("returned null in place of a response")
    for index, step in enumerate(steps):
        for parent in walk_path(root, steps[:index]):
            if isinstance(parent.value, dict) and parent.value.get(step, ...) is None:
                raise SourceError(
                    f"returned null at '{step}'. If that means no records, "
                    f"write '{step}?' in `records`"
                )


def _find_ancestor_with_field(node: Node, steps: Steps) -> Node:
    """Return the nearest of `node` and its ancestors that has the first step, or else the root."""
    while steps and node.parent and not has_field(node, steps[0]):
        node = node.parent
    return node


def _raise_missing_field(value: Any, step: str) -> None:
    hint = format_suggestion(step, list(value)[:12]) if isinstance(value, dict) else ""
    raise SourceError(f"returned a response with no field '{step}'. {hint}".rstrip())


class XmlReader:
    """XPath 1.0. A record's fields are relative to its element."""

    def __init__(self, namespaces: Mapping[str, str]) -> None:
        self._namespaces = dict(namespaces)

    def validate_path(self, path: str) -> None:
        from lxml import etree

        try:
            etree.Element("empty").xpath(path or ".", namespaces=self._namespaces)
        except etree.XPathError as error:
            raise ValueError(f"'{path}' is not a valid XPath ({error})") from None

    def find_records(self, document: Any, path: str) -> list[Any]:
        matches: list[Any] = document.xpath(path or ".", namespaces=self._namespaces)
        if not matches and None in document.nsmap and not self._namespaces:
            # Without a prefix, XPath would silently match nothing in every response.
            setting = f'namespaces = {{ x = "{document.nsmap[None]}" }}'
            raise SourceError(f"returned namespaced XML: add {setting} and use x:name in paths")
        return matches

    def get_record_values(self, record: Any, path: str) -> list[str]:
        matches = record.xpath(path, namespaces=self._namespaces)
        return [
            _extract_text(node) for node in (matches if isinstance(matches, list) else [matches])
        ]

    def get_document_values(self, document: Any, path: str) -> list[str]:
        return self.get_record_values(document, path)

    def find_document_error(self, document: Any) -> str | None:
        texts = (_extract_text(element) for element in document.xpath(_XML_ERROR_PATH))
        return next((format_error_text(text) for text in texts if text), None)

    def find_record_error(self, record: Any) -> str | None:
        return self.find_document_error(record) if hasattr(record, "xpath") else None

    def matches_shape(self, record: Any, path: str) -> bool:
        """Return True: XML has no null, so an empty element and a missing one are equivalent."""
        return True


def _extract_text(node: Any) -> str:
    return str(node.xpath("string()") if hasattr(node, "xpath") else node).strip()
