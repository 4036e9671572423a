"""One DICOM file: its tags, and where its frames lie."""

import math
import struct
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

import numpy as np

from zchunkstore.core.documents import Json
from zchunkstore.core.errors import MalformedSourceError, UnreferenceableError, needs_extra
from zchunkstore.core.keys import Shape
from zchunkstore.core.ranges import Range
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.datatypes import DType, element_codec
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.building import chunked, codec, contiguous
from zchunkstore.formats.dicom.fragments import frame_ranges
from zchunkstore.formats.dicom.tags import with_scaling
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.row_blocks import Block, from_blocks
from zchunkstore.formats.source_file import SourceFile

with needs_extra("dicom"):
    from pydicom import uid
    from pydicom.filereader import read_dataset, read_preamble

_PIXEL_TAGS = {0x7FE00008: "f", 0x7FE00009: "f", 0x7FE00010: None}
_UNDEFINED_LENGTH = 0xFFFFFFFF
_COMPRESSIONS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2000"),
    uid.RLELossless: "rle",
}


@dataclass(frozen=True)
class Image:
    file: SourceFile
    tags: Any
    frames: int
    frame_shape: Shape
    dtype: DType
    """As stored, with its byte order."""
    codec: Json
    chunks: list[Range]
    """One for each frame, or one for them all."""

    @property
    def frame_dims(self) -> list[str]:
        return ["y", "x", "sample"][: len(self.frame_shape)]

    def array(self, options: ScanOptions, attributes: dict[str, Any]) -> VirtualArray:
        shape, dims, attrs = self.frame_shape, self.frame_dims, with_scaling(attributes)
        if self.frames > 1:
            shape, dims = (self.frames, *shape), ["frame", *dims]
        (offset, size), *_ = self.chunks
        if self.codec["name"] == "bytes":
            return contiguous(
                self.file, offset, shape, self.dtype,
                chunk_bytes=options.chunk_bytes, dims=dims, attrs=attrs,
            )  # fmt: skip
        if len(self.chunks) == 1:
            table = ChunkTable.build((1,) * len(shape), [self.file.ref], offset=[offset], size=size)
            return chunked(shape, self.dtype, shape, [self.codec], table, dims=dims, attrs=attrs)
        blocks = [
            Block(frame, (1, *self.frame_shape), self.file.ref, *chunk)
            for frame, chunk in enumerate(self.chunks)
        ]
        return from_blocks(shape, self.dtype, [self.codec], blocks, dims=dims, attrs=attrs)


@dataclass(frozen=True)
class _PixelElement:
    offset: int
    length: int
    kind: str | None
    """"f" for floats. Otherwise the tags say whether the integers have a sign."""
    in_words: bool


def read_image(file: SourceFile) -> Image | None:
    """None if the file holds no pixels."""
    file, start, syntax = _data_set(file)
    big = syntax == uid.ExplicitVRBigEndian
    tags, pixels = _read_tags(file, start, syntax)
    if pixels is None:
        if "Rows" in tags and "BitsAllocated" in tags:
            raise MalformedSourceError("it is truncated: it ends before its pixel data")
        return None
    bits, samples = int(tags.BitsAllocated), int(tags.get("SamplesPerPixel") or 1)
    if bits not in (1, 8, 16, 32, 64):
        raise UnreferenceableError(f"its pixels are packed in {bits} bits, which is not read")
    kind = pixels.kind or ("i" if tags.get("PixelRepresentation") else "u")
    dtype = np.dtype(f"{'>' if big else '<'}{kind}{max(bits // 8, 1)}")
    shape = (int(tags.Rows), int(tags.Columns), samples)[: 2 if samples == 1 else 3]
    frames = int(tags.get("NumberOfFrames") or 1)
    if min(frames, *shape) < 1:
        raise MalformedSourceError(f"it is damaged: it has {frames} frames of shape {shape}")
    settings = _settings(tags, dtype, shape, swapped=big and bits <= 8 and pixels.in_words)
    if pixels.length == _UNDEFINED_LENGTH:
        if syntax not in _COMPRESSIONS:
            raise UnreferenceableError(f"its transfer syntax, {syntax.name}, is not decoded")
        settings["compression"] = _COMPRESSIONS[syntax]
        chunks = frame_ranges(file, pixels.offset, frames)
    else:
        chunks = _native_ranges(file, pixels, frames, math.prod(shape) * bits, settings)
    if not settings:
        return Image(file, tags, frames, shape, dtype, element_codec(dtype), chunks)
    settings |= {"rows": shape[0], "columns": shape[1], "samples": samples}
    settings["endian"] = "big" if big else "little"
    return Image(file, tags, frames, shape, dtype, codec("zchunkstore.dicom", **settings), chunks)


