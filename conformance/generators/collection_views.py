"""Cases for virtual partitions and views."""

import base64
import hashlib
from typing import Any

import numpy as np

from conformance.generators._collections import (
    Columns,
    collection,
    fingerprint,
    insert,
    listing,
    partition,
    query,
    rows,
    schema,
    variable,
)
from conformance.generators.kit import steps
from conformance.generators.kit.files import Files, array_json, edited, group_json
from conformance.generators.kit.suite import Suite

VIEW, RECORD = "v/.view", "d/cycle=2/.zmetadata"
AT_VIEW = {"dataset": "${file}/v"}


def generate(suite: Suite) -> None:
    _virtual(suite)
    _views(suite)
    _views_of_zcollection(suite)


def _granule(name: str, columns: Columns, **attributes: Any) -> Files:
    """`attributes` are those of `h`."""
    files: Files = {f"d/.granules/{name}/zarr.json": group_json()}
    data = b""
    for column, values in columns.items():
        members = {"dimension_names": ["n"], "attributes": attributes if column == "h" else {}}
        folder = f"d/.granules/{name}/{column}"
        files[f"{folder}/zarr.json"] = array_json(
            values.shape, values.dtype.name, values.shape, **members
        )
        files[f"{folder}/.zchunkstore"] = {
            "zchunkstore": 1,
            "sources": [{"uri": f"../../../../{name}.bin"}],
            "chunks": {"0": {"offset": len(data), "size": values.nbytes}},
        }
        data += values.tobytes()
    return files | {f"{name}.bin": data}


def _virtual(suite: Suite) -> None:
    files = collection([31]) | _granule("a", rows([19, 20, 22, 23])) | _granule("b", rows([21]))
    segments = [["a", 1, 2], ["b", 0, 1], ["a", 2, 4]]
    whole = partition("d/cycle=2", {}, rows=4, segments=segments, virtual=["n", "cycle", "h"])
    twin = suite.case(
        "virtual",
        "Two files interleave, beside a stored partition.",
        "COL-017",
        files | whole,
        query(rows([20, 21, 22, 23, 31])),
    )
    short = edited(files | whole, RECORD, ["zchunkstore", "rows"], 3)
    suite.refusal(
        "virtual-rows", "The segments have more rows.", "COL-017", twin, "invalid-collection", short
    )
    suite.case(
        "virtual-range",
        "A range cuts a segment.",
        "COL-016 COL-017",
        files | whole,
        query(rows([21, 22]), range=[21, 22]),
    )
    suite.case(
        "virtual-merged",
        "Rows are inserted among those of files.",
        "COL-017 COL-019",
        files | whole,
        insert(rows([24]), "cycle=2"),
        query(rows([20, 21, 22, 23, 24, 31])),
    )
    updated = rows([20, 21, 22, 23], 1)
    mixed = partition("d/cycle=2", {"h": updated["h"]}, segments=segments, virtual=["n", "cycle"])
    suite.case(
        "virtual-updated",
        "One variable is stored.",
        "COL-017",
        files | mixed,
        query(updated, filter="cycle == 2"),
    )
    packed = _granule(
        "a", rows([20, 21]) | {"h": np.int16([3, -1])}, scale_factor=0.5, _FillValue=-1
    )
    one = partition("d/cycle=2", {}, rows=2, segments=[["a", 0, 2]], virtual=["n", "cycle", "h"])
    suite.case(
        "virtual-packed",
        "The file packs what the collection does not.",
        "COL-018",
        schema() | packed | one,
        query({"h": np.float32([1.5, np.nan])}),
    )


def _view(*variables: Any, **members: Any) -> Files:
    ours = {"version": 1, "base": ["../d"], "filters": None} | members
    return {VIEW: {"metadata": {"attrs": [], "variables": list(variables)}, "zchunkstore": ours}}


