"""The data directory: ASSEMBLY/NAME.json describes the files in ASSEMBLY/NAME/VERSION/.

Replacing a manifest is atomic and commits an installation. Readers neither lock nor write.
"""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from varweigh.errors import ConfigError, OutputError
from varweigh.io.atomic_write import write_atomically
from varweigh.io.file_cache import prune_cache
from varweigh.reference_data.catalogue import Role
from varweigh.schema.entities import Assembly

DIRECTORY_VARIABLE = "VARWEIGH_DATA"


class InstalledFile(BaseModel):
    model_config = ConfigDict(defer_build=True)

    url: str
    path: str | None = None
    """Relative to the data set's directory. None for a file that is queried at `url`."""
    sha256: str | None = None
    """Of the download, before conversion."""
    validator: str | None = None
    """The server's ETag or Last-Modified."""


class Manifest(BaseModel):
    """An installed data set. It is self-contained, so that a run does not read the catalogue."""

    model_config = ConfigDict(defer_build=True)

    role: Role
    source: dict[str, Any]
    """The source settings, except for `files`. They include the release and the licence."""
    replaces: dict[str, tuple[str, ...]]
    files: dict[str, InstalledFile]
    """By setting."""
    version: str
    """The name of the directory that holds the files."""
    catalogue_digest: str
    mirror: str | None


def get_data_directory() -> Path:
    from platformdirs import user_data_path

    directory = os.environ.get(DIRECTORY_VARIABLE) or user_data_path("varweigh") / "reference"
    return Path(directory).expanduser().absolute()


@dataclass(frozen=True)
class DataStore:
    """The data sets that are installed in `root` for `assembly`."""

    root: Path
    assembly: Assembly

    @classmethod
    def open_default(cls, assembly: Assembly) -> Self:
        return cls(get_data_directory(), assembly)

    def list_names(self) -> list[str]:
        return sorted(path.stem for path in (self.root / self.assembly).glob("*.json"))

    def get_dataset_directory(self, name: str) -> Path:
        return self.root / self.assembly / name

    def get_download_directory(self, name: str) -> Path:
        return self.get_dataset_directory(name) / "downloads"

    def read_manifest(self, name: str) -> Manifest | None:
        """Return None if `name` is not installed. Raise `ConfigError` if it is damaged."""
        try:
            manifest = Manifest.model_validate_json(self._get_manifest_path(name).read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            problem = f"{self._get_manifest_path(name)} is not a valid manifest"
        else:
            directory = self.get_dataset_directory(name)
            paths = [directory / file.path for file in manifest.files.values() if file.path]
            if not (missing_paths := [path for path in paths if not path.is_file()]):
                return manifest
            problem = f"{missing_paths[0]} does not exist"
        raise ConfigError(
            f"The installed data set '{name}' is damaged: {problem}. "
            f"Run: varweigh data install {name} --assembly {self.assembly}"
        )

    def build_settings(self, name: str, manifest: Manifest) -> dict[str, Any]:
        """Return the source settings of `manifest`, with each file's absolute path or URL."""
        directory = self.get_dataset_directory(name)
        return manifest.source | {
            setting: str(directory / file.path) if file.path else file.url
            for setting, file in manifest.files.items()
        }

    def commit(self, name: str, manifest: Manifest) -> None:
        """Make `manifest` current, and delete the other versions and the downloads of `name`."""
        with write_atomically(self._get_manifest_path(name)) as stream:
            stream.write(manifest.model_dump_json(indent=2).encode())
        self.delete_directories(name, keep=(manifest.version,))
        prune_cache(None, self.root)

    def delete_directories(self, name: str, keep: tuple[str, ...]) -> None:
        for directory in self.get_dataset_directory(name).glob("*/"):
            if directory.name not in keep:
                shutil.rmtree(directory)

    def remove(self, name: str) -> bool:
        """Delete `name` with any partial download, and return whether anything existed."""
        directory, manifest_path = self.get_dataset_directory(name), self._get_manifest_path(name)
        existed = manifest_path.exists() or directory.exists()
        manifest_path.unlink(missing_ok=True)
        if directory.exists():
            shutil.rmtree(directory)
        prune_cache(None, self.root)
        return existed

    @contextmanager
    def acquire_lock(self, report: Callable[[str], None]) -> Iterator[None]:
        """Exclude other writers. The kernel releases the lock if the process is killed."""
        try:
            (self.root / self.assembly).mkdir(parents=True, exist_ok=True)
            lock_file = (self.root / ".lock").open("a")
        except OSError as error:
            raise OutputError(
                f"Cannot write to {self.root}: {error.strerror}. Pass --directory to use another."
            ) from error
        with lock_file:
            try:
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                report(f"Waiting for another `varweigh data` command in {self.root}.")
                fcntl.flock(lock_file, fcntl.LOCK_EX)
            yield

    def _get_manifest_path(self, name: str) -> Path:
        return self.root / self.assembly / f"{name}.json"
