"""Cases for a store's keys and byte ranges."""

# Tables hold a case a line.
# ruff: noqa: E501

import base64
import gzip

import numpy as np

from conformance.generators._core import (
    ARRAY,
    GROUP_V2,
    LITTLE,
    MANIFEST,
    example_blocks,
    example_files,
    zarray,
)  # fmt: skip
from conformance.generators.kit import steps
from conformance.generators.kit.files import Files, dataset, edited, without
from conformance.generators.kit.suite import Suite
from zchunkstore_conformance.resources import Json

RANGES: list[tuple[str, str, Json]] = [
    ("inside", "RNG-006", {"start": 2, "end": 7}),
    ("first-byte", "RNG-006", {"start": 0, "end": 1}),
    ("to-the-end", "RNG-006", {"start": 5, "end": 12}),
    ("end-one-past", "RNG-009", {"start": 4, "end": 13}),
    ("end-far-past", "RNG-009", {"start": 0, "end": 2**40}),
    ("offset", "RNG-007", {"offset": 5}),
    ("offset-zero", "RNG-007", {"offset": 0}),
    ("suffix", "RNG-008", {"suffix": 5}),
    ("suffix-zero", "RNG-008", {"suffix": 0}),
    ("suffix-one-longer", "RNG-009 RNG-010", {"suffix": 13}),
    ("suffix-longer-than-source", "RNG-010", {"suffix": 1000}),
    ("empty", "RNG-011", {"start": 4, "end": 4}),
    ("empty-at-zero", "RNG-011", {"start": 0, "end": 0}),
    ("start-past-end", "RNG-009 RNG-011", {"start": 14, "end": 18}),
    ("offset-at-end", "RNG-011", {"offset": 12}),
    ("offset-past-end", "RNG-011", {"offset": 15}),
]


def generate(suite: Suite) -> None:
    ((labels, requests),) = (block for block in example_blocks("first") if "get" in block[0])
    gets = [
        steps.get(r["key"], None if r["value"] is None else bytes.fromhex(r["value"]), r.get("range"), dataset="${file}/" + labels["get"])
        for r in requests
    ]  # fmt: skip
    suite.case(
        "example-first",
        "The spec's example.",
        "RNG-001 RNG-009 RNG-013",
        example_files("first"),
        *gets,
    )
    files, values = _store(suite)
    for kind, key in {"reference": "v/c/0/1", "strided": "v/c/1/0", "inline": "v/c/1/1"}.items():
        extra = "" if kind == "reference" else " RNG-013"
        suite.case(
            f"{kind}-whole", "No range is given.", "RNG-001", files, steps.get(key, values[key])
        )
        suite.case(
            f"{kind}-size", "The size is the value's.", "RNG-003", files, steps.size(key, 12)
        )
        for name, rules, wanted in RANGES:
            step = steps.get(key, _cut(values[key], wanted), wanted)
            suite.case(
                f"{kind}-{name}", f"The range {wanted} of 12 bytes.", rules + extra, files, step
            )
    _invalid(suite, files, values["v/c/0/1"])
    _several(suite, files, values)
    _keys(suite, files, values)
    _layouts(suite, files, values["v/c/0/1"])
    _metadata(suite, files)


def _cut(value: bytes, wanted: Json | None) -> bytes:
    wanted = wanted or {}
    if "suffix" in wanted:
        return value[::-1][: wanted["suffix"]][::-1]
    return value[wanted.get("start", wanted.get("offset")) : wanted.get("end")]


