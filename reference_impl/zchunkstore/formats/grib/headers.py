"""Splitting a field's headers into its place in a cube and a message that is the same for all.

ecCodes takes milliseconds to open a message. With time, step, level and member taken out, the
thousands of messages of a file are a few different ones, and only those are opened.
"""

import struct
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from zchunkstore.arrays.format_codecs.grib import END, edition2, signed

_UNIT_SECONDS = {0: 60, 1: 3600, 2: 86400, 10: 10800, 11: 21600, 12: 43200}
_UNITS = {1: _UNIT_SECONDS | {13: 900, 14: 1800, 254: 1}, 2: _UNIT_SECONDS | {13: 1}}
_ECMWF = 98
_ISOBARIC, _HYBRID_1, _HYBRID_2, _GENERAL_2, _MISSING = 100, 109, 105, 150, 255
_LAST_PLAIN_TEMPLATE = 15
"""Product templates up to this one have the step and the surfaces in the same octets."""
_INTERVAL_END = {8: 34, 9: 47, 10: 35, 11: 37, 12: 36, 13: 68, 14: 64}
_SOME_TIME = struct.pack(">H5B", 2000, 1, 1, 0, 0, 0)


class Headers(NamedTuple):
    """The sections that describe a field. They are a blank once its place is taken out."""

    edition: int
    discipline: int
    identification: bytes
    local: bytes
    grid: bytes
    product: bytes

    def message(self) -> bytes:
        """A whole message whose values are all zero, and so take no room."""
        if self.edition == 1:
            body = self.product + self.grid + b"\0\0\x0c\x08" + bytes(8) + END
            return b"GRIB" + (8 + len(body)).to_bytes(3) + b"\x01" + body
        packing = b"\0\0\0\x15\x05" + self.grid[6:10] + bytes(12)
        return edition2([*self[2:], packing, b"\0\0\0\x06\x06\xff\0\0\0\x05\x07"], self.discipline)


class Place(NamedTuple):
    """What was taken out. The rest of the step, and whatever is None, is still in the blank."""

    time: int
    step: int
    level: float | None
    member: int | None


def split(field: Headers) -> tuple[Headers, Place]:
    return _edition1(field) if field.edition == 1 else _edition2(field)


def _edition1(field: Headers) -> tuple[Headers, Place]:
    octets = bytearray(field.product)
    time = _seconds((octets[24] - 1) * 100 + octets[12], *octets[13:17], 0)
    octets[12:17], octets[24], octets[26:28] = b"\1\1\1\0\0", 21, b"\0\0"
    octets[7] &= 0x80
    step, level, member = 0, None, None
    if octets[17] in _UNITS[1] and octets[20] in (0, 10):
        count = octets[18] if octets[20] == 0 else int.from_bytes(octets[18:20])
        step, octets[18:20] = count * _UNITS[1][octets[17]], b"\0\0"
    if octets[9] in (_ISOBARIC, _HYBRID_1):
        level, octets[10:12] = float(int.from_bytes(octets[10:12])), b"\0\1"
    if octets[4] == _ECMWF and len(octets) > 50 and octets[40] in (1, 36):
        member, octets[49] = octets[49], 0
    return Headers(1, 0, b"", b"", field.grid, bytes(octets)), Place(time, step, level, member)


def _edition2(field: Headers) -> tuple[Headers, Place]:
    origin, octets = field.identification, bytearray(field.product)
    time = _seconds(*struct.unpack_from(">H5B", origin, 12))
    step, level, member = 0, None, None
    if (template := int.from_bytes(octets[7:9])) <= _LAST_PLAIN_TEMPLATE:
        if octets[17] in _UNITS[2] and octets[18:22] != b"\xff" * 4:
            step, octets[17:22] = signed(octets[18:22]) * _UNITS[2][octets[17]], b"\1\0\0\0\0"
        if (
            octets[22] in (_ISOBARIC, _HYBRID_2, _GENERAL_2)
            and octets[28] == _MISSING
            and octets[24:28] != b"\xff" * 4
        ):
            decimals = 0 if octets[23] == _MISSING else signed(octets[23:24])
            decimals += 2 * (octets[22] == _ISOBARIC)
            level = float(f"{int.from_bytes(octets[24:28])}e{-decimals}")
            octets[23:28] = b"\0\0\0\0\x64"
        if template in (1, 11):
            member, octets[34:36] = octets[35], b"\xff\0"
        if at := _INTERVAL_END.get(template):
            octets[at : at + 7] = _SOME_TIME
    # Other centres' local sections hold such things as the time of writing.
    local = field.local if int.from_bytes(origin[5:7]) == _ECMWF else b""
    origin = origin[:12] + _SOME_TIME + origin[19:]
    blank = Headers(2, field.discipline, origin, local, field.grid, bytes(octets))
    return blank, Place(time, step, level, member)


@lru_cache(4096)
def _seconds(year: int, month: int, day: int, hour: int, minute: int, second: int) -> int:
    start = np.datetime64((year - 1970) * 12 + month - 1, "M").astype("M8[s]").astype(np.int64)
    return int(start) + (day - 1) * 86400 + hour * 3600 + minute * 60 + second
