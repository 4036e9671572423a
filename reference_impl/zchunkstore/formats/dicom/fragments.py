"""Finding the frames of encapsulated pixel data, which is a sequence of items."""

import struct
from itertools import pairwise

import numpy as np

from zchunkstore.core.errors import MalformedSourceError
from zchunkstore.core.ranges import Range
from zchunkstore.formats.source_file import SourceFile

_ITEM, _END = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
_FRAME_STARTS = (b"\xff\xd8\xff", b"\xff\x4f\xff")


def frame_ranges(file: SourceFile, offset: int, frames: int) -> list[Range]:
    """The items of each frame, with their headers."""
    (size,) = struct.unpack("<4xI", file.read(offset, 8))
    first = offset + 8 + size
    starts = (np.frombuffer(file.read(offset + 8, size), "<u4").astype(np.int64) + first).tolist()
    if len(starts) == frames and starts[0] == first and all(a < b for a, b in pairwise(starts)):
        _, end = _items(file, starts[-1])
    else:
        starts, end = _items(file, first)
        if frames == 1:
            starts = starts[:1]
        elif len(starts) != frames:
            starts = [at for at in starts if file.read(at + 8, 3) in _FRAME_STARTS]
    if len(starts) != frames:
        raise MalformedSourceError(
            f"it is truncated or damaged: it holds {len(starts)} frames, not {frames}"
        )
    return [(start, stop - start) for start, stop in pairwise([*starts, end])]


def _items(file: SourceFile, at: int) -> tuple[list[int], int]:
    """Where each item from `at` on starts, and where the last one ends."""
    starts: list[int] = []
    while True:
        tag, size = struct.unpack("<4sI", file.read(at, 8))
        if tag == _END:
            return starts, at
        if tag != _ITEM:
            raise MalformedSourceError(f"it is damaged: no item of pixel data is at byte {at}")
        starts.append(at)
        at += 8 + size
