"""The forms of `.zchunkstore` that came before the versioned one."""

import re
from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

from zchunkstore.core.documents import Json, members, typed
from zchunkstore.core.entries import parse_entry
from zchunkstore.core.errors import (
    DuplicateKeyError,
    InvalidChunkKeyError,
    InvalidMetadataError,
    LayoutAmbiguousError,
    UnsupportedFeatureError,
)
from zchunkstore.core.grid import chunk_number
from zchunkstore.core.keys import FLAT, NESTED, KeyLayout, Shape, join_path, node_path
from zchunkstore.core.source import Source
from zchunkstore.core.table import ChunkTable
from zchunkstore.core.uris import resolve, split
from zchunkstore.dataset.metadata import ArrayMetadata, named, parsing_metadata
from zchunkstore.dataset.runs import Run, separated, with_runs

MANIFEST = ".zchunkstore"
NODE_DOCUMENTS = ("zarr.json", ".zarray", ".zgroup")
_DOCUMENTS = {*NODE_DOCUMENTS, ".zattrs", MANIFEST}
_IGNORED = (".zrefstore", ".zmetadata")
_BYTES_CODECS = re.compile(r"blosc|crc32c|gzip|zstd|numcodecs\..*")
_LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}


@dataclass(frozen=True)
class OldKeys:
    """How one unversioned manifest spells its keys."""

    prefix: str
    layout: KeyLayout
    grid: Shape
    declared: bool

    @classmethod
    def of(cls, entries: Json, array: ArrayMetadata, path: str, folder: str) -> "OldKeys":
        """Worked out from the first key that fits the array at `path`, whose URI is `folder`."""
        names = unquote(split(folder).path).strip("/").split("/")
        paths = [path, *("/".join(names[at:]) for at in range(len(names), -1, -1))]
        candidates = [
            cls(start and f"{start}/", layout, array.grid, array.layout is not None)
            for start in dict.fromkeys(paths)
            for layout in ([array.layout] if array.layout else [FLAT, NESTED])
        ]
        fitting = (c for key in entries for c in candidates if c._coordinates(key) is not None)
        return next(fitting, candidates[0])

    def _coordinates(self, key: str, layout: KeyLayout | None = None) -> Shape | None:
        if not key.startswith(self.prefix):
            return None
        key = key.removeprefix(self.prefix)
        if key == "0" and set(self.grid) <= {1}:
            return (0,) * len(self.grid)
        return (layout or self.layout).coordinates(key, self.grid)

    def number(self, key: str) -> int:
        path = f"$[{key!r}]"
        if (coordinates := self._coordinates(key)) is not None:
            return chunk_number(coordinates, self.grid)
        if not self.declared and any(self._coordinates(key, other) for other in (FLAT, NESTED)):
            raise LayoutAmbiguousError("the manifest has flat and nested keys", "DIA-003", path)
        message = f"{path} names no chunk of this array, whose grid is {self.grid}"
        raise InvalidChunkKeyError(message, "DIA-005", path)

    def separated(self, entries: Json) -> tuple[list[Run], Json]:
        separator = self.layout.separator
        start = self.prefix + f"c{separator}" * self.layout.prefixed
        return separated(entries, self.grid, None, start, separator)


def chunk_entries(manifest: Json) -> Json:
    entries = dict(manifest)
    entries.pop("source", None)
    return entries


def uses_heap(manifest: Json) -> bool:
    """Whether this is one of HDF5Zarr's arrays whose values lie outside their chunks."""
    source = manifest.get("source")
    if isinstance(source, dict) and source.keys() & {"type", "gcol_offsets"}:
        return True
    first = next((entry for key, entry in manifest.items() if key != "source"), None)
    return isinstance(first, dict) and "gcol_offsets" in first


def old_source(manifest: Json, base: str) -> str:
    """The URI that the manifest at `base` records, or an empty one."""
    uri = typed(manifest.get("source", {}), dict, "$.source").get("uri")
    if uri is None or not typed(uri, str, "$.source.uri"):
        return ""
    return resolve(base, quote(uri, errors="replace") if uri.startswith("/") else uri)


def old_reference(entry: Any, key: str) -> tuple[int, int]:
    path = f"$[{key!r}]"
    reference = parse_entry(members(entry, path, {"offset", "size"}), path, 1)
    return reference[1], reference[2]


