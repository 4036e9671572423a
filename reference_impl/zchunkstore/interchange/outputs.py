"""Where an export goes. It appears whole or not at all, and replaces only its own kind."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from zchunkstore.core.uris import child
from zchunkstore.dataset.targets import drafted_folder, require_outside, require_replaceable
from zchunkstore.sources.fetcher import Fetcher
from zchunkstore.sources.local import local_path
from zchunkstore.sources.locations import to_uri


class Output:
    def __init__(self, fetcher: Fetcher, overwrite: bool, inputs: Iterable[str]) -> None:
        self.fetcher, self.uri, self.overwrite = fetcher, fetcher.origin, overwrite
        require_outside(self.uri, inputs)

    def _check(self, is_that: bool) -> None:
        kind = "in the form that is to be written"
        require_replaceable(self.uri, kind, is_that=is_that, overwrite=self.overwrite)

    def file(self, make: Callable[[], bytes]) -> None:
        if (found := self.fetcher.identify(self.uri)) or self.fetcher.names(self.uri):
            head = self.fetcher.read(found, [(0, min(found.size or 0, 1))])[0] if found else None
            self._check(head is not None and bytes(head) in (b"", b"{"))
        self.fetcher.put(self.uri, make())

    @contextmanager
    def folder(self, markers: tuple[str, ...]) -> Iterator[str]:
        """The URI to write below. One of `markers` in a folder shows that it is of this kind."""
        names = self.fetcher.names(self.uri) or []
        if names or self.fetcher.identify(self.uri):
            self._check(not set(markers).isdisjoint(names))
        if not self.uri.startswith("file:"):
            # Nothing can be renamed here. The root document goes first and comes back last.
            for name in sorted(names, key=lambda name: name not in markers):
                self.fetcher.delete(child(self.uri, name.rstrip("/")))
            yield self.uri
            return
        with drafted_folder(local_path(self.uri), replacing=bool(names)) as draft:
            yield to_uri(draft, folder=True)
