"""The metadata that zarr is shown: no guard, and nothing that it would misread."""

import base64
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from zchunkstore.core.documents import Json
from zchunkstore.core.keys import KeyLayout
from zchunkstore.dataset.attributes import plain
from zchunkstore.dataset.datatypes import DType, data_type_json
from zchunkstore.dataset.metadata import GUARD, ArrayMetadata, Metadata, v3_document


def shown_v3(node: Metadata, codecs: Sequence[Json]) -> Json:
    document = v3_document(node)
    del document[GUARD]
    document["attributes"] = plain(node.attributes)
    if isinstance(node, ArrayMetadata):
        document["codecs"] = codecs
        if node.dtype.names is not None:
            fill = np.asarray(node.fill_value, node.dtype).tobytes()
            document |= {"data_type": _record_type(node.dtype), "fill_value": _base64(fill)}
        if node.guard is not None and "_FillValue" in node.attributes:
            document["attributes"]["_FillValue"] = _as_xarray_expects(
                node.attributes["_FillValue"], node.dtype
            )
    return document


def shown_v2(array: ArrayMetadata, layout: KeyLayout, decoded: bool) -> Json:
    document = {"compressor": None, "filters": None, "fill_value": None} | (array.document or {})
    if decoded and array.dtype.kind not in "OT":
        document |= {"compressor": None, "filters": None, "order": "C"}
        document["dtype"] = array.dtype.descr if array.dtype.names else array.dtype.str
    return document | {"dimension_separator": layout.separator}


def _record_type(dtype: DType) -> Any:
    """The spelling that every zarr 3 reads. It has no array fields, so each item is a field."""
    if dtype.names is None:
        return data_type_json(dtype)
    fields = [
        [name + "".join(f"[{index}]" for index in at), _record_type(dtype[name].base)]
        for name in dtype.names
        for at in np.ndindex(dtype[name].shape)
    ]
    return {"name": "structured", "configuration": {"fields": fields}}


def _as_xarray_expects(fill: Any, dtype: DType) -> Any:
    if np.size(fill) != 1:
        return plain(fill)
    value = np.ravel(fill)[0]
    if dtype.kind == "S":
        return _base64(value.encode() if isinstance(value, str) else bytes(value))
    if dtype.kind in "fc" and value.dtype.kind in "iufc":
        parts = [_base64(struct.pack("<d", part)) for part in (value.real, value.imag)]
        return parts if dtype.kind == "c" else parts[0]
    return plain(value)


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
