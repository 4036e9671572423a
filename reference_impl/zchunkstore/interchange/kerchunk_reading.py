"""kerchunk's references: JSON of versions 0 and 1, and Parquet."""

import base64
import json
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from zchunkstore.core.documents import Json, parse_json
from zchunkstore.core.errors import (
    InvalidChunkKeyError,
    LimitExceededError,
    UnsupportedFeatureError,
    located,
    needs_extra,
)
from zchunkstore.core.grid import chunk_number
from zchunkstore.core.keys import KeyLayout, join_path, node_path
from zchunkstore.core.uris import child
from zchunkstore.dataset.datatypes import STRING, encode_values
from zchunkstore.dataset.metadata import ArrayMetadata, parse_v3
from zchunkstore.dataset.metadata_v2 import parse_v2_array
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.formats.building import codec
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.interchange.errors import InvalidReferencesError
from zchunkstore.interchange.importing import Reference, imported_array
from zchunkstore.interchange.locations import Importer
from zchunkstore.interchange.templates import Templates

MAX_GENERATED = 2_000_000
_DOCUMENTS = (".zarray", ".zgroup", ".zattrs", "zarr.json", ".zmetadata")

Chunks = Callable[[str, ArrayMetadata], Iterable[tuple[int, Reference]]]


def read_json(document: Json, importer: Importer, options: ScanOptions) -> VirtualDataset:
    documents: Json = {}
    references: dict[str, Reference] = {}
    for key, value in _entries(document):
        if key.rpartition("/")[2] in _DOCUMENTS:
            with located(key):
                documents[key] = _document(value, importer)
        else:
            references[key] = _reference(key, value)
    documents = documents.pop(".zmetadata", {}).get("metadata", {}) | documents
    by_array: dict[str, dict[str, Reference]] = {path: {} for path in _array_paths(documents)}
    for key, reference in references.items():
        path = key.rpartition("/")[0]
        while path and path not in by_array:
            path = path.rpartition("/")[0]
        if path not in by_array:
            raise InvalidReferencesError(f"the key {key!r} belongs to no array")
        by_array[path][key[len(path) :].lstrip("/")] = reference
    return _dataset(documents, lambda path, a: _numbered(by_array[path], a), importer, options)


def _entries(document: Json) -> Iterator[tuple[str, Any]]:
    if "version" not in document:
        yield from document.items()
        return
    if document["version"] != 1:
        raise UnsupportedFeatureError(f"kerchunk's version {document['version']!r} is not known")
    templates = Templates(document.get("templates", {}))
    urls: dict[str, str] = {}
    for key, value in document.get("refs", {}).items():
        if isinstance(value, list) and value and isinstance(value[0], str) and "{{" in value[0]:
            if value[0] not in urls:
                urls[value[0]] = templates.render(value[0], {})
            value = [urls[value[0]], *value[1:]]
        yield key, value
    generators = [(entry, _dimensions(entry)) for entry in document.get("gen", [])]
    if sum(math.prod(map(len, found.values())) for _, found in generators) > MAX_GENERATED:
        raise LimitExceededError(f"`gen` may make {MAX_GENERATED} references at most")
    for entry, dimensions in generators:
        numbers = [str(entry[name]) for name in ("offset", "length") if name in entry]
        for values in product(*dimensions.values()) if all(dimensions.values()) else ():
            given = dict(zip(dimensions, values, strict=True))
            key, url = (templates.render(entry[name], given) for name in ("key", "url"))
            yield key, [url, *(int(templates.render(text, given)) for text in numbers)]


def _dimensions(entry: Json) -> dict[str, Any]:
    return {
        name: values
        if isinstance(values, list)
        else range(values.get("start", 0), values["stop"], values.get("step", 1))
        for name, values in entry["dimensions"].items()
    }


def _reference(key: str, value: Any) -> Reference:
    match value:
        case str() if value.startswith("base64:"):
            return base64.b64decode(value[7:], validate=True)
        case str():
            return value.encode()
        case [str(url)]:
            return (url,)
        case [str(url), int(offset), int(size)]:
            return url, offset, size
    raise InvalidReferencesError(f"{key!r} is neither text, [url] nor [url, offset, size]")


def _document(value: Any, importer: Importer) -> Json:
    if isinstance(value, dict):
        return value
    reference = _reference("it", value)
    if isinstance(reference, bytes):
        return parse_json(reference)
    source = importer.source(reference[0], whole=len(reference) == 1)
    offset, size = reference[1:] or (0, source.size or 0)
    return parse_json(bytes(importer.fetcher.read(source, [(offset, size)])[0]))


def _array_paths(documents: Json) -> list[str]:
    return [
        key.rpartition("/")[0]
        for key, document in documents.items()
        if key.endswith(".zarray") or (key.endswith("zarr.json") and "shape" in document)
    ]


