"""Inflating streams without ever passing a limit."""

import bz2
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import deflate

from zchunkstore.core.errors import CorruptChunkError
from zchunkstore.core.ranges import Buffer

WINDOW_BITS = {"gzip": 31, "zlib": 15, "deflate": -15}

_MAGIC = {"gzip": b"\x1f\x8b"}
_STEP, _BLOCK = 2**16, 2**20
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
    start = partial(zlib.decompressobj, WINDOW_BITS[format])
    return decompress_members(start, data, limit, _MAGIC.get(format))


def inflate_stream(pieces: Iterator[Buffer], format: str) -> Iterator[bytes]:
    """A stream that is too large to hold, a block at a time."""
    from isal import igzip_lib

    flag = igzip_lib.DECOMP_GZIP if format == "gzip" else igzip_lib.DECOMP_ZLIB
    return _blocks(partial(igzip_lib.IgzipDecompressor, flag), pieces, _MAGIC.get(format))


def decompress_members(
    start: Callable[[], Any], data: Buffer, limit: int, magic: bytes | None
) -> bytes:
    """Run a decompressor like the standard library's, again wherever `magic` follows."""
    blocks = []
    for block in _blocks(start, iter([data]), magic):
        if (limit := limit - len(block)) < 0:
            raise CorruptChunkError("it inflates past its declared size")
        blocks.append(block)
    return b"".join(blocks)


def _blocks(
    start: Callable[[], Any], pieces: Iterator[Buffer], magic: bytes | None
) -> Iterator[bytes]:
    # Small steps, since a member's end copies all the input that is left over.
    steps = (
        memoryview(piece)[at : at + _STEP] for piece in pieces for at in range(0, len(piece), _STEP)
    )
    decompressor, step = start(), b""
    while True:
        hungry = not step and getattr(decompressor, "needs_input", True)
        if hungry:
            step = bytes(next(steps, b""))
        try:
            block = decompressor.decompress(step, _BLOCK)
        except Exception as error:
            raise CorruptChunkError(f"its compressed stream is damaged ({error})") from error
        if hungry and not (step or block or decompressor.eof):
            raise CorruptChunkError("its compressed stream is cut short")
        yield block
        step = getattr(decompressor, "unconsumed_tail", b"")
        if decompressor.eof:
            step = decompressor.unused_data
            while magic and len(step) < len(magic) and (more := next(steps, None)):
                step += more
            if magic is None or not step.startswith(magic):
                return
            decompressor = start()
