"""`convert`: whatever comes in becomes a dataset in memory, which is then written in some form."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from zchunkstore.core.documents import Json
from zchunkstore.core.errors import (
    InvalidArgumentError,
    SourceRequiredError,
    ZChunkStoreError,
    located,
)
from zchunkstore.core.source import Source
from zchunkstore.core.uris import child, display
from zchunkstore.dataset.dialects import MANIFEST
from zchunkstore.dataset.hierarchy import Hierarchy
from zchunkstore.dataset.runs import parse_with_runs
from zchunkstore.dataset.serialising import ManifestForm
from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset, load_dataset
from zchunkstore.dataset.writing import write_dataset
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.scanning import scan
from zchunkstore.formats.zarr_store import as_v3
from zchunkstore.interchange import kerchunk_reading
from zchunkstore.interchange.errors import InvalidReferencesError
from zchunkstore.interchange.exporting import Export
from zchunkstore.interchange.locations import Importer, check_unchanged
from zchunkstore.interchange.outputs import Output
from zchunkstore.sources.fetcher import Access, Fetcher
from zchunkstore.sources.locations import Location, to_uri
from zchunkstore.sources.progress import Progress, silent

FORMS = ("zchunkstore", "kerchunk", "kerchunk-parquet", "icechunk", "prototype", "zarr")
_SUFFIXES = {
    ".json": "kerchunk",
    ".parquet": "kerchunk-parquet",
    ".parq": "kerchunk-parquet",
    ".icechunk": "icechunk",
}


def convert(
    dataset: Any,
    target: Any,
    *,
    to: str | None = None,
    overwrite: bool = False,
    manifest_form: ManifestForm = "auto",
    exclude: Sequence[str] = (),
    copy_below: int = 0,
    checksums: bool | None = None,
    source: Location | None = None,
    allow: Sequence[str] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> None:
    """Write `dataset` at `target` in the form `to`, which by default the suffix tells.

    `dataset` is the location of a dataset in any dialect, or of kerchunk's JSON or Parquet; or
    kerchunk's references as a dict; or a virtual Dataset or DataTree from VirtualiZarr.
    `target` is a location, or a writable Icechunk session, which the caller then commits.
    An array that the target cannot refer to is copied if it has fewer bytes than `copy_below`.
    """
    form = _form(to, target)
    access = Access(storage_options, allow, source)
    options = ScanOptions(exclude=[exclude] if isinstance(exclude, str) else exclude)
    found, fetcher = _read(dataset, access, options, checksums)
    if form == "zchunkstore":
        in_place = overwrite and to_uri(target, folder=True) == fetcher.origin
        revision = found.revision if in_place else None
        write_dataset(
            found, target, overwrite=overwrite, replaces=revision, form=manifest_form, access=access
        )
        return
    if form != "zarr":
        check_unchanged(found, fetcher)
    if not _is_location(target):
        from zchunkstore.interchange import icechunk, zarr_v3

        export = Export("Icechunk", fetcher, copy_below, zarr_v3.objection)
        icechunk.write_session(export.prepare(found), target)
        return
    inputs = {s.uri for array in found.arrays.values() for s in array.manifest.sources()}
    inputs |= {fetcher.origin} if _is_location(dataset) else set()
    output = Output(Fetcher(to_uri(target, folder=True), access), overwrite, inputs)
    _export(form, found, fetcher, output, copy_below, progress)


def from_virtualizarr(virtual: Any, target: Location, **options: Any) -> None:
    """Write a virtual Dataset or DataTree as a dataset of ours. The options are `convert`'s."""
    convert(virtual, target, to="zchunkstore", **options)


def _export(
    form: str,
    dataset: VirtualDataset,
    fetcher: Fetcher,
    output: Output,
    copy_below: int,
    progress: Progress,
) -> None:
    if form == "zarr":
        from zchunkstore.interchange.zarr_copy import write_copy

        write_copy(dataset, fetcher, output, progress)
    elif form == "icechunk":
        from zchunkstore.interchange import icechunk, zarr_v3

        export = Export("Icechunk", fetcher, copy_below, zarr_v3.objection)
        icechunk.write_repository(export.prepare(dataset), output)
    elif form == "prototype":
        from zchunkstore.dataset.prototype import write_prototype

        dataset = Export("The prototype's form", fetcher, 0, lambda _: None).prepare(dataset)
        write_prototype(dataset, output.uri, overwrite=output.overwrite, access=fetcher.access)
    else:
        from zchunkstore.interchange import kerchunk_writing as kerchunk

        write = kerchunk.write_json if form == "kerchunk" else kerchunk.write_parquet
        write(Export("kerchunk", fetcher, copy_below, kerchunk.objection).prepare(dataset), output)


