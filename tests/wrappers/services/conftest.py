import pytest

from varweigh.testing import Recording


@pytest.fixture
def load_response(shared):
    """Return a function that loads the response of a recording by name."""
    return lambda name: Recording.load(shared / "recordings" / f"{name}.json").response
