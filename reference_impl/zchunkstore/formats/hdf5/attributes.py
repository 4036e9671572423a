"""Attributes, in the types that netCDF4 gives. They are most of the cost of a small file."""

import warnings
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5t

from zchunkstore.core.errors import ZChunkStoreWarning
from zchunkstore.formats.hdf5.files import Identifier
from zchunkstore.formats.hdf5.inlining import numpy_type, text

_READ_ELSEWHERE = (b"DIMENSION_LIST", b"REFERENCE_LIST")


def read_attributes(owner: Identifier) -> dict[str, Any]:
    found: list[tuple[int, bytes, int]] = []
    h5a.iterate(
        owner, lambda name, info: found.append((info.corder, name, info.data_size)), info=True
    )
    attributes = {}
    for _, name, size in sorted(found):
        if name in _READ_ELSEWHERE:
            continue
        try:
            attributes[text(name)] = _value(h5a.open(owner, name), name, size)
        except TypeError as error:
            warnings.warn(
                f"the attribute {text(name)} of {text(h5py.h5i.get_name(owner))} "
                f"is left out: {error}",
                ZChunkStoreWarning,
                stacklevel=2,
            )
    return attributes


def _value(attribute: Identifier, name: bytes, size: int) -> Any:
    kind = attribute.get_type()
    if isinstance(kind, h5t.TypeStringID) and not kind.is_variable_str():
        return _fixed_text(attribute, kind, name, size)
    values = read_values(attribute, kind, size)
    if isinstance(kind, h5t.TypeStringID):
        values = np.array([text(item) for item in values.flat], object).reshape(values.shape)
        return values.flat[0] if values.size == 1 else values.tolist()
    return values.flat[0] if values.size == 1 and values.dtype.kind in "biufc" else values


def read_values(attribute: Identifier, kind: Identifier, size: int) -> Any:
    dtype = numpy_type(kind)
    shape = () if size == dtype.itemsize and not dtype.hasobject else attribute.shape
    values = np.zeros((0,) if shape is None else shape, dtype)
    if values.size:
        attribute.read(values, mtype=_memory_type(dtype))
    return values


_plain_types: dict[Any, Identifier] = {}


def _memory_type(dtype: Any) -> Identifier:
    if dtype.metadata or dtype.kind not in "iuf":
        return h5t.py_create(dtype)
    if dtype not in _plain_types:
        _plain_types[dtype] = h5t.py_create(dtype)
    return _plain_types[dtype]


def _fixed_text(attribute: Identifier, kind: Identifier, name: bytes, size: int) -> Any:
    if not size:
        return ""
    width = kind.get_size()
    values = np.empty(() if size == width else attribute.shape, f"S{width}")
    attribute.read(values, mtype=kind)
    if values.size > 1:
        items = [_trimmed(item, kind) for item in values.flat]
        return np.array([text(item) for item in items], object).reshape(values.shape).tolist()
    item = _trimmed(values.item(), kind)
    return np.bytes_(item) if name == b"_FillValue" else text(item)


def _trimmed(item: bytes, kind: Identifier) -> bytes:
    item = item.partition(b"\0")[0]
    return (
        item.rstrip(b" ") if item[-1:] == b" " and kind.get_strpad() == h5t.STR_SPACEPAD else item
    )
