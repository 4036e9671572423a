"""Cases for decoding, sources, the guard, metadata, revisions and limits."""

import gzip
import json
import zlib
from typing import Any

import numpy as np

from conformance.generators._core import (
    ARRAY,
    BIG,
    GROUP_V2,
    LITTLE,
    MANIFEST,
    accept_edits,
    blanked,
    refuse_edits,
    zarray,
)  # fmt: skip
from conformance.generators.kit import steps
from conformance.generators.kit.files import REMOVE, Files, array_json, dataset, edited, without
from conformance.generators.kit.suite import Added, Suite

UNSUPPORTED, METADATA = "unsupported-feature", "invalid-metadata"
URI = ["sources", 0, "uri"]


def generate(suite: Suite) -> None:
    values = suite.values("edges", (5, 4))
    base = suite.case(
        "edge-chunks",
        "Chunks reach past both edges.",
        "MAN-019",
        dataset(values, (3, 3)),
        steps.read(values),
    )
    for add in (_absent, _codecs, _sources, _guard, _version_2, _nodes, _revisions):
        add(suite, base, values)
    _types(suite)
    _limits(suite, base)


def _absent(suite: Suite, base: Added, values: Any) -> None:
    gap = edited(base.files, MANIFEST, ["chunks", "0.0"], REMOVE)
    corner = np.s_[:3, :3]
    for name, description, files, fill in [
        ("absent-chunk", "The first chunk is absent.", gap, 0),
        ("absent-fill-value", "The fill value is -7.", edited(gap, ARRAY, ["fill_value"], -7), -7),
        ("absent-fill-attribute", "_FillValue is not the fill value.", edited(gap, ARRAY, ["attributes"], {"_FillValue": 9}), 0),
        ("absent-with-file", "A file lies under the absent chunk's key.", gap | {"d/v/c/0/0": b"\1" * 18}, 0),
    ]:  # fmt: skip
        suite.case(name, description, "MAN-013", files, steps.read(blanked(values, fill, corner)))
    for name, dtype, written, fill in [
        ("nan", "float32", "NaN", np.nan), ("minus-infinity", "float64", "-Infinity", -np.inf),
        ("true", "bool", True, True), ("scalar", "int16", 5, 5),
    ]:  # fmt: skip
        full = np.full(() if name == "scalar" else (3,), fill, dtype)
        files = dataset(full, fill_value=written) | {MANIFEST: {"zchunkstore": 1, "chunks": {}}}
        suite.case(
            f"no-chunks-{name}",
            f"No chunks, and a fill of {written}.",
            "MAN-013",
            files,
            steps.read(full),
        )


def _types(suite: Suite) -> None:
    for dtype in (
        "bool",
        "int8",
        "uint16",
        "int32",
        "uint32",
        "int64",
        "uint64",
        "float32",
        "float64",
    ):
        values = suite.values(dtype, (5,), dtype)
        files = dataset(values, (2,), lambda chunk: chunk.byteswap().tobytes(), codecs=[BIG])
        suite.case(
            f"big-endian-{dtype}",
            f"Big-endian {dtype}, at odd offsets.",
            "MAN-019",
            files,
            steps.read(values),
        )


