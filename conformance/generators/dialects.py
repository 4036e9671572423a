"""Cases for the prototype's form, and the two that build on it."""

# Tables hold a case a line.
# ruff: noqa: E501

import json
import re
from typing import Any

import numpy as np

from conformance.generators._core import (
    MANIFEST,
    accept_edits,
    blanked,
    example_blocks,
    refuse_edits,
    zarray,
)  # fmt: skip
from conformance.generators._dialects import (
    BAD_KEY,
    GIVEN,
    INVALID,
    UNSUPPORTED,
    ZARRAY,
    inside,
    prototype,
)
from conformance.generators.kit import steps
from conformance.generators.kit.files import (
    REMOVE,
    edited,
    without,
)
from conformance.generators.kit.suite import Added, Suite


def generate(suite: Suite) -> None:
    _proposal(suite)
    values = suite.values("grid", (4, 6))
    base = suite.case(
        "prototype",
        "Keys start at the root.",
        "DIA-001 DIA-007",
        prototype(values),
        steps.read(values),
    )
    for add in (_keys, _sources, _consolidated, _hdf5zarr):
        add(suite, base, values)


def _proposal(suite: Suite) -> None:
    ((labels, manifest),) = example_blocks("proposal")
    manifest = json.loads(re.sub(r"https://[^/]+", "${other}", json.dumps(manifest)))
    files = {labels["validate"]: manifest}
    step = steps.validate(dataset="${file}/" + labels["validate"])
    suite.case(
        "example-proposal", "The proposal's manifest is valid by itself.", "DIA-001", files, step
    )


