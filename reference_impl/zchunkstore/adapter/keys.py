"""Operations on the keys of the store."""

import asyncio
from collections.abc import AsyncIterator

from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, SuffixByteRequest
from zarr.core.buffer import default_buffer_prototype

from zchunkstore.adapter.options import opened
from zchunkstore.core.documents import Json
from zchunkstore.store import FileChunkStore
from zchunkstore_conformance.adapting import encode_bytes

PROFILES = ("ranges",)


def _byte_range(wanted: Json | None) -> ByteRequest | None:
    if wanted is None:
        return None
    if "suffix" in wanted:
        return SuffixByteRequest(wanted["suffix"])
    if "offset" in wanted:
        return OffsetByteRequest(wanted["offset"])
    return RangeByteRequest(wanted["start"], wanted["end"])


def get(request: Json) -> Json:
    store = opened(FileChunkStore, request)
    found = asyncio.run(store.get(request["key"], None, _byte_range(request.get("range"))))
    return {"bytes": None if found is None else encode_bytes(found.to_bytes())}


def get_many(request: Json) -> Json:
    store = opened(FileChunkStore, request)
    wanted = [(item["key"], _byte_range(item.get("range"))) for item in request["items"]]
    found = asyncio.run(store.get_partial_values(default_buffer_prototype(), wanted))
    return {"bytes": [None if one is None else encode_bytes(one.to_bytes()) for one in found]}


def size(request: Json) -> Json:
    store = opened(FileChunkStore, request)
    if not asyncio.run(store.exists(request["key"])):
        return {"size": None}
    return {"size": asyncio.run(store.getsize(request["key"]))}


async def _collected(names: AsyncIterator[str]) -> list[str]:
    return [name async for name in names]


def list_keys(request: Json) -> Json:
    keys = opened(FileChunkStore, request).list_prefix(request["prefix"])
    return {"keys": asyncio.run(_collected(keys))}


def list_dir(request: Json) -> Json:
    names = opened(FileChunkStore, request).list_dir(request["prefix"])
    return {"names": asyncio.run(_collected(names))}


OPERATIONS = {
    "get": get,
    "get_many": get_many,
    "size": size,
    "list": list_keys,
    "list_dir": list_dir,
}
