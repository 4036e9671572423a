"""A source that the caller has opened already."""

import io
import os
import stat
import threading
from collections.abc import Callable, Sequence
from typing import IO

from zchunkstore.core.errors import InvalidArgumentError, SourceUnavailableError
from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.core.source import Source
from zchunkstore.sources.backend import Seen, too_short
from zchunkstore.sources.local import seen

NAME = "the file given as source="

# One for all files, since several datasets may be given the same one.
_seeking = threading.RLock()


def _new_lock() -> None:
    global _seeking
    _seeking = threading.RLock()


os.register_at_fork(after_in_child=_new_lock)


def _disk_descriptor(file: object) -> int | None:
    """Only of a plain file: the descriptor of a GzipFile, say, holds other bytes."""
    raw = file.raw if isinstance(file, io.BufferedReader) else file
    if isinstance(raw, io.FileIO) and stat.S_ISREG(os.fstat(raw.fileno()).st_mode):
        return raw.fileno()
    return None


def disk_path(file: object) -> str | None:
    """The path of a plain file that was opened by name."""
    raw = file.raw if isinstance(file, io.BufferedReader) else file
    if isinstance(raw, io.FileIO) and isinstance(raw.name, str):
        return os.path.abspath(raw.name)
    return None


class OpenFile:
    def __init__(self, file: IO[bytes]) -> None:
        if isinstance(file, io.TextIOBase) or not hasattr(file, "seek"):
            raise InvalidArgumentError("source= must be a path, a URL or an open binary file")
        self.file = file

    def identify(self, uri: str) -> Source | None:
        return Source("", *self.read(uri, [])[1][0])

    def read(
        self, uri: str, ranges: Sequence[Range], size: int | None = None
    ) -> tuple[list[Buffer], list[Seen]]:
        try:
            if (descriptor := _disk_descriptor(self.file)) is not None:
                return self._read_descriptor(descriptor, ranges)
            with _seeking:
                return self._read_by_seeking(ranges)
        except (OSError, ValueError, EOFError) as error:
            why = "it is closed" if self.file.closed else type(error).__name__
            raise SourceUnavailableError(f"cannot read {NAME}: {why}") from None

    def _read_descriptor(
        self, descriptor: int, ranges: Sequence[Range]
    ) -> tuple[list[Buffer], list[Seen]]:
        """Without seeking, since a forked child shares the position with its parent."""
        end = os.fstat(descriptor).st_size
        pieces = _exactly(ranges, end, lambda at, size: os.pread(descriptor, size, at))
        return pieces, [seen(os.fstat(descriptor))]

    def _read_by_seeking(self, ranges: Sequence[Range]) -> tuple[list[Buffer], list[Seen]]:
        def read_at(offset: int, size: int) -> bytes:
            self.file.seek(offset)
            return self.file.read(size)

        position = self.file.tell()
        try:
            self.file.seek(0, os.SEEK_END)
            end = self.file.tell()
            return _exactly(ranges, end, read_at), [(end, {})]
        finally:
            self.file.seek(position)


def _exactly(
    ranges: Sequence[Range], end: int, read_at: Callable[[int, int], bytes]
) -> list[Buffer]:
    """A file may return fewer bytes than it is asked for, and the rest on the next call."""
    pieces: list[Buffer] = []
    for offset, size in ranges:
        piece = b""
        while len(piece) < size:
            if offset + size > end or not (more := read_at(offset + len(piece), size - len(piece))):
                raise too_short(NAME)
            piece += more
        pieces.append(piece)
    return pieces