def _keys(suite: Suite, base: Added, values: Any) -> None:
    for name, description, rules, files in [
        ("keys-from-array", "Keys start at the array.", "DIA-001", prototype(values, prefix="")),
        (
            "keys-nested",
            "The layout is declared nested.",
            "DIA-001",
            prototype(values, separator="/", dimension_separator="/"),
        ),
        (
            "keys-nested-undeclared",
            "Keys are nested, and no layout is declared.",
            "DIA-003",
            prototype(values, separator="/"),
        ),
        (
            "keys-nested-from-array",
            "Nested keys start at the array.",
            "DIA-003",
            prototype(values, separator="/", prefix=""),
        ),
        (
            "root-above-location",
            "The store's root is above the location.",
            "DIA-002",
            prototype(values, prefix="d/v/"),
        ),
        (
            "unchunked-usual-key",
            "The only chunk has its usual key.",
            "DIA-004",
            prototype(values, (4, 6)),
        ),
    ]:
        suite.case(name, description, rules, files, *base.steps)
    suite.case(
        "array-opened-alone",
        "The location is the array.",
        "DIA-002",
        base.files,
        steps.read(values, path="", dataset="${file}/d/v"),
    )
    numbered = {
        key.replace("d/v/", "d/0/"): file
        for key, file in prototype(values, separator="/", prefix="0/").items()
    }
    suite.case(
        "array-named-0",
        "The array's name looks like a coordinate.",
        "DIA-001 DIA-002",
        numbered,
        steps.read(values, path="0"),
    )
    scalar = suite.values("scalar", ())
    suite.case(
        "scalar", "A scalar's key is 0.", "DIA-001", prototype(scalar, ()), steps.read(scalar)
    )
    suite.case(
        "absent-chunk",
        "One chunk is not listed.",
        "DIA-001",
        edited(base.files, MANIFEST, ["v/0.0"], REMOVE),
        steps.read(blanked(values, 0, np.s_[:2, :3])),
    )
    whole = prototype(values, (4, 6))
    whole = edited(
        edited(whole, MANIFEST, ["v/0"], whole[MANIFEST]["v/0.0"]), MANIFEST, ["v/0.0"], REMOVE
    )
    case = suite.case(
        "unchunked-key-0",
        "The only chunk of a matrix has the key 0.",
        "DIA-004",
        whole,
        *base.steps,
    )
    refuse_edits(
        suite,
        case,
        MANIFEST,
        [
            (
                "unchunked-both-keys",
                "It has its usual key too.",
                "DIA-004",
                "duplicate-key",
                ["v/0.0"],
                whole[MANIFEST]["v/0"],
            )
        ],
    )
    reference = base.files[MANIFEST]["v/0.1"]
    refuse_edits(suite, base, MANIFEST, [
        ("key-outside-grid", "A key lies outside the grid.", "DIA-005", BAD_KEY, ["v/2.0"], reference),
        ("key-of-other-array", "A key has another array's path.", "DIA-005", BAD_KEY, ["w/0.1"], reference),
        ("key-without-prefix", "One key lacks the others' prefix.", "DIA-001 DIA-005", BAD_KEY, ["0.1"], reference),
        ("key-0-in-larger-grid", "The key 0, in a grid of four.", "DIA-004 DIA-005", BAD_KEY, ["v/0"], reference),
        ("keys-both-spellings", "One key is nested.", "DIA-003", "layout-ambiguous", ["v/0/1"], reference),
        ("reference-no-size", "A reference has no size.", "DIA-006", INVALID, ["v/0.1", "size"], REMOVE),
        ("reference-negative", "An offset is negative.", "DIA-006", INVALID, ["v/0.1", "offset"], -3),
        ("reference-array", "A reference is an array.", "DIA-006", INVALID, ["v/0.1"], [18, 12]),
        ("reference-with-source", "A reference names a source.", "DIA-006", UNSUPPORTED, ["v/0.1", "source"], 0),
        ("reference-with-unknown", "A reference has a filter mask.", "DIA-006", UNSUPPORTED, ["v/0.1", "filter_mask"], 1),
    ])  # fmt: skip
    own, other = (prototype(values, (4, 8), prefix=prefix) for prefix in ("v/", "w/"))
    case = suite.case(
        "manifest-of-this-array", "Its one key has the array's path.", "DIA-002", own, *base.steps
    )
    suite.refusal(
        "manifest-of-other-array",
        "Its one key has another array's path.",
        "DIA-002 DIA-005",
        case,
        BAD_KEY,
        other,
    )
    accept_edits(suite, base, MANIFEST, [("reference-with-note", "A reference has a note.", "DIA-006 MAN-006", ["v/0.1", "x-size"], 1)])  # fmt: skip
    refuse_edits(suite, base, MANIFEST, [("note-at-top", "At the top, x- starts a key.", "DIA-005 MAN-006", BAD_KEY, ["x-note"], {"offset": 3, "size": 12})])  # fmt: skip
    declared = suite.case(
        "keys-flat-declared",
        "The layout is declared flat.",
        "DIA-001",
        prototype(values, dimension_separator="."),
        *base.steps,
    )
    refuse_edits(
        suite,
        declared,
        ZARRAY,
        [
            (
                "keys-against-layout",
                "It is declared nested.",
                "DIA-005",
                BAD_KEY,
                ["dimension_separator"],
                "/",
            )
        ],
    )
    unwritten = without(prototype(values, fill_value=4), "data.bin")
    for name, files in {
        "no-manifest": without(unwritten, MANIFEST),
        "empty-manifest": unwritten | {MANIFEST: {}},
    }.items():
        suite.case(
            f"unwritten-{name}",
            "The array was never written.",
            "DIA-008",
            files,
            steps.read(np.full_like(values, 4)),
        )


