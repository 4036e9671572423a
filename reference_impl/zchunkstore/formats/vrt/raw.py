"""A raw band: pixels and lines at fixed distances in a file without a header."""

import numpy as np

from zchunkstore.core.errors import MalformedSourceError, UnreferenceableError
from zchunkstore.core.grid import grid_shape
from zchunkstore.core.keys import Shape
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.datatypes import element_codec
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.building import chunked
from zchunkstore.formats.raster.tiling import split_edges
from zchunkstore.formats.source_file import SourceFile
from zchunkstore.formats.vrt.document import Band


def raw_band(file: SourceFile, band: Band, shape: Shape, chunk_bytes: int) -> VirtualArray:
    (height, width), size = shape, band.dtype.itemsize
    start = int(band.element.get("ImageOffset") or 0)
    pixel = int(band.element.get("PixelOffset") or size)
    line = int(band.element.get("LineOffset") or pixel * width)
    order = (band.element.get("ByteOrder") or "LSB").upper()
    if order not in ("LSB", "MSB") or pixel < size:
        raise UnreferenceableError(
            f"a raw band with {order} order and PixelOffset {pixel} is not read"
        )
    if height > 1 and abs(line) < size:
        raise MalformedSourceError(f"a raw band has LineOffset {line}")
    file.require(
        start + min(line, 0) * (height - 1), abs(line) * (height - 1) + pixel * (width - 1) + size
    )
    # A reference has one stride, so several rows make a chunk only if one stride serves them all.
    several = line == pixel * width or (pixel == size and line > pixel * width)
    step = min(max(chunk_bytes // line, 1), height) if several else 1
    tops = np.arange(0, height, step)
    rows = np.minimum(height - tops, step)
    if pixel > size:
        pieces = {"size": size, "stride": pixel, "count": rows * width}
    elif several and line > size * width:
        pieces = {"size": size * width, "stride": line, "count": rows}
    else:
        pieces = {"size": rows * width * size, "stride": 0, "count": 1}
    table = ChunkTable.build(
        grid_shape(shape, (step, width)),
        [file.ref],
        offset=start + tops * line,
        **pieces,  # type: ignore[arg-type]
    )
    whole, edges = split_edges(table, shape, (step, width), [0])
    codecs = [element_codec(band.dtype.newbyteorder("<" if order == "LSB" else ">"))]
    return chunked(shape, band.dtype, (step, width), codecs, whole, parts=edges)
