"""A loopback mirror of published files, and writers of synthetic ones."""

import hashlib
import io
import re
import struct
import tarfile
import zipfile

from varweigh.io.bgzf import open_bgzf_writer
from varweigh.testing import Loopback, Response


class Mirror(Loopback):
    """Serves `files`, keyed by the end of their URL path, with ETags and byte ranges.

    `intercept(call, response)` may return a replacement for each response.
    """

    def __init__(self, files):
        super().__init__(lambda call: self.intercept(call, self._build_response(call)))
        self.files = dict(files)
        self.intercept = lambda call, response: response

    def _build_response(self, call):
        content = next(
            (data for name, data in self.files.items() if call.path.endswith(name)), None
        )
        if content is None:
            return Response("Not found", 404)
        headers = {"ETag": f'"{hashlib.sha256(content).hexdigest()}"'}
        match = re.fullmatch(r"bytes=(\d+)-(\d*)", call.headers.get("range", ""))
        if not match or call.headers.get("if-range", headers["ETag"]) != headers["ETag"]:
            return Response(content, 200, headers)
        start, end = int(match[1]), min(int(match[2] or len(content)), len(content) - 1)
        headers["Content-Range"] = f"bytes {start}-{end}/{len(content)}"
        return Response(content[start : end + 1], 206, headers)


def truncate_response(response, size):
    """Return `response` with its full Content-Length but only `size` bytes of its body."""
    headers = {**response.headers, "Content-Length": str(len(response.content))}
    return Response(response.content[:size], response.status, headers)


def compress_bgzf(text):
    stream = io.BytesIO()
    with open_bgzf_writer(stream) as writer:
        writer.write(text.encode())
    return stream.getvalue()


def build_zip(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def build_tar(members):
    """Return a tar archive. A member whose content is a `str` is a symbolic link to that path."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def build_twobit(name, sequence):
    gaps = [match.span() for match in re.finditer("N+", sequence)]
    digits = (sequence + "TTT").translate(str.maketrans("TCAGN", "01230"))
    packed = bytes(int(digits[start : start + 4], 4) for start in range(0, len(sequence), 4))
    index = struct.pack(f"<4IB{len(name)}s", 0x1A412743, 0, 1, 0, len(name), name.encode())
    fields = [len(index) + 4, len(sequence), len(gaps), *(start for start, _ in gaps)]
    fields += [*(end - start for start, end in gaps), 0, 0]
    return index + struct.pack(f"<{len(fields)}I", *fields) + packed
