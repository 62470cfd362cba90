"""The sources of one run, opened on one assembly and filtered by the access options."""

import re
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any

import polars as pl

from varweigh.errors import ConfigError, format_suggestion
from varweigh.io.fasta import Genome
from varweigh.io.resource import LocalResource
from varweigh.mediator.configuration.config import Config
from varweigh.schema.entities import Assembly
from varweigh.schema.entity_registry import EntityRegistry
from varweigh.schema.options import SourceAccessOptions
from varweigh.schema.provenance import About
from varweigh.wrappers.builtin import SERVICES
from varweigh.wrappers.registry import open_sources
from varweigh.wrappers.source import Environment, Source
lazy from varweigh.io.chain import open_chain

# Databases that other sources redistribute, which `without` accepts even if not configured.
_UPSTREAMS = ("clinvar", "dbsnp", "1000genomes", *SERVICES)
INPUT_SOURCE_NAME = "input"
"""The source of an input's own annotations. With several inputs, its number is appended."""
_SENSITIVE_SETTINGS = ("url", "headers", "params", "body")


class SourceSet:
    def __init__(self, config: Config, assembly: Assembly, access: SourceAccessOptions) -> None:
        self.config, self.assembly, self.access = config, assembly, access
        self.catalogue = EntityRegistry(config.entities)
        self.genome = (
            Genome(LocalResource(config.genome), config.cache_directory) if config.genome else None
        )
        self.commercial = access.commercial or config.commercial
        chains = {"GRCh37": config.liftover.to_GRCh37, "GRCh38": config.liftover.to_GRCh38}
        self.chains = {
            target: open_chain(LocalResource(path)) for target, path in chains.items() if path
        }
        self.load_errors: list[str] = []
        configured_sources = self._open_sources(config.sources)
        self._validate_excluded_sources(configured_sources)
        excluded_sources = [
            configured_sources[name] for name in access.without if name in configured_sources
        ]
        self._excluded_upstreams = {
            get_source_metadata(source).upstream for source in excluded_sources
        } - {None}
        self.sources = {
            name: source for name, source in configured_sources.items() if self._is_allowed(source)
        }

    def __reduce__(self) -> tuple[Any, ...]:
        # Open files and connections cannot be pickled, so a worker reopens them.
        return SourceSet, (self.config, self.assembly, self.access)

    def with_sources(
        self, source_configs: Mapping[str, dict[str, Any]], access: SourceAccessOptions
    ) -> SourceSet:
        """Return a copy that shares the open sources, and also has those of `source_configs`."""
        extended = copy(self)
        extended.config = self.config.model_copy(
            update={"sources": {**self.config.sources, **source_configs}}
        )
        extended.access = access
        sources = self.sources | self._open_sources(source_configs)
        extended.sources = {
            name: source for name, source in sources.items() if extended._is_allowed(source)
        }
        return extended

    def __copy__(self) -> SourceSet:
        # By default, `copy` would use `__reduce__` and reopen every source.
        duplicate = object.__new__(SourceSet)
        vars(duplicate).update(vars(self))
        return duplicate

    def _open_sources(
        self, source_configs: Mapping[str, Mapping[str, Any]]
    ) -> dict[str, Source[Any]]:
        config = self.config
        environment = Environment(
            assembly=self.assembly,
            catalogue=self.catalogue,
            genome=self.genome,
            lifts_to_grch38="GRCh38" in self.chains,
            offline=self.access.offline,
            refresh=self.access.refresh,
            commercial=self.commercial,
            cache=config.cache_directory,
            cache_hours=config.cache.hours,
        )
        sources, errors = open_sources(source_configs, environment, config.folder, config.plugins)
        self.load_errors += map(str, errors)
        for name, source in sources.items():
            if (source_assembly := source.settings.assembly) not in (None, self.assembly):
                # The run's genome is on another assembly, and would misalign this source's indels.
                source_environment = replace(environment, assembly=source_assembly, genome=None)
                sources[name] = source.with_environment(source_environment)
        return sources

    def _validate_excluded_sources(self, configured_sources: dict[str, Source[Any]]) -> None:
        source_metadata = [get_source_metadata(source) for source in configured_sources.values()]
        upstreams = {
            name
            for metadata in source_metadata
            for name in (metadata.upstream, *metadata.imports)
            if name
        }
        valid_names = {*self.config.sources, *upstreams, *_UPSTREAMS}
        for name in set(self.access.without) - valid_names:
            if re.fullmatch(rf"{INPUT_SOURCE_NAME}\d*", name):
                continue
            raise ConfigError(
                f"--without: there is no source '{name}'. {format_suggestion(name, valid_names)}"
            )

    def _is_allowed(self, source: Source[Any]) -> bool:
        metadata = get_source_metadata(source)
        return not (
            {source.name, metadata.upstream} & set(self.access.without)
            or (self.commercial and not metadata.commercial)
            or (self.access.local and source.discloses_keys)
        )

    def filter_permitted_records(self, records: pl.DataFrame, source: Source[Any]) -> pl.DataFrame:
        """Drop the `records` whose upstream is excluded, or whose licence forbids their use."""
        # Excluding one file of a database does not exclude another source of the same database.
        excluded_upstreams = {
            *self.access.without,
            *self._excluded_upstreams - {get_source_metadata(source).upstream},
        }
        if excluded_upstreams:
            records = records.filter(
                ~pl.col("upstream").is_in(list(excluded_upstreams)).fill_null(False)
            )
        return records.filter("commercial") if self.commercial else records

    def get_available_entities(self) -> set[str]:
        """Return the names of the entities that at least one source provides."""
        offers = (offer for source in self.sources.values() for offer in source.offers())
        return {entity for offer in offers for entity in offer.gives}

    def get_metadata(self, names: Iterable[str]) -> dict[str, About]:
        return {
            name: get_source_metadata(self.sources[name])
            for name in sorted(names)
            if name in self.sources
        }

    def describe_configuration(self) -> dict[str, Any]:
        """Return the configuration to store in a result, without settings that may hold secrets."""
        sources = {
            name: {
                key: value
                for key, value in self.config.sources[name].items()
                if key not in _SENSITIVE_SETTINGS and not (key == "path" and "://" in str(value))
            }
            | ({"url": source.get_address()} if source.discloses_keys else {})
            for name, source in sorted(self.sources.items())
        }
        genome = self.config.genome and self.config.genome.name
        exclusions = {"without": self.access.without, "commercial": self.commercial}
        return {"genome": genome, "sources": sources, **exclusions}

    async def close(self) -> None:
        for source in self.sources.values():
            await source.close()


def get_source_metadata(source: Source[Any]) -> About:
    """Return the metadata of `source`, overridden by the values in its settings."""
    settings = source.settings
    overrides = {
        "release": settings.release,
        "licence": settings.licence,
        "commercial": settings.commercial,
        "upstream": settings.copied_from,
    }
    return source.about().model_copy(
        update={field: value for field, value in overrides.items() if value is not None}
    )
