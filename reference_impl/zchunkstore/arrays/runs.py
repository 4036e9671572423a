"""A box of uncompressed elements, as runs of bytes."""

import math
from collections.abc import Sequence

import numpy as np

from zchunkstore.arrays.selection import Box, outer_sum, positions
from zchunkstore.core.ranges import Buffer, Integers, Values
from zchunkstore.dataset.datatypes import DType

_WIDEST_GAP = 32 * 2**10
"""Long runs take in wider gaps, up to this, since reading them apart means joining them."""


class Runs:
    """One run of `length` bytes for each combination of the box's first `leading` axes.

    Axes join the run, last first, for as long as that skips no more than `gap` at a time.
    """

    def __init__(self, box: Box, strides: Sequence[int], dtype: DType, gap: int) -> None:
        self.box, self.strides, self.dtype = box, strides, dtype
        leading, length, first = len(box), dtype.itemsize, 0
        while leading:
            axis, stride = box[leading - 1], strides[leading - 1]
            reach = int(axis[-1] - axis[0]) * stride
            if reach > (length + max(gap, min(2 * length, _WIDEST_GAP))) * (len(axis) - 1):
                break
            leading, length, first = leading - 1, length + reach, first + int(axis[0]) * stride
        self.leading, self.length = leading, length
        self.first = first
        """The run's offset, less what the leading axes add to it."""
        self.shape = tuple(map(len, box[:leading]))
        self.nbytes = math.prod(self.shape) * length

    def starts(self) -> Integers:
        steps = zip(self.box[: self.leading], self.strides, strict=False)
        return outer_sum([positions(axis) * stride for axis, stride in steps]) + self.first

    def values(self, data: Buffer | Values) -> Values:
        """The box in each of several chunks, from the bytes of their runs."""
        return self.each(data).reshape(-1, *map(len, self.box))

    def each(self, data: Buffer | Values) -> Values:
        """What the box takes from each of the runs that lie in `data` one after the other."""
        shape, strides, picks = [len(data) // self.length], [self.length], []
        for at in range(self.leading, len(self.box)):
            axis = self.box[at]
            if isinstance(axis, range):
                shape.append(len(axis))
                strides.append(self.strides[at] * axis.step if len(axis) > 1 else 0)
            else:
                picks.append((slice(None),) * len(shape) + (axis - axis[0],))
                shape.append(int(axis[-1] - axis[0]) + 1)
                strides.append(self.strides[at])
        values: Values = np.ndarray(shape, self.dtype, data, 0, strides)
        for pick in picks:
            values = values[pick]
        return values
