"""Going through all chunks of an array a few megabytes at a time, however small they are."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from zchunkstore.core.keys import Shape
from zchunkstore.core.ranges import Integers

_MOST_BYTES = 4 * 2**20
_MOST_CHUNKS = 1024


class Batch(NamedTuple):
    box: tuple[slice, ...]
    """The least that holds its chunks."""
    rows: Integers


def batches(lows: Integers, highs: Integers, chunk_shape: Shape, itemsize: int) -> Iterator[Batch]:
    """Neighbouring chunks, each given by a row of `lows` and `highs`. No gap is gone through."""
    if not len(lows):
        return
    cells = lows // np.array(block_of(chunk_shape, highs.max(axis=0), itemsize), np.int64)
    order = np.lexsort(cells.T[::-1]) if chunk_shape else np.arange(len(lows))
    changes = np.flatnonzero(np.diff(cells[order], axis=0).any(axis=1)) + 1
    for first, end in pairwise([0, *changes.tolist(), len(order)]):
        rows = order[first:end]
        low, high = lows[rows].min(axis=0).tolist(), highs[rows].max(axis=0).tolist()
        yield Batch(tuple(map(slice, low, high)), rows)


def block_of(chunk_shape: Shape, shape: Shape | Integers, itemsize: int) -> Shape:
    """The shape of as many neighbouring chunks as make one batch."""
    room = min(_MOST_BYTES // max(math.prod(chunk_shape) * itemsize, 1), _MOST_CHUNKS)
    block = list(chunk_shape)
    for axis in reversed(range(len(block))):
        count = max(min(room, -(-int(shape[axis]) // block[axis])), 1)
        block[axis], room = block[axis] * count, room // count
    return tuple(block)
