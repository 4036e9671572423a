"""Where a box meets the chunk grid: which chunks it touches, and where their values go."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from zchunkstore.arrays.selection import Axis, Box, outer_sum, positions, shifted
from zchunkstore.core.keys import Shape
from zchunkstore.core.ranges import Integers, Values
from zchunkstore.dataset.datatypes import is_machine_learning

_ONE_BY_ONE = 8


class _Cut:
    """One axis of a box, cut at the chunk boundaries."""

    def __init__(self, axis: Axis, length: int) -> None:
        self.axis, self.length = axis, length
        self._shares: dict[int, tuple[slice, Axis]] = {}
        first, last = int(axis[0]) // length, int(axis[-1]) // length
        self.chunks: Integers
        self.bounds: Integers
        """Chunk k holds the positions from bounds[k] to bounds[k + 1] of the axis."""
        if first == last:
            self.chunks, self.bounds = np.array([first]), np.array([0, len(axis)])
        elif isinstance(axis, range) and axis.step <= length:
            edges = np.arange(first, last + 2)
            self.chunks, self.bounds = (
                edges[:-1],
                (edges * length + (axis.step - 1 - axis.start)) // axis.step,
            )
            self.bounds[0], self.bounds[-1] = 0, len(axis)
        else:
            chunks = positions(axis) // length
            self.bounds = np.concatenate([[0], np.flatnonzero(np.diff(chunks)) + 1, [len(axis)]])
            self.chunks = chunks[self.bounds[:-1]]

    @cached_property
    def patterns(self) -> Integers | None:
        """Numbers that are equal for chunks that give the same positions. None if all do."""
        axis, low = self.axis, self.bounds[:-1]
        if len(low) == 1:
            return None
        if not isinstance(axis, range) or self.length >= 2**31:
            return low
        patterns = ((axis.start + low * axis.step) % self.length << 32) + self.bounds[1:] - low
        return None if (patterns == patterns[0]).all() else patterns

    def share(self, index: int) -> tuple[slice, Axis]:
        """What one of the chunks holds: a slice of the axis, and the positions in the chunk."""
        if (known := self._shares.get(index)) is None:
            outer = slice(self.bounds.item(index), self.bounds.item(index + 1))
            inner = shifted(self.axis[outer], -self.chunks.item(index) * self.length)
            known = self._shares[index] = outer, inner
        return known


class Placement:
    """The chunks that a box touches are its cells, numbered in C order."""

    def __init__(self, box: Box, chunk_shape: Shape, grid: Shape, out: Values) -> None:
        self.out = out
        self.cuts = [_Cut(axis, length) for axis, length in zip(box, chunk_shape, strict=True)]
        self.numbers = outer_sum(
            [cut.chunks * math.prod(grid[at + 1 :]) for at, cut in enumerate(self.cuts)]
        )
        """The chunk number of each cell."""

    def _coordinates(self, cells: Any) -> tuple[Any, ...]:
        return np.unravel_index(cells, [len(cut.chunks) for cut in self.cuts]) if self.cuts else ()

    def counts(self, cells: Integers) -> Integers:
        """How many elements the box takes from each of these cells."""
        counts = np.ones(len(cells), np.int64)
        for cut, along in zip(self.cuts, self._coordinates(cells), strict=True):
            counts *= cut.bounds[along + 1] - cut.bounds[along]
        return counts

    def share(self, cell: int) -> tuple[Values, Box]:
        """Where a cell's values go, and what the box takes from it in the chunk's coordinates."""
        slices: list[Any] = [...]
        box = []
        for cut in reversed(self.cuts):
            cell, index = divmod(cell, len(cut.chunks))
            outer, inner = cut.share(index)
            slices.append(outer)
            box.append(inner)
        return self.out[tuple(slices[::-1])], box[::-1]

    def destination(self, cell: int) -> Values:
        return self.share(cell)[0]

    def inner(self, cell: int) -> Box:
        return self.share(cell)[1]

    @property
    def is_uniform(self) -> bool:
        """Whether all cells have the same `inner`."""
        return all(cut.patterns is None for cut in self.cuts)

    def alike(self, cells: Integers) -> Iterator[tuple[slice | Integers, Box]]:
        """Groups, as indices into `cells`, of the cells that have the same `inner`, with that."""
        varying = zip(self.cuts, self._coordinates(cells), strict=True)
        patterns = np.array([cut.patterns[at] for cut, at in varying if cut.patterns is not None])
        if not len(patterns) or (patterns == patterns[:, :1]).all():
            yield slice(None), self.inner(cells.item(0))
            return
        order = np.lexsort(patterns)
        changes = np.flatnonzero(np.diff(patterns[:, order]).any(axis=0)) + 1
        for group in np.split(order, changes):
            yield group, self.inner(cells.item(group[0]))

    def paste(self, cells: Integers, stack: Values) -> None:
        """Put values from cells that are alike in their places."""
        dtype = self.out.dtype
        if len(cells) < _ONE_BY_ONE or dtype.kind not in "biufc" or is_machine_learning(dtype):
            for at, cell in enumerate(cells.tolist()):
                self.destination(cell)[...] = stack[at, ...]
            return
        shape = stack.shape[1:]
        corners = [total - length + 1 for total, length in zip(self.out.shape, shape, strict=True)]
        every_window = as_strided(self.out, (*corners, *shape), self.out.strides * 2)
        origins = zip(self.cuts, self._coordinates(cells), strict=True)
        every_window[tuple(cut.bounds[along] for cut, along in origins)] = stack
