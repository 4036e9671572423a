"""A dataset in memory: what a scanner returns and a writer takes."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from zchunkstore.core.errors import InvalidNameError, ZChunkStoreError
from zchunkstore.core.manifest import Manifest
from zchunkstore.core.source import Attachment, Source
from zchunkstore.core.uris import child, resolve
from zchunkstore.dataset.hierarchy import Hierarchy
from zchunkstore.dataset.metadata import ArrayMetadata
from zchunkstore.sources.backend import NETWORK
from zchunkstore.sources.threads import run_all

_AWKWARD = re.compile(r"[/\\\x00-\x1f]|^\.(?=\.*$|z|draft-)|^_(?=_)|^z(?=arr\.json$)")
_LONGEST_NAME = 255


def safe_name(name: str) -> str:
    """A name that Zarr and file systems accept. Only characters that would not do become %XX."""
    escaped = _AWKWARD.sub(lambda match: f"%{ord(match[0]):02X}", name) or "%"
    if len(encoded := escaped.encode(errors="surrogateescape")) > _LONGEST_NAME:
        import hashlib

        return f"{encoded[:200].decode(errors='ignore')}~{hashlib.sha256(encoded).hexdigest()[:16]}"
    return escaped


def safe_path(path: str) -> str:
    return "/".join(safe_name(name) for name in path.split("/") if name)


@dataclass(frozen=True)
class VirtualArray:
    metadata: ArrayMetadata
    manifest: Manifest


@dataclass
class VirtualDataset:
    groups: dict[str, Mapping[str, Any]] = field(default_factory=lambda: {"": {}})
    """The attributes of each group, by path. The root is ""."""
    arrays: dict[str, VirtualArray] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    """What a scanner could not reference, and why."""
    attachments: dict[str, Attachment] = field(default_factory=dict)
    """What tools keep with the dataset, such as the list of files that it was combined from."""
    revision: str | None = None
    """The stored revision that this was loaded from."""

    def add_group(self, path: str, attributes: Mapping[str, Any] | None = None) -> None:
        """Add a group and the groups above it, or set the attributes of one."""
        path = safe_path(path)
        if path in self.arrays:
            raise InvalidNameError(f"{path!r} is both an array and a group")
        if path not in self.groups:
            self.add_group(path.rpartition("/")[0])
        self.groups[path] = self.groups.get(path, {}) if attributes is None else attributes

    def add_array(self, path: str, array: VirtualArray) -> None:
        path = safe_path(path)
        if path in self.arrays or path in self.groups:
            raise InvalidNameError(f"two things are named {path!r}")
        self.add_group(path.rpartition("/")[0])
        self.arrays[path] = array

    def skip(self, path: str, reason: str) -> None:
        self.skipped[safe_path(path)] = reason

    def map_sources(self, change: Callable[[Source], Source]) -> "VirtualDataset":
        arrays = {
            path: VirtualArray(array.metadata, array.manifest.map_sources(change))
            for path, array in self.arrays.items()
        }
        return replace(self, arrays=arrays)


def prefetch(hierarchy: Hierarchy) -> None:
    """Fetch a remote dataset's manifests together, for whoever is to go through all of them."""

    def fetch(path: str) -> None:
        if (manifest := hierarchy.manifest(path)).dialect != "zarr":
            manifest.chunks.load()

    if not hierarchy.uri.startswith("file:"):
        # What fails here fails again in its turn, where it can be reported.
        with suppress(ZChunkStoreError):
            paths = [path for path, node in hierarchy.walk() if isinstance(node, ArrayMetadata)]
            run_all(fetch, paths, NETWORK.in_flight)


def load_dataset(hierarchy: Hierarchy) -> VirtualDataset:
    """All of a stored dataset, to change it and write it again."""
    prefetch(hierarchy)
    dataset = VirtualDataset(groups={})
    for path, node in hierarchy.walk():
        if isinstance(node, ArrayMetadata):
            dataset.arrays[path] = VirtualArray(node, hierarchy.manifest(path))
        else:
            dataset.groups[path] = node.attributes
        if not path and node.guard:
            base = child(hierarchy.uri, "zarr.json")
            dataset.revision = node.guard.get("revision")
            dataset.attachments = {
                name: resolve(base, uri) for name, uri in node.guard.get("attachments", {}).items()
            }
    if not hierarchy.fetcher.policy.trusted:
        # Written to local disk, a remote dataset would be trusted with whatever it points to.
        for uri in _locations(dataset):
            hierarchy.fetcher.check(uri)
    return dataset


def _locations(dataset: VirtualDataset) -> set[str]:
    found: list[Attachment] = list(dataset.attachments.values())
    for array in dataset.arrays.values():
        for source in array.manifest.sources():
            found += [source.uri, *source.seek_points.values()]
            found += [source.checksums.values] if source.checksums else []
    return {location for location in found if isinstance(location, str)}
