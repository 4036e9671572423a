"""A dataset as ordinary read-only Zarr over HTTP."""

import asyncio
import hashlib
import logging
import socket
from collections.abc import Sequence
from functools import partial
from operator import call
from typing import Any

from zchunkstore.core.errors import (
    InvalidNameError,
    ZChunkStoreError,
    needs_extra,
)
from zchunkstore.core.ranges import clamp
from zchunkstore.dataset.hierarchy import Hierarchy
from zchunkstore.keyspace.keys import DOCUMENTS, ZARR_CODECS, KeySpace, known_codec
from zchunkstore.sources.fetcher import Fetcher
from zchunkstore.sources.stored import InMemory, Referenced, Stored
from zchunkstore.sources.threads import submit

with needs_extra("serve"):
    from aiohttp import hdrs, web

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")
_PIECE = 8 * 2**20

logger = logging.getLogger(__name__)


def _name_for_any_client(codec: str) -> str | None:
    return codec if known_codec(codec) in ZARR_CODECS else None


class Gateway:
    """`origins` may read it from a browser. With `hosts`, other Host headers are refused."""

    def __init__(
        self, hierarchy: Hierarchy, origins: Sequence[str] = (), hosts: Sequence[str] = ()
    ) -> None:
        hierarchy.fetcher = Fetcher(hierarchy.uri, hierarchy.fetcher.access, confined=True)
        self.keys = KeySpace(hierarchy, _name_for_any_client)
        self.origins, self.hosts = [origin.rstrip("/") for origin in origins], hosts
        self.application = web.Application()
        self.application.router.add_get("/{key:.*}", self._get)
        self.application.router.add_route(hdrs.METH_OPTIONS, "/{key:.*}", self._preflight)
        self.application.on_response_prepare.append(self._add_cors)

    def run(self, listener: socket.socket) -> None:
        """Serve until the process is interrupted."""
        web.run_app(self.application, sock=listener, backlog=512, print=None, access_log=None)

    async def _preflight(self, request: web.Request) -> web.Response:
        headers = {
            hdrs.ACCESS_CONTROL_ALLOW_METHODS: "GET, HEAD",
            hdrs.ACCESS_CONTROL_ALLOW_HEADERS: "Range, If-Range, If-Match, If-None-Match",
        }
        return web.Response(status=204, headers=headers)

    async def _add_cors(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers[hdrs.VARY] = hdrs.ORIGIN
        origin = request.headers.get(hdrs.ORIGIN)
        if origin and (origin in self.origins or "*" in self.origins):
            response.headers[hdrs.ACCESS_CONTROL_ALLOW_ORIGIN] = origin
            response.headers[hdrs.ACCESS_CONTROL_EXPOSE_HEADERS] = (
                "Content-Range, ETag, Accept-Ranges"
            )

    async def _get(self, request: web.Request) -> web.StreamResponse:
        # A page whose own name resolves to loopback would otherwise get around CORS.
        if self.hosts and request.url.host not in self.hosts:
            raise web.HTTPMisdirectedRequest
        key = request.match_info["key"]
        try:
            answer = submit(partial(self._answer, request), key)
            response, first, rest = await asyncio.wrap_future(answer)
        except ZChunkStoreError as error:
            # The message names files on this machine, so the client gets the code alone.
            logger.error("%r: %s", key, error)
            raise web.HTTPBadGateway(text=f"{error.code}: see the server's log") from error
        is_document = key.rpartition("/")[2] in DOCUMENTS
        response.content_type = "application/json" if is_document else "application/octet-stream"
        await response.prepare(request)
        await response.write(first)
        for read in rest:
            await response.write((await asyncio.wrap_future(submit(call, read)))[0])
        return response

    def _answer(self, request: web.Request, key: str) -> tuple[web.StreamResponse, Any, list[Any]]:
        """The status and headers, the body's first piece, and calls that read the others."""
        if (found := self._find(key)) is None:
            raise web.HTTPNotFound
        stored, etag = found
        response, offset, size = _negotiate(request, stored.size, etag)
        if request.method != hdrs.METH_GET or response.status not in (200, 206):
            # Even without a body, one byte is read: that is what shows a changed source.
            stored.read([(offset, min(size, 1))])
            return response, b"", []
        first, *rest = [(offset + at, min(size - at, _PIECE)) for at in range(0, size or 1, _PIECE)]
        return response, stored.read([first])[0], [partial(stored.read, [each]) for each in rest]

    def _find(self, key: str) -> tuple[Stored, str] | None:
        try:
            stored = None if key.endswith("/") else self.keys.find(key)
        except InvalidNameError:
            return None
        if stored is None:
            return None
        identity: Any
        if isinstance(stored, Referenced) and (stored.source.stamp or stored.source.checksums):
            identity = repr((stored.source, stored.offset, stored.size)).encode()
        else:
            stored = InMemory(identity := stored.whole())
        return stored, hashlib.sha256(identity).hexdigest()[:32]


def _negotiate(request: web.Request, size: int, etag: str) -> tuple[web.StreamResponse, int, int]:
    """The status and headers that a request calls for, and the range to send."""
    response = web.StreamResponse(
        headers={hdrs.ACCEPT_RANGES: "bytes", "X-Content-Type-Options": "nosniff"}
    )
    response.etag = etag
    if request.if_match and not any(tag.value in (etag, "*") for tag in request.if_match):
        raise web.HTTPPreconditionFailed
    if any(tag.value in (etag, "*") for tag in request.if_none_match or ()):
        response.set_status(304)
        return response, 0, size
    try:
        wanted = request.http_range
    except ValueError:
        wanted = slice(None)  # A server may ignore what it cannot parse, such as several ranges.
    offset, length = 0, size
    if wanted.start is not None and request.headers.get(hdrs.IF_RANGE) in (None, f'"{etag}"'):
        offset, length = (
            clamp(size, suffix=-wanted.start)
            if wanted.start < 0
            else clamp(size, wanted.start, wanted.stop)
        )
        if not length:
            raise web.HTTPRequestRangeNotSatisfiable(
                headers={hdrs.CONTENT_RANGE: f"bytes */{size}"}
            )
        response.set_status(206)
        response.headers[hdrs.CONTENT_RANGE] = f"bytes {offset}-{offset + length - 1}/{size}"
    response.content_length = length
    return response, offset, length
