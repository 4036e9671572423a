"""The XML of a DMR++ document: its names, types and attributes."""

from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from zchunkstore.core.errors import LimitExceededError
from zchunkstore.core.limits import MAX_NESTING
from zchunkstore.dataset.datatypes import DType

__all__ = ["Element"]

NUMBERS: dict[str, DType] = {
    **{
        f"{sign}Int{bits}": np.dtype(f"{sign}int{bits}".lower())
        for sign in ("", "U")
        for bits in (8, 16, 32, 64)
    },
    "Byte": np.dtype("u1"),
    "Float32": np.dtype("f4"),
    "Float64": np.dtype("f8"),
}
VARIABLES = {*NUMBERS, "Char", "String", "URL", "Enum", "Structure", "Sequence", "Opaque"}

_GLOBAL = ("HDF5_GLOBAL", "NC_GLOBAL", "HDF_GLOBAL")
_BOOKKEEPING = {
    "DODS_EXTRA", "DIMENSION_LIST", "REFERENCE_LIST", "_Netcdf4Dimid", "_Netcdf4Coordinates",
    "_NCProperties", "_nc3_strict",
}  # fmt: skip


def kind(element: Element) -> str:
    """The tag without its namespace, which has changed between versions."""
    return element.tag.rpartition("}")[2]


def children(element: Element, name: str) -> list[Element]:
    return [member for member in element if kind(member) == name]


def first(element: Element, name: str) -> Element | None:
    return next((member for member in element if kind(member) == name), None)


def extension(element: Element, name: str) -> str | None:
    """An XML attribute in whichever namespace."""
    return next((v for key, v in element.items() if key.rpartition("}")[2] == name), None)


def numbers(texts: list[str], dtype: DType) -> Any:
    """Integers wrap around, because DAP2 had no signed byte and writers still mix the two."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return np.array([float(text) for text in texts], dtype)
    whole = (
        int(text) if text.strip().lstrip("+-").isdigit() else int(float(text)) for text in texts
    )
    return np.array([number % 2**64 for number in whole], np.uint64).astype(dtype)


def attributes(element: Element, depth: int = 0) -> dict[str, Any]:
    if depth > MAX_NESTING // 2:
        raise LimitExceededError(f"attributes may nest {MAX_NESTING // 2} deep at most")
    found: dict[str, Any] = {}
    for member in children(element, "Attribute"):
        name, type_name = member.attrib["name"], member.get("type", "")
        if name in _BOOKKEEPING:
            continue
        if type_name == "Container":
            inner = attributes(member, depth + 1)
            found |= inner if name in _GLOBAL else {name: inner}
            continue
        values: Any = [value.get("value", value.text or "") for value in member]
        if "value" in member.attrib:
            values = [member.attrib["value"]]
        if type_name in NUMBERS:
            values = numbers(values, NUMBERS[type_name])
        elif not values:
            values = [""]
        found[name] = values[0] if len(values) == 1 else values
    return found
