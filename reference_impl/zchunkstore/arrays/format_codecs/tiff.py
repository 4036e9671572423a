"""A strip or tile of a TIFF image."""

import base64
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from zchunkstore.arrays.codecs.base import ArrayCodec, ChunkSpec
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import CorruptChunkError, LimitExceededError, needs_extra
from zchunkstore.core.limits import MAX_DECODED_BYTES
from zchunkstore.core.ranges import Buffer, Values
from zchunkstore.sources.deflate import inflate

with needs_extra("tiff"):
    import imagecodecs

STREAMS = ("none", "deflate", "lzw", "packbits", "zstd", "lzma", "lerc")
"""These give bytes, to which a predictor and the packing of samples apply."""
IMAGES = ("jpeg", "png", "webp", "jpeg2k", "jpegxl", "jpegxr")
FAXES = ("ccittrle", "ccittfax3", "ccittfax4")
PREDICTORS = {1: 0, 2: 1, 3: 1, 34892: 2, 34893: 4, 34894: 2, 34895: 4}
"""How many pixels back each predictor looks."""
_FLOATING_PREDICTORS = (3, 34894, 34895)
_SLACK = 2**12
_BLOCK_ROWS = 16
"""Some writers round the height of an image up to whole blocks."""


class Segment(ArrayCodec):
    def __init__(self, configuration: Json, spec: ChunkSpec) -> None:
        super().__init__(configuration, spec)
        self.compression = configuration["compression"]
        self.width, self.samples = int(configuration["width"]), int(configuration["samples"])
        self.predictor = configuration.get("predictor", 1)
        self.bits = configuration.get("bits", 8 * spec.dtype.itemsize)
        self.order: Any = {"little": "<", "big": ">"}[configuration["endian"]]
        if self.compression not in STREAMS + IMAGES + FAXES or self.predictor not in PREDICTORS:
            raise ValueError("its compression or predictor is not known")
        size = math.prod(spec.shape)
        if min(self.width, self.samples) < 1 or size % (self.width * self.samples):
            raise ValueError("the chunk is not a whole number of rows")
        self.rows = size // (self.width * self.samples)
        self.limit = (
            spec.dtype.itemsize
            * self.width
            * self.samples
            * max(self.rows, int(configuration.get("padded_rows", 0)))
        )
        self.jpeg = {
            name: base64.b64decode(configuration[name])
            for name in ("tables", "header")
            if name in configuration
        } | {n: configuration[n] for n in ("colorspace", "outcolorspace") if n in configuration}

    def decode(self, data: Buffer) -> Values:
        return self._unpredicted(self._differences(data))

    def decode_many(self, chunks: Sequence[Buffer]) -> Values:
        """Rows are predicted each on their own, so those of many chunks are one call."""
        pieces = [self._differences(chunk) for chunk in chunks]
        return self._unpredicted(pieces[0] if len(pieces) == 1 else np.concatenate(pieces))

    def _differences(self, data: Buffer) -> Values:
        if self.limit > MAX_DECODED_BYTES:
            raise LimitExceededError("a compressed strip or tile may hold 2 GiB at most")
        if self.compression in IMAGES:
            return self._whole(self._image(data).ravel())
        if self.configuration.get("reversed_bits"):
            data = imagecodecs.bitorder_decode(bytes(data))
        if self.compression in FAXES:
            return self._whole(self._fax(data).ravel())
        return self._whole(self._unpacked(self._decompressed(data)))

    def _image(self, data: Buffer) -> Values:
        decode: Callable[..., Values] = getattr(imagecodecs, f"{self.compression}_decode")
        if self.compression == "jpeg":
            # libjpeg paints what is missing grey, and says nothing.
            if "header" not in self.jpeg and b"\xff\xd9" not in bytes(data[-_SLACK:]):
                raise CorruptChunkError("its JPEG stream is cut short")
            decode = partial(decode, shape=(self.rows, self.width), **self.jpeg)
        elif self.compression == "webp":
            decode = partial(decode, hasalpha=self.samples == 4)
        # The decoder refuses an image that does not fit in `out`.
        spare = _BLOCK_ROWS * self.width * self.samples * self.spec.dtype.itemsize
        return decode(data, out=np.empty(self.limit + spare, np.uint8).data)

    def _fax(self, data: Buffer) -> Values:
        decode: Callable[..., Values] = getattr(imagecodecs, f"{self.compression}_decode")
        if self.compression == "ccittfax3":
            decode = partial(decode, t4options=self.configuration.get("t4options", 0))
        return decode(data, self.rows, self.width)

    def _decompressed(self, data: Buffer) -> Buffer:
        if self.compression == "none":
            return data
        limit = self.limit + _SLACK
        if self.compression == "deflate":
            return inflate(data, "zlib", limit)
        if self.compression == "lerc":
            return self._lerc(data, limit)
        plain: Buffer = getattr(imagecodecs, f"{self.compression}_decode")(data, out=limit)
        return plain

    def _lerc(self, data: Buffer, limit: int) -> Buffer:
        if wrapper := self.configuration.get("wrapper"):
            unwrap = {"deflate": imagecodecs.zlib_decode, "zstd": imagecodecs.zstd_decode}[wrapper]
            data = unwrap(data, out=2 * limit)
        room: Any = bytearray(limit)
        values, valid = imagecodecs.lerc_decode(data, masks=True, out=room)
        if valid is not None and values.dtype.kind == "f":
            values[~valid] = np.nan
        return memoryview(values.reshape(-1).view(np.uint8))

    def _unpacked(self, data: Buffer) -> Values:
        dtype, bits = self.spec.dtype, self.bits
        if isinstance(bits, list):
            return self._fields(data)
        if bits == 8 * dtype.itemsize:
            # The floating-point predictor stores bytes in an order of its own.
            order: Any = "=" if self.predictor in _FLOATING_PREDICTORS else self.order
            return np.frombuffer(data, dtype.newbyteorder(order), len(data) // dtype.itemsize)
        if dtype.kind == "c":
            halves = np.frombuffer(data, f"{self.order}i{bits // 16}", len(data) // (bits // 8) * 2)
            return halves.astype(f"f{dtype.itemsize // 2}").view(dtype)
        values: Values
        if dtype.kind == "f":
            whole = data[: len(data) - len(data) % 3]
            values = imagecodecs.float24_decode(whole, byteorder=self.order)
        else:
            values = imagecodecs.packints_decode(
                data, dtype, bits, runlen=self.width * self.samples
            )
        return values

    def _fields(self, data: Buffer) -> Values:
        """Pixels such as RGB 565, each field stretched to the range of the data type."""
        size, full = sum(self.bits) // 8, 8 * self.spec.dtype.itemsize
        pixels = np.frombuffer(data, f"{self.order}u{size}", len(data) // size).astype(np.uint64)
        fields = []
        for at, bits in enumerate(self.bits):
            repeated = (full // bits + 1) * bits
            field = (pixels >> sum(self.bits[at + 1 :])) & (2**bits - 1)
            fields.append(field * ((2**repeated - 1) // (2**bits - 1)) >> (repeated - full))
        return np.stack(fields, axis=-1).astype(self.spec.dtype).ravel()

    def _whole(self, values: Values) -> Values:
        """Rows, columns and samples. Some writers pad a last strip, and some crop edge tiles."""
        shape = (self.rows, self.width, self.samples)
        if values.size >= math.prod(shape):
            return values[: math.prod(shape)].reshape(shape)
        rows, columns = self.configuration.get("edge", shape[:2])
        for height, width in ((rows, self.width), (rows, columns), (self.rows, columns)):
            if values.size == height * width * self.samples:
                padded = np.zeros(shape, values.dtype)
                padded[:height, :width] = values.reshape(height, width, self.samples)
                return padded
        raise CorruptChunkError(f"it holds {values.size} samples, not {math.prod(shape)}")

    def _unpredicted(self, values: Values) -> Values:
        if self.predictor == 1 or self.compression not in STREAMS:
            return values
        values = values.astype(self.spec.dtype, copy=False)
        distance = PREDICTORS[self.predictor]
        if self.predictor in _FLOATING_PREDICTORS:
            values = imagecodecs.floatpred_decode(values, axis=1, dist=distance)
            return values
        # The differences are of the samples' bits, also where those are floats.
        bits = values.view(f"u{values.itemsize}")
        summed: Values = imagecodecs.delta_decode(bits, axis=1, dist=distance)
        if isinstance(self.bits, int) and self.bits < 8 * values.itemsize:
            summed &= 2**self.bits - 1
        return summed.view(self.spec.dtype)


CODEC = Segment
