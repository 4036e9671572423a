"""Cases for flat and nested chunk keys."""

# Tables hold a case a line.
# ruff: noqa: E501

from typing import Any

import numpy as np

from conformance.generators._core import (
    ARRAY,
    GROUP_V2,
    MANIFEST,
    add_example,
    blanked,
    keyed,
    refuse_edits,
    zarray,
)  # fmt: skip
from conformance.generators.kit import steps
from conformance.generators.kit.files import Files, array_json, dataset, edited, without
from conformance.generators.kit.suite import Suite

SPELLINGS = {"flat": ".", "nested": "/"}
ZARRAY = "d/v/.zarray"
STRICT = {"strict": True}


def generate(suite: Suite) -> None:
    add_example(suite, "undeclared", "LAY-005", "uint8")
    values = suite.values("grid", (4, 6))
    _declared_v3(suite, values)
    for name, separator in SPELLINGS.items():
        _declared_v2(suite, values, name, separator)
        for where, location in {"": steps.LOCAL, "-unlisted": steps.REMOTE}.items():
            _undeclared(suite, values, name + where, separator, location)
    _nothing_to_detect(suite, values)


def _v2(values: Any, chunk_shape: Any, separator: str, **members: Any) -> Files:
    metadata = {"d/.zgroup": GROUP_V2, ZARRAY: zarray(values, chunk_shape, **members)}
    return metadata | keyed(values, chunk_shape, separator, "d/v/")


def _decoys(values: Any, separator: str, prefix: str = "") -> Files:
    other = "./".replace(separator, "")
    return keyed(np.ones_like(values), (2, 3), other, "d/v/" + (prefix and prefix + other))


def _declared_v3(suite: Suite, values: Any) -> None:
    def store(values: Any, chunk_shape: Any, encoding: Any, chunks: Files) -> Files:
        array = array_json(values.shape, "int16", chunk_shape, chunk_key_encoding=encoding)
        del array["zchunkstore"]
        return {"d/zarr.json": {"zarr_format": 3, "node_type": "group"}, ARRAY: array} | chunks

    scalar = suite.values("scalar", ())
    for kind, prefix, usual in [("default", "c", "/"), ("v2", "", ".")]:
        for name, separator in SPELLINGS.items():
            encoding = {"name": kind, "configuration": {"separator": separator}}
            chunks = keyed(values, (2, 3), separator, "d/v/" + (prefix and prefix + separator))
            files, label = store(values, (2, 3), encoding, chunks), f"v3-{kind}-{name}"
            case = suite.case(
                label,
                f"The encoding {kind}, {name}.",
                "LAY-001 LAY-009",
                files,
                steps.read(values),
                steps.layout(separator, False),
            )
            suite.case(
                f"{label}-decoys",
                "Files in the other spelling lie there too.",
                "LAY-002",
                files | _decoys(values, separator, prefix),
                steps.read(values),
            )
            if separator == usual:
                bare = store(values, (2, 3), {"name": kind}, chunks)
                suite.case(
                    f"v3-{kind}-implied",
                    "The separator is the encoding's default.",
                    "LAY-001 LAY-010",
                    bare,
                    steps.read(values, options=STRICT),
                )
        files = store(scalar, (), {"name": kind}, {f"d/v/{prefix or 0}": scalar.tobytes()})
        suite.case(
            f"v3-{kind}-scalar",
            f"A scalar's key is {prefix or 0}.",
            "LAY-001",
            files,
            steps.read(scalar),
        )
    case = suite.case(
        "v3-read", "The encoding v2, nested, only read.", "LAY-001", case.files, steps.read(values)
    )
    refuse_edits(suite, case, ARRAY, [
        ("v3-other-separator", "The separator is a dash.", "LAY-003", "invalid-metadata", ["chunk_key_encoding", "configuration", "separator"], "-"),
        ("v3-other-encoding", "The encoding is not known.", "LAY-003", "unsupported-feature", ["chunk_key_encoding", "name"], "example.hashed"),
    ])  # fmt: skip


def _declared_v2(suite: Suite, values: Any, name: str, separator: str) -> None:
    files = _v2(values, (2, 3), separator, dimension_separator=separator)
    case = suite.case(f"v2-{name}", f"It is declared {name}.", "LAY-001", files, steps.read(values))
    remote = steps.read(values, dataset=steps.REMOTE)
    served = suite.case(f"v2-{name}-over-http", "It is on a web server.", "LAY-001", files, remote)
    denied = {"faults": [{"kind": "status", "status": 403, "file": f"d/v/0{separator}1"}]}
    suite.refusal(
        f"v2-{name}-chunk-denied", "A chunk that gives 403 is not absent.", "LAY-001 MAN-023",
        served, "source-unavailable", serve=denied,
    )  # fmt: skip
    suite.case(
        f"v2-{name}-not-detected",
        "Nothing is said of a declared layout.",
        "LAY-009",
        files,
        steps.layout(separator, False),
    )
    gap = without(files, f"d/v/0{separator}1") | _decoys(values, separator)
    suite.case(
        f"v2-{name}-decoy-in-gap",
        "An absent chunk is there in the other spelling.",
        "LAY-002",
        gap,
        steps.read(blanked(values, 0, np.s_[:2, 3:])),
    )
    strict = suite.case(
        f"strict-{name}",
        "Strict mode reads a declared layout.",
        "LAY-010",
        files,
        steps.read(values, options=STRICT),
    )
    suite.refusal(
        f"strict-{name}-undeclared",
        "It refuses an undeclared one.",
        "LAY-010",
        strict,
        "layout-undeclared",
        _v2(values, (2, 3), separator),
    )
    wrong = {".": "", "/": "_"}[separator]
    refuse_edits(
        suite,
        case,
        ZARRAY,
        [
            (
                f"v2-{name}-other-separator",
                f"The separator is {wrong!r}.",
                "LAY-003",
                "invalid-metadata",
                ["dimension_separator"],
                wrong,
            )
        ],
    )


