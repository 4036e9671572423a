"""Every problem of a dataset: each node's metadata, each manifest, and how they fit together."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from zchunkstore.arrays.codecs import ChunkSpec
from zchunkstore.arrays.parts import Parts
from zchunkstore.arrays.pipeline import Pipeline
from zchunkstore.core.documents import Json, dump_json
from zchunkstore.core.errors import NodeNotFoundError, ZChunkStoreError, ZChunkStoreWarning
from zchunkstore.core.keys import MANIFEST_KEYS, join_path
from zchunkstore.core.manifest import Manifest
from zchunkstore.core.table import ChunkTable
from zchunkstore.core.uris import child, display
from zchunkstore.dataset.catalogue import dataset_uri, guessed_document
from zchunkstore.dataset.dialects import MANIFEST, is_single_document, uses_heap
from zchunkstore.dataset.hierarchy import Hierarchy
from zchunkstore.dataset.keyed import stored_keys
from zchunkstore.dataset.metadata import ArrayMetadata, GroupMetadata
from zchunkstore.dataset.runs import parse_with_runs
from zchunkstore.dataset.virtual import prefetch
from zchunkstore.sources.fetcher import Access, Fetcher
from zchunkstore.sources.locations import Location, to_uri
from zchunkstore.validation.manifests import check_checksums, check_unversioned, check_versioned
from zchunkstore.validation.report import Findings, Report

_REFUSED_BY_NAME = Manifest(ChunkTable.build(()), dialect="hdf5zarr")
"""An array of HDF5Zarr that is valid in its dialect, and whose codecs are its own."""


def examine(location: Location, access: Access | None = None, *, strict: bool = False) -> Report:
    report = Report()
    findings = Findings(report, display(to_uri(location)))
    with findings.catching(), warnings.catch_warnings():
        warnings.simplefilter("ignore", ZChunkStoreWarning)
        try:
            hierarchy = Hierarchy(location, access)
        except NodeNotFoundError:
            if not _check_lone_manifest(findings, location, access):
                _refuse_collection(location, access)
                raise
        else:
            prefetch(hierarchy)
            _Dataset(hierarchy, report, strict).check_node("")
            if to_uri(location).endswith(f"/{MANIFEST}") and not report.manifests:
                _check_lone_manifest(findings, location, access)
    report.problems = list(dict.fromkeys(report.problems))
    return report


def _refuse_collection(location: Location, access: Access | None) -> None:
    fetcher = Fetcher(uri := dataset_uri(location), access)
    if any(fetcher.identify(child(uri, name)) for name in (".zcollection", ".view")):
        raise NodeNotFoundError(
            "is a collection or a view, not a dataset. "
            "To check a collection, run `zchunkstore collection check`", "MAN-029",
        )  # fmt: skip


def _check_lone_manifest(findings: Findings, location: Location, access: Access | None) -> bool:
    """Whether `location` is a manifest with no metadata beside it."""
    uri = to_uri(location)
    fetcher = Fetcher(dataset_uri(location), access)
    if uri.partition("?")[0].endswith((MANIFEST, ".json")):
        data = fetcher.get(uri)
    elif (data := guessed_document(fetcher, uri)) is None:
        data = fetcher.get(uri := child(uri, MANIFEST))
    if data is None or is_single_document(document := parse_with_runs(data)):
        return False
    if "zchunkstore" in document:
        check_versioned(findings, document, uri, None)
    else:
        check_unversioned(findings, document, uri, None)
    findings.report.manifests += 1
    findings.report.dialects.add(_dialect(document, None))
    return True


def _dialect(manifest: Json, container: str | None) -> str:
    if "zchunkstore" in manifest:
        return "versioned"
    return "hdf5zarr" if uses_heap(manifest) else container or "prototype"


class _Dataset:
    def __init__(self, hierarchy: Hierarchy, report: Report, strict: bool) -> None:
        self.hierarchy, self.catalogue = hierarchy, hierarchy.catalogue
        self.report, self.strict = report, strict

    def _findings(self, path: str, name: str) -> Findings:
        """For a node's document, in the file where it is kept."""
        catalogue, key = self.catalogue, join_path(path, name)
        if not catalogue.pinned or not (catalogue.single or key in (catalogue.listed or ())):
            return Findings(self.report, catalogue.name(key))
        if catalogue.single:
            gathered = catalogue.dialect == "sidecar" and name == MANIFEST
            return Findings(self.report, display(catalogue.uri), "$" if gathered else f"$[{key!r}]")
        if catalogue.zarr_format == 2:
            return Findings(self.report, catalogue.name(".zmetadata"), f"$.metadata[{key!r}]")
        root = f"$.consolidated_metadata.metadata[{path!r}]"
        return Findings(self.report, catalogue.name("zarr.json"), root)

    def check_node(self, path: str) -> None:
        findings = self._findings(
            path, "zarr.json" if self.hierarchy.zarr_format == 3 else ".zarray"
        )
        with findings.catching():
            node = self.hierarchy.node(path)
            self._check_copy(path, findings)
            if isinstance(node, ArrayMetadata):
                self._check_array(path, node, findings)
            elif isinstance(node, GroupMetadata):
                for name in self.catalogue.candidates(path):
                    self.check_node(join_path(path, name))

    def _check_copy(self, path: str, findings: Findings) -> None:
        if self.catalogue.listed is None or self.catalogue.pinned or not path:
            return
        own, copy = self.catalogue.own_node(path), self.catalogue.listed_node(path)
        if type(own) is not type(copy) or (
            isinstance(own, ArrayMetadata) and _essence(own) != _essence(copy)
        ):
            message = "differs from its consolidated copy. Consolidate again"
            findings.add("$", "MAN-031", "invalid-metadata", message)

    def _check_array(self, path: str, array: ArrayMetadata, metadata: Findings) -> None:
        if self.strict and array.layout is None:
            metadata.add("$", "LAY-010", "layout-undeclared", "has no dimension_separator")
        findings = self._findings(path, MANIFEST)
        manifest = self._check_manifest(path, findings, metadata)
        if manifest is _REFUSED_BY_NAME:
            return
        pipeline = None
        with metadata.catching("$.codecs" if array.zarr_format == 3 else "$"):
            spec = ChunkSpec(array.chunk_shape, array.dtype, array.fill_value)
            pipeline = Pipeline(array.codecs, spec)
        with findings.catching():
            if manifest and manifest.dialect == "zarr":
                self._check_chunk_files(path, array, metadata)
            elif manifest and manifest.dialect == "versioned":
                self._check_chunks(array, manifest, pipeline, findings)

    def _check_manifest(self, path: str, findings: Findings, metadata: Findings) -> Manifest | None:
        """The manifest, if it has no problems that stop a reader."""
        before, manifest = len(findings), None
        try:
            manifest = self.hierarchy.manifest(path)
            if manifest.dialect == "versioned":
                for at, source in enumerate(manifest.chunks.load().sources):
                    check_checksums(source, f"$.sources[{at}]")
            for part in manifest.parts:
                part.chunks.load()
        except ZChunkStoreError as error:
            # Reading stops at the first problem. The slower checks go on to find them all.
            with suppress(ZChunkStoreError):
                self._check_document(path, findings)
            if error.rule == "DIA-010":
                return _REFUSED_BY_NAME
            if len(findings) == before:
                (metadata if error.rule == "LAY-007" else findings).add_error(error)
            return None
        self.report.manifests += manifest.dialect != "zarr"
        self.report.dialects.add(manifest.dialect)
        return manifest

    def _check_document(self, path: str, findings: Findings) -> None:
        if (document := self.hierarchy.manifest_document(path)) is None:
            return
        self.report.manifests += 1
        self.report.dialects.add(_dialect(document, self.catalogue.dialect))
        uri = self.hierarchy.manifest_uri(path)
        if "zchunkstore" in document:
            check_versioned(findings, document, uri, self.hierarchy.array(path))
        else:
            check_unversioned(findings, document, uri, self.hierarchy.old_keys(path, document))

    def _check_chunks(
        self,
        array: ArrayMetadata,
        manifest: Manifest,
        pipeline: Pipeline | None,
        findings: Findings,
    ) -> None:
        _check_sizes(findings, "$.chunks", manifest.chunks.load(), pipeline)
        parts = Parts("the array", array, manifest.parts) if manifest.parts else None
        for at, part in enumerate(manifest.parts):
            with findings.catching(f"$.parts[{at}]", "PRT-007"):
                layer = parts and parts.layer(at)
                own = layer.pipeline if layer else None
                _check_sizes(findings, f"$.parts[{at}].chunks", part.chunks.load(), own)

    def _check_chunk_files(self, path: str, array: ArrayMetadata, findings: Findings) -> None:
        if (layout := array.layout) is None:
            return
        fetcher, folder = self.hierarchy.fetcher, child(self.hierarchy.uri, path)
        other = replace(layout, separator="." if layout.separator == "/" else "/")
        declared, found = (stored_keys(fetcher, folder, at, array.grid) for at in (layout, other))
        if not any(declared) and any(found):
            message = f"declares the separator {layout.separator!r}, but its chunks have the other"
            findings.add("$", "LAY-002", "layout-ambiguous", message)


