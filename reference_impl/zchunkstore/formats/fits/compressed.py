"""Tile-compressed images, which are stored as a binary table with a row for each tile."""

import base64
import math

import numpy as np

from zchunkstore.arrays.format_codecs.fits_tile import ALGORITHMS, COMPRESSED, DITHERS, TILE
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import MalformedSourceError, UnreferenceableError
from zchunkstore.core.grid import grid_shape
from zchunkstore.core.keys import Shape
from zchunkstore.core.manifest import Part
from zchunkstore.core.ranges import Values
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.building import chunked, codec
from zchunkstore.formats.fits.headers import Header, Unit, axes, count, pixel_type
from zchunkstore.formats.fits.tables import binary_columns, in_heap, read_columns
from zchunkstore.formats.raster.tiling import split_edges
from zchunkstore.formats.source_file import SourceFile

_STORAGE = ("COMPRESSED_DATA", "GZIP_COMPRESSED_DATA", "UNCOMPRESSED_DATA")
_PER_TILE = {"scale": ("ZSCALE", np.nan), "zero": ("ZZERO", 0), "blank": ("ZBLANK", np.nan)}
_SLAB_BYTES = 2**21
_NAME = "zchunkstore.fits_tile"


def compressed_image(file: SourceFile, unit: Unit) -> VirtualArray:
    header = unit.header
    shape, dtype = axes(header, "ZNAXIS"), pixel_type(header["ZBITPIX"])
    step = tuple(
        max(min(count(header, f"ZTILE{n}", length if n == 1 else 1), length), 1)
        for n, length in zip(range(len(shape), 0, -1), shape, strict=True)
    )
    grid, settings = grid_shape(shape, step), _settings(header)
    if math.prod(grid) != unit.shape[0]:
        raise MalformedSourceError(f"HDU {unit.number} lacks a row for each of its tiles")
    tiles, codecs = _tiles(file, unit, dtype.kind == "f"), [codec(_NAME, **settings)]
    plain = (tiles["storage"] == COMPRESSED) & np.isnan(tiles["scale"]) & np.isnan(tiles["blank"])
    if plain.all():
        table = ChunkTable.build(grid, [file.ref], offset=tiles["offset"], size=tiles["size"])
        whole, edges = split_edges(table, shape, step, range(len(shape)))
        return chunked(shape, dtype, step, codecs, whole, parts=edges)
    slab = _slab_shape(shape, step, dtype.itemsize)
    parts = _slabs(file, tiles, shape, step, slab, settings | _scaling(header))
    return chunked(
        shape, dtype, slab, codecs, ChunkTable.build(grid_shape(shape, slab)), parts=parts
    )


def _settings(header: Header) -> Json:
    algorithm = str(header.get("ZCMPTYPE")).replace("RICE_ONE", "RICE_1")
    if algorithm not in ALGORITHMS:
        raise UnreferenceableError(f"its compression, {algorithm}, is not read")
    settings: Json = {"algorithm": algorithm}
    for keyword, name in header.items():
        if keyword.startswith("ZNAME") and str(name).lower() in ("blocksize", "bytepix", "smooth"):
            settings[name.lower()] = int(header[keyword.replace("NAME", "VAL")])
    if algorithm == "RICE_1" and settings.get("bytepix", 4) not in (1, 2, 4):
        raise UnreferenceableError(f"Rice codes of {settings['bytepix']} bytes are not read")
    return settings


def _scaling(header: Header) -> Json:
    dither = header.get("ZQUANTIZ", "NONE").replace("NONE", DITHERS[0])
    if dither not in DITHERS:
        raise UnreferenceableError(f"its quantisation, {dither}, is not read")
    blank = header.get("ZBLANK", header.get("BLANK"))
    return {"dither": dither, "seed": count(header, "ZDITHER0", 1)} | (
        {"blank": blank} if type(blank) is int else {}
    )


def _tiles(file: SourceFile, unit: Unit, floating: bool) -> Values:
    wanted = {*_STORAGE, *(keyword for keyword, _ in _PER_TILE.values())}
    columns = {column.name: column for column in binary_columns(unit) if column.name in wanted}
    cells = read_columns(file, unit, list(columns.values()))
    tiles = np.zeros(unit.shape[0], TILE)
    for storage, name in enumerate(_STORAGE):
        if name in columns:
            offsets, lengths, dtype = in_heap(unit, columns[name], cells[name])
            rows = (tiles["size"] == 0) & (lengths > 0)
            tiles["offset"][rows], tiles["size"][rows] = (
                offsets[rows],
                lengths[rows] * dtype.itemsize,
            )
            tiles["storage"][rows] = storage
    if not tiles["size"].all():
        raise MalformedSourceError(f"a tile of HDU {unit.number} has no data")
    keywords = {"ZBLANK": unit.header.get("BLANK", np.nan)} | unit.header if floating else {}
    for member, (keyword, absent) in _PER_TILE.items():
        tiles[member] = cells.get(keyword, keywords.get(keyword, absent))
    if floating:
        # Only integers stand for missing floats, and a scale of 0 says that there are none.
        tiles["scale"][tiles["scale"] == 0] = np.nan
        tiles["blank"][np.isnan(tiles["scale"])] = np.nan
    return tiles


def _slab_shape(shape: Shape, step: Shape, itemsize: int) -> Shape:
    """A few megabytes of tiles that follow each other."""
    for axis in range(len(shape)):
        size = math.prod(step[: axis + 1]) * math.prod(shape[axis + 1 :]) * itemsize
        if size <= _SLAB_BYTES:
            length = min(_SLAB_BYTES // size * step[axis], shape[axis])
            return (*step[:axis], length, *shape[axis + 1 :])
    return step


def _slabs(
    file: SourceFile, tiles: Values, shape: Shape, step: Shape, slab: Shape, settings: Json
) -> list[Part]:
    """Each tile has its own scale, which is not beside its bytes. So a slab's codec lists them."""
    parts, first = [], 0
    for cell in np.ndindex(grid_shape(shape, slab)):
        origin = tuple(np.multiply(cell, slab).tolist())
        extent = tuple(np.minimum(slab, np.subtract(shape, origin)).tolist())
        listed = tiles[first : first + math.prod(grid_shape(extent, step))].copy()
        start = listed["offset"].min()
        listed["offset"] -= start
        size = (listed["offset"] + listed["size"]).max()
        chunks = ChunkTable.build((1,) * len(shape), [file.ref], offset=[start], size=[size])
        own = {
            "seed": settings["seed"] + first,
            "tile_shape": list(step),
            "tiles": base64.b64encode(listed.tobytes()).decode(),
        }
        parts.append(Part(origin, extent, extent, chunks, codecs=[codec(_NAME, **settings | own)]))
        first += len(listed)
    return parts