def _undeclared(suite: Suite, values: Any, name: str, separator: str, location: str) -> None:
    rules = "LAY-005" if location == steps.LOCAL else "LAY-005 LAY-006"
    files, other = _v2(values, (2, 3), separator), "./".replace(separator, "")

    def add(
        label: str, description: str, files: Files, expected: Any, selection: Any = None
    ) -> Any:
        step = steps.read(expected, selection, dataset=location)
        return suite.case(f"undeclared-{name}{label}", description, rules, files, step)

    whole = add("", "Every chunk is there.", files, values)
    suite.case(
        f"undeclared-{name}-said",
        "The reader says what it found.",
        "LAY-009",
        files,
        steps.layout(separator, True, dataset=location),
    )
    gap = without(files, f"d/v/0{separator}0")
    partial = add(
        "-no-origin", "The first chunk is absent.", gap, blanked(values, 0, np.s_[:2, :3])
    )
    add(
        "-null",
        "The separator is null.",
        edited(files, ZARRAY, ["dimension_separator"], None),
        values,
    )
    strays = {
        f"d/v/{key}": b"x"
        for key in ("notes.txt", f"7{other}7", f"old/0{other}0", f"0{other}0.bak")
    }
    add("-strays", "Files that are no chunks lie there too.", files | strays, values)
    cube = suite.values("cube", (2, 3, 4), "uint8")
    add("-cube", "There are three dimensions.", _v2(cube, (1, 2, 2), separator), cube)
    field = blanked(np.zeros((900, 1100), "uint8"), 5, (417, 803))
    lone = {"d/.zgroup": GROUP_V2, ZARRAY: zarray(field, (1, 1)), f"d/v/417{separator}803": b"\5"}
    add("-lone-chunk", "One chunk in a million is there.", lone, field, np.s_[417, 801:805])
    for label, description, twin, key in [
        ("twice", "A chunk is there in both spellings.", whole, f"1{other}1"),
        ("mixed", "One chunk has the other spelling.", partial, f"0{other}0"),
    ]:
        suite.refusal(
            f"ambiguous-{name}-{label}",
            description,
            "LAY-007",
            twin,
            "layout-ambiguous",
            twin.files | {f"d/v/{key}": b"\1" * 12},
        )


def _nothing_to_detect(suite: Suite, values: Any) -> None:
    bare = {"d/.zgroup": GROUP_V2, ZARRAY: zarray(values, (2, 3), fill_value=7)}
    for where, location in {"": steps.LOCAL, "-unlisted": steps.REMOTE}.items():
        flat = steps.ask("layout", {"separator": "."}, path="v", dataset=location)
        suite.case(
            f"no-chunks{where}",
            "An array with no chunks is flat.",
            "LAY-008",
            bare,
            steps.read(np.full_like(values, 7), dataset=location),
            flat,
        )
    line = suite.values("line", (5,))
    suite.case(
        "one-dimension",
        "Both spellings are the same.",
        "LAY-005 LAY-007",
        _v2(line, (2,), "."),
        steps.read(line),
    )
    made = dataset(values, (2, 3))
    indexed = bare | {"data.bin": made["data.bin"], MANIFEST: made[MANIFEST]}
    for name, files, expected in [
        ("one-dimension", _v2(line, (2,), "."), line),
        ("no-chunks", bare, np.full_like(values, 7)),
        ("manifest", indexed, values),
    ]:
        declared = edited(files, ZARRAY, ["dimension_separator"], ".")
        case = suite.case(
            f"strict-{name}",
            "Strict mode reads it once it is declared.",
            "LAY-010",
            declared,
            steps.read(expected, options=STRICT),
        )
        suite.refusal(
            f"strict-{name}-undeclared",
            "Strict mode makes no exception.",
            "LAY-010",
            case,
            "layout-undeclared",
            files,
        )
    mixed = _v2(values, (2, 3), "/") | {
        key.replace("d/v/", "d/w/"): file for key, file in _v2(values, (2, 3), ".").items()
    }
    suite.case(
        "each-array-its-own",
        "One array is nested and another flat.",
        "LAY-005",
        mixed,
        *(steps.read(values, path=path, handle="${token}") for path in "vw"),
    )
