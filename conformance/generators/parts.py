"""Cases for boxes of an array that are stored differently."""

# Tables hold a case a line.
# ruff: noqa: E501

import base64
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from conformance.generators._core import (
    ARRAY,
    BIG,
    LITTLE,
    MANIFEST,
    accept_edits,
    add_example,
    blanked,
    refuse_edits,
)
from conformance.generators.kit import steps
from conformance.generators.kit.files import (
    REMOVE,
    Files,
    chunks_of,
    dataset,
    edited,
    little_endian,
)
from conformance.generators.kit.suite import Suite
from zchunkstore_conformance.resources import Json

INVALID = "invalid-manifest"


def generate(suite: Suite) -> None:
    add_example(suite, "parts", "PRT-001 PRT-008 PRT-009", "int16")
    below = suite.values("below", (6, 6))
    _placing(suite, below)
    _layers(suite, below)
    _encodings(suite, below)
    _casts(suite)
    _conversions(suite)


def _part(
    stored: Any, origin: Sequence[int], chunk_shape: Sequence[int] | None = None,
    encode: Callable[[Any], bytes] = little_endian, absent: Sequence[str] = (), **members: Any,
) -> Json:  # fmt: skip
    chunk_shape = stored.shape if chunk_shape is None else chunk_shape
    chunks = {
        ".".join(map(str, at)) or "0": {"data": base64.b64encode(encode(chunk)).decode()}
        for at, chunk in chunks_of(stored, chunk_shape, padding=99)
    }
    chunks = {key: entry for key, entry in chunks.items() if key not in absent}
    box = {"origin": list(origin), "shape": list(stored.shape), "chunk_shape": list(chunk_shape)}
    return box | {"chunks": chunks} | members


def _with(below: Any, *parts: Json, **metadata: Any) -> Files:
    files = dataset(below, (3,) * below.ndim, **metadata)
    files = edited(files, ARRAY, ["zchunkstore"], {"must_understand": True, "parts": True})
    return edited(files, MANIFEST, ["parts"], list(parts))


def _placing(suite: Suite, below: Any) -> None:
    cases = {}
    for name, description, origin, shape, chunk_shape, start in [
        ("across-chunks", "The box lies across four chunks.", (2, 1), (3, 4), (2, 2), (0, 0)),
        ("one-chunk", "The box is one of the array's chunks.", (3, 0), (3, 3), (3, 3), (0, 0)),
        ("short-last-strip", "The last row is a strip of its own.", (5, 0), (1, 6), (1, 6), (0, 0)),
        (
            "padded-interior",
            "Its chunk is padded, inside the array.",
            (1, 1),
            (2, 2),
            (4, 4),
            (0, 0),
        ),
        ("whole-array", "It covers the array with another grid.", (0, 0), (6, 6), (4, 5), (0, 0)),
        ("window", "It starts inside its first chunk.", (0, 2), (3, 3), (2, 2), (1, 1)),
        ("window-later-chunk", "It starts in a later chunk.", (4, 0), (2, 2), (2, 2), (3, 4)),
    ]:
        stored = suite.values(name, np.add(start, shape))
        part = _part(stored, origin, chunk_shape, shape=list(shape)) | (
            {"start": list(start)} if any(start) else {}
        )
        box = tuple(slice(at, at + length) for at, length in zip(origin, shape, strict=True))
        expected = blanked(below, stored[start[0] :, start[1] :], box)
        cases[name] = suite.case(
            name, description, "PRT-001 PRT-004", _with(below, part), steps.read(expected)
        )
        if name in ("across-chunks", "window"):
            suite.case(
                f"{name}-steps",
                "A selection with steps meets it.",
                "PRT-001",
                _with(below, part),
                steps.read(expected, np.s_[1::2, ::3]),
            )
    scalar = np.array(5, "int16")
    suite.case(
        "scalar",
        "A scalar has a part.",
        "PRT-001",
        _with(scalar - 1, _part(scalar, ())),
        steps.read(scalar),
    )
    base, at = cases["across-chunks"], ["parts", 0]
    refuse_edits(suite, base, MANIFEST, [
        ("outside-array", "The box passes the edge by one.", "PRT-005", INVALID, [*at, "origin"], [4, 1]),
        ("negative-origin", "The origin is negative.", "PRT-005", INVALID, [*at, "origin"], [-1, 1]),
        ("origin-of-other-rank", "The origin has one number.", "PRT-005", INVALID, [*at, "origin"], [2]),
        ("start-of-other-rank", "The start has three numbers.", "PRT-005", INVALID, [*at, "start"], [0, 0, 0]),
        ("empty-box", "A length is 0.", "PRT-005", INVALID, [*at, "shape"], [0, 4]),
        ("chunk-length-zero", "A chunk length is 0.", "PRT-005", INVALID, [*at, "chunk_shape"], [2, 0]),
        ("no-chunk-shape", "There is no chunk shape.", "PRT-005", INVALID, [*at, "chunk_shape"], REMOVE),
        ("no-table", "There is no table.", "PRT-005", INVALID, [*at, "chunks"], REMOVE),
        ("null-fill", "The fill value is null.", "PRT-005", INVALID, [*at, "fill_value"], None),
        ("unknown-member", "It has an unknown member.", "PRT-005", "unsupported-feature", [*at, "flip"], True),
        ("key-outside-its-grid", "A key is outside the part's grid.", "PRT-005", "invalid-chunk-key", [*at, "chunks", "2.0"], {"offset": 3, "size": 8}),
        ("guard-without-parts", "The guard says parts, and there are none.", "PRT-006", INVALID, ["parts"], []),
    ])  # fmt: skip
    refuse_edits(suite, base, ARRAY, [
        ("parts-without-flag", "The guard does not say parts.", "PRT-006", INVALID, ["zchunkstore", "parts"], REMOVE),
        ("parts-without-guard", "There is no guard.", "PRT-006", INVALID, ["zchunkstore"], REMOVE),
    ])  # fmt: skip


