"""Sources that are a compressed stretch of a file, such as a whole gzipped file."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from zchunkstore.core.errors import CorruptChunkError, LimitExceededError, located
from zchunkstore.core.limits import MAX_DECODED_BYTES
from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.core.source import Source
from zchunkstore.core.uris import display
from zchunkstore.sources.deflate import inflate
from zchunkstore.sources.seekpoints import inflate_ranges
from zchunkstore.sources.stored import InMemory, Referenced
from zchunkstore.sources.supplier import Supplier

_SHARED_SIZE, _SMALL_READ = 2**20, 2**16
inflate_shared = lru_cache(64)(inflate)
"""bzip2 is slow, and several arrays may share its records. Keyed by content, so never stale."""


def read_stream(
    fetcher: Supplier, source: Source, ranges: Sequence[Range], *, index: bool
) -> list[Buffer]:
    stream = source.stream
    assert stream is not None
    stored = Referenced(fetcher, replace(source, stream=None), stream.offset, stream.size)
    with located(display(source.uri)):
        if any(offset + size > stream.plain_size for offset, size in ranges):
            raise CorruptChunkError(f"a chunk lies outside the stream's {stream.plain_size} bytes")
        if stream.format != "bz2" and (points := stored.seek_points()):
            small = sum(size for _, size in ranges) <= _SMALL_READ
            return inflate_ranges(
                stored, points, ranges, stream.plain_size, index=index, shared=small
            )
        if stream.plain_size > MAX_DECODED_BYTES:
            raise LimitExceededError("a stream of more than 2 GiB needs seek points")
        (data,) = stored.read([(0, stream.size)], index=index)
        shared = stream.format == "bz2" and stream.plain_size <= _SHARED_SIZE
        plain = (inflate_shared if shared else inflate)(
            bytes(data), stream.format, stream.plain_size
        )
        if len(plain) != stream.plain_size:
            raise CorruptChunkError(f"it inflates to {len(plain)} bytes, not {stream.plain_size}")
        return InMemory(plain).read(ranges)
