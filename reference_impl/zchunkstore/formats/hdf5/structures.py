"""Reading HDF5's own structures, for what h5py does not tell or tells slowly."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from numcodecs.jenkins import jenkins_lookup3

from zchunkstore.core.keys import Shape
from zchunkstore.core.limits import MAX_DIMENSIONS
from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.formats.source_file import SourceFile

Message = tuple[int, int, int, bytes]
"""Type, flags, creation order and body."""

UNDEFINED = 2**64 - 1
BTREE_V1, SINGLE, IMPLICIT, FIXED_ARRAY, EXTENSIBLE_ARRAY, BTREE_V2 = range(6)

_WINDOW = 2**14
_LARGEST_HEADER = 2**22
_CONTINUATION = 0x10
_OLD_MESSAGE, _MESSAGE, _ORDERED_MESSAGE = map(struct.Struct, ("<HHB3x", "<BHB", "<BHBH"))
_INDEX_SETTINGS = {SINGLE: 0, IMPLICIT: 0, FIXED_ARRAY: 1, EXTENSIBLE_ARRAY: 5, BTREE_V2: 6}


class UnexpectedError(Exception):
    """A structure is not as it is known here, so HDF5 must be asked instead."""


SURPRISES = (UnexpectedError, ValueError, LookupError, ArithmeticError, struct.error)
"""What reading such a structure can raise."""


class Blocks:
    """The structures of a file whose addresses and lengths have 8 bytes."""

    def __init__(self, source: SourceFile, base: int) -> None:
        self.source, self.base = source, base
        self._start, self._window = 0, b""

    def one(self, address: int, size: int) -> bytes:
        """One block. Those that are read in turn tend to be neighbours."""
        at = self.base + address
        if at >= self.source.size:
            raise UnexpectedError
        if not self._start <= at <= at + size <= self._start + len(self._window):
            self._start = at - at % _WINDOW
            end = min(max(at + size, self._start + 2 * _WINDOW), self.source.size)
            self._window = self.source.read(self._start, end - self._start)
        return self._window[at - self._start : at - self._start + size]

    def read(self, ranges: Sequence[Range]) -> list[Buffer]:
        """Blocks by address and size. One may be cut short by the end of the file."""
        if len(ranges) == 1:
            return [self.one(*ranges[0])]
        end = self.source.size - self.base
        if len({at for at, _ in ranges}) < len(ranges) or any(at >= end for at, _ in ranges):
            raise UnexpectedError
        return self.source.read_many([(self.base + at, min(size, end - at)) for at, size in ranges])

    def checked(self, signature: bytes, ranges: Sequence[Range]) -> list[bytes]:
        """Blocks that start with `signature` and are followed by their checksum."""
        blocks = [bytes(block) for block in self.read([(at, size + 4) for at, size in ranges])]
        for block in blocks:
            checksum = int.from_bytes(block[-4:], "little")
            if not block.startswith(signature) or jenkins_lookup3(block[:-4]) != checksum:
                raise UnexpectedError
        return [block[:-4] for block in blocks]


@dataclass(frozen=True)
class Layout:
    address: int
    size: int
    """The bytes of an element if there are chunks, and otherwise of all the data."""
    steps: Shape = ()
    index: int = BTREE_V1
    edges_unfiltered: bool = False
    only_chunk: tuple[int, ...] = ()
    """The size and filter mask of a single chunk that is filtered."""


def parse_layout(message: bytes) -> Layout:
    """That of a contiguous or chunked dataset."""
    if message[0] not in (3, 4, 5) or message[1] not in (1, 2):
        raise UnexpectedError
    if message[1] == 1:
        return Layout(*struct.unpack_from("<QQ", message, 2))
    if message[0] == 3:
        address, *steps, size = struct.unpack_from(f"<Q{message[2]}I", message, 3)
        layout = Layout(address, size, tuple(steps))
    else:
        flags, rank, width = message[2:5]
        end = 5 + rank * width
        *steps, size = (
            int.from_bytes(message[n : n + width], "little") for n in range(5, end, width)
        )
        only = struct.unpack_from("<QI", message, end + 1) if flags & 2 else ()
        at = end + 1 + _INDEX_SETTINGS[message[end]] + 12 * bool(only)
        (address,) = struct.unpack_from("<Q", message, at)
        layout = Layout(address, size, tuple(steps), message[end], bool(flags & 1), only)
    if min(layout.steps) < 1:
        raise UnexpectedError
    return layout


def parse_space(message: bytes) -> tuple[Shape | None, Shape]:
    """The shape, which is None for a null dataspace, and the shape that it may grow to."""
    version, rank, flags, kind = message[:4]
    lengths = struct.unpack_from(f"<{rank * (1 + (flags & 1))}Q", message, {1: 8, 2: 4}[version])
    shape, largest = lengths[:rank], lengths[len(lengths) - rank :]
    if rank > MAX_DIMENSIONS or any(map(int.__gt__, shape, largest)):
        raise UnexpectedError
    return None if version == kind == 2 else shape, largest


def messages(blocks: Blocks, header: int) -> Iterator[Message]:
    start = blocks.one(header, 40)
    if start[:5] == b"OHDR\x02":
        settings = start[5]
        at = 6 + (16 if settings & 0x20 else 0) + (4 if settings & 0x10 else 0)
        first = at + 2 ** (settings & 3)
        waiting = {header: first + int.from_bytes(start[at:first], "little") + 4}
        prefix, frame = _ORDERED_MESSAGE if settings & 4 else _MESSAGE, 4
    elif start[0] == 1:
        waiting = {header: 16 + int.from_bytes(start[8:12], "little")}
        first, prefix, frame = 16, _OLD_MESSAGE, 0
    else:
        raise UnexpectedError
    room = min(blocks.source.size, _LARGEST_HEADER)
    while waiting:
        address, length = waiting.popitem()
        if (room := room - max(length, 16)) < 0:
            raise UnexpectedError
        data = (
            blocks.checked(b"O", [(address, length - 4)])[0]
            if frame
            else blocks.one(address, length)
        )
        at, first = first, frame
        while at + prefix.size <= len(data):
            kind, size, flags, *order = prefix.unpack_from(data, at)
            at += prefix.size + size
            if at > len(data):
                raise UnexpectedError
            if kind == _CONTINUATION:
                waiting.update([struct.unpack_from("<QQ", data, at - size)])
            elif kind:
                yield kind, flags, sum(order), data[at - size : at]
