"""Byte-level access to a file, independent of where the file is stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol, runtime_checkable

type ByteRange = tuple[int, int]
"""0-based and half-open."""


@runtime_checkable
class Resource(Protocol):
    """A readable file. `str()` returns the text that identifies it in messages."""

    @property
    def is_remote(self) -> bool:
        """Whether reading it, or its size or version, may send a request."""

    @property
    def name(self) -> str:
        """The file name, without its directory."""

    @property
    def location(self) -> str:
        """The absolute path or URL, for libraries such as htslib that open files themselves."""

    @property
    def size(self) -> int:
        """The size in bytes."""

    @property
    def version(self) -> str:
        """A cache key that identifies the file and changes when its content changes."""

    def exists(self) -> bool: ...

    def open(self) -> IO[bytes]:
        """Open a binary stream at offset 0. The caller closes it."""

    def read_range(self, start: int, end: int) -> bytes:
        """Read the 0-based, half-open byte range, truncated at the end of the file."""

    def read_ranges(self, ranges: Sequence[ByteRange]) -> list[bytes]:
        """Read several ranges, concurrently if the file is remote."""

    def sibling(self, name: str) -> Resource:
        """Return the resource `name` in the same directory, which need not exist."""


@dataclass(frozen=True)
class LocalResource:
    """A `Resource` on the local file system."""

    path: Path
    is_remote = False

    def __str__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def location(self) -> str:
        return str(self.path.absolute())

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    @property
    def version(self) -> str:
        status = self.path.stat()
        return f"{self.path.resolve()} {status.st_size} {status.st_mtime_ns}"

    def exists(self) -> bool:
        return self.path.exists()

    def open(self) -> IO[bytes]:
        return self.path.open("rb")

    def read_range(self, start: int, end: int) -> bytes:
        with self.open() as stream:
            stream.seek(start)
            return stream.read(max(end - start, 0))

    def read_ranges(self, ranges: Sequence[ByteRange]) -> list[bytes]:
        return [self.read_range(start, end) for start, end in ranges]

    def sibling(self, name: str) -> LocalResource:
        return LocalResource(self.path.with_name(name))
