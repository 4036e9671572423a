"""The messages of a NEXRAD Level II file, and the radials among them."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from zchunkstore.core.errors import MalformedSourceError
from zchunkstore.core.source import Source
from zchunkstore.formats.source_file import SourceFile
from zchunkstore.sources.threads import CORES, run_all

_VOLUME_HEADER = 24
_MESSAGE = struct.Struct(">12xHxB8xI")
_FRAME = 2432
"""The room that every message takes, unless it is a radial of type 31."""
_DEGREES = 360 / 65536


class Geometry(NamedTuple):
    gates: int
    first_metres: int
    step_metres: int


class Moment(NamedTuple):
    offset: int
    geometry: Geometry
    bits: int
    scale: float
    shift: float
    """A value is (stored - shift) / scale."""


class Radial(NamedTuple):
    source: Source
    milliseconds: int
    """Since 1970."""
    azimuth: float
    elevation: float
    status: int
    cut: int
    moments: dict[str, Moment]
    site: dict[str, float]


def read_messages(file: SourceFile) -> tuple[list[Radial], list[float]]:
    """The radials, and the angle of each cut in the volume's plan."""
    radials: list[Radial] = []
    angles: list[float] = []
    for source, data, start in _records(file):
        for kind, at in _messages(data, start):
            if kind in (1, 31):
                radials.append((_generic if kind == 31 else _legacy)(source, data, at))
            elif kind == 5 and not angles:
                (cuts,) = struct.unpack_from(">H", data, at + 6)
                codes = struct.unpack_from(">" + "h44x" * min(cuts, 51), data, at + 22)
                angles = [code * _DEGREES for code in codes]
    return radials, angles


def _records(file: SourceFile) -> Iterator[tuple[Source, bytes, int]]:
    """Runs of whole messages: the file itself, or each of its bzip2 streams."""
    if file.head[_VOLUME_HEADER + 4 :][:3] != b"BZh":
        yield file.ref, file.read(0, file.size), _VOLUME_HEADER
        return
    streams, at = [], _VOLUME_HEADER
    while at < file.size:
        size = abs(int.from_bytes(file.read(at, 4), "big", signed=True))
        file.require(at + 4, size)
        if size:
            streams.append((at + 4, size))
        at += 4 + size
    for first in range(0, len(streams), 8 * CORES):
        batch = streams[first : first + 8 * CORES]
        for plain in run_all(lambda stream: file.inflated("bz2", *stream), batch, CORES):
            yield plain.ref, plain.read(0, plain.size), 0


def _messages(data: bytes, at: int) -> Iterator[tuple[int, int]]:
    """The type of each message, and where its body starts."""
    while at + _MESSAGE.size <= len(data):
        words, kind, long_size = _MESSAGE.unpack_from(data, at)
        size = 12 + (long_size if words == 0xFFFF else 2 * words)
        size = max(size, _MESSAGE.size if kind == 31 else _FRAME)
        if at + size > len(data) and kind:
            raise MalformedSourceError("it is truncated: it ends inside a message")
        yield kind, at + _MESSAGE.size
        at += size


def _since_1970(day: int, milliseconds: int) -> int:
    return (day - 1) * 86_400_000 + milliseconds


def _generic(source: Source, data: bytes, at: int) -> Radial:
    time, day, azimuth, compressed, status, cut, elevation, count = struct.unpack_from(
        ">4xIH2xfB4xBBxf2xH", data, at
    )
    if compressed:
        raise MalformedSourceError("its radials are compressed one by one, which is not read")
    moments, site = {}, {}
    for pointer in filter(None, struct.unpack_from(f">{count}I", data, at + 32)):
        block = at + pointer
        name = data[block : block + 4]
        if name.startswith(b"D"):
            *geometry, bits, scale, shift = struct.unpack_from(">8xHhh5xBff", data, block)
            moment = Moment(block + 28, Geometry(*geometry), bits, scale, shift)
            moments[name[1:].decode().strip()] = moment
        elif name == b"RVOL":
            latitude, longitude, ground, feedhorn = struct.unpack_from(">8xffhH", data, block)
            site = {"latitude": latitude, "longitude": longitude, "altitude": ground + feedhorn}
    return Radial(
        source, _since_1970(day, time), azimuth, elevation, status & 7, cut, moments, site
    )


def _legacy(source: Source, data: bytes, at: int) -> Radial:
    """Message type 1, which was sent until 2008."""
    time, day, azimuth, status, elevation, cut, *rest = struct.unpack_from(
        ">IH2xH2xHhH4h2H6x4H", data, at
    )
    first, doppler_first, step, doppler_step, gates, doppler_gates, *pointers, resolution = rest
    doppler = Geometry(doppler_gates, doppler_first, doppler_step)
    kinds = (
        ("REF", Geometry(gates, first, step), 2.0, 66.0),
        ("VEL", doppler, 1.0 if resolution == 4 else 2.0, 129.0),
        ("SW", doppler, 2.0, 129.0),
    )
    moments = {
        name: Moment(at + pointer, geometry, 8, scale, shift)
        for pointer, (name, geometry, scale, shift) in zip(pointers, kinds, strict=True)
        if pointer and geometry.gates
    }
    angles = (azimuth * _DEGREES, elevation * _DEGREES)
    return Radial(source, _since_1970(day, time), *angles, status & 7, cut, moments, {})
