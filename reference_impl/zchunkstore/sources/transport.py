"""One HTTP exchange, on a kept-alive connection and within a deadline.

Built on http.client, because higher-level clients requote a signed query and write it to logs.
"""

import atexit
import base64
import io
import os
import select
import socket
import ssl
import threading
import time
from dataclasses import dataclass
from functools import lru_cache
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection, IncompleteRead
from typing import Any
from urllib.parse import quote, unquote

from zchunkstore.core.uris import Parts, split

_MOST_IN_USE = 64
_MOST_IDLE = 128
_ERROR_BODY = 64 * 2**10
_SLOWEST_RATE = 2048
"""Bytes a second. An answer that comes faster than this never runs into its deadline."""
_LEFT_AS_TYPED = "".join(map(chr, range(0x21, 0x7F)))

Trust = bool | str | ssl.SSLContext
"""Whether to check certificates, or the file of authorities or the context to do it with."""


@dataclass(frozen=True)
class Patience:
    stall: float = 10.0
    """Seconds of silence after which a request is sent again."""
    deadline: float = 30.0
    """Seconds without an answer after which it fails."""


@dataclass
class Answer:
    status: int
    headers: dict[str, str]
    """Names are in lower case."""
    body: bytes | None
    """None if it is longer than was asked for."""


def basic(user: str) -> str:
    """The Authorization header for the `name:password` of a URL."""
    return (
        "Basic " + base64.b64encode(unquote(user if ":" in user else f"{user}:").encode()).decode()
    )


class _Paced(io.RawIOBase):
    """A socket's bytes until a deadline, which moves on as long as they keep coming."""

    def __init__(self, connection: socket.socket, patience: Patience, end: float) -> None:
        self.socket, self.patience, self.end = connection, patience, end
        self.raw = connection.makefile("rb", 0)

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        left = self.end - time.monotonic()
        if left <= 0:
            raise TimeoutError("timed out")
        if left < self.patience.stall:
            self.socket.settimeout(left)
        count = self.raw.readinto(buffer) or 0
        self.end = min(self.end + count / _SLOWEST_RATE, time.monotonic() + self.patience.deadline)
        return count

    def close(self) -> None:
        self.raw.close()
        super().close()


class _Pool:
    """Bounded over all hosts together, so that descriptors stay few."""

    def __init__(self) -> None:
        self.in_use = threading.Semaphore(_MOST_IN_USE)
        self._lock = threading.Lock()
        self._idle: list[tuple[object, HTTPConnection]] = []

    def take(self, key: object) -> HTTPConnection | None:
        while True:
            with self._lock:
                places = range(len(self._idle) - 1, -1, -1)
                place = next((at for at in places if self._idle[at][0] == key), None)
                if place is None:
                    return None
                connection = self._idle.pop(place)[1]
            # An idle connection that has something to say was closed, or holds stray bytes.
            poll = select.poll()
            poll.register(connection.sock, select.POLLIN)
            if not poll.poll(0):
                return connection
            connection.close()

    def keep(self, key: object, connection: HTTPConnection) -> None:
        with self._lock:
            self._idle.append((key, connection))
            if len(self._idle) > _MOST_IDLE:
                self._idle.pop(0)[1].close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()


_pool = _Pool()


def _start_afresh() -> None:
    """A child must not share its parent's connections, or wait on its locks."""
    global _pool
    _pool.close()
    _pool = _Pool()


os.register_at_fork(after_in_child=_start_afresh)
atexit.register(_start_afresh)


@lru_cache(maxsize=8)
def _context(trust: Trust) -> ssl.SSLContext:
    if isinstance(trust, ssl.SSLContext):
        return trust
    context = ssl.create_default_context(cafile=trust if isinstance(trust, str) else None)
    if trust is False:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


@lru_cache(maxsize=64)
def _proxy(scheme: str, host: str) -> Parts | None:
    if not any(name.lower().endswith("_proxy") for name in os.environ):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxy = getproxies().get(scheme)
    if not proxy or proxy_bypass(host):
        return None
    return split(proxy if "://" in proxy else f"http://{proxy}")


def _proxy_headers(proxy: Parts) -> dict[str, str]:
    return {"Proxy-Authorization": basic(proxy.user)} if proxy.user else {}


def _connection(url: Parts, trust: Trust) -> HTTPConnection:
    proxy = _proxy(url.scheme, url.host)
    if url.scheme == "http":
        return HTTPConnection((proxy or url).host)
    connection = HTTPSConnection((proxy or url).host, context=_context(trust))
    if proxy:
        connection.set_tunnel(url.host, headers=_proxy_headers(proxy))
    return connection


def _body(response: HTTPResponse, limit: int) -> bytes | None:
    if response.length is not None:
        if response.length > limit:
            return None
        if response.length <= 2**26:
            return response.read()
    elif not response.chunked and "Content-Length" in response.headers:
        return None
    # Memory is taken as bytes arrive, whatever length the server announces.
    pieces, total = [], 0
    while piece := response.read(min(limit + 1 - total, 2**22)):
        pieces.append(piece)
        if (total := total + len(piece)) > limit:
            return None
    if response.length:
        raise IncompleteRead(b"", response.length)
    return b"".join(pieces)


@dataclass
class Request:
    method: str
    url: Parts
    headers: dict[str, str]
    limits: dict[int, int]
    """For each status whose body is wanted, the most bytes to take."""
    body: bytes | None = None
    trust: Trust = True


def exchange(request: Request, patience: Patience, seconds: float) -> Answer:
    """Send a request once. Raises OSError or HTTPException if the connection fails."""
    url, headers, pool = request.url, request.headers, _pool
    target = (url.path or "/") + (url.query and f"?{url.query}")
    target = quote(target.partition("#")[0], _LEFT_AS_TYPED, errors="surrogateescape")
    if url.scheme == "http" and (proxy := _proxy(url.scheme, url.host)):
        target, headers = f"http://{url.host}{target}", headers | _proxy_headers(proxy)
    key = (url.scheme, url.host, request.trust)
    with pool.in_use:
        end = time.monotonic() + seconds
        connection = pool.take(key) or _connection(url, request.trust)
        try:
            connection.timeout = min(patience.stall, seconds)
            if connection.sock and connection.sock.gettimeout() != connection.timeout:
                connection.sock.settimeout(connection.timeout)
            if request.body:
                # Sent in blocks, so that the time limit is for each block and not for them all.
                headers = headers | {"Content-Length": str(len(request.body))}
                connection.request(request.method, target, io.BytesIO(request.body), headers)
                end = time.monotonic() + seconds
            else:
                connection.request(request.method, target, request.body, headers)
            connection.response_class = lambda sock, method: HTTPResponse(  # type: ignore[assignment]
                _Paced(sock, patience, end),  # type: ignore[arg-type]
                method=method,
            )
            with connection.getresponse() as response:
                body = _body(response, request.limits.get(response.status, _ERROR_BODY))
        except BaseException:
            connection.close()
            raise
        if body is None or connection.sock is None:
            connection.close()
        else:
            pool.keep(key, connection)
    found: dict[str, str] = {}
    for name, value in response.headers.raw_items():
        # Joined as RFC 9110 says, so that two that disagree match nothing.
        name, value = name.lower(), value.strip()
        found[name] = value if found.get(name, value) == value else f"{found[name]}, {value}"
    return Answer(response.status, found, body)
