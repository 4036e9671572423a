"""`index`: from files to a stored dataset."""

from collections.abc import Mapping, Sequence
from typing import Any

from zchunkstore.core.errors import InvalidArgumentError
from zchunkstore.core.progress import Progress, silent
from zchunkstore.dataset.serialising import ManifestForm
from zchunkstore.dataset.writing import check_target, write_dataset
from zchunkstore.formats.interface import DEFAULT_CHUNK_BYTES, ScanOptions
from zchunkstore.formats.scanning import scan
from zchunkstore.sources.fetcher import Access, Fetcher
from zchunkstore.sources.local import Location, to_uri


def index(
    sources: Location | Sequence[Location],
    target: Location,
    *,
    overwrite: bool = False,
    exclude: Sequence[str] = (),
    seek_points: bool = False,
    checksums: bool | None = None,
    chunk_bytes: int = DEFAULT_CHUNK_BYTES,
    manifest_form: ManifestForm = "auto",
    format: str | None = None,
    format_options: Mapping[str, Any] | None = None,
    source: Location | None = None,
    storage_options: Mapping[str, Any] | None = None,
    concat_dim: str | Sequence[str] | None = None,
    name_pattern: str | None = None,
    zarr_format: int = 3,
    workers: int | None = None,
    progress: Progress = silent,
) -> None:
    """Write a dataset at `target` that points to the data in `sources`."""
    if isinstance(sources, list | tuple):
        if len(sources) != 1 or concat_dim or name_pattern or zarr_format != 3:
            raise InvalidArgumentError("give one source")
        sources = sources[0]
    access = Access(storage_options, source=source)
    uri = to_uri(target, folder=True)
    check_target(Fetcher(uri, access), uri, overwrite)
    options = ScanOptions(chunk_bytes, exclude, format_options or {})
    dataset = scan(sources, options, format=format, checksums=checksums, access=access)
    if seek_points:
        from zchunkstore.formats.seek_points import with_seek_points

        dataset = with_seek_points(dataset, Fetcher(to_uri(sources), access))
    write_dataset(dataset, uri, overwrite=overwrite, form=manifest_form, access=access)
