"""HDF5's Blosc2 filter. Only its plugin reads these frames, so HDF5 is given the chunk to read."""

import os
import threading
from functools import lru_cache
from typing import Any

import numpy as np

from zchunkstore.arrays.codecs.base import BytesCodec
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import CorruptChunkError, needs_extra
from zchunkstore.core.keys import Shape
from zchunkstore.core.ranges import Buffer
from zchunkstore.dataset.datatypes import DType

with needs_extra("hdf5"):
    import h5py
    import hdf5plugin

_PADDING = 256
"""A frame pads each dimension to whole blocks, so it may hold a multiple of the chunk."""


class Blosc2(BytesCodec):
    def __init__(self, configuration: Json) -> None:
        super().__init__(configuration)
        self.shape = tuple(map(int, configuration["shape"]))
        self.dtype = np.dtype(f"V{int(configuration['elementsize'])}")

    def decode(self, data: Buffer, limit: int) -> Buffer:
        size = int(np.prod(self.shape, dtype=object)) * self.dtype.itemsize
        stored = int.from_bytes(data[16:24], "big")
        padded = int.from_bytes(data[30:38], "big")
        if bytes(data[2:9]) != b"b2frame" or stored != len(data):
            raise CorruptChunkError("it is not a whole Blosc2 frame")
        if not size <= min(limit, padded) or padded > _PADDING * size:
            raise CorruptChunkError("its frame is not of its declared size")
        file = _file_of_one_chunk(self.shape, self.dtype, threading.get_ident())
        # The dataset is opened anew for each step, or HDF5 answers from its cache.
        h5py.h5d.open(file.id, b"chunk").write_direct_chunk((0,) * len(self.shape), bytes(data))
        plain = np.empty(self.shape, self.dtype)
        h5py.h5d.open(file.id, b"chunk").read(h5py.h5s.ALL, h5py.h5s.ALL, plain)
        return plain.reshape(-1).view(np.uint8).data


@lru_cache(8)
def _file_of_one_chunk(shape: Shape, dtype: DType, thread: int) -> Any:
    """Making it takes far longer than decoding does, so each thread keeps its own."""
    file = h5py.File(os.urandom(16).hex(), "w", "core", backing_store=False, rdcc_nbytes=0)
    file.create_dataset("chunk", shape, dtype, chunks=shape, **hdf5plugin.Blosc2())
    return file


CODEC = Blosc2
