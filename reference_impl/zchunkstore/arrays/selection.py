"""Boxes: increasing positions along each axis."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from zchunkstore.core.keys import Shape
from zchunkstore.core.ranges import Integers, Values

Axis = range | Integers
"""Strictly increasing positions along one axis."""
Box = Sequence[Axis]
"""An axis for each dimension. It selects every combination of their positions."""


def box_shape(box: Box) -> Shape:
    return tuple(map(len, box))


def shifted(axis: Axis, by: int) -> Axis:
    return (
        range(axis.start + by, axis.stop + by, axis.step) if isinstance(axis, range) else axis + by
    )


def positions(axis: Axis) -> Integers:
    return np.arange(axis.start, axis.stop, axis.step) if isinstance(axis, range) else axis


def count_below(axis: Axis, limit: int) -> int:
    if isinstance(axis, range):
        return len(range(axis.start, min(axis.stop, limit), axis.step))
    return int(axis.searchsorted(limit))


def outer_sum(terms: Sequence[Integers]) -> Integers:
    """Every sum of one item from each array, in C order."""
    total = terms[0] if terms else np.zeros(1, np.int64)
    for term in terms[1:]:
        total = total + term if len(term) == 1 else (total[:, None] + term).ravel()
    return total


def view(values: Values, items: Sequence[Any]) -> Values:
    """`values[items]`, which stays an array even if it has no dimensions."""
    key: Any = (*items, ...)
    return cast(Values, values[key])


def take(values: Values, box: Box) -> Values:
    """The box out of the last dimensions of `values`."""
    slices = [
        slice(axis.start, axis.stop, axis.step) if isinstance(axis, range) else slice(None)
        for axis in box
    ]
    values = values[(..., *slices)]
    for dimension, axis in enumerate(box, values.ndim - len(box)):
        if not isinstance(axis, range):
            values = values[(slice(None),) * dimension + (axis,)]
    return values


def distinct(places: Integers) -> tuple[Axis, Integers]:
    """The positions among `places`, and where each of `places` is among those."""
    if len(places) == 1:
        return range(places.item(), places.item() + 1), np.zeros(1, np.int64)
    low, high = int(places.min()), int(places.max())
    if high - low < 4 * len(places):
        present = np.zeros(high - low + 1, bool)
        present[places - low] = True
        found, inverse = np.flatnonzero(present) + low, (present.cumsum() - 1)[places - low]
    else:
        found, inverse = np.unique(places, return_inverse=True)
    return range(low, high + 1) if len(found) == high - low + 1 else found, inverse
