"""What a read would fetch, found by running it on a supplier that only takes notes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.core.source import Source
from zchunkstore.core.uris import display
from zchunkstore.sources.supplier import Relay, Supplier, held_size

_SHOWN = 10


@dataclass(frozen=True, order=True)
class Request:
    uri: str = field(repr=False)
    offset: int
    size: int
    index: bool
    """Whether this only locates the data, as a Blosc header or a shard's index does."""


@dataclass(frozen=True)
class Explanation:
    requests: Sequence[Request]

    @property
    def nbytes(self) -> int:
        return sum(request.size for request in self.requests)

    def __repr__(self) -> str:
        lines = [f"{len(self.requests):,} requests, {self.nbytes:,} bytes"]
        for request in self.requests[:_SHOWN]:
            kind = " (index)" if request.index else ""
            lines.append(
                f"  {display(request.uri)}: {request.size:,} bytes at {request.offset:,}{kind}"
            )
        return "\n".join(lines + ["  ..."] * (len(self.requests) > _SHOWN))


class Recorded(BaseException):
    """Ends a task where it would fetch data. A codec's `except Exception` must not stop it."""


def call_recording(step: Callable[[], object]) -> None:
    """Run a step of a read. In a dry run it ends early, and the other steps go on."""
    try:
        step()
    except Recorded:
        return


class Recorder(Relay):
    """Reads indexes for real, since they decide the other requests."""

    def __init__(self, real: Supplier) -> None:
        super().__init__(real)
        self._held: set[Source] = set()
        self.requests: list[Request] = []

    def read(self, source: Source, ranges: Sequence[Range], *, index: bool = False) -> list[Buffer]:
        if held_size(source) and not index:
            if source in self._held:
                raise Recorded
            self._held.add(source)
        return super().read(source, ranges, index=index)

    def read_file(self, source: Source, ranges: Sequence[Range], *, index: bool) -> list[Buffer]:
        self.requests.extend([Request(source.uri, offset, size, index) for offset, size in ranges])
        if not index:
            raise Recorded
        return self.real.read_file(source, ranges, index=True)

    def read_each(self, wanted: Sequence[tuple[Source, Sequence[Range]]]) -> list[Buffer]:
        for source, ranges in wanted:
            call_recording(partial(self.read, source, ranges))
        raise Recorded

    def get(self, uri: str, limit: int) -> bytes | None:
        found = self.identify(uri)
        self.requests.append(Request(uri, 0, found.size or 0 if found else 0, False))
        return None
