"""Recording what a source is, so that a later change shows."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from zchunkstore.core.errors import (
    SourceChangedError,
    SourceMissingError,
    SourceUnavailableError,
    ZChunkStoreError,
)
from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.core.source import Checksums, Source
from zchunkstore.core.uris import display, public, split
from zchunkstore.sources import stamps
from zchunkstore.sources.blocks import block_size_for, sums
from zchunkstore.sources.fetcher import Fetcher
from zchunkstore.sources.policy import WEB
from zchunkstore.sources.progress import Progress, silent
from zchunkstore.sources.threads import run_all, submit

Holder = TypeVar("Holder")

DEFAULT_CHECKSUM_LIMIT = 256 * 2**20
STEP = 2**20
"""How much of a file is read at a time. A multiple of every block size that is written."""

_WORTH_A_THREAD = 2**16
_CLOCK_TICK = 0.011
_COARSEST_TICK = 2.0


def settle(source: Source) -> None:
    """Wait until a write would change the file's times, which move only in ticks."""
    if "ctime" in source.stamp:
        changed = int(source.stamp["ctime"])
        tick = _CLOCK_TICK if changed % 10**9 else _COARSEST_TICK
        if 0 < (wait := changed / 1e9 + tick - time.time()) <= 2 * tick:
            time.sleep(wait)


class Counter:
    """Adds up work from several threads for one progress callback."""

    def __init__(self, progress: Progress, total: int = 0) -> None:
        self.progress, self.done, self.total = progress, 0, total
        self._lock = threading.Lock()

    def add(self, amount: int) -> None:
        with self._lock:
            self.done += amount
            self.progress(self.done, self.total)


class Sealer:
    """Turns sources, identified before they were scanned, into what a manifest records.

    `checksums=None` sums local files up to the limit. A file that has changed since is an error.
    """

    def __init__(
        self, fetcher: Fetcher, checksums: bool | None, progress: Progress = silent
    ) -> None:
        self.fetcher, self.checksums, self._counter = fetcher, checksums, Counter(progress)
        self._sums: dict[tuple[str, int], bytes] = {}
        self._stopped = False
        self._ahead: Future[None] | None = None

    def __enter__(self) -> "Sealer":
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def _stop(self) -> None:
        self._stopped = True
        if self._ahead and not self._ahead.cancel():
            self._ahead.exception()  # Whatever failed there fails again when it is needed.

    @contextmanager
    def watching(self, source: Source) -> Iterator[None]:
        """Sum a file while it is scanned. If it changes, say so, whatever else went wrong."""
        if source.size is None:
            yield
            return
        settle(source)
        if source.size > STEP and self._wants_checksums(source):
            self._ahead = submit(self._sum_ahead, source)
        try:
            yield
        except ZChunkStoreError as error:
            if not isinstance(error, SourceUnavailableError):
                self._require_unchanged(source)
            raise
        if not self.fetcher.medium(source).remote:
            self._require_unchanged(source)

    def _wants_checksums(self, source: Source) -> bool:
        if self.checksums is None:
            small = (source.size or 0) <= DEFAULT_CHECKSUM_LIMIT
            return small and not self.fetcher.medium(source).remote
        return self.checksums

    def _sum_ahead(self, source: Source) -> None:
        for offset in range(0, source.size or 0, STEP):
            if self._stopped:
                return
            self._sum(source, offset)

    def _sum(self, source: Source, offset: int) -> int:
        size = source.size or 0
        length = min(STEP, size - offset)
        if (source.uri, offset) not in self._sums:
            (data,) = self._read(source, [(offset, length)])
            self._sums[source.uri, offset] = sums(data, block_size_for(size))
        return length

    def _require_unchanged(self, source: Source) -> None:
        self._read(source, [])

    def _read(self, source: Source, ranges: list[Range]) -> list[Buffer]:
        try:
            return self.fetcher.read(source, ranges)
        except (SourceChangedError, SourceMissingError):
            raise SourceChangedError(
                f"{display(source.uri)} changed while it was being indexed. "
                "Run this again when nothing writes to it"
            ) from None

    def seal(self, sources: Iterable[Source]) -> dict[str, Source]:
        """The files of these sources by URI. Small ones share the threads with large ones."""
        self._stop()
        latest = {source.uri: source for source in sources}
        files = {uri: Source(uri, source.size, source.stamp) for uri, source in latest.items()}
        summed = {uri for uri, file in files.items() if file.size and self._wants_checksums(file)}
        self._counter.total += sum(files[uri].size or 0 for uri in summed)
        steps: list[tuple[Source, int | None]] = []
        for uri, file in files.items():
            settle(file)
            offsets = range(0, file.size or 0, STEP) if uri in summed else [None]
            steps += [(file, offset) for offset in offsets]

        def run(step: tuple[Source, int | None]) -> None:
            file, offset = step
            if offset is None:
                self._require_unchanged(file)
            else:
                self._counter.add(self._sum(file, offset))

        media = {self.fetcher.medium(file) for file in files.values()}
        # On small local files, threads would only take the GIL from each other.
        large = sum(files[uri].size or 0 for uri in summed) > _WORTH_A_THREAD * len(steps)
        run_all(run, steps, max((m.in_flight for m in media if large or m.remote), default=1))
        return {uri: self._recorded(file, uri in summed) for uri, file in files.items()}

    def _recorded(self, file: Source, summed: bool) -> Source:
        size, stamp, checksums = file.size or 0, file.stamp, None
        if summed:
            values = b"".join([self._sums[file.uri, at] for at in range(0, size, STEP)])
            checksums = Checksums(block_size_for(size), values)
        elif "ctime" in stamp:
            stamp = {**stamp, "place": stamps.place(file.uri)}
        return Source(self._without_unknown_signature(file), size, stamp, checksums)

    def _without_unknown_signature(self, file: Source) -> str:
        """A query without which the server refuses is a credential, whatever its names."""
        bare, _, query = file.uri.partition("?")
        if not query or split(bare).scheme not in WEB or "?" + query not in public(file.uri):
            return file.uri
        from zchunkstore.sources.web import RefusedError

        try:
            Fetcher(bare, self.fetcher.access).identify(bare)
        except RefusedError:
            return bare
        except ZChunkStoreError:
            pass
        return file.uri

    def seal_all(self, map_sources: Callable[[Callable[[Source], Source]], Holder]) -> Holder:
        """A dataset or manifest, given by its `map_sources`, with every source sealed."""
        waiting: list[Source] = []

        def note(source: Source) -> Source:
            if _is_unsealed(source):
                waiting.append(source)
            return source

        map_sources(note)
        files = self.seal(waiting)
        return map_sources(lambda s: within(files[s.uri], s) if _is_unsealed(s) else s)


def _is_unsealed(source: Source) -> bool:
    return source.size is not None and not source.checksums


def within(file: Source, source: Source) -> Source:
    """`source`, which may be a stream inside a file, with the identity of `file`."""
    if not source.stream and not source.seek_points:
        return file
    return replace(file, stream=source.stream, seek_points=source.seek_points)
