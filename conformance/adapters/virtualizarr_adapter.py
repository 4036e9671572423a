"""VirtualiZarr's ManifestStore."""

from typing import Any
from urllib.parse import urlsplit

from obspec_utils.registry import ObjectStoreRegistry
from obstore.store import HTTPStore, LocalStore
from virtualizarr.manifests import ChunkManifest, ManifestArray, ManifestGroup, ManifestStore
from zarr.core.metadata.v3 import ArrayV3Metadata

from conformance.adapters.libraries import serve_library, store_operations
from conformance.adapters.translation import PROFILES, RULES, Array, Reference, arrays_of
from zchunkstore_conformance.adapting import Unsupported
from zchunkstore_conformance.resources import Json


def _entry(chunk: Reference | bytes) -> Json:
    if isinstance(chunk, bytes):
        return {"path": "", "offset": 0, "length": len(chunk), "data": chunk}
    return {"path": chunk.url, "offset": chunk.offset, "length": chunk.size}


def _array(array: Array) -> ManifestArray:
    steps = array.metadata["chunk_grid"]["configuration"]["chunk_shape"]
    grid = [-(-length // step) for length, step in zip(array.metadata["shape"], steps, strict=True)]
    entries = {key: _entry(chunk) for key, chunk in array.chunks.items()}
    metadata = ArrayV3Metadata.from_dict(array.metadata)
    return ManifestArray(metadata, ChunkManifest(entries, shape=tuple(grid)))


def _group(arrays: dict[str, Array]) -> ManifestGroup:
    below: dict[str, dict[str, Array]] = {}
    for path, array in arrays.items():
        if "/" in path:
            name, _, rest = path.partition("/")
            below.setdefault(name, {})[rest] = array
    return ManifestGroup(
        {path: _array(array) for path, array in arrays.items() if "/" not in path},
        {name: _group(members) for name, members in below.items()},
    )


def open_store(request: Json) -> ManifestStore:
    arrays = arrays_of(request)
    if "" in arrays:
        raise Unsupported("the root of a ManifestStore is a group")
    stores: dict[str, Any] = {"file://": LocalStore()}
    for chunk in (chunk for array in arrays.values() for chunk in array.chunks.values()):
        if isinstance(chunk, Reference) and chunk.url.startswith("http:"):
            origin = f"http://{urlsplit(chunk.url).netloc}"
            stores[origin] = HTTPStore(origin, client_options={"allow_http": True})
    return ManifestStore(_group(arrays), registry=ObjectStoreRegistry(stores))


if __name__ == "__main__":
    serve_library(
        "VirtualiZarr", ["virtualizarr", "obstore", "zarr"], store_operations(open_store),
        profiles=PROFILES, rules=RULES,
    )  # fmt: skip