def _store(suite: Suite) -> tuple[Files, dict[str, bytes]]:
    """Neighbouring chunks with no gap between them, and one of every other kind."""
    data = suite.random("source").permutation(80).astype("uint8").tobytes()
    table = {
        "0.0": {"offset": 2, "size": 12},
        "0.1": {"offset": 14, "size": 12},
        "0.2": {"offset": 26, "size": 12},
        "1.0": {"offset": 40, "size": 3, "stride": 5, "count": 4},
        "1.1": {"data": base64.b64encode(data[60:72]).decode()},
        "2.0": {"offset": 30, "size": 0},
    }
    files = edited(dataset(np.zeros((6, 9), "int16"), (2, 3)), MANIFEST, ["chunks"], table)
    values = {f"v/c/0/{n}": data[2 + 12 * n : 14 + 12 * n] for n in range(3)}
    values["v/c/1/0"] = b"".join(data[at : at + 3] for at in range(40, 60, 5))
    return files | {"data.bin": data}, values | {"v/c/1/1": data[60:72], "v/c/2/0": b""}


def _invalid(suite: Suite, files: Files, value: bytes) -> None:
    for name, good, member, number in [
        ("backwards", {"start": 3, "end": 6}, "end", 2),
        ("negative-start", {"start": 1, "end": 6}, "start", -1),
        ("negative-end", {"start": 0, "end": 6}, "end", -1),
        ("negative-offset", {"offset": 3}, "offset", -3),
        ("negative-suffix", {"suffix": 3}, "suffix", -3),
    ]:
        twin = suite.case(
            f"not-{name}",
            f"The range {good}.",
            "RNG-012",
            files,
            steps.get("v/c/0/1", _cut(value, good), good),
        )
        step = steps.fails(steps.get("v/c/0/1", b"", good | {member: number}), "invalid-range")
        suite.case(name, f"The {member} is {number}.", "RNG-012", files, step, twin=twin)


def _several(suite: Suite, files: Files, values: dict[str, bytes]) -> None:
    def span(start: int, end: int, key: str = "v/c/0/1") -> tuple[str, Json | None]:
        return key, {"start": start, "end": end}

    for name, description, items in [
        ("nested", "A range lies inside another.", [span(0, 12), span(2, 4)]),
        (
            "nested-first",
            "The inner range is asked for first.",
            [span(5, 6), span(1, 11), span(2, 3)],
        ),
        ("overlapping", "Two ranges overlap.", [span(0, 7), span(4, 10)]),
        ("repeated", "A range is asked for twice.", [span(1, 5), span(1, 5)]),
        (
            "descending",
            "Chunks are asked for last to first.",
            [(f"v/c/0/{n}", None) for n in (2, 1, 0)],
        ),
        (
            "overlong-neighbours",
            "Overlong ranges meet their neighbours.",
            [span(8, 20, "v/c/0/0"), ("v/c/0/1", {"suffix": 20})],
        ),
        (
            "with-absent",
            "An absent chunk is among them.",
            [span(0, 2), ("v/c/1/2", None), span(4, 4)],
        ),
        ("all-kinds", "Each kind of entry is among them.", [span(2, 9, key) for key in values]),
    ]:
        expected = [
            (key, _cut(values[key], wanted) if key in values else None, wanted)
            for key, wanted in items
        ]
        for where, location in {"": steps.LOCAL, "-remote": steps.REMOTE}.items():
            step = steps.get_many(expected, dataset=location)
            suite.case(f"several-{name}{where}", description, "RNG-014", files, step)


