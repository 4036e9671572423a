"""Showing a box of one array inside another, as parts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import repeat
from operator import add, floordiv, mod, sub
from typing import Any

import numpy as np

from zchunkstore.core.grid import grid_shape
from zchunkstore.core.keys import Shape
from zchunkstore.core.manifest import Part
from zchunkstore.core.table import COLUMNS, ChunkTable
from zchunkstore.dataset.datatypes import DType, data_type_json, element_codec, scalar_json
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.building import chunked


def clipped(table: ChunkTable, grid: Shape, first: Sequence[int] | None = None) -> ChunkTable:
    """The chunks that fall on another grid, which starts at the chunk `first`."""
    if grid == table.grid and not any(first or ()):
        return table
    if first is not None and 0 not in grid and grid and math.prod(grid) < len(table):
        wanted = np.indices(grid).reshape(len(grid), -1) + np.array(first)[:, None]
        table = table.select(np.ravel_multi_index(tuple(wanted), table.grid))
    cells = table.coordinates() - np.array(first or [0] * len(grid), np.int64)
    inside = ((cells >= 0) & (cells < grid)).all(axis=1)
    columns = dict(zip(COLUMNS[1:], table.columns[1:, inside], strict=True))
    return ChunkTable.build(grid, table.sources, coordinates=cells[inside], **columns)


def as_parts(array: VirtualArray) -> list[Part]:
    """Parts that say all about themselves, and together paint the whole array."""
    metadata = array.metadata
    whole = Part(
        (0,) * len(metadata.shape),
        metadata.shape,
        metadata.chunk_shape,
        array.manifest.chunks,
        fill_value=scalar_json(metadata.fill_value, metadata.dtype),
    )
    return [
        replace(
            part,
            data_type=part.data_type or data_type_json(metadata.dtype),
            codecs=part.codecs or metadata.codecs,
        )
        for part in (whole, *array.manifest.parts)
    ]


def windows(parts: Sequence[Part], start: Shape, shape: Shape, origin: Shape) -> Iterator[Part]:
    """What the parts paint in the box at `start`, moved so that the box lies at `origin`."""
    for part in parts:
        low = tuple(map(max, part.origin, start))
        ends = map(min, map(add, part.origin, part.shape), map(add, start, shape))
        extent = tuple(map(sub, ends, low))
        if min(extent, default=1) <= 0:
            continue
        skipped = tuple(map(add, map(sub, low, part.origin), part.start or repeat(0)))
        inner = tuple(map(mod, skipped, part.chunk_shape))
        grid = grid_shape(tuple(map(add, inner, extent)), part.chunk_shape)
        yield replace(
            part,
            origin=tuple(map(add, map(sub, low, start), origin)),
            shape=extent,
            chunks=clipped(
                part.chunks.load(), grid, list(map(floordiv, skipped, part.chunk_shape))
            ),
            start=inner if any(inner) else None,
        )


def with_axes(part: Part, axes: Sequence[int | None]) -> Part:
    """The part with only these of its axes, in order, and an axis of length 1 for each None.

    The axes that go must have length 1, as must its chunks along them.
    """

    def picked(values: Sequence[int], new: int) -> Shape:
        return tuple(new if axis is None else values[axis] for axis in axes)

    table = part.chunks.load()
    return replace(
        part,
        origin=picked(part.origin, 0),
        shape=picked(part.shape, 1),
        chunk_shape=picked(part.chunk_shape, 1),
        chunks=replace(table, grid=picked(table.grid, 1)),
        start=part.start and picked(part.start, 0),
    )


def unwritten(shape: Shape, dtype: DType, fill_value: Any, chunk_bytes: int) -> VirtualArray:
    """An array with no chunks of its own."""
    steps, room = [], max(chunk_bytes // max(dtype.itemsize, 1), 1)
    for length in reversed(shape):
        steps.append(max(min(length, room), 1))
        room //= steps[-1]
    steps.reverse()
    nothing = ChunkTable.build(grid_shape(shape, tuple(steps)))
    return chunked(shape, dtype, steps, [element_codec(dtype)], nothing, fill_value=fill_value)
