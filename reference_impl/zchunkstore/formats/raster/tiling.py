"""Tiles that are cut off where the image ends, as Zarr's chunks are not."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from zchunkstore.core.documents import Json
from zchunkstore.core.grid import grid_shape
from zchunkstore.core.keys import Shape
from zchunkstore.core.manifest import Part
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
        if not any(sides) or not (rows := (at_edge == sides).all(axis=1)).any():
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
        chunks = ChunkTable(grid, table.sources, table.columns[:, rows])
        # Along an axis on whose edge they lie, the part's grid has one chunk.
        chunks.columns[0] = np.ravel_multi_index(tuple(cells[rows].T), grid, mode="clip")
        parts.append(Part(tuple(origin), tuple(extent), tuple(step), chunks, codecs=codecs))
    return replace(table, columns=table.columns[:, ~at_edge.any(axis=1)]), parts
