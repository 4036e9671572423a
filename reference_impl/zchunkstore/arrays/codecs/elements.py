"""Uncompressed elements: any box of them can be read on its own."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np

from zchunkstore.arrays.codecs.base import ArrayCodec, ChunkSpec
from zchunkstore.arrays.runs import Runs
from zchunkstore.arrays.selection import Box, box_shape, view
from zchunkstore.core.documents import Json
from zchunkstore.core.keys import Shape
from zchunkstore.core.ranges import Buffer, Values
from zchunkstore.dataset.datatypes import DType, is_machine_learning, is_variable_length, leaves
from zchunkstore.sources.stored import InMemory, Stored, Strided

Paste = Callable[[], None]

_BYTE_ORDERS = {"little": "<", "big": ">"}
_GRAIN = 32 * 2**10
_LONG_RUN = 32 * 2**10
"""Runs this long are pasted one by one, which spares joining them."""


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
        return dtype.newbyteorder(
            "<" if _BYTE_ORDERS["little" if endian is None else endian] == "<" else ">"
        )

    def encoded_size(self) -> int:
        return math.prod(self.spec.shape) * self.dtype.itemsize

    def decode(self, data: Buffer) -> Values:
        return np.frombuffer(data, self.dtype)

    def decode_many(self, chunks: Sequence[Buffer]) -> Values:
        return self.decode(chunks[0] if len(chunks) == 1 else b"".join(chunks))

    def runs(self, box: Box, gap: int) -> Runs:
        return Runs(box, self.strides, self.dtype, gap)

    def grain(self) -> Shape:
        steps = zip(self.spec.shape, self.strides, strict=True)
        return tuple(max(min(length, _GRAIN // max(stride, 1)), 1) for length, stride in steps)

    def decode_part(self, stored: Stored, box: Box) -> Values:
        out = np.empty(box_shape(box), self.spec.dtype)
        self.decode_into(stored, box, out)
        return out

    def decode_into(self, stored: Stored, box: Box, out: Values) -> None:
        for paste in self.pieces(stored, box, out, stored.medium.largest_request):
            paste()

    def pieces(self, stored: Stored, box: Box, out: Values, largest: int) -> list[Paste]:
        """Steps, in stored order, that each put about `largest` bytes of the box into `out`."""
        strides = self.strides
        if isinstance(stored, Strided) and stored.piece in strides:
            # Records are an array whose outer strides are longer.
            piece, stride, stored = stored.piece, stored.stride, stored.span
            strides = [step // piece * stride if step >= piece else step for step in strides]
        gap = stored.size if isinstance(stored, InMemory) else stored.medium.gap
        found: list[Paste] = []
        waiting = [(box, out)]
        while waiting:
            box, out = waiting.pop()
            runs = Runs(box, strides, self.dtype, gap)
            if runs.nbytes < 2 * largest or out.size == 1:
                found.append(partial(_paste, stored, runs, out))
            else:
                waiting += reversed(list(_cut(box, out, runs.nbytes // largest)))
        return found


def _cut(box: Box, out: Values, count: int) -> Iterator[tuple[Box, Values]]:
    dimension = next(at for at, axis in enumerate(box) if len(axis) > 1)
    step = max(len(box[dimension]) // count, 1)
    for start in range(0, len(box[dimension]), step):
        piece = slice(start, start + step)
        smaller = [*box[:dimension], box[dimension][piece], *box[dimension + 1 :]]
        yield smaller, out[(slice(None),) * dimension + (piece,)]


def _paste(stored: Stored, runs: Runs, out: Values) -> None:
    if not runs.leading:
        verbatim = _LONG_RUN <= runs.length == out.nbytes and out.dtype == runs.dtype
        if verbatim and out.flags.c_contiguous and stored.read_into(runs.first, _bytes_of(out)):
            return
        out[...] = runs.each(stored.read([(runs.first, runs.length)])[0])[0, ...]
    elif runs.length < _LONG_RUN:
        out[...] = runs.values(stored.gather(runs.starts(), runs.length))[0, ...]
    else:
        pieces = stored.read_merged([(start, runs.length) for start in runs.starts().tolist()])
        for at, data in zip(product(*map(range, runs.shape)), pieces, strict=True):
            view(out, at)[...] = runs.each(data)[0, ...]


def _bytes_of(values: Values) -> memoryview:
    return values.reshape(-1).view(np.uint8).data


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
