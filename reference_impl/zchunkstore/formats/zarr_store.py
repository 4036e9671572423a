"""Zarr v2 and v3, in a folder or a zip file."""

from dataclasses import replace
from typing import Any

import numpy as np

from zchunkstore.arrays.codecs import ChunkSpec
from zchunkstore.arrays.pipeline import Pipeline
from zchunkstore.core.errors import (
    MalformedSourceError,
    UnknownCodecError,
    UnsupportedFeatureError,
)
from zchunkstore.core.keys import join_path
from zchunkstore.core.manifest import Manifest
from zchunkstore.core.source import Source
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.attributes import decode_xarray_fill
from zchunkstore.dataset.hierarchy import Hierarchy
from zchunkstore.dataset.metadata import DEFAULT_LAYOUT, ArrayMetadata, GroupMetadata
from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset
from zchunkstore.formats.dimension_names import with_dimension_names
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.source_file import SourceFile
from zchunkstore.formats.zarr_zip import ZippedStore
from zchunkstore.sources.threads import run_all


def scan(file: SourceFile, options: ScanOptions) -> VirtualDataset:
    fetcher = file.fetcher if file.is_folder else ZippedStore(file)
    hierarchy = Hierarchy(file.uri if file.is_folder else fetcher.origin, fetcher=fetcher)
    dataset = VirtualDataset()
    _add_node(dataset, hierarchy, "", options)
    return with_dimension_names(dataset)


def _add_node(
    dataset: VirtualDataset, hierarchy: Hierarchy, path: str, options: ScanOptions
) -> None:
    try:
        node = hierarchy.node(path)
        if isinstance(node, ArrayMetadata):
            _add_array(dataset, hierarchy, path)
    except (UnknownCodecError, UnsupportedFeatureError) as error:
        dataset.skip(path or "data", str(error))
        return
    if isinstance(node, GroupMetadata):
        dataset.add_group(path, node.attributes)
        for name in hierarchy.children(path):
            if not options.excludes(below := join_path(path, name)):
                _add_node(dataset, hierarchy, below, options)


def _add_array(dataset: VirtualDataset, hierarchy: Hierarchy, path: str) -> None:
    array, name = hierarchy.array(path), path or "data"
    pipeline = Pipeline(array.codecs, ChunkSpec(array.chunk_shape, array.dtype, array.fill_value))
    manifest = hierarchy.manifest(path)
    if manifest.dialect == "zarr":
        table = _present(hierarchy, manifest.chunks.load())
        if pipeline.stored_size is not None and (table.column("size") < pipeline.stored_size).any():
            raise MalformedSourceError(f"a chunk of {name} is truncated. Get a whole copy")
        manifest = Manifest(table)
    elif isinstance(hierarchy.fetcher, ZippedStore):
        dataset.skip(name, "it has a manifest, whose sources cannot be found from a zip. Unpack it")
        return
    dataset.add_array(name, VirtualArray(as_v3(array), manifest))


def _present(hierarchy: Hierarchy, keyed: ChunkTable) -> ChunkTable:
    """The chunks that exist, each with its size and the stamp of its file."""
    fetcher = hierarchy.fetcher

    def locate(chunk: Source) -> tuple[Source, int, int] | None:
        if isinstance(fetcher, ZippedStore):
            return fetcher.locate(chunk.uri)
        found = fetcher.identify(chunk.uri)
        return (found, 0, found.size or 0) if found else None

    listed = not isinstance(fetcher, ZippedStore) and len(keyed)
    medium = fetcher.medium(keyed.sources[0]) if listed else None
    places = run_all(locate, keyed.sources, medium.in_flight if medium and medium.remote else 1)
    present = [place for place in places if place]
    sources: dict[Source, int] = {}
    positions = [sources.setdefault(source, len(sources)) for source, _, _ in present]
    return ChunkTable.build(
        keyed.grid,
        list(sources),
        number=keyed.column("number")[[place is not None for place in places]],
        source=positions,
        offset=[offset for _, offset, _ in present],
        size=[size for _, _, size in present],
    )


def as_v3(array: ArrayMetadata) -> ArrayMetadata:
    """An array of any Zarr as one of ours, which xarray decodes as it does the original."""
    attributes = dict(array.attributes)
    attributes.pop("_ARRAY_DIMENSIONS", None)
    if array.guard is None and (fill := _cf_fill(array)) is not None:
        attributes["_FillValue"] = fill
    return replace(
        array,
        dimension_names=array.dimension_names or _nczarr_dimensions(array),
        attributes=attributes,
        layout=DEFAULT_LAYOUT,
        zarr_format=3,
        guard=None,
        document=None,
    )


def _cf_fill(array: ArrayMetadata) -> Any:
    """What xarray masks: in v2 the array's fill value, in v3 an attribute that it encodes."""
    if array.zarr_format == 2:
        declared = (array.document or {}).get("fill_value") is not None
        for_xarray = array.dimension_names is not None or _nczarr_dimensions(array)
        return array.fill_value if declared and for_xarray and array.dtype.kind in "iufc" else None
    value = array.attributes.get("_FillValue")
    if array.dtype.kind == "f" and isinstance(value, str) and len(value) == 12:
        return array.dtype.type(decode_xarray_fill(value, array.dtype))
    if array.dtype.kind == "c" and isinstance(value, list):
        return decode_xarray_fill(value, array.dtype)
    if array.dtype.kind == "S" and isinstance(value, str):
        return np.bytes_(decode_xarray_fill(value, array.dtype))
    return None


def _nczarr_dimensions(array: ArrayMetadata) -> list[str] | None:
    for holder in (array.document or {}, array.attributes):
        settings = holder.get("_nczarr_array") or holder.get("_NCZARR_ARRAY") or {}
        names = settings.get("dimension_references") or settings.get("dimrefs") or ()
        if names and len(names) == len(array.shape):
            return [name.rpartition("/")[2] for name in names]
    return None
