"""Moving, cutting and converting parts, without touching their bytes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zchunkstore.arrays.codecs import ChunkSpec
from zchunkstore.arrays.format_codecs.gdal import Converted
from zchunkstore.core.errors import UnreferenceableError
from zchunkstore.core.grid import grid_shape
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
from zchunkstore.formats.raster.tiling import regridded


def as_layers(array: VirtualArray, *, bands_last: bool) -> list[Part]:
    """An image as parts over bands, rows and columns, each with its own type and codecs."""
    metadata, rank = array.metadata, len(array.metadata.shape)
    fill = scalar_json(metadata.fill_value, metadata.dtype)
    whole = Part(
        (0,) * rank, metadata.shape, metadata.chunk_shape, array.manifest.chunks, fill_value=fill
    )
    turned = rank == 3 and bands_last

    def arranged(values: Sequence[int], band: int) -> Shape:
        return (
            (band, *values) if rank == 2 else (values[2], *values[:2]) if turned else tuple(values)
        )

    layers = []
    for part in (whole, *array.manifest.parts):
        table, codecs = part.chunks.load(), list(part.codecs or metadata.codecs)
        if part.conversion is not None or (rank == 2 and codecs[0]["name"] == "transpose"):
            raise UnreferenceableError("a source is stored in a way that a VRT cannot point to")
        # Interleaved bands are never split over chunks, so the chunks' numbers stay the same.
        layers.append(
            Part(
                arranged(part.origin, 0),
                arranged(part.shape, 1),
                arranged(part.chunk_shape, 1),
                replace(table, grid=arranged(table.grid, 1)),
                arranged(part.start or (0,) * rank, 0),
                part.data_type or data_type_json(metadata.dtype),
                [codec("transpose", order=[1, 2, 0])] * turned + codecs,
                part.fill_value,
            )
        )
    return layers


def moved(layers: Sequence[Part], corner: Shape, shape: Shape, to: Shape) -> Iterator[Part]:
    """What the layers have in the box at `corner`, put at `to`, less the chunks outside it."""
    for part in layers:
        low = np.maximum(part.origin, corner)
        high = np.minimum(np.add(part.origin, part.shape), np.add(corner, shape))
        if (high <= low).any():
            continue
        first, start = np.divmod(low - part.origin + (part.start or 0), part.chunk_shape)
        grid = grid_shape(tuple((start + high - low).tolist()), part.chunk_shape)
        table = part.chunks.load()
        cells = table.coordinates() - first
        rows = ((cells >= 0) & (cells < grid)).all(axis=1)
        yield replace(
            part,
            origin=tuple((low - corner + to).tolist()),
            shape=tuple((high - low).tolist()),
            chunks=regridded(table, rows, grid, cells[rows]),
            start=tuple(start.tolist()),
        )


def converted(part: Part, dtype: DType, nodata: Any, background: Any) -> Part:
    """The part in the band's type, with `background` wherever it has `nodata`."""
    stored = parse_data_type(part.data_type)
    if stored.kind in "iu" and nodata is not None:
        nodata = nodata if np.iinfo(stored).min <= nodata <= np.iinfo(stored).max else None
    if nodata is not None and np.array_equal(nodata, background, equal_nan=True):
        nodata = None if np.can_cast(stored, dtype) else nodata
    if nodata is None and np.can_cast(stored, dtype):
        return part
    if stored.kind == "c":
        raise UnreferenceableError(f"a source of {stored} is not converted to {dtype}")
    settings = {"data_type": part.data_type, "codecs": part.codecs}
    if nodata is not None:
        settings |= {
            "nodata": scalar_json(nodata, stored),
            "background": scalar_json(background, dtype),
        }
    fill = part.fill_value
    if fill is not None:
        conversion = Converted(settings, ChunkSpec(part.chunk_shape, dtype, background))
        fill = scalar_json(conversion.convert(np.array([parse_scalar(fill, stored)]))[0], dtype)
    codecs = [codec("zchunkstore.gdal", **settings)]
    return replace(part, data_type=data_type_json(dtype), codecs=codecs, fill_value=fill)
