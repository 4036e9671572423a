"""The peers write locations as fsspec takes them. Ours are URIs, and carry an identity."""

import os
import warnings
from urllib.parse import quote, unquote

from zchunkstore.core.errors import SourceChangedError, SourceMissingError, ZChunkStoreWarning
from zchunkstore.core.source import Source
from zchunkstore.core.uris import display, is_absolute, public, resolve
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.interchange.errors import InvalidReferencesError
from zchunkstore.sources import stamps
from zchunkstore.sources.fetcher import Fetcher
from zchunkstore.sources.identity import STEP, Sealer
from zchunkstore.sources.local import local_path
from zchunkstore.sources.locations import to_uri


def for_peers(uri: str) -> str:
    if uri.startswith("file:"):
        return local_path(uri)
    return public(uri) if uri.startswith(("http:", "https:")) else unquote(public(uri))


class Importer:
    """Turns the locations in a peer's references, which lie at `origin`, into sources."""

    def __init__(self, fetcher: Fetcher, checksums: bool | None) -> None:
        self.fetcher, self.checksums = fetcher, checksums
        self._uris: dict[str, str] = {}
        self._sources: dict[str, Source] = {}

    def source(self, location: str, *, whole: bool = False) -> Source:
        if location not in self._uris:
            self._uris[location] = self._uri(location)
        return self.at(self._uris[location], whole=whole)

    def at(self, uri: str, *, whole: bool = False) -> Source:
        """A remote file is contacted only if its size is needed, or checksums were asked for."""
        known = self._sources.get(uri)
        if known is None or (whole and known.size is None):
            self.fetcher.check(uri)
            needed = whole or bool(self.checksums)
            found = self.fetcher.identify(uri) if needed or uri.startswith("file:") else None
            if found is None and needed:
                raise SourceMissingError(f"{display(uri)} is referred to, but does not exist")
            known = self._sources[uri] = found or Source(uri)
        return known

    def _uri(self, location: str) -> str:
        origin = self.fetcher.origin
        if location.startswith("file://"):
            # kerchunk writes the path as it is, and VirtualiZarr escapes it.
            path = location.removeprefix("file://")
            return to_uri(path if os.path.exists(path) else location)
        if is_absolute(location) and "://" in location:
            is_web = location.lower().startswith(("http:", "https:"))
            return to_uri(location if is_web else quote(location, safe="/:@=?&"))
        beside = resolve(origin, "./" + quote(location))
        if os.path.isabs(location) or (origin.startswith("file:") and not _exists(beside)):
            return to_uri(location)
        if origin.startswith("file:") and os.path.exists(location) and to_uri(location) != beside:
            raise InvalidReferencesError(
                f"{location} exists both in the working folder and beside the references. "
                "Run this from the folder that the path starts in"
            )
        return beside

    def sealed(self, dataset: VirtualDataset) -> VirtualDataset:
        if not self._sources:
            return dataset
        absent = [s.uri for s in self._sources.values() if s.size is None and s.uri[:5] == "file:"]
        if absent:
            warnings.warn(
                f"{len(absent)} of the files referred to do not exist, such as "
                f"{display(absent[0])}. Point to them with `zchunkstore relocate`",
                ZChunkStoreWarning,
                stacklevel=2,
            )
        return Sealer(self.fetcher, self.checksums).seal_all(dataset.map_sources)


def _exists(uri: str) -> bool:
    return os.path.exists(local_path(uri))


def check_unchanged(dataset: VirtualDataset, fetcher: Fetcher) -> None:
    """Most peers cannot tell that a file has changed, so local ones are checked on the way out."""
    sources = {s.uri: s for array in dataset.arrays.values() for s in array.manifest.sources()}
    for uri, source in sources.items():
        if not uri.startswith("file:") or source.size is None:
            continue
        fetcher.read_file(source, [], index=False)
        now = fetcher.identify(uri)
        if now is None or now.size != source.size:
            raise SourceChangedError(f"{display(uri)} changed since it was indexed")
        if source.checksums and not stamps.proves(source.stamp, now.stamp, uri):
            for offset in range(0, source.size, STEP):
                fetcher.read_file(source, [(offset, min(STEP, source.size - offset))], index=False)
