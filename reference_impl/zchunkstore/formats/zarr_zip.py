"""The Zarr store in a zip file, shown to a Hierarchy as a folder."""

from collections import defaultdict
from urllib.parse import unquote

from zchunkstore.core.errors import LimitExceededError, MalformedSourceError
from zchunkstore.core.limits import MAX_DOCUMENT_BYTES
from zchunkstore.core.source import Source
from zchunkstore.formats.signatures import ZARR_DOCUMENTS
from zchunkstore.formats.source_file import SourceFile
from zchunkstore.formats.zip_archive import ZipArchive
from zchunkstore.sources.fetcher import Fetcher


class ZippedStore(Fetcher):
    """Answers for the URIs below `origin`, which is the zip file's own URI less its query."""

    def __init__(self, file: SourceFile) -> None:
        super().__init__(file.uri.partition("?")[0], file.fetcher.access)
        self.archive = ZipArchive(file)
        self.root = _root(list(self.archive.members))
        self._folders: dict[str, set[str]] = defaultdict(set)
        for member in self.archive.members:
            folder, _, name = member.rpartition("/")
            while name and name not in self._folders[folder]:
                self._folders[folder].add(name)
                folder, _, name = folder.rpartition("/")
                name = name and f"{name}/"

    def _member(self, uri: str) -> str:
        return (self.root + unquote(uri[len(self.origin) :])).strip("/")

    def locate(self, uri: str) -> tuple[Source, int, int] | None:
        name = self._member(uri)
        return self.archive.locate(name) if name in self.archive.members else None

    def identify(self, uri: str) -> Source | None:
        entry = self.archive.members.get(self._member(uri))
        return Source(uri, entry.file_size) if entry else None

    def get(self, uri: str, limit: int = MAX_DOCUMENT_BYTES) -> bytes | None:
        name = self._member(uri)
        if name not in self.archive.members:
            return None
        if self.archive.members[name].file_size > limit:
            raise LimitExceededError(f"the member {name} is larger than {limit} bytes")
        file, offset, size = self.archive.open(name)
        return file.read(offset, size)

    def names(self, uri: str) -> list[str] | None:
        return sorted(self._folders.get(self._member(uri), ()))


def _root(members: list[str]) -> str:
    """A zip holds either what was in the store's folder, or the folder itself."""
    paths = (member.rpartition("/") for member in members)
    nodes = sorted({folder for folder, _, name in paths if name in ZARR_DOCUMENTS}, key=len)
    if not nodes:
        raise MalformedSourceError("the zip file holds no Zarr metadata")
    root = nodes[0]
    if root and (other := next((n for n in nodes[1:] if not n.startswith(f"{root}/")), None)):
        raise MalformedSourceError(
            f"the zip file holds several stores, such as {root} and {other}. Unpack it"
        )
    return root
