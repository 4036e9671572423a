"""Cases for absent chunks, decoding and sources."""

# Tables hold a case a line.
# ruff: noqa: E501

import gzip
import zlib
from typing import Any

import numpy as np

from conformance.generators._core import (
    ARRAY,
    BIG,
    LITTLE,
    MANIFEST,
    blanked,
    refuse_edits,
)  # fmt: skip
from conformance.generators.kit import steps
from conformance.generators.kit.files import REMOVE, Files, dataset, edited, without
from conformance.generators.kit.suite import Added, Suite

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
    for add in (_absent, _codecs, _sources):
        add(suite, base, values)
    _types(suite)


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
        ("bare-space", "a b.bin", "../../a b.bin"), ("bare-hash", "a#b.bin", "../../a#b.bin"),
        ("bare-percent", "5%.bin", "../../5%.bin"), ("bare-utf-8", "\u6d77.bin", "../../\u6d77.bin"),
    ]:  # fmt: skip
        suite.case(
            f"uri-{name}",
            f"The URI is {uri}.",
            "MAN-021",
            _moved(base.files, file, uri),
            *base.steps,
        )
    remote = steps.read(values, dataset=steps.REMOTE)
    odd = _moved(base.files, "a #5%.bin", "../../a #5%.bin")
    suite.case(
        "uri-bare-over-http", "A space, a # and a % are not encoded.", "MAN-021", odd, remote
    )
    tagged = edited(base.files, MANIFEST, URI, "${http}/data.bin#mode=bytes")
    suite.case("uri-fragment", "An absolute HTTP URI has a fragment.", "MAN-021", tagged, remote)
    served = suite.case(
        "over-http", "The dataset is on a web server.", "MAN-023", base.files, remote
    )
    denied = {"faults": [{"kind": "status", "status": 403, "file": "data.bin"}]}
    for name, description, code, files, serve in [
        ("missing", "The source gives 404.", "source-missing", without(base.files, "data.bin"), None),
        ("short", "The last chunk is cut.", "source-changed", base.files | {"data.bin": data[:60]}, None),
        ("denied", "The source gives 403.", "source-unavailable", base.files, denied),
    ]:  # fmt: skip
        suite.refusal(
            f"over-http-source-{name}", description, "MAN-023", served, code, files, serve=serve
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
