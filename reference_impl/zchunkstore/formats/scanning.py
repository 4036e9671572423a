"""Scanning one file: finding its format, running the scanner, and sealing the sources."""

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points

import numpy as np

from zchunkstore.core.errors import (
    InvalidArgumentError,
    MalformedSourceError,
    UnknownFormatError,
    UnreferenceableError,
    ZChunkStoreError,
    located,
)
from zchunkstore.core.limits import MAX_INTEGER
from zchunkstore.core.source import Source
from zchunkstore.core.table import ChunkTable
from zchunkstore.core.uris import display
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.formats.interface import Format, ScanOptions
from zchunkstore.formats.source_file import SourceFile
from zchunkstore.sources.fetcher import Access, Fetcher
from zchunkstore.sources.identity import Sealer
from zchunkstore.sources.locations import Location, to_uri
from zchunkstore.sources.progress import Progress, silent

_REASONS_SHOWN = 20
_FEW_CHUNKS = 8
"""Python is done with this many before numpy has started."""


@cache
def formats() -> dict[str, Format]:
    """Every installed format by name, in the order in which they are tried."""
    found = {entry.name: entry.load() for entry in entry_points(group="zchunkstore.formats")}
    return dict(sorted(found.items(), key=lambda item: -item[1].priority))


def detect(file: SourceFile, name: str | None = None) -> tuple[str, SourceFile]:
    """The file's format, and the file to scan: for a gzipped one, what it holds."""
    if name is not None and name not in formats():
        raise InvalidArgumentError(
            f"there is no format {name!r}. There are: {', '.join(sorted(formats()))}"
        )
    if not file.is_folder and file.head.startswith(b"\x1f\x8b\x08"):
        file = file.inflated("gzip")
    for candidate, format in formats().items():
        if (
            name in (None, candidate)
            and (format.folders or not file.is_folder)
            and (name or format.recognises(file))
        ):
            return candidate, file
    if file.is_folder:
        raise UnknownFormatError(
            f"{display(file.uri)} is a folder in none of the known formats. "
            "To index the files in it, name them with a glob, such as 'FOLDER/*.nc'"
        )
    known = f"is in none of the known formats ({', '.join(sorted(formats()))})"
    raise UnknownFormatError(f"{display(file.uri)} {known if file.size else 'is empty'}")


def scan_file(file: SourceFile, options: ScanOptions, format: str | None = None) -> VirtualDataset:
    """What a scanner finds, less what is excluded. Sources have stamps but no checksums yet."""
    with located(display(file.uri)):
        name, file = detect(file, format)
        chosen = formats()[name]
        if unknown := options.format_options.keys() - set(chosen.options):
            raise InvalidArgumentError(
                f"{name} has no option {min(unknown)!r}. "
                f"It has: {', '.join(chosen.options) or 'none'}"
            )
        scanner = (
            pkgutil.resolve_name(chosen.scanner)
            if isinstance(chosen.scanner, str)
            else chosen.scanner
        )
        with _blaming_the_file(name):
            dataset: VirtualDataset = scanner(file, options)
        if options.exclude:
            dataset.groups = {
                path: group
                for path, group in dataset.groups.items()
                if not (path and options.excludes(path))
            }
            dataset.arrays = {
                path: array for path, array in dataset.arrays.items() if not options.excludes(path)
            }
            dataset.skipped = {
                path: why for path, why in dataset.skipped.items() if not options.excludes(path)
            }
        _check_extents(dataset)
    return dataset


def scan(
    location: Location,
    options: ScanOptions | None = None,
    *,
    format: str | None = None,
    checksums: bool | None = None,
    access: Access | None = None,
    progress: Progress = silent,
) -> VirtualDataset:
    """One file as a dataset in memory. Fails if anything not excluded cannot be referenced.

    `progress` is told how many bytes have been checksummed.
    """
    uri = to_uri(location)
    fetcher = Fetcher(uri, access)
    file = SourceFile.at(fetcher, uri)
    with Sealer(fetcher, checksums, progress) as sealer:
        with sealer.watching(file.ref):
            dataset = scan_file(file, options or ScanOptions(), format)
        _refuse_skipped(dataset, uri)
        return sealer.seal_all(dataset.map_sources)


def _refuse_skipped(dataset: VirtualDataset, uri: str) -> None:
    if dataset.skipped:
        reasons = [f"\n  {path}: {why}" for path, why in dataset.skipped.items()]
        more = f"\n  and {len(reasons) - _REASONS_SHOWN} more" * (len(reasons) > _REASONS_SHOWN)
        raise UnreferenceableError(
            f"{display(uri)} holds what cannot be referenced. "
            "To index the rest, pass --exclude NAME "
            f"(exclude=[...]):{''.join(reasons[:_REASONS_SHOWN])}{more}"
        )


@contextmanager
def _blaming_the_file(format: str) -> Iterator[None]:
    """The formats' libraries raise errors of every kind on a damaged file."""
    try:
        yield
    except ZChunkStoreError:
        raise
    except Exception as error:
        raise MalformedSourceError(
            f"cannot be read as {format} ({type(error).__name__}: {error}). "
            "It may be truncated or damaged"
        ) from error


def _check_extents(dataset: VirtualDataset) -> None:
    for path, array in dataset.arrays.items():
        for chunks in array.manifest.tables():
            if _is_outside(chunks.load()):
                raise MalformedSourceError(
                    f"it is truncated or damaged: data of {path} lies past its end. "
                    "Get a whole copy"
                )


def _is_outside(table: ChunkTable) -> bool:
    if len(table) <= _FEW_CHUNKS:
        return any(
            min(offset, size, stride, count) < 0
            or offset + stride * (count - 1) + size > _extent(table.sources[source])
            for _, source, offset, size, stride, count in table.columns.T.tolist()
        )
    _, source, offset, size, stride, count = table.columns
    limits = np.array([_extent(listed) for listed in table.sources])[source]
    return bool((offset + stride * (count - 1) + size > limits).any() or table.columns.min() < 0)


def _extent(source: Source) -> int:
    if source.stream:
        return source.stream.plain_size
    return MAX_INTEGER if source.size is None else source.size
