"""Scientific data sets, as the SD interface and the older DFSD interface describe them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zchunkstore.core.errors import MalformedSourceError
from zchunkstore.core.keys import Shape
from zchunkstore.core.limits import MAX_DIMENSIONS
from zchunkstore.dataset.datatypes import DType
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.hdf4.elements import Elements, text
from zchunkstore.formats.hdf4.storage import VALUES, stored_array, stored_records
from zchunkstore.formats.hdf4.vsets import VDATA, VGROUP, Vdata, Vgroup, number_type

_NUMBER_TYPE, _SHAPE, _DATA_GROUPS = 106, 701, (720, 700)
_TEXTS = {704: "long_name", 705: "units", 706: "format", 708: "coordsys"}
_RANGE, _CALIBRATION, _FILL = 707, 731, 732
_INTEL = 4
_DEFAULT_FILLS = {"i1": -127, "i2": -32767, "i4": -2147483647, "i8": 0}
_FLOAT_FILL = 9.969209968386869e36


@dataclass(frozen=True)
class DataSet:
    name: str
    members: dict[int, int]
    """The reference number of each of its elements, by tag."""
    dims: list[Vgroup] | None
    attrs: dict[str, Any]

    @property
    def only_describes_a_dimension(self) -> bool:
        return VALUES not in self.members and [d.name for d in self.dims or ()] == [self.name]

    def array(self, elements: Elements, chunk_bytes: int) -> VirtualArray:
        shape, dtype = _shape_and_type(elements, self.members[_SHAPE])
        ref, attrs = self.members.get(VALUES, 0), self.attrs
        if self.dims is None:
            attrs = _old_attributes(elements, self.members, dtype)
            names = [f"{self.name}_dim{at}" for at in range(len(shape))]
        else:
            names = [dim.name for dim in self.dims]
        if self.dims and self.dims[0].kind == "UDim0.0":
            records = stored_records(elements, ref, math.prod(shape[1:]) * dtype.itemsize)
            shape = shape if records is None else (records, *shape[1:])
        if len(names) != len(shape):
            raise MalformedSourceError(f"it is damaged: {self.name} lacks a dimension")
        array = stored_array(elements, ref, shape, dtype, _fill_value(attrs, dtype), chunk_bytes)
        metadata = replace(array.metadata, dimension_names=names, attributes=attrs)
        return VirtualArray(metadata, array.manifest)


def attributes(elements: Elements, group: Vgroup) -> dict[str, Any]:
    tables = (Vdata(elements, ref) for ref in group.refs(VDATA))
    return {table.name: table.as_attribute() for table in tables if table.kind == "Attr0.0"}


def data_sets(elements: Elements, groups: dict[int, Vgroup]) -> Iterator[DataSet]:
    roots = [group for group in groups.values() if group.kind == "CDF0.0"]
    for group in (groups[ref] for root in roots[:1] for ref in root.refs(VGROUP)):
        if group.kind == "Var0.0":
            inside = (groups[ref] for ref in group.refs(VGROUP))
            dims = [dim for dim in inside if dim.kind in ("Dim0.0", "UDim0.0")]
            yield DataSet(group.name, dict(group.members), dims, attributes(elements, group))
    if not roots:
        yield from _old_data_sets(elements)


def _old_data_sets(elements: Elements) -> Iterator[DataSet]:
    seen = set()
    for tag in _DATA_GROUPS:
        for ref in elements.refs(tag):
            cursor = elements.cursor(tag, ref)
            members = dict(cursor.fields("HH") for _ in range(len(cursor.data) // 4))
            if members.get(VALUES, -ref) not in seen:
                seen.add(members.get(VALUES, -ref))
                yield DataSet(f"Data-Set-{ref}", members, None, {})


def _old_attributes(elements: Elements, members: dict[int, int], dtype: DType) -> dict[str, Any]:
    attrs: dict[str, Any] = {}
    for tag, ref in members.items():
        if tag in _TEXTS and (value := text(elements.read(tag, ref).partition(b"\0")[0])):
            attrs[_TEXTS[tag]] = value
        elif tag == _RANGE:
            attrs["valid_max"], attrs["valid_min"] = np.frombuffer(
                elements.read(tag, ref), dtype, 2
            )
        elif tag == _FILL:
            attrs["_FillValue"] = np.frombuffer(elements.read(tag, ref), dtype, 1)[0]
        elif tag == _CALIBRATION:
            data = elements.read(tag, ref)
            names = ("scale_factor", "scale_factor_err", "add_offset", "add_offset_err")
            attrs |= zip(
                names, np.frombuffer(data, ">f8" if len(data) > 32 else ">f4", 4), strict=True
            )
    return attrs


def _shape_and_type(elements: Elements, ref: int) -> tuple[Shape, DType]:
    cursor = elements.cursor(_SHAPE, ref)
    shape = cursor.fields(f"{cursor.number()}i")
    if len(shape) > MAX_DIMENSIONS or min(shape, default=0) < 0:
        raise MalformedSourceError("it is damaged: a data set has no possible shape")
    code, order = elements.cursor(_NUMBER_TYPE, cursor.fields("HH")[1]).fields("xBxB")
    return shape, number_type(code, order == _INTEL)


def _fill_value(attrs: dict[str, Any], dtype: DType) -> Any:
    """What the library gives for values that were never written."""
    stated = attrs.get("_FillValue")
    if dtype.kind == "S":
        return stated.encode()[:1] if isinstance(stated, str) else None
    if isinstance(stated, np.number):
        return stated
    return _FLOAT_FILL if dtype.kind == "f" else np.int64(_DEFAULT_FILLS[f"i{dtype.itemsize}"])
