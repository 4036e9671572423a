"""The chunks of an ordinary Zarr array: a file each, named by its key."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from zchunkstore.core.errors import LimitExceededError
from zchunkstore.core.grid import chunk_number
from zchunkstore.core.keys import KeyLayout, Shape
from zchunkstore.core.limits import MAX_LISTED, MAX_NESTING
from zchunkstore.core.ranges import Integers
from zchunkstore.core.source import Source
from zchunkstore.core.table import WHOLE_FILE, ChunkTable
from zchunkstore.core.uris import child, display
from zchunkstore.sources.fetcher import Fetcher


def walk(fetcher: Fetcher, folder: str, prefix: str = "") -> Iterator[str]:
    """The path of each file below `folder`."""
    if prefix.count("/") > MAX_NESTING:
        raise LimitExceededError(f"{display(folder)} has folders more than {MAX_NESTING} deep")
    for name in fetcher.names(child(folder, prefix)) or ():
        if name.endswith("/"):
            yield from walk(fetcher, folder, prefix + name)
        else:
            yield prefix + name


def stored_keys(
    fetcher: Fetcher, folder: str, layout: KeyLayout, grid: Shape, prefix: str = ""
) -> Iterator[tuple[str, Shape]]:
    """The key and coordinates of each chunk file in `layout`. No other folder is entered."""
    depth = layout.key((0,) * len(grid)).count("/") - prefix.count("/")
    for name in fetcher.names(child(folder, prefix)) or ():
        if not name.endswith("/"):
            if not depth and (at := layout.coordinates(prefix + name, grid)) is not None:
                yield prefix + name, at
        elif depth and layout.coordinates(prefix + name + "/".join("0" * depth), grid):
            yield from stored_keys(fetcher, folder, layout, grid, prefix + name)


def every_chunk(folder: str, grid: Shape) -> Integers:
    if (count := math.prod(grid)) > MAX_LISTED:
        raise LimitExceededError(
            f"{display(folder)} cannot be listed, and its {count} chunks are too many to try"
        )
    return np.arange(count)


@dataclass(frozen=True)
class KeyedChunks:
    """Rows have the size WHOLE_FILE: only reading a chunk shows whether it is there."""

    fetcher: Fetcher
    folder: str
    layout: KeyLayout
    grid: Shape

    def select(self, numbers: Integers) -> ChunkTable:
        rows = np.arange(len(numbers))
        table = ChunkTable.build(
            self.grid, number=numbers, source=rows, offset=rows * 0, size=WHOLE_FILE
        )
        before, _, after = child(self.folder, "").partition("?")
        after = after and f"?{after}"
        keys = map(self.layout.key, table.coordinates().tolist())
        return replace(table, sources=[Source(before + key + after) for key in keys])

    def load(self) -> ChunkTable:
        if self.fetcher.names(self.folder) is None:
            return self.select(every_chunk(self.folder, self.grid))
        found = stored_keys(self.fetcher, self.folder, self.layout, self.grid)
        numbers = sorted(chunk_number(at, self.grid) for _, at in found)
        return self.select(np.array(numbers, np.int64))
