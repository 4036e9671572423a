"""What a view stores: the document `.view`, and partitions in our form or in zcollection's."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import quote

from zchunkstore.collection.committing import Committer
from zchunkstore.collection.folder import Folder
from zchunkstore.collection.partition import (
    RECORD,
    Partition,
    StoredArray,
    count_rows,
    digest,
)
from zchunkstore.collection.schema import (
    EXTENSION,
    Variable,
    describe_variables,
    extension_of,
    parse_variables,
)
from zchunkstore.core.documents import Json, dump_json, parse_json
from zchunkstore.core.errors import NodeNotFoundError, UnsupportedFeatureError
from zchunkstore.core.uris import resolve
from zchunkstore.sources.locations import relative

VIEW = ".view"
AXIS_HASH = ".axis"
"""In a fingerprint: the SHA-256 of the axis values, which is all that zcollection records."""

_NO_FILTER = re.compile(rb"(\x80[\x02-\x05])?N\.")
"""None as pickle writes it. Bytes are compared, and nothing is ever unpickled."""


@dataclass(frozen=True)
class ViewDocument:
    bases: list[str]
    """References to the collection, to be tried in order."""
    filters: str | None
    variables: Mapping[str, Variable]
    stored: bytes = b""

    def dump(self) -> bytes:
        dataset, extension = describe_variables(self.variables.values())
        ours = extension | {"base": self.bases, "filters": self.filters}
        return dump_json({"metadata": dataset, EXTENSION: ours})


def references(view: str, base: str) -> list[str]:
    """Relative, for a view that is moved with its base, and absolute, for one moved alone."""
    return list(dict.fromkeys([relative(f"{view}/{VIEW}", base), base]))


def locate_bases(folder: Folder, document: ViewDocument) -> list[str]:
    return [resolve(folder.locate(VIEW), base).removesuffix("/") for base in document.bases]


def read_view(folder: Folder) -> ViewDocument:
    data = folder.get(VIEW)
    if data is None:
        raise NodeNotFoundError(f"{folder.show()} is not a view: it has no {VIEW}")
    with folder.parsing(VIEW):
        document = parse_json(data)
        extension = extension_of(document)
        variables = parse_variables(document["metadata"], extension)
        if extension:
            bases = [base + "" for base in extension["base"]]
            return ViewDocument(bases, extension["filters"], variables, data)
        if not _NO_FILTER.fullmatch(base64.b64decode(document["filters"])):
            raise UnsupportedFeatureError(
                "its filter is a pickle, which is never loaded. Clear the filter with "
                "zcollection, or make the view again with create_view",
                "COL-027",
            )
        return ViewDocument(_foreign_bases(folder, document), None, variables, data)


def _foreign_bases(folder: Folder, document: Json) -> list[str]:
    """zcollection records both paths without a scheme, and a file system that is not built here."""
    protocol = document["view_ref"]["fs"]["protocol"]
    protocol = protocol if isinstance(protocol, str) else protocol[0]
    view, base = document["base_dir"], document["view_ref"]["path"]
    if protocol not in ("file", "local"):
        view, base = (f"{protocol}://{quote(path.lstrip('/'))}" for path in (view, base))
        return references(view, base) if folder.uri.startswith(f"{protocol}:") else [base]
    view, base = (f"file://{quote(str('/' / PurePosixPath(path)))}" for path in (view, base))
    return references(view, base)


@dataclass(frozen=True)
class ViewCommitter(Committer):
    def read(self, path: str) -> Partition | None:
        if self.folder.get(path, RECORD) is None:
            note = self.folder.get_json(path, ".checksum", ".zattrs")
            if note is not None:
                with self.folder.parsing(path):
                    return self._foreign(path, note["checksum"])
        return super().read(path)

    def _foreign(self, path: str, axis_hash: str) -> Partition:
        """zcollection keeps a view's arrays without a `.zmetadata`."""
        arrays = {}
        for name in (item[:-1] for item in self.folder.names(path) if item[0] != "."):
            zarray, zattrs = (self.folder.get_json(path, name, n) for n in (".zarray", ".zattrs"))
            if zarray is not None and zattrs is not None:
                arrays[name] = StoredArray(zarray, zattrs, None)
        sources = {name: {path: {AXIS_HASH: axis_hash}} for name in arrays}
        rows = count_rows(arrays, self.dimension) or 1
        return Partition(path, rows, arrays, computed_from=sources, foreign=digest(b""))
