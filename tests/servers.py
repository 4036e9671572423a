"""A loopback HTTP server for tests: `with serve(folder) as server: server.url + "/a.zarr"`."""

import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote


@dataclass
class Exchange:
    """One request, and the answer that is about to be sent. A hook may change the answer."""

    path: str
    query: str
    sent: dict
    """The request's headers, with names in lower case."""
    status: int = 404
    headers: dict = field(default_factory=dict)
    body: bytes = b""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections += 1

    def do_GET(self):
        path, _, query = self.path.partition("?")
        exchange = Exchange(unquote(path), query, {k.lower(): v for k, v in self.headers.items()})
        self.answer(exchange, self.server.folder / exchange.path.lstrip("/"))
        time.sleep(self.server.latency)
        self.server.hook(exchange)
        self.server.requests.append(exchange)
        self.send_response(exchange.status)
        for name, value in ({"Content-Length": len(exchange.body)} | exchange.headers).items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(exchange.body * (self.command == "GET"))

    do_HEAD = do_GET

    def answer(self, exchange, file):
        if ".." in file.parts or not file.is_file():
            return
        status = file.stat()
        start, end, exchange.status = 0, status.st_size, 200
        exchange.headers = {
            "ETag": f'"{status.st_mtime_ns:x}-{end:x}"',
            "Last-Modified": formatdate(status.st_mtime_ns // 10**9, usegmt=True),
        }
        if wanted := exchange.sent.get("range"):
            first, last = wanted.removeprefix("bytes=").split("-")
            start = int(first) if first else max(end - int(last), 0)
            end = min(int(last) + 1, end) if first and last else end
            exchange.status, held = (206, f"{start}-{end - 1}") if start < end else (416, "*")
            exchange.headers["Content-Range"] = f"bytes {held}/{status.st_size}"
        with file.open("rb") as stream:
            stream.seek(start)
            exchange.body = stream.read(max(end - start, 0))

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, folder, latency, hook):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.latency, self.hook = Path(folder), latency, hook
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.connections = [], 0

    def bytes_sent(self, ending=""):
        return sum(len(one.body) for one in self.requests if one.path.endswith(ending))

    def handle_error(self, *_):
        """Clients hang up on answers that they refuse."""


@contextmanager
def serve(folder, latency=0.0, hook=lambda exchange: None, tls=None):
    """Serves `folder` with ranges. `server.requests` lists each Exchange so far."""
    with Server(folder, latency, hook) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http", "https")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
