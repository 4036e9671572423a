"""Collections, views and requests, built from the text of spec/collections.md."""

import copy
import hashlib
import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conformance.generators.kit import steps
from conformance.generators.kit.files import Files, example
from zchunkstore_conformance.adapting import encode_values
from zchunkstore_conformance.resources import Json

Columns = Mapping[str, NDArray[Any]]

SCHEMA = "d/.zcollection"


def rows(numbers: Sequence[int], version: int = 0) -> dict[str, NDArray[Any]]:
    """Rows for the spec's example schema. Row 23 is in cycle 2."""
    n = np.array(numbers, "<i8")
    return {"n": n, "cycle": (n // 10).astype("<i2"), "h": (n + 1 + version / 4).astype("<f4")}


def joined(*parts: Columns) -> dict[str, NDArray[Any]]:
    order = np.concatenate([part["n"] for part in parts]).argsort(kind="stable")
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}


def variable(name: str, dtype: str, dimensions: Sequence[str] = ("n",), **more: Any) -> Json:
    storage = {"dtype": dtype, "fill_value": None, "compressor": None, "filters": []}
    return {"name": name, "dimensions": list(dimensions), "attrs": []} | storage | more


def schema(*variables: Json, **members: Any) -> Files:
    document = copy.deepcopy(example("collection-schema"))
    document["dataset"]["variables"] += variables
    return {SCHEMA: document | members}


def partition(
    folder: str, columns: Columns, *, ours: bool = True, dimension: str = "n", **members: Any
) -> Files:
    """One uncompressed chunk for each column."""
    files: Files = {}
    listed: Json = {".zgroup": {"zarr_format": 2}, ".zattrs": {}}
    for name, values in columns.items():
        listed[f"{name}/.zarray"] = {
            "zarr_format": 2, "shape": [len(values)], "chunks": [len(values)], "order": "C",
            "dtype": values.dtype.str, "fill_value": None, "compressor": None, "filters": None,
        }  # fmt: skip
        listed[f"{name}/.zattrs"] = {"_ARRAY_DIMENSIONS": [dimension]}
        files[f"{folder}/{name}/0"] = values.tobytes()
    refused = members.get("interrupted") or members.get("segments")
    record = {"zarr_consolidated_format": "zchunkstore" if refused else 1, "metadata": listed}
    if ours:
        sums = {name: [zlib.crc32(values.tobytes())] for name, values in columns.items()}
        count = max(map(len, columns.values()), default=0)
        record["zchunkstore"] = {"version": 1, "rows": count, "checksums": sums} | members
    return files | {f"{folder}/.zmetadata": record}


def collection(numbers: Sequence[int], *variables: Json, ours: bool = True) -> Files:
    files = schema(*variables)
    if not ours:
        del files[SCHEMA]["zchunkstore"]
    for cycle in sorted({number // 10 for number in numbers}):
        own = rows([number for number in numbers if number // 10 == cycle])
        files |= partition(f"d/cycle={cycle}", own, ours=ours)
    return files


def fingerprint(columns: Columns) -> dict[str, str]:
    def digest(values: NDArray[Any]) -> str:
        content = [[len(values)], [zlib.crc32(values.tobytes())]]
        return hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()[:16]

    return {name: digest(values) for name, values in columns.items()}


def listing(*paths: str, op: str = "partitions", **members: Any) -> Json:
    return steps.ask(f"collection_{op}", {"partitions": list(paths)}, **members)


def query(columns: Columns, **members: Any) -> Json:
    expected = {name: steps.values(values) for name, values in columns.items()}
    return steps.ask("collection_query", {"values": expected}, **members)


def insert(columns: Columns, *paths: str, **members: Any) -> Json:
    """A column named `x` lies along a dimension of its own."""
    given = {
        name: {"dimensions": ["x" if name == "x" else "n"], "values": encode_values(values)}
        for name, values in columns.items()
    }
    return listing(*paths, op="insert", variables=given, **members)
