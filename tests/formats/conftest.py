import pytest

from varweigh.formats.inputs import read_inputs


@pytest.fixture
def read_content(tmp_path):
    """Return a function that writes text or bytes to a file and parses it."""

    def read(content, name="input.txt", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        [parsed] = read_inputs([str(path)], **options)
        return parsed

    return read