def _data_set(file: SourceFile) -> tuple[SourceFile, int, Any]:
    """Where the data set starts, after the preamble and the meta group, and how it is encoded."""
    with cast(BinaryIO, file.open()) as handle:
        read_preamble(handle, force=True)
        meta = read_dataset(handle, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
        start = handle.tell()
    syntax = meta.get("TransferSyntaxUID")
    if not syntax:
        first = file.read(start, 6)
        explicit = uid.ExplicitVRLittleEndian if first[0] else uid.ExplicitVRBigEndian
        syntax = explicit if first[4:].isalpha() else uid.ImplicitVRLittleEndian
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        return file.inflated("deflate", start), 0, syntax
    return file, start, syntax


def _read_tags(file: SourceFile, start: int, syntax: Any) -> tuple[Any, _PixelElement | None]:
    little = syntax != uid.ExplicitVRBigEndian
    with cast(BinaryIO, file.open()) as handle:
        handle.seek(start)
        # Writers do mislabel this, so it is told from the first element.
        implicit = not file.read(start + 4, 2).isalpha()
        tags = read_dataset(handle, implicit, little, stop_when=lambda tag, *_: tag >= 0x7FE00008)
        at = handle.tell()
    if at + 8 > file.size:
        return tags, None
    order = "<" if little else ">"
    group, element, representation = struct.unpack(f"{order}HH2s", file.read(at, 6))
    if (tag := group << 16 | element) not in _PIXEL_TAGS:
        return tags, None
    offset = at + (8 if implicit else 12)
    (length,) = struct.unpack(f"{order}I", file.read(offset - 4, 4))
    return tags, _PixelElement(offset, length, _PIXEL_TAGS[tag], representation == b"OW")


def _settings(tags: Any, dtype: DType, shape: Shape, *, swapped: bool) -> Json:
    """The ways in which the stored pixels differ from a plain array."""
    settings: Json = {}
    stored_bits = int(tags.get("BitsStored") or tags.BitsAllocated)
    if tags.BitsAllocated == 1:
        settings["packed_bits"] = True
    elif dtype.kind != "f" and stored_bits < 8 * dtype.itemsize:
        settings["bits_stored"] = stored_bits
    if len(shape) == 3 and tags.get("PlanarConfiguration"):
        settings["planar"] = True
    colour = tags.get("PhotometricInterpretation")
    if shape[2:] == (3,) and dtype == np.uint8 and colour in ("YBR_FULL", "YBR_FULL_422"):
        settings["colour"] = str(colour)
    if swapped:
        settings["swapped_pairs"] = True
    return settings


def _native_ranges(
    file: SourceFile, pixels: _PixelElement, frames: int, bits: int, settings: Json
) -> list[Range]:
    if settings.get("colour") == "YBR_FULL_422":
        if pixels.length >= frames * bits // 8:
            settings["colour"] = "YBR_FULL"  # Decompressed by a tool that kept the old label.
        else:
            bits = bits // 3 * 2
    unit = 16 if "swapped_pairs" in settings else 8
    size = -(-frames * bits // unit) * unit // 8
    if size > pixels.length:
        raise MalformedSourceError(
            f"it is truncated or damaged: its pixel data has {pixels.length} bytes, not {size}"
        )
    file.require(pixels.offset, size)
    if bits % unit or not settings:
        return [(pixels.offset, size)]
    return [(pixels.offset + frame * bits // 8, bits // 8) for frame in range(frames)]
