"""What the generators of the core profiles share."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from conformance.generators.kit import steps
from conformance.generators.kit.files import Files, chunks_of, edited
from conformance.generators.kit.suite import Added, Suite
from zchunkstore_conformance.resources import Json
from zchunkstore_conformance.spec import Spec

MANIFEST, ARRAY = "d/v/.zchunkstore", "d/v/zarr.json"
LITTLE = {"name": "bytes", "configuration": {"endian": "little"}}
BIG = {"name": "bytes", "configuration": {"endian": "big"}}
GROUP_V2 = {"zarr_format": 2}


def zarray(values: Any, chunk_shape: Sequence[int], **members: Any) -> Json:
    """Zarr v2 metadata that declares no layout."""
    return {
        "zarr_format": 2, "shape": list(values.shape), "chunks": list(chunk_shape),
        "dtype": values.dtype.str, "order": "C", "fill_value": 0, "compressor": None,
        "filters": None,
    } | members  # fmt: skip


def keyed(values: Any, chunk_shape: Sequence[int], separator: str, prefix: str = "") -> Files:
    """Each chunk's bytes under its key."""
    return {
        prefix + (separator.join(map(str, at)) or "0"): chunk.tobytes()
        for at, chunk in chunks_of(values, chunk_shape)
    }


def blanked(values: Any, fill: Any, *boxes: Any) -> Any:
    result = np.array(values)
    for box in boxes:
        result[box] = fill
    return result


def example_blocks(name: str) -> list[tuple[dict[str, str], Any]]:
    """The labels and content of each block of one of the spec's examples."""
    return [
        (block.labels, (bytes.fromhex if "hex" in block.labels else json.loads)(block.text))
        for block in Spec().examples()
        if block.labels.get("example") == name
    ]


def example_files(name: str) -> Files:
    return {labels["file"]: content for labels, content in example_blocks(name) if "file" in labels}


def add_example(suite: Suite, name: str, rules: str, dtype: str) -> None:
    ((labels, values),) = (block for block in example_blocks(name) if "read" in block[0])
    options = {"source": "${file}/" + labels["source"]} if "source" in labels else None
    step = steps.read(
        np.array(values, dtype), path=labels.get("array", ""),
        dataset="${file}/" + labels["read"], options=options,
    )  # fmt: skip
    suite.case(f"example-{name}", "The spec's example.", rules, example_files(name), step)


def refuse_edits(suite: Suite, twin: Added, file: str, rows: Sequence[tuple[Any, ...]]) -> None:
    """Each row is a name, a description, rules, an error code, a JSON path and the value there."""
    for name, description, rules, code, path, value in rows:
        suite.refusal(name, description, rules, twin, code, edited(twin.files, file, path, value))


def accept_edits(suite: Suite, base: Added, file: str, rows: Sequence[tuple[Any, ...]]) -> None:
    """Each row is a name, a description, rules, a JSON path and a value that changes nothing."""
    for name, description, rules, path, value in rows:
        suite.case(name, description, rules, edited(base.files, file, path, value), *base.steps)
