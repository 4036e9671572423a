"""LZF, with no header, as h5py's filter stores it."""

from zchunkstore.arrays.codecs.base import BytesCodec
from zchunkstore.core.errors import needs_extra
from zchunkstore.core.ranges import Buffer


class Lzf(BytesCodec):
    def decode(self, data: Buffer, limit: int) -> Buffer:
        with needs_extra("hdf5"):
            from imagecodecs import lzf_decode
        # Three bytes stand for 264 at most.
        plain: Buffer = lzf_decode(data, out=min(limit, 88 * len(data)))
        return plain


CODEC = Lzf
