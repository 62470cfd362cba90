"""Detection of local files that change after a reader has opened them."""

from contextlib import suppress

from varweigh.errors import SourceError
from varweigh.io.resource import LocalResource, Resource


class VersionGuard:
    """Records the versions of local `resources`. Remote ones are validated by each request.

    As a context manager, it verifies them on exit, since a change explains any read error too.
    """

    def __init__(self, *resources: Resource) -> None:
        self._versions = {r: _read_version(r) for r in resources if isinstance(r, LocalResource)}

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if error is None or isinstance(error, Exception):
            self.verify_unchanged()

    def verify_unchanged(self) -> None:
        """Raise `SourceError` if a file's size or modification time has changed."""
        for resource, version in self._versions.items():
            if _read_version(resource) != version:
                raise SourceError(
                    f"{resource} changed after it was opened. "
                    "Run the command again, or restart the server."
                )


def _read_version(resource: LocalResource) -> tuple[int, int] | None:
    # `Resource.version` also resolves the path, which is too slow to do for each read.
    with suppress(OSError):
        status = resource.path.stat()
        return status.st_size, status.st_mtime_ns
    return None
