"""Finding a file that another one names."""

import os
import posixpath

from zchunkstore.formats.source_file import SourceFile
from zchunkstore.sources.locations import to_uri


def find_file(source: SourceFile, name: str) -> SourceFile | None:
    """A file that `source` names: as it is named, or else beside `source`."""
    name = name.replace("\\", "/")
    if source.local_path:
        path = os.path.join(os.path.dirname(source.local_path), name)
        if os.path.isfile(path):
            return SourceFile.at(source.fetcher, to_uri(os.path.normpath(path)))
    elif not posixpath.isabs(name) and (found := source.find(posixpath.normpath(name))):
        return found
    return source.find(posixpath.basename(name))