def _is_location(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _form(to: str | None, target: Any) -> str:
    if not _is_location(target):
        if to not in (None, "icechunk") or not hasattr(target, "store"):
            raise InvalidArgumentError(f"{target!r} is neither a location nor an Icechunk session")
        return "icechunk"
    suffix = os.path.splitext(display(to_uri(target)).rstrip("/"))[1].lower()
    if to not in (None, *FORMS):
        raise InvalidArgumentError(f"there is no form {to!r}. There are: {', '.join(FORMS)}")
    return to or _SUFFIXES.get(suffix, "zchunkstore")


def _read(
    dataset: Any, access: Access, options: ScanOptions, checksums: bool | None
) -> tuple[VirtualDataset, Fetcher]:
    # References in memory have no place of their own, and lie as if in the working folder.
    uri = to_uri(dataset, folder=True) if _is_location(dataset) else to_uri("references")
    fetcher = Fetcher(uri, access)
    importer = Importer(fetcher, checksums)
    if isinstance(dataset, dict):
        with _blaming_the_references():
            found = kerchunk_reading.read_json(dataset, importer, options)
    elif hasattr(dataset, "variables"):
        from zchunkstore.interchange.virtualizarr import read_virtual

        found = read_virtual(dataset, importer, options)
    elif not _is_location(dataset):
        raise InvalidArgumentError(f"a {type(dataset).__name__} cannot be converted")
    elif kerchunk := _kerchunk_at(fetcher):
        document, is_parquet = kerchunk
        read = kerchunk_reading.read_parquet if is_parquet else kerchunk_reading.read_json
        with located(display(uri)), _blaming_the_references():
            found = read(document, importer, options)
    else:
        return _ours(Hierarchy(uri, access), options, checksums)
    return importer.sealed(found), fetcher


def _kerchunk_at(fetcher: Fetcher) -> tuple[Json, bool] | None:
    """Its document, and whether that is the listing of a Parquet folder."""
    uri = fetcher.origin
    if uri.endswith(MANIFEST) or fetcher.identify(child(uri, "zarr.json")):
        return None
    listing = fetcher.get(child(uri, ".zmetadata"))
    if (data := listing or fetcher.get(uri)) is None:
        return None
    if listing is None and not data[:4096].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        if fetcher.names(uri) or not uri.startswith("file:"):
            return None
        raise InvalidReferencesError(
            f"{display(uri)} is not JSON. To make a dataset of a data file, run `zchunkstore index`"
        )
    with located(display(uri)):
        document = parse_with_runs(data)
    if listing:
        return (document, True) if "record_size" in document else None
    is_ours = "zarr_consolidated_format" in document or any(k.endswith(MANIFEST) for k in document)
    return None if is_ours else (document, False)


@contextmanager
def _blaming_the_references() -> Iterator[None]:
    try:
        yield
    except ZChunkStoreError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, OSError) as error:
        raise InvalidReferencesError(
            f"these are not kerchunk's references ({type(error).__name__}: {error})"
        ) from error


def _ours(
    hierarchy: Hierarchy, options: ScanOptions, checksums: bool | None
) -> tuple[VirtualDataset, Fetcher]:
    fetcher, dataset = hierarchy.fetcher, load_dataset(hierarchy)
    if any(array.manifest.dialect == "zarr" for array in dataset.arrays.values()):
        dataset = scan(hierarchy.uri, options, checksums=checksums, access=fetcher.access)
    importer = Importer(fetcher, checksums)

    def identified(source: Source) -> Source:
        """The old dialects record no identity, and may name no file."""
        if source.size is not None or source.stream or source.stamp:
            return source
        given = fetcher.access.source
        if not source.uri and not _is_location(given):
            raise SourceRequiredError("the manifests name no source. Pass --source (source=)")
        return importer.at(to_uri(given) if given and not source.uri else source.uri)  # type: ignore[arg-type]

    arrays = {
        path: VirtualArray(as_v3(array.metadata), array.manifest.map_sources(identified))
        if array.manifest.dialect != "versioned" or array.metadata.zarr_format == 2
        else array
        for path, array in dataset.arrays.items()
        if not options.excludes(path)
    }
    groups = {p: found for p, found in dataset.groups.items() if not (p and options.excludes(p))}
    # The record of a combined dataset's files points into every array.
    attachments = dataset.attachments if len(arrays) == len(dataset.arrays) else {}
    return importer.sealed(
        replace(dataset, arrays=arrays, groups=groups, attachments=attachments)
    ), fetcher
