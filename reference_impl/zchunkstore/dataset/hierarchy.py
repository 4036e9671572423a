"""An opened dataset: its groups, arrays and manifests, each read when first needed."""

import os
import warnings
from collections.abc import Callable, Iterator
from copy import copy
from functools import lru_cache, partial
from typing import Any

from zchunkstore.core.documents import Json, dump_json, invalid, typed
from zchunkstore.core.errors import (
    DatasetChangedError,
    InvalidMetadataError,
    LayoutUndeclaredError,
    LimitExceededError,
    ManifestMissingError,
    NodeNotFoundError,
    UnsupportedFeatureError,
    ZChunkStoreWarning,
    located,
)
from zchunkstore.core.keys import FLAT, KeyLayout, join_path, node_path
from zchunkstore.core.limits import MAX_LISTED, MAX_NESTING
from zchunkstore.core.manifest import Manifest
from zchunkstore.core.parsing import parse_manifest
from zchunkstore.core.source import Source
from zchunkstore.core.table import Chunks, ChunkTable
from zchunkstore.core.uris import child, display
from zchunkstore.dataset.catalogue import Catalogue, dataset_uri
from zchunkstore.dataset.dialects import MANIFEST, OldKeys, old_source, old_table
from zchunkstore.dataset.keyed import KeyedChunks
from zchunkstore.dataset.layout import ProbedChunks, listed_layout, say_detected
from zchunkstore.dataset.metadata import ArrayMetadata, GroupMetadata, Metadata
from zchunkstore.dataset.packed import PackedChunks
from zchunkstore.dataset.runs import parse_with_runs, quick_table
from zchunkstore.sources.fetcher import Access, Fetcher
from zchunkstore.sources.locations import Location
from zchunkstore.sources.threads import run_all

__all__ = ["MANIFEST", "Hierarchy"]

_ORDERING = ("bytes", "transpose")


