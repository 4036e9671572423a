"""Changing the chunk layout of an ordinary Zarr store, which reads right at every step."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from zchunkstore.core.documents import Json, parse_json
from zchunkstore.core.errors import (
    InvalidArgumentError,
    InvalidMetadataError,
    LayoutAmbiguousError,
    UnsupportedFeatureError,
    located,
)
from zchunkstore.core.keys import FLAT, KeyLayout, Shape, join_path
from zchunkstore.core.uris import child, display, parent, split
from zchunkstore.dataset.catalogue import consolidated_nodes
from zchunkstore.dataset.hierarchy import MANIFEST, Hierarchy
from zchunkstore.dataset.keyed import stored_keys
from zchunkstore.dataset.layout import listed_layout
from zchunkstore.dataset.metadata import ArrayMetadata, parsing_metadata
from zchunkstore.sources.fetcher import Access, Fetcher
from zchunkstore.sources.local import local_path
from zchunkstore.sources.local_writing import writing
from zchunkstore.sources.locations import Location
from zchunkstore.sources.progress import Progress, silent
from zchunkstore.sources.threads import run_all

MARKER = ".zrelayout"
"""While this file is in an array's folder, chunks in the undeclared spelling are spare copies."""

_SEPARATORS = {"flat": ".", "nested": "/"}
_BATCH = 256


@dataclass(frozen=True)
class _Array:
    folder: str
    grid: Shape
    old: KeyLayout
    new: KeyLayout
    marked: bool

    @property
    def moves(self) -> bool:
        origin = (0,) * len(self.grid)
        return self.old.key(origin) != self.new.key(origin)


def relayout(
    location: Location,
    to: Literal["flat", "nested"] | None = None,
    *,
    storage_options: dict[str, Any] | None = None,
    progress: Progress = silent,
) -> dict[str, str]:
    """Make every array flat or nested or, with no `to`, declare the layout that each one has.

    Returns each array's layout by path. If this is interrupted, run it again.
    """
    if to not in (None, *_SEPARATORS):
        raise InvalidArgumentError(f"a layout is 'flat' or 'nested', not {to!r}")
    hierarchy = Hierarchy(location, Access(storage_options))
    fetcher = hierarchy.fetcher
    if hierarchy.catalogue.single or fetcher.names(hierarchy.uri) is None:
        raise UnsupportedFeatureError(f"{hierarchy.name('')} is not a folder that can be listed")
    # Everything is read from the nodes' own documents: a run may have stopped before their copies.
    hierarchy.catalogue.listed, hierarchy.catalogue.pinned = None, False
    nodes = dict(hierarchy.walk())
    arrays = {
        path: _plan(hierarchy, path, node, to)
        for path, node in nodes.items()
        if isinstance(node, ArrayMetadata)
    }
    groups = [child(hierarchy.uri, path) for path in nodes if path not in arrays]
    store = _Store(fetcher, hierarchy.zarr_format, [*groups, *_groups_above(hierarchy)])
    store.change(list({_real(array.folder): array for array in arrays.values()}.values()), progress)
    return {path: "nested" if a.new.separator == "/" else "flat" for path, a in arrays.items()}


def _real(folder: str) -> str:
    """An array that links make visible twice must be changed once."""
    return os.path.realpath(local_path(folder)) if folder.startswith("file:") else folder


def _other(layout: KeyLayout) -> KeyLayout:
    return replace(layout, separator="/" if layout.separator == "." else ".")


def _plan(hierarchy: Hierarchy, path: str, array: ArrayMetadata, to: str | None) -> _Array:
    fetcher, folder = hierarchy.fetcher, child(hierarchy.uri, path)
    if array.guard is not None or fetcher.identify(child(folder, MANIFEST)):
        raise UnsupportedFeatureError(
            f"{display(folder)} has a manifest, and so no chunk files to move"
        )
    marked, old = fetcher.identify(child(folder, MARKER)) is not None, array.layout
    if old is None:
        old = (listed_layout(fetcher, folder, array.grid) if len(array.grid) > 1 else None) or FLAT
    plan = _Array(folder, array.grid, old, _other(old), marked)
    if plan.moves and not marked and any(stored_keys(fetcher, folder, plan.new, array.grid)):
        raise LayoutAmbiguousError(
            f"{display(folder)} declares the separator {old.separator!r}, but has chunks with the "
            "other. Remove them, or correct its metadata", "LAY-011",
        )  # fmt: skip
    return replace(plan, new=replace(old, separator=_SEPARATORS.get(to or "", old.separator)))


