"""A chunk of a VRT's source, converted to the band's type as GDAL converts it."""

import numpy as np

from zchunkstore.arrays.codecs.base import ArrayCodec, ChunkSpec
from zchunkstore.arrays.pipeline import Pipeline
from zchunkstore.arrays.selection import Box, box_shape
from zchunkstore.core.documents import Json
from zchunkstore.core.ranges import Buffer, Values
from zchunkstore.dataset.datatypes import DType, default_fill, parse_data_type, parse_scalar
from zchunkstore.dataset.metadata import named
from zchunkstore.sources.stored import Stored


def rounded_and_clamped(values: Values, dtype: DType) -> Values:
    if dtype.kind not in "iu" or values.dtype.kind == "b":
        with np.errstate(over="ignore"):
            return values.astype(dtype)
    wanted = np.iinfo(dtype)
    if values.dtype.kind != "f":
        own = np.iinfo(values.dtype)
        return values.clip(max(own.min, wanted.min), min(own.max, wanted.max)).astype(dtype)
    whole = np.nan_to_num(values + np.copysign(values.dtype.type(0.5), values)).astype(np.float64)
    # The largest 64-bit integers are not floats, so those ends are put in afterwards.
    high, low = whole >= wanted.max, whole <= wanted.min
    found: Values = np.where(high | low, 0, whole).astype(dtype)
    found[high], found[low] = wanted.max, wanted.min
    return found


class Converted(ArrayCodec):
    def __init__(self, configuration: Json, spec: ChunkSpec) -> None:
        super().__init__(configuration, spec)
        self.stored = parse_data_type(configuration["data_type"])
        if self.stored.kind not in "biuf" or spec.dtype.kind not in "iufc":
            raise ValueError("it converts real numbers")
        self.pipeline = Pipeline(
            [named(codec) for codec in configuration["codecs"]],
            ChunkSpec(spec.shape, self.stored, default_fill(self.stored)),
        )
        self.replaced = None
        if "nodata" in configuration:
            self.replaced = (
                parse_scalar(configuration["nodata"], self.stored),
                parse_scalar(configuration["background"], spec.dtype),
            )

    def convert(self, raw: Values) -> Values:
        values = rounded_and_clamped(self._scaled(raw), self.spec.dtype)
        if self.replaced is not None:
            nodata, background = self.replaced
            values[np.isnan(raw) if nodata != nodata else raw == nodata] = background
        return values

    def _scaled(self, raw: Values) -> Values:
        if "scale" not in self.configuration:
            return raw
        # GDAL works in float32, unless the band's values or the source's integers do not fit.
        integers = self.stored if self.stored.kind in "iu" else np.float32
        working = np.result_type(np.float32, self.spec.dtype, integers)
        scale, offset = self.configuration["scale"], self.configuration["offset"]
        with np.errstate(all="ignore"):
            wide = raw.astype(working).astype(np.float64)
            scaled: Values = (wide * scale + offset).astype(working)
        return scaled

    def decode(self, data: Buffer) -> Values:
        return self.convert(self.pipeline.decode(data))

    def decode_part(self, stored: Stored, box: Box) -> Values:
        raw = np.empty(box_shape(box), self.stored)
        self.pipeline.decode_into(
            stored, box, raw, sparse=2 * raw.nbytes <= self.pipeline.spec.nbytes
        )
        return self.convert(raw)


CODEC = Converted
