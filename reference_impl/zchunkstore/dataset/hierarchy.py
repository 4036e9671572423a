"""An opened dataset: its groups, arrays and manifests, each read when first needed."""

import os
from collections.abc import Iterator
from functools import cached_property, lru_cache, partial
from typing import Any

from zchunkstore.core.documents import Json, parse_json
from zchunkstore.core.errors import (
    DatasetChangedError,
    InvalidManifestError,
    ManifestMissingError,
    NodeNotFoundError,
    UnsupportedFeatureError,
    located,
)
from zchunkstore.core.keys import KeyLayout, join_path, node_path
from zchunkstore.core.manifest import Manifest
from zchunkstore.core.parsing import parse_manifest
from zchunkstore.core.uris import child, display
from zchunkstore.dataset.keyed import KeyedChunks
from zchunkstore.dataset.metadata import (
    ArrayMetadata,
    GroupMetadata,
    Metadata,
    parse_v3,
    parsing_metadata,
)
from zchunkstore.dataset.metadata_v2 import parse_v2_array
from zchunkstore.dataset.packed import PackedChunks
from zchunkstore.sources.fetcher import Access, Fetcher
from zchunkstore.sources.local import Location, to_uri

MANIFEST = ".zchunkstore"


class Hierarchy:
    def __init__(
        self, location: Location, access: Access | None = None, *, strict: bool = False
    ) -> None:
        self.uri = to_uri(location, folder=True)
        self.fetcher = Fetcher(self.uri, access)
        self.strict = strict
        self._token = os.urandom(16)
        self._nodes: dict[str, Metadata | None] = {}
        self._manifests: dict[str, Manifest] = {}
        self._consolidated: Json | None = None
        self.zarr_format = 3
        if root := self._fetch("zarr.json"):
            with located(self.name("zarr.json")), parsing_metadata():
                if listed := root.get("consolidated_metadata"):
                    self._consolidated = {
                        f"{path}/zarr.json": node for path, node in listed["metadata"].items()
                    }
                self._nodes[""] = parse_v3(root)
        else:
            self.zarr_format = 2
            if listed := self._fetch(".zmetadata"):
                self._consolidated = listed["metadata"]
        if self.node("") is None:
            raise NodeNotFoundError(
                f"{display(self.uri)} is not a dataset. To make one, run `zchunkstore index`"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        """The metadata travels, so that a copy sees the same revision. Manifests do not."""
        state = {name: value for name, value in vars(self).items() if name != "_manifests"}
        return _revive, (state | {"_nodes": {"": self._nodes[""]}},)

    @property
    def consolidated(self) -> bool:
        return self._consolidated is not None

    def name(self, key: str) -> str:
        """A key as messages show it."""
        return display(child(self.uri, key))

    def _fetch(self, key: str) -> Json | None:
        data = self.fetcher.get(child(self.uri, key))
        with located(self.name(key)):
            return None if data is None else parse_json(data)

    def document(self, key: str) -> Json | None:
        return self._fetch(key) if self._consolidated is None else self._consolidated.get(key)

    def node(self, path: str) -> Metadata | None:
        path = node_path(path)
        if path not in self._nodes:
            with located(self.name(path)):
                self._nodes[path] = self._read_node(path)
        return self._nodes[path]

    def _read_node(self, path: str) -> Metadata | None:
        if self.zarr_format == 3:
            document = self.document(join_path(path, "zarr.json"))
            return None if document is None else parse_v3(document)
        if (document := self.document(join_path(path, ".zarray"))) is not None:
            return parse_v2_array(document, self.document(join_path(path, ".zattrs")) or {})
        if self.document(join_path(path, ".zgroup")) is not None:
            return GroupMetadata(self.document(join_path(path, ".zattrs")) or {}, 2)
        return None

    def array(self, path: str) -> ArrayMetadata:
        node = self.node(path)
        if not isinstance(node, ArrayMetadata):
            raise NodeNotFoundError(f"{display(self.uri)} has no array {path!r}")
        return node

    @cached_property
    def _consolidated_children(self) -> dict[str, dict[str, None]]:
        children: dict[str, dict[str, None]] = {}
        for key in self._consolidated or ():
            parent, _, name = key.rpartition("/")[0].rpartition("/")
            if name:
                children.setdefault(parent, {})[name] = None
        return children

    def children(self, path: str) -> list[str]:
        """The names of the groups and arrays in a group."""
        if self._consolidated is not None:
            names = list(self._consolidated_children.get(path, ()))
        elif (listed := self.fetcher.names(child(self.uri, path))) is not None:
            names = [name[:-1] for name in listed if name.endswith("/")]
        else:
            raise UnsupportedFeatureError(
                f"{self.name(path)} cannot be listed. Consolidate its metadata"
            )
        return [name for name in names if self.node(join_path(path, name)) is not None]

    def walk(self, path: str = "") -> Iterator[tuple[str, Metadata]]:
        """The node at `path` and every node below it, parents first."""
        if (node := self.node(path)) is not None:
            yield path, node
        if isinstance(node, GroupMetadata):
            for name in self.children(path):
                yield from self.walk(join_path(path, name))

    def layout(self, path: str) -> KeyLayout:
        return self.array(path).layout or KeyLayout()

    def manifest(self, path: str) -> Manifest:
        """Where an array's chunks are. An ordinary Zarr array gets one too."""
        if path not in self._manifests:
            self._manifests[path] = self._read_manifest(path, self.array(path))
        return self._manifests[path]

    def _read_manifest(self, path: str, array: ArrayMetadata) -> Manifest:
        key = join_path(path, MANIFEST)
        document = self._fetch(key)
        revision = (array.guard or {}).get("revision")
        if document is not None and revision not in (None, document.get("revision")):
            # A writer has moved on, and left the manifest that goes with our metadata beside it.
            document = self._fetch(f"{key}.{revision}")
            if document is None:
                raise DatasetChangedError(
                    f"{self.name(path)} was rewritten after it was opened. Open it again"
                )
        if document is None:
            if array.guard is not None:
                raise ManifestMissingError(
                    f"{self.name(key)} is missing. Copy hidden files too, or index again"
                )
            chunks = KeyedChunks(self.fetcher, child(self.uri, path), self.layout(path), array.grid)
            return Manifest(chunks, dialect="zarr")
        uri = child(self.uri, key)
        with located(self.name(key)):
            manifest = parse_manifest(
                document,
                uri,
                array.shape,
                array.chunk_shape,
                partial(PackedChunks, self.fetcher, uri),
            )
            if bool(manifest.parts) != bool((array.guard or {}).get("parts")):
                raise InvalidManifestError(
                    "the guard must say `parts` exactly when the manifest has them"
                )
        return manifest


@lru_cache(maxsize=16)
def _shared_manifests(token: bytes) -> dict[str, Manifest]:
    """Copies of one hierarchy, such as Dask's tasks on a worker, load each manifest once."""
    return {}


def _revive(state: dict[str, Any]) -> Hierarchy:
    hierarchy = Hierarchy.__new__(Hierarchy)
    vars(hierarchy).update(state, _manifests=_shared_manifests(state["_token"]))
    return hierarchy
