"""Adding seek points to the large deflate chunks of a dataset."""

import math
from dataclasses import replace
from itertools import count
from typing import Any

from zchunkstore.core.errors import InvalidArgumentError, located
from zchunkstore.core.manifest import Manifest, Part
from zchunkstore.core.table import Chunks
from zchunkstore.core.uris import display
from zchunkstore.dataset.hierarchy import Hierarchy
from zchunkstore.dataset.metadata import ArrayMetadata, named
from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset, load_dataset
from zchunkstore.dataset.writing import write_dataset
from zchunkstore.sources.fetcher import Access, Fetcher
from zchunkstore.sources.locations import Location
from zchunkstore.sources.progress import Progress, silent
from zchunkstore.sources.seekpoint_builder import build_seek_points
from zchunkstore.sources.stored import Referenced
from zchunkstore.sources.threads import CORES, run_all

SMALLEST_CHUNK = 2**20
_SMALLEST_STREAM = 4 * 2**10
_FORMATS = {"gzip": "gzip", "numcodecs.gzip": "gzip", "numcodecs.zlib": "zlib"}


def add_seek_points(
    dataset: Location, *, progress: Progress = silent, strict: bool = False, **access: Any
) -> None:
    """Give a stored dataset seek points. It takes the options of `zchunkstore.open`."""
    hierarchy = Hierarchy(dataset, Access(**access), strict=strict)
    loaded = load_dataset(hierarchy)
    if loaded.revision is None:
        raise InvalidArgumentError(
            f"{hierarchy.name('')} has no versioned manifests to hold seek points. "
            "Run `zchunkstore index --seek-points` or `zchunkstore convert` on it"
        )
    indexed = with_seek_points(loaded, hierarchy.fetcher, progress)
    write_dataset(indexed, dataset, replaces=loaded.revision, access=hierarchy.fetcher.access)


def with_seek_points(
    dataset: VirtualDataset, fetcher: Fetcher, progress: Progress = silent
) -> VirtualDataset:
    """The dataset with seek points in each chunk of 1 MiB or more whose last codec is deflate."""
    work: list[tuple[Referenced, str, dict[int, Any]]] = []

    def enlist(chunks: Chunks, format: str | None) -> Chunks:
        if format is None:
            return chunks
        table = chunks.load()
        points = [dict(source.seek_points) for source in table.sources]
        for _, at, offset, size, _, pieces in table.columns.T.tolist():
            source = table.sources[at]
            in_file = source.data is None and not source.stream and pieces == 1
            if in_file and size >= _SMALLEST_STREAM and offset not in points[at]:
                work.append((Referenced(fetcher, source, offset, size), format, points[at]))
        return replace(
            table,
            sources=[replace(s, seek_points=p) for s, p in zip(table.sources, points, strict=True)],
        )

    arrays = {}
    for path, array in dataset.arrays.items():
        metadata, manifest = array.metadata, array.manifest
        parts = [replace(p, chunks=enlist(p.chunks, _format(metadata, p))) for p in manifest.parts]
        arrays[path] = VirtualArray(
            metadata, Manifest(enlist(manifest.chunks, _format(metadata)), parts)
        )
    done = count(1)

    def build(job: tuple[Referenced, str, dict[int, Any]]) -> None:
        stream, format, points = job
        with located(f"the chunk at {stream.offset} in {display(stream.source.uri)}"):
            points[stream.offset] = build_seek_points(stream, format)[0]
        progress(next(done), len(work))

    run_all(build, work, CORES)
    return replace(dataset, arrays=arrays)


def _format(array: ArrayMetadata, part: Part | None = None) -> str | None:
    """The format of the chunks' streams, if they are deflate and large enough to seek in."""
    if math.prod((part or array).chunk_shape) * array.dtype.itemsize < SMALLEST_CHUNK:
        return None
    codecs = (part and part.codecs) or array.codecs
    return _FORMATS.get(named(codecs[-1])["name"]) if codecs else None
