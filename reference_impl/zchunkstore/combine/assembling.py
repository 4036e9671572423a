"""From layers to one manifest: those that fit the regular grid are its chunks, the rest parts."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from zchunkstore.combine.encodings import Encoding
from zchunkstore.combine.layers import Layer, can_be_cut, cut
from zchunkstore.core.documents import Json, dump_json
from zchunkstore.core.grid import grid_shape
from zchunkstore.core.keys import Shape
from zchunkstore.core.manifest import Manifest, Part
from zchunkstore.core.source import Source
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.datatypes import data_type_json, element_codec, scalar_json
from zchunkstore.dataset.metadata import ArrayMetadata
from zchunkstore.dataset.virtual import VirtualArray

_SELF_DESCRIBING = {"gzip", "zstd", "blosc", "numcodecs.zlib", "numcodecs.gzip", "numcodecs.bz2"}
"""Codecs whose configuration matters only when encoding."""
_WORTH_A_CHUNK = 16 * 2**10
_FEW_CHUNKS = 2000

Storage = tuple[Shape, bytes | None]
"""A chunk shape, and the codecs if the values need no conversion."""


def assemble(
    layers: list[Layer], shape: Shape, dims: Sequence[str | None] | None, encoding: Encoding
) -> VirtualArray:
    array = _assemble(layers, shape, dims, encoding)
    if array.manifest.parts and (step := _common_step(layers, encoding)):
        recut = _assemble([cut(layer, step) for layer in layers], shape, dims, encoding)
        return array if recut.manifest.parts else recut
    return array


def _assemble(
    layers: list[Layer], shape: Shape, dims: Sequence[str | None] | None, encoding: Encoding
) -> VirtualArray:
    storages = _storages(layers, encoding)
    votes = Counter(s for s, layer in zip(storages, layers, strict=True) if not layer.overlay)
    common = votes.most_common(1)[0][0] if votes else (tuple(max(n, 1) for n in shape), None)
    codecs = layers[storages.index(common)].codecs if common[1] else [element_codec(encoding.dtype)]
    metadata = ArrayMetadata(
        shape, encoding.dtype, common[0], codecs, encoding.fill_value, dims, encoding.attributes
    )
    regular, parts, covered = [], [], False
    for layer, storage in zip(layers, storages, strict=True):
        covered = covered and layer.overlay
        if common[1] and storage == common and not covered and _fits(layer, metadata):
            regular.append(layer)
        else:
            parts.append(_part(layer, metadata))
            covered = True
    return VirtualArray(metadata, Manifest(_table(regular, metadata), parts))


def _storages(layers: list[Layer], encoding: Encoding) -> list[Storage]:
    keys: dict[int, bytes] = {}
    for layer in layers:
        if id(layer.codecs) not in keys:
            keys[id(layer.codecs)] = dump_json([_decodes_like(c, layer) for c in layer.codecs])
    return [
        (layer.chunk_shape, keys[id(layer.codecs)] if _is_direct(layer, encoding) else None)
        for layer in layers
    ]


def _decodes_like(codec: Json, layer: Layer) -> Any:
    name = codec["name"]
    same = name in _SELF_DESCRIBING or (name == "bytes" and layer.dtype.itemsize == 1)
    return name if same else codec


def _is_direct(layer: Layer, encoding: Encoding) -> bool:
    return layer.conversion is None and not layer.start and layer.dtype == encoding.dtype


def _fits(layer: Layer, array: ArrayMetadata) -> bool:
    """A padded chunk fits only at the array's end. Absent chunks must read the same."""
    for at, length, step, end in zip(
        layer.origin, layer.shape, array.chunk_shape, array.shape, strict=True
    ):
        if at % step or (length % step and at + length != end):
            return False
    if layer.fill_value is None:
        return True
    fills = [scalar_json(fill, array.dtype) for fill in (layer.fill_value, array.fill_value)]
    return not layer.overlay and fills[0] == fills[1]


def _part(layer: Layer, array: ArrayMetadata) -> Part:
    return Part(
        layer.origin,
        layer.shape,
        layer.chunk_shape,
        layer.table,
        layer.start,
        None if layer.dtype == array.dtype else data_type_json(layer.dtype),
        None if layer.codecs == array.codecs else layer.codecs,
        None if layer.fill_value is None else scalar_json(layer.fill_value, layer.dtype),
        layer.conversion,
    )


def _table(layers: list[Layer], array: ArrayMetadata) -> ChunkTable:
    grid = array.grid
    if not layers:
        return ChunkTable.build(grid)
    sources: list[Source] = []
    firsts = []
    for layer in layers:
        firsts.append(len(sources))
        sources += layer.table.sources
    counts = [len(layer.table) for layer in layers]
    columns = np.concatenate([layer.table.columns for layer in layers], axis=1)
    columns[1] += np.repeat(firsts, counts)
    left, numbers = columns[0].copy(), np.zeros(columns.shape[1], np.int64)
    for axis in reversed(range(len(grid))):
        left, at = np.divmod(left, np.repeat([layer.table.grid[axis] for layer in layers], counts))
        at += np.repeat([layer.origin[axis] // array.chunk_shape[axis] for layer in layers], counts)
        numbers += at * math.prod(grid[axis + 1 :])
    columns[0] = numbers
    if (numbers[1:] <= numbers[:-1]).any():
        # Of two chunks in one place, the later layer's is on top.
        columns = columns[:, len(numbers) - 1 - np.unique(numbers[::-1], return_index=True)[1]]
    return ChunkTable(grid, sources, np.ascontiguousarray(columns))


def _common_step(layers: list[Layer], encoding: Encoding) -> int | None:
    """Uncompressed files of different lengths can share a grid, if the chunks stay of use."""
    first = layers[0]
    if not first.shape or not all(_is_direct(one, encoding) and can_be_cut(one) for one in layers):
        return None
    lengths = [(one.origin[0], one.shape[0], one.chunk_shape[0]) for one in layers]
    step = math.gcd(*(n for at, length, own in lengths for n in (at, length, own * (own < length))))
    chunk_shape = (step, *first.chunk_shape[1:])
    after = sum(math.prod(grid_shape(layer.shape, chunk_shape)) for layer in layers)
    is_large = math.prod(chunk_shape) * first.dtype.itemsize >= _WORTH_A_CHUNK
    return step if is_large or after <= max(_FEW_CHUNKS, 2 * len(layers)) else None
