"""`index`: from files to a stored dataset."""

from collections.abc import Mapping, Sequence
from typing import Any

from zchunkstore.dataset.serialising import ManifestForm
from zchunkstore.dataset.writing import check_target, write_dataset
from zchunkstore.formats.interface import DEFAULT_CHUNK_BYTES, ScanOptions
from zchunkstore.formats.scanning import scan
from zchunkstore.sources.fetcher import Access, Fetcher
from zchunkstore.sources.local import Location, to_uri


def index(
    sources: Location,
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
) -> None:
    """Write a dataset at `target` that points to the data in `sources`."""
    access = Access(storage_options, source=source)
    uri = to_uri(target, folder=True)
    check_target(Fetcher(uri, access), uri, overwrite)
    options = ScanOptions(chunk_bytes, exclude, format_options or {})
    dataset = scan(sources, options, format=format, checksums=checksums, access=access)
    if seek_points:
        from zchunkstore.formats.seek_points import with_seek_points

        dataset = with_seek_points(dataset, Fetcher(to_uri(sources), access))
    write_dataset(dataset, uri, overwrite=overwrite, form=manifest_form, access=access)
