"""Runs on disk, one owner-only directory each. A run is deleted only on request."""

import re
import shutil
import threading
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
from pydantic import BaseModel, Field

from varweigh.errors import OutputError
from varweigh.mediator.ranking.ranker import Ranker
from varweigh.mediator.results.loading import load
from varweigh.mediator.results.result import Result
from varweigh.schema.results import Method, RowUnit
from varweigh.service.ephemeral_directory import EphemeralDirectory, remove_orphaned_directories
from varweigh.service.errors import CapacityError, NotFoundError
from varweigh.service.models import RankRequest
from varweigh.service.settings import MB

_RUN_ID_PATTERN = "[0-9a-f]{32}"
_MAX_CACHED_RUNS, _MAX_CACHED_RECORDS = 32, 4_000_000


class StoredRunMetadata(BaseModel):
    """The content of `label.json`. The field names are part of the stored format."""

    id: str
    title: str
    made: datetime = Field(default_factory=lambda: datetime.now(UTC))
    owner: str | None = None
    """The hashed cookie of the browser that created the run."""
    request: RankRequest = Field(default_factory=RankRequest)
    """The original request, used to prefill the form."""
    parent: str | None = None
    """The id of the run that this one rescores."""
    earlier_rules: dict[Method, tuple[str | None, str]] = Field({})
    """The name and text of the rules that its ancestors last used with each other method."""


@dataclass(frozen=True)
class StoredRun:
    metadata: StoredRunMetadata
    result: Result
    genes: pl.DataFrame
    """The gene locations for the locus plots."""
    rank_changes: pl.DataFrame | None = None
    """The rank and score differences from the parent run."""

    def with_row_unit(self, unit: RowUnit | None) -> StoredRun:
        """Return the run with table formats that have one row for each `unit`."""
        ranker = self.result.ranker
        if unit in (None, ranker.options.by):
            return self
        ranker = Ranker(ranker.options.model_copy(update={"by": unit}), ranker.catalogue)
        return replace(self, result=replace(self.result, ranker=ranker))


class RunStore:
    def __init__(self, directory: Path, max_bytes: int) -> None:
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise OutputError(f"Cannot store runs in {directory}: {error.strerror}.") from error
        remove_orphaned_directories(directory)
        self._directory, self._max_bytes = directory, max_bytes
        self._used_bytes = _measure_directory_size(directory)
        self._cache: OrderedDict[str, StoredRun] = OrderedDict()
        self._cache_lock = threading.Lock()
        # Locks are striped by run id, so that a run is loaded once and blocks few other runs.
        self._load_locks = [threading.Lock() for _ in range(256)]

    def check_capacity(self) -> None:
        if self._used_bytes >= self._max_bytes:
            self._used_bytes = _measure_directory_size(self._directory)
        if self._used_bytes >= self._max_bytes:
            raise CapacityError(
                f"Stored results have reached the limit of {self._max_bytes // MB:,} MB. "
                "Delete some first: none is deleted automatically."
            )

    def create_ephemeral_directory(self) -> EphemeralDirectory:
        """Create a directory for an upload or an incomplete run, which a crash does not retain."""
        try:
            return EphemeralDirectory(self._directory)
        except OSError as error:
            raise OutputError(f"Cannot store the result: {error.strerror or error}.") from error

    def add(self, run: StoredRun) -> None:
        """Write `run` to its directory atomically."""
        run_directory, vcf = self._directory / run.metadata.id, run.result.vcf
        try:
            with self.create_ephemeral_directory() as staging_directory:
                run.result.save(staging_directory / "result.run")
                run.genes.write_parquet(staging_directory / "genes.parquet")
                if run.rank_changes is not None:
                    run.rank_changes.write_parquet(staging_directory / "moves.parquet")
                if vcf:
                    shutil.copyfile(vcf, staging_directory / "input")
                (staging_directory / "label.json").write_text(
                    run.metadata.model_dump_json(), encoding="utf-8"
                )
                staging_directory.rename(run_directory)
        except OSError as error:
            raise OutputError(f"Cannot store the result: {error.strerror or error}.") from error
        self._used_bytes += _measure_directory_size(run_directory)
        self._cache_run(
            replace(run, result=replace(run.result, vcf=vcf and run_directory / "input"))
        )

    def __contains__(self, run_id: str) -> bool:
        return (
            bool(re.fullmatch(_RUN_ID_PATTERN, run_id))
            and (self._directory / run_id / "label.json").is_file()
        )

    def __getitem__(self, run_id: str) -> StoredRun:
        run_directory = self._get_run_directory(run_id)
        with self._load_locks[int(run_id[:2], 16)]:
            return self._cache_run(self._cache.get(run_id) or _read_run(run_directory))

    def get_metadata(self, run_id: str) -> StoredRunMetadata:
        return _read_metadata(self._get_run_directory(run_id))

    def list_by_owner(self, owner: str | None) -> list[StoredRunMetadata]:
        """Return the metadata of the runs of `owner`, newest first."""
        all_runs = []
        for run_directory in self._directory.glob("[0-9a-f]*") if owner else ():
            with suppress(OSError, ValueError):  # A corrupt run must not hide the others.
                all_runs.append(_read_metadata(run_directory))
        owned_runs = (metadata for metadata in all_runs if metadata.owner == owner)
        return sorted(owned_runs, key=lambda metadata: metadata.made, reverse=True)

    def delete(self, run_id: str) -> None:
        run_directory = self._get_run_directory(run_id)
        self._used_bytes -= _measure_directory_size(run_directory)
        shutil.rmtree(run_directory)
        with self._cache_lock:
            self._cache.pop(run_id, None)

    def _get_run_directory(self, run_id: str) -> Path:
        if run_id not in self:
            raise NotFoundError(
                f"There is no result '{run_id[:40]}'. It was deleted, or the server stopped "
                "before it finished, or the link is incomplete."
            )
        return self._directory / run_id

    def _cache_run(self, run: StoredRun) -> StoredRun:
        with self._cache_lock:
            cache = self._cache
            cache[run.metadata.id] = run
            cache.move_to_end(run.metadata.id)
            while len(cache) > 2 and (
                len(cache) > _MAX_CACHED_RUNS or _count_records(cache) > _MAX_CACHED_RECORDS
            ):
                cache.popitem(last=False)
        return run


def _count_records(runs: dict[str, StoredRun]) -> int:
    """Count the records and the input rows, of which a clumped GWAS has far more."""
    results = (run.result for run in runs.values())
    return sum(
        len(f) for result in results for f in (result.entries, *result.graph.records.values())
    )


def _read_metadata(run_directory: Path) -> StoredRunMetadata:
    return StoredRunMetadata.model_validate_json((run_directory / "label.json").read_bytes())


def _read_run(run_directory: Path) -> StoredRun:
    vcf, changes_path = run_directory / "input", run_directory / "moves.parquet"
    result = replace(load(run_directory / "result.run"), vcf=vcf if vcf.exists() else None)
    genes = pl.read_parquet((run_directory / "genes.parquet").read_bytes())
    rank_changes = pl.read_parquet(changes_path.read_bytes()) if changes_path.exists() else None
    return StoredRun(_read_metadata(run_directory), result, genes, rank_changes)


def _measure_directory_size(directory: Path) -> int:
    total = 0
    for path in directory.rglob("*"):
        with suppress(OSError):  # Another job's staging directory has just been renamed.
            total += path.stat().st_size
    return total
