"""References as kerchunk writes them, in JSON or Parquet. Their metadata is Zarr v2."""

import base64
import math
from dataclasses import replace
from typing import Any

import numcodecs
import numpy as np

from zchunkstore.core.documents import Json, dump_json
from zchunkstore.core.errors import UnsupportedFeatureError, needs_extra
from zchunkstore.core.keys import join_path
from zchunkstore.core.source import Source
from zchunkstore.core.table import ChunkTable
from zchunkstore.core.uris import child
from zchunkstore.dataset.attributes import plain
from zchunkstore.dataset.datatypes import is_variable_length, scalar_json
from zchunkstore.dataset.metadata import ArrayMetadata
from zchunkstore.dataset.prototype import v2_array
from zchunkstore.dataset.serialising import chunk_keys
from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset
from zchunkstore.formats.dimension_names import with_dimension_names
from zchunkstore.interchange.locations import for_peers
from zchunkstore.interchange.outputs import Output
from zchunkstore.interchange.references import References
from zchunkstore.sources.fetcher import Fetcher

RECORD_SIZE = 100_000
_MOST_FILL_BYTES = 16 * 2**20


def objection(array: VirtualArray) -> str | None:
    try:
        document = _zarray(array.metadata)
    except UnsupportedFeatureError:
        names = ", ".join(codec["name"] for codec in array.metadata.codecs)
        return f"Zarr v2 has no way to say {array.metadata.dtype} stored with {names}"
    absent = math.prod(array.metadata.grid) - len(array.manifest.chunks.load())
    if absent and not _fills_alike(array.metadata, document):
        size = math.prod(array.metadata.chunk_shape) * array.metadata.dtype.itemsize
        if (
            size > 16 * _MOST_FILL_BYTES
            or absent * len(_fill_chunk(array.metadata)) > _MOST_FILL_BYTES
        ):
            return "it has many absent chunks, whose fill value xarray would mask in Zarr v2"
    return None


def _zarray(metadata: ArrayMetadata) -> Json:
    """Its fill value is CF's `_FillValue`, because that is what xarray takes it for."""
    if not is_variable_length(metadata.dtype):
        document = v2_array(metadata, complete=True)
        masked = metadata.attributes.get("_FillValue")
        if masked is None and metadata.dtype.kind == "f" and np.isnan(metadata.fill_value):
            masked = np.nan
        if masked is None or np.size(masked) != 1 or metadata.dtype.kind not in "iufS":
            return document | {"fill_value": None}
        return document | {"fill_value": scalar_json(np.ravel(masked)[0], metadata.dtype)}
    first, *rest = metadata.codecs
    if not first["name"].startswith("vlen-"):
        raise UnsupportedFeatureError(first["name"])
    codecs = [{"name": "bytes"}, *rest]
    document = v2_array(replace(metadata, dtype=np.dtype("u1"), codecs=codecs, fill_value=0), True)
    filters = [{"id": first["name"]}, *(document["filters"] or ())]
    return document | {"dtype": "|O", "fill_value": None, "filters": filters}


def _fills_alike(metadata: ArrayMetadata, document: Json) -> bool:
    if document["fill_value"] is not None:
        return bool(document["fill_value"] == scalar_json(metadata.fill_value, metadata.dtype))
    if is_variable_length(metadata.dtype):
        return not metadata.fill_value
    return not any(np.asarray(metadata.fill_value, metadata.dtype).tobytes())


def _fill_chunk(metadata: ArrayMetadata) -> bytes:
    document = _zarray(metadata)
    dtype = metadata.dtype if metadata.dtype.names else document["dtype"]
    data: Any = np.full(metadata.chunk_shape, metadata.fill_value, dtype).ravel()
    for step in [*(document["filters"] or ()), *filter(None, [document["compressor"]])]:
        data = numcodecs.get_codec(dict(step)).encode(data)
    return data if isinstance(data, bytes) else np.asarray(data).tobytes()


