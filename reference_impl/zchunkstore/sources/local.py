"""Reading local files. No descriptor outlives a call, so forks and many sources cost nothing."""

import os
import stat
from collections.abc import Callable, Sequence
from typing import TypeVar
from urllib.parse import unquote_to_bytes

from zchunkstore.core.errors import (
    LimitExceededError,
    SourceUnavailableError,
)
from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.core.source import Source
from zchunkstore.sources.backend import (
    ABSENT,
    Seen,
    missing,
    too_short,
)

Result = TypeVar("Result")

# Without O_NONBLOCK, a manifest that names a pipe would hang the reader.
_FOR_READING = os.O_RDONLY | os.O_NONBLOCK
_LARGE_READ = 64 * 2**20


def local_path(uri: str) -> str:
    path = uri[7:].removeprefix("localhost") if uri.startswith("file://") else uri[5:]
    if path.isascii() and "%" not in path:
        return path
    return os.fsdecode(unquote_to_bytes(path.encode(errors="surrogateescape")))


def seen(status: os.stat_result) -> Seen:
    return status.st_size, {"mtime": str(status.st_mtime_ns), "ctime": str(status.st_ctime_ns)}


def _unavailable(uri: str, error: OSError | ValueError) -> SourceUnavailableError:
    cause = getattr(error, "strerror", error)
    return SourceUnavailableError(f"cannot read {local_path(uri)}: {cause}")


def _read(descriptor: int, size: int, offset: int) -> bytes:
    """Fewer bytes only at the end of the file. Memory is taken only for bytes that exist."""
    if size >= _LARGE_READ:
        size = max(min(size, os.fstat(descriptor).st_size - offset), 0)
    data = os.pread(descriptor, size, offset)
    # One system call returns 2 GiB at most.
    while len(data) < size and (more := os.pread(descriptor, size - len(data), offset + len(data))):
        data += more
    return data


def _regular(uri: str, status: os.stat_result) -> os.stat_result:
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError
    if not stat.S_ISREG(status.st_mode):
        raise SourceUnavailableError(f"{local_path(uri)} is not a regular file")
    return status


def _stamped(uri: str, read: Callable[[int], Result]) -> tuple[Result, Seen]:
    """What `read` gets from the file's descriptor. A write during it shows in the stamp."""
    try:
        descriptor = os.open(local_path(uri), _FOR_READING)
        try:
            return read(descriptor), seen(_regular(uri, os.fstat(descriptor)))
        finally:
            os.close(descriptor)
    except ABSENT as error:
        raise missing(uri) from error
    except (OSError, ValueError) as error:
        raise _unavailable(uri, error) from error


class LocalBackend:
    def identify(self, uri: str) -> Source | None:
        try:
            status = os.stat(local_path(uri))
        except ABSENT:
            return None
        except (OSError, ValueError) as error:
            raise _unavailable(uri, error) from error
        return Source(uri, *seen(status)) if stat.S_ISREG(status.st_mode) else None

    def read(
        self, uri: str, ranges: Sequence[Range], size: int | None = None
    ) -> tuple[list[Buffer], list[Seen]]:
        pieces: list[Buffer]
        pieces, found = _stamped(uri, lambda file: [_read(file, n, at) for at, n in ranges])
        if sum(map(len, pieces)) != sum([length for _, length in ranges]):
            raise too_short(uri)
        return pieces, [found]

    def read_into(self, uri: str, offset: int, out: memoryview) -> tuple[int, Seen]:
        return _stamped(uri, lambda file: os.preadv(file, [out], offset))

    def get(self, uri: str, limit: int) -> bytes | None:
        try:
            descriptor = os.open(local_path(uri), _FOR_READING)
            try:
                size = _regular(uri, os.fstat(descriptor)).st_size
                if size > limit:
                    raise LimitExceededError(f"{local_path(uri)} is larger than {limit} bytes")
                return _read(descriptor, size, 0)
            finally:
                os.close(descriptor)
        except ABSENT:
            return None
        except (OSError, ValueError) as error:
            raise _unavailable(uri, error) from error

    def names(self, uri: str) -> list[str] | None:
        try:
            with os.scandir(local_path(uri)) as entries:
                return sorted(entry.name + "/" * entry.is_dir() for entry in entries)
        except ABSENT:
            return []
        except (OSError, ValueError) as error:
            raise _unavailable(uri, error) from error
