"""Cases for combining members, and for updating the result."""

import gzip
from dataclasses import replace
from typing import Any

import numpy as np

from conformance.generators._members import DAYS, Array, combine, member, times, update
from conformance.generators.kit import steps
from conformance.generators.kit.files import REMOVE, Files, edited, little_endian
from conformance.generators.kit.suite import Added, Suite

A = np.array([[1, 2], [3, 4]], "int16")
B = np.array([[5, 6], [7, 8]], "int16")
BOTH = np.concatenate([A, B])
BYTES = {"name": "bytes", "configuration": {"endian": "little"}}
NAN = np.nan


def compressed(chunk: Any) -> bytes:
    return gzip.compress(little_endian(chunk), mtime=0)


def zipped(values: Any, chunks: tuple[int, int]) -> Array:
    codecs = [BYTES, {"name": "gzip", "configuration": {"level": 9}}]
    return Array("t x", values, {}, chunks, compressed, {"codecs": codecs})


def field(values: Any, dtype: str = "int16", **attributes: Any) -> Array:
    return Array("t x", np.asarray(values, dtype), attributes)


def pair(one: Array, two: Array, **more: tuple[Array, Array]) -> Files:
    """`one` and `two`, which follow each other along `t`."""
    lengths = [np.shape(array.values)[array.dims.split().index("t")] for array in (one, two)]
    clocks = times(range(lengths[0])), times(range(lengths[0], sum(lengths)))
    arrays = {"t": clocks, "v": (one, two)} | more
    first, second = ({name: both[at] for name, both in arrays.items()} for at in (0, 1))
    return member("one", **first) | member("two", **second)


def refuse(
    suite: Suite, name: str, text: str, rule: str, twin: Added, code: str, files: Files
) -> None:
    """The twin combines and reads. With these files the first fails, and leaves nothing to read."""
    combining, reading = twin.steps
    refused = steps.fails(combining, code, mentions=["/one", "/two"])
    suite.case(name, text, rule, files, refused, steps.fails(reading, "node-not-found"), twin=twin)


def generate(suite: Suite) -> None:
    for cases in (places, storage, decodings, instants, refusals, updates):
        cases(suite)


def places(suite: Suite) -> None:
    def case(name: str, text: str, rule: str, files: Files, expected: Any, *how: str) -> None:
        suite.case(name, text, rule, files, combine(*how), steps.read(expected))

    plain = pair(field(A), field(B))
    case("in-order", "Two members follow each other.", "CMB-001", plain, BOTH)
    case("any-order", "The later member is given first.", "CMB-001", plain, BOTH, "two one")
    falling = pair(field(A), field(B), t=(times([9, 8]), times([7, 6])))
    case("falling", "The coordinate falls.", "CMB-001", falling, BOTH, "two one")
    bare = member("one", v=field(B)) | member("two", v=field(A))
    case("no-coordinate", "The order is the one given.", "CMB-001", bare, BOTH, "two one")
    stacked = member("one", v=Array("y x", B), t=Array("", 7.0))
    stacked |= member("two", v=Array("y x", A), t=Array("", 3.0))
    case("scalar-coordinate", "A scalar orders the stack.", "CMB-003", stacked, np.stack([A, B]))
    case("new-dimension", "No member knows it.", "CMB-003", bare, np.stack([B, A]), "one two", "n")
    grid = (Array("x", [10.0, 20.0]),) * 2
    suite.case(
        "grid-not-stacked", "The grid keeps its dimensions.", "CMB-003",
        member("one", v=field(A), x=grid[0]) | member("two", v=field(A), x=grid[0]),
        combine("one two", "n"), steps.read(np.stack([A, A])), steps.read([10.0, 20.0], path="x"),
    )  # fmt: skip
    tiles: Files = {}
    for name, row, column in (("a", 2, 1), ("b", 0, 0), ("c", 0, 1), ("d2", 2, 0)):
        tile = field(BOTH[row : row + 2, column : column + 1])
        tiles |= member(name, v=tile, t=times([row, row + 1]), x=Array("x", [column]))
    case("tiles", "Four tiles.", "CMB-004", tiles, BOTH, "a b c d2", "t x")
    holed = np.array([[1, 2], [3, 4], [5, NAN], [7, NAN]], "float32")
    case("absent-tile", "One of four tiles is absent.", "CMB-005", tiles, holed, "b c d2", "t x")
    other = member("w", w=field(-BOTH), t=times(range(4)))
    suite.case(
        "other-array", "A third member has another array for all steps.", "CMB-004",
        plain | other, combine("one w two"), steps.read(BOTH), steps.read(-BOTH, path="w"),
    )  # fmt: skip
    for name, array, expected in (
        ("float", field(A, "float64"), np.concatenate([A, A * NAN])),
        ("integer", field(A), np.concatenate([A, A * NAN]).astype("float32")),
        ("marked", field(A, _FillValue=-9), np.concatenate([A, A * 0 - 9])),
    ):
        files = member("one", v=array, t=times([0, 1])) | member("two", t=times([2, 3]))
        case(f"absent-{name}", "The second member lacks the array.", "CMB-005", files, expected)
    for name, second, expected in (
        ("same", [1, 2], [1, 2]),
        ("varies", [1, 3], [[1, 2], [1, 2], [1, 3], [1, 3]]),
    ):
        files = pair(field(A), field(B), s=(Array("x", [1, 2]), Array("x", second)))
        text = "An array lacks the joined dimension."
        suite.case(
            f"static-{name}", text, "CMB-006", files, combine(), steps.read(expected, path="s")
        )
    suite.case(
        "group", "A group shares the root's coordinate.", "CMB-001",
        pair(field(A), field(B), g__w=(field(-A), field(-B))),
        combine("two one"), steps.read(-BOTH, path="g/w"),
    )  # fmt: skip


