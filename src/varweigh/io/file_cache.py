"""Cache of data derived from reference files. Nothing is written next to a reference file.

Each version of a file has one directory, `files/<hash of location>/<hash of version>`.
"""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from varweigh.io.resource import Resource

STORE_PREFIX = "store-"
"""The name prefix of a directory that may be evicted while its reference file is unchanged."""

_LOCATION_FILE = "location.txt"
_STORE_EXPIRY_SECONDS = 30 * 86_400
_ORPHAN_EXPIRY_SECONDS = 86_400


class CachedFile(NamedTuple):
    location: str
    directory: Path
    size: int
    """The total size of the derived data, in bytes."""


def get_cache_root(cache_root: Path | None) -> Path:
    """Return `cache_root`, or the user's cache directory if it is None."""
    from platformdirs import user_cache_path

    return cache_root or user_cache_path("varweigh")


def hash_key(text: str) -> str:
    """Return a digest of `text` that is valid as a file name."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]


def get_version_directory(resource: Resource, cache_root: Path | None) -> Path:
    """Return the directory for the current version of `resource`, which need not exist."""
    directory = get_cache_root(cache_root) / "files" / hash_key(resource.location)
    return directory / hash_key(resource.version)


def create_version_directory(resource: Resource, directory: Path) -> None:
    """Create `directory`, from `get_version_directory`, and delete those of other versions."""
    if directory.is_dir():
        return
    directory.mkdir(parents=True, exist_ok=True)
    location = str(resource) if resource.is_remote else resource.location
    (directory.parent / _LOCATION_FILE).write_text(location, "utf-8", "surrogateescape")
    for sibling in directory.parent.iterdir():
        if sibling != directory and sibling.is_dir():
            shutil.rmtree(sibling, ignore_errors=True)


def get_cache_directory(
    resource: Resource,
    populate: Callable[[Path], object],
    cache_root: Path | None = None,
    purpose: str = "",
) -> Path | None:
    """Return the cache directory for `resource.version` and `purpose`; None if it is not writable.

    On a cache miss, `populate` is called with an empty directory, which is then renamed atomically.
    """
    directory = get_version_directory(resource, cache_root) / hash_key(purpose)
    try:
        if not directory.is_dir():
            prune_cache(cache_root)
            create_version_directory(resource, directory.parent)
            with tempfile.TemporaryDirectory(dir=directory.parent) as temporary_directory:
                (staging_directory := Path(temporary_directory, directory.name)).mkdir()
                populate(staging_directory)
                staging_directory.rename(directory)
    except OSError:
        pass  # another process created the directory, or the cache is read-only
    record_use(directory)
    return directory if directory.is_dir() else None


def record_use(directory: Path) -> None:
    """Update the modification time of `directory`, from which `prune_cache` computes its expiry."""
    with suppress(OSError):
        os.utime(directory)


def prune_cache(cache_root: Path | None, data_directory: Path | None = None) -> None:
    """Delete expired stores, abandoned staging directories and the data of deleted files.

    Only age proves that these are unused: another varweigh version, or a host with other files,
    may share the cache. The data of a file deleted from `data_directory` expires immediately.
    """
    for directory in (get_cache_root(cache_root) / "files").glob("*/"):
        for store_directory in directory.glob(f"*/{STORE_PREFIX}*"):
            _delete_if_expired(store_directory, _STORE_EXPIRY_SECONDS)
        for staging_directory in directory.glob(f"*/{tempfile.gettempprefix()}*"):
            _delete_if_expired(staging_directory, _ORPHAN_EXPIRY_SECONDS)
        with suppress(OSError):
            path = Path((directory / _LOCATION_FILE).read_text("utf-8", "surrogateescape"))
            if path.is_absolute() and not path.exists():
                is_uninstalled = data_directory and path.is_relative_to(data_directory.absolute())
                _delete_if_expired(directory, 0 if is_uninstalled else _ORPHAN_EXPIRY_SECONDS)


def _delete_if_expired(directory: Path, expiry_seconds: float) -> None:
    cutoff_time = time.time() - expiry_seconds
    with suppress(OSError):  # another process may be deleting the directory
        paths = chain([directory], directory.rglob("*"))
        if all(path.lstat().st_mtime <= cutoff_time for path in paths):
            shutil.rmtree(directory)


def list_cached_files(cache_root: Path | None) -> list[CachedFile]:
    """Return the reference files that have derived data in the cache, largest first."""
    files = []
    for directory in (get_cache_root(cache_root) / "files").glob("*/"):
        location, size = "unknown", 0
        with suppress(OSError):  # another process may be deleting the directory
            size = sum(path.lstat().st_size for path in directory.rglob("*") if not path.is_dir())
            location = (directory / _LOCATION_FILE).read_text("utf-8", "replace")
        files.append(CachedFile(location, directory, size))
    return sorted(files, key=lambda file: -file.size)
