"""The version of a remote file. This module does not import httpx."""

from typing import NamedTuple

from varweigh.errors import SourceError


class FileVersion(NamedTuple):
    size: int
    validator: str
    """The ETag, or else Last-Modified. Empty if the server sends neither."""


class FileChangedError(SourceError):
    """A response belongs to another version of the file than the earlier responses."""


class FileMissingError(SourceError):
    """The server has no such file."""


class AccessDeniedError(SourceError):
    """HTTP 401 or 403. An object store also sends 403 for a file that does not exist."""
