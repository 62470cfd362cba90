"""A SQLite cache of results by key. Cache errors are logged and never fail a run."""

import logging
import sqlite3
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path
from pydantic_core import from_json, to_json

from varweigh.wrappers.runtime.batch import KeyResult

log = logging.getLogger("varweigh")

_warned_paths: set[Path] = set()
"""Cache files already reported as unusable. Services share a file, and it gets one warning."""
_RETENTION_DAYS = 90
"""How long expired entries are retained as a fallback for outages."""
_SCHEMA = """
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS answers (
        scope TEXT, key TEXT, stored REAL NOT NULL, answer BLOB NOT NULL, PRIMARY KEY (scope, key)
    );
    CREATE INDEX IF NOT EXISTS by_age ON answers (stored);
"""
_SELECT = """
    SELECT key, stored, answer FROM answers
    WHERE scope = ? AND key IN (SELECT value FROM json_each(?))
"""


class CacheEntry(NamedTuple):
    result: KeyResult
    is_expired: bool


class ResultCache:
    """Each call has its own connection and transaction, so threads and processes can share it."""

    def __init__(self, directory: Path | None, ttl_hours: float) -> None:
        self.path = (directory or user_cache_path("varweigh")) / "answers.sqlite"
        self._ttl_seconds = ttl_hours * 3600

    def read(self, namespace: str, keys: Sequence[str]) -> dict[str, CacheEntry]:
        entries = {}

        def select(connection: sqlite3.Connection) -> None:
            now = time.time()
            for key, stored_time, blob in connection.execute(
                _SELECT, (namespace, to_json(keys).decode())
            ).fetchall():
                with suppress(zlib.error, ValueError, TypeError):  # a corrupt row is a cache miss
                    result = KeyResult(**from_json(zlib.decompress(blob)))
                    entries[key] = CacheEntry(
                        result, is_expired=now - stored_time >= self._ttl_seconds
                    )

        self._run_transaction(select)
        return entries

    def write(self, namespace: str, results: Mapping[str, KeyResult]) -> None:
        now = time.time()
        rows = [
            (namespace, key, now, zlib.compress(to_json(vars(result)), 1))
            for key, result in results.items()
        ]

        def insert(connection: sqlite3.Connection) -> None:
            cutoff_time = now - max(_RETENTION_DAYS * 86400, self._ttl_seconds)
            connection.execute("DELETE FROM answers WHERE stored < ?", (cutoff_time,))
            connection.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?)", rows)

        if rows:
            self._run_transaction(insert)

    def _run_transaction(self, operation: Callable[[sqlite3.Connection], None]) -> None:
        try:
            # Owner-only permissions, because the cache reveals which variants were queried.
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.path.exists():
                self.path.touch(mode=0o600)
            with closing(sqlite3.connect(self.path, timeout=10)) as connection, connection:
                connection.executescript(_SCHEMA)
                operation(connection)
        except (sqlite3.Error, OSError) as error:
            self._handle_error(error)

    def _handle_error(self, error: Exception) -> None:
        remedy = "Continuing without it."
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            with suppress(OSError):
                self.path.unlink(missing_ok=True)
                remedy = "It will be recreated."
        if self.path not in _warned_paths:
            _warned_paths.add(self.path)
            log.warning("The cache %s cannot be used (%s). %s", self.path, error, remedy)
