"""The bitshuffle filter: blocks of elements turned into bit planes, and perhaps compressed."""

from itertools import starmap

from zchunkstore.arrays.codecs.base import BytesCodec
from zchunkstore.arrays.codecs.zstd import Zstd
from zchunkstore.arrays.format_codecs.hdf5_lz4 import blocks, decode_blocks, read_header
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import needs_extra
from zchunkstore.core.ranges import Buffer


def _zstd_blocks(data: Buffer, size: int, block_size: int) -> Buffer:
    return b"".join(starmap(Zstd({}).decode, blocks(data, size, block_size)))


class Bitshuffle(BytesCodec):
    def __init__(self, configuration: Json) -> None:
        super().__init__(configuration)
        self.width = int(configuration["elementsize"])
        self.block_elements = int(configuration["block_elements"])
        decoders = {"none": None, "lz4": decode_blocks, "zstd": _zstd_blocks}
        self.decompress = decoders[configuration["compressor"]]
        if self.width < 1 or self.block_elements < 0:
            raise ValueError("its sizes must be positive")

    def encoded_size(self, size: int) -> int | None:
        return None if self.decompress else size

    def decode(self, data: Buffer, limit: int) -> Buffer:
        with needs_extra("hdf5"):
            from imagecodecs import bitshuffle_decode
        count = self.block_elements
        if self.decompress:
            size, block_size = read_header(data, limit)
            # Elements after the last group of eight are stored as they are.
            rest = size % (8 * self.width)
            planes = self.decompress(data, size - rest, block_size)
            data = b"".join([planes, data[len(data) - rest :]]) if rest else planes
            count = block_size // self.width
        count = min(count, len(data) // self.width // 8 * 8 + 8)
        plain: Buffer = bitshuffle_decode(data, itemsize=self.width, blocksize=count)
        return plain


CODEC = Bitshuffle
