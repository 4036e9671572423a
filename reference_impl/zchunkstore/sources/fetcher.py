"""The one way to bytes: picks the storage, applies the access policy and checks identity."""

import os
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

from zchunkstore.core.errors import (
    InvalidManifestError,
    SourceMissingError,
    SourceRequiredError,
)
from zchunkstore.core.limits import MAX_DOCUMENT_BYTES
from zchunkstore.core.ranges import Buffer, Range
from zchunkstore.core.source import Source
from zchunkstore.core.uris import display, split
from zchunkstore.sources import stamps
from zchunkstore.sources.backend import (
    DISK,
    NETWORK,
    Backend,
    Medium,
    Readable,
    Seen,
    resized,
    too_short,
)
from zchunkstore.sources.blocks import Cover, block_count
from zchunkstore.sources.local_writing import WritableLocalBackend
from zchunkstore.sources.open_file import NAME, OpenFile, disk_path
from zchunkstore.sources.policy import WEB, Access, Policy, inside
from zchunkstore.sources.supplier import Supplier
from zchunkstore.sources.threads import run_all

__all__ = ["Access", "Fetcher"]

_LOCAL = WritableLocalBackend()
_PAGE = 2**14
"""How many stored checksums are fetched at a time."""
_CACHED_PAGES = 1024


