"""fsspec's ReferenceFileSystem, which reads kerchunk's references, under zarr's FsspecStore."""

import json
from typing import Any
from urllib.parse import urlsplit

from fsspec.implementations.reference import ReferenceFileSystem
from zarr.storage import FsspecStore

from conformance.adapters.libraries import GROUP, serve_library, store_operations
from conformance.adapters.translation import (
    PROFILES,
    RULES,
    Reference,
    arrays_of,
    groups_above,
    join,
    unquoted,
)
from zchunkstore_conformance.resources import Json


def open_store(request: Json) -> FsspecStore:
    arrays = arrays_of(request)
    references: dict[str, Any] = {
        join(path, "zarr.json"): json.dumps(GROUP) for path in groups_above(arrays)
    }
    protocol = "file"
    for path, array in arrays.items():
        references[join(path, "zarr.json")] = json.dumps(array.metadata)
        for key, chunk in array.chunks.items():
            entry: Any = chunk
            if isinstance(chunk, Reference):
                entry = [unquoted(chunk.url), chunk.offset, chunk.size]
                protocol = urlsplit(chunk.url).scheme
            references[array.store_key(path, key)] = entry
    files = ReferenceFileSystem(
        references,
        asynchronous=True,
        remote_protocol=protocol,
        remote_options={"asynchronous": True} if protocol == "http" else {},
        skip_instance_cache=True,
    )
    return FsspecStore(files, read_only=True, path="")


if __name__ == "__main__":
    serve_library(
        "fsspec references", ["fsspec", "zarr"], store_operations(open_store),
        profiles=PROFILES, rules=RULES,
    )  # fmt: skip
