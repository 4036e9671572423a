"""Writing a dataset so that readers see the old one or the new one, whenever the writer dies.

The root `zarr.json` names the revision of every manifest, and replacing it is the commit.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import replace

from zchunkstore.core.documents import parse_json
from zchunkstore.core.errors import ConflictError
from zchunkstore.core.keys import join_path, node_path
from zchunkstore.core.source import Source
from zchunkstore.core.uris import child, display
from zchunkstore.dataset.hierarchy import MANIFEST
from zchunkstore.dataset.metadata import GUARD, parsing_metadata
from zchunkstore.dataset.serialising import ATTACHMENTS, Files, ManifestForm, Serialiser
from zchunkstore.dataset.targets import drafted_folder, require_replaceable
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.sources.fetcher import Access, Fetcher
from zchunkstore.sources.local import local_path
from zchunkstore.sources.locations import Location, to_uri
from zchunkstore.sources.threads import run_all

LOCK = ".zlock"

_ATTACHMENT_NAME = re.compile(re.escape(ATTACHMENTS).encode() + rb'/([^"/]+)')
_REVISION = re.compile(rb'"revision"\s*:\s*"([0-9a-z]+)"')


def check_target(fetcher: Fetcher, uri: str, overwrite: bool) -> bool:
    """Whether a dataset is at `uri` already. Fails if writing there would lose anything."""
    root = fetcher.get(child(uri, "zarr.json"))
    is_dataset = root is not None and GUARD in parse_json(root)
    if root is not None or fetcher.identify(uri) or _holds_other_files(fetcher, uri):
        require_replaceable(uri, "a zchunkstore dataset", is_that=is_dataset, overwrite=overwrite)
    return is_dataset


def _holds_other_files(fetcher: Fetcher, uri: str) -> bool:
    """The attachments folder is written first, so it marks what a killed writer left behind."""
    names = set(fetcher.names(uri) or ())
    return bool(names - {LOCK}) and f"{ATTACHMENTS}/" not in names


def write_dataset(
    dataset: VirtualDataset,
    target: Location,
    *,
    overwrite: bool = False,
    replaces: str | None = None,
    form: ManifestForm = "auto",
    access: Access | None = None,
) -> None:
    """Store `dataset`. With `replaces`, only if that is still the revision at `target`."""
    uri = to_uri(target, folder=True)
    # Attachments are copied from wherever the dataset was loaded, and were checked then.
    fetcher = Fetcher(uri, access and replace(access, mirrors=None, source=None), trusted=True)
    overwrite = overwrite or replaces is not None
    exists = check_target(fetcher, uri, overwrite)
    files = Serialiser(fetcher, uri, form).serialise(dataset)
    if not exists and replaces is None and uri.startswith("file:") and not fetcher.names(uri):
        with drafted_folder(local_path(uri)) as draft:
            _write_new(draft, files.attachments | files.manifests | files.metadata)
            _write_new(draft, {"zarr.json": files.root})
        return
    with fetcher.lock(child(uri, LOCK)):
        check_target(fetcher, uri, overwrite)
        _Update(fetcher, uri, files).commit(replaces)


def _write_new(folder: str, files: dict[str, bytes]) -> None:
    """Nobody reads a draft, so its files need not each appear whole."""
    for name in dict.fromkeys(key.rpartition("/")[0] for key in files):
        os.makedirs(f"{folder}/{name}", exist_ok=True)
    for key, data in files.items():
        with open(f"{folder}/{key}", "wb") as file:
            file.write(data)


class _Update:
    def __init__(self, fetcher: Fetcher, uri: str, files: Files) -> None:
        self.fetcher, self.uri, self.files = fetcher, uri, files
        self.workers = fetcher.medium(Source(uri)).in_flight
        self.old_root = fetcher.get(child(uri, "zarr.json"))
        self.old_nodes = _nodes(self.old_root) if self.old_root else {}

    def commit(self, replaces: str | None) -> None:
        if replaces is not None and self.old_nodes.get("", (None, None))[1] != replaces:
            raise ConflictError(
                f"another writer changed {display(self.uri)} meanwhile. Run this again"
            )
        if self.old_root is None:
            self._put({f"{ATTACHMENTS}/started": b""})
        self._put(self.files.attachments)
        arrays = [
            (path, revision) for path, (kind, revision) in self.old_nodes.items() if kind == "array"
        ]
        kept = run_all(self._keep_manifest, arrays, self.workers)
        if self._pins_its_arrays():
            self._put(self.files.manifests)
            self._put(self.files.metadata)
            self._put({"zarr.json": self.files.root})
        else:
            self._commit_first()
        self._sweep([*kept, *self.files.manifests.values(), self.files.root, self.old_root or b""])

    def _pins_its_arrays(self) -> bool:
        """Whether readers of the old root will ignore the new manifests and metadata."""
        if self.old_root is None:
            return True
        if self.old_nodes[""][0] == "group" and b'"consolidated_metadata"' not in self.old_root:
            return False
        return all(revision for kind, revision in self.old_nodes.values() if kind == "array")

    def _commit_first(self) -> None:
        """For a dataset of another writer: nothing of it is touched until the root is replaced."""
        revisions = _nodes(self.files.root)
        for key, manifest in self.files.manifests.items():
            if self.fetcher.identify(child(self.uri, key)):
                key = f"{key}.{revisions[key.rpartition('/')[0]][1]}"
            self._put({key: manifest})
        self._put({"zarr.json": self.files.root})
        self._put(self.files.manifests)
        self._put(self.files.metadata)

    def _put(self, files: dict[str, bytes]) -> None:
        run_all(
            lambda key: self.fetcher.put(child(self.uri, key), files[key]),
            list(files),
            self.workers,
        )

    def _keep_manifest(self, array: tuple[str, str | None]) -> bytes:
        """Copy the committed manifest aside, for readers that hold the committed metadata."""
        path, revision = array
        if not str(revision).isalnum():
            return b""
        key = join_path(path, MANIFEST)
        current = self.fetcher.get(child(self.uri, key)) or b""
        found = _REVISION.search(current)
        if found is None or found[1].decode() != revision:
            return self.fetcher.get(child(self.uri, f"{key}.{revision}")) or b""
        if self.files.manifests.get(key, current) != current:
            self._put({f"{key}.{revision}": current})
        return current

    def _sweep(self, live: Iterable[bytes]) -> None:
        """Remove what neither this revision nor the one before it needs."""
        new_nodes = _nodes(self.files.root)
        needed = {name.decode() for document in live for name in _ATTACHMENT_NAME.findall(document)}
        stale = [f"{ATTACHMENTS}/{name}" for name in self._names(ATTACHMENTS) if name not in needed]
        gone = self.old_nodes.keys() - new_nodes.keys() - {ATTACHMENTS}
        stale += [path for path in gone if path.rpartition("/")[0] not in gone]
        staying = [path for path in self.old_nodes if path in new_nodes]
        for keys in run_all(self._leftovers, staying, self.workers):
            stale += keys
        run_all(lambda key: self.fetcher.delete(child(self.uri, key)), stale, self.workers)

    def _leftovers(self, path: str) -> list[str]:
        """A node's older copies of its manifest, and the drafts of killed writers."""
        previous = f"{MANIFEST}.{self.old_nodes[path][1]}"
        return [
            join_path(path, name)
            for name in self._names(path)
            if name.startswith((f"{MANIFEST}.", ".draft-")) and name != previous and name[-1] != "/"
        ]

    def _names(self, path: str) -> list[str]:
        return self.fetcher.names(child(self.uri, path)) or []


def _nodes(root: bytes) -> dict[str, tuple[str, str | None]]:
    """The kind and revision of each node that a root document lists."""
    document = parse_json(root)
    with parsing_metadata():
        nodes = {**(document.get("consolidated_metadata") or {}).get("metadata", {}), "": document}
        return {
            node_path(path): (node["node_type"], node.get(GUARD, {}).get("revision"))
            for path, node in nodes.items()
        }
