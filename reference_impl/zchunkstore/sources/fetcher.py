"""The one way to bytes: picks the storage, applies the access policy and checks identity."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import IO, Any

from zchunkstore.core.errors import SourceChangedError, SourceRequiredError, UnsupportedFeatureError
from zchunkstore.core.limits import MAX_DOCUMENT_BYTES
from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.core.source import Source
from zchunkstore.core.uris import display
from zchunkstore.sources.backend import DISK, Backend, Medium
from zchunkstore.sources.local import LocalBackend, Location


@dataclass(frozen=True)
class Access:
    """The options of `open` that say how to reach files."""

    storage_options: Mapping[str, Any] | None = field(default=None, repr=False)
    allow: Sequence[str] | None = None
    source: Location | IO[bytes] | None = None
    mirrors: Mapping[str, str] | None = None


class Fetcher:
    """Reads and writes on behalf of the dataset or file at `origin`."""

    def __init__(self, origin: str, access: Access | None = None) -> None:
        self.origin = origin
        self.access = access or Access()

    def _backend(self, uri: str) -> Backend:
        if not uri:
            raise SourceRequiredError("the manifest names no source. Pass source=")
        if not uri.startswith("file:"):
            raise UnsupportedFeatureError(f"{display(uri)} is not a local file")
        return LocalBackend()

    def medium(self, source: Source) -> Medium:
        return DISK if source.data is not None else self._backend(source.uri).medium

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

    def read_file(self, source: Source, ranges: Sequence[Range], *, index: bool) -> list[Buffer]:
        """Ranges of the file itself, whether or not the source is a stream inside it."""
        pieces, found = self._backend(source.uri).read(source.uri, ranges)
        if source.size not in (None, found.size) or (source.stamp and source.stamp != found.stamp):
            raise SourceChangedError(f"{display(source.uri)} changed since it was indexed")
        return pieces

    def identify(self, uri: str) -> Source | None:
        return self._backend(uri).identify(uri)

    def get(self, uri: str, limit: int = MAX_DOCUMENT_BYTES) -> bytes | None:
        return self._backend(uri).get(uri, limit)

    def names(self, uri: str) -> list[str] | None:
        return self._backend(uri).names(uri)

    def put(self, uri: str, data: Buffer) -> None:
        self._backend(uri).put(uri, data)

    def delete(self, uri: str) -> None:
        self._backend(uri).delete(uri)

    def lock(self, uri: str) -> AbstractContextManager[object]:
        return self._backend(uri).lock(uri)
