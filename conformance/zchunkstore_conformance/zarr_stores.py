"""For adapters of zarr-python stores: the protocol's operations on keys."""

from collections.abc import Callable

from zarr.abc.store import (
    ByteRequest,
    OffsetByteRequest,
    RangeByteRequest,
    Store,
    SuffixByteRequest,
)
from zarr.core.buffer import Buffer, default_buffer_prototype
from zarr.core.sync import collect_aiterator, sync

from zchunkstore_conformance.adapting import Operation, encode_bytes
from zchunkstore_conformance.resources import Json


def key_operations(open_store: Callable[[Json], Store]) -> dict[str, Operation]:
    """`open_store` gives the store for a request."""
    prototype = default_buffer_prototype()

    def get(request: Json) -> Json:
        found = sync(open_store(request).get(request["key"], prototype, _byte_range(request)))
        return {"bytes": _encoded(found)}

    def get_many(request: Json) -> Json:
        wanted = [(item["key"], _byte_range(item)) for item in request["items"]]
        found = sync(open_store(request).get_partial_values(prototype, wanted))
        return {"bytes": [_encoded(one) for one in found]}

    def size(request: Json) -> Json:
        store, key = open_store(request), request["key"]
        return {"size": sync(store.getsize(key)) if sync(store.exists(key)) else None}

    def list_keys(request: Json) -> Json:
        return {"keys": collect_aiterator(open_store(request).list_prefix(request["prefix"]))}

    def list_dir(request: Json) -> Json:
        return {"names": collect_aiterator(open_store(request).list_dir(request["prefix"]))}

    return {"get": get, "get_many": get_many, "size": size, "list": list_keys, "list_dir": list_dir}


def _byte_range(holder: Json) -> ByteRequest | None:
    if (wanted := holder.get("range")) is None:
        return None
    if "suffix" in wanted:
        return SuffixByteRequest(wanted["suffix"])
    if "offset" in wanted:
        return OffsetByteRequest(wanted["offset"])
    return RangeByteRequest(wanted["start"], wanted["end"])


def _encoded(found: Buffer | None) -> str | None:
    return None if found is None else encode_bytes(found.to_bytes())