def _keys(suite: Suite, files: Files, values: dict[str, bytes]) -> None:
    for name, key in {
        "chunk": "v/c/1/2", "outside-grid": "v/c/0/3", "other-layout": "v/0.1", "leading-zero": "v/c/0/01",
        "too-few-coordinates": "v/c/0", "too-many-coordinates": "v/c/0/1/0", "no-array": "w/c/0/1",
    }.items():  # fmt: skip
        asked = [
            steps.get(key, None),
            steps.get(key, None, {"start": 0, "end": 4}),
            steps.size(key, None),
        ]
        suite.case(f"absent-{name}", f"The key {key} is absent.", "RNG-002", files, *asked)
    suite.case(
        "no-bytes",
        "A chunk of size 0 is present.",
        "RNG-002 RNG-003",
        files,
        steps.get("v/c/2/0", b""),
        steps.size("v/c/2/0", 0),
    )
    case = suite.case(
        "last-reference",
        "The last of three neighbours.",
        "RNG-001",
        files,
        steps.get("v/c/0/2", values["v/c/0/2"]),
    )
    suite.refusal(
        "unreadable-is-not-absent",
        "The source is missing.",
        "RNG-002",
        case,
        "source-missing",
        without(files, "data.bin"),
    )
    suite.refusal(
        "short-is-not-a-value",
        "The source ends inside the chunk.",
        "RNG-002",
        case,
        "source-changed",
        files | {"data.bin": files["data.bin"][:37]},
    )
    suite.case(
        "list-chunks",
        "Only present chunks are listed.",
        "RNG-004",
        files,
        steps.list_keys("v/c/", list(values)),
    )
    suite.case(
        "list-all",
        "Metadata is listed, and manifests are not.",
        "RNG-004",
        files,
        steps.list_keys("", [*values, "zarr.json", "v/zarr.json"]),
    )
    suite.case(
        "list-folder",
        "The names in one row of chunks.",
        "RNG-004",
        files,
        steps.list_dir("v/c/1", ["0", "1"]),
    )
    plain = suite.values("compressed", (6,))
    packed = gzip.compress(plain.tobytes(), 0, mtime=0)
    made = dataset(
        plain,
        None,
        lambda _: packed,
        codecs=[LITTLE, {"name": "gzip", "configuration": {"level": 1}}],
    )
    suite.case(
        "not-decoded",
        "A compressed chunk is given as stored.",
        "RNG-001 RNG-003",
        made,
        steps.get("v/c/0", packed),
        steps.size("v/c/0", len(packed)),
    )
    scalar = suite.values("scalar", ())
    suite.case(
        "scalar",
        "A scalar's key is c.",
        "RNG-001",
        dataset(scalar),
        steps.get("v/c", scalar.tobytes()),
        steps.get("v/0", None),
    )


def _layouts(suite: Suite, files: Files, value: bytes) -> None:
    for kind, separator, key in [("default", ".", "c.0.1"), ("v2", ".", "0.1"), ("v2", "/", "0/1")]:
        changed = edited(
            files,
            ARRAY,
            ["chunk_key_encoding"],
            {"name": kind, "configuration": {"separator": separator}},
        )
        name = f"key-{kind}-{'flat' if separator == '.' else 'nested'}"
        suite.case(
            name,
            f"The key is {key}.",
            "RNG-001 RNG-002",
            changed,
            steps.get(f"v/{key}", value),
            steps.get("v/c/0/1", None),
        )
    array = zarray(np.zeros((6, 9), "<i2"), (2, 3), dimension_separator="/")
    old = without(without(files, ARRAY), "d/zarr.json") | {
        "d/.zgroup": GROUP_V2,
        "d/v/.zarray": array,
    }
    suite.case(
        "key-zarr-2",
        "A nested Zarr v2 array.",
        "RNG-001",
        old,
        steps.get("v/0/1", value),
        steps.get("v/0.1", None),
    )


def _metadata(suite: Suite, files: Files) -> None:
    unguarded = {"zchunkstore": {"$absent": True}}
    listed = {"kind": "inline", "must_understand": False, "metadata": {"v": files[ARRAY]}}
    files = edited(files, "d/zarr.json", ["consolidated_metadata"], listed)
    for name, key, shown in [
        ("array", "v/zarr.json", unguarded | {"shape": [6, 9]}),
        ("group", "zarr.json", unguarded | {"node_type": "group"}),
        (
            "consolidated",
            "zarr.json",
            {
                "consolidated_metadata": {
                    "$any_of": [{"$absent": True}, None, {"metadata": {"v": unguarded}}]
                }
            },
        ),
    ]:
        step = steps.ask("get", {"bytes": {"$json": shown}}, key=key)
        suite.case(
            f"guard-removed-{name}", f"{key} is shown with no guard.", "RNG-005", files, step
        )
