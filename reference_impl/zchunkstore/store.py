"""FileChunkStore: a dataset of manifests as a read-only zarr store."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from typing import IO, Any

from zarr.abc.store import ByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.core.buffer import Buffer, BufferPrototype, default_buffer_prototype

from zchunkstore.core.errors import ReadOnlyError
from zchunkstore.core.ranges import clamp
from zchunkstore.dataset.hierarchy import Hierarchy
from zchunkstore.keyspace.batching import Batcher
from zchunkstore.keyspace.keys import KeySpace
from zchunkstore.keyspace.zarr_codecs import name_for_zarr
from zchunkstore.sources.fetcher import Access
from zchunkstore.sources.locations import Location


class FileChunkStore(Store):
    """Takes the options of `zchunkstore.open`."""

    supports_writes = False
    supports_deletes = False
    supports_listing = True

    def __init__(
        self,
        location: Location,
        *,
        storage_options: Mapping[str, Any] | None = None,
        allow: Sequence[str] | None = None,
        strict: bool = False,
        source: Location | IO[bytes] | None = None,
        mirrors: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(read_only=True)
        hierarchy = Hierarchy(
            location, Access(storage_options, allow, source, mirrors), strict=strict
        )
        self.keys = KeySpace(hierarchy, name_for_zarr)
        self._batcher = Batcher()

    async def get(
        self,
        key: str,
        prototype: BufferPrototype | None = None,
        byte_range: ByteRequest | None = None,
    ) -> Buffer | None:
        """The value of `key`, or None if it is absent. One that cannot be read is an error."""
        stored = await self._batcher.find(self.keys, key)
        if stored is None:
            return None
        if byte_range is None:
            wanted = clamp(stored.size)
        elif isinstance(byte_range, SuffixByteRequest):
            wanted = clamp(stored.size, suffix=byte_range.suffix)
        elif isinstance(byte_range, RangeByteRequest):
            wanted = clamp(stored.size, byte_range.start, byte_range.end)
        else:
            wanted = clamp(stored.size, byte_range.offset)
        data = await self._batcher.read(stored, wanted)
        return (prototype or default_buffer_prototype()).buffer.from_bytes(data)

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return await asyncio.gather(
            *(self.get(key, prototype, wanted) for key, wanted in key_ranges)
        )

    async def exists(self, key: str) -> bool:
        return await self._batcher.find(self.keys, key) is not None

    async def getsize(self, key: str) -> int:
        stored = await self._batcher.find(self.keys, key)
        if stored is None:
            raise FileNotFoundError(key)  # zarr's contract for a key that is absent
        return stored.size

    async def list(self) -> AsyncIterator[str]:
        async for key in self.list_prefix(""):
            yield key

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for key in await asyncio.to_thread(self.keys.with_prefix, prefix):
            yield key

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        for name in await asyncio.to_thread(self.keys.in_folder, prefix):
            yield name

    async def set(self, key: str, value: Buffer) -> None:
        raise ReadOnlyError("a FileChunkStore is read-only")

    async def delete(self, key: str) -> None:
        raise ReadOnlyError("a FileChunkStore is read-only")

    def with_read_only(self, read_only: bool = False) -> "FileChunkStore":
        if not read_only:
            raise ReadOnlyError("a FileChunkStore is read-only. Open it with mode='r'")
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FileChunkStore) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self.keys.hierarchy.uri)

    def _identity(self) -> tuple[Any, ...]:
        hierarchy = self.keys.hierarchy
        return hierarchy.uri, hierarchy.fetcher.access, hierarchy.strict

    def __repr__(self) -> str:
        return f"FileChunkStore({self.keys.hierarchy.name('')!r})"
