"""The chunks of an ordinary Zarr array: a file each, named by its key."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from zchunkstore.core.grid import chunk_number
from zchunkstore.core.keys import KeyLayout, Shape
from zchunkstore.core.ranges import Integers
from zchunkstore.core.source import Source
from zchunkstore.core.table import WHOLE_FILE, ChunkTable
from zchunkstore.core.uris import child
from zchunkstore.sources.fetcher import Fetcher


def walk(fetcher: Fetcher, folder: str, prefix: str = "") -> Iterator[str]:
    """The path of each file below `folder`."""
    for name in fetcher.names(child(folder, prefix)) or ():
        if name.endswith("/"):
            yield from walk(fetcher, folder, prefix + name)
        else:
            yield prefix + name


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
        return replace(
            table,
            sources=[
                Source(before + self.layout.key(at) + after) for at in table.coordinates().tolist()
            ],
        )

    def load(self) -> ChunkTable:
        if self.fetcher.names(self.folder) is None:
            return self.select(np.arange(np.prod(self.grid, dtype=np.int64)))
        found = (self.layout.coordinates(key, self.grid) for key in walk(self.fetcher, self.folder))
        return self.select(
            np.array(
                sorted(chunk_number(at, self.grid) for at in found if at is not None), np.int64
            )
        )
