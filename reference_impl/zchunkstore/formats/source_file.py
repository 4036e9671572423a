"""The file or folder that a scanner is given, wherever it lies."""

import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import IO, Any
from urllib.parse import unquote, urlsplit

from zchunkstore.core.errors import CorruptChunkError, MalformedSourceError, SourceMissingError
from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.core.source import Source, Stream
from zchunkstore.core.uris import child, display, parent, resolve
from zchunkstore.sources.deflate import inflate
from zchunkstore.sources.fetcher import Fetcher
from zchunkstore.sources.local import local_path
from zchunkstore.sources.stored import InMemory, Referenced, Stored

HEAD_SIZE = 4096
_BLOCK = 256 * 2**10
_CACHED_BLOCKS = 128
_SEEK_POINTS_ABOVE = 256 * 2**10
_PLAIN_SEEK_POINTS_ABOVE = 4 * 2**20
"""A deflate stream gets seek points if it is larger than the one, or inflates past the other."""


class SourceFile:
    """`ref` is what chunk tables point to. For a folder, only its members can be pointed to."""

    def __init__(
        self, fetcher: Fetcher, ref: Source, *, is_folder: bool = False, plain: Buffer | None = None
    ) -> None:
        self.fetcher, self.ref, self.uri, self.is_folder = fetcher, ref, ref.uri, is_folder
        self.size = ref.stream.plain_size if ref.stream else ref.size or 0
        self.stored: Stored = (
            Referenced(fetcher, ref, 0, self.size) if plain is None else InMemory(plain)
        )

    @classmethod
    def at(cls, fetcher: Fetcher, uri: str) -> "SourceFile":
        if found := fetcher.identify(uri):
            return cls(fetcher, found)
        names = fetcher.names(uri)
        if names or (
            names is None
            and any(fetcher.identify(child(uri, n)) for n in ("zarr.json", ".zgroup", ".zarray"))
        ):
            return cls(fetcher, Source(uri), is_folder=True)
        raise SourceMissingError(f"{display(uri)} does not exist, or is an empty folder")

    @property
    def name(self) -> str:
        return unquote(urlsplit(self.uri).path.rstrip("/").rpartition("/")[2])

    @property
    def local_path(self) -> str | None:
        """For libraries that want a path. None if these bytes are remote or compressed."""
        return (
            local_path(self.uri) if self.uri.startswith("file:") and not self.ref.stream else None
        )

    @cached_property
    def head(self) -> bytes:
        """The first 4 KiB."""
        return self.read(0, min(self.size, HEAD_SIZE))

    def require(self, offset: int, size: int) -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise MalformedSourceError(
                f"{display(self.uri)} is truncated or damaged: it has {self.size} bytes, "
                f"but points to {size} at {offset}. Get a whole copy"
            )

    def read(self, offset: int, size: int) -> bytes:
        """Exactly these bytes. Small reads that are not from disk go through a cache of blocks."""
        self.require(offset, size)
        if not size:
            return b""
        if self.local_path or size > _BLOCK or isinstance(self.stored, InMemory):
            return bytes(self.stored.read([(offset, size)])[0])
        first, skipped = divmod(offset, _BLOCK)
        data = self._block(first)[skipped : skipped + size]
        return data if len(data) == size else data + self._block(first + 1)[: size - len(data)]

    @cached_property
    def _block(self) -> Callable[[int], bytes]:
        stored = self.stored

        @lru_cache(_CACHED_BLOCKS)
        def block(number: int) -> bytes:
            return bytes(
                stored.read([(number * _BLOCK, min(_BLOCK, stored.size - number * _BLOCK))])[0]
            )

        return block

    def read_many(self, ranges: Sequence[Range]) -> list[Buffer]:
        """Several (offset, size) ranges, with neighbours merged and requests in flight together."""
        for offset, size in ranges:
            self.require(offset, size)
        return self.stored.read_merged(ranges)

    def open(self, *, holding: bool = True) -> IO[bytes]:
        """A seekable binary file. Unless `holding`, it keeps no descriptor between reads."""
        path = self.local_path if holding else None
        return open(path, "rb") if path else io.BufferedReader(_RawFile(self))

    def names(self) -> list[str] | None:
        """What this folder holds, folders ending in a slash. None if it cannot be listed."""
        return self.fetcher.names(self.uri)

    def find(self, path: str) -> "SourceFile | None":
        """The file at a plain, relative path in this folder or beside this file, if it exists."""
        folder = self.uri if self.is_folder else parent(self.uri)
        found = self.fetcher.identify(resolve(child(folder, ""), child(".", path)))
        return None if found is None else SourceFile(self.fetcher, found)

    def inflated(self, format: str, offset: int = 0, size: int | None = None) -> "SourceFile":
        """A gzip, zlib, deflate or bz2 stream in this file, as a file of its own."""
        size = self.size - offset if size is None else size
        self.require(offset, size)
        if self.ref.stream:
            raise MalformedSourceError(
                "a compressed stream inside another cannot be referenced. Unpack the outer one"
            )
        stream, points, plain = Referenced(self.fetcher, self.ref, offset, size), {}, None
        if format == "bz2":
            plain = inflate(stream.whole(), format, 2**30)
        elif size <= _SEEK_POINTS_ABOVE:
            # Finding the points reports a damaged stream as well.
            with suppress(CorruptChunkError):
                plain = inflate(stream.whole(), format, min(1100 * size, _PLAIN_SEEK_POINTS_ABOVE))
        if plain is not None:
            plain_size = len(plain)
        else:
            from zchunkstore.sources.seekpoint_builder import build_seek_points

            points[offset], plain_size = build_seek_points(stream, format)
        ref = replace(self.ref, stream=Stream(format, offset, size, plain_size), seek_points=points)
        return SourceFile(self.fetcher, ref, plain=plain)


class _RawFile(io.RawIOBase):
    def __init__(self, file: SourceFile) -> None:
        self.file, self.position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = (0, self.position, self.file.size)[whence] + offset
        return self.position

    def readinto(self, buffer: Any) -> int:
        size = min(len(buffer), self.file.size - self.position)
        if size <= 0:
            return 0
        buffer[:size] = self.file.read(self.position, size)
        self.position += size
        return size
