"""Sigmet (Vaisala IRIS) raw products. A chunk is all the records of a sweep."""

import struct
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from zchunkstore.arrays.format_codecs.sigmet import BIN_COUNT, RAY_HEADER_WORDS, CodedRays
from zchunkstore.core.errors import MalformedSourceError
from zchunkstore.core.ranges import Values
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.formats.building import chunked, codec
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.radar.sigmet_types import SIGNED, scale_and_offset, type_name
from zchunkstore.formats.radar.sweeps import Sweep, midway, signed
from zchunkstore.formats.source_file import SourceFile

_RECORD, _RECORD_HEADER = 6144, 12
_INGEST_HEADER = struct.Struct("<12xiHhhh6xh2xHhH36x")
_RHI = 2
_MOST_BINS = 2**16


@dataclass(frozen=True)
class _Task:
    """What the first two records say about every sweep."""

    moments: int
    bins: int
    first_metres: float
    step_metres: float
    nyquist: float
    unfolding: int
    is_rhi: bool
    site: dict[str, float]


def scan(file: SourceFile, options: ScanOptions) -> VirtualDataset:
    product, ingest = file.read(0, _RECORD), file.read(_RECORD, _RECORD)
    (size,) = struct.unpack_from("<i", product, 4)
    file.require(0, size)
    task = _task(product, ingest)
    names = {"instrument_name": ingest[162:178], "scan_name": product[86:98]}
    dataset = VirtualDataset({"": {key: text.strip(b"\0 ") for key, text in names.items()}})
    data = file.read(2 * _RECORD, (size // _RECORD - 2) * _RECORD)
    records = np.frombuffer(data, "<u2").reshape(-1, _RECORD // 2)
    starts = np.flatnonzero(np.diff(records[:, 1], prepend=0)).tolist()
    for first, end in pairwise([*starts, len(records)]):
        if number := int(records[first, 1]):
            table = ChunkTable.build(
                (1, 1), [file.ref], offset=[(first + 2) * _RECORD + _RECORD_HEADER],
                size=_RECORD - _RECORD_HEADER, stride=_RECORD if end - first > 1 else 0,
                count=end - first,
            )  # fmt: skip
            payload = records[first:end, _RECORD_HEADER // 2 :].tobytes()
            _add_sweep(Sweep(dataset, number - 1, task.is_rhi), task, payload, table)
    if not dataset.arrays:
        raise MalformedSourceError("it is truncated or damaged: it holds no sweep")
    return dataset


def _task(product: bytes, ingest: bytes) -> _Task:
    pulse_rate, wavelength, bins = struct.unpack_from("<i24xi12xi", product, 452)
    latitude, longitude, centimetres = struct.unpack_from("<ii12xi", ingest, 180)
    moments = sum(mask.bit_count() for mask in struct.unpack_from("<I4x4I", ingest, 628))
    first, step = struct.unpack_from("<i12xi", ingest, 1264)
    unfolding, mode = (struct.unpack_from("<H", ingest, at)[0] for at in (768, 1424))
    if not moments or not 0 < bins <= _MOST_BINS:
        raise MalformedSourceError(f"it is damaged: it has {moments} moments of {bins} bins")
    site = {
        "latitude": latitude * 360 / 2**32,
        "longitude": longitude * 360 / 2**32,
        "altitude": centimetres / 100,
    }
    nyquist = wavelength * pulse_rate / 40_000
    return _Task(moments, bins, first / 100, step / 100, nyquist, unfolding + 1, mode == _RHI, site)


def _add_sweep(sweep: Sweep, task: _Task, payload: bytes, table: ChunkTable) -> None:
    headers = list(_INGEST_HEADER.iter_unpack(payload[: task.moments * _INGEST_HEADER.size]))
    seconds, flags, year, month, day, planned, angle, _, _ = headers[0]
    coded = CodedRays(payload, task.moments, planned)
    rays = [coded.decode(moment, RAY_HEADER_WORDS) for moment in range(task.moments)]
    present = [found[:, BIN_COUNT] != 0 for found in rays]
    fullest = max(range(task.moments), key=lambda moment: present[moment].sum())
    if not present[fullest].any():
        return
    start = np.datetime64(f"{year:04}-{month:02}-{day:02}", "ms")
    start += np.timedelta64(1000 * seconds + flags % 1024, "ms")
    _add_rays(sweep, rays[fullest][present[fullest]], start)
    sweep.add_range(task.first_metres or task.step_metres / 2, task.step_metres, task.bins)
    degrees = angle * 360 / 2**16
    sweep.add_site(degrees if task.is_rhi else signed(degrees), task.site)
    for moment, (*_, bits, kind) in enumerate(headers):
        name, own = type_name(kind), present[moment]
        width = bits // 8 if bits in (16, 32) else 1
        dtype = "f4" if name == "DB_FLOAT32" else f"{'i' if name in SIGNED else 'u'}{width}"
        attrs = sweep.moment_attributes()
        if scaling := scale_and_offset(name, task.nyquist, task.unfolding):
            attrs = sweep.moment_attributes(*scaling, _FillValue=0)
        dim, chunks = sweep.dim, table
        if not own.any():
            own, chunks = present[fullest], ChunkTable.build((1, 1))
        elif (own != present[fullest]).any():
            dim = f"{name}_ray"
            del attrs["coordinates"]
        shape = (int(own.sum()), task.bins)
        codecs = [codec("zchunkstore.sigmet", moments=task.moments, moment=moment, rays=planned)]
        sweep.add(
            name, chunked(shape, dtype, shape, codecs, chunks, dims=[dim, "range"], attrs=attrs)
        )


def _add_rays(sweep: Sweep, headers: Values, start: np.datetime64) -> None:
    degrees = headers[:, :4].T * (360 / 2**16)
    elevation = signed(midway(degrees[1], degrees[3]))
    sweep.add_rays(midway(degrees[0], degrees[2]), elevation, start, headers[:, 5])
