"""A loopback HTTP server for byte ranges, which counts what it sends and can misbehave."""

import html
import os
import re
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.utils import formatdate
from fnmatch import fnmatchcase
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, unquote

from zchunkstore_conformance.faults import Fault, Response

_RANGE = re.compile(r"bytes=(?=-?\d)(\d*)-(\d*)")
_LARGEST_BODY = 2**30
_TRICKLE_SECONDS = 0.2


@dataclass(frozen=True)
class Exchange:
    method: str
    file: str
    query: str
    headers: dict[str, str]
    """Of the request, with names in lower case."""
    status: int
    span: tuple[int, int] | None
    """The start and end of what was read from the file."""
    bytes_sent: int


def etag_of(status: os.stat_result) -> str:
    return f'"{status.st_size:x}-{status.st_mtime_ns:x}-{status.st_ctime_ns:x}"'


class RangeServer:
    """Serves `root` at `url` inside a `with` block. The settings may be changed at any time.

    `etag` is True, False or "weak". `listing` answers a folder with a page of links.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        latency: float = 0.0,
        listing: bool = False,
        etag: bool | str = True,
        last_modified: bool = True,
        faults: Sequence[Fault] = (),
    ) -> None:
        self.root = Path(root)
        self.latency, self.listing, self.faults = latency, listing, list(faults)
        self.etag, self.last_modified = etag, last_modified
        self.log: list[Exchange] = []
        self.closing = threading.Event()
        self._counting = threading.Lock()

    def __enter__(self) -> Self:
        self._listener = _Listener(self)
        self.url = f"http://127.0.0.1:{self._listener.server_port}"
        threading.Thread(target=self._listener.serve_forever, args=(0.1,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closing.set()
        with suppress(OSError):
            self._listener.socket.shutdown(socket.SHUT_RDWR)  # wakes its thread at once
        self._listener.shutdown()
        self._listener.server_close()
        for connection in list(self._listener.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    @property
    def requests(self) -> int:
        return len(self.log)

    @property
    def bytes_sent(self) -> int:
        return sum(exchange.bytes_sent for exchange in self.log)

    def answer(self, method: str, target: str, headers: dict[str, str]) -> Response:
        path, _, query = target.partition("?")
        file = unquote(path).lstrip("/")
        with self._counting:
            faults = [
                fault
                for fault in self.faults
                if fnmatchcase(file, fault.file) and fault.method in (None, method)
                if fault.strikes()
            ]
        allowed = all(_satisfied(fault, query, headers) for fault in faults)
        response, span = Response(404 if allowed else 403), None
        if allowed:
            with suppress(FileNotFoundError):  # a late request can meet the removal of its file
                response, span = self._look_up(method, file, headers, {f.kind for f in faults})
        for fault in faults:
            response = fault.distort(response)
        response.headers.setdefault("Content-Length", str(len(response.body)))
        if method == "HEAD":
            response.body, span = b"", None
        sent = len(response.body)
        self.log.append(Exchange(method, file, query, headers, response.status, span, sent))
        return response

    def _look_up(
        self, method: str, file: str, headers: dict[str, str], kinds: set[str]
    ) -> tuple[Response, tuple[int, int] | None]:
        path = self.root / file
        if ".." in Path(file).parts:
            return Response(404), None
        if self.listing and os.path.isdir(path):
            return _listing(path, file), None
        if file.endswith("/") or not os.path.isfile(path):
            return Response(404), None
        status = path.stat()
        response = Response(200, self._validators(status))
        wanted = headers.get("if-match", "*")
        if "ignore-conditions" not in kinds and wanted not in ("*", self._strong_etag(status)):
            return Response(412), None
        size = status.st_size
        span = None if "ignore-range" in kinds else _span(headers.get("range", ""), size)
        start, end = span or (0, size)
        if span and start >= end:
            return Response(416, {"Content-Range": f"bytes */{size}"}), None
        if span:
            if "wrong-range" in kinds:
                start, end = _shifted(start, end, size)
            response.status = 206
            response.headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        if method == "HEAD":
            response.headers["Content-Length"] = str(end - start)
        elif end - start > _LARGEST_BODY:
            return Response(413), None
        else:
            with path.open("rb") as opened:
                opened.seek(start)
                response.body = opened.read(end - start)
        return response, (start, end)

    def _strong_etag(self, status: os.stat_result) -> str | None:
        return etag_of(status) if self.etag is True else None

    def _validators(self, status: os.stat_result) -> dict[str, str]:
        headers = {"Accept-Ranges": "bytes", "Content-Type": "application/octet-stream"}
        if self.etag:
            headers["ETag"] = self._strong_etag(status) or f"W/{etag_of(status)}"
        if self.last_modified:
            headers["Last-Modified"] = formatdate(status.st_mtime, usegmt=True)
        return headers


def _satisfied(fault: Fault, query: str, headers: dict[str, str]) -> bool:
    return fault.kind != "require" or (
        fault.query in (None, query)
        and all(headers.get(name.lower()) == value for name, value in fault.headers.items())
    )


def _span(header: str, size: int) -> tuple[int, int] | None:
    """None where HTTP lets a server ignore the header: several ranges, or a malformed one."""
    if not (found := _RANGE.fullmatch(header)):
        return None
    first, last = found.groups()
    if not first:
        return max(size - int(last), 0), size
    if last and int(last) < int(first):
        return None
    return int(first), min(int(last) + 1, size) if last else size


def _shifted(start: int, end: int, size: int) -> tuple[int, int]:
    if end < size:
        return start + 1, end + 1
    return (start - 1, end - 1) if start else (min(1, end - 1), end)


def _listing(folder: Path, file: str) -> Response:
    names = sorted(entry.name + "/" * entry.is_dir() for entry in folder.iterdir())
    base = f"/{file.strip('/')}/".replace("//", "/")
    links = (f'<a href="{quote(base + name)}">{html.escape(name)}</a>\n' for name in names)
    return Response(200, {"Content-Type": "text/html; charset=utf-8"}, "".join(links).encode())


class _Listener(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, owner: RangeServer) -> None:
        self.owner = owner
        self.connections: set[socket.socket] = set()
        super().__init__(("127.0.0.1", 0), _Handler)

    def server_bind(self) -> None:
        # The inherited method looks the host's name up, which can take seconds.
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Listener

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            with suppress(ConnectionError):
                super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def do_GET(self) -> None:
        owner = self.server.owner
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = owner.answer(self.command, self.path, headers)
        if owner.latency:
            time.sleep(owner.latency)
        self._deliver(response, owner.closing)

    do_HEAD = do_GET

    def _deliver(self, response: Response, closing: threading.Event) -> None:
        delivery, body = response.delivery, response.body
        if delivery not in ("drop", "stall"):
            self.send_response_only(response.status)
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.end_headers()
        if delivery == "whole":
            self.wfile.write(body)
            return
        self.close_connection = True
        if delivery in ("cut", "stall-body"):
            self.wfile.write(body[: len(body) // 2])
        if delivery in ("stall", "stall-body"):
            self.rfile.read(1)  # returns when the client gives up, or the server closes
        if delivery == "trickle":
            for byte in body:
                if closing.wait(_TRICKLE_SECONDS):
                    return
                self.wfile.write(bytes([byte]))

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are in the server's `log`."""
