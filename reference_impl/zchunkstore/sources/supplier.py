"""What a read asks of storage. A Fetcher answers; so do a shard, a zarr store and a dry run."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence

from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.core.source import Source
from zchunkstore.sources.backend import Medium

_HELD_ABOVE = 4 * 2**20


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

    def read_into(self, source: Source, offset: int, out: memoryview) -> bool:
        """Whether `out` could be filled with no copy between. If not, `read` has the answer."""
        return False

    def identify(self, uri: str) -> Source | None:
        """A file's size and stamp now, or None if it is absent. For chunks that are whole files."""
        raise NotImplementedError

    def get(self, uri: str, limit: int) -> bytes | None:
        """A file of at most `limit` bytes, or None if it is absent. For the same."""
        raise NotImplementedError


class Relay(Supplier):
    """Passes every request on."""

    def __init__(self, real: Supplier) -> None:
        self.real = real

    def medium(self, source: Source) -> Medium:
        return self.real.medium(source)

    def read_file(self, source: Source, ranges: Sequence[Range], *, index: bool) -> list[Buffer]:
        return self.real.read_file(source, ranges, index=index)

    def identify(self, uri: str) -> Source | None:
        return self.real.identify(uri)

    def get(self, uri: str, limit: int) -> bytes | None:
        return self.real.get(uri, limit)


class OneRead(Relay):
    """Serves one read. A large stream without seek points is inflated once for all its requests."""

    def __init__(self, real: Supplier) -> None:
        super().__init__(real)
        self._lock = threading.Lock()
        self._held: dict[Source, memoryview] = {}

    def read(self, source: Source, ranges: Sequence[Range], *, index: bool = False) -> list[Buffer]:
        size = held_size(source)
        if not size or any(offset + length > size for offset, length in ranges):
            return self.real.read(source, ranges, index=index)
        with self._lock:
            if source not in self._held:
                self._held.clear()
                self._held[source] = memoryview(self.real.read(source, [(0, size)])[0])
            return [self._held[source][offset : offset + length] for offset, length in ranges]

    def read_into(self, source: Source, offset: int, out: memoryview) -> bool:
        return self.real.read_into(source, offset, out)


def held_size(source: Source) -> int:
    """The size of a stream that `OneRead` holds, and 0 for any other source."""
    size = source.stream.plain_size if source.stream and not source.seek_points else 0
    return size if size > _HELD_ABOVE else 0
