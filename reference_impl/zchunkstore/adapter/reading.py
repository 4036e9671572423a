"""Operations on arrays and groups."""

import warnings

from zchunkstore.adapter.options import opened
from zchunkstore.arrays.nodes import Array, Group, open
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import NodeNotFoundError, ZChunkStoreWarning
from zchunkstore_conformance.adapting import data_type_name, decode_selection, encode_values

PROFILES = (
    "manifest", "layout", "dialects", "parts", "types", "integrity",
    "partial", "packed", "streams", "codecs",
)  # fmt: skip


def _node(request: Json) -> Group | Array:
    root, path = opened(open, request), request.get("path", "")
    if path and isinstance(root, Array):
        raise NodeNotFoundError(f"the dataset is one array, with nothing at {path!r}")
    return root[path] if path else root


def _array(request: Json) -> Array:
    node = _node(request)
    if not isinstance(node, Array):
        raise NodeNotFoundError(f"{request.get('path', '')!r} is a group")
    return node


def read(request: Json) -> Json:
    return {"values": encode_values(_array(request).oindex[decode_selection(request)])}


def describe(request: Json) -> Json:
    node = _node(request)
    if isinstance(node, Group):
        return {"node_type": "group", "attributes": node.attrs, "children": sorted(node)}
    return {
        "node_type": "array",
        "attributes": node.attrs,
        "shape": list(node.shape),
        "data_type": data_type_name(node.dtype),
        "chunk_shape": list(node.chunks),
        "dimension_names": node.dimension_names and list(node.dimension_names),
    }


def layout(request: Json) -> Json:
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        array = _array(request)
        separator = array.hierarchy.layout(array.path).separator
    detected = any(issubclass(warning.category, ZChunkStoreWarning) for warning in said)
    return {"separator": separator, "detected": detected}


OPERATIONS = {"read": read, "describe": describe, "layout": layout}