def _groups_above(hierarchy: Hierarchy) -> Iterator[str]:
    """They may hold consolidated copies of the metadata that changes."""
    folder, name = hierarchy.uri, "zarr.json" if hierarchy.zarr_format == 3 else ".zgroup"
    while split(folder).path.strip("/"):
        folder = parent(folder)
        if not hierarchy.fetcher.identify(child(folder, name)):
            return
        yield folder


@dataclass(frozen=True)
class _Store:
    fetcher: Fetcher
    zarr_format: int
    groups: Sequence[str]

    def change(self, arrays: Sequence[_Array], progress: Progress) -> None:
        self._declare({array.folder: array.old for array in arrays})
        for array in arrays:
            if array.marked:
                self._remove_spares(array, _other(array.old))
        moving = [array for array in arrays if array.moves]
        copies = []
        for array in moving:
            self.fetcher.put(child(array.folder, MARKER), b"")
            copies += [
                (child(array.folder, key), child(array.folder, array.new.key(at)))
                for key, at in stored_keys(self.fetcher, array.folder, array.old, array.grid)
            ]
        for done in range(0, len(copies), _BATCH):
            progress(done, len(copies))
            run_all(self._copy, copies[done : done + _BATCH], self._workers(copies[0][0]))
        self._declare({array.folder: array.new for array in arrays})
        for array in moving:
            self._remove_spares(array, array.old)

    def _workers(self, uri: str) -> int:
        return 1 if uri.startswith("file:") else 16

    def _copy(self, pair: tuple[str, str]) -> None:
        if pair[0].startswith("file:"):
            old, new = map(local_path, pair)
            with writing(new):
                os.makedirs(os.path.dirname(new), exist_ok=True)
            # A link may be relative, and would lead nowhere from the new folder.
            with suppress(OSError):
                return os.link(os.path.realpath(old), new)
        if (data := self.fetcher.get(pair[0], 2**53)) is not None:
            self.fetcher.put(pair[1], data)

    def _remove_spares(self, array: _Array, layout: KeyLayout) -> None:
        keys = [key for key, _ in stored_keys(self.fetcher, array.folder, layout, array.grid)]
        spares = [child(array.folder, key) for key in keys]
        run_all(self.fetcher.delete, spares, self._workers(array.folder))
        if array.folder.startswith("file:"):
            _prune(local_path(array.folder))
        self.fetcher.delete(child(array.folder, MARKER))

    def _declare(self, layouts: dict[str, KeyLayout]) -> None:
        """In each array's own metadata first, and then in every consolidated copy."""
        own, copies = (
            ("zarr.json", "zarr.json") if self.zarr_format == 3 else (".zarray", ".zmetadata")
        )
        by_place = {_real(folder.rstrip("/")): layout for folder, layout in layouts.items()}
        for folder, name in [(at, own) for at in layouts] + [(at, copies) for at in self.groups]:
            uri = child(folder, name)
            if (data := self.fetcher.get(uri)) is None:
                if folder in layouts:
                    raise InvalidMetadataError(f"{display(uri)} is missing")
                continue
            with located(display(uri)), parsing_metadata():
                document = parse_json(data)
                before = json.dumps(document)
                for path, node in [("", document)] if folder in layouts else _copies(document):
                    if layout := by_place.get(_real(child(folder, path).rstrip("/"))):
                        _set_layout(node, layout)
            if json.dumps(document) != before:
                self.fetcher.put(uri, json.dumps(document, indent=2).encode())


def _prune(folder: str) -> None:
    """Remove the folders of nested keys that are now empty."""
    for path, _, files in os.walk(folder, topdown=False):
        name = os.path.basename(path)
        if not files and (name == "c" or name.isdigit()):
            with suppress(OSError):
                os.rmdir(path)


def _copies(document: Json) -> Iterator[tuple[str, Json]]:
    if "zarr_consolidated_format" not in document:
        yield from consolidated_nodes(document)
    for key, node in document.get("metadata", {}).items():
        if key == join_path(path := key.rpartition("/")[0], ".zarray"):
            yield path, node


def _set_layout(node: Json, layout: KeyLayout) -> None:
    if node["zarr_format"] == 2:
        node["dimension_separator"] = layout.separator
    else:
        name = "default" if layout.prefixed else "v2"
        node["chunk_key_encoding"] = {
            "name": name,
            "configuration": {"separator": layout.separator},
        }
