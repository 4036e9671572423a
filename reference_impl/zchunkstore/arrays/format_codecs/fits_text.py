"""The numbers in a column of a FITS ASCII table."""

import math

import numpy as np

from zchunkstore.arrays.codecs.base import ArrayCodec, ChunkSpec
from zchunkstore.core.documents import Json
from zchunkstore.core.ranges import Buffer, Values

_FORTRAN = bytes.maketrans(b"Dd", b"EE")


class Text(ArrayCodec):
    def __init__(self, configuration: Json, spec: ChunkSpec) -> None:
        super().__init__(configuration, spec)
        self.width = int(configuration["width"])
        self.null = configuration.get("null", "").strip().encode()
        if self.width < 1 or spec.dtype.kind not in "if":
            raise ValueError("it gives numbers, from fields of some width")

    def encoded_size(self) -> int:
        return math.prod(self.spec.shape) * self.width

    def decode(self, data: Buffer) -> Values:
        text = np.frombuffer(bytes(data).translate(_FORTRAN), f"S{self.width}")
        text = np.strings.strip(text)
        given = (text != b"") & (text != self.null.translate(_FORTRAN))
        values = np.full(len(text), self.spec.fill_value, self.spec.dtype)
        values[given] = text[given].astype(self.spec.dtype)
        if self.spec.dtype.kind == "f" and (decimals := self.configuration.get("decimals")):
            # As in Fortran, a field without a point has one implied.
            values[np.strings.find(text, b".") < 0] /= 10.0**decimals
        return values


CODEC = Text
