"""Complex numbers as MATLAB stores them: all the real parts, and then all the imaginary ones."""

import math

import numpy as np

from zchunkstore.arrays.codecs.base import ArrayCodec, ChunkSpec
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import CorruptChunkError
from zchunkstore.core.ranges import Buffer, Values
from zchunkstore.dataset.datatypes import parse_data_type


class ComplexPlanes(ArrayCodec):
    def __init__(self, configuration: Json, spec: ChunkSpec) -> None:
        super().__init__(configuration, spec)
        big = {"little": False, "big": True}[configuration["endian"]]
        self.real, self.imaginary = (
            parse_data_type(configuration[plane]).newbyteorder(">" if big else "<")
            for plane in ("real", "imaginary")
        )
        if spec.dtype.kind != "c" or {self.real.kind, self.imaginary.kind} - set("iuf"):
            raise ValueError("it makes complex numbers of real ones")

    def decode(self, data: Buffer) -> Values:
        count = math.prod(self.spec.shape)
        second = len(data) - count * self.imaginary.itemsize
        if second < count * self.real.itemsize:
            raise CorruptChunkError(f"{len(data)} bytes cannot hold {count} complex numbers")
        values = np.empty(count, self.spec.dtype)
        values.real = np.frombuffer(data, self.real, count)
        values.imag = np.frombuffer(data, self.imaginary, count, second)
        return values


CODEC = ComplexPlanes
