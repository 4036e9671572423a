"""kerchunk's references: JSON of versions 0 and 1, and Parquet."""

import base64
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import islice, product
from operator import itemgetter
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
from zchunkstore.core.keys import FLAT, INDEX, NESTED, KeyLayout, Shape, join_path, node_path
from zchunkstore.core.ranges import Integers
from zchunkstore.core.uris import child
from zchunkstore.dataset.datatypes import STRING, encode_values
from zchunkstore.dataset.dialects import array_above, array_paths
from zchunkstore.dataset.metadata import ArrayMetadata, parse_v3
from zchunkstore.dataset.metadata_v2 import parse_v2_array
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.formats.building import codec
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.interchange.errors import InvalidReferencesError
from zchunkstore.interchange.importing import imported_array
from zchunkstore.interchange.locations import Importer
from zchunkstore.interchange.references import References
from zchunkstore.interchange.templates import Templates

MAX_GENERATED = 2_000_000
_SPACES = str.maketrans("c./", "   ")
_DOCUMENTS = (".zarray", ".zgroup", ".zattrs", "zarr.json", ".zmetadata")

Chunks = Callable[[str, ArrayMetadata], References]
Reference = tuple[str | bytes, int, int, bool]
"""A row of `References`, less its number."""


def read_json(document: Json, importer: Importer, options: ScanOptions) -> VirtualDataset:
    folders: dict[str, Json] = defaultdict(dict)
    for key, value in _entries(document).items():
        folder, _, name = key.rpartition("/")
        folders[folder][name] = value
    documents: Json = {}
    for folder, found in folders.items():
        for name in filter(found.__contains__, _DOCUMENTS):
            with located(key := join_path(folder, name)):
                documents[key] = _document(found.pop(name), importer)
    documents = documents.pop(".zmetadata", {}).get("metadata", {}) | documents
    by_array: dict[str, Json] = {path: {} for path in array_paths(documents)}
    for folder, found in folders.items():
        for name in islice(found, 1):
            key = join_path(folder, name)
            if (path := array_above(key, by_array)) is None:
                raise InvalidReferencesError(f"the key {key!r} belongs to no array")
            below = folder[len(path) :].lstrip("/")
            by_array[path] |= {f"{below}/{n}": found[n] for n in found} if below else found
    return _dataset(documents, lambda path, a: _listed(by_array[path], a), importer, options)


def _entries(document: Json) -> Json:
    if "version" not in document:
        return document
    if document["version"] != 1:
        raise UnsupportedFeatureError(f"kerchunk's version {document['version']!r} is not known")
    templates, entries = Templates(document.get("templates", {})), dict(document.get("refs", {}))
    render = cache(lambda url: templates.render(url, {}))
    for key, value in entries.items():
        if type(value) is list and value and isinstance(value[0], str) and "{{" in value[0]:
            entries[key] = [render(value[0]), *value[1:]]
    generators = [(entry, _dimensions(entry)) for entry in document.get("gen", [])]
    if sum(math.prod(map(len, found.values())) for _, found in generators) > MAX_GENERATED:
        raise LimitExceededError(f"`gen` may make {MAX_GENERATED} references at most")
    for entry, dimensions in generators:
        numbers = [str(entry[name]) for name in ("offset", "length") if name in entry]
        for values in product(*dimensions.values()) if all(dimensions.values()) else ():
            given = dict(zip(dimensions, values, strict=True))
            key, url = (templates.render(entry[name], given) for name in ("key", "url"))
            entries[key] = [url, *(int(templates.render(text, given)) for text in numbers)]
    return entries


def _dimensions(entry: Json) -> dict[str, Any]:
    return {
        name: values
        if isinstance(values, list)
        else range(values.get("start", 0), values["stop"], values.get("step", 1))
        for name, values in entry["dimensions"].items()
    }


def _reference(key: str, value: Any) -> Reference:
    match value:
        case [url, offset, size] if isinstance(url, str) and type(offset) is type(size) is int:
            return url, offset, size, False
        case str() if value.startswith("base64:"):
            return base64.b64decode(value[7:], validate=True), 0, 0, True
        case str():
            return value.encode(), 0, 0, True
        case [str(url)]:
            return url, 0, 0, True
    raise InvalidReferencesError(f"{key!r} is neither text, [url] nor [url, offset, size]")


def _document(value: Any, importer: Importer) -> Json:
    if isinstance(value, dict):
        return value
    place, offset, size, whole = _reference("it", value)
    if isinstance(place, bytes):
        return parse_json(place)
    source = importer.source(place, whole=whole)
    wanted = (0, source.size or 0) if whole else (offset, size)
    return parse_json(bytes(importer.fetcher.read(source, [wanted])[0]))


def _listed(chunks: Json, array: ArrayMetadata) -> References:
    chunks = {} if 0 in array.grid else chunks
    rows = list(map(_reference, chunks, chunks.values()))
    places, offsets, sizes, whole = (list(map(itemgetter(at), rows)) for at in range(4))
    numbers = _numbers(list(chunks), array.grid, [array.layout] if array.layout else [FLAT, NESTED])
    starts, lengths = np.array([offsets, sizes], np.int64)
    return References(numbers, places, starts, lengths, np.array(whole, bool))


