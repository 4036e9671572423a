"""A manifest in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from zchunkstore.core.documents import Json
from zchunkstore.core.keys import Shape
from zchunkstore.core.source import Source
from zchunkstore.core.table import Chunks


@dataclass(frozen=True)
class Part:
    """A box of an array that is stored differently from the rest.

    Parts are laid over the array's own chunks in order. Members that are None follow the array.
    """

    origin: Shape
    shape: Shape
    chunk_shape: Shape
    chunks: Chunks
    """On the part's own grid, which covers `start` + `shape` elements."""
    start: Shape | None = None
    """The element of the part's grid that lands on `origin`: a window. Zeros if None."""
    data_type: Any = None
    codecs: Sequence[Json] | None = None
    fill_value: Any = None
    """In Zarr v3's JSON form, before conversion. If None, absent chunks let what is below show."""
    conversion: Json | None = None
    """`missing` values become the array's fill value; the rest are cast to `data_type`,
    multiplied by `scale` and then shifted by `offset`. Each member is optional."""


@dataclass(frozen=True)
class Manifest:
    chunks: Chunks
    parts: Sequence[Part] = ()
    revision: str | None = None
    dialect: str = "versioned"

    def tables(self) -> list[Chunks]:
        return [self.chunks, *(part.chunks for part in self.parts)]

    def sources(self) -> list[Source]:
        """Every file that chunks point into, once."""
        tables = (chunks.load() for chunks in self.tables())
        used = (table.sources[index] for table in tables for index in table.used_sources())
        return [source for source in dict.fromkeys(used) if source.data is None]

    def map_sources(self, change: Callable[[Source], Source]) -> "Manifest":
        """This manifest with `change` applied to each file that it points into."""

        def change_file(source: Source) -> Source:
            return change(source) if source.data is None else source

        parts = [
            replace(part, chunks=part.chunks.load().map_sources(change_file)) for part in self.parts
        ]
        return Manifest(self.chunks.load().map_sources(change_file), parts)
