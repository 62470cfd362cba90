"""A loopback file server with range requests, which injects faults."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class RangeServer(ThreadingHTTPServer):
    """Serves `directory`. `get_fault(path, get_count)` may return one of the handler's faults."""

    request_queue_size = 128

    def __init__(self, directory, get_fault=lambda path, get_count: None):
        super().__init__(("127.0.0.1", 0), _RangeHandler)
        self.directory, self.get_fault = directory, get_fault
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        """`(method, path, Range header)`"""
        self.byte_count = 0
        self.lock = threading.Lock()

    @property
    def ranges(self):
        return [header for method, _, header in self.requests if method == "GET"]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Ignore a client that disconnects."""


class _RangeHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server, name = self.server, unquote(urlsplit(self.path).path)
        with server.lock:
            server.requests.append((self.command, name, self.headers["Range"]))
            fault = server.get_fault(name, len(server.ranges))
        path = server.directory / name.lstrip("/")
        if isinstance(fault, int):
            return self._send(fault, {"Retry-After": "0.01"})
        if fault and fault.startswith("http"):
            return self._send(302, {"Location": fault})
        if fault == "no-head" and self.command == "HEAD":
            return self._send(403, {})
        if not path.is_file():
            return self._send(404, {})
        status, data = path.stat(), path.read_bytes()
        headers = {"ETag": f'"{status.st_mtime_ns}-{status.st_size}"'}
        match = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        if not match or fault == "ignore-range":
            return self._send(200, headers, data)
        first, last = int(match[1]) + (fault == "shift"), min(int(match[2]), len(data) - 1)
        if first >= len(data):
            return self._send(416, headers)
        headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
        return self._send(206, headers, data[first : last + 1], is_cut=fault == "cut")

    do_HEAD = do_GET

    def _send(self, status, headers, body=b"", is_cut=False):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            with self.server.lock:
                self.server.byte_count += len(body)
            self.wfile.write(body[: len(body) // 2] if is_cut else body)
        self.close_connection |= is_cut

    def log_message(self, *arguments):
        pass
