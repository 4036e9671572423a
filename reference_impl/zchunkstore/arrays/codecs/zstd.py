"""Zstandard. Of several frames, only those needed are decoded; with a seek table, also fetched."""

import struct
import threading
from collections.abc import Iterator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import zstandard

from zchunkstore.arrays.codecs.base import BytesCodec
from zchunkstore.core.errors import CorruptChunkError
from zchunkstore.core.ranges import Buffer, Integers, Range
from zchunkstore.sources.stored import InMemory, Stored

_FOOTER = struct.Struct("<IBI")
_SEEKABLE = 0x8F92EAB1
_USUAL_TABLE = 2**10
_RLE_BLOCK = 1

_contexts = threading.local()


class Zstd(BytesCodec):
    def decode(self, data: Buffer, limit: int) -> Buffer:
        if not hasattr(_contexts, "decompressor"):
            _contexts.decompressor = zstandard.ZstdDecompressor()
        plain: bytes = _contexts.decompressor.stream_reader(
            data, read_size=len(data) or 1, read_across_frames=True
        ).read(limit + 1)
        if len(plain) > limit:
            raise CorruptChunkError("it inflates past its declared size")
        return plain

    def decode_stream(self, pieces: Iterator[Buffer]) -> Iterator[Buffer]:
        file: Any = SimpleNamespace(read=lambda _: bytes(next(pieces, b"")))
        reader = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
        return iter(partial(reader.read, 2**20), b"")

    def decode_part(self, stored: Stored, ranges: Sequence[Range], size: int) -> list[Buffer]:
        frames = _seek_table(stored)
        if frames is None:
            data = stored.whole()
            stored, frames = InMemory(data), _walk_frames(data)
        if frames is None:
            return super().decode_part(stored, ranges, size)
        sizes, plain_sizes = frames.T
        ends, plain_ends = frames.cumsum(axis=0).T
        if plain_sizes.sum() != size:
            raise CorruptChunkError(f"its frames hold {plain_sizes.sum()} bytes, not {size}")
        starts, lengths = np.array(ranges, np.int64).T
        firsts, lasts = plain_ends.searchsorted([starts, starts + lengths - 1], "right").tolist()
        wanted = sorted(
            {
                frame
                for first, last in zip(firsts, lasts, strict=True)
                for frame in range(first, last + 1)
            }
        )
        pieces = stored.read_merged(
            [(int(ends[frame] - sizes[frame]), int(sizes[frame])) for frame in wanted]
        )
        plains = [
            self.decode(piece, int(plain_sizes[frame]))
            for frame, piece in zip(wanted, pieces, strict=True)
        ]
        if [len(plain) for plain in plains] != plain_sizes[wanted].tolist():
            raise CorruptChunkError("a frame is shorter than its table says")
        shift = dict(
            zip(wanted, (plain_sizes[wanted].cumsum() - plain_ends[wanted]).tolist(), strict=True)
        )
        places = [
            (at + shift[first], length) for (at, length), first in zip(ranges, firsts, strict=True)
        ]
        return InMemory(b"".join(plains)).read(places)


def _seek_table(stored: Stored) -> Integers | None:
    """Each frame's stored and plain size, from the table of the seekable format."""

    def tail(size: int) -> Buffer:
        return stored.read([(stored.size - size, size)], index=True)[0]

    end = tail(min(_USUAL_TABLE, stored.size))
    count, descriptor, magic = _FOOTER.unpack(end[-_FOOTER.size :])
    width = 3 if descriptor & 0x80 else 2
    size = 8 + 4 * width * count + _FOOTER.size
    if magic != _SEEKABLE or size > stored.size:
        return None
    table = end[-size:] if size <= len(end) else tail(size)
    frames = (
        np.frombuffer(table, "<u4", width * count, 8).reshape(count, width)[:, :2].astype(np.int64)
    )
    # Uncompressed data at the end of an ordinary frame could hold the magic number by chance.
    framed = struct.unpack_from("<II", table) == (0x184D2A5E, size - 8)
    return frames if framed and frames[:, 0].sum() + size == stored.size else None


def _walk_frames(data: Buffer) -> Integers | None:
    """Each frame's stored and plain size, from their headers. None if one does not give it."""
    frames, at = [], 0
    while at < len(data):
        start, head = at, bytes(data[at : at + 18])
        magic, skippable = struct.unpack_from("<II", head)
        if magic >> 4 == 0x184D2A5:
            at, plain_size = at + 8 + skippable, 0
        elif (plain_size := zstandard.frame_content_size(head)) < 0:
            return None
        else:
            at, last = at + zstandard.frame_header_size(head), 0
            while not last and at < len(data):
                block = int.from_bytes(data[at : at + 3], "little")
                at, last = at + 3 + (1 if block >> 1 & 3 == _RLE_BLOCK else block >> 3), block & 1
            at += 4 * zstandard.get_frame_parameters(head).has_checksum
        frames.append((at - start, plain_size))
    return np.array(frames, np.int64)
