"""A SQLite cache of the byte ranges of one remote file, for one version at a time."""

import logging
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from varweigh.io.file_cache import get_cache_root, hash_key
from varweigh.network.file_version import FileVersion

log = logging.getLogger("varweigh")

_SEGMENT_BYTES = 2**16
"""The maximum length of a row, which bounds the index range that a lookup scans."""
_MAX_BYTES = 4 * 2**30
"""A larger database is emptied when it is next validated."""
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS version (id INTEGER PRIMARY KEY, size INTEGER, validator TEXT);
    CREATE TABLE IF NOT EXISTS segments (
        size INTEGER, validator TEXT, start INTEGER, stop INTEGER, data BLOB,
        PRIMARY KEY (size, validator, start, stop)
    );
"""
_SELECT = """
    SELECT start, data FROM segments
    WHERE size = ? AND validator = ? AND start > ? AND start < ? AND stop > ? ORDER BY start
"""


class RangeCache:
    """Thread-safe. If the cache directory is unusable, a temporary database replaces it."""

    def __init__(self, url: str, directory: Path | None) -> None:
        self._path = get_cache_root(directory) / "ranges" / f"{hash_key(url)}.sqlite"
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def get_version(self) -> FileVersion | None:
        """Return the version that was last seen on the server."""
        rows = self._execute("SELECT size, validator FROM version")
        return FileVersion(*rows[0]) if rows else None

    def set_version(self, version: FileVersion) -> None:
        """Record `version`, and discard the ranges that may belong to another one."""
        sizes = self._execute("SELECT total(stop - start) FROM segments")
        if version != self.get_version() or not version.validator or sizes[0][0] > _MAX_BYTES:
            self.clear()
            self._execute("REPLACE INTO version VALUES (0, ?, ?)", [version])

    def clear(self) -> None:
        self._execute("DELETE FROM segments")

    def read(self, version: FileVersion, start: int, end: int) -> list[tuple[int, bytes]]:
        """Return the `(offset, data)` segments that overlap a range, sorted by offset."""
        return self._execute(_SELECT, [(*version, start - _SEGMENT_BYTES, end, start)])

    def write(self, version: FileVersion, start: int, data: bytes) -> None:
        rows = [
            (*version, start + index, start + index + len(segment), segment)
            for index in range(0, len(data), _SEGMENT_BYTES)
            if (segment := data[index : index + _SEGMENT_BYTES])
        ]
        self._execute("REPLACE INTO segments VALUES (?, ?, ?, ?, ?)", rows)

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _execute(self, statement: str, rows: Sequence[Sequence[Any]] = ((),)) -> list[Any]:
        """Execute `statement` with each of `rows` as parameters, in one transaction."""

        def execute(connection: sqlite3.Connection) -> list[Any]:
            with connection:
                return [item for row in rows for item in connection.execute(statement, row)]

        with self._lock:
            try:
                if self._connection is None:
                    # Owner-only permissions, because the ranges reveal the queried positions.
                    self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    self._connect(str(self._path))
                assert self._connection
                return execute(self._connection)
            except (sqlite3.Error, OSError) as error:
                log.warning("The cache %s cannot be used (%s).", self._path, error)
                if getattr(error, "sqlite_errorname", "") in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                    with suppress(OSError):
                        self._path.unlink()
                return execute(self._connect(""))

    def _connect(self, database: str) -> sqlite3.Connection:
        if self._connection:
            self._connection.close()
        self._connection = sqlite3.connect(database, timeout=10, check_same_thread=False)
        self._connection.executescript(_SCHEMA)
        return self._connection
