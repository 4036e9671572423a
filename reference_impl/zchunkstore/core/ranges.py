"""Byte ranges: cutting them to a chunk, and merging neighbours into requests."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from zchunkstore.core.errors import InvalidRangeError

Range = tuple[int, int]
"""An offset and a size."""
Buffer = bytes | bytearray | memoryview
Integers = NDArray[np.int64]
Values = NDArray[Any]


def clamp(size: int, start: int = 0, end: int | None = None, suffix: int | None = None) -> Range:
    """The part of a `size`-byte chunk that a request covers. It never reaches outside."""
    if min(start, end or 0, suffix or 0) < 0 or (end is not None and end < start):
        raise InvalidRangeError("a byte range may not be negative, or end before it starts")
    if suffix is not None:
        start = max(size - suffix, 0)
    start = min(start, size)
    return start, (size if end is None else min(end, size)) - start


def coalesce(
    starts: Integers, ends: Integers, gap: int, largest: int, apart: Values | None = None
) -> tuple[Integers, Integers, Integers]:
    """Merge ranges, sorted by start, that lie within `gap` of each other.

    Returns each request's first range, start and end. A request grows to about `largest`.
    A range that is marked `apart` opens one, and the order may start afresh there.
    """
    opens = np.zeros(len(starts), bool) if apart is None else apart.copy()
    opens[:1] = True
    opens[1:] |= starts[1:] > ends[:-1] + gap
    if not opens.all():
        leader = np.maximum.accumulate(np.arange(len(starts)) * opens)
        piece = (starts - starts[leader]) // largest
        opens[1:] |= piece[1:] != piece[:-1]
    first = opens.nonzero()[0]
    return first, starts[first], np.maximum.reduceat(ends, first)