def _codecs(suite: Suite, base: Added, values: Any) -> None:
    turned = {"name": "transpose", "configuration": {"order": [1, 0]}}
    files = dataset(values, (3, 2), lambda chunk: chunk.T.tobytes(), codecs=[turned, LITTLE])
    suite.case("transposed", "Chunks are in column order.", "MAN-019", files, steps.read(values))
    large = dataset(values, (8, 8))
    suite.case(
        "chunk-larger-than-array",
        "The one chunk is larger than the array.",
        "MAN-019",
        large,
        *base.steps,
    )
    suite.case(
        "selection",
        "A box across four chunks.",
        "MAN-019",
        base.files,
        steps.read(values, np.s_[2:5, 1:4]),
    )
    for name, compress in {
        "gzip": lambda data: gzip.compress(data, 0, mtime=0),
        "numcodecs.zlib": lambda data: zlib.compress(data, 0),
    }.items():
        codecs, label = (
            [LITTLE, {"name": name, "configuration": {"level": 1}}],
            name.rpartition(".")[2],
        )
        files = dataset(
            values, (3, 3), lambda chunk, pack=compress: pack(chunk.tobytes()), codecs=codecs
        )
        case = suite.case(
            label, f"Chunks are compressed with {label}.", "MAN-019", files, *base.steps
        )
        size, shape = ["chunks", "0.0", "size"], ["chunk_grid", "configuration", "chunk_shape"]
        refuse_edits(
            suite,
            case,
            MANIFEST,
            [(f"{label}-cut", "A stream is cut short.", "MAN-020", "corrupt-chunk", size, 15)],
        )
        refuse_edits(
            suite,
            case,
            ARRAY,
            [
                (
                    f"{label}-too-few",
                    "Chunks inflate to too little.",
                    "MAN-020",
                    "corrupt-chunk",
                    shape,
                    [4, 3],
                )
            ],
        )
    refuse_edits(suite, base, MANIFEST, [
        (f"chunk-{name}", f"An edge chunk has {size} of 18 bytes.", "MAN-020", "corrupt-chunk", ["chunks", "1.0", "size"], size)
        for name, size in {"not-padded": 12, "too-long": 20, "of-no-bytes": 0}.items()
    ])  # fmt: skip
    refuse_edits(
        suite,
        base,
        ARRAY,
        [
            (
                "unknown-codec",
                "A codec is not known.",
                "MAN-020",
                "unknown-codec",
                ["codecs"],
                [LITTLE, {"name": "example.rot13"}],
            )
        ],
    )


def _moved(files: Files, name: str, uri: str) -> Files:
    return edited(without(files, "data.bin"), MANIFEST, URI, uri) | {name: files["data.bin"]}


def _sources(suite: Suite, base: Added, values: Any) -> None:
    data = base.files["data.bin"]
    for name, file, uri in [
        ("beside-manifest", "d/v/data.bin", "data.bin"), ("dot-segments", "x/data.bin", "./../../y/../x/data.bin"),
        ("space", "a b.bin", "../../a%20b.bin"), ("percent", "a%41.bin", "../../a%2541.bin"),
        ("hash-and-query", "a#b?c.bin", "../../a%23b%3Fc.bin"), ("plus", "a+b.bin", "../../a+b.bin"),
        ("utf-8", "\u6d77.bin", "../../%E6%B5%B7.bin"), ("colon", "d/v/t12:00.bin", "./t12:00.bin"),
        ("absolute", "x.bin", "${file}/x.bin"),
    ]:  # fmt: skip
        suite.case(
            f"uri-{name}",
            f"The URI is {uri}.",
            "MAN-021",
            _moved(base.files, file, uri),
            *base.steps,
        )
    decoys = base.files | {"d/data.bin": bytes(len(data)), "d/v/data.bin": bytes(len(data))}
    suite.case(
        "uri-with-decoys", "Files of the same name lie nearer.", "MAN-021", decoys, *base.steps
    )
    two = edited(
        base.files, MANIFEST, ["sources"], [{"uri": "../../data.bin"}, {"uri": "../../b.bin"}]
    )
    two = edited(two, MANIFEST, ["chunks", "1.0"], {"source": 1, "offset": 3, "size": 18}) | {
        "b.bin": b"\xee" * 3 + b"\1\0" * 9
    }
    mixed = blanked(values, 1, np.s_[3:, :3])
    suite.case(
        "two-sources", "Two sources have chunks at one offset.", "MAN-015", two, steps.read(mixed)
    )
    suite.case(
        "untouched-source-missing",
        "A missing source holds other chunks.",
        "MAN-024",
        without(two, "b.bin"),
        steps.read(values, np.s_[:3, :]),
    )
    unused = edited(
        base.files, MANIFEST, ["sources"], [{"uri": "../../data.bin"}, {"uri": "../../gone.bin"}]
    )
    suite.case(
        "unused-source-missing", "A missing source holds no chunk.", "MAN-024", unused, *base.steps
    )
    given = {"source": "${file}/data.bin"}
    unnamed = edited(base.files, MANIFEST, URI, REMOVE)
    case = suite.case(
        "callers-file",
        "The caller supplies the source.",
        "MAN-022",
        unnamed,
        steps.read(values, options=given),
    )
    suite.case(
        "callers-file-lacking",
        "The caller supplies none.",
        "MAN-022",
        unnamed,
        steps.fails(base.steps[0], "source-required"),
        twin=case,
    )
    suite.case(
        "callers-file-among-others",
        "One of two sources is the caller's.",
        "MAN-022",
        edited(two, MANIFEST, URI, REMOVE),
        steps.read(mixed, options=given),
    )
    suite.case(
        "callers-file-not-needed",
        "The source has a URI.",
        "MAN-022",
        decoys,
        steps.read(values, options={"source": "${file}/d/data.bin"}),
    )
    for name, description, code, files in [
        (
            "source-missing",
            "The source is not there.",
            "source-missing",
            without(base.files, "data.bin"),
        ),
        (
            "source-one-byte-short",
            "The last chunk is cut.",
            "source-changed",
            base.files | {"data.bin": data[:60]},
        ),
        (
            "source-empty",
            "The source has no bytes.",
            "source-changed",
            base.files | {"data.bin": b""},
        ),
    ]:
        suite.refusal(name.replace("one-byte-", ""), description, "MAN-023", base, code, files)


