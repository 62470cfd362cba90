import gzip
import io
from dataclasses import dataclass

from varweigh.io.resource import LocalResource
from varweigh.io.text import open_text


@dataclass
class MemoryResource:
    """A `Resource` that has no path."""

    content: bytes
    name = location = version = "memory"
    is_remote = False

    @property
    def size(self):
        return len(self.content)

    def exists(self):
        return True

    def read_range(self, start, end):
        return self.content[start:end]

    def read_ranges(self, ranges):
        return [self.read_range(*byte_range) for byte_range in ranges]

    def sibling(self, name):
        raise FileNotFoundError(name)

    def open(self):
        return io.BytesIO(self.content)


def test_local_resource_reads_half_open_range_of_sibling(tmp_path):
    (tmp_path / "data.tbi").write_bytes(b"0123456789")
    resource = LocalResource(tmp_path / "data")
    index = resource.sibling("data.tbi")
    assert (resource.exists(), index.exists(), index.size) == (False, True, 10)
    assert [index.read_range(*span) for span in [(2, 5), (8, 20), (5, 2)]] == [b"234", b"89", b""]


def test_local_resource_version_follows_content_and_symlinks(tmp_path):
    (path := tmp_path / "data").write_text("a")
    (link := tmp_path / "link").symlink_to(path)
    version = LocalResource(path).version
    assert LocalResource(link).version == version
    path.write_text("ab")
    assert LocalResource(path).version != version


def test_open_text_reads_resource_without_path():
    with open_text(MemoryResource(gzip.compress(b"a\nb\n"))) as text:
        assert text.head.rows() == [(1, "a"), (2, "b")]
