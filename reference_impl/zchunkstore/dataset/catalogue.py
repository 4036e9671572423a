"""Where a dataset's metadata is: in a file a node, consolidated, or in a single document."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from functools import cached_property
from urllib.parse import unquote

from zchunkstore.core.documents import Json, parse_json
from zchunkstore.core.errors import (
    LimitExceededError,
    NodeNotFoundError,
    SourceUnavailableError,
    UnsupportedFeatureError,
    ZChunkStoreWarning,
    located,
)
from zchunkstore.core.keys import join_path
from zchunkstore.core.limits import MAX_NESTING
from zchunkstore.core.uris import child, display, parent
from zchunkstore.dataset.dialects import MANIFEST, NODE_DOCUMENTS, is_single_document, unfold
from zchunkstore.dataset.metadata import GUARD, GroupMetadata, Metadata, parse_v3, parsing_metadata
from zchunkstore.dataset.metadata_v2 import parse_v2_array, parse_v2_attributes
from zchunkstore.dataset.runs import parse_with_runs
from zchunkstore.sources.fetcher import Fetcher
from zchunkstore.sources.local import local_path
from zchunkstore.sources.locations import Location, to_uri

_OWN_DOCUMENTS = (*NODE_DOCUMENTS, ".zmetadata", ".zattrs", MANIFEST)
_DOCUMENT_ENDINGS = (".json", MANIFEST)
_LARGEST_GUESS = 16 * 2**20
"""A file with any other name is most likely a source, and not worth fetching past this size."""
_OPENS_AN_OBJECT = re.compile(rb"[\s\0\xef\xbb\xbf\xfe\xff]*\{")


def dataset_uri(location: Location) -> str:
    """A dataset's URI. One of its own documents, such as `zarr.json`, stands for the folder."""
    name = os.fspath(location).partition("?")[0].rpartition("/")[2]
    if name in _OWN_DOCUMENTS:
        base, mark, query = to_uri(location).partition("?")
        return parent(base).removesuffix("/") + mark + query
    return to_uri(location, folder=not name.endswith(MANIFEST))


def guessed_document(fetcher: Fetcher, uri: str) -> bytes | None:
    """The file at a location that is not named like a document, if it looks like one."""
    with suppress(LimitExceededError, SourceUnavailableError):
        if (data := fetcher.get(uri, _LARGEST_GUESS)) and _OPENS_AN_OBJECT.match(data):
            return data
    return None


def consolidated_nodes(group: Json, prefix: str = "") -> Iterator[tuple[str, Json]]:
    """The path and `zarr.json` of each node that a group lists, be the list flat or nested."""
    for path, node in (group.get("consolidated_metadata") or {}).get("metadata", {}).items():
        if node.get("consolidated_metadata"):
            yield from consolidated_nodes(node, f"{prefix}{path}/")
        yield prefix + path, node


