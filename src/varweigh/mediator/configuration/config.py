"""The configuration file: the sources, and their common assembly."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from varweigh.errors import ConfigError
from varweigh.example import CONFIG
from varweigh.schema.entities import Assembly
from varweigh.schema.entity_registry import EntityDefinition
from varweigh.schema.identifiers import parse_assembly
from varweigh.schema.validation import StrictModel, validate_settings
from varweigh.wrappers.builtin import DEFAULT_SOURCES
from varweigh.wrappers.source import FilePath


class LiftoverConfig(StrictModel):
    """UCSC chain files, named by the assembly that they lift to."""

    to_GRCh37: FilePath | None = None
    to_GRCh38: FilePath | None = None


class CacheConfig(StrictModel):
    folder: Path | None = None
    hours: float = Field(24.0, ge=0)


class Config(StrictModel):
    assembly: Assembly | None = None
    """The assembly of the configured files and the results. Other inputs are lifted to it."""
    genome: FilePath | None = None
    liftover: LiftoverConfig = Field(default_factory=LiftoverConfig)
    sources: dict[str, dict[str, Any]] = Field(default_factory=dict)
    installed_data: bool = False
    """Also use the data sets that `varweigh data install` installed."""
    entities: dict[str, EntityDefinition] = Field(default_factory=dict)
    plugins: tuple[FilePath, ...] = ()
    cache: CacheConfig = Field(default_factory=CacheConfig)
    commercial: bool = False
    """Exclude data whose licence forbids commercial use."""
    folder: Path = Field(default_factory=Path.cwd)
    """The base directory of relative paths: by default, that of the configuration file."""

    @property
    def cache_directory(self) -> Path | None:
        """The configured cache directory; None selects the user's default."""
        return self.cache.folder and self.folder / self.cache.folder.expanduser()

    @field_validator("assembly", mode="before")
    @classmethod
    def _normalize_assembly(cls, value: Any) -> Any:
        return parse_assembly(value) if isinstance(value, str) else value


ConfigLike = Config | Mapping[str, Any] | Path | str | None


def load_config(config: ConfigLike = None, *, example: bool = False) -> Config:
    """Load a TOML file or an equivalent mapping. None selects the installed data and services."""
    if example and config is not None:
        raise ConfigError("--example selects the bundled sources: use it or --config, not both.")
    if example:
        config = CONFIG
    if config is None:
        return Config(sources={name: {} for name in DEFAULT_SOURCES}, installed_data=True)
    if isinstance(config, Config):
        return config
    if isinstance(config, Mapping):
        return _validate_config(config, "the configuration", Path.cwd())
    path = Path(config).expanduser()
    return _validate_config(read_toml(path), str(path), path.absolute().parent)


def read_text_file(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text_file(path))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes, "
            'as in path = "genes.gtf.gz"; write a Windows path with / or in single quotes.'
        ) from error


def _validate_config(data: Mapping[str, Any], location: str, base_directory: Path) -> Config:
    base_directory = base_directory / str(data.get("folder", ""))
    config = validate_settings(
        Config, {**data, "folder": base_directory}, f"In {location},", folder=base_directory
    )
    if not (config.sources or config.installed_data):
        raise ConfigError(f"{location} lists no sources. Add a table such as [sources.ensembl].")
    return config
