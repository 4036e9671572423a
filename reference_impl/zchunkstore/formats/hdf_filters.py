"""HDF5's filters as Zarr codecs. It needs no HDF5 library, so that DMR++ can use it too."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from zchunkstore.arrays.format_codecs.szip import SETTINGS as SZIP_SETTINGS
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import UnreferenceableError
from zchunkstore.core.keys import Shape
from zchunkstore.core.manifest import Part
from zchunkstore.core.ranges import Integers
from zchunkstore.core.table import ChunkTable
from zchunkstore.formats.building import codec

DEFLATE, SHUFFLE, FLETCHER32, SZIP, NBIT, SCALE_OFFSET = range(1, 7)

_BLOSC_COMPRESSORS = ("blosclz", "lz4", "lz4hc", "snappy", "zlib", "zstd")
_BLOSC_SHUFFLES = ("noshuffle", "shuffle", "bitshuffle")
_ENDIANS = ("little", "big")


@dataclass(frozen=True)
class Filter:
    number: int
    values: Sequence[int] = ()
    name: str = ""

    def value(self, at: int, default: int) -> int:
        return int(self.values[at]) if at < len(self.values) else default


def filter_codecs(filters: Sequence[Filter]) -> list[Json]:
    for step in filters:
        if step.number not in _CODECS:
            raise UnreferenceableError(
                f"it uses the filter {step.number} ({step.name or 'unnamed'}), which has no codec"
            )
    return [found for step in filters if (found := _CODECS[step.number](step))]


def split_by_mask(
    table: ChunkTable,
    masks: Integers,
    filters: Sequence[Filter],
    shapes: tuple[Shape, Shape],
    codecs_for: Callable[[Sequence[Filter]], list[Json]],
) -> tuple[ChunkTable, list[Part]]:
    """The chunks that went through every filter, and a part for each set of filters skipped.

    Bit n of a chunk's mask says that it skipped filter n. `shapes` are the array's and a chunk's.
    """
    masks = masks & (2 ** len(filters) - 1)
    if not masks.any():
        return table, []

    def having(mask: int) -> ChunkTable:
        return ChunkTable(table.grid, table.sources, table.columns[:, masks == mask])

    parts = [
        Part(
            (0,) * len(table.grid),
            *shapes,
            having(mask),
            codecs=codecs_for([step for at, step in enumerate(filters) if not mask >> at & 1]),
        )
        for mask in np.unique(masks[masks != 0]).tolist()
    ]
    return having(0), parts


def _shuffle(step: Filter) -> Json | None:
    width = step.value(0, 1)
    return codec("numcodecs.shuffle", elementsize=width) if width > 1 else None


def _blosc(step: Filter) -> Json:
    return codec(
        "blosc",
        cname=_BLOSC_COMPRESSORS[step.value(6, 0)],
        clevel=step.value(4, 5),
        shuffle=_BLOSC_SHUFFLES[step.value(5, 1)],
        typesize=max(step.value(2, 1), 1),
        blocksize=0,
    )


def _blosc2(step: Filter) -> Json:
    width, size = step.value(2, 1), step.value(3, 0)
    shape = list(step.values[8 : 8 + step.value(7, 0)])
    if len(shape) < 2 or math.prod(shape) * width != size:
        shape, width = [size], 1
    return codec("zchunkstore.hdf5_blosc2", shape=shape, elementsize=width)


def _zstd(step: Filter) -> Json:
    level = int(np.uint32(step.value(0, 3)).view(np.int32))
    return codec("zstd", level=min(level, 22), checksum=False)


def _szip(step: Filter) -> Json:
    return codec("zchunkstore.szip", **dict(zip(SZIP_SETTINGS, step.values, strict=True)))


def _bitshuffle(step: Filter) -> Json:
    return codec(
        "zchunkstore.hdf5_bitshuffle",
        elementsize=step.value(2, 1),
        block_elements=step.value(3, 0),
        compressor={0: "none", 2: "lz4", 3: "zstd"}[step.value(4, 0)],
    )


def _scale_offset(step: Filter) -> Json | None:
    _, factor, count, is_float, size, _, order, has_fill = step.values[:8]
    if not is_float and factor == 8 * size:
        return None  # HDF5 leaves the chunk as it is
    settings: Json = {"count": count, "size": size, "endian": _ENDIANS[order]}
    if is_float:
        settings["decimals"] = int(np.uint32(factor).view(np.int32))
    if has_fill:
        settings["fill"] = np.array(step.values[8:], "<u4").tobytes()[:size].hex()
    return codec("zchunkstore.hdf5_scaleoffset", **settings)


def _nbit(step: Filter) -> Json | None:
    if step.values[1]:
        return None  # every bit is significant
    size, fields = _nbit_type(iter(step.values[3:]))
    return codec("zchunkstore.hdf5_nbit", count=step.values[2], size=size, fields=fields)


def _nbit_type(values: Iterator[int]) -> tuple[int, list[Json]]:
    """The size and the packed fields of the type that the next parameters describe."""
    kind, size = next(values), next(values)
    if kind == 2:  # an array
        step, fields = _nbit_type(values)
        return size, [field for at in range(0, size, step) for field in _moved(fields, at)]
    if kind == 3:  # a record
        members = [(next(values), _nbit_type(values)[1]) for _ in range(next(values))]
        return size, [field for at, fields in members for field in _moved(fields, at)]
    order, precision, shift = [next(values) for _ in range(3)] if kind == 1 else (1, 8 * size, 0)
    field = {"offset": 0, "size": size, "endian": _ENDIANS[order]}
    return size, [field | {"precision": precision, "shift": shift}]


def _moved(fields: list[Json], by: int) -> list[Json]:
    return [field | {"offset": field["offset"] + by} for field in fields]


_CODECS: dict[int, Callable[[Filter], Json | None]] = {
    DEFLATE: lambda step: codec("numcodecs.zlib", level=step.value(0, 6)),
    SHUFFLE: _shuffle,
    FLETCHER32: lambda step: codec("numcodecs.fletcher32"),
    SZIP: _szip,
    NBIT: _nbit,
    SCALE_OFFSET: _scale_offset,
    307: lambda step: codec("numcodecs.bz2", level=step.value(0, 9)),
    32000: lambda step: codec("zchunkstore.lzf"),
    32001: _blosc,
    32004: lambda step: codec("zchunkstore.hdf5_lz4"),
    32008: _bitshuffle,
    32015: _zstd,
    32026: _blosc2,
}
