"""What CF's masking and packing attributes mean, with the arithmetic that xarray uses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from zchunkstore.combine.errors import TypeMismatchError
from zchunkstore.core.documents import Json
from zchunkstore.core.ranges import Values
from zchunkstore.dataset.datatypes import DType, data_type_json, scalar_json

PACKING = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")
FLOAT32, FLOAT64, INT64 = np.dtype("f4"), np.dtype("f8"), np.dtype("i8")


@dataclass(frozen=True)
class Decoding:
    """Two variables with equal decodings give the same meaning to the same bytes."""

    raw: DType
    stored: DType
    """The raw type, with the sign that `_Unsigned` gives it."""
    missing: tuple[Any, ...]
    working: DType
    decoded: DType
    scale: float | None = None
    offset: float | None = None

    @property
    def packed(self) -> bool:
        return self.scale is not None or self.offset is not None

    def absent(self, raw: Values) -> Values:
        found = np.isnan(raw) if raw.dtype.kind in "fcmM" else np.zeros(raw.shape, bool)
        for value in self.missing if self.raw.kind in "iuf" else ():
            found = found | (raw.view(self.stored) == value)
        return np.asarray(found)

    def apply(self, raw: Values, dtype: DType | None = None, fill: Any = np.nan) -> Values:
        dtype = self.decoded if dtype is None else dtype
        values = raw if self.stored == self.raw else raw.view(self.stored)
        with np.errstate(invalid="ignore", over="ignore"):
            if self.packed:
                values = values.astype(self.working)
                values *= self.working.type(1 if self.scale is None else self.scale)
                values += self.working.type(self.offset or 0)
            values = values.astype(dtype)
        if self.missing and self.raw.kind in "iuf":
            values[self.absent(raw)] = fill
        return values

    def exact(self, raw: Values) -> Values:
        """Decoded values, but integers stay integers where none is missing."""
        if self.packed or (self.missing and self.absent(raw).any()):
            return self.apply(raw)
        return raw if self.stored == self.raw else raw.view(self.stored)

    def conversion(self, stored: DType, target: DType) -> Json | None:
        """The `conversion` of a part that holds `stored`. None if a plain cast does it."""
        if stored.kind not in "biuf":
            return None
        conversion: Json = {}
        if missing := [value for value in self.missing if _fits(value, stored)]:
            conversion["missing"] = [scalar_json(value, stored) for value in missing]
        for name, operand in (("scale", self.scale), ("offset", self.offset)):
            if operand is not None:
                conversion[name] = scalar_json(operand, self.working)
        if conversion or rounds(stored, target):
            conversion["data_type"] = data_type_json(self.working if self.packed else target)
        return conversion or None


def rounds(stored: DType, target: DType) -> bool:
    """Whether some integers of one type have no equal in the other."""
    return stored.kind in "iu" and stored.itemsize == 8 and target.kind in "fc"


def decoding_of(raw: DType, attributes: Mapping[str, Any]) -> Decoding:
    marks = {name: np.ravel(attributes[name]) for name in PACKING[2:4] if name in attributes}
    if raw.kind not in "iuf":
        listed = {repr(mark) for found in marks.values() for mark in found.tolist() if _marks(mark)}
        return Decoding(raw, raw, tuple(sorted(listed)), raw, raw)
    stored = raw
    if (raw.kind, str(attributes.get("_Unsigned"))) in (("i", "true"), ("u", "false")):
        stored = np.dtype(f"{'u' if raw.kind == 'i' else 'i'}{raw.itemsize}")
        if "_FillValue" in marks and marks["_FillValue"].dtype.kind in "iu":
            marks["_FillValue"] = marks["_FillValue"].astype(stored)
    numbers = [
        mark for found in marks.values() if found.dtype.kind in "iuf"
        for mark in found.tolist() if mark == mark
    ]  # fmt: skip
    missing = tuple(sorted({stored.type(n).item() for n in numbers if _fits(n, stored)}))
    scale, offset = (_operand(attributes, name) for name in PACKING[:2])
    if scale is None and offset is None:
        decoded = as_float(stored) if numbers else stored
        return Decoding(raw, stored, missing, decoded, decoded)
    working = decoded = _unpacked_type(stored, scale, offset)
    if marks and not numbers and stored.kind == "f":
        # With NaN as the only mark, xarray unpacks in place, in the stored type.
        decoded = stored
        working = np.result_type(stored, *(n for n in (scale, offset) if n is not None))
    operands = (None if n is None else float(n) for n in (scale, offset))
    return Decoding(raw, stored, missing, working, decoded, *operands)


def as_float(dtype: DType) -> DType:
    """The type that has room for NaN."""
    return dtype if dtype.kind in "fc" else FLOAT32 if dtype.itemsize <= 2 else FLOAT64


def _marks(value: Any) -> bool:
    return bool(value == value and value not in ("", b"", b"\0", None))


def _fits(number: float, dtype: DType) -> bool:
    if dtype.kind == "f":
        return abs(number) <= float(np.finfo(dtype).max) or abs(number) == np.inf
    limits = np.iinfo(np.uint8 if dtype.kind == "b" else dtype)
    return bool(limits.min <= number <= limits.max and number == int(number))


def _operand(attributes: Mapping[str, Any], name: str) -> Any:
    value = attributes.get(name)
    if value is None or type(value) in (int, float):
        return value
    if np.size(value) != 1 or np.ravel(value).dtype.kind not in "iuf":
        raise TypeMismatchError(f"its {name} is {value!r}, which is not one number")
    return np.ravel(value)[0]


def _unpacked_type(stored: DType, scale: Any, offset: Any) -> DType:
    if not isinstance(scale, np.float32):
        return FLOAT64
    if offset is None:
        return FLOAT32
    is_int32 = stored.kind in "iu" and stored.itemsize == 4
    return FLOAT32 if isinstance(offset, np.float32) and not is_int32 else FLOAT64
