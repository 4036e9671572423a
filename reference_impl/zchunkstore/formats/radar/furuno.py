"""Furuno's .scn and .scnx: one sweep, with the moments of each ray side by side."""

import struct
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from zchunkstore.core.errors import MalformedSourceError
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.formats.building import contiguous
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.radar.sweeps import Sweep, signed
from zchunkstore.formats.source_file import SourceFile

_MOMENTS = ("RATE", "DBZH", "VRADH", "ZDR", "KDP", "PHIDP", "RHOHV", "WRADH", "QUAL")
_USUAL_SCALING = (0.01, -327.68)
_SCALINGS = {
    "PHIDP": (360 / 65535, -360 * 32768 / 65535),
    "RHOHV": (2 / 65534, -2 / 65534),
    "WRADH": (0.01, -0.01),
}
_RAY_HEADER = 8


@dataclass(frozen=True)
class _Header:
    rays: int
    gates: int
    gate_metres: float
    recorded: int
    """A bit for each of _MOMENTS."""
    azimuth_offset: int
    tenths_of_rpm: int
    start: datetime
    stop: datetime
    is_rhi: bool
    site: tuple[float, float, float]


def scan(file: SourceFile, options: ScanOptions) -> VirtualDataset:
    start, version = struct.unpack("<HH", file.read(0, 4))
    data = file.read(0, start)
    header = _scnx_header(data) if version == 10 else _scn_header(data, ".rhi" in file.name)
    names = [name for bit, name in enumerate(_MOMENTS) if header.recorded >> bit & 1]
    stride = _RAY_HEADER + 2 * header.gates * len(names)
    if not header.rays or file.size != start + header.rays * stride:
        raise MalformedSourceError(
            f"it is truncated or damaged: it has {file.size} bytes, "
            f"and its header describes {start + header.rays * stride}"
        )
    dataset = VirtualDataset({"": {"format_version": version}})
    sweep = Sweep(dataset, 0, header.is_rhi)
    for position, name in enumerate(names):
        attrs = sweep.moment_attributes()
        if name != "QUAL":
            attrs = sweep.moment_attributes(*_SCALINGS.get(name, _USUAL_SCALING), _FillValue=0)
        array = contiguous(
            file, start + _RAY_HEADER + 2 * header.gates * position, (header.rays, header.gates),
            "<u2", stride=stride, chunk_bytes=options.chunk_bytes, dims=[sweep.dim, "range"],
            attrs=attrs,
        )  # fmt: skip
        sweep.add(name, array)
    _add_coordinates(sweep, header, file.stored.gather(start + stride * np.arange(header.rays), 8))
    return dataset


def _add_coordinates(sweep: Sweep, header: _Header, ray_headers: np.ndarray) -> None:
    words = ray_headers.view("<u2").reshape(-1, 4)
    azimuth = (words[:, 1].astype(np.int64) + header.azimuth_offset) % 36000 / 100
    elevation = words[:, 2].view("<i2") / 100
    each = (header.stop - header.start).total_seconds() / header.rays
    if not each and header.rays > 1 and header.tenths_of_rpm:
        turn = np.median(abs(signed(np.diff(elevation if header.is_rhi else azimuth))))
        each = float(turn) / (0.6 * header.tenths_of_rpm)
    seconds = (np.arange(header.rays) + 0.5) * each
    sweep.add_rays(azimuth, elevation, np.datetime64(header.start, "s"), seconds)
    sweep.add_range(header.gate_metres / 2, header.gate_metres, header.gates)
    site = dict(zip(("latitude", "longitude", "altitude"), header.site, strict=True))
    sweep.add_site((azimuth if header.is_rhi else elevation)[0], site)


def _scnx_header(data: bytes) -> _Header:
    start, stop = (datetime(*struct.unpack_from("<H5B", data, at)) for at in (4, 12))
    latitude, longitude, altitude, azimuth_offset = struct.unpack_from("<3iH", data, 26)
    mode, speed, rays, gates, metres = struct.unpack_from("<5H", data, 96)
    (recorded,) = struct.unpack_from("<H", data, 136)
    site = (latitude / 1e5, longitude / 1e5, altitude / 100)
    return _Header(
        rays, gates, metres, recorded, azimuth_offset, speed, start, stop, mode == 2, site
    )


def _scn_header(data: bytes, is_rhi: bool) -> _Header:
    """Only the file's name says whether it is a vertical scan."""

    def degrees(at: int) -> float:
        whole, minutes, thousandths = struct.unpack_from("<hHH", data, at)
        return float(np.copysign(abs(whole) + minutes / 60 + thousandths / 3.6e6, whole))

    hectometres, centimetres, speed = struct.unpack_from("<3H", data, 28)
    rays, gates, gate_centimetres = struct.unpack_from("<3H", data, 42)
    azimuth_offset, *time, recorded = struct.unpack_from("<8H", data, 60)
    site, start = (degrees(16), degrees(22), 100 * hectometres + centimetres / 100), datetime(*time)
    metres = gate_centimetres / 100
    return _Header(rays, gates, metres, recorded, azimuth_offset, speed, start, start, is_rhi, site)
