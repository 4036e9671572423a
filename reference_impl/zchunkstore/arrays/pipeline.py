"""A list of codecs, run backwards on whole chunks or on the parts that a box needs."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from zchunkstore.arrays.codecs import ArrayCodec, BytesCodec, ChunkSpec, find_codec
from zchunkstore.arrays.codecs.base import sized
from zchunkstore.arrays.codecs.elements import Elements
from zchunkstore.arrays.codecs.shuffle import Shuffle
from zchunkstore.arrays.explain import call_recording
from zchunkstore.arrays.selection import Box, box_shape, take
from zchunkstore.arrays.streaming import paste_stream, requested
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import (
    CorruptChunkError,
    InvalidMetadataError,
    LimitExceededError,
    ZChunkStoreError,
)
from zchunkstore.core.keys import Shape
from zchunkstore.core.limits import MAX_DECODED_BYTES, MAX_DOCUMENT_BYTES, MAX_INTEGER
from zchunkstore.core.ranges import Buffer, Range, Values
from zchunkstore.core.source import Source
from zchunkstore.dataset.datatypes import is_variable_length
from zchunkstore.dataset.metadata_v2 import ELEMENT_FILTERS
from zchunkstore.sources.backend import DISK, Medium
from zchunkstore.sources.stored import InMemory, Stored
from zchunkstore.sources.threads import CORES, run_all

PARTIAL_ABOVE = 64 * 2**10
"""A larger chunk is read in part if half of it at most is wanted."""
SMALL_CHUNK = 8 * 2**20
"""A chunk up to this size may be held whole, also with others."""
_PARTIAL_ON_DISK_ABOVE = 512 * 2**10
"""On disk, a smaller compressed chunk is decoded sooner than its blocks are found."""
_FILTERS = {f"numcodecs.{name}" for name in ELEMENT_FILTERS}
_PIECES_IN_FLIGHT = 8
_STREAMED_ABOVE = 96 * 2**20
"""A chunk that takes more, stored and decoded, is not held whole where its codec allows."""
_HUGE = 40 * 2**20
"""A larger chunk is decoded in pieces where its codec allows, which bounds the memory."""


class _Step:
    """A bytes codec, with what is known about the size of its plain side."""

    def __init__(self, codec: BytesCodec, size: int | None, limit: int) -> None:
        self.codec, self.size, self.limit = codec, size, limit if size is None else size
        self.divisible = size is not None and type(codec).decode_part is not BytesCodec.decode_part

    def checked_limit(self) -> int:
        if self.limit > MAX_DECODED_BYTES:
            raise LimitExceededError(
                "a compressed chunk may hold 2 GiB at most. Store it in smaller chunks"
            )
        return self.limit

    def decode(self, data: Buffer) -> Buffer:
        return sized(self.codec.decode(data, self.checked_limit()), self.size)


class _Decoded(Stored):
    """The plain side of a codec, decoded as it is asked for."""

    gathered_at_once = 2**62  # A second round could decode the same blocks again.

    def __init__(self, codec: BytesCodec, stored: Stored, size: int) -> None:
        self.codec, self.stored, self.size = codec, stored, size
        if codec.addressable:
            self.medium = stored.medium

    def _read(self, ranges: Sequence[Range], index: bool) -> list[Buffer]:
        return self.codec.decode_part(self.stored, ranges, self.size)


class Pipeline:
    def __init__(self, codecs: Sequence[Json], spec: ChunkSpec) -> None:
        self.spec, self.size, self.nbytes = spec, math.prod(spec.shape), spec.nbytes
        self.order = list(range(len(spec.shape)))
        """The chunk's dimensions, in the order in which they are stored."""
        self.steps: list[_Step] = []
        """The bytes codecs, in the order in which they decode."""
        try:
            self._assemble([(codec["name"], codec.get("configuration") or {}) for codec in codecs])
        except ZChunkStoreError:
            raise
        except (
            ValueError,
            TypeError,
            KeyError,
            IndexError,
            AttributeError,
            ArithmeticError,
        ) as error:
            names = [codec.get("name") for codec in codecs]
            raise InvalidMetadataError(f"the codecs {names} are not valid: {error!r}") from error
        self._inverse = [self.order.index(dimension) for dimension in range(len(self.order))]
        self._transposed = self.order != sorted(self.order)
        serializer = self.serializer
        self._elements = serializer if isinstance(serializer, Elements) else None
        self.uncompressed = None if self.steps else self._elements
        self._addressable = all(step.codec.addressable for step in self.steps)
        self.divisible = (
            all(step.divisible for step in self.steps[:1])
            and type(serializer).decode_part is not ArrayCodec.decode_part
        )
        """Whether a part of a chunk can cost less than all of it."""

    def _assemble(self, codecs: list[tuple[str, Json]]) -> None:
        while codecs and codecs[0][0] == "transpose":
            order = codecs.pop(0)[1]["order"]
            if sorted(order) != sorted(self.order):
                raise ValueError("a transpose must name each dimension once")
            self.order = [self.order[dimension] for dimension in order]
        # Element filters come before `bytes` in a list, but numcodecs runs them on its output.
        at = next((at for at, (name, _) in enumerate(codecs) if name not in _FILTERS), 0)
        classes = [
            (find_codec(name), settings)
            for name, settings in [*codecs[at : at + 1], *codecs[:at], *codecs[at + 1 :]]
        ]
        first, settings = classes.pop(0)
        if not issubclass(first, ArrayCodec):
            raise ValueError("the array-to-bytes codec is missing or out of place")
        stored_shape = tuple(self.spec.shape[dimension] for dimension in self.order)
        self.serializer = first(settings, replace(self.spec, shape=stored_shape))
        size = self.serializer.encoded_size()
        slack = MAX_DOCUMENT_BYTES if is_variable_length(self.spec.dtype) else 16 * 2**20
        limit = min(4 * self.spec.nbytes + slack, MAX_DECODED_BYTES)
        for kind, settings in classes:
            if not issubclass(kind, BytesCodec):
                raise ValueError("there are two array-to-bytes codecs")
            self.steps.insert(0, _Step(codec := kind(settings), size, limit))
            size = None if size is None else codec.encoded_size(size)
        self.stored_size = size
        """The size of every stored chunk, if that is fixed."""
        self.file_limit = min((limit if size is None else size) + 2**20, MAX_DECODED_BYTES)
        """The largest file that could hold one chunk."""

    def reads_in_part(self, source: Source, medium: Medium) -> bool:
        """Whether a small share of a chunk of this source is best read on its own."""
        if not self.divisible:
            return False
        if self._addressable:
            return self.nbytes > PARTIAL_ABOVE
        if self.steps[0].codec.needs_seek_points and not source.seek_points:
            return False
        return self.nbytes > (PARTIAL_ABOVE if medium.remote else _PARTIAL_ON_DISK_ABOVE)

    def grain(self) -> Shape:
        """The smallest box of a chunk that costs much less to read than a larger one."""
        shape = self.serializer.grain() if self._addressable else self.serializer.spec.shape
        return tuple(shape[dimension] for dimension in self._inverse)

    def working_memory(self, stored_size: int, wanted: int, *, sparse: bool) -> int:
        """About how much `decode_into` holds while it gets `wanted` bytes from one chunk."""
        if sparse and self.uncompressed:
            return min(4 * wanted, SMALL_CHUNK)
        if sparse or (self._addressable and self.divisible):
            return min(self.nbytes, SMALL_CHUNK)
        return self.nbytes + (stored_size if stored_size >= 0 else self.nbytes)

    def decode(self, data: Buffer) -> Values:
        return self.decode_many([data])[0, ...]

    def decode_many(self, chunks: Sequence[Buffer], box: Box | None = None) -> Values:
        """Chunks, or one box of each, stacked. Small ones are far cheaper so than one by one."""
        if self.stored_size is not None:
            chunks = [sized(chunk, self.stored_size) for chunk in chunks]
        serializer, steps = self.serializer, self.steps
        last = steps[-1] if steps and isinstance(serializer, Elements) else None
        for step in steps[:-1] if last else steps:
            chunks = [step.decode(chunk) for chunk in chunks]
        if last is None or not isinstance(serializer, Elements):
            values = serializer.decode_many(chunks)
        elif box and isinstance(last.codec, Shuffle) and self._worth_picking(box, last.codec):
            picked = last.codec.pick(chunks, serializer.spec.shape, self.in_stored_order(box))
            return self.in_array_order(picked.view(serializer.dtype)[..., 0])
        else:
            values = serializer.decode(last.codec.decode_many(chunks, last.checked_limit()))
        stack = self.in_array_order(values.reshape(len(chunks), *serializer.spec.shape))
        return stack if box is None else take(stack, box)

    def _worth_picking(self, box: Box, shuffle: Shuffle) -> bool:
        by_element = shuffle.width * self.size == self.serializer.encoded_size()
        return by_element and 8 * math.prod(box_shape(box)) < self.size

    def empty(self, box: Box) -> Values:
        """Room for a box, laid out as the chunks are, so that pasting need not transpose."""
        out = np.empty(box_shape(self.in_stored_order(box)), self.spec.dtype)
        return out.transpose(self._inverse) if self._transposed else out

    def in_stored_order(self, box: Box) -> Box:
        return [box[dimension] for dimension in self.order] if self._transposed else box

    def in_array_order(self, stack: Values) -> Values:
        if not self._transposed:
            return stack
        return stack.transpose(0, *(dimension + 1 for dimension in self._inverse))

    def decode_into(self, stored: Stored, box: Box, out: Values, *, sparse: bool) -> None:
        """Put a box of one chunk into `out`. Unless it is `sparse`, compressors decode it all."""
        if self.stored_size not in (None, stored.size):
            raise CorruptChunkError(f"it has {stored.size} bytes, not {self.stored_size}")
        whole = not sparse if self.steps else isinstance(stored, InMemory)
        if whole and self._elements and self.nbytes <= SMALL_CHUNK:
            part = None if out.size == self.size else box
            out[...] = self.decode_many([stored.whole()], part)[0, ...]
            return
        in_flight, largest = stored.medium.in_flight, stored.medium.largest_request
        if self._transposed:
            box, out = self.in_stored_order(box), out.transpose(self.order)
        for at, step in enumerate(self.steps):
            codec = step.codec
            huge = step.limit > _HUGE and codec.seeks(stored)
            in_part = huge or codec.addressable or sparse
            if codec.needs_seek_points and not codec.seeks(stored):
                in_part = False
            if not step.divisible or step.size is None or not in_part:
                if self._streamed(self.steps[at:], stored, box, out):
                    return
                stored = InMemory(step.decode(stored.whole()))
                in_flight, largest = CORES, DISK.largest_request
                continue
            stored = _Decoded(codec, stored, step.size)
            if not codec.addressable:
                in_flight, largest = 2, _HUGE // 8 if huge else MAX_INTEGER
        if self._elements is None:
            return self.serializer.decode_into(stored, box, out)
        pieces = self._elements.pieces(stored, box, out, largest)
        run_all(call_recording, pieces, min(in_flight, _PIECES_IN_FLIGHT))

    def _streamed(self, steps: list[_Step], stored: Stored, box: Box, out: Values) -> bool:
        """Whether the box was read by decoding a giant chunk from front to back."""
        elements, (first, *rest) = self._elements, steps
        if elements is None or first.checked_limit() + stored.size <= _STREAMED_ABOVE:
            return False
        widths = [step.codec.width if isinstance(step.codec, Shuffle) else 0 for step in rest]
        plain_numbers = out.dtype == self.spec.dtype and out.dtype.kind in "iuf"
        if rest and not (widths == [out.itemsize] and plain_numbers):
            return False
        if (blocks := first.codec.decode_stream(requested(stored))) is not None:
            paste_stream(blocks, elements, box, out, shuffled=bool(rest))
        return blocks is not None
