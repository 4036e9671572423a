"""Open HDF5 files, and the links within and between them.

Links are followed here and never by HDF5, which would look for other files on the local disk.
"""

import os
from collections import ChainMap
from collections.abc import Iterator, MutableMapping
from contextlib import ExitStack, contextmanager
from typing import Any

from h5py import h5f, h5fd, h5g, h5l, h5o, h5p, h5r

from zchunkstore.core.errors import SourceUnavailableError
from zchunkstore.formats.hdf5.heaps import GlobalHeaps
from zchunkstore.formats.hdf5.structures import Blocks
from zchunkstore.formats.neighbours import find_file
from zchunkstore.formats.source_file import SourceFile

Identifier = Any
"""One of h5py's low-level objects, which cost a fraction of its high-level ones."""

_LINKS_FOLLOWED = 16


class File:
    def __init__(self, source: SourceFile, resources: ExitStack) -> None:
        self.source = source
        if source.local_path:
            self.id = h5f.open(os.fsencode(source.local_path), h5f.ACC_RDONLY)
        else:
            access = h5p.create(h5p.FILE_ACCESS)
            access.set_fileobj_driver(h5fd.fileobj_driver, resources.enter_context(source.open()))
            self.id = h5f.open(source.uri.encode(), h5f.ACC_RDONLY, access)
        resources.callback(self._close)
        if self.id.get_intent() & h5f.ACC_RDWR:
            # HDF5 would describe what it holds in memory, which the file may not have yet.
            raise SourceUnavailableError("this program has it open for writing. Close it first")
        self.root = h5g.open(self.id, b"/")
        settings = self.id.get_create_plist()
        self.user_block: int = settings.get_userblock()
        """Addresses in the file count from the end of this."""
        self.blocks = Blocks(source, self.user_block) if settings.get_sizes() == (8, 8) else None
        self.heaps = GlobalHeaps(self.blocks) if self.blocks else None

    def target(self, reference: Any) -> int:
        """The address of what an object or region reference points to, or 0."""
        try:
            identifier = h5r.dereference(reference, self.id) if reference else None
        except (KeyError, ValueError, OSError, RuntimeError):  # the object was deleted
            return 0
        return 0 if identifier is None else address(identifier)

    def _close(self) -> None:
        self.id._close_open_objects(h5f.OBJ_LOCAL | ~h5f.OBJ_FILE)
        self.id.close()


def address(identifier: Identifier) -> int:
    """Where an object's header is. It tells objects of one file apart."""
    low, high = h5g.get_objinfo(identifier).objno
    return int(low | high << 32)


class Files:
    """The file being scanned, and those that it points to."""

    def __init__(self, source: SourceFile) -> None:
        self.resources = ExitStack()
        self._open: MutableMapping[str, File] = {}
        try:
            self.main = self.open(source)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.resources.close()

    @contextmanager
    def briefly(self) -> Iterator[None]:
        """Files that are opened in this block are closed at its end. There may be thousands."""
        kept = self.resources, self._open
        try:
            with ExitStack() as self.resources:
                self._open = ChainMap({}, self._open)
                yield
        finally:
            self.resources, self._open = kept

    def open(self, source: SourceFile) -> File:
        if source.uri not in self._open:
            self._open[source.uri] = File(source, self.resources)
        return self._open[source.uri]

    def follow(
        self, file: File, group: Identifier, path: bytes, budget: list[int] | None = None
    ) -> tuple[File, Identifier] | None:
        """The object at `path`, or None if a link on the way dangles or runs in a circle."""
        budget = budget or [_LINKS_FOLLOWED]
        found: tuple[File, Identifier] | None = file, file.root if path[:1] == b"/" else group
        for name in path.split(b"/"):
            if found is not None and name not in (b"", b"."):
                found = self._step(*found, name, budget)
        return found

    def _step(
        self, file: File, group: Identifier, name: bytes, budget: list[int]
    ) -> tuple[File, Identifier] | None:
        if not isinstance(group, h5g.GroupID) or not group.links.exists(name):
            return None
        kind = group.links.get_info(name).type
        if kind == h5l.TYPE_HARD:
            return file, h5o.open(group, name)
        budget[0] -= 1
        if budget[0] < 0 or kind not in (h5l.TYPE_SOFT, h5l.TYPE_EXTERNAL):
            return None
        target = group.links.get_val(name)
        if kind == h5l.TYPE_SOFT:
            return self.follow(file, group, target, budget)
        return self.follow_into(file, os.fsdecode(target[0]), target[1], budget)

    def follow_into(
        self, file: File, name: str, path: bytes, budget: list[int] | None = None
    ) -> tuple[File, Identifier] | None:
        """The object at `path` in the file that `file` calls `name`."""
        source = file.source if name == "." else find_file(file.source, name)
        if source is None:
            return None
        other = self.open(source)
        return self.follow(other, other.root, path, budget)