class Hierarchy:
    def __init__(
        self,
        location: Location,
        access: Access | None = None,
        *,
        strict: bool = False,
        fetcher: Fetcher | None = None,
    ) -> None:
        self.uri = dataset_uri(location)
        self.fetcher = fetcher or Fetcher(self.uri, access)
        self.strict = strict
        self.catalogue = Catalogue(self.fetcher, self.uri)
        self.zarr_format = self.catalogue.zarr_format
        self._token = os.urandom(16)
        self._nodes: dict[str, Metadata | None] = {"": self.catalogue.root}
        self._manifests: dict[str, Manifest] = {}
        self._layouts: dict[str, KeyLayout] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """The metadata travels, so that a copy sees the same revision. Manifests do not."""
        state = {name: value for name, value in vars(self).items() if name != "_manifests"}
        return _revive, (state | {"_nodes": {"": self._nodes[""]}},)

    def narrowed(self, path: str) -> "Hierarchy":
        """A copy that serves one array, and is pickled without the metadata of the others."""
        narrow = copy(self)
        narrow.catalogue = self.catalogue.narrowed(path)
        return narrow

    @property
    def consolidated(self) -> bool:
        return self.catalogue.listed is not None

    def name(self, key: str) -> str:
        """A key as messages show it."""
        return self.catalogue.name(key)

    def node(self, path: str) -> Metadata | None:
        if path not in self._nodes and (path := node_path(path)) not in self._nodes:
            if path.count("/") >= MAX_NESTING:
                message = f"{display(self.uri)} has groups more than {MAX_NESTING} deep"
                raise LimitExceededError(message, "MAN-034")
            self._nodes[path] = self.catalogue.node(path)
        return self._nodes[path]

    def array(self, path: str) -> ArrayMetadata:
        node = self.node(path)
        if not isinstance(node, ArrayMetadata):
            raise NodeNotFoundError(f"{display(self.uri)} has no array {path!r}", "MAN-029")
        return node

    def children(self, path: str) -> list[str]:
        """The names of the groups and arrays in a group, also of those that cannot be read."""
        names = self.catalogue.candidates(path)
        return [name for name in names if self._exists(join_path(path, name))]

    def _exists(self, path: str) -> bool:
        try:
            return self.node(path) is not None
        except (InvalidMetadataError, UnsupportedFeatureError):
            return True

    def walk(self, path: str = "") -> Iterator[tuple[str, Metadata]]:
        """The node at `path` and every node below it, parents first."""
        if len(self._nodes) > MAX_LISTED:
            raise LimitExceededError(f"{display(self.uri)} has more than {MAX_LISTED} nodes")
        if (node := self.node(path)) is not None:
            yield path, node
        if isinstance(node, GroupMetadata):
            for name in self.children(path):
                yield from self.walk(join_path(path, name))

    def layout(self, path: str) -> KeyLayout:
        """The array's layout, detected if it is not declared.

        Where storage cannot list, that rests on a sample. The array's manifest does not.
        """
        if (declared := self.array(path).layout) is not None:
            return declared
        if path not in self._layouts:
            chunks = self.manifest(path).chunks
            if isinstance(chunks, ProbedChunks):
                self._layouts[path] = chunks.guess()
            elif isinstance(chunks, KeyedChunks):
                self._layouts[path] = chunks.layout
            elif self.manifest(path).dialect != "versioned":
                self._layouts[path] = self.old_keys(path, self.manifest_document(path)).layout
        return self._layouts.setdefault(path, FLAT)

    def manifest(self, path: str) -> Manifest:
        """Where an array's chunks are. An ordinary Zarr array gets one too."""
        if path not in self._manifests:
            array = self.array(path)
            if self.strict and array.layout is None:
                raise LayoutUndeclaredError(
                    f"{self.name(path)} does not declare its chunk layout. "
                    "To declare it, run `zchunkstore relayout`", "LAY-010",
                )  # fmt: skip
            self._manifests[path] = self._read_manifest(path, array)
        return self._manifests[path]

    def _read_manifest(self, path: str, array: ArrayMetadata) -> Manifest:
        key = join_path(path, MANIFEST)
        with located(lambda: self.name(key)):
            found = self.manifest_document(path)
            if found is not None:
                return self.parse(path, found)
        return Manifest(self._keyed(child(self.uri, path), array), dialect="zarr")

    def _manifest_bytes(self, path: str) -> bytes | None:
        catalogue, key = self.catalogue, join_path(path, MANIFEST)
        if catalogue.single or key in (catalogue.listed or ()):
            return None
        fetch = partial(self.fetcher.get, child(self.uri, key))
        if not catalogue.trusts_copies:
            return fetch()
        steps: list[Callable[[], bytes | None]] = [fetch, partial(self._check_copy, path)]
        return run_all(lambda step: step(), steps, 2)[0]

    def _check_copy(self, path: str) -> None:
        """Consolidated metadata that is out of date must not decide how chunks are decoded."""
        used, own = self.array(path), self.catalogue.own_node(path)
        stale = f"the consolidated metadata of {self.name(path)} is out of date. Consolidate again"
        if own and (not isinstance(own, ArrayMetadata) or _encoding(own) != _encoding(used)):
            raise InvalidMetadataError(stale, "MAN-031")
        if isinstance(own, ArrayMetadata) and own.shape != used.shape:
            warnings.warn(stale, ZChunkStoreWarning, stacklevel=2)

    def manifest_document(self, path: str) -> Json | None:
        """The JSON of the manifest that goes with an array's metadata. None if it has none."""
        data = self._manifest_bytes(path)
        array, key, listed = (
            self.array(path),
            join_path(path, MANIFEST),
            self.catalogue.listed or {},
        )
        if self.catalogue.single or key in listed:
            inner: Json = {} if listed.get(key) is None else typed(listed[key], dict, "$")
            return inner
        if data is None:
            if array.guard is not None:
                message = f"{self.name(key)} is missing. Copy hidden files too, or index again"
                raise ManifestMissingError(message, "MAN-026")
            return None
        document = parse_with_runs(data)
        if _is_current(document, array):
            return document
        # A writer has moved on, and left the manifest that goes with our metadata beside it.
        kept = self.catalogue.fetch(f"{key}.{(array.guard or {})['revision']}", parse_with_runs)
        if kept is None:
            message = f"{self.name(key)} was rewritten after it was opened. Open it again"
            raise DatasetChangedError(message, "MAN-032")
        return kept

    def manifest_uri(self, path: str) -> str:
        """What a manifest's relative references start from."""
        return self.uri if self.catalogue.single else child(self.uri, join_path(path, MANIFEST))

    def parse(self, path: str, document: Json) -> Manifest:
        """`document` as the manifest of the array at `path`."""
        if "zchunkstore" in document:
            return self._versioned(path, document)
        if self.array(path).guard is not None:
            raise invalid(
                "$", "lacks the member 'zchunkstore', which the guard calls for", "MAN-026"
            )
        uri = old_source(document, self.manifest_uri(path))
        if not uri and self.catalogue.single and self.uri.partition("?")[0].endswith(MANIFEST):
            uri = self.uri.partition("?")[0].removesuffix(MANIFEST)
        source = Source(uri if self.fetcher.access.source is None else "")
        table = old_table(document, self.old_keys(path, document), source)
        return Manifest(table, dialect=self.catalogue.dialect or "prototype")

    def old_keys(self, path: str, document: Json | None) -> OldKeys:
        return OldKeys.of(document or {}, self.array(path), path, child(self.uri, path))

    def _versioned(self, path: str, document: Json) -> Manifest:
        array, uri = self.array(path), self.manifest_uri(path)
        if self.fetcher.access.source is not None:
            document = _for_callers_file(document)
        open_packed = partial(PackedChunks, self.fetcher, uri)
        manifest = parse_manifest(
            document, uri, array.shape, array.chunk_shape, open_packed, quick_table
        )
        if bool(manifest.parts) != bool((array.guard or {}).get("parts")):
            raise invalid("$.parts", "must be there exactly if the guard says `parts`", "PRT-006")
        return manifest

    def _keyed(self, folder: str, array: ArrayMetadata) -> Chunks:
        layout = array.layout
        if layout is None and len(array.shape) > 1:
            if 0 in array.grid:
                return ChunkTable.build(array.grid)
            if self.fetcher.names(folder) is None:
                return ProbedChunks(self.fetcher, folder, array.grid)
            if layout := listed_layout(self.fetcher, folder, array.grid):
                say_detected(folder, layout)
        return KeyedChunks(self.fetcher, folder, layout or FLAT, array.grid)


