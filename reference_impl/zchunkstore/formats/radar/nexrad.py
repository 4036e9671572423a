"""NEXRAD Level II. A moment recurs at a fixed stride in the radials of each record."""

import numpy as np

from zchunkstore.core.errors import MalformedSourceError
from zchunkstore.dataset.datatypes import element_codec
from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.radar.nexrad_messages import Geometry, Radial, read_messages
from zchunkstore.formats.radar.sweeps import Sweep
from zchunkstore.formats.row_blocks import Block, from_blocks
from zchunkstore.formats.source_file import SourceFile

_SWEEP_STARTS, _END_OF_VOLUME = (0, 3, 5), 4
_UNITS = {"REF": "dBZ", "VEL": "m/s", "SW": "m/s", "ZDR": "dB", "PHI": "degrees", "CFP": "dB"}


def scan(file: SourceFile, options: ScanOptions) -> VirtualDataset:
    radials, angles = read_messages(file)
    if not radials:
        raise MalformedSourceError("it is truncated: it holds no radials")
    # A volume is sent a record at a time, so one that stops between records is still valid.
    complete = any(radial.status == _END_OF_VOLUME for radial in radials)
    station = file.head[20:24].strip(b"\0 ")
    dataset = VirtualDataset({"": {"instrument_name": station, "volume_complete": int(complete)}})
    sweeps: list[list[Radial]] = []
    for radial in radials:
        if not sweeps or radial.status in _SWEEP_STARTS or radial.cut != sweeps[-1][-1].cut:
            sweeps.append([])
        sweeps[-1].append(radial)
    for number, rays in enumerate(sweeps):
        sweep, cut = Sweep(dataset, number), rays[0].cut
        sweep.add_site(angles[cut - 1] if 0 < cut <= len(angles) else None, rays[0].site)
        times = np.array([ray.milliseconds for ray in rays])
        sweep.add_rays(
            [ray.azimuth for ray in rays],
            [ray.elevation for ray in rays],
            np.datetime64(int(times[0]) // 1000, "s"),
            (times - times[0] // 1000 * 1000) / 1000,
        )
        _add_moments(sweep, rays)
    return dataset


def _add_moments(sweep: Sweep, rays: list[Radial]) -> None:
    """Moments reach different distances. The farthest is along `range`, the next `range_1`."""
    geometries: dict[str, Geometry] = {}
    for ray in rays:
        for name, moment in ray.moments.items():
            geometries[name] = max(geometries.get(name, moment.geometry), moment.geometry)
    dims = {}
    for rank, geometry in enumerate(sorted(set(geometries.values()), reverse=True)):
        dims[geometry] = dim = f"range_{rank}" if rank else "range"
        sweep.add_range(geometry.first_metres, geometry.step_metres, geometry.gates, dim)
    for name, geometry in geometries.items():
        moments = (ray.moments[name] for ray in rays if name in ray.moments)
        encodings = {
            (*moment.geometry[1:], *moment[2:]) for moment in moments if moment.geometry[0]
        }
        if len(encodings) > 1:
            sweep.dataset.skip(
                f"sweep_{sweep.number}/{name}", "its scale or its gates' spacing changes by ray"
            )
        elif encodings:
            sweep.add(name, _moment(sweep, name, rays, geometry.gates, dims[geometry]))


def _moment(sweep: Sweep, name: str, rays: list[Radial], gates: int, dim: str) -> VirtualArray:
    first = next(ray.moments[name] for ray in rays if name in ray.moments)
    if first.bits not in (8, 16, 32):
        raise MalformedSourceError(f"it is damaged: {name} has gates of {first.bits} bits")
    # A scale of 0 says that the gates hold floats.
    dtype = np.dtype(">f4" if not first.scale and first.bits == 32 else f">u{first.bits // 8}")
    attrs = sweep.moment_attributes(units=_UNITS.get(name, "1"))
    if first.scale:
        # 0 is a gate below the threshold, and 1 is one that is range folded.
        missing = np.array([0, 1], dtype.name)
        attrs |= sweep.moment_attributes(
            1 / first.scale, -first.shift / first.scale, missing_value=missing
        )
    return from_blocks(
        (len(rays), gates), dtype, [element_codec(dtype)], _blocks(name, rays, dtype.itemsize),
        dims=[sweep.dim, dim], attrs=attrs,
    )  # fmt: skip


def _blocks(name: str, rays: list[Radial], itemsize: int) -> list[Block]:
    """The runs of rays in which the moment has one length and lies at even steps."""
    blocks: list[Block] = []
    for row, ray in enumerate(rays):
        moment = ray.moments.get(name)
        if moment is None or not (gates := moment.geometry.gates):
            continue
        last = blocks[-1] if blocks else None
        if last and last.source is ray.source and (row - last.row, gates) == last.shape:
            stride = last.stride or moment.offset - last.offset
            if moment.offset == last.offset + last.pieces * stride and stride >= last.size:
                count = last.pieces + 1
                blocks[-1] = Block(
                    last.row, (count, gates), last.source, last.offset, last.size, stride, count
                )
                continue
        blocks.append(Block(row, (1, gates), ray.source, moment.offset, gates * itemsize))
    return blocks
