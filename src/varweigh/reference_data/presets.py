"""Expansion of `preset = "NAME"` into the settings of a source."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from varweigh.errors import ConfigError, format_suggestion
from varweigh.genomics.assembly import match_assembly_name
from varweigh.io.file_cache import get_cache_directory
from varweigh.io.resource import LocalResource
from varweigh.reference_data import conversion
from varweigh.reference_data.catalogue import Conversion, DataFile, Dataset, load_catalogue
from varweigh.reference_data.store import DataStore
from varweigh.schema.entities import Assembly
from varweigh.schema.identifiers import parse_assembly


def build_preset_settings(dataset: Dataset, files: tuple[DataFile, ...] = ()) -> dict[str, Any]:
    """Return the preset of `dataset`, with the assembly and release of `files` but no paths."""
    settings = {"licence": dataset.licence, "commercial": dataset.commercial} | dataset.source
    for file in files[:1]:
        settings |= file.model_dump(include={"assembly", "release"}, exclude_none=True)
    return settings


def expand_preset(
    source_name: str,
    settings: Mapping[str, Any],
    store: DataStore,
    base_directory: Path,
    cache_directory: Path | None,
) -> dict[str, Any]:
    """Return `settings` merged into its preset.

    The files are those in `settings`, else the installed ones, else the catalogue's remote ones.
    """
    overrides = dict(settings)
    name, location = str(overrides.pop("preset")).lower(), f"[sources.{source_name}]"
    datasets = load_catalogue(store.root).datasets
    presets = {name: dataset for name, dataset in datasets.items() if dataset.role == "source"}
    if not (dataset := presets.get(name)):
        hint = format_suggestion(name, presets)
        raise ConfigError(f"{location} preset: unknown preset '{name}'. {hint}")
    assembly = parse_assembly(str(overrides.get("assembly", store.assembly)))
    files = dataset.select_files(assembly)
    primary_setting = files[0].setting if files else "path"
    if primary_setting in overrides:
        defaults = build_preset_settings(dataset)
    elif manifest := (store := DataStore(store.root, assembly)).read_manifest(name):
        defaults = store.build_settings(name, manifest)
    elif files and files[0].remote:
        defaults = build_preset_settings(dataset, files)
        defaults |= {file.setting: file.urls[0] for file in files if file.remote}
    else:
        remedy = f", or run: varweigh data install {name} --assembly {assembly}" if files else "."
        raise ConfigError(f"{location} preset '{name}' has no file. Set {primary_setting}{remedy}")
    for setting in dataset.convert.keys() & overrides.keys():
        path = base_directory / Path(str(overrides[setting])).expanduser()
        steps = dataset.convert[setting]
        if path.is_file():
            defaults |= _detect_assembly(path, steps)
            overrides[setting] = str(_get_readable_path(path, steps, assembly, cache_directory))
    if "://" in str(overrides.get("path")):
        # Opening a remote source sends no request, so its assembly cannot be detected.
        defaults.setdefault("assembly", assembly)
    return defaults | {
        key: defaults[key] | value if _is_mergeable(defaults.get(key), value) else value
        for key, value in overrides.items()
    }


def _is_mergeable(default: object, override: object) -> bool:
    return isinstance(default, dict) and isinstance(override, dict)


def _detect_assembly(path: Path, steps: Conversion) -> dict[str, Any]:
    match = steps.assembly_pattern and re.search(steps.assembly_pattern, conversion.read_head(path))
    return {"assembly": match_assembly_name(match[1])} if match else {}


def _get_readable_path(
    path: Path, steps: Conversion, assembly: Assembly, cache_directory: Path | None
) -> Path:
    """Return `path` if its source reads it as it is, and otherwise a cached conversion."""
    if steps.format != "table":
        has_index = any(Path(f"{path}{suffix}").exists() for suffix in (".tbi", ".csi"))
        if has_index or steps.format == "gtf" or not conversion.is_bgzf(path):
            return path
    output_name = conversion.get_output_name(path, steps)
    write_errors: list[OSError] = []

    def write_conversion(directory: Path) -> None:
        try:
            if steps.format != "table":
                (directory / output_name).symlink_to(path.resolve())
            conversion.convert_file(path, steps, assembly, directory / output_name)
        except OSError as error:
            write_errors.append(error)
            raise

    purpose = f"preset {assembly} {steps.model_dump_json()}"
    directory = get_cache_directory(LocalResource(path), write_conversion, cache_directory, purpose)
    if directory is None:
        reason = write_errors[0].strerror if write_errors else "it is not writable"
        raise ConfigError(f"Cannot convert {path} into the cache: {reason}. Change cache.folder.")
    return directory / output_name
