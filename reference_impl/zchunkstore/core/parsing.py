"""From a versioned `.zchunkstore` document to a Manifest."""

import base64
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zchunkstore.core.documents import Json, integer, members
from zchunkstore.core.errors import (
    InvalidChunkKeyError,
    InvalidManifestError,
    UnsupportedFeatureError,
)
from zchunkstore.core.grid import chunk_number, grid_shape
from zchunkstore.core.keys import MANIFEST_KEYS, Shape
from zchunkstore.core.limits import MAX_INTEGER
from zchunkstore.core.manifest import Manifest, Part
from zchunkstore.core.source import STREAM_FORMATS, Checksums, Source, Stream
from zchunkstore.core.table import Chunks, ChunkTable
from zchunkstore.core.uris import resolve

VERSION = 1

OpenPacked = Callable[[Json, Shape, Sequence[Source]], Chunks]
"""Opens the table that a `packed` member points to, which takes I/O."""


def parse_manifest(
    document: Json, uri: str, shape: Shape, chunk_shape: Shape, open_packed: OpenPacked
) -> Manifest:
    """The manifest found at `uri`, for an array of this shape and chunk shape."""
    if (version := integer(document.get("zchunkstore"), "$.zchunkstore")) != VERSION:
        raise UnsupportedFeatureError(f"manifest version {version} needs a newer zchunkstore")
    members(document, "$", {"zchunkstore"}, {"revision", "sources", "chunks", "packed", "parts"})
    listed = _typed(document.get("sources", []), list, "$.sources")
    sources = [_source(entry, f"$.sources[{n}]", uri) for n, entry in enumerate(listed)]

    def table(holder: Json, path: str, grid: Shape) -> Chunks:
        if ("chunks" in holder) == ("packed" in holder):
            raise InvalidManifestError(f"{path} must have either 'chunks' or 'packed'", path=path)
        if "packed" in holder:
            return open_packed(holder["packed"], grid, sources)
        return _table(
            _typed(holder["chunks"], dict, f"{path}.chunks"), f"{path}.chunks", grid, sources
        )

    parts = [
        _part(entry, f"$.parts[{n}]", shape, table)
        for n, entry in enumerate(_typed(document.get("parts", []), list, "$.parts"))
    ]
    revision = _typed(document["revision"], str, "$.revision") if "revision" in document else None
    return Manifest(table(document, "$", grid_shape(shape, chunk_shape)), parts, revision)


def _table(entries: Json, path: str, grid: Shape, listed: list[Source]) -> ChunkTable:
    inline: list[Source] = []
    rows = []
    for key, entry in entries.items():
        here = f"{path}[{key!r}]"
        coordinates = MANIFEST_KEYS.coordinates(key, grid)
        if coordinates is None:
            raise InvalidChunkKeyError(f"{here} names no chunk of the grid {grid}", path=here)
        number = chunk_number(coordinates, grid)
        if isinstance(entry, dict) and "data" in entry:
            data = _base64(members(entry, here, {"data"})["data"], f"{here}.data")
            rows.append((number, len(listed) + len(inline), 0, len(data), 0, 1))
            inline.append(Source("", data=data))
        else:
            rows.append((number, *_reference(entry, here, len(listed))))
    columns = np.array(sorted(rows), np.int64).reshape(-1, 6).T
    return ChunkTable(grid, listed + inline if inline else listed, np.ascontiguousarray(columns))


def _reference(entry: Any, path: str, source_count: int) -> tuple[int, int, int, int, int]:
    members(entry, path, {"offset", "size"}, {"source", "stride", "count"})
    source = integer(entry.get("source", 0), f"{path}.source")
    offset, size = (
        integer(entry["offset"], f"{path}.offset"),
        integer(entry["size"], f"{path}.size"),
    )
    stride, count = 0, 1
    if "stride" in entry or "count" in entry:
        stride = integer(entry.get("stride"), f"{path}.stride", minimum=size)
        count = integer(entry.get("count"), f"{path}.count", minimum=1)
    if source >= source_count:
        raise InvalidManifestError(f"{path} uses source {source}, which is not listed", path=path)
    if offset + stride * (count - 1) + size > MAX_INTEGER:
        raise InvalidManifestError(f"{path} ends past 2^53 - 1", path=path)
    return source, offset, size, stride, count


