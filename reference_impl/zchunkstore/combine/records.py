"""Members as bytes: between processes, in the journal, and beside a combined dataset.

A bundle is a JSON document and the blobs that it refers to by number. Equal blobs are kept once,
and are parsed once.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import astuple
from itertools import pairwise
from typing import Any

import numpy as np

from zchunkstore.combine.members import Description, Member, Role, Variable
from zchunkstore.core.documents import Json, dump_json
from zchunkstore.core.manifest import Manifest, Part
from zchunkstore.core.ranges import Values
from zchunkstore.core.source import Attachment, Checksums, Source, Stream
from zchunkstore.core.table import COLUMNS, ChunkTable
from zchunkstore.core.uris import public
from zchunkstore.dataset.datatypes import encode_values, is_variable_length
from zchunkstore.dataset.metadata import ArrayMetadata, GroupMetadata, parse_v3, v3_document
from zchunkstore.sources.fetcher import Fetcher
from zchunkstore.sources.stored import read_attachment

_PART = ("origin", "shape", "chunk_shape", "start")
_ENCODING = ("data_type", "codecs", "fill_value", "conversion")


class BundleWriter:
    def __init__(self) -> None:
        self._blobs: dict[bytes, int] = {}
        self._documents: dict[int, int] = {}

    def blob(self, data: bytes) -> int:
        return self._blobs.setdefault(data, len(self._blobs))

    def finish(self, document: Json) -> bytes:
        pieces = [dump_json(document), *self._blobs]
        return b"".join([np.array([len(pieces), *map(len, pieces)], "<i8").tobytes(), *pieces])

    def member(self, member: Member, source: Callable[[str, Source], Any] | None = None) -> Json:
        """`source` may give a stand-in for a source of the array at some path."""

        def table(path: str, chunks: ChunkTable) -> list[Any]:
            chunks = chunks.map_sources(lambda same: same) if len(chunks.sources) > 1 else chunks
            sources = [
                (source and source(path, found)) or self.source(found, member.fetcher)
                for found in chunks.sources
            ]
            columns = self.blob(chunks.columns.astype("<i8", copy=False).tobytes())
            return [list(map(int, chunks.grid)), sources, columns]

        variables = {}
        for path, variable in member.variables.items():
            description = variable.description
            entry: Json = {"metadata": self._node(description.metadata)}
            entry["role"] = description.role.value
            if variable.values is not None:
                entry["values"] = self.blob(encode_values(variable.values))
            if variable.digest:
                entry["digest"] = variable.digest
            if manifest := variable.manifest:
                entry["tables"] = [table(path, chunks.load()) for chunks in manifest.tables()]
                entry["parts"] = [_part_json(part) for part in manifest.parts]
            variables[path] = entry
        return {
            "file": [public(member.file.uri), member.file.size, dict(member.file.stamp)],
            "labels": member.labels,
            "groups": {path: self._node(found) for path, found in member.groups.items()},
            "variables": variables,
        }

    def _node(self, node: ArrayMetadata | Mapping[str, Any]) -> int:
        if id(node) not in self._documents:
            metadata = node if isinstance(node, ArrayMetadata) else GroupMetadata(node)
            self._documents[id(node)] = self.blob(dump_json(v3_document(metadata)))
        return self._documents[id(node)]

    def source(self, source: Source, fetcher: Fetcher) -> Json:
        def attached(attachment: Attachment) -> int:
            return self.blob(read_attachment(fetcher, attachment))

        if source.data is not None:
            return {"data": self.blob(bytes(source.data))}
        entry: Json = {"uri": public(source.uri), "size": source.size, "stamp": dict(source.stamp)}
        if source.checksums:
            entry["checksums"] = [source.checksums.block_size, attached(source.checksums.values)]
        if source.stream:
            entry["stream"] = astuple(source.stream)
        if source.seek_points:
            entry["seek_points"] = [[at, attached(one)] for at, one in source.seek_points.items()]
        return entry


def _part_json(part: Part) -> Json:
    vectors = {name: getattr(part, name) for name in _PART}
    return {n: list(map(int, v)) for n, v in vectors.items() if v is not None} | {
        name: getattr(part, name) for name in _ENCODING
    }


class BundleReader:
    """One reader for many bundles shares what they have in common."""

    def __init__(self) -> None:
        self._blobs: list[bytes] = []
        self._shared: dict[Any, Any] = {}

    def open(self, data: bytes) -> Any:
        count = int.from_bytes(data[:8], "little")
        ends = 8 * (count + 1) + np.frombuffer(data, "<i8", count, 8).cumsum()
        document, *self._blobs = (data[a:b] for a, b in pairwise([8 * (count + 1), *ends.tolist()]))
        return json.loads(document)

    def _once(self, key: Any, make: Callable[[], Any]) -> Any:
        found = self._shared.get(key)
        if found is None:
            found = self._shared[key] = make()
        return found

    def member(
        self, record: Json, fetcher: Fetcher, source: Callable[[Any], Source] | None = None
    ) -> Member:
        variables = {
            path: self._variable(entry, source or self.source)
            for path, entry in record["variables"].items()
        }
        groups = {path: self._group(self._blobs[at]) for path, at in record["groups"].items()}
        return Member(Source(*record["file"]), fetcher, groups, variables, record["labels"])

    def _group(self, text: bytes) -> Any:
        return self._once(text, lambda: parse_v3(json.loads(text)).attributes)

    def _variable(self, entry: Json, source: Callable[[Any], Source]) -> Variable:
        text, role = self._blobs[entry["metadata"]], entry["role"]
        description = self._once((text, role), lambda: _description(text, role))
        held: Variable | None = None
        if "values" in entry:
            data = self._blobs[entry["values"]]
            held = self._once(
                (description, data),
                lambda: Variable(description, None, _values(data, description.metadata)),
            )
        if held and "tables" not in entry:
            return held
        own, *tables = (
            ChunkTable(tuple(grid), [source(found) for found in sources], self._columns(columns))
            for grid, sources, columns in entry["tables"]
        )
        parts = [
            Part(chunks=table, **(part | {n: tuple(part[n]) for n in _PART if n in part}))
            for part, table in zip(entry["parts"], tables, strict=True)
        ]
        values = held.values if held else None
        return Variable(description, Manifest(own, parts), values, entry.get("digest"))

    def _columns(self, at: int) -> Any:
        return np.frombuffer(self._blobs[at], "<i8").reshape(len(COLUMNS), -1)

    def source(self, entry: Json) -> Source:
        if "data" in entry:
            return Source("", data=self._blobs[entry["data"]])
        sums = entry.get("checksums")
        found = Source(
            entry["uri"],
            entry["size"],
            entry["stamp"],
            Checksums(sums[0], self._blobs[sums[1]]) if sums else None,
            Stream(*entry["stream"]) if "stream" in entry else None,
            {at: self._blobs[points] for at, points in entry.get("seek_points", ())},
        )
        shared: Source = self._shared.setdefault(found, found)
        return shared


def _description(text: bytes, role: str) -> Description:
    metadata = parse_v3(json.loads(text))
    if not isinstance(metadata, ArrayMetadata):
        raise ValueError("a variable is described as a group")
    return Description(metadata, Role(role))


def _values(data: bytes, metadata: ArrayMetadata) -> Values:
    if not is_variable_length(metadata.dtype):
        return np.frombuffer(data, metadata.dtype).reshape(metadata.shape)
    from numcodecs import VLenBytes, VLenUTF8

    items: Values = (VLenUTF8() if metadata.dtype.kind == "T" else VLenBytes()).decode(data)
    return items.astype(metadata.dtype).reshape(metadata.shape)
