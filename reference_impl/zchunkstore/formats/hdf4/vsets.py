"""Vgroups, which gather elements, and Vdatas, which are tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from zchunkstore.core.errors import UnreferenceableError
from zchunkstore.core.ranges import Values
from zchunkstore.dataset.datatypes import DType, native
from zchunkstore.formats.hdf4.elements import Elements, Key, text

VDATA, VDATA_RECORDS, VGROUP = 1962, 1963, 1965

_LITTLE_ENDIAN = 0x4000
_TYPES = {
    3: "u1", 4: "S1", 5: "f4", 6: "f8", 20: "i1", 21: "u1", 22: "i2", 23: "u2", 24: "i4", 25: "u4",
    26: "i8", 27: "u8",
}  # fmt: skip


def number_type(code: int, little: bool = False) -> DType:
    if code & 0xFF not in _TYPES:
        raise UnreferenceableError(f"its number type {code} is not known")
    return np.dtype(("<" if little or code & _LITTLE_ENDIAN else ">") + _TYPES[code & 0xFF])


@dataclass(frozen=True)
class Vgroup:
    name: str
    kind: str
    members: list[Key]

    @classmethod
    def read(cls, elements: Elements, ref: int) -> "Vgroup":
        cursor = elements.cursor(VGROUP, ref)
        count = cursor.number()
        members = zip(cursor.fields(f"{count}H"), cursor.fields(f"{count}H"), strict=True)
        return cls(cursor.name(), cursor.name(), list(members))

    def refs(self, tag: int) -> list[int]:
        return [ref for found, ref in self.members if found == tag]


class Vdata:
    def __init__(self, elements: Elements, ref: int) -> None:
        self.elements, self.ref = elements, ref
        cursor = elements.cursor(VDATA, ref)
        self.by_column, self.count, self.record_size, width = cursor.fields("HIHH")
        columns = cursor.fields(f"{4 * width}H")
        self.types, self.offsets = columns[:width], columns[2 * width : 3 * width]
        self.orders = columns[3 * width :]
        self.fields = [cursor.name() for _ in range(width)]
        self.name, self.kind = cursor.name(), cursor.name()

    def field_type(self, at: int) -> DType:
        """Several characters make one string. Several numbers make an array."""
        dtype, order = number_type(self.types[at]), self.orders[at]
        if dtype.kind == "S":
            return np.dtype(f"S{order}")
        return np.dtype((dtype, (order,))) if order != 1 else dtype

    def columns(self) -> list[Values]:
        data = self.elements.read(VDATA_RECORDS, self.ref)
        found = []
        for at, offset in enumerate(self.offsets):
            dtype = self.field_type(at)
            if not self.count:
                found.append(np.zeros(0, dtype))
            elif self.by_column:
                found.append(np.frombuffer(data, dtype, self.count, offset * self.count))
            else:
                step = max(self.record_size, dtype.itemsize, 1)
                found.append(np.ndarray(self.count, dtype, data, offset, (step,)))
        return found

    def as_attribute(self) -> Any:
        data = self.elements.read(VDATA_RECORDS, self.ref)
        dtype = number_type(self.types[0])
        if dtype.kind == "S":
            return text(data[: self.count * self.orders[0]])
        values = np.frombuffer(data, dtype, self.count * self.orders[0])
        return values[0] if len(values) == 1 else values.astype(native(dtype))
