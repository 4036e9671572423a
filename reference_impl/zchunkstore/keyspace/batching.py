"""zarr asks for chunks one by one, but many at a time. Neighbours among them share a request."""

import asyncio
from collections import defaultdict
from typing import Any

from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.keyspace.keys import KeySpace
from zchunkstore.sources.stored import ChunkFile, InMemory, Referenced, Stored
from zchunkstore.sources.threads import submit

_NOT_WORTH_A_THREAD = 256 * 2**10

_Waiting = list[tuple[Referenced, Range, "asyncio.Future[Buffer]"]]


class Batcher:
    def __init__(self) -> None:
        self._waiting: dict[tuple[asyncio.AbstractEventLoop, Any], _Waiting] = defaultdict(list)

    def __reduce__(self) -> tuple[Any, ...]:
        return Batcher, ()

    async def find(self, keys: KeySpace, key: str) -> Stored | None:
        if keys.hierarchy.uri.startswith("file:"):
            return keys.find(key)
        return await asyncio.wrap_future(submit(keys.find, key))

    async def read(self, stored: Stored, wanted: Range) -> Buffer:
        if isinstance(stored, InMemory) or not wanted[1]:
            return stored.read([wanted])[0] if wanted[1] else b""
        if not isinstance(stored, Referenced):
            return (await asyncio.wrap_future(submit(stored.read, [wanted])))[0]
        if not (stored.medium.remote or stored.source.stream) and wanted[1] <= _NOT_WORTH_A_THREAD:
            return stored.read([wanted])[0]
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Buffer] = loop.create_future()
        waiting = self._waiting[loop, stored.source]
        if not waiting:
            loop.call_soon(self._flush, loop, stored.source)
        waiting.append((stored, wanted, future))
        return await future

    def _flush(self, loop: asyncio.AbstractEventLoop, source: Any) -> None:
        waiting = self._waiting.pop((loop, source))
        ranges = [(stored.offset + offset, size) for stored, (offset, size), _ in waiting]
        file = waiting[0][0]
        if not isinstance(file, ChunkFile):
            file = Referenced(file.fetcher, source, 0, max(map(sum, ranges)))

        def deliver(done: "asyncio.Future[list[Buffer]]") -> None:
            for position, (*_, future) in enumerate(waiting):
                if not future.done():
                    if error := done.exception():
                        future.set_exception(error)
                    else:
                        future.set_result(done.result()[position])

        asyncio.wrap_future(submit(file.read_merged, ranges), loop=loop).add_done_callback(deliver)
