"""Finding the seek points of a deflate stream with zlib alone.

zlib does not say where blocks end. It does stop after a final block, so each block is marked
final and inflated by itself.
"""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from deflate import crc32, deflate_compress

from zchunkstore.core.errors import CorruptChunkError
from zchunkstore.core.ranges import Buffer
from zchunkstore.sources.seekpoints import HEADER, MAGIC, SPAN, WINDOW, lead_in
from zchunkstore.sources.stored import Stored

SMALLEST_SPAN = 256 * 2**10
_BUDGET = 0.045
"""A point may cost this share of the compressed span before it, which keeps all under 5%."""
_STEP = 4 * 2**10


@dataclass
class _Span:
    bit: int
    window: bytes
    plain_start: int
    end: int = 0
    plain_end: int = 0


class _Input:
    """Sequential access to a stream that may be remote and larger than memory."""

    def __init__(self, stream: Stored) -> None:
        self.stream = stream
        self.offset, self.held = 0, memoryview(b"")

    def take(self, offset: int, size: int) -> memoryview:
        size = min(size, self.stream.size - offset)
        if size <= 0:
            raise CorruptChunkError("its compressed stream is cut short")
        if not self.offset <= offset <= self.offset + len(self.held) - size:
            ahead = min(max(size, 8 * 2**20), self.stream.size - offset)
            self.offset, self.held = offset, memoryview(self.stream.read([(offset, ahead)])[0])
        return self.held[offset - self.offset : offset - self.offset + size]


def build_seek_points(stream: Stored, format: str) -> tuple[bytes, int]:
    """The seek points of a gzip, zlib or raw deflate stream, and its inflated size."""
    data = _Input(stream)
    spans: list[_Span] = []
    offset = 0
    try:
        while True:
            offset = _walk_member(data, format, offset, spans)
            if (
                format != "gzip"
                or offset >= stream.size
                or bytes(data.take(offset, 2)) != b"\x1f\x8b"
            ):
                break
    except (zlib.error, struct.error, ValueError) as error:
        raise CorruptChunkError(f"its compressed stream is damaged ({error})") from error
    rows = []
    position = HEADER.size + len(spans) * SPAN.itemsize
    for span in spans:
        checksum = crc32(data.take(span.bit // 8, span.end - span.bit // 8), crc32(span.window))
        rows.append((span.bit, span.end, span.plain_end, position, len(span.window), checksum))
        position += len(span.window)
    table = np.array(rows, SPAN).tobytes()
    header = HEADER.pack(MAGIC, len(spans), crc32(table))
    return b"".join([header, table, *(span.window for span in spans)]), spans[-1].plain_end


def _walk_member(data: _Input, format: str, offset: int, spans: list[_Span]) -> int:
    """Add the spans of the member at `offset`, check its trailer, and return where it ends."""
    bit = 8 * (offset + _header_size(format, bytes(data.take(offset, 2**17))))
    member_start = plain = spans[-1].plain_end if spans else 0
    spans.append(_Span(bit, b"", plain))
    running = zlib.adler32 if format == "zlib" else crc32
    checksum, history, next_try = running(b""), b"", plain + SMALLEST_SPAN
    while True:
        final = data.take(bit // 8, 1)[0] >> bit % 8 & 1
        block = _Block(data, bit, history)
        for piece in block.inflate():
            checksum, plain = running(piece, checksum), plain + len(piece)
            history = (history + piece[-WINDOW:])[-WINDOW:]
        bit = block.end_bit
        spans[-1].end, spans[-1].plain_end = -(-bit // 8), plain
        if final:
            break
        if plain >= next_try:
            window = bytes(deflate_compress(history, 6))
            share = (len(window) + SPAN.itemsize) / ((bit - spans[-1].bit) / 8)
            if share <= _BUDGET:
                spans.append(_Span(bit, window, plain))
                next_try = plain + SMALLEST_SPAN
            else:
                next_try = plain + int(
                    (plain - spans[-1].plain_start) * min(share / _BUDGET - 1, 0.5)
                )
    trailer = {
        "gzip": struct.pack("<II", checksum, (plain - member_start) % 2**32),
        "zlib": struct.pack(">I", checksum),
        "deflate": b"",
    }[format]
    if trailer and data.take(spans[-1].end, len(trailer)) != trailer:
        raise CorruptChunkError("its compressed stream fails its checksum")
    return spans[-1].end + len(trailer)


class _Block:
    def __init__(self, data: _Input, bit: int, history: bytes) -> None:
        self.data, self.bit, self.end_bit = data, bit, 0
        self.inflater: Any = zlib.decompressobj(-zlib.MAX_WBITS, zdict=history)

    def inflate(self) -> Iterator[bytes]:
        offset, within = divmod(self.bit, 8)
        step: Buffer = lead_in(self.data.take(offset, 1)[0] | 1 << within, within)
        offset += 1
        while True:
            before = self.inflater.copy()
            yield self.inflater.decompress(step)
            if self.inflater.eof:
                break
            step = self.data.take(offset, _STEP)
            offset += len(step)
        unused = len(self.inflater.unused_data)
        used = step[: len(step) - unused]
        before.decompress(used[:-1])
        self.end_bit = 8 * (offset - unused - 1) + _bits_used(before, used[-1])


def _bits_used(inflater: Any, last_byte: int) -> int:
    """How many bits of a block's last byte belong to it: flipping any other changes nothing."""

    def outcome(byte: int) -> tuple[bytes, bool] | None:
        trial = inflater.copy()
        try:
            return trial.decompress(bytes([byte])), trial.eof
        except zlib.error:
            return None

    right = outcome(last_byte)
    return next((bit + 1 for bit in range(7, 0, -1) if outcome(last_byte ^ 1 << bit) != right), 1)


def _header_size(format: str, head: bytes) -> int:
    if format != "gzip":
        return 2 if format == "zlib" else 0
    magic, flags = struct.unpack_from("<3sB", head)
    if magic != b"\x1f\x8b\x08":
        raise ValueError("no gzip header")
    size = 10
    if flags & 4:
        size += 2 + struct.unpack_from("<H", head, size)[0]
    for text_flag in (8, 16):
        if flags & text_flag:
            size = head.index(0, size) + 1
    return size + (2 if flags & 2 else 0)
