"""The codec `fst.record`."""

import math
import threading
from typing import Any

import numpy as np
from fstd2nc import extra
from numpy.typing import NDArray

from zchunkstore.formats import ArrayCodec

HEADER_SIZE = 72
LIBRMN = threading.Lock()
"""librmn keeps state in globals."""

_DATA_AT = 80
_BINARY, _CHARACTERS, _IEEE, _STRING, _COMPLEX = 0, 3, 5, 7, 8
_HAS_MISSING, _COMPRESSED = 64, 128
_TYPES = {0: "u", 1: "f", 2: "u", 3: "u", 4: "i", 5: "f", 6: "f", 7: "u", 8: "c"}


def data_type(datyp: int, nbits: int, planes: int) -> np.dtype[Any] | None:
    """What librmn decodes a record to. None if it is not read here."""
    kind = datyp % _HAS_MISSING
    if kind not in _TYPES or (kind == _BINARY and nbits not in (32, 64)):
        return None
    if planes > 1 and datyp >= _COMPRESSED:
        return None  # librmn compresses only the first plane, and cannot read back the others.
    if nbits > 32 and not (nbits == 64 and datyp & ~_HAS_MISSING in (_BINARY, _IEEE, _COMPLEX)):
        return None
    size = 1 if kind in (_CHARACTERS, _STRING) else 8 if nbits == 64 else 4
    return np.dtype(f"{_TYPES[kind]}{size * 2 if kind == _COMPLEX else size}")


class Record(ArrayCodec):
    def decode(self, data: bytes | bytearray | memoryview) -> NDArray[Any]:
        words = np.frombuffer(data, ">u4").copy()
        (ni, nj, nk), size = words[3:6] >> np.array([8, 8, 12]), math.prod(self.spec.shape)
        datyp, nbits = int(words[4]) % 256 & ~_HAS_MISSING, int(words[2]) % 256
        dtype = self.spec.dtype
        # Any error is reported as a corrupt chunk, with the name of its file.
        if ni * nj * nk != size or data_type(datyp, nbits, nk) != dtype:
            raise ValueError("the record is not of the array's shape and type")
        if datyp < _COMPRESSED and size * nbits > 8 * (len(data) - _DATA_AT):
            raise ValueError("the record is cut short")
        if datyp in (_CHARACTERS, _STRING):
            return np.frombuffer(data, dtype, size, _DATA_AT)
        if datyp == _BINARY:
            # These are the writer's own words, so the low half of a 64-bit value comes first.
            return words[_DATA_AT // 4 :].astype("<u4").view(dtype.newbyteorder("<"))[:size]
        if datyp in (_IEEE, _COMPLEX) and nbits in (32, 64):
            return np.frombuffer(data, dtype.newbyteorder(">"), size, _DATA_AT)
        # fstd2nc takes one plane, so further planes become further rows.
        words[4], words[5] = nj * nk << 8 | datyp, 1 << 12
        with LIBRMN:
            values: NDArray[Any] = extra.decode(words.view(np.uint8))
        return values