def _guard(suite: Suite, base: Added, values: Any) -> None:
    suite.refusal(
        "manifest-missing",
        "Hidden files were not copied.",
        "MAN-026",
        base,
        "manifest-missing",
        without(base.files, MANIFEST),
    )
    old = base.files | {
        MANIFEST: base.files[MANIFEST]["chunks"] | {"source": {"uri": "../../data.bin"}}
    }
    suite.refusal(
        "guard-with-old-manifest",
        "The manifest has no version.",
        "MAN-026",
        base,
        "invalid-manifest",
        old,
        difference="The manifest is in another dialect.",
    )
    accept_edits(suite, base, ARRAY, [
        ("no-guard", "The array has a manifest and no guard.", "MAN-027", ["zchunkstore"], REMOVE),
        ("note-in-guard", "The guard has a note.", "MAN-006 MAN-028", ["zchunkstore", "x-by"], "a tool"),
        ("optional-extension", "An unknown member need not be understood.", "MAN-028", ["extra"], {"must_understand": False}),
        ("no-transformers", "The list of transformers is empty.", "MAN-028", ["storage_transformers"], []),
        ("keys-whatever-layout", "The array's layout is c.0.0.", "MAN-011", ["chunk_key_encoding", "configuration", "separator"], "."),
    ])  # fmt: skip
    refuse_edits(suite, base, ARRAY, [
        ("guard-true", "The guard is not an object.", "MAN-028", METADATA, ["zchunkstore"], True),
        ("guard-optional", "The guard need not be understood.", "MAN-028", METADATA, ["zchunkstore", "must_understand"], False),
        ("guard-revision-path", "The revision is a path.", "MAN-028", METADATA, ["zchunkstore", "revision"], "/../x"),
        ("guard-unknown-member", "The guard has an unknown member.", "MAN-028", UNSUPPORTED, ["zchunkstore", "encrypted"], True),
        ("required-extension", "An unknown member has to be understood.", "MAN-028", UNSUPPORTED, ["extra"], {"must_understand": True}),
        ("other-grid", "The grid is not regular.", "MAN-028", UNSUPPORTED, ["chunk_grid", "name"], "example.hexagonal"),
        ("transformer", "There is a storage transformer.", "MAN-028", UNSUPPORTED, ["storage_transformers"], [{"name": "example.x"}]),
        ("no-shape", "The array has no shape.", "MAN-028", METADATA, ["shape"], REMOVE),
        ("shape-of-other-rank", "Shape and chunk shape differ in length.", "MAN-028", METADATA, ["shape"], [5]),
        ("chunk-length-zero", "A chunk length is 0.", "MAN-028", METADATA, ["chunk_grid", "configuration", "chunk_shape"], [0, 3]),
    ])  # fmt: skip


