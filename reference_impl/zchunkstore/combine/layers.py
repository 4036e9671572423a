"""A file's chunks, turned and moved to where they lie in the combined array."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zchunkstore.core.documents import Json
from zchunkstore.core.keys import Shape
from zchunkstore.core.manifest import Manifest
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.datatypes import DType, parse_data_type, parse_scalar
from zchunkstore.dataset.metadata import ArrayMetadata, named


@dataclass(slots=True)
class Layer:
    """Like a part, but with nothing left to the array that it lies in."""

    origin: Shape
    shape: Shape
    chunk_shape: Shape
    table: ChunkTable
    dtype: DType
    codecs: Sequence[Json]
    fill_value: Any
    """None if no chunk is absent, or absent ones show what is below."""
    start: Shape | None = None
    conversion: Json | None = None
    overlay: bool = False
    """Whether it was a part in its file, and so lies on that file's other layers."""


def layers_of(metadata: ArrayMetadata, manifest: Manifest) -> list[Layer]:
    def unless_full(table: ChunkTable, fill: Any) -> Any:
        return fill if len(table) < math.prod(table.grid) else None

    shape, table = metadata.shape, manifest.chunks.load()
    fill = unless_full(table, metadata.fill_value)
    origin = (0,) * len(shape)
    layers = [
        Layer(origin, shape, metadata.chunk_shape, table, metadata.dtype, metadata.codecs, fill)
    ]
    for part in manifest.parts:
        table = part.chunks.load()
        dtype = metadata.dtype if part.data_type is None else parse_data_type(part.data_type)
        fill = None if part.fill_value is None else parse_scalar(part.fill_value, dtype)
        codecs = metadata.codecs if part.codecs is None else [named(one) for one in part.codecs]
        start = part.start if part.start and any(part.start) else None
        layers.append(
            Layer(
                part.origin, part.shape, part.chunk_shape, table, dtype, codecs,
                unless_full(table, fill), start, part.conversion, overlay=True,
            )
        )  # fmt: skip
    return layers


def repeated(layer: Layer, counts: Shape) -> Layer:
    """With new axes in front, along which the same chunks are referred to again."""
    table, copies, zeros = layer.table, math.prod(counts), (0,) * len(counts)
    columns = table.columns
    if copies != 1:
        columns = np.tile(columns, copies)
        columns[0] += np.repeat(np.arange(copies) * math.prod(table.grid), len(table))
    return replace(
        layer,
        origin=zeros + layer.origin,
        shape=counts + layer.shape,
        chunk_shape=(1,) * len(counts) + layer.chunk_shape,
        table=ChunkTable(counts + table.grid, table.sources, columns),
        codecs=_with_axes(layer.codecs, len(counts)),
        start=layer.start and zeros + layer.start,
    )


def _with_axes(codecs: Sequence[Any], count: int) -> Sequence[Json]:
    changed = []
    for codec in map(named, codecs):
        settings = codec["configuration"]
        if codec["name"] == "transpose":
            settings = {"order": [*range(count), *(axis + count for axis in settings["order"])]}
        elif codec["name"] == "sharding_indexed":
            settings = settings | {
                "chunk_shape": [1] * count + list(settings["chunk_shape"]),
                "codecs": _with_axes(settings["codecs"], count),
                "index_codecs": _with_axes(settings["index_codecs"], count),
            }
        changed.append({"name": codec["name"], "configuration": settings})
    return codecs if changed == codecs else changed


def transposed(layer: Layer, order: Sequence[int]) -> Layer:
    """Axis k of the result is axis order[k] of the layer. The bytes stay as they are."""

    def turned(vector: Shape) -> Shape:
        return tuple(vector[axis] for axis in order)

    codecs, stored = list(layer.codecs), np.argsort(order)
    if codecs[0]["name"] == "transpose":
        stored = stored[list(codecs.pop(0)["configuration"]["order"])]
    if (stored != np.arange(len(order))).any():
        codecs.insert(0, {"name": "transpose", "configuration": {"order": stored.tolist()}})
    old = layer.table
    _, source, offset, size, stride, count = old.columns
    table = ChunkTable.build(
        turned(old.grid), old.sources, coordinates=old.coordinates()[:, list(order)],
        source=source, offset=offset, size=size, stride=stride, count=count,
    )  # fmt: skip
    return replace(
        layer,
        origin=turned(layer.origin),
        shape=turned(layer.shape),
        chunk_shape=turned(layer.chunk_shape),
        table=table,
        codecs=codecs,
        start=layer.start and turned(layer.start),
    )


def can_be_cut(layer: Layer) -> bool:
    """Whether its chunks are plain bytes, whose steps along the first axis have known offsets."""
    if [codec["name"] for codec in layer.codecs] != ["bytes"] or layer.start:
        return False
    size, count = layer.table.column("size"), layer.table.column("count")
    whole = size * count == math.prod(layer.chunk_shape) * layer.dtype.itemsize
    return bool((whole & ((count == 1) | (count == layer.chunk_shape[0]))).all())


def cut(layer: Layer, step: int) -> Layer:
    """The same bytes, as chunks of `step` along the first axis."""
    old, rest = layer.table, math.prod(layer.table.grid[1:])
    grid = (-(-layer.shape[0] // step), *old.grid[1:])
    each = min(layer.chunk_shape[0] // step, grid[0])
    number, source, offset, _, stride, count = np.repeat(old.columns, each, axis=1)
    within = np.tile(np.arange(each), len(old))
    record = math.prod(layer.chunk_shape[1:]) * layer.dtype.itemsize
    strided = (count > 1) & (step > 1)
    columns = np.stack([
        (number // rest * each + within) * rest + number % rest,
        source,
        offset + within * step * np.where(count > 1, stride, record),
        np.where(strided, record, record * step),
        np.where(strided, stride, 0),
        np.where(strided, step, 1),
    ])  # fmt: skip
    columns = columns[:, np.argsort(columns[0])]
    table = ChunkTable(grid, old.sources, columns[:, columns[0] < math.prod(grid)])
    return replace(layer, chunk_shape=(step, *layer.chunk_shape[1:]), table=table)
