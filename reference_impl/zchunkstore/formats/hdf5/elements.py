"""HDF5's data types as codecs, where their bytes can be read in place."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
from h5py import h5i, h5t

from zchunkstore.core.documents import Json
from zchunkstore.core.errors import UnreferenceableError
from zchunkstore.dataset.datatypes import DType, element_codec
from zchunkstore.formats.building import codec
from zchunkstore.formats.hdf5.files import Identifier
from zchunkstore.formats.hdf5.inlining import text

_ENDIANS = {h5t.ORDER_LE: "little", h5t.ORDER_BE: "big"}
_IEEE = {2: (15, 10, 5, 0, 10), 4: (31, 23, 8, 0, 23), 8: (63, 52, 11, 0, 52)}


@dataclass(frozen=True)
class Element:
    dtype: DType
    """As it is stored. If it has a shape, that becomes the array's last dimensions."""
    codecs: list[Json]


def describe_element(kind: Identifier) -> Element:
    try:
        dtype = kind.dtype
    except (TypeError, ValueError) as error:
        raise UnreferenceableError(f"numpy has no type for its values ({error})") from error
    if dtype.hasobject:
        raise UnreferenceableError("its values vary in length or are references")
    while dtype.subdtype and dtype.base.subdtype:
        dtype = np.dtype((dtype.base.base, dtype.shape + dtype.base.shape))
    codecs = [element_codec(dtype.base)]
    if fields := list(_odd_fields(kind, dtype, 0)):
        codecs.append(codec("zchunkstore.hdf5_fields", size=dtype.itemsize, fields=fields))
    return Element(dtype, codecs)


def type_attributes(kind: Identifier) -> dict[str, Any]:
    """The names in an enumeration, which no Zarr type holds."""
    if not isinstance(kind, h5t.TypeEnumID) or not (members := h5py.check_enum_dtype(kind.dtype)):
        return {}
    name = text(h5i.get_name(kind) or b"").rpartition("/")[2] if kind.committed() else ""
    return {"_nc_enum": {"name": name or "enum", "members": members}}


def _odd_fields(kind: Identifier, dtype: DType, offset: int) -> Iterator[Json]:
    """The fields whose bytes do not mean what numpy would take them to."""
    size = kind.get_size()
    if size != dtype.itemsize or dtype.char in "gG":
        raise UnreferenceableError("Zarr has no type of the size of its numbers")
    place = {"offset": offset, "size": size}
    if isinstance(kind, h5t.TypeIntegerID):
        if kind.get_precision() != 8 * size:
            yield place | _integer(kind)
    elif isinstance(kind, h5t.TypeFloatID):
        if odd := _float(kind, size):
            yield place | odd
    elif isinstance(kind, h5t.TypeStringID):
        if kind.get_strpad() == h5t.STR_SPACEPAD:
            yield place | {"kind": "space-padded"}
        elif kind.get_strpad() == h5t.STR_NULLTERM and size > 1:
            yield place | {"kind": "null-terminated"}
    elif isinstance(kind, h5t.TypeEnumID):
        yield from _odd_fields(kind.get_super(), dtype, offset)
    elif isinstance(kind, h5t.TypeArrayID):
        item = kind.get_super()
        fields = list(_odd_fields(item, item.dtype, 0))
        for at in range(offset, offset + size, item.get_size()) if fields else ():
            yield from (field | {"offset": field["offset"] + at} for field in fields)
    elif isinstance(kind, h5t.TypeCompoundID):
        yield from _odd_members(kind, dtype, offset)


def _odd_members(kind: Identifier, dtype: DType, offset: int) -> Iterator[Json]:
    for index in range(kind.get_nmembers()):
        member, at = kind.get_member_type(index), kind.get_member_offset(index)
        if dtype.kind == "c" and at != index * dtype.itemsize // 2:
            raise UnreferenceableError("its complex numbers are not laid out as numpy's are")
        yield from _odd_fields(member, member.dtype, offset + at)


def _integer(kind: Identifier) -> Json:
    return {
        "kind": "signed" if kind.get_sign() else "unsigned",
        "endian": _ENDIANS[kind.get_order()],
        "precision": kind.get_precision(),
        "shift": kind.get_offset(),
    }


def _float(kind: Identifier, size: int) -> Json | None:
    layout, bias = kind.get_fields(), kind.get_ebias()
    if kind.get_order() not in _ENDIANS or kind.get_norm() != h5t.NORM_IMPLIED:
        raise UnreferenceableError("its floats are not of IEEE's kind")
    if layout == _IEEE[size] and bias == 2 ** (layout[2] - 1) - 1:
        return None
    return {
        "kind": "float",
        "endian": _ENDIANS[kind.get_order()],
        "sign": layout[0],
        "exponent": list(layout[1:3]),
        "mantissa": list(layout[3:5]),
        "bias": bias,
    }
