"""Atomic replacement of output files."""

import os
import stat

import pytest
from support.ranked_table import RANKED_TABLE

from varweigh.errors import OutputError
from varweigh.formats.outputs.tables import write_table
from varweigh.io.atomic_write import write_atomically


def test_atomic_write_preserves_file_on_failure(tmp_path):
    (path := tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("out", "old")]


def test_atomic_write_rejects_input_path(tmp_path):
    (original := tmp_path / "in").write_text("mine")
    (tmp_path / "soft").symlink_to(original)
    (tmp_path / "hard").hardlink_to(original)
    for name in ("in", "soft", "hard"):
        with (
            pytest.raises(OutputError, match="overwrite the input"),
            write_atomically(tmp_path / name, protect=["rs1", None, str(original)]),
        ):
            pytest.fail("opened")


def test_atomic_write_preserves_permissions_and_symlinks(tmp_path):
    (private := tmp_path / "private").touch(0o600)
    (tmp_path / "link").symlink_to(private)
    (tmp_path / "usual").touch()
    for name in ("link", "new"):
        with write_atomically(tmp_path / name) as stream:
            stream.write(b"x")
    assert (private.read_text(), stat.S_IMODE(private.stat().st_mode)) == ("x", 0o600)
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_atomic_write_streams_to_named_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    with write_atomically(path) as stream:
        stream.write(b"x")
    assert os.read(reader, 9) == b"x"
    os.close(reader)


def test_atomic_write_reports_full_disk(tmp_path, monkeypatch):
    def raise_enospc(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_enospc)
    with (
        pytest.raises(OutputError, match="No space left"),
        write_atomically(tmp_path / "a") as stream,
    ):
        write_table(RANKED_TABLE, stream, "tsv")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "expected_message"), [(".", "is a directory"), ("no/such", "no directory")]
)
def test_atomic_write_rejects_invalid_path(tmp_path, name, expected_message):
    with pytest.raises(OutputError, match=expected_message), write_atomically(tmp_path / name):
        pytest.fail("opened")
