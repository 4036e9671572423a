"""JPEG 2000, as a JP2 file or a bare codestream. A tile is a chunk."""

import base64
from dataclasses import replace

import numpy as np

from zchunkstore.arrays.format_codecs.jpeg2000 import canvas
from zchunkstore.core.errors import UnreferenceableError
from zchunkstore.core.grid import grid_shape
from zchunkstore.core.manifest import Part
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.datatypes import DType
from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset
from zchunkstore.formats.building import chunked, codec, inline
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.jpeg2000.boxes import read_boxes
from zchunkstore.formats.jpeg2000.codestream import Codestream, damaged
from zchunkstore.formats.raster.georeference import add_image
from zchunkstore.formats.source_file import SourceFile

_COMPONENTS_AT = 40


def scan(file: SourceFile, options: ScanOptions) -> VirtualDataset:
    boxes, dataset = read_boxes(file), VirtualDataset()
    if boxes.codestream is None:
        raise damaged("it has no codestream")
    image = _image(Codestream(file, *boxes.codestream))
    attributes = {**image.metadata.attributes, **boxes.attributes}
    image = replace(image, metadata=replace(image.metadata, attributes=attributes))
    add_image(dataset, "data", image, boxes.where)
    if boxes.palette is not None:
        dataset.add_array("colormap", inline(boxes.palette, dims=["rgb", "colour"]))
    return dataset


def _image(stream: Codestream) -> VirtualArray:
    down, across = axes = canvas(stream.header)
    if any(not a.grid_start <= a.start < min(a.end, a.grid_start + a.step) for a in axes):
        raise damaged("its image and its tiles do not meet")
    components, bits, dtype = _components(stream.header)
    bands = (components,) if components > 1 else ()
    spans = stream.tiles()
    if len(spans) != down.tiles * across.tiles or max(spans) >= len(spans):
        raise damaged(f"it has {len(spans)} of its {down.tiles * across.tiles} tiles")
    starts, ends = np.array(list(spans.values())).T
    grid = (down.tiles, across.tiles, *[1] * len(bands))
    chunks = ChunkTable.build(
        grid, [stream.file.ref], number=list(spans), offset=starts, size=ends - starts
    )
    shape = (*(axis.end - axis.start for axis in axes), *bands)
    step, parts = (down.chunk, across.chunk, *bands), []
    if any(start := (*(axis.start - axis.grid_start for axis in axes), *[0] * len(bands))):
        parts = [Part((0,) * len(shape), shape, step, chunks, start)]
        chunks = ChunkTable.build(grid_shape(shape, step))
    codecs = [codec("zchunkstore.jpeg2000", header=base64.b64encode(stream.header).decode())]
    dims, attributes = ["y", "x", "band"][: len(shape)], {"bits_per_sample": bits}
    return chunked(shape, dtype, step, codecs, chunks, parts=parts, dims=dims, attrs=attributes)


def _components(header: bytes) -> tuple[int, int, DType]:
    """How many there are, the most bits that one has, and their type."""
    count = int.from_bytes(header[_COMPONENTS_AT : _COMPONENTS_AT + 2])
    table = np.frombuffer(header, np.uint8, 3 * count, _COMPONENTS_AT + 2).reshape(count, 3)
    if (table[:, 1:] != 1).any():
        raise UnreferenceableError("subsampled components are not read")
    if (table[:, 0] != table[0, 0]).any() or (bits := int(table[0, 0] & 0x7F) + 1) > 32:
        raise UnreferenceableError(
            "components of different depths, or of over 32 bits, are not read"
        )
    size = 1 if bits <= 8 else 2 if bits <= 16 else 4
    return count, bits, np.dtype(f"{'i' if table[0, 0] & 0x80 else 'u'}{size}")
