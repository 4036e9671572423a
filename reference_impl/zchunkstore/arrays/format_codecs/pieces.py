"""A stream that lies in pieces with other data between them, as in HDF4's linked blocks."""

from zchunkstore.arrays.codecs.base import BytesCodec
from zchunkstore.core.errors import CorruptChunkError
from zchunkstore.core.ranges import Buffer


class Pieces(BytesCodec):
    def decode(self, data: Buffer, limit: int) -> Buffer:
        pieces = self.configuration["pieces"]
        if not all(0 <= offset <= offset + size <= len(data) for offset, size in pieces):
            raise CorruptChunkError("a piece lies outside it")
        if sum(size for _, size in pieces) > limit:
            raise CorruptChunkError("its pieces add up to more than its declared size")
        return b"".join(data[offset : offset + size] for offset, size in pieces)


CODEC = Pieces