def _layers(suite: Suite, below: Any) -> None:
    first, second = suite.values("first", (4, 4)), suite.values("second", (4, 4))
    low, high = np.s_[:4, :4], np.s_[2:, 2:]
    a, b = _part(first, (0, 0), (2, 2)), _part(second, (2, 2), (2, 2))
    holed = _part(second, (2, 2), (2, 2), absent=["0.0", "1.1"])
    both = blanked(blanked(below, first, low), second, high)
    through = blanked(blanked(both, first[2:, 2:], np.s_[2:4, 2:4]), below[4:, 4:], np.s_[4:, 4:])
    for name, description, rule, parts, expected in [
        ("later-hides-earlier", "Two parts overlap.", "PRT-002", [a, b], both),
        (
            "order-not-position",
            "The later part has the lower origin.",
            "PRT-002",
            [b, a],
            blanked(both, first, low),
        ),
        (
            "absent-is-transparent",
            "A part and a chunk show through.",
            "PRT-003",
            [a, holed],
            through,
        ),
        (
            "absent-has-fill",
            "The part has a fill value.",
            "PRT-003",
            [a, holed | {"fill_value": -5}],
            blanked(both, -5, np.s_[2:4, 2:4], np.s_[4:, 4:]),
        ),
        (
            "absent-has-zero-fill",
            "The part's fill value is 0.",
            "PRT-003",
            [b | {"chunks": {}, "fill_value": 0}],
            blanked(below, 0, high),
        ),
    ]:
        suite.case(name, description, rule, _with(below, *parts), steps.read(expected))
    files = edited(_with(below, a, fill_value=-9), MANIFEST, ["chunks"], {})
    suite.case(
        "over-absent-chunks",
        "The array has no chunks of its own.",
        "PRT-003",
        files,
        steps.read(blanked(np.full_like(below, -9), first, low)),
    )
    shown = blanked(below, first, low)[:3, 3:]
    suite.case(
        "store-shows-regular",
        "A store gives a regular chunk.",
        "PRT-010",
        _with(below, a),
        steps.get("v/c/0/1", shown.tobytes()),
        optional=True,
    )


def _encodings(suite: Suite, below: Any) -> None:
    stored = suite.values("stored", (3, 3))
    read = steps.read(blanked(below, stored, np.s_[3:, :3]))
    deflated = {
        "codecs": [LITTLE, {"name": "numcodecs.zlib", "configuration": {"level": 1}}],
        "encode": lambda chunk: zlib.compress(chunk.tobytes(), 0),
    }
    for name, description, files in [
        (
            "own-codecs",
            "Only the part is compressed.",
            _with(below, _part(stored, (3, 0), **deflated)),
        ),
        (
            "skipped-filter",
            "Only the part is not compressed.",
            _with(below, _part(stored, (3, 0), codecs=[LITTLE]), **deflated),
        ),
        (
            "array-codecs",
            "The part has the array's codecs.",
            _with(below, _part(stored, (3, 0), encode=deflated["encode"]), **deflated),
        ),
        (
            "own-byte-order",
            "Only the part is big-endian.",
            _with(below, _part(stored.byteswap(), (3, 0), codecs=[BIG])),
        ),
    ]:
        suite.case(name, description, "PRT-004", files, read)
    files = _with(
        below, _part(stored, (3, 0), chunks={"0.0": {"source": 1, "offset": 1, "size": 18}})
    )
    files = edited(
        files, MANIFEST, ["sources"], [{"uri": "../../data.bin"}, {"uri": "../../b.bin"}]
    )
    suite.case(
        "own-source",
        "The part points into a second source.",
        "PRT-004",
        files | {"b.bin": b"\xee" + stored.tobytes()},
        read,
    )


