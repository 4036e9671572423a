"""A chunk's bytes, to be read in pieces. No read leaves the chunk."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from zchunkstore.core.errors import CorruptChunkError, SourceMissingError
from zchunkstore.core.ranges import Buffer, Integers, Range, Values, coalesce
from zchunkstore.core.source import Attachment, Source
from zchunkstore.core.uris import display
from zchunkstore.sources.backend import DISK, Medium, RangeIgnoredError
from zchunkstore.sources.supplier import Supplier


class Stored(ABC):
    """`size` bytes that cost something to get."""

    size: int
    medium: Medium = DISK
    gathered_at_once = 16 * 2**20

    def read(self, ranges: Sequence[Range], *, index: bool = False) -> list[Buffer]:
        """These (offset, size) ranges. `index` marks a read that only locates the data."""
        for offset, size in ranges:
            if offset < 0 or size < 0 or offset + size > self.size:
                raise CorruptChunkError(f"it points outside its own {self.size} bytes")
        return self._read(ranges, index)

    @abstractmethod
    def _read(self, ranges: Sequence[Range], index: bool) -> list[Buffer]: ...

    def whole(self) -> Buffer:
        return self.read([(0, self.size)])[0]

    def read_into(self, offset: int, out: memoryview) -> bool:
        """As `Supplier.read_into`."""
        return False

    def seek_points(self) -> "Stored | None":
        """The seek points of the deflate stream that these bytes are, if it has them."""
        return None

    def read_merged(self, ranges: Sequence[Range], *, index: bool = False) -> list[Buffer]:
        """Like `read`, with neighbouring ranges sharing a request."""
        if len(ranges) < 2:
            return self.read(ranges, index=index)
        starts, sizes = np.array(ranges, np.int64).T
        order = starts.argsort(kind="stable")
        first, lows, highs = coalesce(
            starts[order], (starts + sizes)[order], self.medium.gap, self.medium.largest_request
        )
        answers = [memoryview(answer) for answer in self.read(_ranges(lows, highs), index=index)]
        request = np.empty_like(order)
        request[order] = first.searchsorted(np.arange(len(order)), "right") - 1
        places = zip(
            request.tolist(), (starts - lows[request]).tolist(), sizes.tolist(), strict=True
        )
        return [answers[which][at : at + size] for which, at, size in places]

    def gather(self, starts: Integers, length: int) -> Values:
        """The bytes of runs of one length, at increasing offsets, one after the other."""
        if len(starts) == 1:
            return np.frombuffer(self.read([(int(starts[0]), length)])[0], np.uint8)
        first, lows, highs = coalesce(
            starts, starts + length, self.medium.gap, self.medium.largest_request
        )
        if len(first) == len(starts):
            return np.frombuffer(b"".join(self.read(_ranges(lows, highs))), np.uint8)
        if length >= max(self.medium.gap, DISK.gap):
            runs_read = self.read_merged(_ranges(starts, starts + length))
            return np.frombuffer(b"".join(runs_read), np.uint8)
        first = np.append(first, len(starts))
        ends = np.cumsum(highs - lows)
        in_joined = starts + np.repeat(ends - highs, np.diff(first))
        runs = np.empty(len(starts), (np.void, length))
        # Gaps are read too, so a thin column of a large chunk is taken in several rounds.
        cuts = [
            0,
            *(np.flatnonzero(np.diff(ends // self.gathered_at_once)) + 1).tolist(),
            len(lows),
        ]
        for low, high in pairwise(cuts):
            joined = b"".join(self.read(_ranges(lows[low:high], highs[low:high])))
            every_run: Values = np.ndarray(
                len(joined) - length + 1, runs.dtype, joined, strides=(1,)
            )
            wanted = slice(first[low], first[high])
            runs[wanted] = every_run[in_joined[wanted] - (ends[low - 1] if low else 0)]
        return runs.view(np.uint8)


def _ranges(starts: Integers, ends: Integers) -> list[Range]:
    return list(zip(starts.tolist(), (ends - starts).tolist(), strict=True))


class InMemory(Stored):
    def __init__(self, data: Buffer) -> None:
        self.data = memoryview(data).cast("B") if len(data) else memoryview(b"")
        self.size = len(self.data)

    def _read(self, ranges: Sequence[Range], index: bool) -> list[Buffer]:
        return [self.data[offset : offset + size] for offset, size in ranges]

    def whole(self) -> Buffer:
        return self.data


class Window(Stored):
    """A stretch of other stored bytes."""

    def __init__(self, outer: Stored, offset: int, size: int) -> None:
        self.outer, self.offset, self.size, self.medium = outer, offset, size, outer.medium

    def _read(self, ranges: Sequence[Range], index: bool) -> list[Buffer]:
        return self.outer.read([(self.offset + at, size) for at, size in ranges], index=index)


class Referenced(Stored):
    """A stretch of a source."""

    def __init__(self, fetcher: Supplier, source: Source, offset: int, size: int) -> None:
        self.fetcher, self.source, self.offset, self.size = fetcher, source, offset, size
        self.medium = fetcher.medium(source)

    def _read(self, ranges: Sequence[Range], index: bool) -> list[Buffer]:
        return self.fetcher.read(
            self.source, [(self.offset + at, size) for at, size in ranges], index=index
        )

    def read_into(self, offset: int, out: memoryview) -> bool:
        inside = 0 <= offset <= self.size - len(out)
        return inside and self.fetcher.read_into(self.source, self.offset + offset, out)

    def seek_points(self) -> Stored | None:
        points = None if self.source.stream else self.source.seek_points.get(self.offset)
        return None if points is None else open_attachment(self.fetcher, points)


class ChunkFile(Referenced):
    """A chunk that is a whole file. It needs no server that honours ranges, as in plain Zarr."""

    _held: InMemory | None = None

    def _read(self, ranges: Sequence[Range], index: bool) -> list[Buffer]:
        if self._held is None:
            try:
                return super()._read(ranges, index)
            except RangeIgnoredError:
                self._held = InMemory(super()._read([(0, self.size)], False)[0])
        return self._held.read(ranges)


class Strided(Stored):
    """`count` pieces of `piece` bytes, `stride` apart, as if they were joined."""

    def __init__(self, span: Stored, piece: int, stride: int, count: int) -> None:
        self.span, self.piece, self.stride = span, piece, stride
        # Runs are further apart than they look. `span` still merges those that are really close.
        gap = span.medium.gap * piece // stride if stride <= span.medium.gap else 0
        self.size, self.medium = piece * count, replace(span.medium, gap=gap)

    def _read(self, ranges: Sequence[Range], index: bool) -> list[Buffer]:
        return [self._read_one(offset, size) if size else b"" for offset, size in ranges]

    def _read_one(self, offset: int, size: int) -> Buffer:
        first, skipped = divmod(offset, self.piece)
        if skipped + size <= self.piece:
            return self.span.read([(first * self.stride + skipped, size)])[0]
        starts = np.arange(first, -(-(offset + size) // self.piece)) * self.stride
        return self.span.gather(starts, self.piece)[skipped : skipped + size].data


def open_reference(
    fetcher: Supplier, source: Source, offset: int, size: int, stride: int = 0, count: int = 1
) -> Stored | None:
    """The bytes of one row of a chunk table. None if it is a whole file, and that is absent."""
    if size < 0:
        found = fetcher.identify(source.uri)
        return None if found is None else ChunkFile(fetcher, found, 0, found.size or 0)
    if count == 1 or stride == size:
        return Referenced(fetcher, source, offset, size * count)
    return Strided(
        Referenced(fetcher, source, offset, stride * (count - 1) + size), size, stride, count
    )


def open_attachment(fetcher: Supplier, attachment: Attachment) -> Stored:
    """An attachment never changes and holds its own checks, so its stamp and size play no part."""
    if isinstance(attachment, bytes):
        return InMemory(attachment)
    return Referenced(fetcher, Source(attachment), 0, 2**53)


def read_attachment(fetcher: Supplier, attachment: Attachment) -> bytes:
    data = attachment if isinstance(attachment, bytes) else fetcher.get(attachment, 2**31)
    if data is None:
        raise SourceMissingError(
            f"{display(str(attachment))} is missing. Copy the whole dataset, or index again"
        )
    return data
