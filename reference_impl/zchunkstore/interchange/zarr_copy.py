"""A copy of the values as ordinary Zarr v3, which needs neither the sources nor this library."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import zstandard

from zchunkstore.arrays.reader import Reader
from zchunkstore.core.documents import dump_json
from zchunkstore.core.grid import grid_shape
from zchunkstore.core.keys import Shape, join_path
from zchunkstore.core.ranges import Integers
from zchunkstore.core.uris import child
from zchunkstore.dataset.batches import Batch, batches
from zchunkstore.dataset.datatypes import element_codec, encode_values
from zchunkstore.dataset.metadata import DEFAULT_LAYOUT, GroupMetadata
from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset
from zchunkstore.formats.building import codec
from zchunkstore.interchange.exporting import zarr_json
from zchunkstore.interchange.outputs import Output
from zchunkstore.sources.fetcher import Fetcher
from zchunkstore.sources.identity import Counter
from zchunkstore.sources.progress import Progress
from zchunkstore.sources.threads import CORES, run_all

_LEVEL = 3
_LARGEST_CHUNK = 64 * 2**20


def write_copy(
    dataset: VirtualDataset, fetcher: Fetcher, output: Output, progress: Progress
) -> None:
    nodes = {path: zarr_json(GroupMetadata(found), []) for path, found in dataset.groups.items()}
    chunks = {path: _chunks(array) for path, array in dataset.arrays.items()}
    counter = Counter(progress, sum(len(cells) for _, cells in chunks.values()))
    with output.folder(("zarr.json",)) as folder:
        writer = Fetcher(folder, output.fetcher.access)

        def put(path: str, cell: Shape, data: bytes) -> None:
            writer.put(child(folder, join_path(path, DEFAULT_LAYOUT.key(cell))), data)
            counter.add(1)

        for path, array in dataset.arrays.items():
            steps, cells = chunks[path]
            reader = Reader(fetcher, path, array.metadata, array.manifest)
            _copy(reader, steps, cells, partial(put, path))
            codecs = [
                element_codec(array.metadata.dtype),
                codec("zstd", level=_LEVEL, checksum=True),
            ]
            nodes[path] = zarr_json(replace(array.metadata, chunk_shape=steps), codecs)
        root = nodes.pop("")
        for path, node in nodes.items():
            writer.put(child(folder, f"{path}/zarr.json"), dump_json(node))
        if root["node_type"] == "group":
            listed = {"kind": "inline", "must_understand": False, "metadata": nodes}
            root["consolidated_metadata"] = listed
        writer.put(child(folder, "zarr.json"), dump_json(root))


def _chunks(array: VirtualArray) -> tuple[Shape, Integers]:
    """The copy's chunk shape, and the chunks that hold more than the fill value."""
    old = array.metadata
    steps = list(old.chunk_shape)
    while math.prod(steps) * old.dtype.itemsize > _LARGEST_CHUNK and max(steps, default=1) > 1:
        at = next(at for at, step in enumerate(steps) if step > 1)
        steps[at] = -(-steps[at] // 2)
    if array.manifest.parts or tuple(steps) != old.chunk_shape:
        grid = grid_shape(old.shape, tuple(steps))
        return tuple(steps), np.indices(grid).reshape(len(grid), math.prod(grid)).T
    return old.chunk_shape, array.manifest.chunks.load().coordinates()


def _copy(
    reader: Reader, steps: Shape, cells: Integers, put: Callable[[Shape, bytes], None]
) -> None:
    metadata = reader.metadata

    def copy(batch: Batch) -> None:
        values = np.asarray(reader.read((*batch.box, ...)), metadata.dtype)
        compressor = zstandard.ZstdCompressor(_LEVEL, write_checksum=True)
        for cell in cells[batch.rows].tolist():
            box: Any = (
                slice(at * step - span.start, (at + 1) * step - span.start)
                for at, step, span in zip(cell, steps, batch.box, strict=True)
            )
            if (chunk := values[(*box, ...)]).shape != steps:
                chunk, edge = np.full(steps, metadata.fill_value, values.dtype), chunk
                chunk[tuple(map(slice, edge.shape))] = edge
            put(cell, compressor.compress(encode_values(chunk)))

    lows = cells * np.array(steps, np.int64)
    highs = lows + np.array(steps, np.int64)
    run_all(copy, list(batches(lows, highs, steps, metadata.dtype.itemsize)), CORES)
