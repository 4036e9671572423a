"""Inflating whole streams without ever passing a limit."""

import bz2
import zlib
from collections.abc import Callable
from typing import Any

import deflate

from zchunkstore.core.errors import CorruptChunkError
from zchunkstore.core.ranges import Buffer

WINDOW_BITS = {"gzip": 31, "zlib": 15, "deflate": -15}

_ONE_SHOT = {
    "gzip": deflate.gzip_decompress,
    "zlib": deflate.zlib_decompress,
    "deflate": deflate.deflate_decompress,
}


def inflate(data: Buffer, format: str, limit: int) -> Buffer:
    """All of a stream that may hold at most `limit` bytes."""
    if format == "bz2":
        return decompress_members(bz2.BZ2Decompressor, data, limit, b"BZh")
    try:
        plain: Buffer = _ONE_SHOT[format](data, limit or 1)
    except (deflate.DeflateError, ValueError):
        pass  # zlib says what is wrong.
    else:
        # libdeflate stops after the first of several gzip members.
        if len(plain) == limit or format != "gzip":
            return plain
    magic = b"\x1f\x8b" if format == "gzip" else None
    return decompress_members(lambda: zlib.decompressobj(WINDOW_BITS[format]), data, limit, magic)


def decompress_members(
    start: Callable[[], Any], data: Buffer, limit: int, magic: bytes | None
) -> bytes:
    """Run one of the standard library's decompressors, again wherever `magic` follows."""
    pieces = []
    rest = memoryview(data)
    while True:
        decompressor = start()
        while not decompressor.eof:
            if not rest:
                raise CorruptChunkError("its compressed stream is cut short")
            # Small steps, since a member's end copies all the input that is left over.
            step, rest = rest[: 2**16], rest[2**16 :]
            try:
                pieces.append(decompressor.decompress(step, limit + 1))
            except Exception as error:
                raise CorruptChunkError(f"its compressed stream is damaged ({error})") from error
            if (limit := limit - len(pieces[-1])) < 0:
                raise CorruptChunkError("it inflates past its declared size")
        rest = memoryview(data)[len(data) - len(rest) - len(decompressor.unused_data) :]
        if magic is None or rest[: len(magic)] != magic:
            return b"".join(pieces)
