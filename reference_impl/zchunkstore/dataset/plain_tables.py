"""Tables of plain references, parsed a column at a time instead of an entry at a time."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from zchunkstore.core.documents import Json
from zchunkstore.core.entries import parse_table
from zchunkstore.core.errors import InvalidChunkKeyError
from zchunkstore.core.keys import INDEX, Shape
from zchunkstore.core.limits import MAX_INTEGER
from zchunkstore.core.ranges import Integers
from zchunkstore.core.source import Source
from zchunkstore.core.table import ChunkTable

_WORTH_VECTORISING = 16


def quick_table(entries: Json, path: str, grid: Shape, listed: Sequence[Source]) -> ChunkTable:
    """What `parse_table` gives, sooner."""
    if len(entries) >= _WORTH_VECTORISING and (table := plain_table(entries, grid, listed)):
        return table
    return parse_table(entries, path, grid, listed)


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
