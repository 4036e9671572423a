"""What each Zarr key of a dataset holds."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from zchunkstore.arrays.codecs import find_codec
from zchunkstore.arrays.nodes import Array
from zchunkstore.arrays.reader import Reader
from zchunkstore.core.documents import Json, dump_json
from zchunkstore.core.errors import InvalidChunkKeyError, InvalidNameError
from zchunkstore.core.grid import chunk_number
from zchunkstore.core.keys import Shape, join_path, node_path
from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.dataset.attributes import plain
from zchunkstore.dataset.datatypes import (
    element_codec,
    encode_values,
    is_machine_learning,
    is_variable_length,
)
from zchunkstore.dataset.hierarchy import Hierarchy
from zchunkstore.dataset.metadata import ArrayMetadata, GroupMetadata, Metadata
from zchunkstore.keyspace.documents import shown_v2, shown_v3
from zchunkstore.sources.backend import NETWORK, Medium
from zchunkstore.sources.stored import InMemory, Stored, open_reference

DOCUMENTS = ("zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata")
ZARR_CODECS = {
    "transpose",
    "bytes",
    "sharding_indexed",
    "vlen-utf8",
    "vlen-bytes",
    "gzip",
    "zstd",
    "blosc",
    "crc32c",
}
"""Those that Zarr v3 and its registered extensions define."""
_LOOKED_UP_AT_ONCE = 32
_CACHED_LOOKUPS = 512


def known_codec(name: str) -> str:
    """`name`, or an error if we would not run it. No client is handed such a codec either."""
    if name != "transpose":
        find_codec(name)
    return name


class KeySpace:
    """`shown_name` gives what clients call a codec. If that is None, they get decoded chunks."""

    def __init__(self, hierarchy: Hierarchy, shown_name: Callable[[str], str | None]) -> None:
        self.hierarchy, self.shown_name = hierarchy, shown_name
        self._arrays: dict[str, _ShownArray] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return KeySpace, (self.hierarchy, self.shown_name)

    def _array(self, path: str) -> "_ShownArray":
        if path not in self._arrays:
            self._arrays[path] = _ShownArray(self.hierarchy, path, self.shown_name)
        return self._arrays[path]

    def _owner(self, key: str) -> tuple["_ShownArray", str] | None:
        """The array that `key` lies in, and the rest of the key."""
        names = key.split("/")
        for depth in range(len(names)):
            path = "/".join(names[:depth])
            if path in self._arrays or isinstance(self.hierarchy.node(path), ArrayMetadata):
                return self._array(path), "/".join(names[depth:])
        return None

    def find(self, key: str) -> Stored | None:
        """The value of a key, not yet read. None if the key is absent."""
        key = node_path(key)
        path, _, name = key.rpartition("/")
        if name in DOCUMENTS:
            document = self._document(path, name)
            return None if document is None else InMemory(dump_json(document))
        owner = self._owner(key)
        return None if owner is None else owner[0].find(owner[1])

    def reader_at(self, key: str) -> tuple[Reader, Shape]:
        """The reader of the array that a chunk key belongs to, and the chunk's coordinates."""
        if (owner := self._owner(key)) and (
            coordinates := owner[0].coordinates(owner[1])
        ) is not None:
            return owner[0].reader, coordinates
        raise InvalidChunkKeyError(f"{key!r} is not the key of a chunk")

    def _names(self, node: Metadata) -> list[str]:
        if node.zarr_format == 3:
            return ["zarr.json"]
        return [".zarray" if isinstance(node, ArrayMetadata) else ".zgroup", ".zattrs"]

    def _document(self, path: str, name: str) -> Json | None:
        node = self.hierarchy.node(path)
        if (
            node is not None
            and (path, name, node.zarr_format) == ("", ".zmetadata", 2)
            and self.hierarchy.consolidated
        ):
            documents = {
                join_path(at, n): self._own(at, below, n)
                for at, below in self.hierarchy.walk()
                for n in self._names(below)
            }
            return {"zarr_consolidated_format": 1, "metadata": documents}
        if node is None or name not in self._names(node):
            return None
        document = self._own(path, node, name)
        if not path and name == "zarr.json" and self.hierarchy.consolidated:
            below = {at: self._own(at, member, name) for at, member in self.hierarchy.walk() if at}
            document["consolidated_metadata"] = {
                "kind": "inline",
                "must_understand": False,
                "metadata": below,
            }
        return document

    def _own(self, path: str, node: Metadata, name: str) -> Json:
        if name == ".zattrs":
            return dict(plain(node.attributes))
        if isinstance(node, GroupMetadata):
            return shown_v3(node, ()) if node.zarr_format == 3 else {"zarr_format": 2}
        if node.zarr_format == 3:
            return shown_v3(node, self._array(path).codecs)
        return shown_v2(node, self.hierarchy.layout(path), self._array(path).decoded)

    def with_prefix(self, prefix: str) -> list[str]:
        keys: list[str] = []
        for path, node in self.hierarchy.walk(self._deepest_node(prefix)):
            folder = path and f"{path}/"
            if folder.startswith(prefix) or prefix.startswith(folder):
                chunks = self._array(path).keys() if isinstance(node, ArrayMetadata) else ()
                keys += [folder + name for name in (*self._names(node), *chunks)]
        return [key for key in keys if key.startswith(prefix)]

    def _deepest_node(self, prefix: str) -> str:
        """The path of the last node that every key with this prefix lies in."""
        path = ""
        with suppress(InvalidNameError):
            for name in prefix.split("/")[:-1]:
                in_group = isinstance(self.hierarchy.node(path), GroupMetadata)
                if not in_group or self.hierarchy.node(join_path(path, name)) is None:
                    break
                path = join_path(path, name)
        return path

    def in_folder(self, folder: str) -> list[str]:
        folder = node_path(folder)
        if isinstance(node := self.hierarchy.node(folder), GroupMetadata):
            return self._names(node) + self.hierarchy.children(folder)
        prefix = folder and f"{folder}/"
        return list(
            dict.fromkeys(key[len(prefix) :].partition("/")[0] for key in self.with_prefix(prefix))
        )