def storage(suite: Suite) -> None:
    big = {"codecs": [{"name": "bytes", "configuration": {"endian": "big"}}]}
    swapped = Array("t x", B, encode=lambda chunk: chunk.astype(">i2").tobytes(), metadata=big)
    for name, text, one, two in (
        (
            "padded",
            "The first ends in padding.",
            zipped(BOTH[:3], (2, 2)),
            zipped(BOTH[3:], (2, 2)),
        ),
        ("chunk-shapes", "The chunk shapes differ.", zipped(A, (2, 1)), zipped(B, (1, 2))),
        ("codecs", "Only one is compressed.", field(A), zipped(B, (2, 2))),
        ("byte-order", "One is big-endian.", field(A), swapped),
        ("transposed", "The dimensions are in another order.", field(A), Array("x t", B.T)),
    ):
        suite.case(name, text, "CMB-002", pair(one, two), combine(), steps.read(BOTH))
    sparse = Array("t x", B, chunks=(1, 2), metadata={"fill_value": 99})
    files = pair(Array("t x", A, chunks=(1, 2)), sparse)
    suite.case(
        "own-fill-value", "An absent chunk holds its own member's fill value.", "CMB-002",
        edited(files, "two/v/.zchunkstore", ["chunks", "1.0"], REMOVE),
        combine(), steps.read(np.array([*BOTH[:3], [99, 99]], "int16")),
    )  # fmt: skip
    for name, rows in (("uniform", B), ("short-last", B[:1])):
        padded = np.concatenate([rows, 0 * B])[:2]
        suite.case(
            name, "The stored bytes pass through, as they do without parts.", "CMB-013",
            pair(zipped(A, (2, 2)), zipped(rows, (2, 2))),
            combine(), steps.get("v/c/1/0", compressed(padded)),
        )  # fmt: skip
    plain = pair(field(A), field(B), x=(Array("x", [10.0, 20.0]),) * 2)
    kept = suite.case(
        "referred-to", "All members stay.", "CMB-011", plain, combine(), steps.read(BOTH)
    )
    suite.case(
        "not-copied", "A member's data is deleted afterwards.", "CMB-011", plain, combine(),
        steps.delete("two-v.bin"), steps.fails(steps.read(BOTH), "source-missing"), twin=kept,
    )  # fmt: skip
    suite.case(
        "inline-coordinates", "The members' coordinates are deleted afterwards.", "CMB-012",
        plain, combine(), *(steps.delete(name) for name in plain if name.endswith(".bin")),
        steps.read(np.arange(4.0), path="t"), steps.read([10.0, 20.0], path="x"),
    )  # fmt: skip


