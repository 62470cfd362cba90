"""The mediator: the entry point shared by the command line, the web service and the Python API."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from varweigh.example import STATISTICS, VARIANTS
from varweigh.formats.inputs import read_inputs
from varweigh.io.file_cache import get_cache_root
from varweigh.mediator.configuration.config import ConfigLike, load_config
from varweigh.mediator.configuration.installed_data import (
    format_installation_hint,
    has_gene_models,
    list_preset_paths,
    resolve_config,
)
from varweigh.mediator.configuration.source_set import SourceSet
from varweigh.mediator.execution.local import LocalExecutor
from varweigh.mediator.inputs.annotation_sources import add_input_annotation_sources
from varweigh.mediator.inputs.loading import (
    Inputs,
    LoadedInputs,
    check_genome_assembly,
    parse_inputs,
    to_input_list,
)
from varweigh.mediator.options import build_options
from varweigh.mediator.pipelines.default_rules import apply_default_rules
from varweigh.mediator.pipelines.ranking import RankingPipeline
from varweigh.mediator.progress import Progress
from varweigh.mediator.ranking.ranker import Ranker
from varweigh.mediator.ranking.table import check_filters
from varweigh.mediator.resolution.assemblies import get_declared_assembly
from varweigh.mediator.results.result import Result
from varweigh.mediator.retrieval.consent import ConsentPolicy
from varweigh.mediator.retrieval.executor import RequestExecutor
from varweigh.mediator.study.family.selection import select_people
from varweigh.mediator.study.rare_disease.patient_options import PATIENT_FILE_OPTIONS
from varweigh.schema.entities import Assembly
from varweigh.schema.entity_registry import EntityRegistry
from varweigh.schema.identifiers import parse_assembly
from varweigh.schema.options import SourceAccessOptions
from varweigh.schema.results import RankingOptions
from varweigh.wrappers.source import Source
lazy from varweigh.mediator.execution.dask import DaskExecutor
lazy from varweigh.mediator.pipelines.gene_locations import fetch_gene_locations
lazy from varweigh.mediator.pipelines.retrieval import RetrievalResult, retrieve_records

_FILE_OPTIONS = ("rules", "gene_rules", "ped", "profile", *PATIENT_FILE_OPTIONS)
_SYNTHETIC_NOTICE = "The example's association statistics are synthetic: no trait was measured."


class Mediator:
    """Queries the sources of one configuration. Reuse an instance to reuse its loaded files.

    `assembly` is the assembly of the inputs. `consent` allows the variants of personal data
    to be sent to web services, and `personal` treats every input as such data. `local` excludes
    every web service, and `commercial` excludes data licensed for non-commercial use only.
    """

    def __init__(
        self,
        config: ConfigLike = None,
        *,
        example: bool = False,
        assembly: str | None = None,
        offline: bool = False,
        refresh: bool = False,
        without: Iterable[str] | str = (),
        local: bool = False,
        commercial: bool = False,
        consent: bool = False,
        personal: bool = False,
    ) -> None:
        self.config = load_config(config, example=example)
        self.catalogue = EntityRegistry(self.config.entities)
        self.assembly = parse_assembly(assembly) if assembly else None
        self.example = example
        self._is_personal = personal
        self._uses_default_config = config is None and not example
        self._config_files = (Path(config),) if isinstance(config, str | Path) else ()
        self._access = SourceAccessOptions(
            assembly=self.assembly,
            without=[without] if isinstance(without, str) else list(without),
            offline=bool(offline),
            refresh=bool(refresh),
            local=bool(local),
            commercial=bool(commercial),
            consent=bool(consent),
        )
        self._source_sets: dict[Assembly, SourceSet] = {}
        self._active_call_count = 0

    @property
    def sources(self) -> Mapping[str, Source[Any]]:
        return self.get_source_set().sources

    @property
    def files(self) -> tuple[Path, ...]:
        """The configuration file and the paths in it, which no output may overwrite."""
        models: list[Any] = []
        for source_set in list(self._source_sets.values()) or [self.get_source_set()]:
            models += [source_set.config, source_set.config.liftover]
            models += [source.settings for source in source_set.sources.values()]
        values = [value for model in models for _, value in model]
        paths = [value for value in values if isinstance(value, Path)]
        return (*self._config_files, *self.config.plugins, *paths, *list_preset_paths(self.config))

    def get_source_set(self, declared_assembly: Assembly | None = None) -> SourceSet:
        """Return the cached sources for the run's assembly, given the one the inputs declare."""
        assembly = self._select_assembly(declared_assembly)
        if assembly not in self._source_sets:
            config = resolve_config(self.config, assembly, self._access)
            self._source_sets[assembly] = SourceSet(config, assembly, self._access)
        return self._source_sets[assembly]

    def _select_assembly(self, declared_assembly: Assembly | None) -> Assembly:
        return self.config.assembly or self.assembly or declared_assembly or "GRCh38"

    def load_inputs(
        self, inputs: Inputs, options: RankingOptions, **read_options: Any
    ) -> LoadedInputs:
        """Parse `inputs`, and determine their assembly, sources and consent policy."""
        input_list = to_input_list(inputs)
        if self.example and not input_list:
            path, notes = (STATISTICS, (_SYNTHETIC_NOTICE,)) if options.clump else (VARIANTS, ())
            input_list = [replace(read_inputs([path])[0], understood=notes)]
        parsed_inputs = parse_inputs(
            input_list, options, assembly=self.assembly or self.config.assembly, **read_options
        )
        declared_assembly = get_declared_assembly(parsed_inputs, self.assembly)
        consent_policy = ConsentPolicy.from_inputs(parsed_inputs, self._access.consent)
        if self._is_personal:
            consent_policy = ConsentPolicy(self._access.consent)
        notices = [notice for parsed_input in parsed_inputs for notice in parsed_input.understood]
        source_set, annotation_notices = add_input_annotation_sources(
            self.get_source_set(declared_assembly),
            parsed_inputs,
            consent_policy,
            uses_default_config=self._uses_default_config,
        )
        notices += annotation_notices
        check_genome_assembly(source_set)
        has_positions = any(
            parsed_input.rows["pos"].null_count() < parsed_input.rows.height
            for parsed_input in parsed_inputs
        )
        if has_positions and not declared_assembly:
            notices.append(
                f"Positions are taken as {source_set.assembly}; --assembly changes that."
            )
        people, family_notices = select_people(parsed_inputs, options)
        if people and (conflict := self.catalogue.format_conflict("Genotype", "Reading genotypes")):
            people, family_notices = [], [conflict]
        notices += family_notices
        return LoadedInputs(
            parsed_inputs, source_set, self.assembly, consent_policy, notices, people
        )

    def _suggest_installation(self, loaded_inputs: LoadedInputs, progress: Progress | None) -> None:
        source_set = loaded_inputs.source_set
        if not self._uses_default_config or has_gene_models(source_set.config):
            return
        if hint := format_installation_hint(loaded_inputs.parsed_inputs, source_set.assembly):
            ((progress and progress.announce) or loaded_inputs.notices.append)(hint)

    @asynccontextmanager
    async def _open_executor(
        self, loaded_inputs: LoadedInputs, progress: Progress | None, **request_options: Any
    ) -> AsyncIterator[RequestExecutor]:
        async with self._track_call(loaded_inputs.source_set):
            yield RequestExecutor(
                loaded_inputs.source_set,
                progress or Progress(),
                consent_policy=loaded_inputs.consent_policy,
                **request_options,
            )

    @asynccontextmanager
    async def _track_call(self, used_source_set: SourceSet) -> AsyncIterator[None]:
        """Close the sources when the last concurrent call ends."""
        self._active_call_count += 1
        try:
            yield
        finally:
            self._active_call_count -= 1
            # Connections are bound to an event loop, and the next call may run on another one.
            for source_set in (
                {used_source_set, *self._source_sets.values()}
                if not self._active_call_count
                else ()
            ):
                await source_set.close()

    async def rank(
        self,
        inputs: Inputs = (),
        *,
        columns: Mapping[str, str] | None = None,
        sheet: str | None = None,
        keep: bool = False,
        require_graph: bool = False,
        explain: Sequence[str] = (),
        scheduler: str | None = None,
        progress: Progress | None = None,
        allow_files: bool = True,
        max_alleles: int | None = None,
        max_rows: int | None = None,
        **options: Any,
    ) -> Result:
        """Rank rsIDs, alleles, HGVS names, regions, genes, files or frames.

        `options` are the fields of `LocalScoringOptions` and `LocalCandidateOptions`. For a large
        input only the table is retained: `keep` retains all the evidence, and `explain` the
        evidence of the listed variants. `require_graph` is `keep`, but rejects an input that is too
        large for `Result.graph` before any evidence is fetched.

        `allow_files=False` prevents strings in `inputs` from being read as paths. `max_alleles` and
        `max_rows` limit the allele count and the rule engine's row count.
        """
        cache_root = get_cache_root(self.config.cache_directory)
        ranking_options = build_options(self.catalogue, None, cache_root, **options)
        ranker = Ranker(ranking_options, self.catalogue, max_rows)
        check_filters(ranker.options.where)
        read_options: dict[str, Any] = {"columns": columns, "sheet": sheet}
        cluster = DaskExecutor(scheduler) if scheduler else None
        loaded_inputs = self.load_inputs(
            inputs,
            ranker.options,
            allow_files=allow_files,
            map_tasks=cluster and cluster.map_tasks,
            **read_options,
        )
        self._suggest_installation(loaded_inputs, progress)
        ranker = apply_default_rules(ranker, options, loaded_inputs)
        population, min_r2 = ranker.options.population, ranker.options.ld or 0.8
        async with self._open_executor(
            loaded_inputs, progress, population=population, min_r2=min_r2
        ) as executor:
            result = await RankingPipeline(
                loaded_inputs,
                executor,
                cluster or LocalExecutor(),
                read_options | {"assembly": self.assembly or self.config.assembly},
                keep,
                require_graph,
                explain,
                max_alleles,
            ).run(ranker)
        option_paths = (Path(options[name]) for name in _FILE_OPTIONS if options.get(name))
        return replace(result, files=(*loaded_inputs.files, *self.files, *option_paths))

    async def locate_genes(self, result: Result, regions: pl.DataFrame) -> pl.DataFrame:
        """Return the coordinates of the genes of `result` and of those in `regions`.

        `regions` has `chrom start end`, and the output `id chrom biotype start end strand`. Both
        are 1-based and closed.
        """
        source_set = self.get_source_set(result.run.assembly)
        async with self._track_call(source_set):
            return await fetch_gene_locations(source_set, result, regions)

    async def retrieve_graph(
        self,
        inputs: Inputs,
        entities: Iterable[str],
        depth: int = 1,
        *,
        population: str = "EUR",
        min_r2: float = 0.8,
        allow_files: bool = True,
        max_alleles: int | None = None,
        progress: Progress | None = None,
    ) -> RetrievalResult:
        """Retrieve the records of `entities` up to `depth` from `inputs`, without scoring them.

        A gene input is expanded to its alleles only if `entities` includes `Variant`.
        """
        loaded_inputs = self.load_inputs(inputs, RankingOptions(), allow_files=allow_files)
        async with self._open_executor(
            loaded_inputs, progress, population=population, min_r2=min_r2
        ) as executor:
            return await retrieve_records(
                loaded_inputs, executor, frozenset(entities), depth, max_alleles
            )
