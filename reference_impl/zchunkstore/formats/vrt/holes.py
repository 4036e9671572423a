"""Where a source's NODATA pixels let earlier sources show.

A part hides all that is below it. So the overlap is read once, and what belongs in each hole is
painted again on top: as references, like everything else.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from zchunkstore.arrays.reader import Reader
from zchunkstore.core.manifest import Manifest, Part
from zchunkstore.core.ranges import Values
from zchunkstore.formats.vrt.document import refusal
from zchunkstore.formats.vrt.layers import Box
from zchunkstore.formats.vrt.sources import Raster
from zchunkstore.formats.windows import unwritten, windows
from zchunkstore.sources.fetcher import Fetcher

_MOST_HOLES = 4096
_READ_AT_ONCE = 2**24


def showing_through(
    fetcher: Fetcher,
    name: str,
    source: Raster,
    nodata: Any,
    box: Box,
    below: Sequence[Part],
) -> Iterator[Part]:
    """The pieces of `below` that show in a box of the source."""
    corner, shape, to = box
    below = list(windows(below, to, shape, to))
    empty = unwritten(source.shape, source.dtype, None, _READ_AT_ONCE)
    reader = Reader(fetcher, name, empty.metadata, Manifest(empty.manifest.chunks, source.layers))
    step, holes = max(_READ_AT_ONCE // shape[2], 1), 0
    for band, top in np.ndindex(shape[0], -(-shape[1] // step)):
        start = np.array((band, top * step, 0))
        extent = (1, min(step, shape[1] - top * step), shape[2])
        values = reader.read(tuple(map(slice, start + corner, start + corner + extent)))[0]
        for row, column, *size in _rectangles(
            np.isnan(values) if nodata != nodata else values == nodata
        ):
            if (holes := holes + 1) > _MOST_HOLES:
                raise refusal(
                    f"over {_MOST_HOLES} holes of NODATA in {name} with sources behind them"
                )
            origin = tuple((start + to + (0, row, column)).tolist())
            yield from windows(below, origin, (1, *size), origin)


def _rectangles(mask: Values) -> Iterator[tuple[int, int, int, int]]:
    """Row, column, height and width. Equal runs in successive rows are joined."""
    since: dict[tuple[int, int], int] = {}
    changes = np.flatnonzero((mask[1:] != mask[:-1]).any(axis=1)) + 1
    for row in [0, *changes.tolist(), len(mask)]:
        edges = np.flatnonzero(np.diff(mask[row : row + 1].ravel(), prepend=False, append=False))
        runs = {
            (left, right): since.pop((left, right), row)
            for left, right in edges.reshape(-1, 2).tolist()
        }
        for (left, right), top in since.items():
            yield top, left, row - top, right - left
        since = runs
