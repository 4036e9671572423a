"""Turning and converting parts, without touching their bytes."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from zchunkstore.arrays.codecs import ChunkSpec
from zchunkstore.arrays.format_codecs.gdal import Converted
from zchunkstore.core.errors import UnreferenceableError
from zchunkstore.core.keys import Shape
from zchunkstore.core.manifest import Part
from zchunkstore.dataset.datatypes import (
    DType,
    data_type_json,
    parse_data_type,
    parse_scalar,
    scalar_json,
)
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.building import codec
from zchunkstore.formats.windows import as_parts, with_axes


class Box(NamedTuple):
    """Bands, rows and columns of a source, and where they go."""

    corner: Shape
    shape: Shape
    to: Shape


def as_layers(array: VirtualArray, *, bands_last: bool) -> list[Part]:
    """An image as parts over bands, rows and columns, each with its own type and codecs."""
    layers = []
    for part in as_parts(array):
        codecs = list(part.codecs or ())
        if part.conversion is not None or (
            len(part.shape) == 2 and codecs[0]["name"] == "transpose"
        ):
            raise UnreferenceableError("a source is stored in a way that a VRT cannot point to")
        if len(part.shape) == 2:
            part = with_axes(part, (None, 0, 1))
        elif bands_last:
            # Interleaved bands are never split over chunks, so the chunks keep their numbers.
            turned = [codec("transpose", order=[1, 2, 0]), *codecs]
            part = replace(with_axes(part, (2, 0, 1)), codecs=turned)
        layers.append(part)
    return layers


def with_rounded_extreme(parts: list[Part], nodata: Any) -> list[Part]:
    """A NODATA such as -3.40282e38 is float32's extreme in fewer digits. GDAL takes both for it."""
    largest = np.finfo(np.float32).max
    if not isinstance(nodata, np.float32) or not 0.999 * largest < abs(nodata) < largest:
        return parts
    extreme = np.copysign(largest, nodata)
    return [converted(part, nodata.dtype, nodata, extreme, None) for part in parts]


def converted(
    part: Part, dtype: DType, background: Any, nodata: Any, scaling: tuple[float, float] | None
) -> Part:
    """The part in `dtype`, with `background` wherever it has `nodata`."""
    stored = parse_data_type(part.data_type)
    if stored.kind in "iu" and nodata is not None:
        nodata = nodata if np.iinfo(stored).min <= nodata <= np.iinfo(stored).max else None
    unchanged = nodata is None or np.array_equal(nodata, background, equal_nan=True)
    if unchanged and not scaling and np.can_cast(stored, dtype):
        return part
    if stored.kind == "c":
        raise UnreferenceableError(f"a source of {stored} is not converted to {dtype}")
    settings = {"data_type": part.data_type, "codecs": part.codecs}
    if scaling:
        settings |= {"scale": scaling[0], "offset": scaling[1]}
    if nodata is not None:
        settings["nodata"] = scalar_json(nodata, stored)
        settings["background"] = scalar_json(background, dtype)
    fill = part.fill_value
    if fill is not None:
        conversion = Converted(settings, ChunkSpec(part.chunk_shape, dtype, background))
        fill = scalar_json(conversion.convert(np.array([parse_scalar(fill, stored)]))[0], dtype)
    codecs = [codec("zchunkstore.gdal", **settings)]
    return replace(part, data_type=data_type_json(dtype), codecs=codecs, fill_value=fill)
