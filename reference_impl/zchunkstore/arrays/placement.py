"""Where a box meets the chunk grid: which chunks it touches, and where their values go."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from zchunkstore.arrays.selection import Axis, Box, outer_sum, positions, shifted
from zchunkstore.core.keys import Shape
from zchunkstore.core.ranges import Integers, Values
from zchunkstore.dataset.datatypes import is_machine_learning

_ONE_BY_ONE = 8


class _Cut(dict[int, tuple[slice, Axis]]):
    """One axis of a box, cut at the chunk boundaries.

    Item k is what the kth chunk holds: a slice of the axis, and the positions in the chunk.
    """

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

    def __missing__(self, index: int) -> tuple[slice, Axis]:
        outer = slice(self.bounds.item(index), self.bounds.item(index + 1))
        self[index] = outer, shifted(self.axis[outer], -self.chunks.item(index) * self.length)
        return self[index]


class Placement:
    """The chunks that a box touches are its cells, numbered in C order. It has dimensions."""

    def __init__(self, box: Box, chunk_shape: Shape, grid: Shape, out: Values) -> None:
        self.out = out
        self.cuts = [_Cut(axis, length) for axis, length in zip(box, chunk_shape, strict=True)]
        self._grid = [len(cut.chunks) for cut in self.cuts]
        self.numbers = outer_sum(
            [cut.chunks * math.prod(grid[at + 1 :]) for at, cut in enumerate(self.cuts)]
        )
        """The chunk number of each cell."""

    def _coordinates(self, cells: Any) -> tuple[Any, ...]:
        return np.unravel_index(cells, self._grid)

    def counts(self, cells: Integers) -> Integers:
        """How many elements the box takes from each of these cells."""
        counts = np.ones(len(cells), np.int64)
        for cut, along in zip(self.cuts, self._coordinates(cells), strict=True):
            counts *= cut.bounds[along + 1] - cut.bounds[along]
        return counts

    def shares(self, cells: Integers) -> Iterator[tuple[Values, Box]]:
        """Where each cell's values go, and what the box takes from it, in its own coordinates."""
        along = zip(self.cuts, self._coordinates(cells), strict=True)
        for axes in zip(*(map(cut.__getitem__, at.tolist()) for cut, at in along), strict=True):
            slices, box = zip(*axes, strict=True)
            yield self.out[slices], box

    def inner(self, cell: int) -> Box:
        """What the box takes from a cell."""
        along = zip(self.cuts, self._coordinates(cell), strict=True)
        return [cut[int(at)][1] for cut, at in along]

    @property
    def is_uniform(self) -> bool:
        """Whether all cells have the same `inner`."""
        return all(cut.patterns is None for cut in self.cuts)

    def alike(self, cells: Integers) -> Iterator[tuple[Integers, Box]]:
        """Each of the `groups`, with its `inner`."""
        return ((group, self.inner(cells.item(group[0]))) for group in self.groups(cells))

    def groups(self, cells: Integers) -> list[Integers]:
        """Groups, as indices into `cells`, of the cells that have the same `inner`."""
        varying = zip(self.cuts, self._coordinates(cells), strict=True)
        patterns = np.array([cut.patterns[at] for cut, at in varying if cut.patterns is not None])
        if not len(patterns) or (patterns == patterns[:, :1]).all():
            return [np.arange(len(cells))]
        order = np.lexsort(patterns)
        changes = np.flatnonzero(np.diff(patterns[:, order]).any(axis=0)) + 1
        return [order[low:high] for low, high in pairwise([0, *changes.tolist(), len(order)])]

    def elements(self, cells: Integers) -> tuple[tuple[Integers, ...], tuple[Integers, ...]]:
        """Each element's index in `out`, and in a stack of these cells' whole chunks."""
        counts = self.counts(cells)
        which = np.arange(len(cells)).repeat(counts)
        rest = np.arange(len(which)) - (counts.cumsum() - counts)[which]
        outer, inner = [], []
        for cut, along in zip(self.cuts, self._coordinates(cells), strict=True):
            axis, low = cut.axis, cut.bounds[along]
            rest, at = np.divmod(rest, (cut.bounds[along + 1] - low)[which])
            outer.append(at := at + low[which])
            places = axis.start + at * axis.step if isinstance(axis, range) else axis[at]
            inner.append(places - (cut.chunks[along] * cut.length)[which])
        return tuple(outer), (which, *inner)

    def paste(self, cells: Integers, stack: Values) -> None:
        """Put values from cells that are alike in their places."""
        dtype = self.out.dtype
        if len(cells) < _ONE_BY_ONE or dtype.kind not in "biufc" or is_machine_learning(dtype):
            for (out, _), values in zip(self.shares(cells), stack, strict=True):
                out[...] = values
            return
        shape = stack.shape[1:]
        corners = [total - length + 1 for total, length in zip(self.out.shape, shape, strict=True)]
        every_window = as_strided(self.out, (*corners, *shape), self.out.strides * 2)
        origins = zip(self.cuts, self._coordinates(cells), strict=True)
        every_window[tuple(cut.bounds[along] for cut, along in origins)] = stack
