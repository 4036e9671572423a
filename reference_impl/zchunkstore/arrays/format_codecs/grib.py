"""A GRIB field, or the latitudes or longitudes of its points, decoded by ecCodes."""

import base64
import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from zchunkstore.arrays.bits import unpack_bits
from zchunkstore.arrays.codecs.base import ArrayCodec, ChunkSpec
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import CorruptChunkError, LimitExceededError, needs_extra
from zchunkstore.core.limits import MAX_DECODED_BYTES
from zchunkstore.core.ranges import Buffer, Values

with needs_extra("grib"):
    import eccodes

BITMAP_FOLLOWS, BITMAP_AS_BEFORE = 0, 254
_NO_BITMAP, _GRID_BUT_NO_BITMAP = 255, 0x80
END = b"7777"
_IDENTIFICATION = struct.pack(">IBHHBBBH7B", 21, 1, 255, 0, 2, 0, 1, 2000, 1, 1, 0, 0, 0, 0, 1)


@contextmanager
def handle_of(message: Buffer) -> Iterator[Any]:
    handle = eccodes.codes_new_from_message(message)
    try:
        yield handle
    finally:
        eccodes.codes_release(handle)


def edition2(sections: Sequence[Buffer], discipline: int = 0) -> bytes:
    size = 16 + sum(map(len, sections)) + len(END)
    return b"".join([struct.pack(">4s2xBBQ", b"GRIB", discipline, 2, size), *sections, END])


class Field(ArrayCodec):
    def __init__(self, configuration: Json, spec: ChunkSpec) -> None:
        super().__init__(configuration, spec)
        self.key = configuration.get("key", "values")
        self.grid = base64.b64decode(configuration.get("grid", ""))
        self.size = math.prod(spec.shape)
        if self.key not in ("values", "latitudes", "longitudes") or spec.dtype.kind != "f":
            raise ValueError("it gives values, latitudes or longitudes, as floats")

    def decode(self, data: Buffer) -> Values:
        if 8 * self.size > MAX_DECODED_BYTES:
            raise LimitExceededError("a GRIB field may have 268 million points at most")
        message = memoryview(self._message(memoryview(data)))
        if self.key == "values" and (simple := _simply_packed(message, self.size)):
            return simple.values(self.size).astype(self.spec.dtype, copy=False)
        with handle_of(message) as handle:
            if self.key != "values":
                return self._coordinates(handle)
            self._check(eccodes.codes_get_size(handle, "values"))
            eccodes.codes_set_double(handle, "missingValue", math.nan)
            values: Values = eccodes.codes_get_double_array(handle, "values")
        return values.astype(self.spec.dtype, copy=False)

    def _check(self, points: int) -> None:
        if points != self.size:
            raise CorruptChunkError(f"it has {points} points, not {self.size}")

    def _message(self, data: memoryview) -> Buffer:
        if bytes(data[:4]) != b"GRIB":
            return self._last_field(data)
        if data[-4:] != END:
            raise CorruptChunkError("its GRIB message is cut short")
        if data[7] == 2:
            self._check_counts(_sections(data[16:-4]))
        return data

    def _last_field(self, data: memoryview) -> bytes:
        """A message of its own for a field that shared one with others."""
        sections = {3: memoryview(self.grid)} | _sections(data)
        self._check_counts(sections)
        return edition2([_IDENTIFICATION, *(sections[number] for number in range(3, 8))])

    def _check_counts(self, sections: dict[int, memoryview]) -> None:
        """ecCodes allocates whatever these ask for."""
        self._check(int.from_bytes(sections[3][6:10]))
        if int.from_bytes(sections[5][5:9]) > self.size:
            raise CorruptChunkError("it has more values than points")

    def _coordinates(self, handle: Any) -> Values:
        self._check(eccodes.codes_get_long(handle, "numberOfDataPoints"))
        alternating = self.configuration.get("alternating")
        if alternating:
            eccodes.codes_set_long(handle, "alternativeRowScanning", 0)
        values: Values = eccodes.codes_get_double_array(handle, self.key).reshape(self.spec.shape)
        if alternating:
            values[..., 1::2, :] = values[..., 1::2, ::-1]
        return values.astype(self.spec.dtype, copy=False)


class _Simple(NamedTuple):
    """Simple packing, the commonest. numpy is done with it before ecCodes has opened a message."""

    data: memoryview
    bits: int
    reference: float
    binary_scale: int
    decimal_scale: int

    def values(self, count: int) -> Values:
        values = unpack_bits(self.data, self.bits, count).astype(np.float64)
        # The steps and their order are ecCodes', so that every bit is the same.
        factor = 1.0
        for _ in range(abs(self.decimal_scale)):
            factor = factor / 10 if self.decimal_scale > 0 else factor * 10
        values *= 2.0**self.binary_scale
        values += self.reference
        values *= factor
        return values


def _simply_packed(message: memoryview, count: int) -> _Simple | None:
    """None if there is a bitmap, or anything else that is best left to ecCodes."""
    if message[7] == 2:
        sections = _sections(message[16:-4])
        packing = sections[5]
        if packing[5:11] != count.to_bytes(4) + b"\0\0" or sections[6][5] != _NO_BITMAP:
            return None
        scales = signed(packing[15:17]), signed(packing[17:19])
        (reference,) = struct.unpack(">f", packing[11:15])
        found = _Simple(sections[7][5:], packing[19], reference, *scales)
    else:
        grid = message[8 + int.from_bytes(message[8:11]) :]
        packed = grid[int.from_bytes(grid[:3]) : -4]
        if message[15] != _GRID_BUT_NO_BITMAP or packed[3] & 0xF0 or not packed[10]:
            return None
        if (8 * (int.from_bytes(packed[:3]) - 11) - packed[3]) // packed[10] != count:
            return None
        ibm = math.ldexp(int.from_bytes(packed[7:10]), 4 * (packed[6] % 128 - 64) - 24)
        scales = signed(packed[4:6]), signed(message[34:36])
        found = _Simple(packed[11:], packed[10], -ibm if packed[6] > 127 else ibm, *scales)
    usual = 0 < found.bits <= 25 and max(map(abs, scales)) < 128
    return found if usual and found.bits * count <= 8 * len(found.data) else None


def signed(octets: Buffer) -> int:
    """GRIB's integers have a sign bit and a magnitude."""
    sign, magnitude = divmod(int.from_bytes(octets), 1 << 8 * len(octets) - 1)
    return -magnitude if sign else magnitude


def _sections(data: memoryview) -> dict[int, memoryview]:
    """The last section of each number. A bitmap that is only referred to stays in place."""
    found: dict[int, memoryview] = {}
    bitmap = None
    while data:
        size, number = struct.unpack_from(">IB", data)
        if not 5 <= size <= len(data):
            raise CorruptChunkError("a section of its GRIB message is cut short")
        found[number], data = data[:size], data[size:]
        if number == 6 and found[6][5] == BITMAP_FOLLOWS:
            bitmap = found[6]
        elif number == 6 and found[6][5] == BITMAP_AS_BEFORE and bitmap is not None:
            found[6] = bitmap
    return found


CODEC = Field
