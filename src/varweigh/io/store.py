"""Compiled stores: binary data derived from one version of a local reference file.

An entry is a file that starts with the CRC-32 of its content and is renamed atomically. Entries are
deterministic, so concurrent processes need no lock. A damaged entry is treated as missing.
"""

import logging
import mmap
import os
import struct
import tempfile
from collections.abc import Buffer, Callable, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from pathlib import Path

import polars as pl
from isal import isal_zlib

from varweigh._version import __version__
from varweigh.io.file_cache import (
    STORE_PREFIX,
    create_version_directory,
    get_version_directory,
    hash_key,
    prune_cache,
    record_use,
)
from varweigh.io.resource import LocalResource, Resource
from varweigh.io.tabix import list_index_candidates
from varweigh.io.version_guard import VersionGuard

MIN_COMPILED_BYTES = 2**20
"""A smaller file is read faster than a store of it would be."""
MAX_COMPILATION_FACTOR = 4
"""A request compiles a part of a file only if it would read this fraction (1/N) of it anyway."""

_FORMAT = 5  # increment when the content of any store changes
_INTEGER = struct.Struct("<Q")
_log = logging.getLogger(__name__)


class Store:
    """The named entries for `resource` and `purpose`, which includes every relevant setting.

    `dependencies` are the other files that the entries are derived from.
    """

    def __init__(
        self, resource: Resource, cache_root: Path | None, purpose: str, *dependencies: Resource
    ) -> None:
        self._resource, self._cache_root = resource, cache_root
        self._guard = VersionGuard(resource, *dependencies)
        versions = [dependency.version for dependency in dependencies if dependency.exists()]
        key = hash_key(f"{_FORMAT} {__version__} {pl.__version__} {purpose} {versions}")
        self._directory = get_version_directory(resource, cache_root) / (STORE_PREFIX + key)
        record_use(self._directory)
        self._verified: set[tuple[str, int, int]] = set()
        self._unsaved: dict[str, bytes] = {}

    @property
    def is_writable(self) -> bool:
        """False after a write has failed. The entries of failed writes are kept in memory."""
        return not self._unsaved

    def has_entry(self, name: str) -> bool:
        return name in self._unsaved or os.access(self._get_path(name), os.R_OK)

    def report_compilation(self, contig: str | None = None) -> None:
        """Log, at level INFO, that `contig` or the complete file is being compiled."""
        detail = f" (contig {contig})" if contig else ""
        name = self._resource.name
        _log.info("Compiling %s%s for later runs.", name, detail, extra={"file_name": name})

    def read_bytes(self, name: str) -> memoryview | None:
        """Memory-map the entry `name`; None if it is missing or damaged."""
        if name in self._unsaved:
            return memoryview(self._unsaved[name])
        with suppress(OSError, ValueError, struct.error), self._get_path(name).open("rb") as stream:
            status = os.fstat(stream.fileno())
            data = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
            content, identity = data[_INTEGER.size :], (name, status.st_size, status.st_mtime_ns)
            if identity in self._verified or _compute_checksum(content) == data[: _INTEGER.size]:
                self._verified.add(identity)
                return content
        return None

    def write_bytes(self, name: str, content: bytes) -> None:
        """Raise `SourceError` if a file has changed, since `content` may mix two versions."""
        self._guard.verify_unchanged()
        try:
            if not self._directory.is_dir():
                prune_cache(self._cache_root)
                create_version_directory(self._resource, self._directory.parent)
                self._directory.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._directory.parent) as staging_directory:
                with (path := Path(staging_directory, "entry")).open("wb") as stream:
                    stream.writelines([_compute_checksum(content), content])
                path.replace(self._get_path(name))
        except OSError:
            self._unsaved[name] = content

    def read_frames(self, name: str) -> list[pl.DataFrame] | None:
        """Return the frames of the entry `name`; None if it is missing or damaged."""
        if (content := self.read_bytes(name)) is None:
            return None
        (count,) = _INTEGER.unpack_from(content)
        sizes = struct.unpack_from(f"<{count}Q", content, _INTEGER.size)
        offsets = accumulate(sizes, initial=_INTEGER.size * (count + 1))
        return [pl.read_ipc_stream(bytes(content[start:end])) for start, end in pairwise(offsets)]

    def write_frames(self, name: str, frames: Sequence[pl.DataFrame]) -> None:
        """Store `frames` as their count, their sizes, and one Arrow IPC stream each."""
        # Compression would halve the size, but triple the time to read.
        parts = [frame.write_ipc_stream(None).getvalue() for frame in frames]
        header = map(_INTEGER.pack, [len(parts), *map(len, parts)])
        self.write_bytes(name, b"".join([*header, *parts]))

    def load_frame(self, name: str, build: Callable[[], pl.DataFrame]) -> pl.DataFrame:
        """Return the single frame of the entry `name`, calling `build` if it is not stored."""
        if (frames := self.read_frames(name)) is None:
            self.write_frames(name, frames := [build()])
        return frames[0]

    def _get_path(self, name: str) -> Path:
        # Names contain contig names, which are untrusted.
        return self._directory / hash_key(name)


def open_store(resource: Resource, cache_root: Path | None, purpose: str) -> Store | None:
    """Return a store for `resource`; None unless it is a large, local, regular file."""
    with suppress(OSError):
        if isinstance(resource, LocalResource) and resource.size > MIN_COMPILED_BYTES:
            return Store(resource, cache_root, purpose, *list_index_candidates(resource))
    return None


def _compute_checksum(content: Buffer) -> bytes:
    return _INTEGER.pack(isal_zlib.crc32(content))
