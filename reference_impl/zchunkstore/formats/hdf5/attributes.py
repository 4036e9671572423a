"""Attributes, in the types that netCDF4 gives."""

import warnings
from contextlib import suppress
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5t

from zchunkstore.core.errors import ZChunkStoreWarning
from zchunkstore.formats.hdf5.files import File, Identifier
from zchunkstore.formats.hdf5.header_attributes import OTHER, header_attributes
from zchunkstore.formats.hdf5.inlining import numpy_type, text
from zchunkstore.formats.hdf5.objects import Object
from zchunkstore.formats.hdf5.structures import SURPRISES

SCALES = "DIMENSION_LIST"
"""Here it holds the address of each dimension's scale, or 0."""


def read_attributes(owner: Object) -> dict[str, Any]:
    file, found = owner.file, None
    if file.blocks and file.heaps and owner.messages is not None:
        with suppress(*SURPRISES):
            found = header_attributes(file.blocks, file.heaps, owner.messages)
    if found is None:
        listed: list[tuple[int, bytes]] = []
        h5a.iterate(owner.id, lambda name, info: listed.append((info.corder, name)), info=True)
        found = {name: OTHER for _, name in sorted(listed)}
    found.pop(b"REFERENCE_LIST", None)
    attributes = {}
    for name, value in found.items():
        try:
            attributes[text(name)] = _value(file, owner.id, name) if value is OTHER else value
        except TypeError as error:
            warnings.warn(
                f"the attribute {text(name)} of {text(h5py.h5i.get_name(owner.id))} "
                f"is left out: {error}",
                ZChunkStoreWarning,
                stacklevel=2,
            )
    return attributes


def _value(file: File, owner: Identifier, name: bytes) -> Any:
    attribute = h5a.open(owner, name)
    kind, shape = attribute.get_type(), attribute.shape
    is_fixed_text = isinstance(kind, h5t.TypeStringID) and not kind.is_variable_str()
    dtype = numpy_type(kind)
    values = np.zeros((0,) if shape is None else shape, dtype)
    if values.size:
        attribute.read(values, mtype=h5t.py_create(dtype))
    if is_fixed_text and values.size <= 1:
        item = b"".join(values.flat).partition(b"\0")[0]
        return np.bytes_(item) if name == b"_FillValue" else text(item)
    if text(name) == SCALES and isinstance(kind, h5t.TypeVlenID):
        return [file.target(scales[-1]) if len(scales) else 0 for scales in values.flat]
    if isinstance(kind, h5t.TypeStringID):
        values = np.array([text(item) for item in values.flat], object).reshape(values.shape)
        return values.flat[0] if values.size == 1 else values.tolist()
    return values.flat[0] if values.size == 1 and values.dtype.kind in "biufc" else values
