"""Scattered points, covered with boxes. One box around them all could be the whole array."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from zchunkstore.arrays.selection import Axis, Box, distinct, positions, view
from zchunkstore.core.keys import Shape
from zchunkstore.core.ranges import Integers, Values

LARGEST_BOX = 2**22
"""In elements. A box with more is cut, as long as that makes no grain be read twice."""
_BOX_COST, _GRAIN_COST = 2**15, 2**11
"""Planning a box, and finding a grain, take about as long as decoding this many elements."""


class _Group(NamedTuple):
    box: Box
    rows: Integers
    """Which of the points it holds."""
    picks: Sequence[Integers]
    """Where they are in the box, along each of their dimensions."""
    window: Sequence[slice]
    """Its share of each dimension that the points leave whole."""


class Cover:
    """`picks` index the `dimensions` of `box`. A `grain` is the least that is worth reading."""

    def __init__(
        self, box: Box, dimensions: list[int], picks: Sequence[Integers], grain: Shape
    ) -> None:
        self.dimensions, self.grain = dimensions, grain
        self.others = [at for at in range(len(box)) if at not in dimensions]
        self.shape = [picks[0].size, *(len(box[at]) for at in self.others)]
        flat = [pick.ravel() for pick in picks]
        self.places = [positions(box[at])[pick] for at, pick in zip(dimensions, flat, strict=True)]
        self.cells = np.stack(
            [place // grain[at] for at, place in zip(dimensions, self.places, strict=True)]
        )
        order = np.lexsort(self.cells[::-1])
        self._opens_a_grain = np.ones(len(order), bool)
        self._opens_a_grain[order[1:]] = np.diff(self.cells[:, order]).any(axis=0)
        window = [slice(0, length) for length in self.shape[1:]]
        self.groups = list(self._cover(list(box), order, window))

    def _cover(self, box: list[Axis], rows: Integers, window: list[slice]) -> Iterator[_Group]:
        box, picks = list(box), []
        for at, place in zip(self.dimensions, self.places, strict=True):
            box[at], pick = distinct(place[rows])
            picks.append(pick)
        size, with_points = math.prod(map(len, box)), int(self._opens_a_grain[rows].sum())
        if with_points > 1:
            wasteful = self._is_wasteful(box, with_points)
            if wasteful or size > LARGEST_BOX:
                cells = next(along for along in self.cells[:, rows] if along[0] != along[-1])
                for share in _shares(cells, len(rows) if wasteful else size // LARGEST_BOX + 1):
                    yield from self._cover(box, rows[share], window)
                return
        yield from self._slabs(_Group(box, rows, picks, window))

    def _is_wasteful(self, box: Box, with_points: int) -> bool:
        """Whether a box for each grain that has points would cost less than this one."""
        counts = [_count_cells(axis, step) for axis, step in zip(box, self.grain, strict=True)]
        grain = math.prod(self.grain) + _GRAIN_COST
        through = math.prod(counts[at] for at in self.others) * grain
        return math.prod(counts) * grain > with_points * (through + _BOX_COST)

    def _slabs(self, group: _Group) -> Iterator[_Group]:
        size = math.prod(map(len, group.box))
        for other, at in enumerate(self.others if size > LARGEST_BOX else ()):
            shares = _shares(positions(group.box[at]) // self.grain[at], size // LARGEST_BOX + 1)
            if len(shares) > 1:
                for share in shares:
                    box, window = list(group.box), list(group.window)
                    box[at], start = box[at][share], window[other].start
                    window[other] = slice(start + share.start, start + share.stop)
                    yield from self._slabs(group._replace(box=box, window=window))
                return
        yield group

    def join(self, blocks: Iterable[Values]) -> Values:
        """From the values of each box: the points along their first dimension, the others of 1."""
        for at, (block, group) in enumerate(zip(blocks, self.groups, strict=True)):
            if not at:
                values = np.empty(self.shape, block.dtype)
            by_point = block.transpose(*self.dimensions, *self.others)[tuple(group.picks)]
            view(values, [slice(None), *group.window])[group.rows] = by_point
        first, *rest = self.dimensions
        return np.expand_dims(np.moveaxis(values, 0, first), rest)


def _count_cells(axis: Axis, step: int) -> int:
    if isinstance(axis, range):
        return min(len(axis), axis[-1] // step - axis[0] // step + 1)
    return int(np.count_nonzero(np.diff(axis // step))) + 1


def _shares(cells: Integers, count: int) -> list[slice]:
    """About `count` slices of sorted cell numbers, none of which cuts a cell in two."""
    edges = [0, *(np.flatnonzero(np.diff(cells)) + 1).tolist()]
    return [slice(*ends) for ends in pairwise([*edges[:: max(len(edges) // count, 1)], len(cells)])]
