"""DICOM pixel data that is not a plain array: compressed, packed, planar or in YCbCr."""

import math
import struct
from itertools import pairwise
from typing import Any

import numpy as np

from zchunkstore.arrays.codecs.base import ArrayCodec, ChunkSpec
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import CorruptChunkError, needs_extra
from zchunkstore.core.ranges import Buffer, Values

_START_OF_FRAME = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}
_LOSSLESS = 0xC3


class DicomPixels(ArrayCodec):
    def __init__(self, configuration: Json, spec: ChunkSpec) -> None:
        super().__init__(configuration, spec)
        self.frame = tuple(int(configuration[name]) for name in ("rows", "columns", "samples"))
        self.count = math.prod(spec.shape)
        self.colour = configuration.get("colour")
        self.bits = int(configuration.get("bits_stored", 8 * spec.dtype.itemsize))
        self.big = {"little": False, "big": True}[configuration["endian"]]
        self.compression = configuration.get("compression")
        if self.compression not in (None, "rle", "jpeg", "jpegls", "jpeg2000"):
            raise ValueError(f"there is no compression {self.compression!r}")
        if spec.dtype.kind not in "iuf" or min(self.frame) < 1 or self.bits < 1:
            raise ValueError("it decodes frames of numbers")
        frames, rest = divmod(self.count, math.prod(self.frame))
        if rest or (self.compression and frames != 1):
            raise ValueError("a chunk must be whole frames, and one frame if it is compressed")

    def decode(self, data: Buffer) -> Values:
        if self.compression is None:
            return self._finished(self._native(data), self.bits, self.colour)
        stream = _joined_items(data)
        with needs_extra("dicom"):
            import imagecodecs
        if self.compression == "rle":
            return self._finished(self._rle(imagecodecs, stream), self.bits, self.colour)
        if self.compression == "jpeg2000":
            return self._jpeg2000(imagecodecs, stream)
        return self._jpeg(imagecodecs, stream)

    def _native(self, data: Buffer) -> Values:
        (rows, columns, samples), dtype = self.frame, self.spec.dtype
        stored = np.frombuffer(data, np.uint8)
        if self.configuration.get("swapped_pairs"):
            stored = stored.view(np.uint16).byteswap().view(np.uint8)
        if self.configuration.get("packed_bits"):
            stored = np.unpackbits(stored, bitorder="little")
        if self.colour == "YBR_FULL_422":
            stored = stored[: self.count // 3 * 2].reshape(-1, 4)[:, [0, 2, 3, 1, 2, 3]].ravel()
        values = np.frombuffer(stored, dtype.newbyteorder(">" if self.big else "<"), self.count)
        if self.configuration.get("planar"):
            return values.reshape(-1, samples, rows, columns).transpose(0, 2, 3, 1)
        return values

    def _rle(self, imagecodecs: Any, stream: bytes) -> Values:
        """A segment for each byte of each sample, the most significant first."""
        (rows, columns, samples), width = self.frame, self.spec.dtype.itemsize
        count, *starts = struct.unpack_from("<16I", stream)
        if count != samples * width or count > len(starts):
            raise CorruptChunkError(f"it has {count} RLE segments, not {samples * width}")
        planes = np.empty((rows * columns, count), np.uint8)
        for at, (start, end) in enumerate(pairwise([*starts[:count], len(stream)])):
            # A zero may pad the segment. One more byte makes that a whole run, past the pixels.
            segment = stream[start:end] + b"\x80"
            plain = imagecodecs.packbits_decode(segment, out=rows * columns + 256)
            planes[:, at] = np.frombuffer(plain, np.uint8, rows * columns)
        return planes.view(self.spec.dtype.newbyteorder(">"))

    def _jpeg(self, imagecodecs: Any, stream: bytes) -> Values:
        marker, precision, shape, identifiers, jfif = _jpeg_header(stream)
        self._check_shape(shape)
        if self.compression == "jpegls":
            return self._finished(imagecodecs.jpegls_decode(stream), precision, self.colour)
        colour, spaces = self.colour, {}
        if shape[2] == 3:
            # The components come out as they are stored, and are converted as native ones are.
            spaces = {"colorspace": "RGB", "outcolorspace": "RGB"}
            if identifiers.upper() == b"RGB":
                colour = None
            elif jfif and marker != _LOSSLESS and self.spec.dtype == np.uint8:
                colour = "YBR_FULL"
        return self._finished(imagecodecs.jpeg8_decode(stream, **spaces), self.bits, colour)

    def _jpeg2000(self, imagecodecs: Any, stream: bytes) -> Values:
        start = stream.index(b"\xff\x4f\xff\x51")
        right, bottom, left, top, samples, depth = struct.unpack_from(">8x4I16xHB", stream, start)
        self._check_shape((bottom - top, right - left, samples))
        values = imagecodecs.jpeg2k_decode(stream[start:])
        return self._finished(values, (depth & 0x7F) + 1, self.colour)

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if shape != self.frame:
            raise CorruptChunkError(f"its image has the shape {shape}, not {self.frame}")

    def _finished(self, values: Values, bits: int, colour: str | None) -> Values:
        dtype = self.spec.dtype
        if values.itemsize > dtype.itemsize:
            raise CorruptChunkError(f"its samples do not fit in {dtype}")
        values = values.astype(dtype, copy=False)
        if (unused := 8 * dtype.itemsize - bits) > 0:
            values = values << unused
            values >>= unused
        if colour:
            with needs_extra("dicom"):
                from pydicom.pixels.processing import convert_color_space
            values = convert_color_space(values.reshape(-1, *self.frame), "YBR_FULL", "RGB")
        return values


def _joined_items(data: Buffer) -> bytes:
    view, at, pieces = memoryview(data), 0, []
    while at < len(view):
        tag, size = struct.unpack_from("<4sI", view, at)
        if tag != b"\xfe\xff\x00\xe0" or at + 8 + size > len(view):
            raise CorruptChunkError("it is not a sequence of whole items")
        pieces.append(view[at + 8 : at + 8 + size])
        at += 8 + size
    return b"".join(pieces)


def _jpeg_header(stream: bytes) -> tuple[int, int, tuple[int, ...], bytes, bool]:
    """The frame's marker, precision, shape and component identifiers, and whether it is JFIF."""
    at, jfif = 2, False
    while stream[at] == 0xFF:
        marker, size = struct.unpack_from(">xBH", stream, at)
        if marker in _START_OF_FRAME:
            precision, *shape = struct.unpack_from(">BHHB", stream, at + 4)
            return marker, precision, tuple(shape), stream[at + 10 : at + 2 + size : 3], jfif
        jfif |= marker == 0xE0 and stream[at + 4 : at + 8] == b"JFIF"
        at += 1 if marker == 0xFF else 2 + size
    raise CorruptChunkError("it is not a JPEG image")


CODEC = DicomPixels