class Catalogue:
    def __init__(self, fetcher: Fetcher, uri: str) -> None:
        self.fetcher, self.uri = fetcher, uri
        self.listed: Json | None = None
        """Consolidated documents, by key."""
        self.pinned = False
        """Whether `listed` is the dataset, and not just a copy that may be out of date."""
        self.dialect: str | None = None
        """Set where manifests lie inside another document."""
        self.single = False
        self.zarr_format = 3
        root = self._open()
        if root is None:
            absent = uri.startswith("file:") and not os.path.exists(local_path(uri))
            fault = "does not exist" if absent else "is not a dataset"
            message = f"{display(uri)} {fault}. To make a dataset, run `zchunkstore index`"
            raise NodeNotFoundError(message, "MAN-029")
        self.root = root

    def narrowed(self, path: str) -> "Catalogue":
        narrow = copy(self)
        vars(narrow).pop("_listed_children", None)
        if (listed := self.listed) is not None:
            keys = (join_path(path, name) for name in _OWN_DOCUMENTS)
            narrow.listed = {key: listed[key] for key in keys if key in listed}
        return narrow

    def name(self, key: str) -> str:
        return display(child(self.uri, key))

    def fetch(self, key: str, parse: Callable[[bytes], Json] = parse_json) -> Json | None:
        data = self.fetcher.get(uri := child(self.uri, key))
        with located(lambda: display(uri)):
            return None if data is None else parse(data)

    def _open(self) -> Metadata | None:
        if self.uri.partition("?")[0].endswith(_DOCUMENT_ENDINGS):
            return self._open_document(self.fetcher.get(self.uri)) or self._open_folder()
        return self._open_folder() or self._open_document(guessed_document(self.fetcher, self.uri))

    def _open_folder(self) -> Metadata | None:
        if (root := self.fetch("zarr.json")) is not None:
            with located(lambda: self.name("zarr.json")), parsing_metadata():
                if root.get("consolidated_metadata"):
                    self.listed = {f"{at}/zarr.json": node for at, node in consolidated_nodes(root)}
                    self.pinned = GUARD in root
                return parse_v3(root)
        self.zarr_format = 2
        if (copies := self.fetch(".zmetadata", parse_with_runs)) is not None:
            with located(lambda: self.name(".zmetadata")), parsing_metadata():
                self.listed = dict(copies["metadata"])
                if any(key.endswith(MANIFEST) for key in self.listed):
                    self.listed, self.dialect = unfold({"zarr_consolidated_format": 1} | copies)
            self.pinned = bool(self.dialect) or (self._local and not self.own_node(""))
        return self.node("")

    def _open_document(self, data: bytes | None) -> Metadata | None:
        if data is None:
            return None
        with located(lambda: display(self.uri)):
            if not is_single_document(document := parse_with_runs(data)):
                raise NodeNotFoundError(
                    "this file holds no Zarr metadata. Open the folder of a dataset or, for "
                    "kerchunk's references, run `zchunkstore convert`", "DIA-011",
                )  # fmt: skip
            self.listed, self.dialect = unfold(document)
        self.pinned = self.single = True
        self.zarr_format = 3 if "zarr.json" in self.listed else 2
        return self.node("")

    @property
    def _local(self) -> bool:
        return self.uri.startswith(("file:", "memory:"))

    @property
    def trusts_copies(self) -> bool:
        """Whether nodes come from a copy that may be stale, because each request costs."""
        return self.listed is not None and not self.pinned and not self._local

    def node(self, path: str) -> Metadata | None:
        if self.listed is None:
            return self.own_node(path)
        if self.pinned:
            return self.listed_node(path)
        if self.trusts_copies:
            return self.listed_node(path) or self.own_node(path)
        own = self.own_node(path)
        return own or (self.listed_node(path) if self._names(path) else None)

    def own_node(self, path: str) -> Metadata | None:
        return self._parse(path, self.fetch)

    def listed_node(self, path: str) -> Metadata | None:
        return self._parse(path, (self.listed or {}).get)

    def _parse(self, path: str, read: Callable[[str], Json | None]) -> Metadata | None:
        with located(lambda: self.name(path)):
            if self.zarr_format == 3:
                document = read(join_path(path, "zarr.json"))
                return None if document is None else parse_v3(document)
            document = read(join_path(path, ".zarray"))
            if document is None and read(join_path(path, ".zgroup")) is None:
                return None
            attributes = parse_v2_attributes(read(join_path(path, ".zattrs")))
            if document is None:
                return GroupMetadata(attributes, 2)
            return parse_v2_array(document, attributes)

    def _names(self, path: str) -> list[str] | None:
        return self.fetcher.names(child(self.uri, path))

    @cached_property
    def _listed_children(self) -> dict[str, dict[str, None]]:
        children: dict[str, dict[str, None]] = {}
        for key in self.listed or ():
            above, _, name = key.rpartition("/")[0].rpartition("/")
            if name:
                children.setdefault(above, {})[name] = None
        return children

    def candidates(self, path: str) -> list[str]:
        """The names in a group that may be nodes."""
        listed = self._listed_children.get(path, {})
        if self.pinned or self.trusts_copies:
            return list(listed)
        if (names := self._names(path)) is None:
            return self._listed_above(path)
        folders = [name[:-1] for name in names if name.endswith("/") and "\\" not in name]
        return [name for name in listed | dict.fromkeys(folders) if not self._loops(path, name)]

    def _loops(self, path: str, name: str) -> bool:
        """Whether a folder is a link to one of the groups that lead to it."""
        root = local_path(self.uri)
        if not self.uri.startswith("file:") or not os.path.islink(link := f"{root}/{path}/{name}"):
            return False
        names = path.split("/")
        above = (os.path.join(root, *names[:depth]) for depth in range(len(names) + 1))
        if loops := os.path.realpath(link) in map(os.path.realpath, above):
            message = (
                f"{self.name(join_path(path, name))} links to a group above it, and is left out"
            )
            warnings.warn(message, ZChunkStoreWarning, stacklevel=2)
        return loops

    def _listed_above(self, path: str) -> list[str]:
        """Where storage cannot list: the names that this group, or one above, consolidates."""
        folder, _, query = child(self.uri, path).partition("?")
        inner = ""
        for _ in range(MAX_NESTING):
            try:
                above = Catalogue(self.fetcher, folder.rstrip("/") + (query and f"?{query}"))
            except NodeNotFoundError:
                break
            if above.listed is not None:
                return list(above._listed_children.get(inner, ()))
            if folder.rstrip("/").count("/") < 3:
                break
            inner = join_path(unquote(folder.rstrip("/").rpartition("/")[2]), inner)
            folder = parent(folder)
        raise UnsupportedFeatureError(
            f"{self.name(path)} cannot be listed. Consolidate its metadata, or name an array"
        )