def _views(suite: Suite) -> None:
    base, w = rows([20, 22]), {"w": np.float32([7, 8])}
    sources = {"cycle=2": fingerprint(base)}
    own = partition("v/cycle=2", w, computed_from={"w": sources})
    files = collection([20, 22]) | _view(variable("w", "<f4")) | own
    read, fresh = query(base | w, view=True, **AT_VIEW), listing(op="stale", **AT_VIEW)
    plain = suite.case(
        "view", "A variable is added.", "COL-025 COL-026 COL-028", files, fresh, read
    )
    bases = ["zchunkstore", "base"]
    suite.case(
        "view-moved",
        "Only the second reference holds.",
        "COL-025",
        edited(files, VIEW, bases, ["../e", "${file}/d"]),
        read,
    )
    twin = suite.case("view-read", "The base is beside the view.", "COL-025", files, read)
    suite.refusal(
        "view-lost",
        "The base is nowhere.",
        "COL-025",
        twin,
        "node-not-found",
        edited(files, VIEW, [*bases, 0], "../e"),
    )
    for name, text, change, path in [
        (
            "values",
            "The base has new values on the same axis.",
            insert(rows([20], 1), "cycle=2"),
            "cycle=2",
        ),
        (
            "new-partition",
            "The base has a new partition.",
            insert(rows([31]), "cycle=3"),
            "cycle=3",
        ),
    ]:
        suite.case(
            f"view-stale-{name}",
            text,
            "COL-026",
            files,
            change,
            listing(path, op="stale", **AT_VIEW),
            steps.fails(read, "view-stale"),
            twin=plain,
        )
    gone = steps.delete("d/cycle=2"), listing("cycle=2", op="stale", **AT_VIEW)
    suite.case("view-orphan", "The base has lost a partition.", "COL-026", files, *gone)
    changed = collection([20, 22, 31, 40]) | _view(variable("h", "<f4"), filters="cycle < 4")
    changed |= partition("v/cycle=2", {"h": w["w"]}, computed_from={"h": sources})
    untouched = {"h": {"cycle=3": fingerprint(rows([31]))}}
    changed |= partition("v/cycle=3", {}, rows=1, computed_from=untouched)
    suite.case(
        "view-changes",
        "One of two partitions has its own values; a third is filtered out.",
        "COL-028",
        changed,
        query({"h": np.float32([7, 8, 32])}, view=True, **AT_VIEW),
    )


def _views_of_zcollection(suite: Suite) -> None:
    base, w = rows([20, 22]), {"w": np.float32([7, 8])}
    own = partition("v/cycle=2", w, ours=False)
    listed = own.pop("v/cycle=2/.zmetadata")["metadata"]
    own |= {f"v/cycle=2/{key}": document for key, document in listed.items() if "/" in key}
    note = "v/cycle=2/.checksum/.zattrs"
    own[note] = {"checksum": hashlib.sha256(base["n"].tobytes()).hexdigest()}
    own[VIEW] = {
        "base_dir": "${dir}/before/v",
        "view_ref": {"path": "${dir}/before/d", "fs": {"protocol": "file"}},
        "filters": base64.b64encode(b"\x80\x04N.").decode(),
        "metadata": {"attrs": [], "variables": [variable("w", "<f4")]},
    }
    files = collection([20, 22], ours=False) | own
    twin = suite.case(
        "their-view",
        "It was moved with its base.",
        "COL-027",
        files,
        query(base | w, view=True, **AT_VIEW),
    )
    text = base64.b64encode(b"Vcycle == 3\n.").decode()
    suite.refusal(
        "their-filter",
        "The filter is a pickled string.",
        "COL-027",
        twin,
        "unsupported-feature",
        edited(files, VIEW, ["filters"], text),
    )
    suite.refusal(
        "their-stale-view",
        "The axis has changed.",
        "COL-027",
        twin,
        "view-stale",
        edited(files, note, ["checksum"], "0" * 64),
    )
