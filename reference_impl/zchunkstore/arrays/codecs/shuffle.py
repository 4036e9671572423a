"""The byte shuffle: all first bytes of the elements, then all second bytes, and so on."""

import sys
from collections.abc import Sequence

import numpy as np

from zchunkstore.arrays.codecs.base import BytesCodec
from zchunkstore.arrays.selection import Box, take
from zchunkstore.core.documents import Json
from zchunkstore.core.keys import Shape
from zchunkstore.core.ranges import Buffer, Range, Values
from zchunkstore.sources.stored import InMemory, Stored

_SIMD_PAYS_ABOVE = 32 * 2**10
_IMPORT_PAYS_ABOVE = 64 * 2**20
"""Importing numcodecs takes about as long as numpy takes to unshuffle this much."""


class Shuffle(BytesCodec):
    """Bytes left over after the last whole element stay where they are, as in HDF5."""

    addressable = True

    def __init__(self, configuration: Json) -> None:
        super().__init__(configuration)
        self.width = max(int(configuration.get("elementsize", 4)), 1)
        self._unshuffled = 0

    def encoded_size(self, size: int) -> int:
        return size

    def decode(self, data: Buffer, limit: int) -> Buffer:
        return self.decode_many([data], len(data))

    def decode_many(self, chunks: Sequence[Buffer], size: int) -> Buffer:
        return self._unshuffle([[chunk] for chunk in chunks], size)

    def _unshuffle(self, chunks: Sequence[Sequence[Buffer]], size: int) -> Buffer:
        """Chunks of `size` bytes, each given in pieces, decoded and joined."""
        total = size * len(chunks)
        self._unshuffled += total
        has_blosc = self._unshuffled > _IMPORT_PAYS_ABOVE or "numcodecs" in sys.modules
        if has_blosc and 1 < self.width < 256 and _SIMD_PAYS_ABOVE < total < 2**29:
            from zchunkstore.arrays.codecs.blosc import SHUFFLED, UNSPLIT, Header, decode_blocks

            # Blosc unshuffles several times faster than numpy, and takes blocks stored as they are.
            length = size.to_bytes(4, "little")
            header = Header(2, 1, SHUFFLED | UNSPLIT, self.width, total, size, 0)
            return decode_blocks(header, [[length, *chunk] for chunk in chunks])
        joined = b"".join(piece for chunk in chunks for piece in chunk)
        stored = np.frombuffer(joined, np.uint8).reshape(len(chunks), size)
        plain, count = np.empty_like(stored), size // self.width
        whole = count * self.width
        for byte in range(self.width if count else 0):
            plain[:, byte : whole : self.width] = stored[:, byte * count : (byte + 1) * count]
        plain[:, whole:] = stored[:, whole:]
        return plain.ravel().data

    def pick(self, chunks: Sequence[Buffer], shape: Shape, box: Box) -> Values:
        """A box of each chunk, with an element's bytes as the last axis. Only it is unshuffled."""
        planes = np.frombuffer(b"".join(chunks), np.uint8).reshape(len(chunks), self.width, *shape)
        return take(planes, box).transpose(0, *range(2, planes.ndim), 1).copy()

    def decode_part(self, stored: Stored, ranges: Sequence[Range], size: int) -> list[Buffer]:
        if size % self.width:
            return super().decode_part(stored, ranges, size)
        elements, places, total = [], [], 0
        for offset, length in ranges:
            first, skipped = divmod(offset, self.width)
            count = -(-(skipped + length) // self.width)
            elements.append((first, count))
            places.append((total + skipped, length))
            total += count * self.width
        plane = size // self.width
        pieces = stored.read_merged(
            [(byte * plane + at, count) for byte in range(self.width) for at, count in elements]
        )
        return InMemory(self._unshuffle([pieces], total)).read(places)
