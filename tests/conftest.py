import csv
import io
import logging
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from varweigh.errors import VarweighError

SHARED = Path(__file__).parents[2] / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The directory of real data and recordings, which cannot be redistributed."""
    if SHARED.is_dir():
        return SHARED
    if os.environ.get("VARWEIGH_REQUIRE_SHARED"):
        pytest.fail(f"{SHARED} is required here")
    pytest.skip("needs the reference data in ../shared")


@pytest.fixture(autouse=True)
def isolate_user_environment(tmp_path_factory, monkeypatch):
    """Isolate each test from the user's cache directory, data directory and proxy settings."""
    home = tmp_path_factory.mktemp("home")
    for name in ("XDG_CACHE_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(home / name))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def fail_on_source_bugs(monkeypatch):
    """Fail if a built-in source raises an unexpected error, which a run reports as a lookup."""
    errors = []

    def collect_error(record):
        is_expected = isinstance(error := record.exc_info[1], VarweighError | OSError)
        if record.getMessage().startswith("varweigh.") and not is_expected:
            errors.append(error)
        return False

    logger = logging.getLogger("varweigh.mediator.retrieval.executor")
    logger.setLevel(logging.DEBUG)
    monkeypatch.setattr(logger, "filters", [collect_error])
    yield
    if errors:
        raise ExceptionGroup("A built-in source raised unexpected errors", errors)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The read-only directory of `support.synthetic_genome`, with its configuration."""
    from support.synthetic_genome import write_reference_files

    return write_reference_files(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def cli(capsysbinary, monkeypatch):
    """A function that runs the command line in this process and returns a `CommandResult`."""
    from varweigh.cli import main

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["varweigh", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        out, err = capsysbinary.readouterr()
        return CommandResult(exit_info.value.code or 0, out.decode(errors="replace"), err.decode())

    return run_command


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out), delimiter="\t"))
