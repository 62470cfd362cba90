"""Create sources from `[sources.NAME]` tables: built-in, entry-point or plug-in file classes."""

import hashlib
import importlib.util
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from varweigh.errors import ConfigError, VarweighError, format_suggestion
from varweigh.schema.validation import validate_settings
from varweigh.wrappers.builtin import FILE_KINDS, SERVICES
from varweigh.wrappers.file_set import create_file_source
from varweigh.wrappers.source import Environment, PathSettings, Settings, Source

ENTRY_POINT_GROUP = "varweigh.sources"

SourceClass = type[Source[Any]]


class PluginError(VarweighError):
    """A plug-in failed to import or initialize."""


class SourceRegistry:
    """Resolves a configuration's `kind` values to source classes."""

    def __init__(self, base_directory: Path, plugins: Sequence[Path] = ()) -> None:
        self._base_directory = base_directory
        self._plugin_paths = {
            path.stem.replace("_", "-"): Path(base_directory, path) for path in plugins
        }

    @cached_property
    def entry_point_targets(self) -> dict[str, str]:
        """Import paths by entry point name. Lazy, because scanning installed packages is slow."""
        from importlib.metadata import entry_points

        return {
            entry_point.name: entry_point.value
            for entry_point in entry_points(group=ENTRY_POINT_GROUP)
        }

    def list_kinds(self) -> list[str]:
        return list(
            dict.fromkeys([*SERVICES, *FILE_KINDS, *self._plugin_paths, *self.entry_point_targets])
        )

    def find_class(self, kind: str) -> SourceClass | None:
        """Return the class for `kind` (a name, `lab.py` or `lab.py:Class`), or None if unknown."""
        if target := (FILE_KINDS | SERVICES).get(kind):
            source_class: SourceClass = resolve_name(target)
            return source_class
        file_name, _, class_name = kind.rpartition(":") if ".py:" in kind else (kind, "", "")
        if file_name.endswith(".py"):
            return _load_plugin_file(
                Path(self._base_directory, Path(file_name).expanduser()), class_name
            )
        if path := self._plugin_paths.get(kind.replace("_", "-")):
            return _load_plugin_file(path, "")
        return (
            _load_entry_point(self.entry_point_targets[kind])
            if kind in self.entry_point_targets
            else None
        )


def open_sources(
    source_configs: Mapping[str, Mapping[str, Any]],
    environment: Environment,
    base_directory: Path,
    plugins: Sequence[Path] = (),
) -> tuple[dict[str, Source[Any]], list[str]]:
    """Return the sources by name, and a warning for each plug-in that failed to load.

    Relative paths in `source_configs` and `plugins` are resolved against `base_directory`.
    """
    registry, sources, warnings = SourceRegistry(base_directory, plugins), {}, []
    for name, config in source_configs.items():
        try:
            source_class = _resolve_source_class(registry, name, config)
            options = {field: value for field, value in config.items() if field != "kind"}
            # Errors must not quote values: a URL or a header may contain a secret.
            settings = validate_settings(
                source_class.settings_model,
                options,
                f"[sources.{name}]",
                show_value=False,
                folder=base_directory,
            )
            sources[name] = _create_source(source_class, name, settings, environment)
        except PluginError as error:
            warnings.append(f"The plug-in source '{name}' failed to load and was skipped: {error}")
    return sources, warnings


def _resolve_source_class(
    registry: SourceRegistry, name: str, config: Mapping[str, Any]
) -> SourceClass:
    kind_name = config.get("kind", name)
    if source_class := registry.find_class(str(kind_name)) or registry.find_class(
        str(kind_name).lower().replace("_", "-")
    ):
        return source_class
    hint = format_suggestion(str(kind_name), registry.list_kinds())
    if "kind" in config:
        raise ConfigError(f"[sources.{name}] kind: unknown kind '{kind_name}'. {hint}")
    raise ConfigError(
        f'[sources.{name}] is not a built-in service. Set its kind, as in kind = "table". {hint}'
    )


def _create_source(
    source_class: SourceClass, name: str, settings: Settings, environment: Environment
) -> Source[Any]:
    if isinstance(settings, PathSettings):
        return create_file_source(source_class, name, settings, environment)
    if source_class.__module__.startswith("varweigh."):
        return source_class(name, settings, environment)
    try:
        source = source_class(name, settings, environment)
        source.about()
        unknown_entities = {e for offer in source.offers() for e in offer.gives} - set(
            environment.catalogue
        )
    except VarweighError:
        raise
    except Exception as error:
        raise PluginError(f"{source_class.__name__} raised {error!r}") from error
    for entity in unknown_entities:
        hint = format_suggestion(entity, environment.catalogue)
        raise PluginError(f"an offer lists the unknown entity '{entity}'. {hint}")
    return source


def _load_entry_point(target: str) -> SourceClass:
    try:
        attribute = resolve_name(target)
    except (Exception, SystemExit) as error:
        raise PluginError(f"importing {target} raised {error!r}") from error
    if not _is_source_class(attribute):
        raise PluginError(f"{target} is not a subclass of Source")
    source_class: SourceClass = attribute
    return source_class


def _load_plugin_file(path: Path, class_name: str) -> SourceClass:
    if not path.is_file():
        raise ConfigError(
            f"Plug-in file {path} does not exist. `varweigh sources new` creates one."
        )
    # A unique module name, so that a plug-in named json.py or ensembl.py shadows no module.
    module_name = f"varweigh_plugin_{hashlib.sha256(path.read_bytes()).hexdigest()[:16]}"
    spec = importlib.util.spec_from_file_location(module_name, path)
    if spec is None or spec.loader is None:
        raise ConfigError(f"Plug-in {path} is not a Python file: its name must end in .py.")
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise PluginError(f"{path} raised {error!r}") from error
    source_classes: dict[str, SourceClass] = {
        name: value
        for name, value in vars(module).items()
        if _is_source_class(value) and value.__module__ == module_name
    }
    if class_name in source_classes or (not class_name and len(source_classes) == 1):
        return source_classes[class_name or next(iter(source_classes))]
    if not source_classes:
        raise PluginError(f"{path} defines no subclass of Source")
    example = f"{path.name}:{next(iter(source_classes))}"
    raise ConfigError(f'kind must name a source class in {path}, as in kind = "{example}".')


def _is_source_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Source)
