"""Groups of command-line options, declared once as dataclasses and shared between commands."""

import inspect
from collections.abc import Callable
from dataclasses import Field, dataclass, fields
from functools import wraps
from typing import Annotated, Any, get_args, get_origin


@dataclass(frozen=True)
class OptionGroup:
    """The base class of a group. Each field is a Typer parameter with a default."""


class Include:
    """`Annotated` metadata that limits a command to the named options of a group."""

    def __init__(self, *names: str) -> None:
        self.names = names

    def matches(self, name: str) -> bool:
        return name in self.names


class Exclude(Include):
    """`Annotated` metadata that omits the named options of a group from a command."""

    def matches(self, name: str) -> bool:
        return name not in self.names


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each `OptionGroup` parameter of `command` by the group's fields.

    Typer reads the flat signature. `command` receives one instance of each group, in which the
    options that it omits have their defaults.
    """
    parameters = []
    groups: dict[str, tuple[type[OptionGroup], list[Field[Any]]]] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if group := _resolve_group(parameter.annotation):
            groups[name] = group
            parameters += [
                parameter.replace(name=field.name, annotation=field.type, default=field.default)
                for field in group[1]
            ]
        else:
            parameters.append(parameter)

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        instances = {
            name: group_type(**{field.name: arguments.pop(field.name) for field in group_fields})
            for name, (group_type, group_fields) in groups.items()
        }
        command(**arguments, **instances)

    run_command.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    )
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def _resolve_group(annotation: Any) -> tuple[type[OptionGroup], list[Field[Any]]] | None:
    """Return the group that `annotation` names and its selected fields, or None for other types."""
    is_annotated = get_origin(annotation) is Annotated
    group_type, selector = get_args(annotation) if is_annotated else (annotation, Exclude())
    if not (isinstance(group_type, type) and issubclass(group_type, OptionGroup)):
        return None
    return group_type, [field for field in fields(group_type) if selector.matches(field.name)]