def _numbers(keys: list[str], grid: Shape, layouts: list[KeyLayout]) -> Integers:
    """All at once if they are spelled alike. Otherwise one by one, which finds the key at fault."""
    text = " ".join(keys) + " "
    for layout in layouts if grid else ():
        pattern = re.escape(layout.separator).join(["c"] * layout.prefixed + [INDEX] * len(grid))
        if re.fullmatch(f"(?:{pattern} )*+", text):
            found = np.fromstring(text.translate(_SPACES), np.int64, sep=" ")
            with suppress(ValueError):
                return np.asarray(np.ravel_multi_index(found.reshape(len(keys), -1).T, grid))
    numbers = []
    for key in keys:
        cell = next((c for one in layouts if (c := one.coordinates(key, grid)) is not None), None)
        if cell is None:
            raise InvalidChunkKeyError(f"{key!r} names no chunk of the grid {grid}")
        numbers.append(chunk_number(cell, grid))
    return np.array(numbers, np.int64)


def read_parquet(listing: Json, importer: Importer, options: ScanOptions) -> VirtualDataset:
    with needs_extra("kerchunk"):
        import pyarrow as pa
        import pyarrow.parquet as pq
    fetcher, each = importer.fetcher, listing["record_size"]

    def chunks(path: str, array: ArrayMetadata) -> References:
        total, records = math.prod(array.grid), []
        if total > 100_000 * each:
            raise LimitExceededError("an array may have 100,000 files of references at most")
        for record, first in enumerate(range(0, total, each)):
            # kerchunk writes no file for a stretch of absent chunks.
            if data := fetcher.get(child(fetcher.origin, join_path(path, f"refs.{record}.parq"))):
                table = pq.ParquetFile(pa.BufferReader(data)).read().slice(0, total - first)
                records.append(_record(table, first))
        if not records:
            return _listed({}, array)
        numbers, places, *others = map(np.concatenate, zip(*records, strict=True))
        return References(numbers, places.tolist(), *others)

    documents = {key: _document(value, importer) for key, value in listing["metadata"].items()}
    return _dataset(documents, chunks, importer, options)


def _record(table: Any, first: int) -> tuple[Any, ...]:
    """The columns of `References` for one Parquet file."""
    places, inline = np.full(len(table), None), np.zeros(len(table), bool)
    for name, kind in (("path", "string"), ("raw", "binary")):
        if name in table.column_names and table[name].null_count < len(table):
            given = table[name].is_valid().to_numpy()
            places[given] = table[name].cast(kind).to_numpy()[given]
            inline |= given & (name == "raw")
    rows = np.flatnonzero(places != None)  # noqa: E711 (for each item)
    offsets, sizes = (
        table[n].fill_null(0).cast("int64").to_numpy()[rows] for n in ("offset", "size")
    )
    return (
        first + rows,
        places[rows],
        offsets,
        sizes,
        inline[rows] | ((offsets == 0) & (sizes == 0)),
    )


def _dataset(
    documents: Json, chunks: Chunks, importer: Importer, options: ScanOptions
) -> VirtualDataset:
    dataset, arrays = VirtualDataset(), array_paths(documents)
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
                array = imported_array(node, recode(chunks(path, node)), importer)
            else:
                dataset.add_group(path, attributes)
                continue
            dataset.add_array(path or "data", array)
    return dataset


def _v2_array(
    document: Json, attributes: Json
) -> tuple[ArrayMetadata, Callable[[References], References]]:
    """Two codecs of kerchunk's own making have equals here: strings as JSON, and GRIB."""
    steps = [*(document.get("filters") or []), *filter(None, [document.get("compressor")])]
    plain = document | {"compressor": None, "filters": None}
    if [step["id"] for step in steps] == ["json2"]:
        strings = plain | {"dtype": "|O", "filters": [{"id": "vlen-utf8"}]}
        return parse_v2_array(strings, attributes), _with_strings
    if [step["id"] for step in steps] == ["grib"]:
        name = steps[0]["var"]
        key = f"{name}s" if name in ("latitude", "longitude") else "values"
        array = parse_v2_array(plain, attributes)
        return replace(array, codecs=[codec("zchunkstore.grib", key=key)]), lambda same: same
    return parse_v2_array(document, attributes), lambda same: same


def _with_strings(found: References) -> References:
    return replace(found, places=list(map(_strings, found.places)))


def _strings(reference: str | bytes) -> bytes:
    if not isinstance(reference, bytes):
        raise UnsupportedFeatureError("objects stored as JSON are read only where they are inline")
    items = np.array(json.loads(reference)[:-2], object).ravel().tolist()
    if not all(item is None or isinstance(item, str) for item in items):
        raise UnsupportedFeatureError("of objects stored as JSON, only strings are read")
    return encode_values(np.array([item or "" for item in items], STRING))
