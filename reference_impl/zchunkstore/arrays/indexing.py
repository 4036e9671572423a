"""numpy's ways of indexing, reduced to boxes."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from zchunkstore.arrays.points import Cover
from zchunkstore.arrays.selection import Axis, Box, distinct, view
from zchunkstore.core.errors import InvalidSelectionError
from zchunkstore.core.keys import Shape
from zchunkstore.core.ranges import Values

_ALL = slice(None)
_INDEX_WEIGHT = 32
"""Sorting a point into a box takes the time and memory of about this many elements."""


class Selection(NamedTuple):
    boxes: Sequence[Box]
    arrange: Callable[[Iterator[Values]], Any]
    """From the values of each box to the result."""


def select(
    key: Any, shape: Shape, grain: Callable[[], Shape], *, orthogonal: bool = False
) -> Selection:
    """What `key` means to numpy. If `orthogonal`, each array picks along its own axis."""
    afterwards = _expand(key, shape)
    box: list[Axis] = []
    indexed, arrays = [], []
    for at, item in enumerate(afterwards):
        if item is not None and item is not ...:
            axis, afterwards[at] = _axis(item, shape[len(box)])
            box.append(axis)
            indexed.append(at)
            if isinstance(item, np.ndarray):
                arrays.append(at)
    # numpy takes integers beside an array for arrays too, which can move that array's axis.
    if arrays and (orthogonal or (len(arrays) == 1 and int not in map(type, afterwards))):
        return Selection([box], lambda blocks: _one_axis_at_a_time(next(blocks), afterwards))
    if len(arrays) > 1:
        try:
            points = np.broadcast_arrays(*(afterwards[at] for at in arrays))
        except ValueError:
            raise InvalidSelectionError("the index arrays cannot be broadcast together") from None
        dimensions = [indexed.index(at) for at in arrays]
        if _are_scattered(box, dimensions, points[0].size):
            # The points of all the arrays come out along the first one's dimension.
            for at in arrays:
                afterwards[at] = 0
            afterwards[arrays[0]] = np.arange(points[0].size).reshape(points[0].shape)
            cover = Cover(box, dimensions, points, grain())
            boxes = [group.box for group in cover.groups]
            return Selection(boxes, lambda blocks: cover.join(blocks)[tuple(afterwards)])
    return Selection([box], lambda blocks: next(blocks)[tuple(afterwards)])


def _are_scattered(box: Box, dimensions: list[int], count: int) -> bool:
    """Whether the box around the points is much larger than their values, and than their index."""
    around = math.prod(len(box[at]) for at in dimensions)
    return around > 2 * count and math.prod(map(len, box)) > _INDEX_WEIGHT * count


def _expand(key: Any, shape: Shape) -> list[Any]:
    """An int, slice or integer array for each axis, with None and ... left in their places."""
    items: list[Any] = []
    ellipses: list[int] = []
    masks, used = [], 0
    for item in map(_item, key if isinstance(key, tuple) else (key,)):
        if isinstance(item, np.ndarray) and item.dtype == bool:
            masks.append((used, bool(ellipses), item.shape))
            items += item.nonzero()
            used += item.ndim
            continue
        items.append(item)
        if item is ...:
            ellipses.append(len(items))
        elif item is not None:
            used += 1
    rest = len(shape) - used
    if rest < 0 or len(ellipses) > 1:
        raise InvalidSelectionError(f"too many indices for an array of shape {shape}")
    for first, after_ellipsis, found in masks:
        if found != shape[first + rest * after_ellipsis :][: len(found)]:
            raise InvalidSelectionError(f"a mask of shape {found} does not fit the shape {shape}")
    at = ellipses[0] if ellipses else len(items)
    items[at:at] = [_ALL] * rest
    return items


def _item(item: Any) -> Any:
    if type(item) in (int, slice) or item is None or item is ...:
        return item
    array = np.asarray(item)
    if array.dtype.kind in "iu" and not array.ndim:
        return operator.index(array)
    if array.ndim and (array.dtype.kind in "biu" or not array.size):
        return array
    raise InvalidSelectionError(
        f"{item!r} is not an integer, a slice, or an array of integers or booleans"
    )


def _axis(item: Any, length: int) -> tuple[Axis, Any]:
    """The positions to read, and the index that gives `item`'s result from those."""
    if isinstance(item, slice):
        try:
            axis = range(length)[item]
        except (TypeError, ValueError) as error:
            raise InvalidSelectionError(f"{item} is not a valid slice: {error}") from None
        if len(axis) < 2:
            return range(axis.start, axis.start + len(axis)), _ALL
        return (axis, _ALL) if axis.step > 0 else (axis[::-1], slice(None, None, -1))
    if isinstance(item, int):
        _check_bounds(item, item, length)
        return range(item % length, item % length + 1), 0
    if not item.size:
        return range(0), np.zeros(item.shape, np.int64)
    _check_bounds(low := int(item.min()), int(item.max()), length)
    places = item.ravel().astype(np.int64, copy=False)
    found, inverse = distinct(places % length if low < 0 else places)
    return found, inverse.reshape(item.shape)


def _check_bounds(low: int, high: int, length: int) -> None:
    if low < -length or high >= length:
        raise InvalidSelectionError(
            f"index {high if high >= length else low} is outside an axis of length {length}"
        )


def _one_axis_at_a_time(values: Values, items: list[Any]) -> Values:
    dimension = values.ndim
    for item in reversed(items):
        if item is ...:
            continue
        dimension -= item is not None
        if isinstance(item, np.ndarray) and item.ndim == 1 and (item[1:] > item[:-1]).all():
            continue  # It is what was read, in that order.
        values = view(values, [*[_ALL] * dimension, item])
    return values
