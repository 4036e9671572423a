"""What a codec provides. Only `decode` is required: `decode_part` falls back on it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zchunkstore.arrays.selection import Box, take
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import CorruptChunkError
from zchunkstore.core.keys import Shape
from zchunkstore.core.ranges import Buffer, Range, Values
from zchunkstore.dataset.datatypes import DType
from zchunkstore.sources.stored import InMemory, Stored


@dataclass(frozen=True)
class ChunkSpec:
    """What a chunk decodes to."""

    shape: Shape
    dtype: DType
    fill_value: Any

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def sized(data: Buffer, size: int | None) -> Buffer:
    if size is not None and len(data) != size:
        raise CorruptChunkError(f"it gives {len(data)} bytes where {size} belong")
    return data


class BytesCodec(ABC):
    """Decodes bytes to bytes. One object serves many threads at once."""

    addressable = False
    """Whether any range costs only its own size, so that a large chunk is best read in pieces."""
    needs_seek_points = False
    """Whether `decode_part` saves nothing without them."""

    def __init__(self, configuration: Json) -> None:
        self.configuration = configuration

    def encoded_size(self, size: int) -> int | None:
        """The stored size of `size` plain bytes, if that is fixed."""
        return None

    def seeks(self, stored: Stored) -> bool:
        """Whether `decode_part` costs little more than its ranges, if those are megabytes."""
        return self.addressable

    @abstractmethod
    def decode(self, data: Buffer, limit: int) -> Buffer:
        """The plain bytes. It must fail rather than allocate much more than `limit` of them."""

    def decode_many(self, chunks: Sequence[Buffer], size: int) -> Buffer:
        """Chunks of `size` plain bytes each, decoded and joined."""
        plain = [sized(self.decode(chunk, size), size) for chunk in chunks]
        return plain[0] if len(plain) == 1 else b"".join(plain)

    def decode_stream(self, pieces: Iterator[Buffer]) -> Iterator[Buffer] | None:
        """The plain bytes a few megabytes at a time, or None if this codec cannot do that."""
        return None

    def decode_part(self, stored: Stored, ranges: Sequence[Range], size: int) -> list[Buffer]:
        """These (offset, size) ranges of the `size` plain bytes."""
        return InMemory(sized(self.decode(stored.whole(), size), size)).read(ranges)


class ArrayCodec(ABC):
    """Decodes bytes to the chunk that `spec` describes. One object serves many threads at once."""

    def __init__(self, configuration: Json, spec: ChunkSpec) -> None:
        self.configuration, self.spec = configuration, spec

    def encoded_size(self) -> int | None:
        """The stored size of a chunk, if that is fixed."""
        return None

    @abstractmethod
    def decode(self, data: Buffer) -> Values:
        """The chunk's elements in C order, in an array of any shape and either byte order."""

    def decode_many(self, chunks: Sequence[Buffer]) -> Values:
        """The elements of several chunks, one chunk after the other."""
        values = [self.decode(chunk) for chunk in chunks]
        return values[0] if len(values) == 1 else np.stack([chunk.ravel() for chunk in values])

    def decode_part(self, stored: Stored, box: Box) -> Values:
        """A box of the chunk."""
        return take(self.decode(stored.whole()).reshape(self.spec.shape), box)

    def decode_into(self, stored: Stored, box: Box, out: Values) -> None:
        out[...] = self.decode_part(stored, box)

    def grain(self) -> Shape:
        """The smallest box that costs much less to read than a larger one."""
        return self.spec.shape