def _casts(suite: Suite) -> None:
    for narrow, wide, too_narrow in [
        ("int16", "int32", "int8"),
        ("uint8", "int16", "int8"),
        ("float32", "float64", "int64"),
        ("int32", "float64", "float32"),
    ]:
        stored = suite.values(narrow, (3,), narrow)
        files = edited(
            _with(np.zeros(3, wide), _part(stored, (0,), data_type=narrow)),
            MANIFEST,
            ["chunks"],
            {},
        )
        case = suite.case(
            f"cast-{narrow}-{wide}",
            f"{narrow} widens to {wide}.",
            "PRT-004 PRT-007",
            files,
            steps.read(stored.astype(wide)),
        )
        refuse_edits(
            suite,
            case,
            ARRAY,
            [
                (
                    f"cast-{narrow}-{too_narrow}",
                    f"{narrow} does not fit {too_narrow}.",
                    "PRT-007",
                    INVALID,
                    ["data_type"],
                    too_narrow,
                )
            ],
        )


def _conversions(suite: Suite) -> None:
    raw = np.array([1001, -32767, 7, 12345, -3, 0], "int16")
    single = raw.astype("float32") * np.float32(0.01) + np.float32(273.15)
    floats = np.array([1.75, -1.75, np.nan, 0, 3, 4], "float32")
    for name, description, rules, stored, conversion, expected in [
        (
            "scale-then-offset",
            "The factor comes before the addend.",
            "PRT-008",
            raw,
            {"scale": 0.5, "offset": 10},
            raw * 0.5 + 10,
        ),
        ("offset-only", "There is no factor.", "PRT-008", raw, {"offset": -0.25}, raw - 0.25),
        (
            "working-type",
            "Arithmetic is in float32, for a float64 array.",
            "PRT-008",
            raw,
            {"data_type": "float32", "scale": 0.01, "offset": 273.15},
            single.astype("float64"),
        ),
        (
            "rounds-each-step",
            "The array is float32 too.",
            "PRT-008",
            raw,
            {"scale": 0.01, "offset": 273.15},
            single,
        ),
        (
            "narrowing",
            "An empty conversion allows any cast.",
            "PRT-007 PRT-008",
            raw.astype("int64"),
            {},
            raw,
        ),
        (
            "missing",
            "Two stored values are missing.",
            "PRT-009",
            raw,
            {"missing": [-32767, 0], "scale": 2},
            blanked(raw * 2.0, -1, 1, 5),
        ),
        (
            "missing-before-scaling",
            "A scaled value equals a missing one.",
            "PRT-009",
            raw,
            {"missing": [14], "scale": 2},
            raw * 2.0,
        ),
        (
            "missing-nan",
            "NaN is missing, and fractions are dropped.",
            "PRT-008 PRT-009",
            floats,
            {"missing": ["NaN"]},
            np.array([1, -1, -1, 0, 3, 4], "int16"),
        ),
    ]:
        part = _part(stored, (0,), data_type=stored.dtype.name, conversion=conversion)
        suite.case(
            f"convert-{name}",
            description,
            rules,
            _with(np.zeros_like(expected), part, fill_value=-1),
            steps.read(expected),
        )
    part = _part(
        raw, (0,), (3,), absent=["1"], data_type="int16", fill_value=4, conversion={"scale": 0.5}
    )
    case = suite.case(
        "convert-fill",
        "The part's fill value is converted.",
        "PRT-008",
        _with(np.zeros(6), part),
        steps.read(blanked(raw * 0.5, 2, np.s_[3:])),
    )
    at = ["parts", 0, "conversion"]
    accept_edits(suite, case, MANIFEST, [
        ("note-in-part", "A part has a note.", "MAN-006", ["parts", 0, "x-by"], [1]),
        ("note-in-conversion", "A conversion has a note.", "MAN-006", [*at, "x-scale"], 3),
    ])  # fmt: skip
    refuse_edits(suite, case, MANIFEST, [
        ("convert-unknown-member", "A conversion has an unknown member.", "PRT-005", "unsupported-feature", [*at, "power"], 2),
        ("convert-missing-object", "Its missing values are an object.", "MAN-007", INVALID, [*at, "missing"], {}),
    ])  # fmt: skip
