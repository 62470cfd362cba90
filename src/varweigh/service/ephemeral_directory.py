"""Temporary directories for personal data, which are deleted even if the server is killed."""

import fcntl
import os
import shutil
import subprocess
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

_PREFIX = ".partial-"
# `read` returns when the server's end of the pipe closes, which includes SIGKILL.
_CLEANUP_SCRIPT = 'trap "" HUP INT TERM; read -r line; rm -rf -- "$1"'


class EphemeralDirectory:
    """An owner-only directory in `parent`, deleted when its context or this process exits.

    A child process deletes it. If the child is killed too, as in a container,
    `remove_orphaned_directories` deletes it at the next start.
    """

    def __init__(self, parent: Path) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        lock_descriptor = os.open(self.path, os.O_RDONLY)
        fcntl.flock(lock_descriptor, fcntl.LOCK_SH)
        cleaner = subprocess.Popen(
            ["/bin/sh", "-c", _CLEANUP_SCRIPT, "varweigh-cleanup", self.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._finalize = weakref.finalize(self, _finish_cleanup, cleaner, lock_descriptor)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *exception_info: object) -> None:
        self._finalize()


def _finish_cleanup(cleaner: subprocess.Popen[bytes], lock_descriptor: int) -> None:
    cleaner.communicate()
    os.close(lock_descriptor)


def remove_orphaned_directories(parent: Path) -> None:
    """Delete each `EphemeralDirectory` in `parent` that no running server has locked."""
    for path in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):  # Locked, or deleted concurrently.
            descriptor = os.open(path, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(path)
            finally:
                os.close(descriptor)
