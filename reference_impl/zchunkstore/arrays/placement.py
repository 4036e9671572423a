"""Where a box meets the chunk grid: which chunks it touches, and where their values go."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from zchunkstore.arrays.selection import Axis, Box, outer_sum, positions, shifted, view
from zchunkstore.core.keys import Shape
from zchunkstore.core.ranges import Integers, Values
from zchunkstore.dataset.datatypes import is_machine_learning

_ONE_BY_ONE = 4


class _Cut:
    """One axis of a box, cut at the chunk boundaries."""

    def __init__(self, axis: Axis, length: int) -> None:
        self.axis, self.length = axis, length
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

    def patterns(self, cells: Integers) -> Integers:
        """A number that is equal for chunks from which the same positions are taken."""
        if not isinstance(self.axis, range) or self.length >= 2**31:
            return cells
        low = self.bounds[cells]
        return (
            ((self.axis.start + low * self.axis.step) % self.length << 32)
            + self.bounds[cells + 1]
            - low
        )

    def outer(self, cell: int) -> slice:
        return slice(*self.bounds[cell : cell + 2].tolist())

    def inner(self, cell: int) -> Axis:
        return shifted(self.axis[self.outer(cell)], -int(self.chunks[cell]) * self.length)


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

    def inner(self, cell: int) -> Box:
        """What the box takes from a cell, in the chunk's own coordinates."""
        return [
            cut.inner(along) for cut, along in zip(self.cuts, self._coordinates(cell), strict=True)
        ]

    def destination(self, cell: int) -> Values:
        slices = [
            cut.outer(along) for cut, along in zip(self.cuts, self._coordinates(cell), strict=True)
        ]
        return view(self.out, slices)

    def alike(self, cells: Integers) -> Iterator[slice | Integers]:
        """Groups, as indices into `cells`, of the cells that have the same `inner`."""
        if len(cells) == 1:
            yield slice(None)
            return
        varying = zip(self.cuts, self._coordinates(cells), strict=True)
        patterns = np.array([cut.patterns(along) for cut, along in varying if len(cut.chunks) > 1])
        if (patterns == patterns[:, :1]).all():
            yield slice(None)
            return
        order = np.lexsort(patterns)
        patterns = patterns[:, order]
        yield from np.split(
            order, np.flatnonzero((patterns[:, 1:] != patterns[:, :-1]).any(axis=0)) + 1
        )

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
