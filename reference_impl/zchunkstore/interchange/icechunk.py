"""Virtual references in an Icechunk repository."""

import os
import posixpath
from datetime import UTC, datetime
from functools import cache
from typing import Any

from zchunkstore.core.documents import dump_json
from zchunkstore.core.errors import InvalidArgumentError, WriteFailedError, needs_extra
from zchunkstore.core.keys import join_path
from zchunkstore.core.source import Source
from zchunkstore.core.uris import display, parent, public
from zchunkstore.dataset.metadata import DEFAULT_LAYOUT, GroupMetadata
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.interchange.errors import NotExportableError
from zchunkstore.interchange.exporting import zarr_json
from zchunkstore.interchange.outputs import Output
from zchunkstore.interchange.references import References
from zchunkstore.interchange.zarr_v3 import array_document
from zchunkstore.sources.local import local_path


def write_repository(dataset: VirtualDataset, output: Output) -> None:
    """A new repository, with a container for each place that holds sources, and one commit."""
    with needs_extra("icechunk"):
        import icechunk
    if not output.uri.startswith("file:"):
        raise InvalidArgumentError(
            "only a local Icechunk repository can be made here. For another, pass a writable "
            "session as the target of zchunkstore.convert"
        )
    config = icechunk.RepositoryConfig.default()
    for prefix in _prefixes(dataset):
        container = icechunk.VirtualChunkContainer(prefix, _store(icechunk, prefix))
        config.set_virtual_chunk_container(container)
    with output.folder(("snapshots/",)) as folder:
        storage = icechunk.local_filesystem_storage(local_path(folder))
        repository = icechunk.Repository.create(storage, config)
        repository.save_config()
        session = repository.writable_session("main")
        write_session(dataset, session)
        session.commit("Add virtual references from zchunkstore")


def _prefixes(dataset: VirtualDataset) -> list[str]:
    """The deepest folder that holds all sources of each host, or of each top local folder."""
    paths: dict[str, set[str]] = {}
    for array in dataset.arrays.values():
        for source in array.manifest.sources():
            scheme, _, rest = parent(public(source.uri)).partition("://")
            # Icechunk has no container for the whole file system.
            top = "/".join(rest.split("/")[: 2 if scheme == "file" else 1])
            paths.setdefault(f"{scheme}://{top}", set()).add(rest)
    return [
        f"{top.partition('://')[0]}://{posixpath.commonpath(list(found)).rstrip('/')}/"
        for top, found in paths.items()
    ]


def _store(icechunk: Any, prefix: str) -> Any:
    scheme = prefix.partition(":")[0]
    if scheme == "file":
        return icechunk.local_filesystem_store(local_path(prefix))
    if scheme not in ("http", "https", "s3", "gs", "gcs"):
        raise NotExportableError(f"Icechunk cannot refer to {display(prefix)}")
    return getattr(icechunk, {"h": "http_store", "s": "s3_store", "g": "gcs_store"}[scheme[0]])()


def write_session(dataset: VirtualDataset, session: Any) -> None:
    """The caller commits."""
    import icechunk
    from zarr.core.buffer import default_buffer_prototype
    from zarr.core.sync import sync

    def put(key: str, data: bytes) -> None:
        sync(session.store.set(key, default_buffer_prototype().buffer.from_bytes(data)))

    for path, attributes in dataset.groups.items():
        put(join_path(path, "zarr.json"), dump_json(zarr_json(GroupMetadata(attributes), [])))
    locate = cache(_place)
    for path, array in dataset.arrays.items():
        put(join_path(path, "zarr.json"), dump_json(array_document(array)))
        table, virtual = array.manifest.chunks.load(), []
        found = References.of(table, locate)
        columns = table.coordinates().tolist(), found.offsets.tolist(), found.sizes.tolist()
        for place, cell, offset, size in zip(found.places, *columns, strict=True):
            if isinstance(place, bytes):
                put(join_path(path, DEFAULT_LAYOUT.key(cell)), place)
            else:
                virtual.append(icechunk.VirtualChunkSpec(cell, place[0], offset, size, *place[1:]))
        if virtual and session.store.set_virtual_refs(f"/{path}", virtual):
            raise WriteFailedError(f"the repository has no virtual chunk container for {path}")


def _place(source: Source) -> tuple[str, str | None, datetime | None]:
    """With its ETag or time, so that Icechunk, too, refuses a file that changes later."""
    if source.uri.startswith("file:") and os.path.exists(path := local_path(source.uri)):
        return source.uri, None, datetime.fromtimestamp(int(os.stat(path).st_mtime) + 1, UTC)
    return public(source.uri), source.stamp.get("etag"), None
