"""Blosc 1, whose blocks can be fetched and decoded one by one."""

import struct
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numcodecs import blosc

from zchunkstore.arrays.codecs.base import BytesCodec
from zchunkstore.core.errors import CorruptChunkError
from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.sources.stored import InMemory, Stored, Window

SHUFFLED, COPIED, UNSPLIT = 0x01, 0x02, 0x10
_HEADER = struct.Struct("<BBBBiii")
_ONE_BLOCK = struct.Struct("<ii")
"""The stored size that ends a header, and the only block's start."""
_USUAL_SMALLEST_BLOCK = 32 * 2**10


class Header(NamedTuple):
    version: int
    compressor_version: int
    flags: int
    typesize: int
    plain_size: int
    block_size: int
    stored_size: int


def decode_blocks(header: Header, blocks: Sequence[Sequence[Buffer]]) -> Buffer:
    """Put blocks, each given in pieces, behind a header of their own and decode them."""
    starts = list(
        accumulate(
            (sum(map(len, block)) for block in blocks), initial=_HEADER.size + 4 * len(blocks)
        )
    )
    front = _HEADER.pack(*header[:-1], starts.pop()) + struct.pack(f"<{len(blocks)}i", *starts)
    plain: bytes = blosc.decompress(
        b"".join([front, *(piece for block in blocks for piece in block)])
    )
    return plain


def _header(data: Buffer, stored_size: int, limit: int) -> Header:
    header = Header(*_HEADER.unpack_from(data))
    if not 0 <= header.plain_size <= limit:
        raise CorruptChunkError("it inflates past its declared size")
    if not _HEADER.size <= header.stored_size <= stored_size:
        raise CorruptChunkError("its Blosc frame is cut short")
    return header


class Blosc(BytesCodec):
    def seeks(self, stored: Stored) -> bool:
        return True

    def decode(self, data: Buffer, limit: int) -> Buffer:
        _header(data, len(data), limit)
        plain: bytes = blosc.decompress(data)
        return plain

    def decode_many(self, chunks: Sequence[Buffer], size: int) -> Buffer:
        """Frames of one block that were encoded alike become one frame, and one call."""
        header = _header(chunks[0], len(chunks[0]), size)
        alike = _HEADER.pack(*header)[:-4]
        if (
            len(chunks) == 1
            or header.flags & COPIED
            or not header.plain_size == header.block_size == size
            or any(bytes(chunk[:20]) != alike + _ONE_BLOCK.pack(len(chunk), 20) for chunk in chunks)
        ):
            return super().decode_many(chunks, size)
        blocks = [[memoryview(chunk)[20:]] for chunk in chunks]
        return decode_blocks(header._replace(plain_size=size * len(chunks)), blocks)

    def decode_part(self, stored: Stored, ranges: Sequence[Range], size: int) -> list[Buffer]:
        guess = _HEADER.size + 4 * (size // _USUAL_SMALLEST_BLOCK + 1)
        (front,) = stored.read([(0, min(guess, stored.size))], index=True)
        header = _header(front, stored.size, size)
        if header.plain_size != size or header.block_size <= 0:
            raise CorruptChunkError(f"it decodes to {header.plain_size} bytes, not {size}")
        if header.flags & COPIED:
            return Window(stored, _HEADER.size, size).read_merged(ranges)
        step = header.block_size
        count = -(-size // step)
        if len(front) < _HEADER.size + 4 * count:
            (front,) = stored.read([(0, _HEADER.size + 4 * count)], index=True)
        wanted = sorted(
            {
                block
                for at, length in ranges
                for block in range(at // step, -(-(at + length) // step))
            }
        )
        # Threads write blocks out of order, so a block ends where the next one in the frame starts.
        starts = np.frombuffer(front, "<i4", count, _HEADER.size).astype(np.int64)
        edges = np.append(np.sort(starts), header.stored_size)
        starts = starts[wanted]
        sizes = edges[np.minimum(edges[:-1].searchsorted(starts, "right"), count)] - starts
        blocks = stored.read_merged(list(zip(starts.tolist(), sizes.tolist(), strict=True)))
        plain_size = sum(min(step, size - block * step) for block in wanted)
        if plain_size < step:
            header = header._replace(block_size=plain_size, flags=header.flags | UNSPLIT)
        plain = InMemory(
            decode_blocks(header._replace(plain_size=plain_size), [[block] for block in blocks])
        )
        place = {block: (position - block) * step for position, block in enumerate(wanted)}
        return plain.read([(at + place[at // step], length) for at, length in ranges])
