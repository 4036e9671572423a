"""The files of a collection or a view, by their paths inside it."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from zchunkstore.collection.errors import InvalidCollectionError
from zchunkstore.core.documents import Json, parse_json
from zchunkstore.core.errors import (
    InvalidArgumentError,
    InvalidMetadataError,
    TargetExistsError,
    UnsupportedFeatureError,
    ZChunkStoreError,
    located,
)
from zchunkstore.core.limits import MAX_DECODED_BYTES
from zchunkstore.core.ranges import Buffer
from zchunkstore.core.source import Source
from zchunkstore.core.uris import child, display
from zchunkstore.sources.fetcher import Access, Fetcher
from zchunkstore.sources.threads import run_all

LOCKS = ".locks"
_SIGNS_OF_DAMAGE = (
    KeyError, TypeError, ValueError, AttributeError, IndexError, OverflowError,
    InvalidMetadataError,
)  # fmt: skip


def flat(path: str) -> str:
    """A partition's path as one name."""
    return path.replace("/", ",")


class Folder:
    def __init__(self, uri: str, access: Access) -> None:
        self.uri, self.access = uri, access
        self.fetcher = Fetcher(uri, access)
        medium = self.fetcher.medium(Source(uri))
        self.remote = medium.remote
        self.in_flight = medium.in_flight if medium.remote else 1
        """Threads for small requests. On disk they would only contend for the interpreter."""

    def __reduce__(self) -> tuple[type["Folder"], tuple[str, Access]]:
        return Folder, (self.uri, self.access)

    def locate(self, *path: str) -> str:
        return child(self.uri, "/".join(filter(None, path))).removesuffix("/")

    def show(self, *path: str) -> str:
        return display(self.locate(*path))

    def get(self, *path: str) -> bytes | None:
        return self.fetcher.get(self.locate(*path))

    def get_chunk(self, *path: str) -> bytes | None:
        return self.fetcher.get(self.locate(*path), MAX_DECODED_BYTES)

    def get_json(self, *path: str) -> Json | None:
        data = self.get(*path)
        with self.parsing(*path):
            return None if data is None else parse_json(data)

    def names(self, *path: str) -> list[str]:
        names = self.fetcher.names(self.locate(*path))
        if names is None:
            raise UnsupportedFeatureError(
                f"{self.show()} cannot be listed. Give a filter that names each key's values"
            )
        return names

    def names_if_listable(self, path: str) -> list[str]:
        return self.fetcher.names(self.locate(path)) or []

    def put(self, path: str, data: Buffer) -> None:
        self.fetcher.put(self.locate(path), data)

    def put_all(self, below: str, files: Mapping[str, Buffer]) -> None:
        run_all(lambda key: self.put(f"{below}/{key}", files[key]), list(files), self.in_flight)

    def delete(self, *path: str) -> None:
        self.fetcher.delete(self.locate(*path))

    def lock(self, path: str) -> AbstractContextManager[object]:
        return self.fetcher.lock(self.locate(LOCKS, f"{flat(path)}.lock"))

    def require_empty(self, *leftovers: str) -> None:
        """Fail unless all that is here is what an interrupted creation leaves."""
        names = {name for name in self.names() if not name.startswith(".draft-")}
        if names - {f"{LOCKS}/", *leftovers} or self.fetcher.identify(self.uri):
            raise TargetExistsError(f"{self.show()} exists. Open it, or pick another name")

    @contextmanager
    def parsing(self, *path: str) -> Iterator[None]:
        """Report whatever is wrong in a document with the document's name."""
        try:
            yield
        except _SIGNS_OF_DAMAGE as error:
            ours = InvalidArgumentError | InvalidMetadataError
            if isinstance(error, ZChunkStoreError) and not isinstance(error, ours):
                raise
            problem = f"it lacks the member {error}" if isinstance(error, KeyError) else error
            raise InvalidCollectionError(f"{self.show(*path)} is not valid: {problem}") from error
        except ZChunkStoreError:
            with located(self.show(*path)):
                raise