def _numbered(
    chunks: dict[str, Reference], array: ArrayMetadata
) -> Iterator[tuple[int, Reference]]:
    grid = array.grid
    layouts = [array.layout] if array.layout else [KeyLayout("."), KeyLayout("/")]
    for key, reference in chunks.items() if 0 not in grid else ():
        found = next((c for one in layouts if (c := one.coordinates(key, grid)) is not None), None)
        if found is None:
            raise InvalidChunkKeyError(f"{key!r} names no chunk of the grid {grid}")
        yield chunk_number(found, grid), reference


def read_parquet(listing: Json, importer: Importer, options: ScanOptions) -> VirtualDataset:
    with needs_extra("kerchunk"):
        import pyarrow as pa
        import pyarrow.parquet as pq
    fetcher, each = importer.fetcher, listing["record_size"]

    def chunks(path: str, array: ArrayMetadata) -> Iterator[tuple[int, Reference]]:
        total = math.prod(array.grid)
        if total > 100_000 * each:
            raise LimitExceededError("an array may have 100,000 files of references at most")
        for record, first in enumerate(range(0, total, each)):
            # kerchunk writes no file for a stretch of absent chunks.
            if data := fetcher.get(child(fetcher.origin, join_path(path, f"refs.{record}.parq"))):
                table = pq.ParquetFile(pa.BufferReader(data)).read().slice(0, total - first)
                yield from _rows(table.to_pydict(), first)

    documents = {key: _document(value, importer) for key, value in listing["metadata"].items()}
    return _dataset(documents, chunks, importer, options)


def _rows(columns: Json, first: int) -> Iterator[tuple[int, Reference]]:
    nothing = [None] * len(columns["offset"])
    rows = zip(*(columns.get(n, nothing) for n in ("path", "offset", "size", "raw")), strict=True)
    for number, (url, offset, size, raw) in enumerate(rows, first):
        if isinstance(raw, bytes | str):
            yield number, raw if isinstance(raw, bytes) else raw.encode()
        elif isinstance(url, str):
            yield number, (url, offset, size) if offset or size else (url,)


def _dataset(
    documents: Json, chunks: Chunks, importer: Importer, options: ScanOptions
) -> VirtualDataset:
    dataset, arrays = VirtualDataset(), set(_array_paths(documents))
    if not documents:
        raise InvalidReferencesError("it describes no Zarr group or array")
    for path in dict.fromkeys(key.rpartition("/")[0] for key in documents):
        if node_path(path) and options.excludes(path):
            continue
        with located(path or "/"):
            attributes = documents.get(join_path(path, ".zattrs")) or {}
            if (v3 := documents.get(join_path(path, "zarr.json"))) is not None:
                node = parse_v3(v3)
                if not isinstance(node, ArrayMetadata):
                    dataset.add_group(path, node.attributes)
                    continue
                array = imported_array(node, chunks(path, node), importer)
            elif path in arrays:
                node, recode = _v2_array(documents[join_path(path, ".zarray")], attributes)
                found = ((number, recode(chunk)) for number, chunk in chunks(path, node))
                array = imported_array(node, found, importer)
            else:
                dataset.add_group(path, attributes)
                continue
            dataset.add_array(path or "data", array)
    return dataset


def _v2_array(
    document: Json, attributes: Json
) -> tuple[ArrayMetadata, Callable[[Reference], Reference]]:
    """Two codecs of kerchunk's own making have equals here: strings as JSON, and GRIB."""
    steps = [*(document.get("filters") or []), *filter(None, [document.get("compressor")])]
    plain = document | {"compressor": None, "filters": None}
    if [step["id"] for step in steps] == ["json2"]:
        strings = plain | {"dtype": "|O", "filters": [{"id": "vlen-utf8"}]}
        return parse_v2_array(strings, attributes), _strings
    if [step["id"] for step in steps] == ["grib"]:
        name = steps[0]["var"]
        key = f"{name}s" if name in ("latitude", "longitude") else "values"
        array = parse_v2_array(plain, attributes)
        return replace(array, codecs=[codec("zchunkstore.grib", key=key)]), lambda same: same
    return parse_v2_array(document, attributes), lambda same: same


def _strings(reference: Reference) -> bytes:
    if not isinstance(reference, bytes):
        raise UnsupportedFeatureError("objects stored as JSON are read only where they are inline")
    items = np.array(json.loads(reference)[:-2], object).ravel().tolist()
    if not all(item is None or isinstance(item, str) for item in items):
        raise UnsupportedFeatureError("of objects stored as JSON, only strings are read")
    return encode_values(np.array([item or "" for item in items], STRING))