def _documents(dataset: VirtualDataset) -> Json:
    documents: Json = {}
    for path, attributes in dataset.groups.items():
        documents[join_path(path, ".zgroup")] = {"zarr_format": 2}
        documents[join_path(path, ".zattrs")] = plain(attributes)
    for path, array in with_dimension_names(dataset).arrays.items():
        document = documents[join_path(path, ".zarray")] = _zarray(array.metadata)
        attributes = plain(array.metadata.attributes)
        if document["fill_value"] is not None:
            attributes.pop("_FillValue", None)
        attributes["_ARRAY_DIMENSIONS"] = list(array.metadata.dimension_names or ())
        documents[join_path(path, ".zattrs")] = attributes
    return documents


def _table(array: VirtualArray) -> ChunkTable:
    """Absent chunks are spelled out where Zarr v2 would fill them wrongly."""
    metadata, table = array.metadata, array.manifest.chunks.load()
    total = math.prod(table.grid)
    if len(table) == total or _fills_alike(metadata, _zarray(metadata)):
        return table
    fill = _fill_chunk(metadata)
    filled = ChunkTable.build(
        table.grid, [*table.sources, Source("", data=fill)], source=len(table.sources),
        offset=np.zeros(total), size=len(fill),
    )  # fmt: skip
    filled.columns[:, table.columns[0]] = table.columns
    return filled


def _location(source: Source) -> str:
    return for_peers(source.uri)


def write_json(dataset: VirtualDataset, output: Output) -> None:
    def document() -> bytes:
        refs: Json = {key: dump_json(found).decode() for key, found in _documents(dataset).items()}
        for path, array in dataset.arrays.items():
            found = References.of(table := _table(array), _location)
            entries: list[Any] = list(
                zip(found.places, found.offsets.tolist(), found.sizes.tolist(), strict=True)
            )
            for row in np.flatnonzero(found.whole).tolist():
                entries[row] = f"base64:{base64.b64encode(found.places[row]).decode()}"
            refs.update(zip(chunk_keys(table, path and f"{path}/"), entries, strict=True))
        return dump_json({"version": 1, "refs": refs})

    output.file(document)


def write_parquet(dataset: VirtualDataset, output: Output) -> None:
    with output.folder((".zmetadata",)) as folder:
        writer = Fetcher(folder, output.fetcher.access)
        for path, array in dataset.arrays.items():
            table = _table(array)
            for record in np.unique(table.columns[0] // RECORD_SIZE).tolist():
                first = record * RECORD_SIZE
                numbers = np.arange(first, min(first + RECORD_SIZE, math.prod(table.grid)))
                data = _parquet(References.of(table.select(numbers), _location), len(numbers))
                writer.put(child(folder, join_path(path, f"refs.{record}.parq")), data)
        listing = {"metadata": _documents(dataset), "record_size": RECORD_SIZE}
        writer.put(child(folder, ".zmetadata"), dump_json(listing))


def _parquet(found: References, length: int) -> bytes:
    with needs_extra("kerchunk"):
        import pyarrow as pa
        import pyarrow.parquet as pq
    rows, places = found.numbers % RECORD_SIZE, np.array(found.places, object)
    inline = found.whole
    (path, raw), (offset, size) = np.full((2, length), None), np.zeros((2, length), np.int64)
    path[rows[~inline]], raw[rows[inline]] = places[~inline], places[inline]
    offset[rows], size[rows] = found.offsets * ~inline, found.sizes * ~inline
    types = {"path": pa.string(), "offset": pa.int64(), "size": pa.int64(), "raw": pa.binary()}
    schema = pa.schema(
        pa.field(name, kind, name in ("path", "raw")) for name, kind in types.items()
    )
    sink = pa.BufferOutputStream()
    table = pa.table([path, offset, size, raw], schema=schema)
    # Without statistics that rule out nulls, fastparquet reads integers as floats.
    pq.write_table(table, sink, compression="zstd", write_statistics=["offset", "size"])
    return bytes(sink.getvalue())
