"""Adding seek points to the large deflate chunks of a dataset."""

import math
from dataclasses import replace

from zchunkstore.core.errors import located
from zchunkstore.core.keys import Shape
from zchunkstore.core.manifest import Manifest
from zchunkstore.core.table import Chunks, ChunkTable
from zchunkstore.core.uris import display
from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset
from zchunkstore.sources.fetcher import Fetcher
from zchunkstore.sources.seekpoint_builder import build_seek_points
from zchunkstore.sources.stored import Referenced
from zchunkstore.sources.threads import CORES, run_all

SMALLEST_CHUNK = 2**20
_SMALLEST_STREAM = 4 * 2**10
_FORMATS = {"gzip": "gzip", "numcodecs.gzip": "gzip", "numcodecs.zlib": "zlib"}


def with_seek_points(dataset: VirtualDataset, fetcher: Fetcher) -> VirtualDataset:
    """The dataset with seek points in each chunk of 1 MiB or more whose last codec is deflate."""
    return replace(
        dataset, arrays={path: _array(array, fetcher) for path, array in dataset.arrays.items()}
    )


def _array(array: VirtualArray, fetcher: Fetcher) -> VirtualArray:
    metadata = array.metadata

    def indexed(chunks: Chunks, chunk_shape: Shape, last_codec: str) -> Chunks:
        if (
            last_codec not in _FORMATS
            or math.prod(chunk_shape) * metadata.dtype.itemsize < SMALLEST_CHUNK
        ):
            return chunks
        return _table(chunks.load(), _FORMATS[last_codec], fetcher)

    parts = [
        replace(
            part,
            chunks=indexed(
                part.chunks, part.chunk_shape, (part.codecs or metadata.codecs)[-1]["name"]
            ),
        )
        for part in array.manifest.parts
    ]
    chunks = indexed(array.manifest.chunks, metadata.chunk_shape, metadata.codecs[-1]["name"])
    return VirtualArray(metadata, Manifest(chunks, parts))


def _table(table: ChunkTable, format: str, fetcher: Fetcher) -> ChunkTable:
    streams = [
        (position, offset, size)
        for _, position, offset, size, _, count in table.columns.T.tolist()
        if count == 1 and size >= _SMALLEST_STREAM
        if (source := table.sources[position]).uri
        and not source.stream
        and offset not in source.seek_points
    ]

    def build(stream: tuple[int, int, int]) -> bytes:
        source = table.sources[stream[0]]
        with located(f"the chunk at {stream[1]} in {display(source.uri)}"):
            return build_seek_points(Referenced(fetcher, source, *stream[1:]), format)[0]

    points = [dict(source.seek_points) for source in table.sources]
    for (position, offset, _), built in zip(streams, run_all(build, streams, CORES), strict=True):
        points[position][offset] = built
    return replace(
        table,
        sources=[replace(s, seek_points=p) for s, p in zip(table.sources, points, strict=True)],
    )
