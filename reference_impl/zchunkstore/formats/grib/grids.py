"""The shape of a field, and where its points are."""

import struct
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from zchunkstore.arrays.format_codecs.grib import handle_of
from zchunkstore.core.errors import LimitExceededError, needs_extra
from zchunkstore.core.keys import Shape
from zchunkstore.core.limits import MAX_DECODED_BYTES
from zchunkstore.core.ranges import Values
from zchunkstore.core.source import Source
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.building import chunked, codec, inline
from zchunkstore.formats.grib.headers import Headers
from zchunkstore.formats.grib.products import present

with needs_extra("grib"):
    import eccodes

_SEPARABLE = ("regular_ll", "regular_gg")
_FIXED_SCANNING = ("lambert", "polar_stereographic", "mercator")
"""For these, ecCodes gives the positions of a west-to-east, south-to-north scan in every case."""
_LOCATED = (
    *_SEPARABLE, *_FIXED_SCANNING, "lambert_azimuthal_equal_area", "rotated_ll", "rotated_gg",
    "reduced_gg", "reduced_ll", "reduced_rotated_gg", "space_view", "healpix",
)  # fmt: skip
_WESTWARD, _NORTHWARD, _BY_COLUMN, _ALTERNATING = 128, 64, 32, 16
_LONGEST_AXIS = 2**17
_KEYS = (
    "Ni", "Nj", "N", "J", "K", "M", "scanningMode", "shapeOfTheEarth", "radius", "DxInMetres",
    "DyInMetres", "projectionCentreFlag", "uvRelativeToGrid", "numberOfGridUsed", "Nside",
    *(f"{name}InDegrees" for name in (
        "latitudeOfFirstGridPoint", "longitudeOfFirstGridPoint", "latitudeOfLastGridPoint",
        "longitudeOfLastGridPoint", "LaD", "LoV", "Latin1", "Latin2", "orientationOfTheGrid",
        "latitudeOfSouthernPole", "longitudeOfSouthernPole", "angleOfRotation",
        "standardParallel", "centralLongitude",
    )),
)  # fmt: skip
_ATTRIBUTES = {
    "latitude": {"standard_name": "latitude", "units": "degrees_north"},
    "longitude": {"standard_name": "longitude", "units": "degrees_east"},
}


@dataclass(frozen=True, eq=False)
class Grid:
    shape: Shape
    dims: tuple[str, ...]
    coordinates: dict[str, VirtualArray]
    attributes: dict[str, Any]


def grid_identity(blank: Headers) -> bytes:
    """Equal for fields on one grid."""
    if blank.edition == 2:
        return blank.grid
    if not blank.grid:
        return blank.product[4:7:2]
    # Edition 1 puts the coefficients of hybrid levels in the midst of the grid's section.
    coefficients, at = 4 * blank.grid[3], blank.grid[4] - 1
    if at == 254 or at < 6:
        return blank.grid[5:32] + blank.grid[32:].rstrip(b"\0")
    return blank.grid[5:32] + (blank.grid[32:at] + blank.grid[at + coefficients :]).rstrip(b"\0")


@lru_cache(256)
def grid_of(blank: Headers) -> Grid:
    with handle_of(blank.message()) as handle:
        kind, keys = eccodes.codes_get_string(handle, "gridType"), present(handle, _KEYS)
        if kind == "sh" and blank.edition == 1:
            points = (keys["J"] + 1) * (keys["J"] + 2)
        else:
            points = eccodes.codes_get_long(handle, "numberOfDataPoints")
    if 8 * points > MAX_DECODED_BYTES:
        raise LimitExceededError("a GRIB field may have 268 million points at most")
    attributes = {f"GRIB_{key}": value for key, value in ({"gridType": kind} | keys).items()}
    scanning = keys.get("scanningMode", 0)
    order = -1 if scanning & _BY_COLUMN else 1
    shape: Shape = (keys.get("Nj", 0), keys.get("Ni", 0))[::order]
    dims = ("y", "x")[::order]
    if shape[0] * shape[1] != points:
        shape, dims = (points,), ("values",)
    elif kind in _SEPARABLE and not scanning & _ALTERNATING and max(shape) <= _LONGEST_AXIS:
        axes = {"latitude": _latitudes(kind, keys), "longitude": _longitudes(keys)}
        arrays = {n: inline(axis, dims=[n], attrs=_ATTRIBUTES[n]) for n, axis in axes.items()}
        return Grid(shape, tuple(axes)[::order], arrays, attributes)
    if not _can_locate(blank, kind, scanning):
        return Grid(shape, dims, {}, attributes)
    computed = {
        n: _computed(n, blank, shape, dims, bool(scanning & _ALTERNATING)) for n in _ATTRIBUTES
    }
    return Grid(shape, dims, computed, attributes)


def _latitudes(kind: str, keys: dict[str, Any]) -> Values:
    ends = [keys[f"latitudeOf{end}GridPointInDegrees"] for end in ("First", "Last")]
    if kind == "regular_ll":
        return np.linspace(ends[0], ends[1], keys["Nj"]).round(10)
    if keys["N"] > _LONGEST_AXIS // 8:
        raise LimitExceededError(f"a Gaussian grid may have N up to {_LONGEST_AXIS // 8}")
    every = np.array(list(eccodes.codes_get_gaussian_latitudes(keys["N"])))
    first = int(np.abs(every - ends[0]).argmin())
    values: Values = every[first + np.arange(keys["Nj"]) * (1 if ends[0] > ends[1] else -1)]
    return values


def _longitudes(keys: dict[str, Any]) -> Values:
    first, last = (keys[f"longitudeOf{end}GridPointInDegrees"] for end in ("First", "Last"))
    sign = -1 if keys["scanningMode"] & _WESTWARD else 1
    if keys["Ni"] > 1 and sign * (last - first) <= 0:
        last += sign * 360
    turn = 360 if max(first, last) > 360 else 0
    values: Values = np.linspace(first - turn, last - turn, keys["Ni"]).round(10)
    return values


def _can_locate(blank: Headers, kind: str, scanning: int) -> bool:
    if kind not in _FIXED_SCANNING:
        return kind in _LOCATED
    if scanning & (_WESTWARD | _NORTHWARD | _BY_COLUMN) != _NORTHWARD:
        return False
    # ecCodes lacks some projections of an oblate Earth. Four points show that as well as all.
    grid = bytearray(blank.grid)
    if blank.edition == 2:
        grid[6:10], grid[30:38] = (4).to_bytes(4), struct.pack(">II", 2, 2)
    else:
        grid[6:10] = struct.pack(">HH", 2, 2)
    with handle_of(blank._replace(grid=bytes(grid) or blank.grid).message()) as handle:
        try:
            eccodes.codes_get_double_array(handle, "latitudes")
        except eccodes.CodesInternalError:
            return False
    return True


def _computed(
    name: str, blank: Headers, shape: Shape, dims: tuple[str, ...], alternating: bool
) -> VirtualArray:
    """A coordinate whose one chunk is a message with the grid and no values."""
    message = blank.message()
    chunks = ChunkTable.build(
        (1,) * len(shape), [Source("", data=message)], offset=[0], size=[len(message)]
    )
    settings = {"key": f"{name}s"} | (
        {"alternating": True} if alternating and len(shape) == 2 else {}
    )
    codecs = [codec("zchunkstore.grib", **settings)]
    return chunked(
        shape, "f8", shape, codecs, chunks, fill_value=np.nan, dims=dims, attrs=_ATTRIBUTES[name]
    )
