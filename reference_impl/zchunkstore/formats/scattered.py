"""An uncompressed array whose bytes lie in several runs, cut with no regard to its shape."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from zchunkstore.core.keys import Shape
from zchunkstore.core.manifest import Manifest, Part
from zchunkstore.dataset.datatypes import DType
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.building import contiguous, inline
from zchunkstore.formats.source_file import SourceFile
from zchunkstore.formats.windows import unwritten


class Run(NamedTuple):
    file: SourceFile
    offset: int
    size: int


def joined(runs: Sequence[Run], size: int) -> list[Run]:
    """The first `size` bytes, in as few runs as can be."""
    merged: list[Run] = []
    for file, offset, length in runs:
        length = min(length, size)
        size -= length
        if merged and merged[-1].file is file and sum(merged[-1][1:]) == offset:
            merged[-1] = Run(file, merged[-1].offset, merged[-1].size + length)
        elif length > 0:
            merged.append(Run(file, offset, length))
    return merged


def scattered(
    runs: Sequence[Run], shape: Shape, dtype: DType, fill_value: Any, chunk_bytes: int
) -> VirtualArray:
    """Elements past the end of the last run are `fill_value`."""
    width = dtype.itemsize
    runs = joined(runs, size := math.prod(shape) * width)
    if len(runs) == 1 and runs[0].size == size:
        return contiguous(
            *runs[0][:2], shape, dtype, chunk_bytes=chunk_bytes, fill_value=fill_value
        )
    parts: list[Part] = []
    position, split = 0, b""
    for file, offset, length in runs:
        # An element that two runs share is copied.
        head = min(-position % width, length)
        split += file.read(offset, head)
        first, end = -(-position // width), (position + length) // width
        if len(split) == width:
            one = inline(np.frombuffer(split, dtype).reshape((1,) * len(shape)))
            parts += _placed(one, next(_boxes(shape, first - 1, first))[1])
            split = b""
        for at, origin, extent in _boxes(shape, first, end):
            start = offset + at * width - position
            parts += _placed(
                contiguous(file, start, extent, dtype, chunk_bytes=chunk_bytes), origin
            )
        position += length
        tail = min(position % width, length - head)
        split += file.read(offset + length - tail, tail)
    metadata = unwritten(shape, dtype, fill_value, chunk_bytes)
    return VirtualArray(metadata.metadata, Manifest(metadata.manifest.chunks, parts))


def _boxes(shape: Shape, first: int, end: int) -> Iterator[tuple[int, Shape, Shape]]:
    """The elements from `first` to `end` in C order, as boxes: first element, origin and shape."""
    strides = [math.prod(shape[at + 1 :]) for at in range(len(shape))]
    if not shape and first < end:
        yield 0, (), ()
    while shape and first < end:
        origin = tuple(first // stride % n for stride, n in zip(strides, shape, strict=True))
        axis = next(at for at, s in enumerate(strides) if not first % s and s <= end - first)
        count = min((end - first) // strides[axis], shape[axis] - origin[axis])
        yield first, origin, (*[1] * axis, count, *shape[axis + 1 :])
        first += count * strides[axis]


def _placed(array: VirtualArray, origin: Shape) -> list[Part]:
    metadata, manifest = array.metadata, array.manifest
    whole = Part((0,) * len(origin), metadata.shape, metadata.chunk_shape, manifest.chunks)
    return [
        replace(
            part,
            origin=tuple(map(sum, zip(part.origin, origin, strict=True))),
            codecs=metadata.codecs,
        )
        for part in (whole, *manifest.parts)
    ]