def decodings(suite: Suite) -> None:
    def case(name: str, text: str, one: Array, two: Array, first: Any, second: Any) -> None:
        expected = steps.read(np.concatenate([first, second]))
        suite.case(name, text, "CMB-008", pair(one, two), combine(), expected)

    packing = {"scale_factor": 0.5, "add_offset": 3.0, "_FillValue": 2}
    suite.case(
        "one-packing", "Equal packing is kept.", "CMB-007",
        pair(field(A, **packing), field(B, **packing)), combine(), steps.read(BOTH),
    )  # fmt: skip
    case(
        "scales",
        "The scales differ.",
        field(A, scale_factor=0.1),
        field(B, scale_factor=0.3),
        A * 0.1,
        B * 0.3,
    )
    one, two = (field(v, scale_factor=0.5, add_offset=n) for v, n in ((A, 1.0), (B, 270.0)))
    case("offsets", "The offsets differ.", one, two, A * 0.5 + 1, B * 0.5 + 270)
    scale, offset = np.float32(0.017), np.float32(273.15)
    single = field(A * 1001, scale_factor=scale, add_offset=offset)
    decoded = (A * 1001).astype("float32") * scale + offset
    case("float32", "One is unpacked in float32.", single, field(B, "float64"), decoded, B / 1)
    masked = np.array([[1, NAN], [3, 4]], "float32"), np.array([[2, NAN], [7, 8]], "float32")
    one, two = field(A, _FillValue=2), field([[2, 4], [7, 8]], _FillValue=4)
    case("fill-values", "One's mark is the other's value.", one, two, *masked)
    case(
        "missing-value",
        "The mark has another name.",
        one,
        replace(two, attributes={"missing_value": 4}),
        *masked,
    )
    unsigned = field(-A, "int8", _Unsigned="true")
    case("unsigned", "One is unsigned.", unsigned, field(-B, "int8"), 256 - A, -B)
    case("integers", "Two integer types.", field(-A), field(B, "uint16"), -A, B.astype("int32"))
    case(
        "floats",
        "Two float types.",
        field(A / 10, "float32"),
        field(B / 10, "float64"),
        (A / 10).astype("float32"),
        B / 10,
    )
    small = suite.case(
        "small-integers", "64-bit integers that a float holds.", "CMB-009",
        pair(field(A, "int64"), field(B, "float64")), combine(), steps.read(BOTH / 1),
    )  # fmt: skip
    huge = pair(field(A.astype("int64") + 2**53, "int64"), field(B, "float64"))
    refuse(suite, "rounded", "They would be rounded.", "CMB-009", small, "type-mismatch", huge)


def instants(suite: Suite) -> None:
    for name, calendar, units, second, expected in (
        ("epochs", "standard", "days since 2000-03-01", [0, 1], [60, 61]),
        ("time-units", "standard", "hours since 2000-01-01", [48, 60], [2, 2.5]),
        ("noleap", "noleap", "days since 2000-03-01", [0, 1], [59, 60]),
        ("360-day", "360_day", "days since 2001-02-30", [0, 1], [419, 420]),
        ("time-zone", "standard", "hours since 2000-01-03 00:00:00 -06:00", [0, 6], [2.25, 2.5]),
    ):
        clocks = times([0, 1], calendar=calendar), times(second, units, calendar=calendar)
        suite.case(
            name, f"The second member counts {units}.", "CMB-010 CMB-001",
            pair(field(A), field(B), t=clocks), combine("two one"),
            steps.read(np.array([0, 1, *expected], "float64"), path="t"), steps.read(BOTH),
        )  # fmt: skip
    clocks = times([0, 1], bounds="b"), times([0, 1], "days since 2000-01-03", bounds="b")
    bounds = Array("t n", [[0.0, 1.0], [1.0, 2.0]])
    suite.case(
        "bounds", "Bounds have the units of their own member's coordinate.", "CMB-010",
        pair(field(A), field(B), t=clocks, b=(bounds, bounds)), combine(),
        steps.read(np.add.outer(np.arange(4.0), [0, 1]), path="b"),
    )  # fmt: skip


