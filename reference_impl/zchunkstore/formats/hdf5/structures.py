"""Reading HDF5's own structures, for what h5py does not tell or tells slowly."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from numcodecs.jenkins import jenkins_lookup3

from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.formats.source_file import SourceFile

UNDEFINED = 2**64 - 1
BTREE_V1, SINGLE, IMPLICIT, FIXED_ARRAY, EXTENSIBLE_ARRAY, BTREE_V2 = range(6)

_WINDOW = 2**14
_LAYOUT, _CONTINUATION = 0x08, 0x10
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
    index: int
    address: int
    edges_unfiltered: bool = False


def read_layout(blocks: Blocks, header: int) -> Layout:
    """The layout message of a chunked dataset."""
    message = next(
        (body for kind, _, _, body in messages(blocks, header) if kind == _LAYOUT), b"\0"
    )
    if message[0] == 3:
        return Layout(BTREE_V1, int.from_bytes(message[3:11], "little"))
    if message[0] not in (4, 5):
        raise UnexpectedError
    flags, rank, width = message[2:5]
    index = message[5 + rank * width]
    at = 6 + rank * width + _INDEX_SETTINGS[index] + (12 if flags & 2 else 0)
    return Layout(index, int.from_bytes(message[at : at + 8], "little"), bool(flags & 1))


def messages(blocks: Blocks, header: int) -> Iterator[tuple[int, int, int, bytes]]:
    """Type, flags, creation order and body. HDF5 has opened this header, so it is sound."""
    start = blocks.one(header, 40)
    if start[:4] == b"OHDR":
        settings = start[5]
        at = 6 + (16 if settings & 0x20 else 0) + (4 if settings & 0x10 else 0)
        end = at + 2 ** (settings & 3)
        waiting = [(header + end, int.from_bytes(start[at:end], "little"))]
        prefix, frame = _ORDERED_MESSAGE if settings & 4 else _MESSAGE, 4
    else:
        waiting = [(header + 16, int.from_bytes(start[8:12], "little"))]
        prefix, frame = _OLD_MESSAGE, 0
    for block in waiting:
        data, at = blocks.one(*block), 0
        while at + prefix.size <= len(data):
            kind, size, flags, *order = prefix.unpack_from(data, at)
            at += prefix.size + size
            if kind == _CONTINUATION:
                address, length = struct.unpack_from("<QQ", data, at - size)
                waiting.append((address + frame, length - 2 * frame))
            elif kind:
                yield kind, flags, sum(order), data[at - size : at]