def _sources(suite: Suite, base: Added, values: Any) -> None:
    uri, data = ["source", "uri"], base.files["data.bin"]
    accept_edits(suite, base, MANIFEST, [
        ("source-url", "The URI is absolute.", "DIA-007", uri, "${file}/data.bin"),
        ("source-other-members", "The source has members of its own.", "DIA-007", ["source", "created"], "2020"),
    ])  # fmt: skip
    files = edited(without(base.files, "data.bin"), MANIFEST, uri, "${dir}/50%41 b.bin") | {
        "50%41 b.bin": data
    }
    suite.case("source-plain-path", "A path is not percent-encoded.", "DIA-007", files, *base.steps)
    stale = edited(base.files, MANIFEST, uri, "../../old.bin") | {"old.bin": bytes(len(data))}
    suite.case(
        "callers-file-wins",
        "The URI names another file.",
        "DIA-007",
        stale,
        steps.read(values, options=GIVEN),
    )
    for name, path, value in [
        ("absent", ["source"], REMOVE),
        ("empty", uri, ""),
        ("null", uri, None),
    ]:
        files = edited(base.files, MANIFEST, path, value)
        case = suite.case(
            f"source-{name}",
            f"The URI is {name}; the caller has the file.",
            "DIA-007",
            files,
            steps.read(values, options=GIVEN),
        )
        suite.case(
            f"source-{name}-required",
            "The caller has none.",
            "DIA-007",
            files,
            steps.fails(base.steps[0], "source-required"),
            twin=case,
        )
    refuse_edits(
        suite,
        base,
        MANIFEST,
        [
            (
                "source-string",
                "The source is a string.",
                "DIA-007",
                INVALID,
                ["source"],
                "../../data.bin",
            )
        ],
    )


def _consolidated(suite: Suite, base: Added, values: Any) -> None:
    inner = inside(base.files) | {"w/.zarray": zarray(values, (2, 3), fill_value=4)}
    files = {
        "data.bin": base.files["data.bin"],
        "d/.zmetadata": {"zarr_consolidated_format": 1, "metadata": inner},
    }
    case = suite.case("consolidated", "Only .zmetadata exists.", "DIA-009", files, *base.steps)
    suite.case(
        "consolidated-over-http",
        "It is fetched over HTTP.",
        "DIA-009",
        files,
        steps.read(values, dataset=steps.REMOTE),
    )
    suite.case(
        "consolidated-wins",
        "A manifest file says otherwise.",
        "DIA-009",
        base.files | files | {MANIFEST: {}},
        *base.steps,
    )
    stale = {ZARRAY: zarray(values, (2, 3), dtype=">i2")}
    suite.case(
        "consolidated-metadata-wins",
        "A .zarray file says otherwise.",
        "DIA-009",
        base.files | files | stale,
        *base.steps,
    )
    suite.case(
        "consolidated-unwritten",
        "An array in it has no manifest.",
        "DIA-008",
        files,
        steps.read(np.full_like(values, 4), path="w"),
    )
    refuse_edits(
        suite,
        case,
        "d/.zmetadata",
        [
            (
                "consolidated-bad-key",
                "A key lies outside the grid.",
                "DIA-005 DIA-009",
                BAD_KEY,
                ["metadata", "v/.zchunkstore", "v/5.5"],
                {"offset": 3, "size": 12},
            )
        ],
    )


def _hdf5zarr(suite: Suite, base: Added, values: Any) -> None:
    strings = {
        "d/s/.zarray": zarray(
            np.zeros(2, object), (2,), filters=[{"id": "VLenHDF5String"}], fill_value=None
        ),
        "d/s/.zchunkstore": {
            "s/0": {"offset": 0, "size": 32, "gcol_offsets": {"2048": [16, 4096]}},
            "source": {"uri": "../../data.bin", "type": "vlen"},
        },
        "d/.zrefstore": {"800": "/v"},
    }
    case = suite.case(
        "hdf5zarr-plain-array",
        "A plain array lies beside one of strings.",
        "DIA-010",
        base.files | strings,
        *base.steps,
    )
    suite.case(
        "hdf5zarr-children",
        "Both arrays are listed.",
        "DIA-010",
        case.files,
        steps.describe({"children": ["s", "v"]}, ""),
    )
    suite.case(
        "hdf5zarr-strings",
        "The strings are refused.",
        "DIA-010",
        case.files,
        steps.fails(steps.read(values, path="s"), UNSUPPORTED),
        twin=case,
    )
    refuse_edits(suite, base, MANIFEST, [
        ("hdf5zarr-vlen-source", "The source's type is vlen.", "DIA-010", UNSUPPORTED, ["source", "type"], "vlen"),
        ("hdf5zarr-heap-offsets", "A reference has gcol_offsets.", "DIA-010", UNSUPPORTED, ["v/1.1", "gcol_offsets"], {}),
    ])  # fmt: skip
