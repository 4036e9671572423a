"""Comparing arrays in the protocol's form, and showing them."""

import base64
import hashlib
import math
import struct
from typing import Any

from zchunkstore_conformance.resources import Json

FORMATS = {
    "bool": "?", "int8": "b", "int16": "h", "int32": "i", "int64": "q",
    "uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q",
    "float16": "e", "float32": "f", "float64": "d", "complex64": "f", "complex128": "d",
}  # fmt: skip
_SHOWN = 12


def decoded(text: Any) -> bytes | None:
    try:
        return base64.b64decode(text, validate=True)
    except (TypeError, ValueError):
        return None


def elements(data_type: str, data: bytes) -> list[Any]:
    """Numbers where the type has them, and otherwise bytes."""
    code = FORMATS.get(data_type, "B")
    return list(struct.unpack_from(f"<{len(data) // struct.calcsize(code)}{code}", data))


def canonical(data_type: str, data: bytes) -> bytes:
    """`data` with one bit pattern for every NaN."""
    code = FORMATS.get(data_type, "B")
    if code not in "efd" or len(data) % struct.calcsize(code):
        return data
    numbers = [math.nan if number != number else number for number in elements(data_type, data)]
    return struct.pack(f"<{len(numbers)}{code}", *numbers)


def values_text(values: Json) -> str:
    """The type, the shape and the first elements."""
    first = values.get("items") or elements(values["data_type"], decoded(values.get("data")) or b"")
    start = f": {first[:_SHOWN]}{' ...' * (len(first) > _SHOWN)}" if first else ""
    return f"{values['data_type']} values of shape {values['shape']}{start}"


def values_difference(expected: Json, actual: Any) -> str | None:
    if not isinstance(actual, dict):
        return f"expected an array, got {actual!r:.200}"
    for member in ("data_type", "shape"):
        if actual.get(member) != expected[member]:
            return f"expected the {member} {expected[member]}, got {actual.get(member)!r:.200}"
    if "items" in expected:
        items = actual.get("items")
        return _first_difference(expected["items"], items if isinstance(items, list) else [], 0)
    data_type, data = expected["data_type"], decoded(actual.get("data"))
    if data is None:
        return "expected `data` in base64"
    if "sha256" in expected:
        digest = expected["sha256"]
        if digest == _sha256(data) or digest == _sha256(canonical(data_type, data)):
            return None
        start = elements(data_type, data)[:_SHOWN]
        return f"expected values with the SHA-256 {digest}, got others that start {start}"
    wanted = base64.b64decode(expected["data"])
    if wanted == data or wanted == canonical(data_type, data):
        return None
    if len(wanted) != len(data):
        return f"expected {len(wanted)} bytes of values, got {len(data)}"
    tolerance = expected.get("tolerance", 0)
    return _first_difference(elements(data_type, wanted), elements(data_type, data), tolerance)


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _first_difference(wanted: list[Any], found: list[Any], tolerance: float) -> str | None:
    if len(wanted) != len(found):
        return f"expected {len(wanted)} elements, got {len(found)}"
    # Unlike ==, repr tells -0.0 from 0.0 and lets NaN equal NaN.
    wrong = [
        at
        for at, (a, b) in enumerate(zip(wanted, found, strict=True))
        if repr(a) != repr(b) and not (tolerance and abs(a - b) <= tolerance)
    ]
    if not wrong:
        return None
    shown = slice(wrong[0], wrong[0] + _SHOWN)
    return (
        f"{len(wrong)} of {len(wanted)} elements differ. From element {wrong[0]} in C order:\n"
        f"expected {wanted[shown]}\n"
        f"actual   {found[shown]}"
    )
