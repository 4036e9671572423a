"""From the entries of a JSON chunk table to columns."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from zchunkstore.core.documents import Json, binary, integer, invalid, members
from zchunkstore.core.errors import InvalidChunkKeyError
from zchunkstore.core.grid import chunk_number
from zchunkstore.core.keys import INDEX, MANIFEST_KEYS, Shape
from zchunkstore.core.limits import MAX_INTEGER
from zchunkstore.core.ranges import Integers
from zchunkstore.core.source import Source
from zchunkstore.core.table import ChunkTable

Reference = tuple[int, int, int, int, int]
"""A source, offset, size, stride and count."""

_REFERENCE_MEMBERS = {"offset", "size", "source", "stride", "count"}
_WORTH_VECTORISING = 16


def parse_table(entries: Json, path: str, grid: Shape, listed: Sequence[Source]) -> ChunkTable:
    if len(entries) >= _WORTH_VECTORISING and (table := plain_table(entries, grid, listed)):
        return table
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


def plain_table(entries: Json, grid: Shape, listed: Sequence[Source]) -> ChunkTable | None:
    """The table in one go if all entries are valid, unstrided references, and otherwise None."""
    keys = " ".join(entries) + " "
    if not grid or not re.fullmatch(f"(?:{key_pattern(len(grid))} )*+", keys):
        return None
    coordinates = np.fromstring(keys.replace(".", " "), np.int64, sep=" ")
    references = plain_references(entries.values())
    if references is None or len(coordinates) != len(entries) * len(grid):
        return None
    return checked_table(grid, listed, coordinates.reshape(-1, len(grid)), *references)


def plain_references(entries: Collection[Any]) -> Integers | None:
    """Rows of offsets, sizes and, if any has one, sources. None if an entry has anything else."""
    with suppress(KeyError, TypeError, OverflowError):
        columns = [list(map(itemgetter(name), entries)) for name in ("offset", "size")]
        if others := sum(map(len, entries)) - 2 * len(entries):
            others -= sum(map(methodcaller("__contains__", "source"), entries))
            columns.append(list(map(methodcaller("get", "source", 0), entries)))
        if not others and all(set(map(type, column)) == {int} for column in columns):
            return np.array(columns, np.int64)
    return None


def key_pattern(rank: int) -> str:
    return r"\.".join([INDEX] * rank)


def checked_table(
    grid: Shape,
    listed: Sequence[Source],
    coordinates: Integers,
    offset: Integers,
    size: Integers,
    source: ArrayLike = 0,
) -> ChunkTable | None:
    """None if a number is out of range. `parse_table` then finds it, and says what is wrong."""
    with suppress(InvalidChunkKeyError):
        table = ChunkTable.build(
            grid, listed, coordinates=coordinates, source=source, offset=offset, size=size
        )
        # Seen as unsigned, a negative number is too large as well.
        highest = table.columns[1:4].view(np.uint64).max(axis=1).tolist()
        if highest[0] < len(listed) and max(*highest, int((offset + size).max())) <= MAX_INTEGER:
            return table
    return None
