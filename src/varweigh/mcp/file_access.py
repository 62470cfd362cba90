"""Confinement of the paths in tool calls to the directories named at start-up."""

import os
from collections.abc import Iterable
from pathlib import Path

from varweigh.errors import ConfigError, InputError


class AllowedDirectories:
    def __init__(self, directories: Iterable[Path]) -> None:
        self.directories = [directory.expanduser().resolve() for directory in directories]
        for directory in self.directories:
            if not directory.is_dir():
                raise ConfigError(f"--directory: {directory} is not a directory.")

    def resolve_file(self, path: Path) -> Path:
        """Return the real path of the regular file `path`, if it is in an allowed directory.

        A relative `path` is tried in each directory. The error for any other path does not
        reveal whether it exists.
        """
        if not self.directories:
            raise InputError(
                f"Cannot read '{path}': file access is disabled. "
                "The user can enable it by starting the server with --directory."
            )
        try:
            real_paths = [Path(os.path.realpath(d / path.expanduser())) for d in self.directories]
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{str(path)!r} is not a valid path: {error}") from None
        allowed_paths = [p for p in real_paths if any(map(p.is_relative_to, self.directories))]
        names = ", ".join(map(str, self.directories))
        if not allowed_paths:
            raise InputError(f"'{path}' resolves outside the allowed directories: {names}.")
        for real_path in allowed_paths:
            if real_path.is_file():
                return real_path
        raise InputError(f"There is no regular file '{path}' in {names}.")
