"""HDF5's LZ4 filter: a header, and then blocks that each start with their stored size."""

import struct
from collections.abc import Iterator

from numcodecs import lz4

from zchunkstore.arrays.codecs.base import BytesCodec, sized
from zchunkstore.core.errors import CorruptChunkError, needs_extra
from zchunkstore.core.ranges import Buffer

HEADER = struct.Struct(">QI")


def read_header(data: Buffer, limit: int) -> tuple[int, int]:
    """The plain size of the whole, and of a block."""
    size, block_size = HEADER.unpack_from(data)
    if size > limit:
        raise CorruptChunkError("it inflates past its declared size")
    return size, block_size


def blocks(data: Buffer, size: int, block_size: int) -> Iterator[tuple[Buffer, int]]:
    """Each stored block of `size` plain bytes, with its plain size."""
    view, at = memoryview(data), HEADER.size
    for start in range(0, size, block_size):
        end = at + 4 + int.from_bytes(view[at : at + 4], "big")
        if end > len(view):
            raise CorruptChunkError("a block runs past its end")
        yield view[at + 4 : end], min(block_size, size - start)
        at = end


def decode_blocks(data: Buffer, size: int, block_size: int) -> Buffer:
    """Blocks that are all compressed, even one that is stored in as many bytes as it holds."""
    listed = list(blocks(data, size, block_size))
    if len(listed) < 2 or any(len(block) == plain for block, plain in listed):
        return b"".join(decode_block(*block) for block in listed)
    with needs_extra("hdf5"):
        from imagecodecs import lz4h5_decode
    # One call for all, which would take such a block to be stored as it is.
    framed = b"".join([HEADER.pack(size, block_size), memoryview(data)[HEADER.size :]])
    return sized(lz4h5_decode(framed), size)


def decode_block(block: Buffer, size: int) -> bytes:
    return bytes(lz4.decompress(size.to_bytes(4, "little") + block))


class Lz4Blocks(BytesCodec):
    def decode(self, data: Buffer, limit: int) -> Buffer:
        return b"".join(
            block if len(block) == size else decode_block(block, size)
            for block, size in blocks(data, *read_header(data, limit))
        )


CODEC = Lz4Blocks
