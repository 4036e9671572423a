"""A copy of the values as ordinary Zarr v3, which needs neither the sources nor this library."""

import math
from dataclasses import replace

import numpy as np
import zstandard

from zchunkstore.arrays.reader import Reader
from zchunkstore.core.documents import dump_json
from zchunkstore.core.keys import Shape, join_path
from zchunkstore.core.progress import Progress
from zchunkstore.core.uris import child
from zchunkstore.dataset.datatypes import element_codec, encode_values
from zchunkstore.dataset.metadata import DEFAULT_LAYOUT, GroupMetadata
from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset
from zchunkstore.formats.building import codec
from zchunkstore.interchange.exporting import zarr_json
from zchunkstore.interchange.outputs import Output
from zchunkstore.sources.fetcher import Fetcher
from zchunkstore.sources.identity import Counter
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
        for path, array in dataset.arrays.items():
            steps, cells = chunks[path]
            reader = Reader(fetcher, path, array.metadata, array.manifest)

            def copy(cell: Shape, path: str = path, reader: Reader = reader) -> None:
                data = _chunk(reader, chunks[path][0], cell)
                writer.put(child(folder, join_path(path, DEFAULT_LAYOUT.key(cell))), data)
                counter.add(1)

            run_all(copy, cells, CORES)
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


def _chunks(array: VirtualArray) -> tuple[Shape, list[Shape]]:
    """The copy's chunk shape, and the chunks that hold more than the fill value."""
    old = array.metadata
    steps = list(old.chunk_shape)
    while math.prod(steps) * old.dtype.itemsize > _LARGEST_CHUNK and max(steps, default=1) > 1:
        at = next(at for at, step in enumerate(steps) if step > 1)
        steps[at] = -(-steps[at] // 2)
    if array.manifest.parts or tuple(steps) != old.chunk_shape:
        return tuple(steps), list(np.ndindex(replace(old, chunk_shape=tuple(steps)).grid))
    return old.chunk_shape, list(map(tuple, array.manifest.chunks.load().coordinates().tolist()))


def _chunk(reader: Reader, steps: Shape, cell: Shape) -> bytes:
    box = (slice(at * step, (at + 1) * step) for at, step in zip(cell, steps, strict=True))
    values = np.asarray(reader.read((*box, ...)), reader.metadata.dtype)
    if values.shape != steps:
        padded = np.full(steps, reader.metadata.fill_value, values.dtype)
        padded[tuple(map(slice, values.shape))] = values
        values = padded
    return zstandard.ZstdCompressor(_LEVEL, write_checksum=True).compress(encode_values(values))
