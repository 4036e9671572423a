"""Codecs that numcodecs decodes. A checksum covers the whole chunk, so none is read in part."""

import math
from typing import Any

import numcodecs
import numpy as np

from zchunkstore.arrays.codecs.base import ArrayCodec, BytesCodec
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import CorruptChunkError
from zchunkstore.core.ranges import Buffer, Values


class _Wrapped(BytesCodec):
    identifier = ""

    def __init__(self, configuration: Json) -> None:
        super().__init__(configuration)
        self.codec: Any = numcodecs.get_codec(configuration | {"id": self.identifier})

    def decode(self, data: Buffer, limit: int) -> Buffer:
        plain = self.codec.decode(np.frombuffer(data, np.uint8))
        return np.frombuffer(plain, np.uint8).data


class _Checksum(_Wrapped):
    def encoded_size(self, size: int) -> int:
        return size + 4


class Crc32c(_Checksum):
    identifier = "crc32c"


class Crc32(_Checksum):
    identifier = "crc32"


class Adler32(_Checksum):
    identifier = "adler32"


class Fletcher32(_Checksum):
    identifier = "fletcher32"


class Lookup3(_Checksum):
    identifier = "jenkins_lookup3"


class _Retyping(_Wrapped):
    """Stores elements of one type as another."""

    plain_type, stored_type = "dtype", "astype"

    def encoded_size(self, size: int) -> int:
        plain, stored = getattr(self.codec, self.plain_type), getattr(self.codec, self.stored_type)
        if {plain.kind, stored.kind} - set("biufmM"):
            raise ValueError("it works on numbers only")
        return int(size // plain.itemsize * stored.itemsize)


class Delta(_Retyping):
    identifier = "delta"


class Fixedscaleoffset(_Retyping):
    identifier = "fixedscaleoffset"


class Quantize(_Retyping):
    identifier = "quantize"


class Astype(_Retyping):
    identifier = "astype"
    plain_type, stored_type = "decode_dtype", "encode_dtype"


class Packbits(_Wrapped):
    identifier = "packbits"

    def encoded_size(self, size: int) -> int:
        return 1 + -(-size // 8)


class Bitround(BytesCodec):
    """Rounding happens on writing only."""

    def encoded_size(self, size: int) -> int:
        return size

    def decode(self, data: Buffer, limit: int) -> Buffer:
        return data


class Strings(ArrayCodec):
    codec: Any = numcodecs.VLenUTF8()

    def decode(self, data: Buffer) -> Values:
        count = math.prod(self.spec.shape)
        if int.from_bytes(data[:4], "little") != count or 4 * count > len(data):
            raise CorruptChunkError(f"it does not hold {count} strings")
        return np.asarray(self.codec.decode(data), self.spec.dtype)


class ByteStrings(Strings):
    codec = numcodecs.VLenBytes()
