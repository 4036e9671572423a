"""numpy's ways of indexing, reduced to one: increasing positions along each axis."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from zchunkstore.core.errors import InvalidSelectionError
from zchunkstore.core.keys import Shape
from zchunkstore.core.ranges import Integers, Values

Axis = range | Integers
"""Strictly increasing positions along one axis."""
Box = Sequence[Axis]
"""An axis for each dimension. It selects every combination of their positions."""


@dataclass(frozen=True)
class Selection:
    boxes: Sequence[Box]
    arrange: Callable[[list[Values]], Any]
    """From the values of each box to the result."""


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


def select(key: Any, shape: Shape, chunk_shape: Shape, *, orthogonal: bool = False) -> Selection:
    """What `key` means to numpy. If `orthogonal`, each array picks along its own axis."""
    items = _expand(key, shape)
    indexed = [at for at, item in enumerate(items) if item is not None and item is not ...]
    arrays = [at for at in indexed if isinstance(items[at], np.ndarray)]
    box: list[Axis] = []
    afterwards = list(items)
    for at, length in zip(indexed, shape, strict=True):
        axis, afterwards[at] = _axis(items[at], length)
        box.append(axis)
    if orthogonal and arrays:
        return Selection(
            [box], lambda blocks: _one_axis_at_a_time(blocks[0], [afterwards[at] for at in indexed])
        )
    if len(arrays) > 1:
        try:
            points = np.broadcast_arrays(*(afterwards[at] for at in arrays))
        except ValueError:
            raise InvalidSelectionError("the index arrays cannot be broadcast together") from None
        dimensions = [indexed.index(at) for at in arrays]
        if math.prod(len(box[dimension]) for dimension in dimensions) > 2 * points[0].size > 0:
            # The points of all the arrays come out along the first one's dimension.
            for at in arrays:
                afterwards[at] = 0
            afterwards[arrays[0]] = np.arange(points[0].size).reshape(points[0].shape)
            return _scattered(box, dimensions, points, chunk_shape, tuple(afterwards))
    return Selection([box], lambda blocks: blocks[0][tuple(afterwards)])


def _expand(key: Any, shape: Shape) -> list[Any]:
    """An int, slice or integer array for each axis, with None and ... left in their places."""
    given = [_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    used = sum(
        item.ndim if _is_mask(item) else item is not None and item is not ... for item in given
    )
    ellipses = sum(item is ... for item in given)
    if used > len(shape) or ellipses > 1:
        raise InvalidSelectionError(f"too many indices for an array of shape {shape}")
    rest = [slice(None)] * (len(shape) - used)
    items: list[Any] = []
    dimension = 0
    for item in given:
        if _is_mask(item):
            if item.shape != shape[dimension : dimension + item.ndim]:
                raise InvalidSelectionError(
                    f"a mask of shape {item.shape} does not fit the shape {shape}"
                )
            items += item.nonzero()
            dimension += item.ndim
        else:
            items += [item, *rest] if item is ... else [item]
            dimension += len(rest) if item is ... else item is not None
    return items if ellipses else items + rest


def _item(item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice) or type(item) is int:
        return item
    array = np.asarray(item)
    if array.dtype.kind in "iu" and not array.ndim:
        return operator.index(array)
    if array.ndim and (array.dtype.kind in "biu" or not array.size):
        return array
    raise InvalidSelectionError(
        f"{item!r} is not an integer, a slice, or an array of integers or booleans"
    )


def _is_mask(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.dtype == bool


def _axis(item: Any, length: int) -> tuple[Axis, Any]:
    """The positions to read, and the index that gives `item`'s result from those."""
    if isinstance(item, slice):
        try:
            axis = range(length)[item]
        except (TypeError, ValueError) as error:
            raise InvalidSelectionError(f"{item} is not a valid slice: {error}") from None
        if len(axis) < 2:
            return range(axis.start, axis.start + len(axis)), slice(None)
        return (axis, slice(None)) if axis.step > 0 else (axis[::-1], slice(None, None, -1))
    low, high = (
        (item, item)
        if isinstance(item, int)
        else (item.min(), item.max())
        if item.size
        else (0, -1)
    )
    if not -length <= low or high >= length:
        raise InvalidSelectionError(
            f"index {high if high >= length else low} is outside an axis of length {length}"
        )
    if isinstance(item, int):
        return range(item % length, item % length + 1), 0
    unique, inverse = np.unique(item.astype(np.int64) % max(length, 1), return_inverse=True)
    return unique, inverse.reshape(item.shape)


def _one_axis_at_a_time(values: Values, items: list[Any]) -> Values:
    for dimension, item in reversed(list(enumerate(items))):
        values = view(values, [*[slice(None)] * dimension, item])
    return values


def _scattered(
    box: Box,
    dimensions: list[int],
    points: Sequence[Integers],
    chunk_shape: Shape,
    afterwards: tuple[Any, ...],
) -> Selection:
    """A box for each chunk with points in it, since one around all could be the whole array."""
    places = np.stack(
        [positions(box[d])[point.ravel()] for d, point in zip(dimensions, points, strict=True)]
    )
    chunks = places // np.array([chunk_shape[d] for d in dimensions])[:, None]
    order = np.lexsort(chunks[::-1])
    groups = np.split(order, np.flatnonzero(np.diff(chunks[:, order]).any(axis=0)) + 1)
    boxes, picks = [], []
    for group in groups:
        small, pick = list(box), []
        for dimension, place in zip(dimensions, places[:, group], strict=True):
            small[dimension], inverse = np.unique(place, return_inverse=True)
            pick.append(inverse)
        boxes.append(small)
        picks.append(tuple(pick))

    def arrange(blocks: list[Values]) -> Any:
        front = range(len(dimensions))
        shape = [1 if dimension in dimensions else len(axis) for dimension, axis in enumerate(box)]
        shape[dimensions[0]] = len(order)
        values = np.empty(shape, blocks[0].dtype)
        by_point = view(np.moveaxis(values, dimensions, front), [slice(None), *[0] * front[-1]])
        for block, group, pick in zip(blocks, groups, picks, strict=True):
            by_point[group] = np.moveaxis(block, dimensions, front)[pick]
        return values[afterwards]

    return Selection(boxes, arrange)
