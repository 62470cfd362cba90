"""Atomic file writes that never overwrite an input."""

import os
import re
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from varweigh.errors import OutputError

ProtectedPaths = Iterable[str | Path | None]

# These paths refer to an open stream, even if it is redirected to a regular file.
_STREAM = re.compile(r"/dev/(?:stdout|stderr|fd/\d+)|/proc/self/fd/\d+")


def check_destination(path: str | Path, protect: ProtectedPaths = ()) -> None:
    """Raise `OutputError` if `path` is not writable or is one of the files in `protect`.

    Items of `protect` that are not files are ignored, so it may hold any command-line argument.
    """
    path = Path(path)
    with _translate_write_errors(path):
        existing = _get_file_status(path)
        if existing and stat.S_ISDIR(existing.st_mode):
            raise OutputError(f"Cannot write {path}: it is a directory. Specify a file path.")
        if existing and stat.S_ISREG(existing.st_mode):
            for protected_path in protect:
                if protected_path is not None and _is_same_file(existing, protected_path):
                    raise OutputError(
                        f"Cannot overwrite the input {protected_path}. Specify another output path."
                    )
        if _is_stream(path, existing):
            return
        directory = path.resolve().parent
        if not directory.is_dir():
            raise OutputError(f"Cannot write {path}: no directory {directory}. Create it first.")
        if not os.access(directory, os.W_OK) or (existing and not os.access(path, os.W_OK)):
            raise OutputError(f"Cannot write {path}: it or its directory is read-only.")


@contextmanager
def write_atomically(path: str | Path, protect: ProtectedPaths = ()) -> Iterator[BinaryIO]:
    """Yield a binary stream whose content replaces `path` only if the block raises no exception.

    A pipe or a device cannot be replaced, so it is written directly.
    """
    path = Path(path)
    check_destination(path, protect)
    with _translate_write_errors(path):
        existing = _get_file_status(path)
        if _is_stream(path, existing):
            with path.open("ab") as stream:
                yield stream
            return
        target = path.resolve()  # preserves a symbolic link
        temporary_path = target.with_name(f".varweigh-{secrets.token_hex(8)}.partial")
        try:
            with temporary_path.open("xb") as stream:
                if existing:
                    temporary_path.chmod(stat.S_IMODE(existing.st_mode))
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            temporary_path.replace(target)
        finally:
            with suppress(OSError):
                temporary_path.unlink()


@contextmanager
def _translate_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # The reader closed the pipe, as `head` does, which is not an output error.
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _get_file_status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def _is_stream(path: Path, existing: os.stat_result | None) -> bool:
    return bool(_STREAM.fullmatch(str(path)) or (existing and not stat.S_ISREG(existing.st_mode)))


def _is_same_file(existing: os.stat_result, path: str | Path) -> bool:
    try:
        status = os.fstat(0) if path == "-" else Path(path).expanduser().stat()
    except OSError, ValueError, RuntimeError:
        return False
    return os.path.samestat(existing, status)
