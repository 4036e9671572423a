"""VirtualiZarr: its datasets as ours, and our scanners as its parser."""

import inspect
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from zchunkstore.core.errors import NodeNotFoundError, located, needs_extra
from zchunkstore.core.grid import chunk_number
from zchunkstore.core.keys import join_path
from zchunkstore.core.uris import public
from zchunkstore.dataset.attributes import plain
from zchunkstore.dataset.datatypes import STRING
from zchunkstore.dataset.metadata import ArrayMetadata, parse_v3
from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset
from zchunkstore.formats.building import INLINE_LIMIT, inline
from zchunkstore.formats.interface import DEFAULT_CHUNK_BYTES, ScanOptions
from zchunkstore.formats.scanning import scan
from zchunkstore.interchange.errors import NotExportableError
from zchunkstore.interchange.exporting import Export
from zchunkstore.interchange.importing import imported_array
from zchunkstore.interchange.locations import Importer
from zchunkstore.interchange.references import References
from zchunkstore.sources.fetcher import Access, Fetcher
from zchunkstore.sources.locations import to_uri

_INLINED = "__inlined__"
"""The path of a chunk whose bytes a manifest holds."""
_CF_ENCODING = ("scale_factor", "add_offset", "_FillValue", "missing_value", "units", "calendar")


def read_virtual(virtual: Any, importer: Importer, options: ScanOptions) -> VirtualDataset:
    """`virtual` is an xarray Dataset or DataTree. Variables that it has loaded are copied."""
    with needs_extra("virtualizarr"):
        from virtualizarr.manifests import ManifestArray
        from xarray import conventions
    nodes = {"": virtual}
    if hasattr(virtual, "subtree"):
        nodes = {
            node.relative_to(virtual): node.to_dataset(inherit=False) for node in virtual.subtree
        }
    dataset = VirtualDataset()
    for group, node in nodes.items():
        group = "" if group == "." else group
        if group and options.excludes(group):
            continue
        variables, attributes = conventions.encode_dataset_coordinates(node)
        dataset.add_group(group, attributes)
        loaded = {n: v for n, v in variables.items() if not isinstance(v.data, ManifestArray)}
        encoded = conventions.cf_encoder(loaded, {})[0]
        for name, variable in variables.items():
            if not options.excludes(path := join_path(group, str(name))):
                with located(path):
                    array = (
                        _copied(encoded[name]) if name in loaded else _virtual(variable, importer)
                    )
                dataset.add_array(path, array)
    return dataset


def _copied(variable: Any) -> VirtualArray:
    values = variable.values
    values = values.astype(STRING) if values.dtype.kind == "U" else values
    return inline(values, dims=list(map(str, variable.dims)), attrs=variable.attrs)


def _virtual(variable: Any, importer: Importer) -> VirtualArray:
    from zarr.core.buffer import default_buffer_prototype

    stored = variable.data.metadata.to_buffer_dict(default_buffer_prototype())["zarr.json"]
    metadata: Any = parse_v3(json.loads(stored.to_bytes()))
    encoding = {name: variable.encoding[name] for name in _CF_ENCODING if name in variable.encoding}
    attributes = {**metadata.attributes, **encoding, **variable.attrs}
    metadata = replace(
        metadata, dimension_names=list(map(str, variable.dims)), attributes=attributes
    )
    return imported_array(metadata, _references(variable.data.manifest, metadata), importer)


def _references(manifest: Any, metadata: ArrayMetadata) -> References:
    grid, rows = metadata.grid, []
    for cell, entry in manifest.iter_refs():
        if (place := entry["path"]) == _INLINED:
            place = manifest[".".join(map(str, cell)) or "c"]["data"]
        rows.append(
            (chunk_number(cell, grid) if grid else 0, place, entry["offset"], entry["length"])
        )
    numbers, places, offsets, sizes = np.array(rows, object).reshape(-1, 4).T
    numbers, offsets, sizes = (column.astype(np.int64) for column in (numbers, offsets, sizes))
    whole = np.array([isinstance(place, bytes) for place in places], bool)
    return References(numbers, places.tolist(), offsets, sizes, whole)


