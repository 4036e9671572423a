"""Cases for the guard, metadata, revisions and limits."""

# Tables hold a case a line.
# ruff: noqa: E501

import json
import zlib
from typing import Any

import numpy as np

from conformance.generators._core import (
    ARRAY,
    BIG,
    GROUP_V2,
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
    values = suite.values("guarded", (5, 4))
    files, description = dataset(values, (3, 3)), "A guard, and a versioned manifest."
    base = suite.case("guarded", description, "MAN-026", files, steps.read(values))
    for add in (_guard, _version_2, _nodes, _revisions, _kept_revisions):
        add(suite, base, values)
    _limits(suite, base)


def _guard(suite: Suite, base: Added, values: Any) -> None:
    suite.refusal(
        "manifest-missing",
        "Hidden files were not copied.",
        "MAN-026",
        base,
        "manifest-missing",
        without(base.files, MANIFEST),
    )
    keys = {f"c/{key.replace('.', '/')}": at for key, at in base.files[MANIFEST]["chunks"].items()}
    old = base.files | {MANIFEST: keys | {"source": {"uri": "../../data.bin"}}}
    unguarded = suite.case(
        "old-manifest", "With no guard, a manifest needs no version.", "MAN-026 DIA-001",
        edited(old, ARRAY, ["zchunkstore"], REMOVE), *base.steps, optional=True,
    )  # fmt: skip
    suite.case(
        "guard-with-old-manifest", "The manifest has no version.", "MAN-026", old,
        steps.fails(base.steps[0], "invalid-manifest"), twin=unguarded,
    )  # fmt: skip
    accept_edits(suite, base, ARRAY, [
        ("no-guard", "The array has a manifest and no guard.", "MAN-027", ["zchunkstore"], REMOVE),
        ("note-in-guard", "The guard has a note.", "MAN-006 MAN-028", ["zchunkstore", "x-by"], "a tool"),
        ("optional-extension", "An unknown member need not be understood.", "MAN-028", ["extra"], {"must_understand": False}),
        ("no-transformers", "The list of transformers is empty.", "MAN-028", ["storage_transformers"], []),
        ("guard-without-parts", "The guard says that there are no parts.", "MAN-026", ["zchunkstore", "parts"], False),
        ("keys-whatever-layout", "The array's layout is c.0.0.", "MAN-011", ["chunk_key_encoding", "configuration", "separator"], "."),
    ])  # fmt: skip
    refuse_edits(suite, base, ARRAY, [
        ("guard-true", "The guard is not an object.", "MAN-028", METADATA, ["zchunkstore"], True),
        ("guard-with-parts", "The guard says parts, and the manifest has none.", "MAN-026", "invalid-manifest", ["zchunkstore", "parts"], True),
        ("unknown-data-type", "The data type is not known.", "MAN-028", UNSUPPORTED, ["data_type"], "example.posit"),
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


def _kept_revisions(suite: Suite, base: Added, values: Any) -> None:
    kept = f"{MANIFEST}.a1"
    pinned = edited(base.files, ARRAY, ["zchunkstore", "revision"], "a1")
    files = pinned | {MANIFEST: {}, kept: base.files[MANIFEST] | {"revision": "a1"}}
    description = "The pinned manifest lies beside one with no version."
    case = suite.case("revision-unversioned-kept", description, "MAN-032", files, *base.steps)
    for name, description, code, gone in [
        ("unversioned-gone", "The pinned manifest is gone.", "invalid-manifest dataset-changed", kept),
        ("kept-alone", "Only the pinned manifest is left.", "manifest-missing", MANIFEST),
    ]:  # fmt: skip
        suite.refusal(
            f"revision-{name}", description, "MAN-032 MAN-026", case, code, without(files, gone)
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
    suite.case(
        "dimensions-32", "The array has 32 dimensions.", "MAN-034", dataset(one), steps.read(one)
    )
    empty, read = {MANIFEST: {"zchunkstore": 1, "chunks": {}}}, steps.read(np.zeros_like(one))
    case = suite.case(
        "dimensions-32-absent", "Its chunk is absent.", "MAN-034", dataset(one) | empty, read
    )
    suite.refusal(
        "dimensions-33", "It has 33.", "MAN-034", case, "limit-exceeded", dataset(one[None]) | empty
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
