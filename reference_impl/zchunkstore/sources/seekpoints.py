"""Reading from the middle of a deflate stream, through stored seek points."""

import struct
import zlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from deflate import crc32
from isal import isal_zlib

from zchunkstore.core.errors import CorruptChunkError
from zchunkstore.core.limits import MAX_DECODED_BYTES, MAX_DOCUMENT_BYTES, MAX_INTEGER
from zchunkstore.core.ranges import Buffer, Range, Values
from zchunkstore.sources.deflate import inflate
from zchunkstore.sources.stored import Stored
from zchunkstore.sources.threads import CORES, run_all

MAGIC = b"ZCSP\x01\0\0\0"
HEADER = struct.Struct("<8sII")
"""The magic, the number of spans, and the CRC-32 of their table."""
SPAN = np.dtype(
    [
        ("bit", "<u8"),
        ("end", "<u8"),
        ("plain_end", "<u8"),
        ("window", "<u8"),
        ("window_size", "<u4"),
        ("crc", "<u4"),
    ]
)
WINDOW = 32 * 2**10
_LARGEST_SHARED = 4 * 2**20

# Empty blocks that are 0 to 7 bits long, modulo 8. Shifting the input instead breaks stored blocks.
_DYNAMIC = "04e181000000000010f8af46"
_LEAD_INS = [
    bytes.fromhex(blocks)
    for blocks in (
        "00", _DYNAMIC + "0100", "0200", _DYNAMIC + "010400",
        "020800", _DYNAMIC + "01041000", "02082000", _DYNAMIC,
    )
]  # fmt: skip


def lead_in(first_byte: int, bit: int) -> bytes:
    """What replaces `first_byte`, so that an inflater starts at its bit number `bit`."""
    blocks = _LEAD_INS[bit]
    return blocks[:-1] + bytes([blocks[-1] | first_byte >> bit << bit])


def read_spans(points: Stored) -> Values:
    magic, count, checksum = HEADER.unpack(points.read([(0, HEADER.size)], index=True)[0])
    if magic == MAGIC and 0 < count * SPAN.itemsize <= MAX_DOCUMENT_BYTES:
        table = points.read([(HEADER.size, count * SPAN.itemsize)], index=True)[0]
        spans = np.frombuffer(table, SPAN)
        steps = np.diff(spans["plain_end"].astype(np.int64), prepend=0)
        sound = (steps >= 0).all() and (spans["bit"] // 8 < spans["end"]).all()
        if crc32(table) == checksum and sound and spans["plain_end"][-1] <= MAX_INTEGER:
            return spans
    raise CorruptChunkError("its seek points are damaged. Index the file again")


def inflate_ranges(
    stream: Stored,
    points: Stored,
    ranges: Sequence[Range],
    plain_size: int,
    *,
    index: bool = False,
    shared: bool = False,
) -> list[Buffer]:
    """These ranges of the inflated stream, at the cost of the spans that they touch.

    `shared` spans are inflated whole and kept for a while, as other arrays may lie in them.
    """
    spans = read_spans(points)
    edges = np.append(0, spans["plain_end"].astype(np.int64))
    if edges[-1] != plain_size:
        raise CorruptChunkError(f"it inflates to {edges[-1]} bytes, not {plain_size}")
    starts, sizes = np.array(ranges, np.int64).reshape(-1, 2).T
    firsts = (edges.searchsorted(starts, "right") - 1).tolist()
    stops = edges.searchsorted(starts + sizes, "left").tolist()
    results = [np.empty(size, np.uint8) for _, size in ranges]
    users: dict[int, list[int]] = {}
    for position, (first, stop) in enumerate(zip(firsts, stops, strict=True)):
        for span in range(first, stop):
            users.setdefault(span, []).append(position)

    def inflate_span(job: tuple[int, Buffer, Buffer]) -> None:
        span, window, data = job
        low, high = edges[span : span + 2].tolist()
        kept = shared and high - low <= _LARGEST_SHARED
        if not kept:
            high = min(high, max(sum(ranges[position]) for position in users[span]))
        # The stream's own checksum is at its far end, so each span has one, over its inputs.
        if crc32(data, crc32(window)) != spans[span]["crc"] or high - low > MAX_DECODED_BYTES:
            raise CorruptChunkError("its bytes do not match its seek points. Index the file again")
        inputs = bytes(window), _resumed(spans[span], data), high - low
        plain = np.frombuffer((shared_span if kept else _inflate_span)(*inputs), np.uint8)
        for position in users[span]:
            start, size = ranges[position]
            begin, end = max(start, low), min(start + size, high)
            results[position][begin - start : end - start] = plain[begin - low : end - low]

    wanted = sorted(users)
    for at in range(0, len(wanted), 32):
        batch = wanted[at : at + 32]
        rows = spans[batch].tolist()
        windows = points.read_merged([(window, size) for *_, window, size, _ in rows], index=True)
        pieces = stream.read_merged(
            [(bit // 8, end - bit // 8) for bit, end, *_ in rows], index=index
        )
        run_all(inflate_span, list(zip(batch, windows, pieces, strict=True)), CORES)
    return [result.data for result in results]


def _resumed(span: np.void, data: Buffer) -> bytes:
    return b"".join([lead_in(data[0], int(span["bit"]) % 8), memoryview(data)[1:]])


def _inflate_span(window: bytes, resumed: bytes, size: int) -> bytes:
    if not size:
        return b""
    history = inflate(window, "deflate", WINDOW) if len(window) else b""
    try:
        plain: bytes = isal_zlib.decompressobj(-zlib.MAX_WBITS, zdict=history).decompress(
            resumed, size
        )
    except isal_zlib.error as error:  # type: ignore[misc]  # its stub calls it an instance
        raise CorruptChunkError(f"its compressed stream is damaged ({error})") from error
    if len(plain) != size:
        raise CorruptChunkError("a span is shorter than its seek points say")
    return plain


shared_span = lru_cache(2)(_inflate_span)
"""Keyed by content, so never stale."""