@dataclass(frozen=True)
class VirtualiZarrParser:
    """For `virtualizarr.open_virtual_dataset(url, registry, parser)`, and any format that we scan.

    The file is scanned through `storage_options`; VirtualiZarr then reads it through its registry.
    Arrays that it could not refer to are copied if they have fewer bytes than `copy_below`.
    """

    group: str = ""
    exclude: Sequence[str] = ()
    format: str | None = None
    format_options: Mapping[str, Any] = field(default_factory=dict)
    storage_options: Mapping[str, Any] | None = field(default=None, repr=False)
    chunk_bytes: int = DEFAULT_CHUNK_BYTES
    copy_below: int = INLINE_LIMIT

    def __call__(self, url: str, registry: Any) -> Any:
        from zchunkstore.interchange.zarr_v3 import objection

        with needs_extra("virtualizarr"):
            from virtualizarr.manifests import ManifestStore
        access, group = Access(self.storage_options), self.group.strip("/")
        options = ScanOptions(
            self.chunk_bytes, self.exclude, self.format_options, copy_coordinates=False
        )
        dataset = scan(url, options, format=self.format, checksums=False, access=access)
        if group not in dataset.groups:
            raise NodeNotFoundError(f"the file has no group {self.group!r}")
        below = group and f"{group}/"
        dataset.arrays = {p: array for p, array in dataset.arrays.items() if p.startswith(below)}
        export = Export("VirtualiZarr", Fetcher(to_uri(url), access), self.copy_below, objection)
        names = {to_uri(url): url} if "://" in url else {}
        return ManifestStore(_group(export.prepare(dataset), group, names), registry=registry)


def _group(dataset: VirtualDataset, group: str, names: Mapping[str, str]) -> Any:
    from virtualizarr.manifests import ManifestGroup

    def inside(paths: Mapping[str, Any]) -> dict[str, str]:
        return {p.rpartition("/")[2]: p for p in paths if p and p.rpartition("/")[0] == group}

    return ManifestGroup(
        {
            name: _array(dataset.arrays[path], names)
            for name, path in inside(dataset.arrays).items()
        },
        {name: _group(dataset, path, names) for name, path in inside(dataset.groups).items()},
        plain(dataset.groups[group]),
    )


def _array(array: VirtualArray, names: Mapping[str, str]) -> Any:
    """`names` has the caller's spelling of the file's location, which its registry knows."""
    from virtualizarr.manifests import ChunkManifest, ManifestArray
    from zarr.core.metadata import ArrayV3Metadata

    from zchunkstore.integrations.xarray_variables import dimension_names
    from zchunkstore.interchange.zarr_v3 import array_document

    grid = array.metadata.grid
    table = array.manifest.chunks.load()
    found = References.of(table, lambda source: names.get(source.uri) or public(source.uri))
    places, inlined = list(found.places), {}
    for row, cell in zip(
        np.flatnonzero(found.whole), table.coordinates()[found.whole].tolist(), strict=True
    ):
        inlined[tuple(cell)], places[row] = places[row], _INLINED
    if inlined and "inlined" not in inspect.signature(ChunkManifest.from_arrays).parameters:
        raise NotExportableError(
            "an array's values have to be copied, and this VirtualiZarr cannot hold copies. "
            "Upgrade it, or leave the array out with exclude="
        )
    paths: Any = np.full(grid, "", STRING)
    offsets, lengths = np.zeros(grid, np.uint64), np.zeros(grid, np.uint64)
    for column, values in (
        (paths, places),
        (lengths, found.sizes),
        (offsets, found.offsets * ~found.whole),
    ):
        column.reshape(-1)[found.numbers] = values
    manifest = ChunkManifest.from_arrays(
        paths=paths, offsets=offsets, lengths=lengths, validate_paths=False,
        **({"inlined": inlined} if inlined else {}),
    )  # fmt: skip
    document = array_document(array) | {"dimension_names": list(dimension_names(array.metadata))}
    return ManifestArray(ArrayV3Metadata.from_dict(document), manifest)
