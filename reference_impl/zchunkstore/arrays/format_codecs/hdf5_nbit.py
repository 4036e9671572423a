"""HDF5's n-bit filter: only the significant bits of each field, one after another."""

import numpy as np

from zchunkstore.arrays.codecs.base import BytesCodec
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import CorruptChunkError
from zchunkstore.core.ranges import Buffer, Integers

_BITS_AT_ONCE = 2**22
_LARGEST_ELEMENT = 2**20


class Nbit(BytesCodec):
    def __init__(self, configuration: Json) -> None:
        super().__init__(configuration)
        self.count, self.size = int(configuration["count"]), int(configuration["size"])
        fields = configuration["fields"]
        if not sum(abs(f["precision"]) for f in fields) <= 8 * self.size <= 8 * _LARGEST_ELEMENT:
            raise ValueError("its fields must fit in an element of 1 MiB at most")
        self.places = np.concatenate([_places(field) for field in fields])
        """For each stored bit of an element, its place among the element's bits."""
        if self.places.min() < 0 or self.places.max() >= 8 * self.size:
            raise ValueError("each field must lie inside the element")

    def decode(self, data: Buffer, limit: int) -> Buffer:
        width = len(self.places)
        if not 0 <= self.count * self.size <= limit or 8 * len(data) < self.count * width:
            raise CorruptChunkError("it does not hold its declared elements")
        stored = np.frombuffer(data, np.uint8)
        elements = np.empty((self.count, self.size), np.uint8)
        step = 8 * max(_BITS_AT_ONCE // (64 * self.size), 1)
        for first in range(0, self.count, step):
            count = min(step, self.count - first)
            bits = np.zeros((count, 8 * self.size), np.uint8)
            found = np.unpackbits(stored[first * width // 8 :][: step * width // 8])
            bits[:, self.places] = found[: count * width].reshape(count, width)
            elements[first : first + count] = np.packbits(bits).reshape(count, self.size)
        return elements.ravel().data


def _places(field: Json) -> Integers:
    byte, bit = np.divmod(np.arange(field["precision"])[::-1] + field["shift"], 8)
    byte = {"little": byte, "big": field["size"] - 1 - byte}[field["endian"]]
    places: Integers = 8 * (field["offset"] + byte) + 7 - bit
    return places


CODEC = Nbit
