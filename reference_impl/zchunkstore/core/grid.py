"""The chunk grid, with chunks numbered in C order."""

import math

from zchunkstore.core.errors import LimitExceededError
from zchunkstore.core.keys import Shape
from zchunkstore.core.limits import MAX_INTEGER


def grid_shape(shape: Shape, chunk_shape: Shape) -> Shape:
    grid = tuple(-(-length // step) for length, step in zip(shape, chunk_shape, strict=True))
    if math.prod(grid) > MAX_INTEGER:
        raise LimitExceededError(
            f"a grid of {grid} chunks has more than 2^53 - 1 of them", "MAN-034"
        )
    return grid


def chunk_number(coordinates: Shape, grid: Shape) -> int:
    number = 0
    for index, count in zip(coordinates, grid, strict=True):
        number = number * count + index
    return number
