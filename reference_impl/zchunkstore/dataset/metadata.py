"""Array and group metadata, and its Zarr v3 documents."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from zchunkstore.core.documents import Json
from zchunkstore.core.errors import (
    InvalidMetadataError,
    LimitExceededError,
    UnsupportedFeatureError,
)
from zchunkstore.core.grid import grid_shape
from zchunkstore.core.keys import KeyLayout, Shape
from zchunkstore.core.limits import MAX_DIMENSIONS, MAX_INTEGER
from zchunkstore.dataset.attributes import decode_attributes, encode_attributes
from zchunkstore.dataset.datatypes import (
    DType,
    data_type_json,
    parse_data_type,
    parse_scalar,
    scalar_json,
)

GUARD = "zchunkstore"
"""The member that makes plain zarr refuse a node, where it would read nothing but fill values."""

DEFAULT_LAYOUT = KeyLayout("/", prefixed=True)

_GUARD_MEMBERS = {
    "must_understand": bool, "revision": str, "parts": bool, "attribute_types": dict,
    "attachments": dict,
}  # fmt: skip
_GROUP_MEMBERS = {"zarr_format", "node_type", "attributes", "consolidated_metadata", GUARD}
_ARRAY_MEMBERS = _GROUP_MEMBERS | {
    "shape", "data_type", "chunk_grid", "chunk_key_encoding", "fill_value", "codecs",
    "dimension_names", "storage_transformers",
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class GroupMetadata:
    attributes: Mapping[str, Any] = field(default_factory=dict)
    zarr_format: int = 3
    guard: Json | None = None


@dataclass(frozen=True, eq=False)
class ArrayMetadata:
    """An array in Zarr v3's terms, whichever version it was read from."""

    shape: Shape
    dtype: DType
    """In native byte order. The codecs say how it is stored."""
    chunk_shape: Shape
    codecs: Sequence[Json]
    fill_value: Any
    """What an absent chunk holds. CF's `_FillValue` is an attribute, and another matter."""
    dimension_names: Sequence[str | None] | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """Numbers may be numpy scalars and arrays, whose types are kept."""
    layout: KeyLayout | None = DEFAULT_LAYOUT
    """None if the metadata does not declare it."""
    zarr_format: int = 3
    guard: Json | None = None
    document: Json | None = field(default=None, repr=False)
    """The `zarr.json` or `.zarray` that this was read from."""

    @property
    def grid(self) -> Shape:
        return grid_shape(self.shape, self.chunk_shape)


Metadata = ArrayMetadata | GroupMetadata


@contextmanager
def parsing_metadata() -> Iterator[None]:
    """Report a member that is absent or of the wrong type as invalid metadata."""
    try:
        yield
    except KeyError as error:
        raise InvalidMetadataError(f"the metadata lacks the member {error}") from error
    except (TypeError, ValueError, AttributeError, IndexError, OverflowError, SyntaxError) as error:
        raise InvalidMetadataError(f"the metadata is not valid Zarr: {error}") from error


def parse_shapes(shape: Any, chunk_shape: Any) -> tuple[Shape, Shape]:
    if (
        not isinstance(shape, list)
        or not isinstance(chunk_shape, list)
        or len(shape) != len(chunk_shape)
    ):
        raise ValueError("the shape and the chunk shape must be arrays of one length")
    if len(shape) > MAX_DIMENSIONS:
        raise LimitExceededError(
            f"an array may have {MAX_DIMENSIONS} dimensions at most", "MAN-034"
        )
    for length in shape + chunk_shape:
        if (
            type(length) not in (int, float)
            or not 0 <= length <= MAX_INTEGER
            or length != int(length)
        ):
            raise ValueError(f"{length!r} is not a length")
    if any(length and not step for length, step in zip(shape, chunk_shape, strict=True)):
        raise ValueError("a chunk length is 0")
    return tuple(map(int, shape)), tuple(max(int(step), 1) for step in chunk_shape)


def parse_separator(separator: Any) -> str:
    if separator not in (".", "/"):
        raise InvalidMetadataError(f"a key separator is '.' or '/', not {separator!r}", "LAY-003")
    return str(separator)


def named(entry: Any) -> Json:
    """An extension point in its long form."""
    entry = {"name": entry} if isinstance(entry, str) else entry
    settings = entry.get("configuration") or {}
    if not isinstance(entry["name"], str) or not isinstance(settings, dict):
        raise ValueError(f"{entry!r} is not a name with a configuration")
    return {"name": entry["name"], "configuration": settings}


