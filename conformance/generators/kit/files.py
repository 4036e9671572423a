"""The files of a case.

A file is `bytes`, a `str` (written as it is), a JSON `dict`, or a `Content`.
"""

import copy
import itertools
import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zchunkstore_conformance.adapting import encode_bytes
from zchunkstore_conformance.resources import Json
from zchunkstore_conformance.spec import Spec

Files = dict[str, Any]
REMOVE = object()
GUARD = {"must_understand": True}


@dataclass(frozen=True)
class Content:
    """A file in the fixture format's own words, such as `{"symlink": "x"}`."""

    members: Json


def sparse(size: int, pieces: dict[int, bytes]) -> Content:
    """A file of zeros but for `pieces`, for offsets past 4 GiB."""
    encoded = {str(offset): encode_bytes(piece) for offset, piece in pieces.items()}
    return Content({"sparse": size, "pieces": encoded})


def edited(files: Files, name: str, path: Sequence[str | int], value: Any) -> Files:
    """`files` with one member of one JSON document set, or left out if `value` is REMOVE."""
    holder = document = copy.deepcopy(files[name])
    for member in path[:-1]:
        holder = holder[member]
    if value is REMOVE:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return files | {name: document}


def without(files: Files, name: str) -> Files:
    return {other: content for other, content in files.items() if other != name}


def example(name: str) -> Any:
    """The JSON of the spec's fenced block that is labelled `example=NAME`."""
    (text,) = (block.text for block in Spec().examples() if block.labels.get("example") == name)
    return json.loads(text)


def group_json(**members: Any) -> Json:
    return {"zarr_format": 3, "node_type": "group", "zchunkstore": GUARD} | members


def array_json(
    shape: Sequence[int], data_type: Any, chunk_shape: Sequence[int], **members: Any
) -> Json:
    """A guarded Zarr v3 array of little-endian bytes. `members` add to it or replace."""
    zero = {"bool": False, "complex64": [0, 0], "complex128": [0, 0], "string": ""}
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": list(shape),
        "data_type": data_type,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(chunk_shape)}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": zero.get(str(data_type), 0),
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}],
        "zchunkstore": GUARD,
    } | members


def chunks_of(
    values: NDArray[Any], chunk_shape: Sequence[int], padding: Any = 0
) -> Iterator[tuple[tuple[int, ...], NDArray[Any]]]:
    """The coordinates and values of each chunk. Edge chunks are padded."""
    grid = [
        math.ceil(length / step) for length, step in zip(values.shape, chunk_shape, strict=True)
    ]
    for at in itertools.product(*map(range, grid)):
        box = [slice(n * step, (n + 1) * step) for n, step in zip(at, chunk_shape, strict=True)]
        inside = values[(*box, ...)]
        chunk = np.full(chunk_shape, padding, values.dtype)
        chunk[(*map(slice, inside.shape), ...)] = inside
        yield at, chunk


def little_endian(chunk: NDArray[Any]) -> bytes:
    return chunk.astype(chunk.dtype.newbyteorder("<")).tobytes()


def packed_source(chunks: dict[str, bytes], gap: int = 3) -> tuple[bytes, Json]:
    """A source that holds `chunks` with junk around each, and the references to them."""
    source, references = b"\xee" * gap, {}
    for key, data in chunks.items():
        references[key] = {"offset": len(source), "size": len(data)}
        source += data + b"\xee" * gap
    return source, references


def dataset(
    values: NDArray[Any],
    chunk_shape: Sequence[int] | None = None,
    encode: Callable[[NDArray[Any]], bytes] = little_endian,
    gap: int = 3,
    **metadata: Any,
) -> Files:
    """The dataset `d`, whose array `v` has its chunks in `data.bin`."""
    chunk_shape = values.shape if chunk_shape is None else chunk_shape
    chunks = {
        ".".join(map(str, at)) or "0": encode(chunk) for at, chunk in chunks_of(values, chunk_shape)
    }
    source, references = packed_source(chunks, gap)
    data_type = metadata.pop("data_type", values.dtype.name)
    manifest = {"zchunkstore": 1, "sources": [{"uri": "../../data.bin"}], "chunks": references}
    return {
        "data.bin": source,
        "d/zarr.json": group_json(),
        "d/v/zarr.json": array_json(values.shape, data_type, chunk_shape, **metadata),
        "d/v/.zchunkstore": manifest,
    }
