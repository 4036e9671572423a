"""What each kind of storage provides."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from zchunkstore.core.errors import (
    ConflictError,
    SourceChangedError,
    SourceMissingError,
    SourceUnavailableError,
)
from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.core.source import Source
from zchunkstore.core.uris import display
from zchunkstore.sources.threads import CORES

LOCK_WAIT_SECONDS = 3600
ABSENT = (FileNotFoundError, NotADirectoryError, IsADirectoryError)
"""How a file system says that there is no such file."""

Seen = tuple[int | None, Mapping[str, str]]
"""The size and stamp of the file that some bytes came from."""


class RangeIgnoredError(SourceUnavailableError):
    """The server sends only whole files."""


@dataclass(frozen=True)
class Medium:
    """How to ask a kind of storage for bytes."""

    gap: int
    """Reading this many unwanted bytes is cheaper than another request."""
    largest_request: int
    in_flight: int
    remote: bool


DISK = Medium(gap=8 * 2**10, largest_request=2**20, in_flight=CORES, remote=False)
NETWORK = Medium(gap=64 * 2**10, largest_request=4 * 2**20, in_flight=64, remote=True)


class Readable(Protocol):
    def identify(self, uri: str) -> Source | None:
        """The file's size and stamp now, or None if there is no such file."""

    def read(
        self, uri: str, ranges: Sequence[Range], size: int | None = None
    ) -> tuple[list[Buffer], list[Seen]]:
        """Exactly these ranges of a file thought to have `size` bytes, and what they came from."""


class Backend(Readable, Protocol):
    def get(self, uri: str, limit: int) -> bytes | None:
        """A whole file of at most `limit` bytes, or None if there is no such file."""

    def names(self, uri: str) -> list[str] | None:
        """What a folder holds, folders ending in a slash. None if this storage cannot list."""

    def put(self, uri: str, data: Buffer) -> None:
        """Replace a file in one step."""

    def delete(self, uri: str) -> None:
        """Remove a file, or a folder with all in it, if it is there."""

    def lock(self, uri: str) -> AbstractContextManager[object]:
        """Keep out other holders of the lock file at `uri`."""


def missing(uri: str) -> SourceMissingError:
    return SourceMissingError(f"{display(uri)} is missing. If it moved, run `zchunkstore relocate`")


def still_locked(uri: str) -> ConflictError:
    return ConflictError(
        f"another writer has held {display(uri)} for an hour. Run this again later"
    )


def too_short(uri: str) -> SourceChangedError:
    return SourceChangedError(
        f"{display(uri)} is shorter than its manifest says. Restore it, or index it again"
    )


def resized(uri: str, recorded: int | None, found: int | None) -> SourceChangedError:
    return SourceChangedError(
        f"{display(uri)} changed since it was indexed: it has {found} bytes, not {recorded}. "
        "Restore it, or index it again"
    )
