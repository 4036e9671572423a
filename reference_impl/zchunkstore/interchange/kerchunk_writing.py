"""References as kerchunk writes them, in JSON or Parquet. Their metadata is Zarr v2."""

import base64
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

import numcodecs
import numpy as np

from zchunkstore.core.documents import Json, dump_json
from zchunkstore.core.errors import UnsupportedFeatureError, needs_extra
from zchunkstore.core.keys import FLAT, Shape, join_path
from zchunkstore.core.uris import child
from zchunkstore.dataset.attributes import plain
from zchunkstore.dataset.datatypes import is_variable_length, scalar_json
from zchunkstore.dataset.metadata import ArrayMetadata
from zchunkstore.dataset.prototype import v2_array
from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset
from zchunkstore.formats.dimension_names import with_dimension_names
from zchunkstore.interchange.exporting import references
from zchunkstore.interchange.locations import for_peers
from zchunkstore.interchange.outputs import Output
from zchunkstore.sources.fetcher import Fetcher

RECORD_SIZE = 100_000
_MOST_FILL_BYTES = 16 * 2**20

Row = tuple[int, Shape, bytes | list[Any]]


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


def _rows(array: VirtualArray) -> Iterator[Row]:
    """By chunk number. Absent chunks are spelled out where Zarr v2 would fill them wrongly."""
    locations = {source.uri: for_peers(source.uri) for source in array.manifest.sources()}
    present: Iterator[Row] = (
        (number, cell, found if isinstance(found, bytes) else [locations[found[0].uri], *found[1:]])
        for number, cell, found in references(array)
    )
    metadata = array.metadata
    is_complete = len(array.manifest.chunks.load()) == math.prod(metadata.grid)
    if is_complete or _fills_alike(metadata, _zarray(metadata)):
        return present
    rows, fill = {row[0]: row for row in present}, _fill_chunk(metadata)
    return (rows.get(n, (n, cell, fill)) for n, cell in enumerate(np.ndindex(metadata.grid)))


def write_json(dataset: VirtualDataset, output: Output) -> None:
    def document() -> bytes:
        refs: Json = {key: dump_json(found).decode() for key, found in _documents(dataset).items()}
        for path, array in dataset.arrays.items():
            for _, cell, found in _rows(array):
                entry = (
                    f"base64:{base64.b64encode(found).decode()}"
                    if isinstance(found, bytes)
                    else found
                )
                refs[join_path(path, FLAT.key(cell))] = entry
        return dump_json({"version": 1, "refs": refs})

    output.file(document)


def write_parquet(dataset: VirtualDataset, output: Output) -> None:
    with output.folder((".zmetadata",)) as folder:
        writer = Fetcher(folder, output.fetcher.access)
        for path, array in dataset.arrays.items():
            total = math.prod(array.metadata.grid)
            for record, rows in groupby(_rows(array), lambda row: row[0] // RECORD_SIZE):
                data = _parquet(rows, min(RECORD_SIZE, total - record * RECORD_SIZE))
                writer.put(child(folder, join_path(path, f"refs.{record}.parq")), data)
        listing = {"metadata": _documents(dataset), "record_size": RECORD_SIZE}
        writer.put(child(folder, ".zmetadata"), dump_json(listing))


def _parquet(rows: Iterator[Row], length: int) -> bytes:
    with needs_extra("kerchunk"):
        import pyarrow as pa
        import pyarrow.parquet as pq
    cells: list[tuple[Any, ...]] = [(None, 0, 0, None)] * length
    for number, _, found in rows:
        cells[number % RECORD_SIZE] = (
            (None, 0, 0, found) if isinstance(found, bytes) else (*found, None)
        )
    types = {"path": pa.string(), "offset": pa.int64(), "size": pa.int64(), "raw": pa.binary()}
    schema = pa.schema(
        pa.field(name, kind, name in ("path", "raw")) for name, kind in types.items()
    )
    sink = pa.BufferOutputStream()
    table = pa.table(list(map(list, zip(*cells, strict=True))), schema=schema)
    # Without statistics that rule out nulls, fastparquet reads integers as floats.
    pq.write_table(table, sink, compression="zstd", write_statistics=["offset", "size"])
    return bytes(sink.getvalue())