def old_table(manifest: Json, keys: OldKeys, source: Source) -> ChunkTable:
    if uses_heap(manifest):
        raise UnsupportedFeatureError(
            "HDF5Zarr keeps this array's variable-length values outside its chunks. "
            "Run `zchunkstore index` on the HDF5 file",
            "DIA-010",
        )
    runs, entries = keys.separated(chunk_entries(manifest))
    numbers = [keys.number(key) for key in entries]
    if len(set(numbers)) < len(numbers):
        raise DuplicateKeyError("the array's one chunk is listed under two keys", "DIA-004")
    references = [old_reference(entry, key) for key, entry in entries.items()]
    offsets, sizes = [at for at, _ in references], [size for _, size in references]
    table = ChunkTable.build(keys.grid, [source], number=numbers, offset=offsets, size=sizes)
    return with_runs(table, runs, table.sources)


def is_single_document(document: Json) -> bool:
    return "zarr_consolidated_format" in document or any(
        key.endswith(NODE_DOCUMENTS) for key in document
    )


def unfold(document: Json) -> tuple[Json, str]:
    """The documents that a single one stands for, by key, and its dialect."""
    if "zarr_consolidated_format" in document:
        return _with_groups(typed(document.get("metadata"), dict, "$.metadata")), "consolidated"
    documents: Json = {}
    references: Json = {}
    for key, value in document.items():
        name = key.rpartition("/")[2]
        if name in _DOCUMENTS:
            if not isinstance(value, dict) and (name, value) != (MANIFEST, None):
                raise InvalidMetadataError(
                    f"{key!r} must be an object. For kerchunk's references, run "
                    "`zchunkstore convert`", "DIA-011", f"$[{key!r}]",
                )  # fmt: skip
            documents[key] = _with_bytes_codec(value) if name == "zarr.json" else value
        elif name not in _IGNORED:
            references[key] = value
    dialect = "nasa" if any(key.endswith(MANIFEST) for key in documents) else "sidecar"
    return _with_groups(_manifests(references, documents) | documents), dialect


def array_paths(documents: Mapping[str, Any]) -> set[str]:
    return {
        key.rpartition("/")[0]
        for key, node in documents.items()
        if key.endswith(".zarray") or (key.endswith("zarr.json") and "shape" in node)
    }


def array_above(key: str, arrays: Container[str]) -> str | None:
    path = key.rpartition("/")[0]
    while path and path not in arrays:
        path = path.rpartition("/")[0]
    return path if path in arrays else None


def _manifests(references: Json, documents: Mapping[str, Any]) -> Json:
    """A sidecar's references, gathered into a manifest for each array."""
    arrays, waiting = array_paths(documents), list(references.items())
    manifests: Json = defaultdict(dict)
    for key, reference in waiting:
        if (path := array_above(key, arrays)) is None:
            raise InvalidChunkKeyError(f"{key!r} lies below no array", "DIA-013", f"$[{key!r}]")
        # Where the names of arrays are numbers, one run may go through several.
        if isinstance(reference, Run) and (runs := reference.split(path and f"{path}/"))[1:]:
            waiting += [(run.key(), run) for run in runs]
        else:
            manifests[join_path(path, MANIFEST)][key] = reference
    return dict(manifests)


def _with_groups(documents: Json) -> Json:
    """`documents`, with one for each group that is only implied."""
    is_v3 = any(key.endswith("zarr.json") for key in documents)
    name = "zarr.json" if is_v3 else ".zgroup"
    group = {"zarr_format": 3, "node_type": "group"} if is_v3 else {"zarr_format": 2}
    implied = {}
    for key in documents:
        path = node_path(key).rpartition("/")[0]
        while path:
            path = path.rpartition("/")[0]
            implied[join_path(path, name)] = group
    return implied | documents


def _with_bytes_codec(node: Json) -> Json:
    if "shape" not in node:
        return node
    with parsing_metadata():
        codecs = [named(codec) for codec in node.get("codecs") or ()]
    at = sum(codec["name"] == "transpose" for codec in codecs)
    if all(_BYTES_CODECS.fullmatch(codec["name"]) for codec in codecs[at:]):
        codecs.insert(at, _LITTLE_ENDIAN)
    return node | {"codecs": codecs}
