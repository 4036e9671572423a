"""From a versioned `.zchunkstore` document to a Manifest.

Sources and the tables of parts are parsed when first used: one read needs few of 10,000.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import add, gt
from typing import Any

from zchunkstore.core.documents import Json, binary, integer, invalid, members, typed
from zchunkstore.core.entries import parse_table
from zchunkstore.core.errors import UnsupportedFeatureError, located
from zchunkstore.core.grid import grid_shape
from zchunkstore.core.keys import Shape
from zchunkstore.core.limits import MAX_INTEGER
from zchunkstore.core.manifest import Manifest, Part
from zchunkstore.core.ranges import Integers
from zchunkstore.core.source import STREAM_FORMATS, Checksums, Source, Stream
from zchunkstore.core.table import Chunks, ChunkTable
from zchunkstore.core.uris import display, resolve

VERSION = 1

OpenPacked = Callable[[Json, Shape, Sequence[Source]], Chunks]
"""Opens the table that a `packed` member points to, which takes I/O."""
ParseTable = Callable[[Json, str, Shape, Sequence[Source]], ChunkTable]

_ENCODING = ("data_type", "codecs", "fill_value", "conversion")
_PART_MEMBERS = {"start", "chunks", "packed", *_ENCODING}
_SOURCE_MEMBERS = {"uri", "size", "stamp", "checksums", "stream", "seek_points"}


def parse_manifest(
    document: Json,
    uri: str,
    shape: Shape,
    chunk_shape: Shape,
    open_packed: OpenPacked,
    parse: ParseTable = parse_table,
) -> Manifest:
    """The manifest found at `uri`, for an array of this shape and chunk shape."""
    check_version(document)
    members(document, "$", {"zchunkstore"}, {"revision", "sources", "chunks", "packed", "parts"})
    sources = ListedSources(typed(document.get("sources", []), list, "$.sources"), uri)

    def table(holder: Json, path: str, shape: Shape, chunk_shape: Shape) -> Chunks:
        if ("chunks" in holder) == ("packed" in holder):
            raise invalid(path, "must have either 'chunks' or 'packed'", "MAN-010")
        if "packed" in holder:
            return open_packed(holder["packed"], grid_shape(shape, chunk_shape), sources)
        return JsonChunks(holder["chunks"], f"{path}.chunks", shape, chunk_shape, sources, parse)

    parts = [
        parse_part(entry, f"$.parts[{n}]", shape, table)
        for n, entry in enumerate(typed(document.get("parts", []), list, "$.parts"))
    ]
    revision = typed(document["revision"], str, "$.revision") if "revision" in document else None
    chunks = table(document, "$", shape, chunk_shape)
    return Manifest(chunks.load() if "chunks" in document else chunks, parts, revision)


def check_version(document: Json) -> None:
    if (version := integer(document.get("zchunkstore"), "$.zchunkstore")) != VERSION:
        message = f"manifest version {version} is not known. Upgrade zchunkstore"
        raise UnsupportedFeatureError(message, "MAN-009", "$.zchunkstore")


class ListedSources(Sequence[Source]):
    def __init__(self, entries: list[Any], base: str) -> None:
        self.entries, self.base = entries, base
        self._parsed: dict[int, Source] = {}

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return [self[index] for index in range(len(self))[at]]
        if at not in self._parsed:
            entry = self.entries[at]
            with located(lambda: display(self.base)):
                self._parsed[at] = parse_source(entry, f"$.sources[{at}]", self.base)
        return self._parsed[at]


@dataclass(eq=False)
class JsonChunks:
    entries: Any
    path: str
    shape: Shape
    chunk_shape: Shape
    listed: ListedSources
    parse: ParseTable

    @property
    def grid(self) -> Shape:
        return grid_shape(self.shape, self.chunk_shape)

    @cached_property
    def _table(self) -> ChunkTable:
        with located(lambda: display(self.listed.base)):
            entries = typed(self.entries, dict, self.path)
            return self.parse(entries, self.path, self.grid, self.listed)

    def select(self, numbers: Integers) -> ChunkTable:
        return self._table.select(numbers)

    def load(self) -> ChunkTable:
        return self._table


def parse_source(entry: Any, path: str, base: str) -> Source:
    members(entry, path, set(), _SOURCE_MEMBERS)
    stamp = typed(entry.get("stamp", {}), dict, f"{path}.stamp")
    points = typed(entry.get("seek_points", {}), dict, f"{path}.seek_points")
    if not all(offset.isascii() and offset.isdigit() and len(offset) < 17 for offset in points):
        raise invalid(f"{path}.seek_points", "must have offsets as its keys", "MAN-007")
    return Source(
        uri=_uri(entry["uri"], f"{path}.uri", base) if "uri" in entry else "",
        size=integer(entry["size"], f"{path}.size") if "size" in entry else None,
        stamp={name: typed(value, str, f"{path}.stamp.{name}") for name, value in stamp.items()},
        checksums=_checksums(entry["checksums"], f"{path}.checksums", base)
        if "checksums" in entry
        else None,
        stream=_stream(entry["stream"], f"{path}.stream") if "stream" in entry else None,
        seek_points={int(at): _uri(uri, f"{path}.seek_points", base) for at, uri in points.items()},
    )


def _checksums(entry: Any, path: str, base: str) -> Checksums:
    inline = "data" in typed(entry, dict, path)
    members(entry, path, {"algorithm", "block_size", "data" if inline else "uri"})
    if entry["algorithm"] != "crc32":
        message = f"{path} uses the unknown algorithm {entry['algorithm']!r}"
        raise UnsupportedFeatureError(message, "MAN-005", f"{path}.algorithm")
    values = (
        binary(entry["data"], f"{path}.data") if inline else _uri(entry["uri"], f"{path}.uri", base)
    )
    return Checksums(integer(entry["block_size"], f"{path}.block_size", minimum=1), values)


def _stream(entry: Any, path: str) -> Stream:
    numbers = ("offset", "size", "plain_size")
    if members(entry, path, {"format", *numbers})["format"] not in STREAM_FORMATS:
        message = f"{path} has the unknown format {entry['format']!r}"
        raise UnsupportedFeatureError(message, "MAN-005", f"{path}.format")
    return Stream(entry["format"], *(integer(entry[name], f"{path}.{name}") for name in numbers))


def _uri(value: Any, path: str, base: str) -> str:
    if not typed(value, str, path):
        raise invalid(path, "is empty", "MAN-007")
    return resolve(base, value)


def parse_part(
    entry: Any, path: str, bounds: Shape, table: Callable[[Json, str, Shape, Shape], Chunks]
) -> Part:
    members(entry, path, {"origin", "shape", "chunk_shape"}, _PART_MEMBERS)
    rank = len(bounds)
    origin = _vector(entry, "origin", path, rank, 0)
    shape = _vector(entry, "shape", path, rank, 1)
    chunk_shape = _vector(entry, "chunk_shape", path, rank, 1)
    start = _vector(entry, "start", path, rank, 0) if "start" in entry else (0,) * rank
    if any(map(gt, map(add, origin, shape), bounds)):
        raise invalid(path, "reaches outside the array", "PRT-005")
    if None in entry.values() and any(entry.get(name, 0) is None for name in _ENCODING):
        raise invalid(path, "has a member that is null", "MAN-007")
    if "conversion" in entry:
        known = {"data_type", "missing", "scale", "offset"}
        members(entry["conversion"], f"{path}.conversion", set(), known)
        typed(entry["conversion"].get("missing", []), list, f"{path}.conversion.missing")
    chunks = table(entry, path, tuple(map(add, start, shape)), chunk_shape)
    return Part(origin, shape, chunk_shape, chunks, start, *map(entry.get, _ENCODING))


def _vector(entry: Json, name: str, path: str, rank: int, minimum: int) -> Shape:
    values = entry[name]
    if type(values) is not list or len(values) != rank:
        raise invalid(f"{path}.{name}", f"must be an array of {rank} integers", "PRT-005")
    for value in values:
        if type(value) is not int or not minimum <= value <= MAX_INTEGER:
            numbered = enumerate(values)
            return tuple(integer(v, f"{path}.{name}[{n}]", minimum, "PRT-005") for n, v in numbered)
    return tuple(values)
