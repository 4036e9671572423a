"""HDF4's run-length coding."""

from zchunkstore.arrays.codecs.base import BytesCodec
from zchunkstore.core.ranges import Buffer


class RunLengths(BytesCodec):
    def decode(self, data: Buffer, limit: int) -> Buffer:
        stored, plain, at = bytes(data), bytearray(), 0
        # An element that was rewritten keeps its old length, so bytes may follow the last run.
        while at < len(stored) and len(plain) < limit:
            code = stored[at]
            if code & 0x80:
                plain += stored[at + 1 : at + 2] * (code - 0x80 + 3)
                at += 2
            else:
                plain += stored[at + 1 : at + code + 2]
                at += code + 2
        return memoryview(plain)


CODEC = RunLengths
