"""Compressors that hold one stream. Deflate can be read in part, given seek points."""

import lzma
from collections.abc import Iterator, Sequence
from functools import partial

from zchunkstore.arrays.codecs.base import BytesCodec
from zchunkstore.core.errors import CorruptChunkError
from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.sources.deflate import decompress_members, inflate, inflate_stream
from zchunkstore.sources.stored import Stored


class Zlib(BytesCodec):
    format = "zlib"
    needs_seek_points = True

    def seeks(self, stored: Stored) -> bool:
        return stored.seek_points() is not None

    def decode(self, data: Buffer, limit: int) -> Buffer:
        return inflate(data, self.format, limit)

    def decode_stream(self, pieces: Iterator[Buffer]) -> Iterator[Buffer]:
        return inflate_stream(pieces, self.format)

    def decode_part(self, stored: Stored, ranges: Sequence[Range], size: int) -> list[Buffer]:
        points = stored.seek_points()
        if points is None:
            # Stopping early would skip the stream's checksum.
            return super().decode_part(stored, ranges, size)
        from zchunkstore.sources.seekpoints import inflate_ranges

        return inflate_ranges(stored, points, ranges, size)


class Gzip(Zlib):
    format = "gzip"


class Bz2(BytesCodec):
    def decode(self, data: Buffer, limit: int) -> Buffer:
        return inflate(data, "bz2", limit)


class Lzma(BytesCodec):
    def decode(self, data: Buffer, limit: int) -> Buffer:
        format = self.configuration.get("format", lzma.FORMAT_XZ)
        filters = self.configuration.get("filters") if format == lzma.FORMAT_RAW else None
        return decompress_members(
            partial(lzma.LZMADecompressor, format, filters=filters), data, limit, b"\xfd7zXZ"
        )


class Lz4(BytesCodec):
    def decode(self, data: Buffer, limit: int) -> Buffer:
        from numcodecs import lz4

        if int.from_bytes(data[:4], "little") > limit:
            raise CorruptChunkError("it inflates past its declared size")
        return bytes(lz4.decompress(data))
