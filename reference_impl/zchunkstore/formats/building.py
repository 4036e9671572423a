"""The three ways in which scanners describe an array: chunked, contiguous or inline."""

import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from zchunkstore.core.documents import Json
from zchunkstore.core.grid import grid_shape
from zchunkstore.core.keys import Shape
from zchunkstore.core.manifest import Manifest, Part
from zchunkstore.core.ranges import Values
from zchunkstore.core.source import Source
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.datatypes import (
    STRING,
    default_fill,
    element_codec,
    encode_values,
    is_variable_length,
    native,
)
from zchunkstore.dataset.metadata import ArrayMetadata
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.interface import DEFAULT_CHUNK_BYTES
from zchunkstore.formats.source_file import SourceFile

INLINE_LIMIT = 2**20
"""Data that cannot be referenced is copied into the manifest up to this many bytes."""
_COMPRESS_INLINE_ABOVE = 2**10
_DIVISORS_TRIED = 2**16

Names = Sequence[str | None] | None
Attributes = Mapping[str, Any] | None


def codec(name: str, **configuration: Any) -> Json:
    return {"name": name, "configuration": configuration}


def chunked(
    shape: Sequence[int],
    dtype: DTypeLike,
    chunk_shape: Sequence[int],
    codecs: Sequence[Json],
    chunks: ChunkTable,
    *,
    parts: Sequence[Part] = (),
    fill_value: Any = None,
    dims: Names = None,
    attrs: Attributes = None,
) -> VirtualArray:
    """An array whose chunks the format has chosen. `codecs` is a whole Zarr v3 list."""
    kind = native(np.dtype(dtype))
    fill = default_fill(kind) if fill_value is None else fill_value
    if not is_variable_length(kind):
        fill = np.asarray(fill).astype(kind)[()]
    steps = tuple(max(int(step), 1) for step in chunk_shape)
    metadata = ArrayMetadata(tuple(map(int, shape)), kind, steps, codecs, fill, dims, attrs or {})
    return VirtualArray(metadata, Manifest(chunks, parts))


def contiguous(
    file: SourceFile,
    offset: int,
    shape: Sequence[int],
    dtype: DTypeLike,
    *,
    order: str = "C",
    stride: int | None = None,
    chunk_bytes: int = DEFAULT_CHUNK_BYTES,
    fill_value: Any = None,
    dims: Names = None,
    attrs: Attributes = None,
) -> VirtualArray:
    """Uncompressed elements of `dtype`, byte order included, cut into chunks of a useful size.

    With `stride`, the steps of the slowest dimension lie that many bytes apart.
    """
    stored, flip = np.dtype(dtype), -1 if order == "F" else 1
    lengths = tuple(map(int, shape))[::flip]
    codecs = [element_codec(stored)]
    if order == "F" and len(lengths) > 1:
        codecs.insert(0, codec("transpose", order=list(range(len(lengths)))[::-1]))
    strides = [math.prod(lengths[at + 1 :]) * stored.itemsize for at in range(len(lengths))]
    steps = _chunk_shape(lengths, strides, chunk_bytes)
    record = strides[0] if lengths else stored.itemsize
    if stride is not None and lengths:
        strides[0] = stride
    if 0 not in lengths:
        file.require(
            offset,
            sum((n - 1) * s for n, s in zip(lengths, strides, strict=True)) + stored.itemsize,
        )

    def table(start: int, extent: Shape, chunk: Shape, grid: Shape) -> ChunkTable:
        whole = [length // step for length, step in zip(extent, chunk, strict=True)]
        if math.prod(whole) == 1:
            places: dict[str, Any] = {"offset": [start]}
        else:
            cells = np.indices(whole).reshape(len(whole), math.prod(whole)).T
            offsets = start + cells @ np.multiply(chunk, strides).astype(np.int64)
            places = {"coordinates": cells[:, ::flip], "offset": offsets}
        count = chunk[0] if chunk and strides[0] != record else 1
        size = math.prod(chunk) * stored.itemsize // count
        apart = strides[0] if count > 1 else 0
        return ChunkTable.build(
            grid[::flip], [file.ref], size=size, stride=apart, count=count, **places
        )

    parts = []
    for at, (length, step) in enumerate(zip(lengths, steps, strict=True)):
        if rest := length % step:
            origin = tuple(length - rest if d == at else 0 for d in range(len(lengths)))
            extent, chunk = (
                (*lengths[:at], rest, *lengths[at + 1 :]),
                (*steps[:at], rest, *steps[at + 1 :]),
            )
            chunks = table(
                offset + origin[at] * strides[at], extent, chunk, grid_shape(extent, chunk)
            )
            parts.append(Part(origin[::flip], extent[::flip], chunk[::flip], chunks))
    chunks = table(offset, lengths, steps, grid_shape(lengths, steps))
    return chunked(
        shape,
        stored,
        steps[::flip],
        codecs,
        chunks,
        parts=parts,
        fill_value=fill_value,
        dims=dims,
        attrs=attrs,
    )


def _chunk_shape(lengths: Shape, strides: list[int], chunk_bytes: int) -> Shape:
    """Chunks that are each one run. A divisor is preferred, as it leaves no short last chunk."""
    if 0 in lengths:
        return tuple(max(length, 1) for length in lengths)
    for at, (length, stride) in enumerate(zip(lengths, strides, strict=True)):
        if stride <= chunk_bytes or at == len(lengths) - 1:
            most = min(max(chunk_bytes // max(stride, 1), 1), length)
            fewest = -(-length // most)
            counts = range(fewest, 4 * fewest + 1)[:_DIVISORS_TRIED]
            even = (length // count for count in counts if not length % count)
            return (*[1] * at, next(even, most), *lengths[at + 1 :])
    return ()


def inline(
    values: ArrayLike, *, fill_value: Any = None, dims: Names = None, attrs: Attributes = None
) -> VirtualArray:
    """Values that are kept in the manifest: coordinates and other small things."""
    array: Values = np.asarray(values)
    if array.dtype.kind == "O" and all(isinstance(item, str) for item in array.flat):
        array = array.astype(STRING)
    array = array.astype(native(array.dtype), copy=False)
    data, codecs = encode_values(array), [element_codec(array.dtype)]
    if len(data) > _COMPRESS_INLINE_ABOVE:
        data = zlib.compress(data, 1, 31)
        codecs.append(codec("gzip", level=1))
    steps = tuple(max(length, 1) for length in array.shape)
    sizes = [len(data)] if array.size else []
    chunks = ChunkTable.build(
        grid_shape(array.shape, steps), [Source("", data=data)], offset=[0] * len(sizes), size=sizes
    )
    return chunked(
        array.shape,
        array.dtype,
        steps,
        codecs,
        chunks,
        fill_value=fill_value,
        dims=dims,
        attrs=attrs,
    )