def refusals(suite: Suite) -> None:
    attributes = {"units": "K", "flag_meanings": "land sea", "coordinates": "h"}

    def files(**second: Array) -> Files:
        first = {"t": times([0, 1], calendar="gregorian"), "x": Array("x", [1.0, 2.0])}
        first |= {"v": field(A, **attributes), "h": Array("x", [5.0, 6.0])}
        later = first | {"t": times([2, 3], calendar="standard")}
        return member("one", **first) | member("two", **later | second)

    def clock(values: Any, units: str = DAYS, calendar: str = "standard") -> Files:
        return files(t=times(values, units, calendar=calendar))

    def meaning(**changed: str) -> Files:
        return files(v=field(A, **attributes | changed))

    rules = "CMB-014 CMB-015 CMB-016 CMB-017"
    fine = suite.case(
        "compatible",
        "Nothing is in the way.",
        rules,
        files(),
        combine(),
        steps.read(np.tile(A, (2, 1))),
    )
    codes = {14: "grid-mismatch", 15: "units-mismatch", 16: "calendar-mismatch"}
    for name, text, rule, changed in (
        ("flipped", "The grid is flipped.", 14, files(x=Array("x", [2.0, 1.0]))),
        ("shifted", "The grid is shifted.", 14, files(x=Array("x", [1.5, 2.5]))),
        ("auxiliary", "An auxiliary coordinate differs.", 14, files(h=Array("x", [5.0, 7.0]))),
        ("backwards", "Time runs backwards in one.", 14, clock([3, 2])),
        ("units", "Kelvin and Celsius.", 15, meaning(units="degC")),
        ("flags", "The flags mean other things.", 15, meaning(flag_meanings="sea land")),
        ("months", "A month has no fixed length.", 15, clock([2, 3], "months since 2000-01-01")),
        ("calendar", "One has no leap years.", 16, clock([2, 3], calendar="noleap")),
        ("shared-step", "Both have one step.", 17, clock([1, 2])),
        ("same-steps", "Both have the same steps and values.", 17, clock([0, 1])),
        ("interleaved", "The steps interleave.", 17, clock([0.5, 1.5])),
    ):
        code = codes.get(rule, "overlapping-coordinates")
        refuse(suite, name, text, f"CMB-0{rule}", fine, code, changed)

    def merged(shared: Any) -> Files:
        return member("one", v=field(A), s=field(A)) | member("two", w=field(B), s=field(shared))

    merge = suite.case(
        "merged",
        "They agree on an array.",
        "CMB-017",
        merged(A),
        combine("one two", ""),
        steps.read(A, path="s"),
    )
    refuse(suite, "conflict", "They do not.", "CMB-017", merge, "variable-conflict", merged(B))


def updates(suite: Suite) -> None:
    def month(name: str, values: Any, *days: float) -> Files:
        return member(name, v=field(values), t=times(days))

    start = month("one", A, 0, 1) | month("two", B, 4, 5)
    for name, day, order in (("append", 6, [A, B, -A]), ("insert", 2, [A, -A, B])):
        suite.case(
            name, "A member is added while the others are out of reach.", "CMB-018",
            start | month("new", -A, day, day + 1), combine(), steps.move("one", "away"),
            update("new"), steps.read(np.concatenate(order)),
        )  # fmt: skip
    suite.case(
        "remove",
        "A member is removed.",
        "CMB-018",
        start,
        combine(),
        update(remove="one"),
        steps.read(B),
    )
    scaled = member("new", v=field(A, scale_factor=0.5), t=times([0, 1], "days since 2000-02-01"))
    suite.case(
        "append-other-packing", "The new member is packed, and the old are not.", "CMB-018",
        start | scaled, combine(), update("new"), steps.read(np.concatenate([A, B, A / 2])),
    )  # fmt: skip
    again, replacing = start | month("new", -B, 4, 5), update("new", replace=True)
    asked = suite.case(
        "replace", "A member is replaced.", "CMB-019", again, combine(), replacing,
        steps.read(np.concatenate([A, -B])),
    )  # fmt: skip
    for name, text, files, step in (
        ("not-asked", "The user did not ask to replace it.", again, update("new")),
        ("partly-covered", "Half of it is covered.", start | month("new", -B, 5, 6), replacing),
    ):
        refused = steps.fails(step, "overlapping-coordinates")
        suite.case(name, text, "CMB-019", files, combine(), refused, steps.read(BOTH), twin=asked)
