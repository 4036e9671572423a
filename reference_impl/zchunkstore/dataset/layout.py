"""Finding out whether the chunks of an array that does not say are flat or nested."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from zchunkstore.core.errors import LayoutAmbiguousError, ZChunkStoreWarning
from zchunkstore.core.keys import FLAT, NESTED, KeyLayout, Shape
from zchunkstore.core.ranges import Integers
from zchunkstore.core.table import ChunkTable
from zchunkstore.core.uris import child, display
from zchunkstore.dataset.keyed import KeyedChunks, every_chunk, stored_keys
from zchunkstore.sources.backend import NETWORK
from zchunkstore.sources.fetcher import Fetcher
from zchunkstore.sources.threads import run_all

_SAMPLES = (1, 32, 256)


def say_detected(folder: str, layout: KeyLayout) -> None:
    warnings.warn(
        f"{display(folder)} does not declare its chunk layout, which was found to be "
        f"{'nested' if layout == NESTED else 'flat'}. To declare it, run `zchunkstore relayout`",
        ZChunkStoreWarning,
        stacklevel=2,
    )


def _only(found: set[KeyLayout], folder: str) -> KeyLayout | None:
    if len(found) > 1:
        raise LayoutAmbiguousError(
            f"{display(folder)} has both flat and nested chunks, and does not declare which "
            "count. Set dimension_separator in its .zarray, or remove one kind",
            "LAY-007",
        )
    return next(iter(found), None)


def listed_layout(fetcher: Fetcher, folder: str, grid: Shape) -> KeyLayout | None:
    """The layout of the chunk files in a folder that can be listed. None if it has none."""
    found = {at for at in (FLAT, NESTED) if any(stored_keys(fetcher, folder, at, grid))}
    return _only(found, folder)


@dataclass(eq=False)
class ProbedChunks:
    """An undeclared layout on storage that cannot list: each chunk is tried under both keys."""

    fetcher: Fetcher
    folder: str
    grid: Shape
    found: KeyLayout | None = None
    _tried: set[int] = field(default_factory=set)

    def _probe(self, numbers: Integers) -> None:
        """Once the layout is known, reading a chunk tries one key, so this tries the other."""
        fresh = [number for number in numbers.tolist() if number not in self._tried]
        places = np.transpose(np.unravel_index(np.array(fresh, np.int64), self.grid)).tolist()
        layouts = [layout for layout in (FLAT, NESTED) if layout != self.found]
        keys = [(layout, layout.key(at)) for at in places for layout in layouts]
        hits = run_all(self._exists, [key for _, key in keys], NETWORK.in_flight)
        seen = {layout for (layout, _), hit in zip(keys, hits, strict=True) if hit}
        found = _only(seen | ({self.found} if self.found else set()), self.folder)
        if found and not self.found:
            self.found = found
            say_detected(self.folder, found)
        self._tried.update(fresh)

    def _exists(self, key: str) -> bool:
        # Some servers answer for a folder too, but a chunk's key never names one.
        return self.fetcher.identify(child(self.folder, key)) is not None

    def _samples(self) -> Iterator[Integers]:
        if count := math.prod(self.grid):
            for size in _SAMPLES:
                yield np.unique(np.linspace(0, count - 1, size).astype(np.int64))

    def guess(self) -> KeyLayout:
        """The layout, as far as a sample shows it. Reads do not depend on this being right."""
        for numbers in self._samples():
            if not self.found:
                self._probe(numbers)
        return self.found or FLAT

    def select(self, numbers: Integers) -> ChunkTable:
        self._probe(numbers[:1])
        self._probe(numbers)
        if not self.found:
            return ChunkTable.build(self.grid)
        return KeyedChunks(self.fetcher, self.folder, self.found, self.grid).select(numbers)

    def load(self) -> ChunkTable:
        return self.select(every_chunk(self.folder, self.grid))
