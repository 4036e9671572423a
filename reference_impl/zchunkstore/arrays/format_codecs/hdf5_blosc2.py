"""HDF5's Blosc2 filter. Only its plugin reads these frames, so HDF5 is given the chunk to read."""

import io

import numpy as np

from zchunkstore.arrays.codecs.base import BytesCodec
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import CorruptChunkError, needs_extra
from zchunkstore.core.ranges import Buffer

_PADDING = 256
"""A frame pads each dimension to whole blocks, so it may hold a multiple of the chunk."""


class Blosc2(BytesCodec):
    def __init__(self, configuration: Json) -> None:
        super().__init__(configuration)
        self.shape = tuple(map(int, configuration["shape"]))
        self.dtype = np.dtype(f"V{int(configuration['elementsize'])}")

    def decode(self, data: Buffer, limit: int) -> Buffer:
        with needs_extra("hdf5"):
            import h5py
            import hdf5plugin
        size = int(np.prod(self.shape, dtype=object)) * self.dtype.itemsize
        stored = int.from_bytes(data[16:24], "big")
        padded = int.from_bytes(data[30:38], "big")
        if bytes(data[2:9]) != b"b2frame" or stored != len(data):
            raise CorruptChunkError("it is not a whole Blosc2 frame")
        if not size <= min(limit, padded) or padded > _PADDING * size:
            raise CorruptChunkError("its frame is not of its declared size")
        with h5py.File(io.BytesIO(), "w") as file:
            dataset = file.create_dataset(
                "chunk", self.shape, self.dtype, chunks=self.shape, **hdf5plugin.Blosc2()
            )
            dataset.id.write_direct_chunk((0,) * len(self.shape), bytes(data))
            dataset.id.close()  # or HDF5 answers from its cache
            plain: Buffer = file["chunk"][...].tobytes()
        return plain


CODEC = Blosc2
