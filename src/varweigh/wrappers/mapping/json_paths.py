"""Dotted paths in JSON documents.

`a.b` descends into objects and through every item of a list. `0` selects one item, `*` selects
every value of an object, and `a?` marks a field as optional. Nulls match nothing.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

type Steps = tuple[str, ...]
type MissingFieldHandler = Callable[[Any, str], None]


class Node(NamedTuple):
    value: Any
    parent: Node | None = None
    name: str | None = None
    """The key in `parent`, if the step `*` matched this node."""


@cache
def parse_path(path: str) -> Steps:
    return tuple(step for step in path.split(".") if step)


def has_field(node: Node, step: str) -> bool:
    if step == "$name":
        return node.name is not None
    return isinstance(node.value, dict) and (step == "*" or step.rstrip("?") in node.value)


def walk_path(
    node: Node, steps: Steps, on_missing: MissingFieldHandler | None = None
) -> Iterator[Node]:
    """Yield the nodes at `steps`. Call `on_missing(value, step)` for each absent required field."""
    value = node.value
    if value is None:
        return
    if isinstance(value, list):
        is_index = bool(steps) and steps[0].isdecimal()
        for item in value[int(steps[0]) :][:1] if is_index else value:
            yield from walk_path(Node(item, node), steps[is_index:], on_missing)
    elif not steps:
        yield node
    elif has_field(node, steps[0]):
        step = steps[0].rstrip("?")
        for name in value if step == "*" else [step]:
            child = Node(value[name], node, name if step == "*" else None)
            yield from walk_path(child, steps[1:], on_missing)
    elif on_missing and not steps[0].endswith("?"):
        on_missing(value, steps[0])


def get_values(document: Any, path: str) -> list[Any]:
    """Return the values at `path`. Any field may be absent, a single value or a list.

    Raises TypeError for a scalar in place of an object, which must not count as "no records".
    """
    return [node.value for node in walk_path(Node(document), parse_path(path), _require_object)]


def get_first_value(document: Any, path: str) -> Any:
    return next(iter(get_values(document, path)), None)


def _require_object(value: Any, step: str) -> None:
    if not isinstance(value, dict):
        raise TypeError(f"expected an object with the field '{step}', got {type(value).__name__}")
