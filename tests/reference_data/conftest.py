import pytest


@pytest.fixture
def data_directory(tmp_path, monkeypatch):
    """An empty data directory that `rank` and `data` use by default."""
    directory = tmp_path / "data"
    directory.mkdir()
    monkeypatch.setenv("VARWEIGH_DATA", str(directory))
    return directory
