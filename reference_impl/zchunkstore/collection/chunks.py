"""The chunks of a stored partition: encoding them, and reading those that were committed."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numcodecs
import numpy as np
from deflate import crc32

from zchunkstore.arrays.codecs import ChunkSpec
from zchunkstore.arrays.pipeline import Pipeline
from zchunkstore.collection.conforming import cast
from zchunkstore.collection.folder import Folder
from zchunkstore.collection.partition import (
    RECORD,
    Partition,
    StoredArray,
    digest,
    parse_partition,
)
from zchunkstore.collection.retired import chunk_copy, find_copies
from zchunkstore.collection.schema import Schema, Variable
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import (
    CorruptChunkError,
    DatasetChangedError,
    ZChunkStoreError,
    located,
)
from zchunkstore.core.grid import chunk_number
from zchunkstore.core.ranges import Values
from zchunkstore.dataset.metadata_v2 import parse_v2_array
from zchunkstore.sources.threads import CORES, run_all

CHUNK_BYTES = 4 * 2**20
_CACHED_PIPELINES = 4096

Encoded = tuple[StoredArray, dict[str, bytes]]
"""An array, and its chunks by key."""


_pipelines: dict[str, Pipeline] = {}


def _pipeline(zarray: Json) -> Pipeline:
    if (pipeline := _pipelines.get(key := repr(zarray))) is None:
        if len(_pipelines) > _CACHED_PIPELINES:
            _pipelines.clear()
        metadata = parse_v2_array(zarray, {})
        spec = ChunkSpec(metadata.chunk_shape, metadata.dtype, metadata.fill_value)
        pipeline = _pipelines[key] = Pipeline(metadata.codecs, spec)
    return pipeline


def _zarray(variable: Variable, shape: Sequence[int], chunks: Sequence[int]) -> Json:
    layout = {"zarr_format": 2, "order": "C", "shape": list(shape), "chunks": list(chunks)}
    return layout | variable.storage | {"filters": list(variable.filters) or None}


def require_codecs(variable: Variable) -> list[Any]:
    """The codecs that write `variable`. One that could not be read back is refused."""
    with located(variable.name):
        _pipeline(_zarray(variable, [8], [8]))
    steps = [*variable.filters, *filter(None, [variable.compressor])]
    return [numcodecs.get_codec(step) for step in steps]


def _chunk_shape(variable: Variable, shape: Sequence[int], schema: Schema) -> list[int]:
    """What the schema asks for. Along the axis, by default, about `CHUNK_BYTES`."""
    asked = [schema.chunks.get(name) for name in variable.dimensions]
    steps = [
        max(1, min(length, step) if isinstance(step, int) and step > 0 else length)
        for length, step in zip(shape, asked, strict=True)
    ]
    for at in sorted(range(len(steps)), key=lambda at: variable.dimensions[at] != schema.dimension):
        if asked[at] is None:
            others = math.prod(steps) // steps[at] * variable.dtype.itemsize
            # Equal chunks, since the last one is padded to full size.
            steps[at] = -(-steps[at] // -(-steps[at] // max(CHUNK_BYTES // others, 1)))
    return steps


def encode(variable: Variable, values: Values, schema: Schema) -> Encoded:
    steps, codecs = _chunk_shape(variable, values.shape, schema), require_codecs(variable)
    attributes = {"_ARRAY_DIMENSIONS": list(variable.dimensions)}
    array = StoredArray(_zarray(variable, values.shape, steps), attributes, None)

    def encode_chunk(cell: tuple[int, ...]) -> bytes:
        box = [slice(at * step, (at + 1) * step) for at, step in zip(cell, steps, strict=True)]
        block = values[tuple(box)] if box else values
        if list(block.shape) != steps:
            block, edge = np.full(steps, variable.missing, values.dtype), block
            block[tuple(map(slice, edge.shape))] = edge
        data: Any = np.ascontiguousarray(block).reshape(-1)
        for codec in codecs:
            data = codec.encode(data)
        return data if isinstance(data, bytes) else np.asarray(data).tobytes()

    chunks = run_all(encode_chunk, list(product(*map(range, array.grid))), CORES)
    array = replace(array, checksums=[crc32(chunk) for chunk in chunks])
    return array, dict(zip(array.keys(), chunks, strict=True))


def committed_chunk(folder: Folder, path: str, chunk: str, checksum: int) -> bytes:
    """The chunk that has this checksum, even if a writer has replaced it since."""
    # The second round is for a writer that put the chunk back and removed its copy meanwhile.
    for _ in range(2):
        data = folder.get_chunk(path, chunk)
        if data is not None and crc32(data) == checksum:
            return data
        for copy in find_copies(folder, path, chunk_copy(chunk, checksum)):
            if crc32(copy) == checksum:
                return copy
    record = folder.get(path, RECORD)
    now = None if record is None else parse_partition(folder, path, record, "")
    if now is None or now.checksums().get(chunk) != checksum:
        raise _changed(folder, path)
    if data is None:
        raise CorruptChunkError(f"{folder.show(path, chunk)} is missing. Restore it from a copy")
    raise CorruptChunkError(
        f"{folder.show(path, chunk)} is not what was committed. Restore it from a copy or, if "
        "zcollection's update rewrote it, run `zchunkstore collection check --adopt`"
    )


def _changed(folder: Folder, path: str) -> DatasetChangedError:
    return DatasetChangedError(f"{folder.show(path)} changed after it was queried. Query again")


def fetch_chunk(
    folder: Folder, partition: Partition, name: str, number: int, key: str
) -> bytes | None:
    """A chunk of one state of a partition, or None if it is absent."""
    path, checksums = partition.path, partition.arrays[name].checksums
    if checksums is not None:
        checksum = checksums[number]
        return (
            None if checksum is None else committed_chunk(folder, path, f"{name}/{key}", checksum)
        )
    # With no checksums, an unchanged `.zmetadata` shows that it was not overwritten.
    data = folder.get_chunk(path, name, key)
    if digest(folder.get(path, RECORD) or b"") == partition.foreign:
        return data
    for record in find_copies(folder, path, str(partition.foreign)):
        return fetch_chunk(folder, parse_partition(folder, path, record, ""), name, number, key)
    raise _changed(folder, path)


def with_checksums(folder: Folder, partition: Partition) -> Partition:
    """A partition that zcollection wrote, as we would have recorded it."""
    if partition.foreign is None:
        return partition

    def checksum(name: str, chunk: tuple[int, str]) -> int | None:
        data = fetch_chunk(folder, partition, name, *chunk)
        return None if data is None else crc32(data)

    arrays = {}
    for name, array in partition.arrays.items():
        sums = run_all(partial(checksum, name), list(enumerate(array.keys())), folder.in_flight)
        arrays[name] = replace(array, checksums=sums)
    return replace(partition, arrays=arrays, foreign=None)


def read_stored(
    folder: Folder, partition: Partition, variable: Variable, corner: Sequence[int], out: Values
) -> None:
    """Put the box at `corner` into `out`. To be checked, chunks are read whole."""
    steps = partition.arrays[variable.name].zarray["chunks"]
    if tuple(steps) == out.shape and not any(corner):
        out[...] = _read_chunk(folder, partition, variable, tuple(corner), ...)
        return

    def read_cell(cell: tuple[int, ...]) -> None:
        inside, outside = [], []
        for at, low, length, step in zip(cell, corner, out.shape, steps, strict=True):
            first, last = max(low, at * step), min(low + length, (at + 1) * step)
            inside.append(slice(first - at * step, last - at * step))
            outside.append(slice(first - low, last - low))
        out[tuple(outside)] = _read_chunk(folder, partition, variable, cell, tuple(inside))

    spans = [
        range(low // step, -(-(low + length) // step))
        for low, length, step in zip(corner, out.shape, steps, strict=True)
    ]
    run_all(read_cell, list(product(*spans)) if out.size else [], max(folder.in_flight, CORES))


def _read_chunk(
    folder: Folder, partition: Partition, variable: Variable, cell: tuple[int, ...], box: Any
) -> Any:
    array = partition.arrays[variable.name]
    key, number = array.key(cell), chunk_number(cell, array.grid)
    data = fetch_chunk(folder, partition, variable.name, number, key)
    try:
        return _decode(data, array, variable, box)
    except Exception as error:
        where = folder.show(partition.path, variable.name, key)
        if isinstance(error, ZChunkStoreError) and not isinstance(error, CorruptChunkError):
            with located(where):
                raise
        raise CorruptChunkError(
            f"{where} is unreadable: {error}. Restore it from a copy"
        ) from error


def _decode(data: bytes | None, array: StoredArray, variable: Variable, box: Any) -> Any:
    pipeline, fill = _pipeline(array.zarray), array.zarray["fill_value"]
    if data is None and fill is None:
        return variable.missing
    spec = pipeline.spec
    values = np.asarray(spec.fill_value, spec.dtype) if data is None else pipeline.decode(data)[box]
    # zcollection lets a partition's type and fill value differ from the collection's.
    if values.dtype != variable.dtype:
        values = cast(values, variable)
    can_mask = variable.fill_value is not None or variable.dtype.kind == "f"
    if can_mask and fill not in (None, variable.storage["fill_value"]):
        values = np.where(values == spec.fill_value, variable.missing, values)
    return values
