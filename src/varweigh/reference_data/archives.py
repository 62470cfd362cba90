"""Streaming access to the members of zip and tar archives."""

import tarfile
import zipfile
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import IO


def iter_members(path: Path, pattern: str | None) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the base name and stream of each regular member that matches the glob `pattern`.

    If `pattern` is None or `path` is not an archive, yield `path` itself. Nothing is extracted,
    so a member's path or link target is never used on the file system.
    """
    if pattern and tarfile.is_tarfile(path):
        with tarfile.open(path) as tar_archive:
            for member in tar_archive:
                name = PurePosixPath(member.name).name
                is_selected = member.isfile() and _is_selected(name, pattern)
                if is_selected and (stream := tar_archive.extractfile(member)):
                    yield name, stream
    elif pattern and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as zip_archive:
            for info in zip_archive.infolist():
                if not info.is_dir() and _is_selected(name := Path(info.filename).name, pattern):
                    with zip_archive.open(info) as stream:
                        yield name, stream
    else:
        with path.open("rb") as stream:
            yield path.name, stream


def _is_selected(name: str, pattern: str) -> bool:
    # macOS adds a hidden metadata member for each file.
    return fnmatchcase(name, pattern) and not name.startswith(".")