def parse_v3(document: Json) -> Metadata:
    with parsing_metadata():
        kind = document["node_type"]
        if document["zarr_format"] != 3 or kind not in ("array", "group"):
            raise ValueError("zarr.json must describe an array or a group, with zarr_format 3")
        for name in document.keys() - (_ARRAY_MEMBERS if kind == "array" else _GROUP_MEMBERS):
            if not (
                isinstance(document[name], dict) and document[name].get("must_understand") is False
            ):
                raise UnsupportedFeatureError(f"the metadata has the unknown member {name!r}")
        guard = document.get(GUARD)
        if GUARD in document:
            _check_guard(guard)
        attributes = decode_attributes(
            document.get("attributes") or {}, (guard or {}).get("attribute_types", {})
        )
        return (
            GroupMetadata(attributes, 3, guard)
            if kind == "group"
            else _parse_array(document, attributes)
        )


def _check_guard(guard: Any) -> None:
    if not isinstance(guard, dict) or guard.get("must_understand") is not True:
        raise ValueError('the guard must be an object with "must_understand": true')
    for name, value in guard.items():
        if name not in _GUARD_MEMBERS and not name.startswith("x-"):
            raise UnsupportedFeatureError(f"the guard has the unknown member {name!r}", "MAN-028")
        if not isinstance(value, _GUARD_MEMBERS.get(name, object)):
            raise ValueError(f"the guard's {name} has the wrong type")
    if not re.fullmatch(r"[0-9a-z]{1,64}", guard.get("revision", "0")):
        raise ValueError("a revision is 1 to 64 digits and lower-case letters")
    if not all(isinstance(uri, str) for uri in guard.get("attachments", {}).values()):
        raise ValueError("an attachment must be a URI")


def _parse_array(document: Json, attributes: Json) -> ArrayMetadata:
    grid, keys = named(document["chunk_grid"]), named(document["chunk_key_encoding"])
    if (
        grid["name"] != "regular"
        or keys["name"] not in ("default", "v2")
        or document.get("storage_transformers")
    ):
        raise UnsupportedFeatureError(
            "only regular grids and Zarr's two key encodings are read, with no transformers"
        )
    prefixed = keys["name"] == "default"
    separator = parse_separator(keys["configuration"].get("separator", "/" if prefixed else "."))
    shape, chunk_shape = parse_shapes(document["shape"], grid["configuration"]["chunk_shape"])
    names = document.get("dimension_names")
    if names is not None and (not isinstance(names, list) or len(names) != len(shape)):
        raise ValueError("dimension_names must have a name for each dimension")
    if not all(name is None or isinstance(name, str) for name in names or ()):
        raise ValueError("a dimension's name is a string or null")
    dtype = parse_data_type(document["data_type"])
    masked = attributes.get("_FillValue")
    if GUARD in document and dtype.kind == "c" and isinstance(masked, list):
        # A complex number is stored as a pair, like the array's own fill value.
        attributes = attributes | {"_FillValue": parse_scalar(masked, dtype)}
    return ArrayMetadata(
        shape,
        dtype,
        chunk_shape,
        [named(codec) for codec in document["codecs"]],
        parse_scalar(document["fill_value"], dtype),
        names,
        attributes,
        KeyLayout(separator, prefixed),
        guard=document.get(GUARD),
        document=document,
    )


def v3_document(metadata: Metadata, **guard: Any) -> Json:
    """The `zarr.json` of a node, with `guard` among the members of its guard."""
    attributes, types = encode_attributes(metadata.attributes)
    document: Json = {"zarr_format": 3, "node_type": "group"}
    if isinstance(metadata, ArrayMetadata):
        layout = metadata.layout or DEFAULT_LAYOUT
        document |= {
            "node_type": "array",
            "shape": [int(length) for length in metadata.shape],
            "data_type": data_type_json(metadata.dtype),
            "chunk_grid": {
                "name": "regular",
                "configuration": {"chunk_shape": list(map(int, metadata.chunk_shape))},
            },
            "chunk_key_encoding": {
                "name": "default" if layout.prefixed else "v2",
                "configuration": {"separator": layout.separator},
            },
            "fill_value": scalar_json(metadata.fill_value, metadata.dtype),
            "codecs": list(metadata.codecs),
        }
        if metadata.dimension_names is not None:
            document["dimension_names"] = list(metadata.dimension_names)
    extras = {name: value for name, value in {**guard, "attribute_types": types}.items() if value}
    return document | {"attributes": attributes, GUARD: {"must_understand": True, **extras}}