def _version_2(suite: Suite, base: Added, values: Any) -> None:
    gap = blanked(values, 0, np.s_[:3, :3])
    for name, description, rules, encode, members, expected in [
        ("v2", "The metadata is Zarr v2.", "MAN-027", lambda c: c.tobytes(), {}, values),
        ("v2-nested", "Keys stay dotted in a nested array.", "MAN-011 MAN-027", lambda c: c.tobytes(), {"dimension_separator": "/"}, values),
        ("v2-fortran-order", "The order is F.", "MAN-019", lambda c: c.tobytes("F"), {"order": "F"}, values),
        ("v2-big-endian", "The type is >i2.", "MAN-019", lambda c: c.byteswap().tobytes(), {"dtype": ">i2"}, values),
        ("v2-zlib", "The compressor is zlib.", "MAN-019", lambda c: zlib.compress(c.tobytes(), 0), {"compressor": {"id": "zlib", "level": 1}}, values),
        ("v2-null-fill", "A fill value of null gives zeros.", "MAN-013", lambda c: c.tobytes(), {"fill_value": None}, gap),
    ]:  # fmt: skip
        made = dataset(values, (3, 3), encode)
        made = edited(made, MANIFEST, ["chunks", "0.0"], REMOVE) if expected is gap else made
        files = {"data.bin": made["data.bin"], MANIFEST: made[MANIFEST], "d/.zgroup": GROUP_V2}
        files["d/v/.zarray"] = zarray(values, (3, 3), **{"dimension_separator": "."} | members)
        suite.case(name, description, rules, files, steps.read(expected))


def _consolidated(files: Files, nodes: dict[str, Any]) -> Files:
    listed = {"kind": "inline", "must_understand": False, "metadata": nodes}
    return edited(files, "d/zarr.json", ["consolidated_metadata"], listed)


def _nodes(suite: Suite, base: Added, values: Any) -> None:
    for name, description, code, members in [
        ("no-such-array", "No node has that path.", "node-not-found", {"path": "w"}),
        (
            "no-such-dataset",
            "Nothing is at the location.",
            "node-not-found",
            {"dataset": "${file}/e"},
        ),
        (
            "source-as-dataset",
            "The location is the source.",
            "node-not-found",
            {"dataset": "${file}/data.bin"},
        ),
        (
            "path-with-dots",
            "The path leaves the dataset and returns.",
            "invalid-name",
            {"path": "../d/v"},
        ),
    ]:
        suite.case(
            name,
            description,
            "MAN-029",
            base.files,
            steps.fails(steps.read(values, **members), code),
            twin=base,
        )
    array, group = base.files[ARRAY], base.files["d/zarr.json"]
    deep = {
        "data.bin": base.files["data.bin"],
        "d/zarr.json": group,
        "d/g/zarr.json": group,
        "d/g/v/zarr.json": array,
    }
    deep["d/g/v/.zchunkstore"] = edited(base.files, MANIFEST, URI, "../../../data.bin")[MANIFEST]
    deep = _consolidated(deep, {"g": group, "g/v": array})
    for name, opened, path in [
        ("root", "d", "g/v"),
        ("subgroup", "d/g", "v"),
        ("array", "d/g/v", ""),
        ("root-with-slash", "d/", "g/v"),
    ]:
        suite.case(
            f"open-{name}",
            f"The location is {opened}.",
            "MAN-021 MAN-030",
            deep,
            steps.read(values, path=path, dataset="${file}/" + opened),
        )
    suite.case(
        "children",
        "A group has its own children only.",
        "MAN-030",
        deep,
        steps.describe({"children": ["g"]}, ""),
        steps.describe({"children": ["v"]}, "g"),
    )
    listed = _consolidated(base.files, {"v": array})
    case = suite.case("consolidated", "The root lists the array.", "MAN-030", listed, *base.steps)
    suite.case(
        "consolidated-only",
        "The array has no zarr.json.",
        "MAN-030",
        without(listed, ARRAY),
        *base.steps,
    )
    suite.case(
        "consolidated-wins",
        "The array's own zarr.json is ahead of the root.",
        "MAN-030",
        edited(listed, ARRAY, ["codecs"], [BIG]),
        *base.steps,
    )
    suite.refusal(
        "not-consolidated",
        "The root does not list the array yet.",
        "MAN-030",
        case,
        "node-not-found",
        _consolidated(base.files, {}),
    )


