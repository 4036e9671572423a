"""Writing the prototype's form: Zarr v2 with unversioned manifests."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from zchunkstore.core.documents import Json, dump_json
from zchunkstore.core.errors import UnsupportedFeatureError, located
from zchunkstore.core.keys import join_path, node_path
from zchunkstore.core.manifest import Manifest
from zchunkstore.core.uris import child
from zchunkstore.dataset.attributes import plain
from zchunkstore.dataset.datatypes import is_machine_learning, is_variable_length, scalar_json
from zchunkstore.dataset.dialects import MANIFEST
from zchunkstore.dataset.metadata import GUARD, ArrayMetadata, named
from zchunkstore.dataset.metadata_v2 import ELEMENT_FILTERS
from zchunkstore.dataset.serialising import chunk_keys
from zchunkstore.dataset.targets import drafted_folder, require_outside, require_replaceable
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.sources.fetcher import Access, Fetcher
from zchunkstore.sources.local import local_path
from zchunkstore.sources.locations import Location, relative, to_uri

_SHUFFLES = {"noshuffle": 0, "shuffle": 1, "bitshuffle": 2}


def write_prototype(
    dataset: VirtualDataset,
    target: Location,
    *,
    overwrite: bool = False,
    access: Access | None = None,
) -> None:
    """Store `dataset` in the prototype's form, which plain zarr reads as fill values."""
    uri = to_uri(target, folder=True)
    if not uri.startswith("file:"):
        raise UnsupportedFeatureError("the prototype's form is written to local folders only")
    fetcher = Fetcher(uri, access)
    exists = _check_target(fetcher, uri, overwrite)
    require_outside(uri, (s.uri for a in dataset.arrays.values() for s in a.manifest.sources()))
    documents = _documents(dataset, uri)
    documents[".zmetadata"] = {"zarr_consolidated_format": 1, "metadata": dict(documents)}
    with drafted_folder(local_path(uri), replacing=exists) as draft:
        folder = to_uri(draft)
        for key, document in documents.items():
            fetcher.put(child(folder, key), dump_json(document))


def _check_target(fetcher: Fetcher, uri: str, overwrite: bool) -> bool:
    if not fetcher.names(uri) and not fetcher.identify(uri):
        return False
    marks = {".zmetadata": MANIFEST, "zarr.json": GUARD}
    is_dataset = any(
        f'{mark}"'.encode() in (fetcher.get(child(uri, key)) or b"") for key, mark in marks.items()
    )
    require_replaceable(uri, "a zchunkstore dataset", is_that=is_dataset, overwrite=overwrite)
    return True


def _documents(dataset: VirtualDataset, uri: str) -> Json:
    documents: Json = {}
    for path, attributes in dataset.groups.items():
        documents[join_path(node_path(path), ".zgroup")] = {"zarr_format": 2}
        documents[join_path(path, ".zattrs")] = plain(attributes)
    for path, array in dataset.arrays.items():
        key, metadata = join_path(node_path(path), MANIFEST), array.metadata
        attributes = dict(plain(metadata.attributes))
        if metadata.dimension_names is not None and all(metadata.dimension_names):
            attributes["_ARRAY_DIMENSIONS"] = list(metadata.dimension_names)
        with located(f"the array {path!r}"):
            documents[key] = _manifest(array.manifest, path, child(uri, key))
            complete = len(array.manifest.chunks.load()) == np.prod(metadata.grid)
            documents[join_path(path, ".zarray")] = v2_array(metadata, complete)
        documents[join_path(path, ".zattrs")] = attributes
    return documents


def _cannot_hold(what: str) -> UnsupportedFeatureError:
    return UnsupportedFeatureError(
        f"the prototype's form cannot hold {what}. Exclude the array, or write the default form",
        "DIA-016",
    )


def _manifest(manifest: Manifest, path: str, base: str) -> Json:
    table = manifest.chunks.load()
    sources = {table.sources[at] for at in table.used_sources()}
    _, _, offset, size, stride, count = table.columns
    faults = {
        "parts that are stored differently": bool(manifest.parts),
        "inline chunks": any(source.data is not None for source in sources),
        "chunks inside a compressed file": any(source.stream for source in sources),
        "chunks in several files": len({source.uri for source in sources}) > 1 or (size < 0).any(),
        "interleaved chunks": ((count > 1) & (stride != size)).any(),
    }
    for what, found in faults.items():
        if found:
            raise _cannot_hold(what)
    keys = chunk_keys(table, path and f"{path}/")
    rows = zip(keys, offset.tolist(), (size * count).tolist(), strict=True)
    document: Json = {key: {"offset": start, "size": length} for key, start, length in rows}
    for source in sources:
        document["source"] = {
            "uri": source.uri and relative(base, source.uri),
            "array_name": f"/{path}",
        }
    return document


def v2_array(array: ArrayMetadata, complete: bool) -> Json:
    """The `.zarray` of an array, which is `complete` if no chunk is absent."""
    if is_variable_length(array.dtype) or is_machine_learning(array.dtype):
        raise _cannot_hold(f"the type {array.dtype}")
    codecs, order = [named(codec) for codec in array.codecs], "C"
    reverse = {"order": list(range(len(array.shape)))[::-1]}
    if codecs[0] == {"name": "transpose", "configuration": reverse}:
        codecs, order = codecs[1:], "F"
    big = any(codec["configuration"].get("endian") == "big" for codec in codecs)
    stored = array.dtype.newbyteorder(">" if big else "<")
    steps = _steps([codec for codec in codecs if codec["name"] != "bytes"])
    compressed = bool(steps) and steps[-1]["id"] not in (*ELEMENT_FILTERS, "shuffle")
    return {
        "zarr_format": 2,
        "shape": list(map(int, array.shape)),
        "chunks": list(map(int, array.chunk_shape)),
        "dtype": stored.descr if stored.names else stored.str,
        "order": order,
        "fill_value": _fill(array, stored, complete),
        "compressor": steps.pop() if compressed else None,
        "filters": steps or None,
        "dimension_separator": ".",
    }


def _fill(array: ArrayMetadata, stored: Any, complete: bool) -> Any:
    """xarray masks a v2 fill value, so none is given where it would only hide real values."""
    fill = np.asarray(array.fill_value, array.dtype)
    masked = array.attributes.get("_FillValue")
    if masked is not None and array.dtype.kind in "iuf" and np.size(masked) == 1:
        if not complete and not np.array_equal(np.ravel(masked)[0], fill, equal_nan=True):
            raise _cannot_hold("a _FillValue that is not the fill value of its absent chunks")
        return scalar_json(np.ravel(masked)[0], array.dtype)
    if masked is None and (complete or not any(fill.tobytes())):
        return None
    if array.dtype.names:
        return base64.b64encode(fill.astype(stored).tobytes()).decode()
    return scalar_json(array.fill_value, array.dtype)


def _steps(codecs: Sequence[Json]) -> list[Json]:
    steps = []
    for codec in codecs:
        name, settings = codec["name"], dict(codec["configuration"])
        if name == "blosc":
            settings.pop("typesize", None)
            settings["shuffle"] = _SHUFFLES[settings.get("shuffle", "noshuffle")]
        elif name not in ("gzip", "zstd", "crc32c") and not name.startswith("numcodecs."):
            raise _cannot_hold(f"the codec {name!r}")
        steps.append({"id": name.removeprefix("numcodecs."), **settings})
    return steps
