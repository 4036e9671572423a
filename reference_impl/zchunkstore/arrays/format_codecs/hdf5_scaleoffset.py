"""HDF5's scale-offset filter: each value less the chunk's minimum, in as few bits as that takes."""

import numpy as np

from zchunkstore.arrays.bits import unpack_bits
from zchunkstore.arrays.codecs.base import BytesCodec
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import CorruptChunkError
from zchunkstore.core.ranges import Buffer, Values

_HEADER_SIZE = 21


class ScaleOffset(BytesCodec):
    def __init__(self, configuration: Json) -> None:
        super().__init__(configuration)
        self.count, self.size = int(configuration["count"]), int(configuration["size"])
        self.dtype = np.dtype(f"<u{self.size}")
        self.stored = self.dtype.newbyteorder(configuration["endian"])
        self.decimals = configuration.get("decimals")
        self.fill = None
        if "fill" in configuration:
            self.fill = np.frombuffer(bytes.fromhex(configuration["fill"]), self.dtype)[0]

    def decode(self, data: Buffer, limit: int) -> Buffer:
        bits, body = int.from_bytes(data[:4], "little"), data[_HEADER_SIZE:]
        if not 0 <= self.count * self.size <= limit or bits > 8 * self.size:
            raise CorruptChunkError("it inflates past its declared size")
        if len(data) < _HEADER_SIZE or 8 * len(body) < bits * self.count:
            raise CorruptChunkError("it is cut short")
        if bits == 8 * self.size:
            values = np.frombuffer(body, self.dtype, self.count)
        else:
            steps = unpack_bits(body, bits, self.count).astype(self.dtype)
            values = self._restored(steps, np.frombuffer(data, self.dtype, 1, 5))
            if self.fill is not None:
                values[steps == 2**bits - 1] = self.fill
        return values.astype(self.stored, copy=False).view(np.uint8).data

    def _restored(self, steps: Values, minimum: Values) -> Values:
        if self.decimals is None:
            return steps + minimum
        real = np.dtype(f"<f{self.size}")
        values: Values = steps.astype(real) / real.type(10.0**self.decimals) + minimum.view(real)
        return values.view(self.dtype)


CODEC = ScaleOffset
