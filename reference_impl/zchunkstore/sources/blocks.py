"""Checksums of the fixed blocks of a file: making them, and checking reads against them."""

import struct
from collections.abc import Callable, Sequence

from deflate import crc32

from zchunkstore.core.errors import InvalidManifestError, LimitExceededError, SourceChangedError
from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.core.source import Source
from zchunkstore.core.uris import display

LARGEST_BLOCK = 16 * 2**20
_FEW_BLOCKS = 16
"""This many checksums are stored in the manifest itself, which saves a file and a request."""


def block_size_for(size: int) -> int:
    """Small blocks keep a checked read small, and cost 4 bytes each."""
    for block_size in (2**12, 2**13, 2**14, 2**15, 2**16):
        if size <= block_size * _FEW_BLOCKS:
            return block_size
    return 2**14 if size <= 2**32 else 2**16


def sums(data: Buffer, block_size: int) -> bytes:
    view = memoryview(data)
    values = [crc32(view[at : at + block_size]) for at in range(0, len(view), block_size)]
    return struct.pack(f"<{len(values)}I", *values)


def block_count(source: Source) -> int:
    """How many checksums a source must have."""
    assert source.checksums is not None
    if source.size is None:
        raise InvalidManifestError(f"{display(source.uri)} has checksums but no size")
    if source.checksums.block_size > LARGEST_BLOCK:
        raise LimitExceededError(f"the checksum blocks of {display(source.uri)} exceed 16 MiB")
    return -(-source.size // source.checksums.block_size)


class Cover:
    """The runs of whole blocks that hold some ranges."""

    def __init__(self, ranges: Sequence[Range], block_size: int, size: int, largest: int) -> None:
        self.ranges, self.block_size = ranges, block_size
        self.runs: list[Range] = []
        self._run_of = [0] * len(ranges)
        for position in sorted(range(len(ranges)), key=ranges.__getitem__):
            offset, length = ranges[position]
            if not length:
                continue
            start = offset - offset % block_size
            end = min(-(-(offset + length) // block_size) * block_size, size)
            if self.runs and start < sum(last := self.runs[-1]) and last[1] < largest:
                self.runs[-1] = last[0], max(end - last[0], last[1])
            else:
                self.runs.append((start, end - start))
            self._run_of[position] = len(self.runs) - 1

    def check(
        self, uri: str, pieces: Sequence[Buffer], recorded: Callable[[int, int], bytes]
    ) -> None:
        """`recorded(first, count)` gives the checksums of a run of blocks."""
        for (start, length), piece in zip(self.runs, pieces, strict=True):
            found = sums(piece, self.block_size)
            if found != recorded(start // self.block_size, len(found) // 4):
                raise SourceChangedError(
                    f"{display(uri)} changed since it was indexed: the {length} bytes at {start} "
                    "fail their checksum. Restore it, or index it again"
                )

    def cut(self, pieces: Sequence[Buffer]) -> list[Buffer]:
        """The ranges, out of the very bytes that were checked."""
        return [
            memoryview(pieces[run])[(at := offset - self.runs[run][0]) : at + length]
            if length
            else b""
            for (offset, length), run in zip(self.ranges, self._run_of, strict=True)
        ]