def _essence(array: object) -> bytes:
    assert isinstance(array, ArrayMetadata)
    names = [codec["name"] for codec in array.codecs]
    described = array.dtype, array.layout or MANIFEST_KEYS, array.fill_value
    return dump_json([array.shape, array.chunk_shape, names, repr(described)])


def _check_sizes(
    findings: Findings, path: str, table: ChunkTable, pipeline: Pipeline | None
) -> None:
    _, source, offset, size, stride, count = table.columns
    used = table.used_sources()
    recorded = [table.sources[at] for at in used.tolist()]
    lengths = [s.stream.plain_size if s.stream else s.size for s in recorded]
    ends = np.array([2**62 if length is None else length for length in lengths], np.int64)
    for key in _keys(table, offset + stride * (count - 1) + size > ends[used.searchsorted(source)]):
        findings.add(f"{path}[{key!r}]", "MAN-023", "invalid-manifest", "ends past its source")
    if pipeline and pipeline.stored_size is not None:
        for key in _keys(table, size * count != pipeline.stored_size):
            message = f"does not have the {pipeline.stored_size} bytes of a chunk"
            findings.add(f"{path}[{key!r}]", "MAN-020", "corrupt-chunk", message)


def _keys(table: ChunkTable, wanted: np.typing.NDArray[np.bool_]) -> Iterator[str]:
    chosen = replace(table, columns=table.columns[:, wanted])
    return map(MANIFEST_KEYS.key, chosen.coordinates().tolist())
