"""The parts of an array that are stored differently: their layers, and the order to paint them."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from zchunkstore.arrays.codecs import ChunkSpec
from zchunkstore.arrays.layer import Layer
from zchunkstore.arrays.pipeline import Pipeline
from zchunkstore.arrays.selection import Box, count_below, shifted, view
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import InvalidManifestError, located
from zchunkstore.core.manifest import Part
from zchunkstore.core.ranges import Integers, Values
from zchunkstore.dataset.datatypes import default_fill, parse_data_type, parse_scalar
from zchunkstore.dataset.metadata import ArrayMetadata, named, parsing_metadata

Share = tuple[Layer, Box, Values]
"""A box of a layer, and where its values go."""

_LARGEST_MAP = 2**24


class Parts:
    def __init__(self, name: str, array: ArrayMetadata, parts: Sequence[Part]) -> None:
        self.name, self.array, self.parts = name, array, parts
        self.low = np.array([part.origin for part in parts], np.int64).reshape(
            len(parts), len(array.shape)
        )
        self.high = self.low + np.array([part.shape for part in parts], np.int64).reshape(
            self.low.shape
        )
        self.depth = _depths(self.low, self.high)
        """Parts of one depth do not overlap, so they can be painted at the same time."""
        self._layers: dict[int, Layer] = {}
        self._by_encoding: dict[str, Layer] = {}

    def touched(self, box: Box, out: Values) -> Iterator[tuple[int, Share]]:
        """Each part that meets the box: its depth, its layer, and its share of box and output."""
        first, last = [axis[0] for axis in box], [axis[-1] for axis in box]
        for index in np.flatnonzero(
            ((self.low <= last) & (self.high > first)).all(axis=1)
        ).tolist():
            part = self.parts[index]
            slices, inner = [], []
            for axis, origin, length, start in zip(
                box, part.origin, part.shape, part.start or [0] * len(box), strict=True
            ):
                slices.append(slice(count_below(axis, origin), count_below(axis, origin + length)))
                inner.append(shifted(axis[slices[-1]], start - origin))
            if all(map(len, inner)):
                yield self.depth.item(index), (self.layer(index), inner, view(out, slices))

    def layer(self, index: int) -> Layer:
        if index not in self._layers:
            part, name = self.parts[index], f"part {index} of {self.name}"
            key = repr(
                (part.chunk_shape, part.data_type, part.codecs, part.fill_value, part.conversion)
            )
            if key not in self._by_encoding:
                with located(name), parsing_metadata():
                    self._by_encoding[key] = self._new_layer(name, part)
            like = self._by_encoding[key]
            self._layers[index] = Layer(
                name, like.pipeline, part.chunks, like.fill_value, like.convert
            )
        return self._layers[index]

    def _new_layer(self, name: str, part: Part) -> Layer:
        dtype = self.array.dtype if part.data_type is None else parse_data_type(part.data_type)
        fill = None if part.fill_value is None else parse_scalar(part.fill_value, dtype)
        codecs = self.array.codecs if part.codecs is None else list(map(named, part.codecs))
        spec = ChunkSpec(part.chunk_shape, dtype, default_fill(dtype) if fill is None else fill)
        pipeline, convert = Pipeline(codecs, spec), None
        if part.conversion is not None:
            convert = _conversion(part.conversion, spec, self.array)
            fill = None if fill is None else convert(np.array([fill], dtype))[0]
        elif not np.can_cast(dtype, self.array.dtype, "safe"):
            raise InvalidManifestError(
                f"{dtype} does not fit in {self.array.dtype} without a conversion"
            )
        return Layer(name, pipeline, part.chunks, fill, convert)


def _conversion(
    conversion: Json, stored: ChunkSpec, array: ArrayMetadata
) -> Callable[[Values], Values]:
    working = parse_data_type(conversion["data_type"]) if "data_type" in conversion else array.dtype
    if {stored.dtype.kind, working.kind, array.dtype.kind} - set("biuf"):
        raise InvalidManifestError("a conversion works on real numbers only")
    missing = [parse_scalar(value, stored.dtype) for value in conversion.get("missing", [])]
    steps: list[tuple[Any, Any]] = [
        (operation, parse_scalar(conversion[member], working))
        for operation, member in ((np.multiply, "scale"), (np.add, "offset"))
        if member in conversion
    ]

    def convert(raw: Values) -> Values:
        # Missing values may not fit the types, and are overwritten anyway.
        with np.errstate(invalid="ignore", over="ignore"):
            values = raw.astype(working)
            for operation, operand in steps:
                operation(values, operand, out=values)
            values = values.astype(array.dtype, copy=False)
        for value in missing:
            np.putmask(values, np.isnan(raw) if value != value else raw == value, array.fill_value)
        return values

    return convert


def _depths(low: Integers, high: Integers) -> Integers:
    """For each box, one more than the greatest depth among the earlier boxes that it overlaps."""
    if ((low[1:] >= high[:-1]).all(axis=0)).any():
        return np.ones(len(low), np.int64)
    edges = [np.unique([starts, ends]) for starts, ends in zip(low.T, high.T, strict=True)]
    depths = np.arange(1, len(low) + 1)
    if math.prod(map(len, edges)) <= _LARGEST_MAP:
        painted = np.zeros([len(along) for along in edges], np.int32)
        for index, (starts, ends) in enumerate(zip(low.tolist(), high.tolist(), strict=True)):
            slices = [
                slice(*along.searchsorted(pair))
                for along, *pair in zip(edges, starts, ends, strict=True)
            ]
            cells = view(painted, slices)
            cells[...] = depths[index] = cells.max() + 1
    return depths