def _source(entry: Any, path: str, base: str) -> Source:
    members(entry, path, set(), {"uri", "size", "stamp", "checksums", "stream", "seek_points"})
    stamp = _typed(entry.get("stamp", {}), dict, f"{path}.stamp")
    points = _typed(entry.get("seek_points", {}), dict, f"{path}.seek_points")
    if not all(offset.isascii() and offset.isdigit() and len(offset) < 17 for offset in points):
        raise InvalidManifestError(f"the keys of {path}.seek_points must be offsets", path=path)
    return Source(
        uri=_uri(entry["uri"], f"{path}.uri", base) if "uri" in entry else "",
        size=integer(entry["size"], f"{path}.size") if "size" in entry else None,
        stamp={name: _typed(value, str, f"{path}.stamp.{name}") for name, value in stamp.items()},
        checksums=_checksums(entry["checksums"], f"{path}.checksums", base)
        if "checksums" in entry
        else None,
        stream=_stream(entry["stream"], f"{path}.stream") if "stream" in entry else None,
        seek_points={int(at): _uri(uri, f"{path}.seek_points", base) for at, uri in points.items()},
    )


def _checksums(entry: Any, path: str, base: str) -> Checksums:
    inline = "data" in _typed(entry, dict, path)
    members(entry, path, {"algorithm", "block_size", "data" if inline else "uri"})
    if entry["algorithm"] != "crc32":
        raise UnsupportedFeatureError(f"{path} uses the unknown algorithm {entry['algorithm']!r}")
    values = (
        _base64(entry["data"], f"{path}.data")
        if inline
        else _uri(entry["uri"], f"{path}.uri", base)
    )
    return Checksums(integer(entry["block_size"], f"{path}.block_size", minimum=1), values)


def _stream(entry: Any, path: str) -> Stream:
    numbers = ("offset", "size", "plain_size")
    if members(entry, path, {"format", *numbers})["format"] not in STREAM_FORMATS:
        raise UnsupportedFeatureError(f"{path} has the unknown format {entry['format']!r}")
    return Stream(entry["format"], *(integer(entry[name], f"{path}.{name}") for name in numbers))


def _part(
    entry: Any, path: str, bounds: Shape, table: Callable[[Json, str, Shape], Chunks]
) -> Part:
    encoding = ("data_type", "codecs", "fill_value", "conversion")
    members(
        entry, path, {"origin", "shape", "chunk_shape"}, {"start", "chunks", "packed", *encoding}
    )

    def vector(name: str, minimum: int) -> Shape:
        values = _typed(entry.get(name, [0] * len(bounds)), list, f"{path}.{name}")
        if len(values) != len(bounds):
            raise InvalidManifestError(f"{path}.{name} must have {len(bounds)} items", path=path)
        return tuple(integer(value, f"{path}.{name}", minimum) for value in values)

    origin, start = vector("origin", 0), vector("start", 0)
    shape, chunk_shape = vector("shape", 1), vector("chunk_shape", 1)
    if any(at + length > bound for at, length, bound in zip(origin, shape, bounds, strict=True)):
        raise InvalidManifestError(f"{path} reaches outside the array", path=path)
    if "conversion" in entry:
        members(
            entry["conversion"],
            f"{path}.conversion",
            set(),
            {"data_type", "missing", "scale", "offset"},
        )
    covered = tuple(at + length for at, length in zip(start, shape, strict=True))
    chunks = table(entry, path, grid_shape(covered, chunk_shape))
    return Part(origin, shape, chunk_shape, chunks, start, *(entry.get(name) for name in encoding))


def _typed(value: Any, kind: type, path: str) -> Any:
    if not isinstance(value, kind):
        wanted = {dict: "an object", list: "an array", str: "a string"}[kind]
        raise InvalidManifestError(f"{path} must be {wanted}", path=path)
    return value


def _uri(value: Any, path: str, base: str) -> str:
    if not _typed(value, str, path):
        raise InvalidManifestError(f"{path} is empty", path=path)
    return resolve(base, value)


def _base64(value: Any, path: str) -> bytes:
    try:
        return base64.b64decode(_typed(value, str, path), validate=True)
    except ValueError:
        raise InvalidManifestError(f"{path} is not base64", path=path) from None
