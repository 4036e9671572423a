"""Tiles that are cut off where the image ends, as Zarr's chunks are not."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from zchunkstore.core.documents import Json
from zchunkstore.core.grid import grid_shape
from zchunkstore.core.keys import Shape
from zchunkstore.core.manifest import Part
from zchunkstore.core.ranges import Integers, Values
from zchunkstore.core.table import ChunkTable


def split_edges(
    table: ChunkTable,
    shape: Shape,
    tile: Shape,
    cropped: Collection[int],
    codecs: Sequence[Json] | None = None,
) -> tuple[ChunkTable, list[Part]]:
    """The whole tiles, and a part for each edge or corner whose tiles are stored shorter.

    Tiles are cut off along the axes in `cropped`, and padded along the others.
    """
    ragged = [axis for axis in cropped if shape[axis] % tile[axis]]
    if not ragged:
        return table, []
    cells = table.coordinates()
    at_edge = cells[:, ragged] == np.array(table.grid)[ragged] - 1
    parts = []
    for sides in product((False, True), repeat=len(ragged)):
        rows = (at_edge == sides).all(axis=1)
        if not any(sides) or not rows.any():
            continue
        origin, extent, step = [0] * len(shape), list(shape), list(tile)
        for axis, last in zip(ragged, sides, strict=True):
            whole = shape[axis] - shape[axis] % tile[axis]
            if last:
                origin[axis] = whole
                extent[axis] = step[axis] = shape[axis] - whole
            else:
                extent[axis] = whole
        grid = grid_shape(tuple(extent), tuple(step))
        chunks = regridded(table, rows, grid, cells[rows] - np.floor_divide(origin, tile))
        parts.append(Part(tuple(origin), tuple(extent), tuple(step), chunks, codecs=codecs))
    return replace(table, columns=table.columns[:, ~at_edge.any(axis=1)]), parts


def regridded(table: ChunkTable, rows: Values, grid: Shape, cells: Integers) -> ChunkTable:
    """Some rows of a table, at these cells of another grid."""
    _, source, offset, size, stride, count = table.columns[:, rows]
    return ChunkTable.build(
        grid, table.sources, coordinates=cells, source=source, offset=offset, size=size,
        stride=stride, count=count,
    )  # fmt: skip