class _ShownArray:
    def __init__(
        self, hierarchy: Hierarchy, path: str, shown_name: Callable[[str], str | None]
    ) -> None:
        self.hierarchy, self.path = hierarchy, path
        self.metadata = metadata = hierarchy.array(path)
        self.grid = metadata.grid
        names = {name: shown_name(name) for name in _codec_names(metadata.codecs)}
        irregular = bool((metadata.guard or {}).get("parts"))
        # zarr takes strings from its own codecs only.
        strings = is_variable_length(metadata.dtype) and not ZARR_CODECS.issuperset(names)
        foreign = metadata.zarr_format == 3 and (metadata.dtype.names is not None or strings)
        self.decoded = irregular or foreign or None in names.values()
        if is_machine_learning(metadata.dtype):
            from zchunkstore.keyspace.zarr_types import register_type_with_zarr

            register_type_with_zarr(metadata.dtype.name)
        self.codecs = (
            [element_codec(metadata.dtype)]
            if self.decoded
            else [codec | {"name": names[codec["name"]]} for codec in metadata.codecs]
        )
        self._nearby = lru_cache(_CACHED_LOOKUPS)(self._look_up)

    @cached_property
    def reader(self) -> Reader:
        return Array(self.hierarchy, self.path).reader

    @cached_property
    def medium(self) -> Medium:
        """Where the files are, going by the first. It only decides whether a read gets a thread."""
        for chunks in self.hierarchy.manifest(self.path).tables():
            for source in chunks.select(np.zeros(1, np.int64)).sources[:1]:
                if source.data is None:
                    return NETWORK if source.stream else self.hierarchy.fetcher.medium(source)
        return NETWORK

    def coordinates(self, key: str) -> Shape | None:
        return self.hierarchy.layout(self.path).coordinates(key, self.grid)

    def find(self, key: str) -> Stored | None:
        coordinates = self.coordinates(key)
        if coordinates is None:
            return None
        if self.hierarchy.manifest(self.path).parts:
            return self._decoded(coordinates)
        number = chunk_number(coordinates, self.grid)
        reference = self._nearby(number - number % _LOOKED_UP_AT_ONCE).get(number)
        stored = reference and open_reference(self.hierarchy.fetcher, *reference)
        return self._decoded(coordinates) if stored and self.decoded else stored

    def _look_up(self, first: int) -> dict[int, Any]:
        """A look-up costs about the same for one chunk as for its neighbours too."""
        numbers = np.arange(first, min(first + _LOOKED_UP_AT_ONCE, math.prod(self.grid)))
        table = self.hierarchy.manifest(self.path).chunks.select(numbers)
        rows = table.columns.T.tolist()
        return {number: (table.sources[source], *rest) for number, source, *rest in rows}

    def _decoded(self, coordinates: Shape) -> Stored:
        chunk = _DecodedChunk(self, coordinates)
        return InMemory(chunk.encode()) if is_variable_length(self.metadata.dtype) else chunk

    def keys(self) -> Iterator[str]:
        manifest, layout = self.hierarchy.manifest(self.path), self.hierarchy.layout(self.path)
        present = (
            np.ndindex(self.grid)
            if manifest.parts
            else manifest.chunks.load().coordinates().tolist()
        )
        return (layout.key(coordinates) for coordinates in present)


class _DecodedChunk(Stored):
    """A chunk of the regular grid, put together by the array reader."""

    def __init__(self, array: _ShownArray, coordinates: Shape) -> None:
        self.array, self.coordinates, self.medium = array, coordinates, array.medium
        self.size = math.prod(array.metadata.chunk_shape) * array.metadata.dtype.itemsize

    def encode(self) -> Buffer:
        metadata = self.array.metadata
        steps = zip(self.coordinates, metadata.chunk_shape, strict=True)
        values = self.array.reader.read(
            (*(slice(at * step, (at + 1) * step) for at, step in steps), ...)
        )
        if values.shape != metadata.chunk_shape:
            padded = np.full(metadata.chunk_shape, metadata.fill_value, metadata.dtype)
            padded[tuple(map(slice, values.shape))] = values
            values = padded
        return encode_values(values)

    def _read(self, ranges: Sequence[Range], index: bool) -> list[Buffer]:
        return InMemory(self.encode()).read(ranges)


def _codec_names(codecs: Sequence[Any]) -> Iterator[str]:
    for codec in codecs:
        if isinstance(codec, str):
            yield codec
            continue
        yield codec["name"]
        if codec["name"] == "sharding_indexed":
            settings = codec.get("configuration", {})
            yield from _codec_names(
                [*settings.get("codecs", ()), *settings.get("index_codecs", ())]
            )
