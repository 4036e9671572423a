"""Files on local disk. No descriptor outlives a call, so forks and many sources cost nothing."""

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from urllib.parse import unquote

from zchunkstore.core.errors import (
    LimitExceededError,
    SourceChangedError,
    SourceMissingError,
    SourceUnavailableError,
    WriteFailedError,
)
from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.core.source import Source
from zchunkstore.core.uris import is_absolute
from zchunkstore.sources.backend import DISK

Location = str | os.PathLike[str]

_ABSENT = (FileNotFoundError, NotADirectoryError, IsADirectoryError)


def to_uri(location: Location, *, folder: bool = False) -> str:
    """The absolute URI of a path or URL as a user gives it.

    Links among the folders are followed, so that `..` in a manifest means the same to everyone.
    """
    text = os.fspath(location)
    if is_absolute(text) and not text.startswith("file:") and ("://" in text):
        return text
    path = os.path.expanduser(local_path(text) if text.startswith("file://") else text)
    if folder or os.path.isdir(path):
        return Path(os.path.realpath(path)).as_uri()
    head, name = os.path.split(path)
    return Path(os.path.realpath(head), name).as_uri()


def local_path(uri: str) -> str:
    return unquote(uri.removeprefix("file://").removeprefix("localhost"), errors="surrogateescape")


def _identity(uri: str, status: os.stat_result) -> Source:
    return Source(
        uri, status.st_size, {"mtime": str(status.st_mtime_ns), "ctime": str(status.st_ctime_ns)}
    )


def _unavailable(path: str, error: OSError) -> SourceUnavailableError:
    return SourceUnavailableError(f"cannot read {path}: {error.strerror}")


@contextmanager
def writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteFailedError(f"cannot write {path}: {error.strerror}") from error


class LocalBackend:
    medium = DISK

    def identify(self, uri: str) -> Source | None:
        try:
            status = os.stat(local_path(uri))
        except _ABSENT:
            return None
        except OSError as error:
            raise _unavailable(local_path(uri), error) from error
        return _identity(uri, status) if stat.S_ISREG(status.st_mode) else None

    def read(self, uri: str, ranges: Sequence[Range]) -> tuple[list[Buffer], Source]:
        path = local_path(uri)
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                pieces: list[Buffer] = [
                    os.pread(descriptor, size, offset) for offset, size in ranges
                ]
                # Stamped after reading, so that a write during the read shows.
                status = os.fstat(descriptor)
            finally:
                os.close(descriptor)
        except _ABSENT as error:
            raise SourceMissingError(
                f"{path} is missing. If it moved, run `zchunkstore relocate`"
            ) from error
        except OSError as error:
            raise _unavailable(path, error) from error
        if sum(map(len, pieces)) != sum(size for _, size in ranges):
            raise SourceChangedError(
                f"{path} is too short, at {status.st_size} bytes. Index it again"
            )
        return pieces, _identity(uri, status)

    def get(self, uri: str, limit: int) -> bytes | None:
        path = local_path(uri)
        try:
            with open(path, "rb", buffering=0) as file:
                if os.fstat(file.fileno()).st_size > limit:
                    raise LimitExceededError(f"{path} is larger than {limit} bytes")
                return file.readall()
        except _ABSENT:
            return None
        except OSError as error:
            raise _unavailable(path, error) from error

    def names(self, uri: str) -> list[str] | None:
        try:
            with os.scandir(local_path(uri)) as entries:
                return sorted(entry.name + "/" * entry.is_dir() for entry in entries)
        except _ABSENT:
            return []
        except OSError as error:
            raise _unavailable(local_path(uri), error) from error

    def put(self, uri: str, data: Buffer) -> None:
        path = Path(local_path(uri))
        draft = path.with_name(f".draft-{os.urandom(8).hex()}")
        with writing(str(path)):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(data)
            draft.replace(path)

    def delete(self, uri: str) -> None:
        path = Path(local_path(uri))
        with writing(str(path)):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    def lock(self, uri: str) -> AbstractContextManager[object]:
        from filelock import FileLock

        return FileLock(local_path(uri))