def _revisions(suite: Suite, base: Added, values: Any) -> None:
    pinned = edited(base.files, ARRAY, ["zchunkstore", "revision"], "a1")
    pinned = edited(pinned, MANIFEST, ["revision"], "a1")
    suite.case("revision", "Guard and manifest agree.", "MAN-032", pinned, *base.steps)
    accept_edits(
        suite,
        base,
        MANIFEST,
        [("revision-unpinned", "Only the manifest has one.", "MAN-032", ["revision"], "b2")],
    )
    for name, newer in {"other": {"revision": "b2"}, "none": {}}.items():
        files = pinned | {
            MANIFEST: {"zchunkstore": 1, "chunks": {}} | newer,
            f"{MANIFEST}.a1": pinned[MANIFEST],
        }
        case = suite.case(
            f"revision-{name}-kept",
            "The pinned manifest lies beside a newer one.",
            "MAN-032",
            files,
            *base.steps,
        )
        suite.refusal(
            f"revision-{name}-gone",
            "The pinned manifest is gone.",
            "MAN-032",
            case,
            "dataset-changed",
            without(files, f"{MANIFEST}.a1"),
        )


def _limits(suite: Suite, base: Added) -> None:
    def nested(depth: int) -> Files:
        note = "[" * (depth - 1) + "]" * (depth - 1)
        return base.files | {
            MANIFEST: json.dumps(base.files[MANIFEST])[:-1] + f', "x-deep": {note}}}'
        }

    case = suite.case(
        "nesting-64", "A note nests to the limit.", "MAN-034", nested(64), *base.steps
    )
    for depth in (65, 5000):
        suite.refusal(
            f"nesting-{depth}",
            f"A note nests {depth} deep.",
            "MAN-034",
            case,
            "limit-exceeded",
            nested(depth),
        )
    one = suite.values("one", (1,) * 32, "uint8")
    case = suite.case(
        "dimensions-32", "The array has 32 dimensions.", "MAN-034", dataset(one), steps.read(one)
    )
    suite.refusal(
        "dimensions-33",
        "It has 33.",
        "MAN-034",
        case,
        "limit-exceeded",
        dataset(one[None]),
        difference="The shapes and the key have one more dimension.",
    )
    side, last = 2**26, np.array(7, "uint8")
    table = {"zchunkstore": 1, "chunks": {f"{side - 1}.{side - 1}": {"data": "Bw=="}}}
    files = without(base.files, "data.bin") | {
        ARRAY: array_json((side, side), "uint8", (1, 1)),
        MANIFEST: table,
    }
    step = steps.ask(
        "read", {"values": steps.values(last)}, path="v", selection=[side - 1, side - 1]
    )
    case = suite.case("sparse-grid", "One chunk of 2^52 is present.", "MAN-034", files, step)
    refuse_edits(
        suite,
        case,
        ARRAY,
        [
            (
                "grid-too-large",
                "The grid has 2^53 chunks.",
                "MAN-034",
                "limit-exceeded",
                ["shape"],
                [side, 2 * side],
            )
        ],
    )
