"""One array's chunks as the peers list them, in columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zchunkstore.core.ranges import Integers, Values
from zchunkstore.core.source import Source
from zchunkstore.core.table import ChunkTable


@dataclass(frozen=True)
class References:
    numbers: Integers
    places: Sequence[Any]
    """A file's location, or as bytes the chunk itself."""
    offsets: Integers
    sizes: Integers
    whole: Values
    """Which are all of their place. Their offset and size count for nothing."""

    @classmethod
    def of(cls, table: ChunkTable, locate: Callable[[Source], Any]) -> "References":
        """`table` has no strides. `locate` is called once for each file."""
        number, position, offset, size = table.columns[:4]
        listed, is_inline = np.empty(len(table.sources), object), np.zeros(len(table.sources), bool)
        for at in table.used_sources().tolist():
            source = table.sources[at]
            is_inline[at] = source.data is not None
            listed[at] = source.data if is_inline[at] else locate(source)
        places, whole = listed[position].tolist(), is_inline[position]
        for row in np.flatnonzero(whole).tolist():
            places[row] = bytes(places[row][offset[row] : offset[row] + size[row]])
        return cls(number, places, offset, size, whole)
