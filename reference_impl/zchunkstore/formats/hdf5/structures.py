"""Reading HDF5's own structures, for what h5py does not tell or tells slowly."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from numcodecs.jenkins import jenkins_lookup3

from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.formats.source_file import SourceFile

UNDEFINED = 2**64 - 1
BTREE_V1, SINGLE, IMPLICIT, FIXED_ARRAY, EXTENSIBLE_ARRAY, BTREE_V2 = range(6)

_LAYOUT, _CONTINUATION = 0x08, 0x10
_INDEX_SETTINGS = {SINGLE: 0, IMPLICIT: 0, FIXED_ARRAY: 1, EXTENSIBLE_ARRAY: 5, BTREE_V2: 6}


class UnexpectedError(Exception):
    """A structure is not as it is known here, so HDF5 must be asked instead."""


@dataclass(frozen=True)
class Blocks:
    """The structures of a file whose addresses and lengths have 8 bytes."""

    source: SourceFile
    base: int

    def read(self, ranges: Sequence[Range]) -> list[Buffer]:
        """Blocks by address and size. One may be cut short by the end of the file."""
        end = self.source.size - self.base
        if len({at for at, _ in ranges}) < len(ranges) or any(at >= end for at, _ in ranges):
            raise UnexpectedError
        placed = [(self.base + at, min(size, end - at)) for at, size in ranges]
        return [self.source.read(*placed[0])] if len(placed) == 1 else self.source.read_many(placed)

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
    message = next((body for kind, body in _messages(blocks, header) if kind == _LAYOUT), b"\0")
    if message[0] == 3:
        return Layout(BTREE_V1, int.from_bytes(message[3:11], "little"))
    if message[0] not in (4, 5):
        raise UnexpectedError
    flags, rank, width = message[2:5]
    index = message[5 + rank * width]
    at = 6 + rank * width + _INDEX_SETTINGS[index] + (12 if flags & 2 else 0)
    return Layout(index, int.from_bytes(message[at : at + 8], "little"), bool(flags & 1))


def _messages(blocks: Blocks, header: int) -> Iterator[tuple[int, bytes]]:
    """HDF5 has opened this header, so it is known to be sound."""
    start = bytes(blocks.read([(header, 40)])[0])
    if start[:4] == b"OHDR":
        flags = start[5]
        at = 6 + (16 if flags & 0x20 else 0) + (4 if flags & 0x10 else 0)
        end = at + 2 ** (flags & 3)
        waiting = [(header + end, int.from_bytes(start[at:end], "little"))]
        prefix, frame = struct.Struct("<BHxxx" if flags & 4 else "<BHx"), 4
    else:
        waiting = [(header + 16, int.from_bytes(start[8:12], "little"))]
        prefix, frame = struct.Struct("<HH4x"), 0
    for block in waiting:
        data, at = bytes(blocks.read([block])[0]), 0
        while at + prefix.size <= len(data):
            kind, size = prefix.unpack_from(data, at)
            at += prefix.size + size
            if kind == _CONTINUATION:
                address, length = struct.unpack_from("<QQ", data, at - size)
                waiting.append((address + frame, length - 2 * frame))
            else:
                yield kind, data[at - size : at]
