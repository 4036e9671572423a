"""From the entries of a JSON chunk table to columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from zchunkstore.core.documents import Json, binary, integer, invalid, members
from zchunkstore.core.errors import InvalidChunkKeyError
from zchunkstore.core.grid import chunk_number
from zchunkstore.core.keys import MANIFEST_KEYS, Shape
from zchunkstore.core.limits import MAX_INTEGER
from zchunkstore.core.source import Source
from zchunkstore.core.table import ChunkTable

Reference = tuple[int, int, int, int, int]
"""A source, offset, size, stride and count."""

_REFERENCE_MEMBERS = {"offset", "size", "source", "stride", "count"}


def parse_table(entries: Json, path: str, grid: Shape, listed: Sequence[Source]) -> ChunkTable:
    inline: list[Source] = []
    rows = []
    for key, entry in entries.items():
        here = f"{path}[{key!r}]"
        number, found = parse_key(key, here, grid), parse_entry(entry, here, len(listed))
        if isinstance(found, bytes):
            rows.append((number, len(listed) + len(inline), 0, len(found), 0, 1))
            inline.append(Source("", data=found))
        else:
            rows.append((number, *found))
    columns = np.array(sorted(rows), np.int64).reshape(-1, 6).T
    if inline:
        # Only the sources in use are carried along: many small tables may share a long list.
        used, columns[1] = np.unique(columns[1], return_inverse=True)
        first = len(listed)
        listed = [listed[at] if at < first else inline[at - first] for at in used.tolist()]
    return ChunkTable(grid, listed, np.ascontiguousarray(columns))


def parse_key(key: str, path: str, grid: Shape) -> int:
    coordinates = MANIFEST_KEYS.coordinates(key, grid)
    if coordinates is None:
        raise InvalidChunkKeyError(f"{path} names no chunk of the grid {grid}", "MAN-012", path)
    return chunk_number(coordinates, grid)


def parse_entry(entry: Any, path: str, source_count: int) -> Reference | bytes:
    if isinstance(entry, dict) and "data" in entry:
        if entry.keys() & _REFERENCE_MEMBERS:
            raise invalid(path, "is both inline and a reference", "MAN-018")
        return binary(members(entry, path, {"data"})["data"], f"{path}.data")
    members(entry, path, {"offset", "size"}, _REFERENCE_MEMBERS)
    source = integer(entry.get("source", 0), f"{path}.source")
    offset = integer(entry["offset"], f"{path}.offset")
    size = integer(entry["size"], f"{path}.size")
    stride, count = 0, 1
    if ("stride" in entry) != ("count" in entry):
        raise invalid(path, "must have both stride and count, or neither", "MAN-017")
    if "stride" in entry:
        stride = integer(entry["stride"], f"{path}.stride", size, "MAN-017")
        count = integer(entry["count"], f"{path}.count", 1, "MAN-017")
    if source >= source_count:
        raise invalid(path, f"uses source {source}, which is not listed", "MAN-015")
    if offset + stride * (count - 1) + size > MAX_INTEGER:
        raise invalid(path, "ends past 2^53 - 1", "MAN-017")
    return source, offset, size, stride, count
