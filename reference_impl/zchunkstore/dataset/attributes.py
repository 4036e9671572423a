"""Attributes keep their numeric types: a float32 `scale_factor` decodes unlike a float64 one."""

import base64
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from zchunkstore.core.documents import Json
from zchunkstore.core.errors import InvalidMetadataError
from zchunkstore.dataset.datatypes import (
    DType,
    data_type_json,
    number_json,
    parse_data_type,
    parse_scalar,
)

_PLAIN_TYPES = {"f": float, "i": int, "u": int}


def plain(value: Any, number: Callable[[float], Any] = float) -> Any:
    """`value` in the types that `json.loads` returns, with `number` for floats that JSON lacks."""
    if type(value) is str:
        return value
    is_numbers = isinstance(value, np.ndarray) and value.dtype.char in "bBhHiIlLqQfd"
    if is_numbers and np.isfinite(value).all():
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        value = value.astype(float) if value.dtype.kind == "f" else value
        value = (value.astype(str) if value.dtype.kind in "mM" else value).tolist()
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return number(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, Mapping):
        return {str(name): plain(item, number) for name, item in value.items()}
    if isinstance(value, complex):
        return [number(value.real), number(value.imag)]
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item, number) for item in value]
    return str(value)


def encode_attributes(attributes: Mapping[str, Any]) -> tuple[Json, dict[str, str]]:
    """Strict JSON, and the type of each attribute that JSON alone would lose."""
    types = {}
    for name, value in attributes.items():
        if isinstance(value, list | tuple) and all(isinstance(item, float) for item in value):
            value = value if np.isfinite(value).all() else np.array(value)
        elif isinstance(value, float) and not np.isfinite(value):
            value = np.float64(value)
        if (
            isinstance(value, np.ndarray | np.generic)
            and value.dtype.kind in "biuf"
            and value.itemsize <= 8
        ):
            types[name] = data_type_json(value.dtype)
        elif isinstance(value, bytes) and name == "_FillValue":
            types[name] = "bytes"
    return plain(attributes, number_json), types


def decode_attributes(attributes: Any, types: Mapping[str, str]) -> Json:
    if not isinstance(attributes, dict):
        raise InvalidMetadataError("attributes must be an object")
    return attributes | {
        name: _typed(attributes[name], kind) for name, kind in types.items() if name in attributes
    }


def _typed(value: Any, data_type: str) -> Any:
    if data_type == "bytes":
        return np.bytes_(value.encode())
    dtype = parse_data_type(data_type)
    if isinstance(value, list) and set(map(type, value)) == {_PLAIN_TYPES.get(dtype.kind)}:
        with suppress(OverflowError), np.errstate(over="ignore"):
            return np.array(value, dtype)
    if isinstance(value, list):
        return np.array([_typed(item, data_type) for item in value], dtype)
    return parse_scalar(value, dtype)


def decode_xarray_fill(value: Any, dtype: DType) -> Any:
    """A `_FillValue` as xarray writes it in Zarr v3: floats and bytes are in base64."""
    if dtype.kind == "c" and isinstance(value, list):
        return complex(*(decode_xarray_fill(part, np.dtype(float)) for part in value))
    if dtype.kind == "f" and isinstance(value, str):
        return struct.unpack("<d", base64.b64decode(value))[0] if "=" in value else float(value)
    if dtype.kind in "SO" and isinstance(value, str):
        return base64.b64decode(value)
    return value
