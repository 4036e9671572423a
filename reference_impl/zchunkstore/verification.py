"""`verify`: checking a whole dataset against its sources."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import IO, Any

import numpy as np

from zchunkstore.arrays.reader import Reader
from zchunkstore.core.errors import CorruptChunkError, ZChunkStoreError
from zchunkstore.core.keys import Shape
from zchunkstore.core.manifest import Manifest, Part
from zchunkstore.core.ranges import Integers
from zchunkstore.core.source import Source
from zchunkstore.core.uris import display
from zchunkstore.dataset.batches import Batch, batches
from zchunkstore.dataset.hierarchy import Hierarchy
from zchunkstore.dataset.metadata import ArrayMetadata
from zchunkstore.dataset.serialising import ATTACHMENTS, digest
from zchunkstore.dataset.virtual import prefetch
from zchunkstore.sources.backend import NETWORK, missing, too_short
from zchunkstore.sources.fetcher import Access, Fetcher
from zchunkstore.sources.identity import STEP, Counter
from zchunkstore.sources.locations import Location
from zchunkstore.sources.progress import Progress, silent
from zchunkstore.sources.stored import read_attachment
from zchunkstore.sources.threads import CORES, run_all

_WORTH_A_THREAD = 2**17


@dataclass
class Verification:
    """True if nothing is wrong. The counts are of files that passed, by the strongest check."""

    problems: list[ZChunkStoreError] = field(default_factory=list)
    by_checksums: int = 0
    by_stamp: int = 0
    by_size: int = 0

    def __bool__(self) -> bool:
        return not self.problems


def verify(
    location: Location,
    *,
    decode: bool = False,
    progress: Progress = silent,
    storage_options: Mapping[str, Any] | None = None,
    allow: Sequence[str] | None = None,
    strict: bool = False,
    source: Location | IO[bytes] | None = None,
    mirrors: Mapping[str, str] | None = None,
) -> Verification:
    """Check every source, all of it where it has checksums. `decode` also reads every chunk.

    `progress` counts bytes. The other options are those of `open`.
    """
    hierarchy = Hierarchy(location, Access(storage_options, allow, source, mirrors), strict=strict)
    prefetch(hierarchy)
    result, arrays = Verification(), []
    ends: dict[Source, int] = {}
    attachments: set[str] = set()
    for path, node in hierarchy.walk():
        if isinstance(node, ArrayMetadata):
            with _noting(result.problems):
                # An ordinary Zarr array has no sources, and any of its chunks may be absent.
                if (manifest := hierarchy.manifest(path)).dialect != "zarr":
                    note_ends(manifest, ends, attachments)
                arrays.append(path)
    failed = check_files(hierarchy.fetcher, ends, Counter(progress))
    result.problems += failed.values()
    for file in ends.keys() - failed.keys():
        result.by_checksums += bool(file.checksums)
        result.by_stamp += bool(file.stamp and not file.checksums)
        result.by_size += not file.stamp and not file.checksums
    for uri in sorted(attachments):
        with _noting(result.problems):
            _check_attachment(hierarchy.fetcher, uri)
    for path in arrays if decode and result else ():
        with _noting(result.problems):
            _decode(hierarchy, path)
    return result


@contextmanager
def _noting(problems: list[ZChunkStoreError]) -> Iterator[None]:
    try:
        yield
    except ZChunkStoreError as error:
        problems.append(error)


def file_of(source: Source) -> Source:
    """The file that a source is, or is a stream in."""
    return (
        replace(source, stream=None, seek_points={})
        if source.stream or source.seek_points
        else source
    )


def note_ends(manifest: Manifest, ends: dict[Source, int], attachments: set[str]) -> None:
    """Record how far into each file the chunks reach, and which seek points they have."""
    for chunks in manifest.tables():
        table = chunks.load()
        _, position, offset, size, stride, count = table.columns
        reach = np.zeros(len(table.sources), np.int64)
        np.maximum.at(reach, position, offset + stride * (count - 1) + size)
        for at in table.used_sources().tolist():
            if (source := table.sources[at]).data is None:
                end = source.stream.offset + source.stream.size if source.stream else int(reach[at])
                file = file_of(source)
                ends[file] = max(ends.get(file, 0), end)
                attachments.update(a for a in source.seek_points.values() if isinstance(a, str))


def check_files(
    fetcher: Fetcher, ends: Mapping[Source, int], counter: Counter
) -> dict[Source, ZChunkStoreError]:
    """What is wrong with each file that is not what was recorded, or is shorter than its end."""
    failed: dict[Source, ZChunkStoreError] = {}
    steps: list[tuple[Source, int, int]] = []

    def check_stamp(file: Source) -> None:
        try:
            if (found := fetcher.identify(file.uri) if file.size is None else file) is None:
                raise missing(file.uri)
            # A plain read applies the rules for the size and the stamp.
            fetcher.read(file, [])
            if (found.size or 0) < ends[file]:
                raise too_short(file.uri)
        except ZChunkStoreError as error:
            failed[file] = error

    def check_blocks(step: tuple[Source, int, int]) -> None:
        file, offset, length = step
        try:
            if file not in failed:
                fetcher.read_checked(file, [(offset, length)])
        except ZChunkStoreError as error:
            failed.setdefault(file, error)
        counter.add(length)

    remote = fetcher.policy.mirrors or any(not file.uri.startswith("file:") for file in ends)
    # On disk, threads with little to read would only contend for the interpreter.
    run_all(check_stamp, list(ends), NETWORK.in_flight if remote else 1)
    for file in ends:
        if file.checksums and file.size and file not in failed:
            steps += [(file, at, min(STEP, file.size - at)) for at in range(0, file.size, STEP)]
            counter.total += file.size
    small = sum(length for _, _, length in steps) < len(steps) * _WORTH_A_THREAD
    run_all(check_blocks, steps, NETWORK.in_flight if remote else 1 if small else CORES)
    return {file: failed[file] for file in ends if file in failed}


def _check_attachment(fetcher: Fetcher, uri: str) -> None:
    data, (folder, _, name) = read_attachment(fetcher, uri), uri.rpartition("/")
    if folder.endswith(ATTACHMENTS) and len(name) == len(found := digest(data)) and name != found:
        raise CorruptChunkError(f"{display(uri)} is damaged. Copy it again, or index again")


def _decode(hierarchy: Hierarchy, path: str) -> None:
    array, manifest = hierarchy.array(path), hierarchy.manifest(path)
    reader = Reader(hierarchy.fetcher, hierarchy.name(path), array, manifest)
    whole = Part((0,) * len(array.shape), array.shape, array.chunk_shape, manifest.chunks)
    by_shape: dict[Shape, list[Integers]] = {}
    for part in (whole, *manifest.parts):
        by_shape.setdefault(part.chunk_shape, []).append(_boxes(part))

    def read(batch: Batch) -> None:
        reader.read(batch.box)

    for chunk_shape, boxes in by_shape.items():
        lows, highs = np.concatenate(boxes, axis=1)
        run_all(read, list(batches(lows, highs, chunk_shape, array.dtype.itemsize)), CORES)


def _boxes(part: Part) -> Integers:
    """Where in the array each of a part's chunks begins, and where it ends."""
    lows = part.chunks.load().coordinates() * part.chunk_shape - (part.start or 0)
    corners = np.stack([lows, lows + part.chunk_shape]).clip(0, part.shape) + part.origin
    return np.asarray(corners, np.int64)
