"""Where an array's chunks are, as columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from zchunkstore.core.errors import DuplicateKeyError, InvalidChunkKeyError
from zchunkstore.core.keys import Shape
from zchunkstore.core.ranges import Integers
from zchunkstore.core.source import Source

COLUMNS = ("number", "source", "offset", "size", "stride", "count")
WHOLE_FILE = -1
"""The size of a chunk of an ordinary Zarr array: a file of its own, which may be absent."""


class Chunks(Protocol):
    """A table that may still be in storage."""

    @property
    def grid(self) -> Shape: ...

    def select(self, numbers: Integers) -> "ChunkTable":
        """The chunks that are present among these increasing chunk numbers."""

    def load(self) -> "ChunkTable":
        """Every chunk that is present."""


@dataclass(frozen=True, eq=False)
class ChunkTable:
    """Chunks by increasing number. A chunk is `count` pieces of `size` bytes, `stride` apart."""

    grid: Shape
    sources: Sequence[Source]
    columns: Integers
    """One row for each name in COLUMNS."""

    @classmethod
    def build(
        cls,
        grid: Shape,
        sources: Sequence[Source] = (),
        *,
        coordinates: ArrayLike | None = None,
        number: ArrayLike | None = None,
        source: ArrayLike = 0,
        offset: ArrayLike = (),
        size: ArrayLike = (),
        stride: ArrayLike = 0,
        count: ArrayLike = 1,
    ) -> Self:
        """Chunks in any order, by `coordinates` (a row a chunk) or `number`; else 0, 1, 2..."""
        columns = np.empty((len(COLUMNS), np.size(offset)), np.int64)
        if coordinates is not None:
            number = _numbers(np.reshape(coordinates, (columns.shape[1], len(grid))), grid)
        elif number is None:
            number = np.arange(columns.shape[1])
        for column, values in zip(
            columns, (number, source, offset, size, stride, count), strict=True
        ):
            column[:] = values
        if (columns[0, 1:] <= columns[0, :-1]).any():
            columns = columns[:, np.argsort(columns[0], kind="stable")]
            if (columns[0, 1:] == columns[0, :-1]).any():
                raise DuplicateKeyError("a chunk is listed twice")
        return cls(grid, sources, columns)

    def __len__(self) -> int:
        return int(self.columns.shape[1])

    def column(self, name: str) -> Integers:
        values: Integers = self.columns[COLUMNS.index(name)]
        return values

    def coordinates(self) -> Integers:
        if not self.grid or not len(self):
            return np.zeros((len(self), len(self.grid)), np.int64)
        return np.stack(np.unravel_index(self.columns[0], self.grid), axis=1)

    def select(self, numbers: Integers) -> "ChunkTable":
        present = self.columns[0]
        if len(numbers) and numbers.item(-1) - numbers.item(0) < len(numbers):
            low, high = present.searchsorted((numbers.item(0), numbers.item(-1) + 1)).tolist()
            return ChunkTable(self.grid, self.sources, self.columns[:, low:high])
        rows = present.searchsorted(numbers)
        rows = rows[present.take(rows, mode="clip") == numbers] if len(self) else rows[:0]
        return ChunkTable(self.grid, self.sources, self.columns[:, rows])

    def load(self) -> "ChunkTable":
        return self

    def used_sources(self) -> Integers:
        """The positions in `sources` that chunks point to."""
        used = self.columns[1]
        return np.unique(used) if len(used) < len(self.sources) else np.bincount(used).nonzero()[0]

    def map_sources(self, change: Callable[[Source], Source]) -> "ChunkTable":
        """The same chunks, with each source in use changed and the others dropped."""
        used = self.used_sources()
        table = replace(self, sources=[change(self.sources[index]) for index in used])
        if len(used) != len(self.sources):
            table = replace(table, columns=self.columns.copy())
            table.columns[1] = used.searchsorted(self.columns[1])
        return table


def _numbers(coordinates: Integers, grid: Shape) -> ArrayLike:
    if not grid or not len(coordinates):
        return 0
    try:
        axes = tuple(coordinates.T.astype(np.int64, copy=False))
        return np.asarray(np.ravel_multi_index(axes, grid))
    except ValueError:
        raise InvalidChunkKeyError(f"a chunk lies outside the grid of {grid} chunks") from None
