"""One tile of a JPEG 2000 codestream, decoded as an image of its own with the main header."""

import base64
import math
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from zchunkstore.arrays.codecs.base import ArrayCodec, ChunkSpec
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import CorruptChunkError, LimitExceededError, needs_extra
from zchunkstore.core.limits import MAX_DECODED_BYTES
from zchunkstore.core.ranges import Buffer, Values

with needs_extra("jpeg2000"):
    import imagecodecs

START_OF_TILE, END_OF_CODESTREAM = 0xFF90, b"\xff\xd9"
TILE_PART = struct.Struct(">HHHI")
"""The marker, its length, the tile's number and the part's length."""
_SIZES, _SIZES_AT = struct.Struct(">8I"), 8


class Axis(NamedTuple):
    """An axis of the canvas, on which the image and the grid of tiles each have an origin."""

    end: int
    start: int
    step: int
    grid_start: int

    @property
    def tiles(self) -> int:
        return -(-(self.end - self.grid_start) // self.step)

    @property
    def chunk(self) -> int:
        return min(self.step, self.end - self.grid_start)

    def tile(self, number: int) -> "Axis":
        """The axis of an image that is just this tile, where it was. Wavelets depend on that."""
        origin = self.grid_start + number * self.step
        return Axis(min(origin + self.step, self.end), max(origin, self.start), self.step, origin)


def canvas(header: bytes) -> tuple[Axis, Axis]:
    """Down and across."""
    sizes = _SIZES.unpack_from(header, _SIZES_AT)
    return Axis(*sizes[1::2]), Axis(*sizes[::2])


class Tile(ArrayCodec):
    def __init__(self, configuration: Json, spec: ChunkSpec) -> None:
        super().__init__(configuration, spec)
        self.header = base64.b64decode(configuration["header"])
        if len(self.header) < _SIZES_AT + _SIZES.size:
            raise ValueError("its main header is cut short")
        self.down, self.across = canvas(self.header)
        self.pixels = self.down.chunk * self.across.chunk
        if min(self.down.chunk, self.across.chunk) < 1 or math.prod(spec.shape) % self.pixels:
            raise ValueError("the chunk is not the size of a tile")

    def decode(self, data: Buffer) -> Values:
        if self.spec.nbytes > MAX_DECODED_BYTES:
            raise LimitExceededError("a JPEG 2000 tile may hold 2 GiB at most")
        number = TILE_PART.unpack_from(data)[2]
        row, column = divmod(number, self.across.tiles)
        down, across = self.down.tile(row), self.across.tile(column)
        header = bytearray(self.header)
        _SIZES.pack_into(
            header, _SIZES_AT, *(n for pair in zip(across, down, strict=True) for n in pair)
        )
        stream = b"".join([header, *_own_parts(memoryview(data), number), END_OF_CODESTREAM])
        # The decoder refuses an image that does not fit in `out`.
        out: Any = np.empty(self.spec.nbytes, np.uint8).data
        image: Values = imagecodecs.jpeg2k_decode(stream, planar=False, out=out)
        if image.size == math.prod(self.spec.shape):
            return image
        chunk = np.zeros(self.spec.shape, self.spec.dtype).reshape(
            self.down.chunk, self.across.chunk, -1
        )
        inside = chunk[
            tuple(slice(a.start - a.grid_start, a.end - a.grid_start) for a in (down, across))
        ]
        inside[...] = image.reshape(inside.shape)
        return chunk


def _own_parts(data: memoryview, number: int) -> Iterator[Buffer]:
    """The parts of this tile, as those of tile 0. Other tiles' parts may lie between them."""
    while data:
        marker, length, tile, size = TILE_PART.unpack_from(data)
        size = size or len(data)
        if marker != START_OF_TILE or not TILE_PART.size <= size <= len(data):
            raise CorruptChunkError("it is not a run of whole tile-parts")
        if tile == number:
            yield TILE_PART.pack(marker, length, 0, size)
            yield data[TILE_PART.size : size]
        data = data[size:]


CODEC = Tile
