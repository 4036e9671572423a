"""`index` and `update`: from files to a stored dataset."""

from collections.abc import Mapping, Sequence
from typing import Any

from zchunkstore.combine.listing import Locations, entries, list_sources
from zchunkstore.combine.names import NamePattern
from zchunkstore.combine.recipe import Recipe, Scanning
from zchunkstore.core.errors import InvalidArgumentError
from zchunkstore.dataset.hierarchy import Hierarchy
from zchunkstore.dataset.serialising import ManifestForm
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.dataset.writing import check_target, write_dataset
from zchunkstore.formats.interface import DEFAULT_CHUNK_BYTES
from zchunkstore.sources.fetcher import Access, Fetcher
from zchunkstore.sources.locations import Location, to_uri
from zchunkstore.sources.progress import Progress, silent

MAX_CONCAT_DIMS = 8


def index(
    sources: Locations,
    target: Location,
    *,
    concat_dim: str | Sequence[str] | None = None,
    name_pattern: str | None = None,
    overwrite: bool = False,
    exclude: str | Sequence[str] = (),
    seek_points: bool = False,
    checksums: bool | None = None,
    chunk_bytes: int = DEFAULT_CHUNK_BYTES,
    manifest_form: ManifestForm = "auto",
    zarr_format: int = 3,
    format: str | None = None,
    format_options: Mapping[str, Any] | None = None,
    source: Location | None = None,
    storage_options: Mapping[str, Any] | None = None,
    executor: Any = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> None:
    """Write a dataset at `target` that points to the data in `sources`.

    Each source is a path, a URL, a glob, or `@` and the path of a list of them. Several files are
    joined along `concat_dim` and the fields of `name_pattern`; with neither, their variables are
    merged. They are scanned on `executor` (from `concurrent.futures`, or a Dask client), else by
    `workers` processes. `progress` is told how many files are done, or for one file, bytes.
    """
    if chunk_bytes < 1:
        raise InvalidArgumentError(f"a chunk cannot have {chunk_bytes} bytes")
    if zarr_format not in (2, 3):
        raise InvalidArgumentError(f"the Zarr format is 2 or 3, not {zarr_format!r}")
    _check_form(manifest_form)
    access, uri = Access(storage_options, source=source), to_uri(target, folder=True)
    scanning = Scanning(access, executor, workers, progress)
    recipe = Recipe(
        _dims(concat_dim, name_pattern), name_pattern, _names(exclude), chunk_bytes, format,
        dict(format_options or {}), checksums, seek_points,
    )  # fmt: skip
    uris = list_sources(sources, access, uri)
    if not uris:
        raise InvalidArgumentError("name at least one file to index")
    if source is not None and len(uris) > 1:
        raise InvalidArgumentError("--source (source=) names the data of one file, not of several")
    if zarr_format == 3:
        check_target(Fetcher(uri, access), uri, overwrite)

    def write(dataset: VirtualDataset) -> None:
        if zarr_format == 2:
            from zchunkstore.dataset.prototype import write_prototype

            write_prototype(dataset, uri, overwrite=overwrite, access=access)
        else:
            write_dataset(dataset, uri, overwrite=overwrite, form=manifest_form, access=access)

    if len(uris) == 1 and not recipe.dims:
        write(recipe.scan(uris[0], access, progress))
    else:
        from zchunkstore.combine.archives import create

        create(uris, uri, recipe, scanning, write)


def update(
    dataset: Location,
    add: Locations = (),
    *,
    remove: Locations = (),
    replace: bool = False,
    checksums: bool | None = None,
    manifest_form: ManifestForm = "auto",
    storage_options: Mapping[str, Any] | None = None,
    allow: Sequence[str] | None = None,
    executor: Any = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> None:
    """Add files to a combined dataset where their coordinates put them, and remove others.

    Only new files are scanned; one that is there already, unchanged, is passed over. With
    `replace`, a new file takes the place of those whose coordinates it covers.
    """
    from zchunkstore.combine.archives import change

    _check_form(manifest_form)
    access = Access(storage_options, allow)
    scanning = Scanning(access, executor, workers, progress)
    hierarchy = Hierarchy(dataset, access)
    uris, removed = list_sources(add, access, hierarchy.uri), list(entries(remove))
    if not uris and not removed:
        raise InvalidArgumentError("name at least one file to add or to remove")

    def write(new: VirtualDataset) -> None:
        write_dataset(new, hierarchy.uri, replaces=new.revision, form=manifest_form, access=access)

    change(hierarchy, uris, removed, scanning, write, replace=replace, checksums=checksums)


def _names(names: str | Sequence[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def _dims(concat_dim: str | Sequence[str] | None, name_pattern: str | None) -> tuple[str, ...]:
    """Fields of the pattern that `concat_dim` does not put in order come first."""
    given = _names(concat_dim)
    for dim in given:
        if not isinstance(dim, str) or not dim or "/" in dim or "," in dim or given.count(dim) > 1:
            raise InvalidArgumentError(f"{dim!r} is given twice, or is not one dimension's name")
    fields = NamePattern(name_pattern).kinds if name_pattern else {}
    dims = (*(name for name in fields if name not in given), *given)
    if len(dims) > MAX_CONCAT_DIMS:
        raise InvalidArgumentError(
            f"files can be joined along {MAX_CONCAT_DIMS} dimensions at most"
        )
    return dims


def _check_form(form: str) -> None:
    if form not in ("auto", "json", "packed"):
        raise InvalidArgumentError(f"the manifest form is auto, json or packed, not {form!r}")
