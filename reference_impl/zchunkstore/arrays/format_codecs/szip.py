"""SZIP: adaptive entropy coding, behind the size that HDF5 puts in front."""

from zchunkstore.arrays.codecs.base import BytesCodec
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import CorruptChunkError, needs_extra
from zchunkstore.core.ranges import Buffer

SETTINGS = ("options_mask", "pixels_per_block", "bits_per_pixel", "pixels_per_scanline")


class Szip(BytesCodec):
    def __init__(self, configuration: Json) -> None:
        super().__init__(configuration)
        self.settings = {name: int(configuration[name]) for name in SETTINGS}
        _, block, bits, scanline = self.settings.values()
        if block % 2 or not (0 < block <= 64 and 0 < bits <= 64 and 0 < scanline <= 4096):
            raise ValueError("its block, pixel or scanline size is out of range")

    def decode(self, data: Buffer, limit: int) -> Buffer:
        with needs_extra("hdf5"):
            from imagecodecs import szip_decode
        size = int.from_bytes(data[:4], "little")
        if size > limit:
            raise CorruptChunkError("it inflates past its declared size")
        plain: Buffer = szip_decode(data[4:], **self.settings, header=False, out=size)
        return plain


CODEC = Szip
