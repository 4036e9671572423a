"""Any other file system, through fsspec."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from typing import Any
from urllib.parse import unquote

from fsspec.core import url_to_fs

from zchunkstore.core.errors import (
    LimitExceededError,
    MissingExtraError,
    SourceChangedError,
    SourceUnavailableError,
    WriteFailedError,
    ZChunkStoreError,
)
from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.core.source import Source
from zchunkstore.core.uris import display, split
from zchunkstore.sources.backend import ABSENT, NETWORK, Seen, missing, too_short
from zchunkstore.sources.lease import Lease, require_leases
from zchunkstore.sources.policy import Policy
from zchunkstore.sources.threads import run_all

_STAMP_NAMES = {
    "etag": ("ETag", "etag", "md5Hash", "sha", "blob_id", "CRC"),
    "version": ("VersionId", "generation", "version_id"),
    "mtime": ("mtime", "LastModified", "last_modified", "updated", "modify", "created"),
}

# File systems that are not asynchronous may have one connection, or one position in a file.
_one_at_a_time = threading.RLock()


def _new_lock() -> None:
    global _one_at_a_time
    _one_at_a_time = threading.RLock()


os.register_at_fork(after_in_child=_new_lock)


def _stamp(info: Mapping[str, Any]) -> dict[str, str]:
    stamp = {}
    for name, spellings in _STAMP_NAMES.items():
        value = next((info[key] for key in spellings if info.get(key) is not None), None)
        if isinstance(value, datetime):
            value = value.timestamp()
        if name == "mtime" and isinstance(value, int | float):
            value = round(value * 10**6) * 1000
        if value is not None:
            stamp[name] = str(value)
    return stamp


class FsspecBackend:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    @contextmanager
    def _opened(self, uri: str, *, write: bool = False) -> Iterator[tuple[Any, str]]:
        """The file system and path. fsspec keeps an instance for each process."""
        options = self.policy.options(uri)
        try:
            system, path = url_to_fs(unquote(uri), **options)
            if system.async_impl:
                yield system, path
            else:
                with _one_at_a_time:
                    yield system, path
        except ZChunkStoreError:
            raise
        except ImportError as error:
            raise MissingExtraError(f"cannot reach {display(uri)}: {error}") from None
        except Exception as error:
            kind, verb = (WriteFailedError, "write") if write else (SourceUnavailableError, "read")
            # A file system's own message may quote a password or a signed URL.
            why = type(error).__name__
            if str(error).startswith("Protocol not known"):
                why = f"fsspec knows no protocol {split(uri).scheme!r}"
            raise kind(f"cannot {verb} {display(uri)}: {why}") from None

    def identify(self, uri: str) -> Source | None:
        with self._opened(uri) as (system, path):
            system.invalidate_cache()
            try:
                info = system.info(path)
            except ABSENT:
                return None
            return Source(uri, int(info["size"]), _stamp(info)) if info["type"] == "file" else None

    def read(
        self, uri: str, ranges: Sequence[Range], size: int | None = None
    ) -> tuple[list[Buffer], list[Seen]]:
        def read_one(wanted: Range) -> Buffer:
            offset, length = wanted
            with self._opened(uri) as (system, path):
                try:
                    data: bytes = system.cat_file(path, offset, offset + length) if length else b""
                except ABSENT:
                    raise missing(uri) from None
                return data

        pieces = run_all(read_one, ranges, NETWORK.in_flight)
        # Stamped after reading, so that a write during the read shows.
        if (found := self.identify(uri)) is None:
            raise missing(uri)
        for piece, (offset, length) in zip(pieces, ranges, strict=True):
            if length and offset + length > (found.size or 0):
                raise too_short(uri)
            if len(piece) != length:
                raise SourceUnavailableError(
                    f"cannot read {display(uri)}: {len(piece)} bytes came for a range of {length}"
                )
        return pieces, [(found.size, found.stamp)]

    def get(self, uri: str, limit: int) -> bytes | None:
        for _ in range(5):
            if (found := self.identify(uri)) is None:
                return None
            if (found.size or 0) > limit:
                raise LimitExceededError(f"{display(uri)} is larger than {limit} bytes")
            with self._opened(uri) as (system, path), suppress(*ABSENT):
                if len(data := bytes(system.cat_file(path))) == found.size:
                    return data
        raise SourceChangedError(f"{display(uri)} keeps changing while it is read")

    def names(self, uri: str) -> list[str] | None:
        with self._opened(uri) as (system, path):
            system.invalidate_cache()
            try:
                entries = system.ls(path, detail=True)
            except ABSENT:
                return []
            except NotImplementedError:
                return None
            return sorted(
                entry["name"].rstrip("/").rpartition("/")[2] + "/" * (entry["type"] == "directory")
                for entry in entries
                if entry["name"].strip("/") != path.strip("/")
            )

    def put(self, uri: str, data: Buffer) -> None:
        require_leases(uri)
        self._put(uri, bytes(data))

    def _put(self, uri: str, data: bytes) -> None:
        with self._opened(uri, write=True) as (system, path):
            if system.async_impl or "memory" in system.protocol:
                system.pipe_file(path, data)
                return
            # Where there are real folders, a file is seen while it is being written.
            folder = path.rpartition("/")[0]
            draft = f"{folder}/.draft-{os.urandom(8).hex()}"
            system.makedirs(folder, exist_ok=True)
            system.pipe_file(draft, data)
            system.mv(draft, path)

    def swap(self, uri: str, expected: bytes | None, data: bytes) -> bool:
        """Exact within a process, and where the file system can create a file exclusively."""
        with _one_at_a_time:
            if self.get(uri, 2**16) != expected:
                return False
            if expected is not None:
                self._put(uri, data)
            else:
                with self._opened(uri, write=True) as (system, path), suppress(FileExistsError):
                    if not system.async_impl:
                        system.makedirs(path.rpartition("/")[0], exist_ok=True)
                    system.pipe_file(path, data, mode="create")
            return self.get(uri, 2**16) == data

    def delete(self, uri: str) -> None:
        require_leases(uri)
        # `rm` would take a name with brackets or a star for a pattern.
        with self._opened(uri, write=True) as (system, path), suppress(FileNotFoundError):
            system.invalidate_cache()
            found = system.find(path, withdirs=True, detail=True)
            for name in sorted(found, reverse=True):
                if found[name]["type"] == "directory":
                    with suppress(OSError):
                        system.rmdir(name)
                else:
                    system.rm_file(name)

    def lock(self, uri: str) -> AbstractContextManager[object]:
        return Lease(self, uri)
