"""Resolution of a configuration's presets and installed data sets for one assembly."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from varweigh.mediator.configuration.config import Config
from varweigh.schema.entities import Assembly
from varweigh.schema.inputs import InputLayout, ParsedInput
from varweigh.schema.options import SourceAccessOptions
from varweigh.wrappers.builtin import SERVICES
lazy from varweigh.reference_data.presets import expand_preset
lazy from varweigh.reference_data.store import DataStore

_LARGE_INPUT_ROW_COUNT = 1000


def resolve_config(config: Config, assembly: Assembly, access: SourceAccessOptions) -> Config:
    """Return `config` with its presets expanded, and with the installed data sets if it asks."""
    if not config.installed_data and not any("preset" in s for s in config.sources.values()):
        return config
    store = DataStore.open_default(assembly)
    sources = {
        name: _expand_preset(name, settings, config, store) if "preset" in settings else settings
        for name, settings in config.sources.items()
    }
    resolved = config.model_copy(update={"sources": sources})
    if not config.installed_data:
        return resolved
    # A source with a preset takes the place of the installed data set.
    preset_names = {str(settings.get("preset")).lower() for settings in config.sources.values()}
    names = [name for name in store.list_names() if name not in preset_names]
    return _add_installed_data(resolved, store, names, access)


def _expand_preset(
    name: str, settings: dict[str, Any], config: Config, store: DataStore
) -> dict[str, Any]:
    cache_directory = config.cache.folder and config.folder / config.cache.folder.expanduser()
    return expand_preset(name, settings, store, config.folder, cache_directory)


def _add_installed_data(
    config: Config, store: DataStore, names: Sequence[str], access: SourceAccessOptions
) -> Config:
    sources, replacements = dict(config.sources), []
    reference_paths: dict[str, Path] = {}
    for name in names:
        if not (manifest := store.read_manifest(name)):
            continue  # another process removed it
        settings = store.build_settings(name, manifest)
        is_permitted = settings["commercial"] or not (access.commercial or config.commercial)
        if manifest.role == "source":
            source_name = f"{name}-file" if name in SERVICES or name in sources else name
            sources[source_name] = settings
            if is_permitted and source_name not in access.without:
                replacements.append((settings.get("assembly", store.assembly), manifest.replaces))
        elif is_permitted:
            reference_paths[manifest.role] = Path(settings["path"])
    genome = config.genome or reference_paths.get("genome")
    liftover = config.liftover.model_copy(
        update={role: path or reference_paths.get(role) for role, path in config.liftover}
    )
    for assembly, entities_by_service in replacements:
        if assembly == store.assembly or getattr(liftover, f"to_{assembly}"):
            for service in entities_by_service.keys() & sources.keys():
                skipped = [*sources[service].get("skip", ()), *entities_by_service[service]]
                sources[service] = sources[service] | {"skip": skipped}
    return config.model_copy(update={"sources": sources, "genome": genome, "liftover": liftover})


def list_preset_paths(config: Config) -> list[Path]:
    """Return the `path` of each source with a preset, which may read a converted copy instead."""
    return [
        config.folder / Path(str(settings["path"])).expanduser()
        for settings in config.sources.values()
        if {"preset", "path"} <= settings.keys()
    ]


def has_gene_models(config: Config) -> bool:
    return any(settings.get("kind") == "gene-models" for settings in config.sources.values())


def format_installation_hint(
    parsed_inputs: Sequence[ParsedInput], assembly: Assembly
) -> str | None:
    """Return the command that installs data for `parsed_inputs`, or None if they are small."""
    row_count = sum(parsed_input.rows.height for parsed_input in parsed_inputs)
    if row_count < _LARGE_INPUT_ROW_COUNT:
        return None
    has_statistics = any(parsed.layout == InputLayout.STATISTICS for parsed in parsed_inputs)
    return (
        f"No reference data is installed for {assembly}, and web services are slow for "
        f"{row_count:,} variants. To install it once, run: "
        f"varweigh data install {'gwas' if has_statistics else 'exome'} --assembly {assembly}"
    )
