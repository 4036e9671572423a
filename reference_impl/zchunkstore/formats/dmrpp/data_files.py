"""Finding the file that a DMR++ document describes."""

import os
import re
from urllib.parse import unquote

from zchunkstore.core.limits import MAX_INTEGER
from zchunkstore.core.source import Source
from zchunkstore.core.uris import is_absolute, split
from zchunkstore.formats.neighbours import find_file
from zchunkstore.formats.source_file import SourceFile
from zchunkstore.sources.locations import to_uri


class DataFiles:
    """An address in the document is recorded but never asked: indexing stays where the user is."""

    def __init__(self, document: SourceFile, href: str, name: str) -> None:
        self.document = document
        self._found: dict[str | None, SourceFile] = {}
        own_name = re.sub(r"(?i)\.dmr(pp)?(\.xml)?(\.gz)?$", "", document.name)
        chosen = document.fetcher.access.source
        if isinstance(chosen, str | os.PathLike):
            self._found[None] = SourceFile.at(document.fetcher, to_uri(chosen))
        elif chosen is not None:
            self._found[None] = self._unseen("")
        else:
            self._found[None] = self._locate(href, own_name, name)

    def __getitem__(self, href: str | None) -> SourceFile:
        """The file of a chunk that has this `href` of its own, or none."""
        if href not in self._found:
            self._found[href] = self._locate(href or "")
        return self._found[href]

    def _locate(self, href: str, *names: str) -> SourceFile:
        remote = is_absolute(href) and not href.startswith("file:")
        path = unquote(split(href).path) if is_absolute(href) else href
        for name in filter(None, (path.rpartition("/")[2] if remote else path, *names)):
            found = find_file(self.document, name)
            if found is not None and found.uri != self.document.uri:
                return found
        return self._unseen(href if remote else "")

    def _unseen(self, uri: str) -> SourceFile:
        file = SourceFile(self.document.fetcher, Source(uri))
        file.size = MAX_INTEGER
        return file
