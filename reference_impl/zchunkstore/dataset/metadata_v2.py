"""Zarr v2 metadata, read into v3's terms."""

from typing import Any

import numpy as np

from zchunkstore.core.documents import Json
from zchunkstore.core.errors import InvalidMetadataError
from zchunkstore.core.keys import KeyLayout
from zchunkstore.dataset.datatypes import (
    BYTE_STRING,
    STRING,
    DType,
    default_fill,
    element_codec,
    native,
    parse_scalar,
)
from zchunkstore.dataset.metadata import (
    ArrayMetadata,
    parse_separator,
    parse_shapes,
    parsing_metadata,
)

ELEMENT_FILTERS = ("astype", "bitround", "delta", "fixedscaleoffset", "packbits", "quantize")
"""The numcodecs filters that Zarr v3 lists before the array-to-bytes codec."""


def parse_v2_array(document: Json, attributes: Json) -> ArrayMetadata:
    with parsing_metadata():
        if document["zarr_format"] != 2 or document["order"] not in ("C", "F"):
            raise ValueError(".zarray must have zarr_format 2, and the order C or F")
        shape, chunk_shape = parse_shapes(document["shape"], document["chunks"])
        steps = [*(document.get("filters") or []), *filter(None, [document.get("compressor")])]
        stored = _dtype(document["dtype"])
        if stored.hasobject:
            kind = steps.pop(0)["id"] if steps and stored.kind == "O" else None
            if kind not in ("vlen-utf8", "vlen-bytes"):
                # No codec has this name, so the array can be listed and is refused when read.
                steps = [{"id": f"objects.{kind}"}]
            stored = STRING if kind == "vlen-utf8" else BYTE_STRING
        codecs: list[Json] = []
        if document["order"] == "F" and len(shape) > 1:
            codecs.append(
                {"name": "transpose", "configuration": {"order": list(range(len(shape)))[::-1]}}
            )
        while steps and steps[0]["id"] in ELEMENT_FILTERS:
            codecs.append(_codec(steps.pop(0), stored))
        codecs += [element_codec(stored), *(_codec(step, stored) for step in steps)]
        separator = document.get("dimension_separator")
        names = attributes.get("_ARRAY_DIMENSIONS")
        return ArrayMetadata(
            shape,
            native(stored),
            chunk_shape,
            codecs,
            _fill(document.get("fill_value"), stored),
            names if _are_names(names, len(shape)) else None,
            attributes,
            None if separator is None else KeyLayout(parse_separator(separator)),
            zarr_format=2,
            document=document,
        )


def _are_names(names: Any, rank: int) -> bool:
    return isinstance(names, list) and [type(name) for name in names] == [str] * rank


def parse_v2_attributes(document: Any) -> Json:
    if not isinstance(document, dict | None):
        raise InvalidMetadataError(".zattrs must be an object")
    return document or {}


def _dtype(description: Any) -> DType:
    if isinstance(description, str):
        return np.dtype(description)
    return np.dtype(
        [(name, _dtype(kind), *map(tuple, shape)) for name, kind, *shape in description]
    )


def _fill(value: Any, stored: DType) -> Any:
    if value is None:
        return default_fill(native(stored))
    if stored.names is not None:
        return np.asarray(parse_scalar(value, stored)).astype(native(stored))[()]
    return parse_scalar(value, native(stored))


def _codec(step: Json, dtype: DType) -> Json:
    name, settings = step["id"], {key: value for key, value in step.items() if key != "id"}
    if name == "blosc":
        # Decoding takes all of these from the chunk's own header.
        shuffle = {0: "noshuffle", 2: "bitshuffle"}.get(settings.get("shuffle", 1), "shuffle")
        settings = {"cname": settings.get("cname", "lz4"), "clevel": settings.get("clevel", 5)}
        settings |= {"shuffle": shuffle, "typesize": dtype.itemsize, "blocksize": 0}
    elif name == "zstd":
        settings = {"level": 0, "checksum": False} | settings
    elif name == "gzip":
        settings = {"level": 1} | settings
    else:
        name = f"numcodecs.{name}"
    return {"name": name, "configuration": settings}
