"""What a read asks of storage. A Fetcher answers; so do a shard, a zarr store and a dry run."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.core.source import Source
from zchunkstore.sources.backend import Medium


class Supplier(ABC):
    @abstractmethod
    def medium(self, source: Source) -> Medium: ...

    @abstractmethod
    def read_file(self, source: Source, ranges: Sequence[Range], *, index: bool) -> list[Buffer]:
        """Ranges of the file itself, whether or not the source is a stream inside it."""

    def read(self, source: Source, ranges: Sequence[Range], *, index: bool = False) -> list[Buffer]:
        """Exactly these ranges of a source that is still what was indexed, a request a range.

        `index` marks a read that only finds out where the data is.
        """
        if source.data is not None:
            return [source.data[offset : offset + size] for offset, size in ranges]
        if source.stream is not None:
            from zchunkstore.sources.streams import read_stream

            return read_stream(self, source, ranges, index=index)
        return self.read_file(source, ranges, index=index)

    def read_each(self, wanted: Sequence[tuple[Source, Sequence[Range]]]) -> list[Buffer]:
        """The ranges of several sources, in one list."""
        return [piece for source, ranges in wanted for piece in self.read(source, ranges)]

    def identify(self, uri: str) -> Source | None:
        """A file's size and stamp now, or None if it is absent. For chunks that are whole files."""
        raise NotImplementedError

    def get(self, uri: str, limit: int) -> bytes | None:
        """A file of at most `limit` bytes, or None if it is absent. For the same."""
        raise NotImplementedError
