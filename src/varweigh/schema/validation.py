"""The base model class, and validation of user settings with readable errors."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from varweigh.errors import ConfigError, format_suggestion


class StrictModel(BaseModel):
    # A command uses few of the models, so building them lazily shortens its startup time.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def validate_settings[ModelT: BaseModel](
    model: type[ModelT],
    data: Mapping[str, Any],
    location: str,
    *,
    show_value: bool = True,
    **context: Any,
) -> ModelT:
    """Validate `data` as `model`, or raise a `ConfigError` that starts with `location`.

    `show_value=False` omits the invalid value from the message. `context` goes to the validators.
    """
    try:
        return model.model_validate(data, context=context)
    except ValidationError as error:
        # A misspelled field also causes a 'missing' error; 'extra_forbidden' is more specific.
        detail = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    prefix = f"{location} {'.'.join(map(str, detail['loc']))}".rstrip(", ")
    if detail["type"] == "extra_forbidden":
        *parent_path, name = detail["loc"]
        hint = format_suggestion(str(name), _list_field_names(model, parent_path))
        raise ConfigError(f"{prefix}: there is no such setting. {hint}".rstrip())
    if detail["type"] == "missing":
        raise ConfigError(f"{prefix}: this setting is required.")
    message = detail["msg"].removeprefix("Value error, ").rstrip(".")
    value = f" = {detail['input']!r}" if show_value and detail["loc"] else ""
    raise ConfigError(f"{prefix}{value}: {message}.")


def _list_field_names(model: Any, path: Sequence[str | int]) -> list[str]:
    """List the fields of the model nested at `path` in `model`; empty if that is not a model."""
    fields = getattr(model, "model_fields", {})
    if not path:
        return list(fields)
    return _list_field_names(fields[path[0]].annotation, path[1:]) if path[0] in fields else []
