"""The peers' ways of indexing a file, and of opening an HDF5 dataset named `v`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import fsspec
import h5py
import icechunk
import zarr
from kerchunk.hdf import SingleHdf5ToZarr
from obspec_utils.registry import ObjectStoreRegistry
from obstore.store import HTTPStore, LocalStore
from virtualizarr.manifests import ManifestStore
from virtualizarr.parsers import HDFParser

RAISED_CONCURRENCY = 128


def kerchunk_references(path: Path, url: str) -> dict[str, Any]:
    with path.open("rb") as file:
        return SingleHdf5ToZarr(file, url, inline_threshold=0).translate()


def virtualizarr_references(parser: Any, path: Path) -> Any:
    store = parser(path.as_uri(), ObjectStoreRegistry({"file://": LocalStore()}))
    return store.to_virtual_dataset(loadable_variables=[]).vz.to_kerchunk(format="dict")


def written(path: Path, references: Callable[[], Any]) -> Callable[[], Any]:
    """A peer that also writes its references, as `index` writes its dataset."""

    def index() -> Any:
        found = references()
        path.with_suffix(".json").write_text(json.dumps(found, default=str))
        return found

    return index


def kerchunk_array(references: Any, protocol: str) -> Any:
    options = {"asynchronous": True} if protocol == "http" else {}
    system = fsspec.filesystem(
        "reference", fo=references, remote_protocol=protocol, remote_options=options,
        asynchronous=True, skip_instance_cache=True,
    )  # fmt: skip
    return zarr.open_array(
        zarr.storage.FsspecStore(system, read_only=True), path="v", mode="r", zarr_format=2
    )


def _prefix(url: str) -> str:
    return url.rpartition("/")[0] + "/"


def virtualizarr_store(url: str) -> ManifestStore:
    parts = urlsplit(url)
    origin = f"{parts.scheme}://{parts.netloc}"
    store = (
        LocalStore()
        if parts.scheme == "file"
        else HTTPStore(origin, client_options={"allow_http": True})
    )
    return HDFParser()(url, ObjectStoreRegistry({origin: store}))


def write_icechunk(store: ManifestStore, url: str, folder: Path) -> None:
    prefix = _prefix(url)
    local = url.startswith("file:")
    container = (
        icechunk.local_filesystem_store(urlsplit(prefix).path)
        if local
        else icechunk.http_store({"allow_http": "true"})
    )
    config = icechunk.RepositoryConfig.default()
    config.set_virtual_chunk_container(icechunk.VirtualChunkContainer(prefix, container))
    repository = icechunk.Repository.create(icechunk.local_filesystem_storage(str(folder)), config)
    repository.save_config()
    session = repository.writable_session("main")
    store.to_virtual_dataset(loadable_variables=[]).vz.to_icechunk(session.store)
    session.commit("index")


def icechunk_array(url: str, folder: Path) -> Any:
    storage = icechunk.local_filesystem_storage(str(folder))
    config = icechunk.RepositoryConfig(caching=icechunk.CachingConfig(num_bytes_chunks=0))
    repository = icechunk.Repository.open(
        storage, config, authorize_virtual_chunk_access={_prefix(url): None}
    )
    return zarr.open_array(repository.readonly_session("main").store, path="v", mode="r")


def virtual_arrays(path: Path, url: str) -> dict[str, Any]:
    """Each virtual peer's zarr array for the file at `path`, which it reads from `url`."""
    references = json.loads(json.dumps(kerchunk_references(path, url)))
    store = virtualizarr_store(url)
    repository = path.with_suffix(f".{urlsplit(url).scheme}.icechunk")
    write_icechunk(store, url, repository)
    return {
        "kerchunk": kerchunk_array(references, urlsplit(url).scheme),
        "VirtualiZarr": zarr.open_array(store, path="v", mode="r"),
        "Icechunk": icechunk_array(url, repository),
    }


def zarr_readers(
    arrays: dict[str, Any], key: Any, raised: bool = True
) -> dict[str, Callable[[], Any]]:
    """Reads with zarr's default concurrency, and with it raised."""

    def at_once(array: Any) -> Any:
        with zarr.config.set({"async.concurrency": RAISED_CONCURRENCY}):
            return array[key]

    readers = {name: lambda array=array: array[key] for name, array in arrays.items()}
    if not raised:
        return readers
    return readers | {
        f"{name} (128 at once)": lambda a=array: at_once(a) for name, array in arrays.items()
    }


def h5py_reader(url: str, key: Any) -> Callable[[], Any]:
    """With no cache of chunks, nor of the bytes of an earlier call."""
    if url.startswith("file:"):
        dataset = h5py.File(urlsplit(url).path, rdcc_nbytes=0)["v"]
        return lambda: dataset[key]

    def read() -> Any:
        with fsspec.open(url, cache_type="blockcache") as file, h5py.File(file) as opened:
            return opened["v"][key]

    return read
