"""Cases for data types beyond numbers."""

# Tables hold a case a line.
# ruff: noqa: E501

import base64
import struct
from typing import Any

import numpy as np

from conformance.generators._core import ARRAY, BIG, MANIFEST, refuse_edits
from conformance.generators.kit import steps
from conformance.generators.kit.files import GUARD, REMOVE, dataset, edited, example
from conformance.generators.kit.suite import Suite
from zchunkstore_conformance.resources import Json


def _configured(name: str, **settings: Any) -> Json:
    return {"name": name, "configuration": settings}


def _struct(**fields: Any) -> Json:
    return _configured("struct", fields=[{"name": n, "data_type": t} for n, t in fields.items()])


def _vlen(chunk: Any) -> bytes:
    items = [item.encode() for item in chunk]
    return struct.pack("<I", len(items)) + b"".join(struct.pack("<I", len(i)) + i for i in items)


def generate(suite: Suite) -> None:
    pair = np.dtype([("a", "u1"), ("b", "<i4")])
    pairs = np.array([(7, 256), (8, -2), (1, 5)], pair)
    older = _configured("structured", fields=[["a", "uint8"], ["b", "int32"]])
    time = {"unit": "s", "scale_factor": 1}
    # The last value of each is the fill value of an absent chunk.
    for name, values, data_type, fill, members in [
        ("bytes", np.array([b"ab", b"wxyz", b"q"]), _configured("null_terminated_bytes", length_bytes=4), "cQ==", {}),
        ("utf32", np.array(["\u6d77", "ab", "z"]), _configured("fixed_length_utf32", length_bytes=8), "z", {}),
        ("string", np.array(["\u6d77", "", "none"], object), "string", "none", {"encode": _vlen, "codecs": [{"name": "vlen-utf8"}]}),
        ("datetime", np.array([0, 86400, "NaT"], "M8[s]"), _configured("numpy.datetime64", **time), "NaT", {}),
        ("timedelta", np.array([-5, 9, 3], "m8[s]"), _configured("numpy.timedelta64", **time), 3, {"encode": lambda c: c.byteswap().tobytes(), "codecs": [BIG]}),
        ("struct", pairs, _struct(a="uint8", b="int32"), {"a": 1, "b": 5}, {}),
        ("structured", pairs, older, base64.b64encode(pairs[2].tobytes()).decode(), {}),
    ]:  # fmt: skip
        members.setdefault("encode", lambda chunk: chunk.tobytes())
        files = dataset(values, (1,), data_type=data_type, fill_value=fill, **members)
        files = edited(files, MANIFEST, ["chunks", "2"], REMOVE)
        case = suite.case(
            name, f"Two values and a fill value of {name}.", "TYP-001", files, steps.read(values)
        )
    refuse_edits(
        suite,
        case,
        ARRAY,
        [
            (
                "unknown-type",
                "The type is not known.",
                "TYP-001",
                "unsupported-feature",
                ["data_type", "name"],
                "example.posit",
            )
        ],
    )
    files = dataset(
        pairs[:2], None, lambda chunk: b"".join(struct.pack(">B3si", a, b"\xee" * 3, b) for a, b in chunk.tolist()),
        data_type=_struct(a="uint8", b="int32"), fill_value={"a": 0, "b": 0}, codecs=[example("record")],
    )  # fmt: skip
    case = suite.case(
        "example-record",
        "Padding, and a big-endian field.",
        "TYP-002",
        files,
        steps.read(pairs[:2]),
    )
    settings = ["codecs", 0, "configuration"]
    refuse_edits(suite, case, ARRAY, [
        ("record-lacks-leaf", "One leaf is not listed.", "TYP-002", "invalid-metadata", [*settings, "fields"], [{"offset": 0, "endian": "little"}]),
        ("record-leaf-past-size", "A leaf ends past the element.", "TYP-002", "invalid-metadata", [*settings, "fields", 1, "offset"], 5),
    ])  # fmt: skip
    _attributes(suite)


def _attributes(suite: Suite) -> None:
    attributes = {"scale_factor": 0.25, "valid_range": [0, 100], "_FillValue": "NaN"}
    types = {
        "scale_factor": "float32",
        "valid_range": "int16",
        "_FillValue": "float32",
        "gone": "bool",
    }
    values = suite.values("typed", (3,), "float32")
    files = dataset(values, attributes=attributes, zchunkstore=GUARD | {"attribute_types": types})
    described = steps.describe({"attributes": {"$exactly": attributes}})
    suite.case(
        "attribute-types", "Attributes have types.", "TYP-003", files, described, steps.read(values)
    )
    values, attributes = np.array([1 + 2j, -9 + 0.5j], "complex64"), {"_FillValue": [-9, 0.5]}
    described = steps.describe({"attributes": attributes})
    suite.case(
        "complex-fill-attribute", "A complex _FillValue is a pair.", "TYP-004",
        dataset(values, attributes=attributes), described, steps.read(values),
    )  # fmt: skip
