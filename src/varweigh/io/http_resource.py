"""A `Resource` on an HTTP server, read through cached, merged and concurrent range requests."""

import io
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import as_completed
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import quote, unquote, urlsplit

from varweigh.errors import SourceError
from varweigh.io.resource import ByteRange
lazy from varweigh.io.range_cache import RangeCache
lazy from varweigh.network.file_version import AccessDeniedError, FileMissingError, FileVersion
lazy from varweigh.network.secrets import redact_url

if TYPE_CHECKING:
    from varweigh.network.range_client import RangeClient

MAX_STREAM_BYTES = 64 * 2**20
"""How much of a remote file is read sequentially. A larger one needs an index."""

_MERGE_GAP_BYTES = 2**13
_MAX_REQUEST_BYTES = 8 * 2**20
_MIN_READ_AHEAD_BYTES = 2**16


class NotCachedError(SourceError):
    """Offline, the cache lacks the requested bytes."""


@dataclass
class HttpSession:
    """The options and open files of a period in which each file is assumed to have one version."""

    cache_directory: Path | None = None
    offline: bool = False
    limit_overrides: Mapping[str, Any] = field(default_factory=dict)
    resources: list[HttpResource] = field(default_factory=list)
    is_closed: bool = False

    def open_resource(self, url: str) -> HttpResource:
        self.resources.append(resource := HttpResource(url, self))
        return resource

    def close(self) -> None:
        self.is_closed = True
        for resource in self.resources:
            resource.close()


class HttpResource:
    """Thread-safe. Without a `session` it only names a file, and reading it is an error."""

    is_remote = True

    def __init__(self, url: str, session: HttpSession | None = None) -> None:
        self.location, self.session = url, session
        self._cache = RangeCache(url, session.cache_directory if session else None)
        self._lock = threading.RLock()
        self._client: RangeClient | None = None
        self._version: FileVersion | None = None

    def __str__(self) -> str:
        return redact_url(self.location)

    @cached_property
    def name(self) -> str:
        return unquote(urlsplit(self.location).path.rpartition("/")[2])

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def size(self) -> int:
        return self._get_version().size

    @property
    def version(self) -> str:
        return f"{self} {self.size} {self._get_version().validator}"

    def exists(self) -> bool:
        try:
            self._get_version()
        except FileMissingError, AccessDeniedError, NotCachedError:
            return False
        return True

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_RangeStream(self), _MIN_READ_AHEAD_BYTES // 4)

    def read_range(self, start: int, end: int) -> bytes:
        return self.read_ranges([(start, end)])[0]

    def read_ranges(self, ranges: Sequence[ByteRange]) -> list[bytes]:
        version = self._get_version()
        ranges = [(start, min(end, version.size)) for start, end in ranges]
        segments = [self._cache.read(version, start, end) for start, end in ranges]
        gaps = [list(_iter_gaps(*pair)) for pair in zip(ranges, segments, strict=True)]
        fetched = self._fetch_ranges([gap for items in gaps for gap in items], version)
        return [
            _join_segments(byte_range, [*cached, *fetched] if missing else cached)
            for byte_range, cached, missing in zip(ranges, segments, gaps, strict=True)
        ]

    def sibling(self, name: str) -> HttpResource:
        parts = urlsplit(self.location)
        url = parts._replace(path=f"{parts.path.rpartition('/')[0]}/{quote(name)}").geturl()
        return self.session.open_resource(url) if self.session else HttpResource(url)

    def clear_cache(self) -> None:
        """Discard the cached bytes, after they proved to be invalid. Offline, they are kept."""
        if self.session and not self.session.offline:
            self._cache.clear()

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._cache.close()

    def _get_version(self) -> FileVersion:
        with self._lock:
            if self._version is None and self.session and self.session.offline:
                self._version = self._cache.get_version()
            if self._version is None:
                with self._add_url_to_errors():
                    version = self._get_client().fetch_version()
                self._cache.set_version(version)
                self._version = version
            return self._version

    def _fetch_ranges(
        self, ranges: Sequence[ByteRange], version: FileVersion
    ) -> list[tuple[int, bytes]]:
        if not ranges:
            return []
        segments = []
        with self._add_url_to_errors():
            client = self._get_client()
            futures = [client.submit_range(*request, version) for request in _merge_ranges(ranges)]
            try:
                for future in as_completed(futures):
                    segments.append(future.result())
                    self._cache.write(version, *segments[-1])
            finally:
                for future in futures:
                    future.cancel()
        return segments

    def _get_client(self) -> RangeClient:
        if self.session is None or self.session.is_closed:
            raise SourceError("is not open")
        if self.session.offline:
            raise NotCachedError("is not in the cache for these keys, and the run is offline")
        from varweigh.network.range_client import RangeClient  # an offline run needs no httpx

        with self._lock:
            self._client = self._client or RangeClient(self.location, self.session.limit_overrides)
            return self._client

    @contextmanager
    def _add_url_to_errors(self) -> Iterator[None]:
        try:
            yield
        except SourceError as error:
            raise type(error)(f"{self} {error}") from None


class _RangeStream(io.RawIOBase):
    """Reads ahead by an amount that grows with the offset, so a header costs few bytes."""

    def __init__(self, resource: HttpResource) -> None:
        self._resource, self._offset = resource, 0
        self._buffer_start, self._buffer = 0, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._offset = offset + (0, self._offset, self._resource.size)[whence]
        return self._offset

    def readinto(self, buffer: Any) -> int:
        offset, size = self._offset, self._resource.size
        if not 0 <= offset - self._buffer_start < len(self._buffer):
            if MAX_STREAM_BYTES <= offset < size - _MIN_READ_AHEAD_BYTES:
                raise SourceError(
                    f"{self._resource} is too large to read whole ({size / 1e6:,.0f} MB). It needs "
                    "a .tbi or .csi index beside it, or download it and set `path` to the copy."
                )
            length = min(max(offset, _MIN_READ_AHEAD_BYTES), _MAX_REQUEST_BYTES)
            self._buffer = self._resource.read_range(offset, offset + length)
            self._buffer_start = offset
        start = offset - self._buffer_start
        data = self._buffer[start : start + len(buffer)]
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)


def _iter_gaps(byte_range: ByteRange, segments: Iterable[tuple[int, bytes]]) -> Iterator[ByteRange]:
    """Yield the parts of `byte_range` that the sorted `segments` lack."""
    start, end = byte_range
    for offset, data in segments:
        if offset > start:
            yield start, offset
        start = max(start, offset + len(data))
    if start < end:
        yield start, end


def _merge_ranges(ranges: Iterable[ByteRange]) -> list[ByteRange]:
    """Merge nearby `ranges`, and split the results at `_MAX_REQUEST_BYTES`."""
    merged: list[ByteRange] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1] + _MERGE_GAP_BYTES:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return [
        (offset, min(offset + _MAX_REQUEST_BYTES, end))
        for start, end in merged
        for offset in range(start, end, _MAX_REQUEST_BYTES)
    ]


def _join_segments(byte_range: ByteRange, segments: Iterable[tuple[int, bytes]]) -> bytes:
    """Return the bytes of `byte_range` from `segments`, which cover it."""
    start, end = byte_range
    result = bytearray(max(end - start, 0))
    for offset, data in segments:
        if offset < end and offset + len(data) > start:
            first, last = max(start, offset), min(end, offset + len(data))
            result[first - start : last - start] = memoryview(data)[first - offset : last - offset]
    return bytes(result)
