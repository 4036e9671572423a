"""Cases for the dialects that are a single document."""

# Tables hold a case a line.
# ruff: noqa: E501

import zlib
from typing import Any

import numpy as np

from conformance.generators._core import (
    BIG,
    GROUP_V2,
    MANIFEST,
    accept_edits,
    add_example,
    keyed,
    refuse_edits,
    zarray,
)  # fmt: skip
from conformance.generators._dialects import BAD_KEY, GIVEN, inside, prototype
from conformance.generators.kit import steps
from conformance.generators.kit.files import (
    REMOVE,
    Files,
    array_json,
    edited,
    packed_source,
    without,
)
from conformance.generators.kit.suite import Suite


def generate(suite: Suite) -> None:
    add_example(suite, "nasa", "DIA-004 DIA-011 DIA-012", "uint8")
    add_example(suite, "sidecar", "DIA-013 DIA-014 DIA-015", "uint16")
    values = suite.values("grid", (4, 6))
    _nasa(suite, values)
    _sidecar(suite, values)


def _nasa(suite: Suite, values: Any) -> None:
    name = "granule.zarr.json"
    made = prototype(values, prefix="")
    files = {
        "data.bin": made["data.bin"],
        name: inside(edited(made, MANIFEST, ["source"], REMOVE)),
    }
    opened = {"dataset": "${file}/" + name}
    case = suite.case(
        "nasa",
        "One document holds everything.",
        "DIA-011 DIA-012",
        files,
        steps.read(values, options=GIVEN, **opened),
    )
    suite.case(
        "nasa-over-http",
        "It is fetched over HTTP.",
        "DIA-011",
        files,
        steps.read(values, dataset="${http}/" + name, options={"source": "${http}/data.bin"}),
    )
    suite.case(
        "nasa-needs-source",
        "The caller gives no file.",
        "DIA-007",
        files,
        steps.fails(steps.read(values, **opened), "source-required"),
        twin=case,
    )
    accept_edits(suite, case, name, [
        ("nasa-no-root-group", "There is no .zgroup.", "DIA-011", [".zgroup"], REMOVE),
        ("nasa-no-compressor", "There is no compressor member.", "DIA-011", ["v/.zarray", "compressor"], REMOVE),
        ("nasa-no-filters", "There is no filters member.", "DIA-011", ["v/.zarray", "filters"], REMOVE),
        ("nasa-with-zrefstore", "A member .zrefstore is no reference.", "DIA-013", [".zrefstore"], {"1": "v"}),
        ("nasa-with-zmetadata", "A member .zmetadata is no reference.", "DIA-013", [".zmetadata"], {"metadata": {}}),
    ])  # fmt: skip
    for label, manifest in {"null": None, "absent": REMOVE}.items():
        unwritten = edited(files, name, ["v/.zchunkstore"], manifest)
        suite.case(
            f"nasa-{label}-manifest",
            f"The manifest is {label}.",
            "DIA-008",
            unwritten,
            steps.read(np.zeros_like(values), **opened),
        )
    deep = {f"a/b/{key}": file for key, file in files[name].items() if key != ".zgroup"} | {
        "a/.zattrs": {"title": "A"}
    }
    suite.case(
        "nasa-implied-groups", "Groups have no .zgroup.", "DIA-011", files | {name: deep},
        steps.describe({"children": ["b"], "attributes": {"title": "A"}}, "a", **opened), steps.read(values, path="a/b/v", options=GIVEN, **opened),
    )  # fmt: skip
    suite.refusal(
        "nasa-no-metadata",
        "The file holds no Zarr metadata.",
        "DIA-011",
        case,
        "node-not-found",
        files | {name: '{"title": "A"}'},
    )
    refuse_edits(
        suite,
        case,
        name,
        [
            (
                "nasa-bad-key",
                "A key lies outside the grid.",
                "DIA-005 DIA-012",
                BAD_KEY,
                ["v/.zchunkstore", "0.2"],
                {"offset": 3, "size": 12},
            )
        ],
    )


def _sidecar(suite: Suite, values: Any) -> None:
    name = "data.bin.zchunkstore"
    read = steps.read(values, path="0", dataset="${file}/" + name)

    def sidecar(chunks: Files, metadata: Files) -> Files:
        source, references = packed_source(chunks)
        return {"data.bin": source, name: metadata | references}

    files = sidecar(
        keyed(values, (2, 3), ".", "0/"), {".zgroup": GROUP_V2, "0/.zarray": zarray(values, (2, 3))}
    )
    case = suite.case(
        "sidecar-v2", "References lie beside Zarr v2 metadata.", "DIA-013 DIA-014", files, read
    )
    suite.case(
        "sidecar-over-http",
        "The source is found by its URL.",
        "DIA-014",
        files,
        steps.read(values, path="0", dataset="${http}/" + name),
    )
    moved = files | {"data.bin": bytes(len(files["data.bin"])), "b.bin": files["data.bin"]}
    suite.case(
        "sidecar-callers-file",
        "The caller's file wins.",
        "DIA-014",
        moved,
        steps.read(
            values, path="0", dataset="${file}/" + name, options={"source": "${file}/b.bin"}
        ),
    )
    suite.refusal(
        "sidecar-alone",
        "The file that it is named after is missing.",
        "DIA-014",
        case,
        "source-missing",
        without(files, "data.bin"),
    )
    refuse_edits(suite, case, name, [
        ("sidecar-stray-reference", "A reference lies below no array.", "DIA-013", BAD_KEY, ["1/0.0"], {"offset": 3, "size": 12}),
        ("sidecar-bad-key", "A key lies outside the grid.", "DIA-005 DIA-013", BAD_KEY, ["0/0.2"], {"offset": 3, "size": 12}),
    ])  # fmt: skip
    small = values[::2, ::2]
    levels = sidecar(
        keyed(values, (2, 3), ".", "1/") | keyed(small, (2, 3), ".", "10/"),
        {"1/.zarray": zarray(values, (2, 3)), "10/.zarray": zarray(small, (2, 3))},
    )
    suite.case(
        "sidecar-two-levels",
        "One array's name starts with the other's.",
        "DIA-013",
        levels,
        *(
            steps.read(v, path=p, dataset="${file}/" + name)
            for p, v in [("1", values), ("10", small)]
        ),
    )
    turned = {"name": "transpose", "configuration": {"order": [1, 0]}}
    for label, codecs, encode in [
        ("no-codecs", [], bytes),
        (
            "compressor-only",
            [{"name": "numcodecs.zlib", "configuration": {"level": 1}}],
            lambda data: zlib.compress(data, 0),
        ),
        (
            "transpose-only",
            [turned],
            lambda data: np.frombuffer(data, "<i2").reshape(2, 3).T.tobytes(),
        ),
        ("big-endian", [BIG], lambda data: np.frombuffer(data, "<i2").byteswap().tobytes()),
    ]:
        array = array_json(values.shape, "int16", (2, 3), codecs=codecs)
        del array["zchunkstore"]
        chunks = {key: encode(data) for key, data in keyed(values, (2, 3), "/", "0/c/").items()}
        suite.case(
            f"sidecar-v3-{label}",
            f"The codecs are {[c['name'] for c in codecs]}.",
            "DIA-013 DIA-015",
            sidecar(chunks, {"0/zarr.json": array}),
            read,
        )
