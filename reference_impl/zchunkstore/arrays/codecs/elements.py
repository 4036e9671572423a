"""Uncompressed elements: a box of them is a set of byte runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from zchunkstore.arrays.codecs.base import ArrayCodec, ChunkSpec
from zchunkstore.arrays.selection import Box, box_shape, outer_sum, positions, shifted, take
from zchunkstore.core.documents import Json
from zchunkstore.core.ranges import Buffer, Integers, Values
from zchunkstore.dataset.datatypes import DType, is_machine_learning, is_variable_length, leaves
from zchunkstore.sources.stored import Stored

_BYTE_ORDERS = {"little": "<", "big": ">"}
_DIRECT_ABOVE = 64 * 2**10


@dataclass(frozen=True)
class Runs:
    """One run of `length` bytes for each combination of the box's first `leading` axes."""

    leading: int
    length: int
    count: int


class Elements(ArrayCodec):
    def __init__(self, configuration: Json, spec: ChunkSpec) -> None:
        super().__init__(configuration, spec)
        if is_variable_length(spec.dtype):
            raise ValueError("strings of any length need a vlen codec")
        self.dtype = self._stored_dtype()
        self.strides = [
            math.prod(spec.shape[at + 1 :]) * self.dtype.itemsize for at in range(len(spec.shape))
        ]

    def _stored_dtype(self) -> DType:
        dtype, endian = self.spec.dtype, self.configuration.get("endian")
        if (
            endian is None
            and dtype.newbyteorder() != dtype
            and dtype.itemsize > 1
            and dtype.names is None
        ):
            raise ValueError("it must give an endian")
        if is_machine_learning(dtype) and endian != "big":
            return dtype
        return dtype.newbyteorder("<" if _BYTE_ORDERS[endian or "little"] == "<" else ">")

    def encoded_size(self) -> int:
        return math.prod(self.spec.shape) * self.dtype.itemsize

    def decode(self, data: Buffer) -> Values:
        return np.frombuffer(data, self.dtype)

    def decode_many(self, chunks: Sequence[Buffer]) -> Values:
        return self.decode(chunks[0] if len(chunks) == 1 else b"".join(chunks))

    def runs(self, box: Box, gap: int) -> Runs:
        """Axes join the run, last first, for as long as that skips no more than `gap` at a time."""
        leading, length = len(box), self.dtype.itemsize
        while leading:
            axis = box[leading - 1]
            reach = int(axis[-1] - axis[0]) * self.strides[leading - 1]
            if reach > (length + gap) * (len(axis) - 1):
                break
            leading, length = leading - 1, length + reach
        return Runs(leading, length, math.prod(box_shape(box[:leading])))

    def run_starts(self, box: Box, runs: Runs) -> Integers:
        steps = list(zip(box, self.strides, strict=True))
        first = sum(int(axis[0]) * stride for axis, stride in steps[runs.leading :])
        return (
            outer_sum([positions(axis) * stride for axis, stride in steps[: runs.leading]]) + first
        )

    def from_runs(self, data: Values, box: Box, runs: Runs) -> Values:
        """The box in each of several chunks, from the bytes of their runs."""
        within = [shifted(axis, -int(axis[0])) for axis in box[runs.leading :]]
        shape = (len(data) // runs.length, *(int(axis[-1]) + 1 for axis in within))
        spans: Values = np.ndarray(
            shape, self.dtype, data, strides=(runs.length, *self.strides[runs.leading :])
        )
        return take(spans, within).reshape(-1, *box_shape(box))

    def decode_part(self, stored: Stored, box: Box) -> Values:
        runs = self.runs(box, stored.medium.gap)
        return self.from_runs(stored.gather(self.run_starts(box, runs), runs.length), box, runs)[
            0, ...
        ]

    def decode_into(self, stored: Stored, box: Box, out: Values) -> None:
        if out.nbytes > _DIRECT_ABOVE and out.flags.c_contiguous and out.dtype == self.dtype:
            runs = self.runs(box, 0)
            if runs.length == out.nbytes and runs.count == 1:
                stored.read_into(
                    int(self.run_starts(box, runs)[0]), out.reshape(-1).view(np.uint8).data
                )
                return
        super().decode_into(stored, box, out)

    def pieces(self, box: Box, out: Values, gap: int, largest: int) -> Iterator[tuple[Box, Values]]:
        """The box and its destination, cut into pieces that read about `largest` bytes."""
        runs = self.runs(box, gap)
        cuts = runs.count * runs.length // largest + 1
        dimension = next((at for at, axis in enumerate(box) if len(axis) > 1), None)
        if cuts <= 2 or dimension is None:
            yield box, out
            return
        step = max(len(box[dimension]) // cuts, 1)
        for start in range(0, len(box[dimension]), step):
            piece = slice(start, start + step)
            smaller = [*box[:dimension], box[dimension][piece], *box[dimension + 1 :]]
            yield from self.pieces(
                smaller, out[(slice(None),) * dimension + (piece,)], gap, largest
            )


class Records(Elements):
    """Structured elements with padding, or with a byte order for each field."""

    def _stored_dtype(self) -> DType:
        fields = self.configuration["fields"]
        if len(fields) != len(list(leaves(self.spec.dtype))) or self.spec.dtype.names is None:
            raise ValueError("it must list each field of the structured data type")
        waiting = iter(fields)
        size = self.configuration["size"]

        def place(dtype: DType, itemsize: int | None = None) -> tuple[DType, int]:
            if dtype.names is None:
                field = next(waiting)
                return dtype.newbyteorder(
                    "<" if _BYTE_ORDERS[field["endian"]] == "<" else ">"
                ), field["offset"]
            formats, offsets = zip(*(place(dtype[name]) for name in dtype.names), strict=True)
            start = 0 if itemsize else min(offsets)
            layout = {
                "names": dtype.names,
                "formats": formats,
                "offsets": [at - start for at in offsets],
            }
            return np.dtype(layout | ({"itemsize": itemsize} if itemsize else {})), start  # type: ignore[call-overload]

        return place(self.spec.dtype, size)[0]
