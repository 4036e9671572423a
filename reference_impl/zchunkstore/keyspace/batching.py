"""zarr asks for chunks one by one, but many at a time. Neighbours among them share a request."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from zchunkstore.core.errors import ZChunkStoreError
from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.keyspace.keys import KeySpace
from zchunkstore.sources.backend import NETWORK
from zchunkstore.sources.stored import ChunkFile, InMemory, Referenced, Stored
from zchunkstore.sources.threads import run_all, submit

_NOT_WORTH_A_THREAD = 256 * 2**10

_Answering = Callable[[list[Any]], Sequence[Any]]


class Batcher:
    def __init__(self) -> None:
        self._waiting: dict[Hashable, list[tuple[Any, asyncio.Future[Any]]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Batcher, ()

    async def find(self, keys: KeySpace, key: str) -> Stored | None:
        if keys.hierarchy.uri.startswith("file:"):
            return keys.find(key)
        # Keys that are asked for together are found together, so their reads start together.
        found: Stored | Exception | None = await self._together(None, partial(_find_all, keys), key)
        if isinstance(found, Exception):
            raise found
        return found

    async def read(self, stored: Stored, wanted: Range) -> Buffer:
        offset, size = wanted
        if isinstance(stored, InMemory) or not size:
            return stored.read([wanted])[0] if size else b""
        in_stream = isinstance(stored, Referenced) and stored.source.stream
        if not (stored.medium.remote or in_stream) and size <= _NOT_WORTH_A_THREAD:
            return stored.read([wanted])[0]
        if not isinstance(stored, Referenced):
            return (await asyncio.wrap_future(submit(stored.read, [wanted])))[0]
        in_source = stored.offset + offset, size
        data: Buffer = await self._together(stored.source, partial(_read_all, stored), in_source)
        return data

    def _together(self, group: Hashable, answer: _Answering, item: Any) -> "asyncio.Future[Any]":
        """A thread answers all the items that a group gets in one turn of the event loop."""
        loop = asyncio.get_running_loop()
        waiting = self._waiting.setdefault((loop, group), [])
        if not waiting:
            loop.call_soon(self._flush, (loop, group), answer)
        waiting.append((item, loop.create_future()))
        return waiting[-1][1]

    def _flush(self, group: Hashable, answer: _Answering) -> None:
        items, futures = zip(*self._waiting.pop(group), strict=True)

        def deliver(done: "asyncio.Future[Sequence[Any]]") -> None:
            error = done.exception()
            for position, future in enumerate(futures):
                if future.done():
                    continue
                if error:
                    future.set_exception(error)
                else:
                    future.set_result(done.result()[position])

        asyncio.wrap_future(submit(answer, list(items))).add_done_callback(deliver)


def _find_all(keys: KeySpace, wanted: list[str]) -> list[Stored | Exception | None]:
    def find(key: str) -> Stored | Exception | None:
        try:
            return keys.find(key)
        except ZChunkStoreError as error:
            return error

    return run_all(find, wanted, NETWORK.in_flight)


def _read_all(file: Referenced, ranges: list[Range]) -> list[Buffer]:
    """Ranges of the source that `file` lies in."""
    if not isinstance(file, ChunkFile):
        file = Referenced(file.fetcher, file.source, 0, max(map(sum, ranges)))
    return file.read_merged(ranges)
