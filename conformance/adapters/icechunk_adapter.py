"""Icechunk's virtual chunks, in a repository in memory."""

import json
from typing import Any
from urllib.parse import unquote, urlsplit

import icechunk
from zarr.core.buffer import default_buffer_prototype
from zarr.core.sync import sync

from conformance.adapters.libraries import GROUP, serve_library, store_operations
from conformance.adapters.translation import (
    PROFILES,
    RULES,
    Array,
    Reference,
    arrays_of,
    groups_above,
    join,
)
from zchunkstore_conformance.adapting import Unsupported
from zchunkstore_conformance.resources import Json


def _repository(arrays: dict[str, Array]) -> icechunk.Repository:
    chunks = (chunk for array in arrays.values() for chunk in array.chunks.values())
    folders = {c.url.rpartition("/")[0] + "/" for c in chunks if isinstance(c, Reference)}
    settings, access = icechunk.RepositoryConfig.default(), dict[str, Any]()
    for folder in folders:
        if folder.startswith("file:"):
            storage: Any = icechunk.local_filesystem_store(unquote(urlsplit(folder).path))
            access[folder] = icechunk.credentials.LocalFileSystemAccess
        else:
            storage = icechunk.http_store({"allow_http": "true"})
            access[folder] = icechunk.credentials.HttpAccess
        settings.set_virtual_chunk_container(icechunk.VirtualChunkContainer(folder, storage))
    return icechunk.Repository.create(icechunk.in_memory_storage(), settings, access)


def open_store(request: Json) -> icechunk.IcechunkStore:
    arrays = arrays_of(request)
    if any(array.store_key("", "0.0") != "c/0/0" for array in arrays.values()):
        raise Unsupported("Icechunk has one chunk key encoding")
    store = _repository(arrays).writable_session("main").store

    def put(key: str, data: bytes) -> None:
        sync(store.set(key, default_buffer_prototype().buffer.from_bytes(data)))

    for path in groups_above(arrays):
        put(join(path, "zarr.json"), json.dumps(GROUP).encode())
    for path, array in arrays.items():
        put(join(path, "zarr.json"), json.dumps(array.metadata).encode())
        for name, chunk in array.chunks.items():
            key = array.store_key(path, name)
            if isinstance(chunk, bytes):
                put(key, chunk)
            else:
                store.set_virtual_ref(key, chunk.url, offset=chunk.offset, length=chunk.size)
    return store


if __name__ == "__main__":
    serve_library(
        "Icechunk", ["icechunk", "zarr"], store_operations(open_store),
        profiles=PROFILES, rules=RULES,
    )  # fmt: skip