def _is_current(manifest: Json, array: ArrayMetadata) -> bool:
    return (array.guard or {}).get("revision") in (None, manifest.get("revision"))


def _encoding(array: ArrayMetadata) -> tuple[Any, ...]:
    layout, codecs = array.layout or FLAT, [codec["name"] for codec in array.codecs]
    orders = [step["configuration"] for step in array.codecs if step["name"] in _ORDERING]
    return array.dtype, array.chunk_shape, layout, codecs, dump_json(orders), repr(array.fill_value)


def _for_callers_file(manifest: Json) -> Json:
    """The caller's file stands in for a lone source, if the manifest can tell it from another."""
    match manifest.get("sources"):
        case [dict(only)] if only.get("checksums") or only.get("stamp"):
            return manifest | {"sources": [{name: only[name] for name in only if name != "uri"}]}
    return manifest


@lru_cache(maxsize=16)
def _shared_manifests(token: bytes) -> dict[str, Manifest]:
    """Copies of one hierarchy, such as Dask's tasks on a worker, load each manifest once."""
    return {}


def _revive(state: dict[str, Any]) -> Hierarchy:
    hierarchy = Hierarchy.__new__(Hierarchy)
    vars(hierarchy).update(state, _manifests=_shared_manifests(state["_token"]))
    return hierarchy
