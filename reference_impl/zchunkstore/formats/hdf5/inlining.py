"""Values that only HDF5 can read, turned into types that Zarr has."""

import json
import math
from collections.abc import Callable
from typing import Any

import h5py
import numpy as np
from h5py import h5s, h5t

from zchunkstore.core.errors import UnreferenceableError
from zchunkstore.core.ranges import Values
from zchunkstore.dataset.attributes import plain
from zchunkstore.dataset.datatypes import STRING, DType, native
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.building import INLINE_LIMIT, inline
from zchunkstore.formats.hdf5.files import Identifier

PathOf = Callable[[Any], str]
"""From a reference to the path of its target."""

_LENGTH_PREFIX = 4


class IrregularError(UnreferenceableError):
    """A virtual dataset that parts cannot express, though HDF5 would find all its sources."""


def text(data: bytes) -> str:
    return data.decode(errors="replace")


def numpy_type(kind: Identifier) -> DType:
    """h5py's choice, or a wider one for numbers that it or Zarr has no type for."""
    if isinstance(kind, h5t.TypeIntegerID) and kind.get_size() in (3, 5, 6, 7):
        return np.dtype("i8" if kind.get_sign() else "u8")
    dtype: DType = kind.dtype
    return dtype


def without_references(value: Any, path_of: PathOf) -> Any:
    """A value that may hold references, records or ragged arrays, in JSON's terms."""
    if isinstance(value, str):
        return value
    if isinstance(value, h5py.Reference):
        return path_of(value)
    if isinstance(value, np.void):
        names = value.dtype.names
        if names is None:
            return list(value.tobytes())
        return {name: without_references(value[name], path_of) for name in names}
    if isinstance(value, np.ndarray) and value.dtype.kind in "OV":
        if value.size == 1:
            return without_references(value.flat[0], path_of)
        return [without_references(item, path_of) for item in value]
    return value


def too_large(why: str) -> UnreferenceableError:
    return UnreferenceableError(
        f"{why}, and it has more than the {INLINE_LIMIT // 2**20} MiB that may be copied instead"
    )


def inlined(dataset: Identifier, why: str, path_of: PathOf) -> VirtualArray:
    """A copy of a small dataset. `why` says what keeps it from being referenced."""
    try:
        dtype, shape = numpy_type(dataset.get_type()), dataset.shape
        least = _LENGTH_PREFIX if dtype.kind == "O" else dtype.itemsize
        if math.prod(shape or ()) * least > INLINE_LIMIT:
            raise too_large(why)
        values = np.zeros((0,) if shape is None else shape, dtype)
        if values.size:
            dataset.read(h5s.ALL, h5s.ALL, values, h5t.py_create(dtype))
    except (TypeError, OSError) as error:
        raise UnreferenceableError(f"{why}, and HDF5 cannot read it ({error})") from error
    values, attrs = _storable(values, path_of)
    if _stored_size(values) > INLINE_LIMIT:
        raise too_large(why)
    return inline(values, attrs=attrs)


def _stored_size(values: Values) -> int:
    if values.dtype.kind not in "OT":
        return values.nbytes
    return sum(map(len, values.flat)) + _LENGTH_PREFIX * values.size


def _storable(values: Values, path_of: PathOf) -> tuple[Values, dict[str, Any]]:
    dtype = values.dtype
    if dtype.names is not None:
        return _records(values, path_of), {}
    if dtype.kind in "fc" and dtype.char in "gG":
        return _narrowed(values), {}
    if dtype.kind != "O":
        return values, {}
    item = h5py.check_vlen_dtype(dtype)
    if isinstance(item, np.dtype) and item.kind in "biufc":
        little = item.newbyteorder("<")
        packed = _each(values, lambda row: np.asarray(row, little).tobytes())
        return packed, {"_nc_vlen": item.name}
    encoded = _each(values, lambda item: _as_bytes(item, path_of))
    try:
        return _each(encoded, bytes.decode).astype(STRING), {}
    except UnicodeDecodeError:
        return encoded, {}


def _narrowed(values: Values) -> Values:
    narrow = values.astype(complex if values.dtype.kind == "c" else float)
    if not np.array_equal(narrow, values, equal_nan=True):
        raise UnreferenceableError("its floats need more than 64 bits, which no Zarr type has")
    return narrow


def _as_bytes(item: Any, path_of: PathOf) -> bytes:
    if isinstance(item, bytes):
        return item
    if isinstance(item, h5py.Reference):
        return path_of(item).encode()
    return json.dumps(plain([without_references(member, path_of) for member in item])).encode()


def _records(values: Values, path_of: PathOf) -> Values:
    """Fields of any length become text as wide as their longest value."""
    columns = {}
    for name in values.dtype.names or ():
        column = values[name]
        if column.dtype.kind == "O":
            column = _each(column, lambda item: _as_bytes(item, path_of))
            width = max(map(len, column.flat), default=0)
            if width * column.size > INLINE_LIMIT:
                raise UnreferenceableError(f"its field {name} varies in length, and is too large")
            column = column.astype(f"S{max(width, 1)}")
        columns[name] = _storable(column, path_of)[0]
    fields = [(n, native(c.dtype), c.shape[values.ndim :]) for n, c in columns.items()]
    records = np.empty(values.shape, fields)
    for name, column in columns.items():
        records[name] = column
    return records


def _each(values: Values, change: Callable[[Any], Any]) -> Values:
    return np.fromiter(map(change, values.flat), object, values.size).reshape(values.shape)