class Fetcher(Supplier):
    """Reads and writes on behalf of the dataset or file at `origin`.

    `trusted` lifts the access policy, for locations that the user named or that were checked.
    """

    def __init__(
        self,
        origin: str,
        access: Access | None = None,
        *,
        trusted: bool = False,
        confined: bool = False,
    ) -> None:
        self.origin = origin
        self.access = access or Access()
        self.policy = Policy(origin, self.access, trusted, confined)
        self._direct = self.policy.trusted and not self.policy.mirrors and not confined
        self._doubted: set[str] = set()
        self._pages: dict[tuple[int, str, int], Future[bytes]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """An open file cannot be pickled, so one on disk travels as its path."""
        state: dict[str, Any] = vars(self) | {"_pages": {}, "_doubted": set()}
        if path := disk_path(self.access.source):
            state["access"] = replace(self.access, source=path)
            state["policy"] = Policy(
                self.origin, state["access"], self.policy.trusted, self.policy.confined
            )
        return state

    def _route(self, uri: str, *, document: bool = False) -> tuple[Backend, str]:
        """The storage that holds `uri`, and its name there."""
        if self._direct and uri.startswith("file:"):
            return _LOCAL, uri
        if not uri and not self.policy.source:
            raise SourceRequiredError("the manifest names no source. Pass source= (--source)")
        uri, chosen = self.policy.locate(uri or self.policy.source or "")
        scheme = split(uri).scheme
        if scheme == "file":
            return _LOCAL, uri
        if scheme in WEB:
            from zchunkstore.sources.web import WebBackend

            return WebBackend(self.policy, chosen or (document and inside(self.origin, uri))), uri
        if scheme in ("s3", "s3a"):
            from zchunkstore.sources.s3 import S3Backend

            return S3Backend(self.policy, chosen), uri
        from zchunkstore.sources.filesystems import FsspecBackend

        return FsspecBackend(self.policy), uri

    def _route_source(self, uri: str, *, document: bool = False) -> tuple[Readable, str]:
        if not uri and not self.policy.source and self.access.source is not None:
            return OpenFile(self.access.source), NAME  # type: ignore[arg-type]
        return self._route(uri, document=document)

    def check(self, uri: str) -> None:
        """Fail if this dataset may not read `uri`. For copying references without reading them."""
        if uri and not self.policy.trusted:
            self.policy.locate(uri)

    def medium(self, source: Source) -> Medium:
        if source.data is not None:
            return DISK
        uri = source.uri or self.policy.source or "file:"
        if self.policy.mirrors and source.uri:
            uri = self.policy.locate(uri)[0]
        return DISK if uri.startswith(("file:", "memory:")) else NETWORK

    def read_file(self, source: Source, ranges: Sequence[Range], *, index: bool) -> list[Buffer]:
        storage, uri = self._route_source(source.uri)
        if not self._in_doubt(source, uri):
            pieces, seen = storage.read(uri, ranges, source.size)
            if self._vouches(source, uri, seen):
                return pieces
        return self._read_checked(storage, uri, source, ranges)

    def read_into(self, source: Source, offset: int, out: memoryview) -> bool:
        if source.data is not None or source.stream:
            return False
        storage, uri = self._route_source(source.uri)
        if storage is not _LOCAL or self._in_doubt(source, uri):
            return False
        count, seen = _LOCAL.read_into(uri, offset, out)
        return count == len(out) and self._vouches(source, uri, [seen])

    def _in_doubt(self, source: Source, uri: str) -> bool:
        """Whether it is known beforehand that the blocks have to be checked."""
        if source.checksums is None:
            return False
        return uri in self._doubted or not stamps.could_prove(source.stamp, uri)

    def _vouches(self, source: Source, uri: str, seen: list[Seen]) -> bool:
        """Whether bytes from such a file can be used unchecked. Fails if they never can."""
        for size, stamp in seen:
            if size != source.size:
                _check_size(uri, source, size)
            if not source.stamp or stamp == source.stamp:
                continue
            if not source.checksums:
                if why := stamps.difference(source.stamp, stamp, uri):
                    raise stamps.restamped(uri, why)
            elif not stamps.proves(source.stamp, stamp, uri):
                self._doubted.add(uri)
                return False
        return True

    def read_checked(self, source: Source, ranges: Sequence[Range]) -> list[Buffer]:
        """Ranges of a file that has checksums, checked against them whatever its stamp says."""
        return self._read_checked(*self._route_source(source.uri), source, ranges)

    def _read_checked(
        self, storage: Readable, uri: str, source: Source, ranges: Sequence[Range]
    ) -> list[Buffer]:
        assert source.checksums is not None
        count, size, values = block_count(source), source.size or 0, source.checksums.values
        if any(length and offset + length > size for offset, length in ranges):
            raise too_short(uri)
        cover = Cover(ranges, source.checksums.block_size, size, NETWORK.largest_request)
        recorded = partial(self._recorded, source, count)
        fetch = partial(storage.read, uri, cover.runs, size)
        if cover.runs and isinstance(values, str) and storage is not _LOCAL:
            first = cover.runs[0][0] // cover.block_size
            cached = (os.getpid(), values, first // _PAGE) in self._pages
            steps: list[Any] = [fetch] if cached else [fetch, partial(recorded, first, 1)]
            pieces, seen = run_all(lambda step: step(), steps, 2)[0]
        else:
            pieces, seen = fetch()
        for found, _ in seen:
            _check_size(uri, source, found)
        cover.check(uri, pieces, recorded)
        return cover.cut(pieces)

    def _recorded(self, source: Source, total: int, first: int, count: int) -> bytes:
        """The stored checksums of `count` blocks, out of `total`."""
        assert source.checksums is not None
        values = source.checksums.values
        if isinstance(values, bytes):
            return _counted(source, values, total)[4 * first : 4 * (first + count)]
        pages = range(first // _PAGE, (first + count - 1) // _PAGE + 1)
        data = b"".join([self._page(source, values, total, page) for page in pages])
        return data[4 * (first % _PAGE) : 4 * (first % _PAGE + count)]

    def _page(self, source: Source, uri: str, total: int, page: int) -> bytes:
        """Fetched once, however many threads want it. A forked child waits for none of them."""
        key = os.getpid(), uri, page
        if known := self._pages.get(key):
            return known.result()
        if len(self._pages) >= _CACHED_PAGES:
            self._pages.clear()
        mine: Future[bytes] = Future()
        if (known := self._pages.setdefault(key, mine)) is mine:
            try:
                mine.set_result(self._fetch_page(source, uri, total, page))
            except BaseException as error:
                self._pages.pop(key, None)
                mine.set_exception(error)
        return known.result()

    def _fetch_page(self, source: Source, uri: str, total: int, page: int) -> bytes:
        storage, uri = self._route(uri, document=True)
        if total > _PAGE:
            wanted = 4 * _PAGE * page, 4 * min(_PAGE, total - _PAGE * page)
            return bytes(storage.read(uri, [wanted])[0][0])
        if (data := storage.get(uri, 4 * _PAGE)) is None:
            raise SourceMissingError(
                f"{display(uri)} is missing. Copy the whole dataset, or index again"
            )
        return _counted(source, data, total)

    def identify(self, uri: str) -> Source | None:
        storage, name = self._route_source(uri, document=True)
        found = storage.identify(name)
        return found if found is None or found.uri == uri else replace(found, uri=uri)

    def get(self, uri: str, limit: int = MAX_DOCUMENT_BYTES) -> bytes | None:
        storage, uri = self._route(uri, document=True)
        return storage.get(uri, limit)

    def names(self, uri: str) -> list[str] | None:
        storage, uri = self._route(uri)
        return storage.names(uri)

    def put(self, uri: str, data: Buffer) -> None:
        storage, uri = self._route(uri)
        storage.put(uri, data)

    def delete(self, uri: str) -> None:
        storage, uri = self._route(uri)
        storage.delete(uri)

    def lock(self, uri: str) -> AbstractContextManager[object]:
        """Keeps other writers out of the folder of `uri`, until it is left or its holder dies."""
        storage, uri = self._route(uri)
        return storage.lock(uri)


def _check_size(uri: str, source: Source, found: int | None) -> None:
    if None not in (source.size, found) and source.size != found:
        raise resized(uri, source.size, found)


def _counted(source: Source, values: bytes, count: int) -> bytes:
    if len(values) != 4 * count:
        raise InvalidManifestError(f"{display(source.uri)} must have {count} checksums")
    return values
