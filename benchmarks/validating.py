"""`validate` against plain jsonschema, on manifests of 300,000 entries."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jsonschema
import zarr

import zchunkstore as zcs
from benchmarks.harness import Job

GRID = (600, 500)
_INTEGER = {"type": "integer", "minimum": 0}
TABLE = {
    "type": "object",
    "additionalProperties": {
        "type": "object",
        "required": ["offset", "size"],
        "properties": {"offset": _INTEGER, "size": _INTEGER},
    },
}
SCHEMA = {"properties": {"chunks": TABLE}}
"""Far less than the published schema checks, so that the peer is at its fastest."""


def jobs(folder: Path) -> Iterator[Job]:
    dataset = folder / "validating.zarr"
    zarr.create_array(dataset, shape=GRID, chunks=(1, 1), dtype="int64", overwrite=True)
    chunks = {
        f"{row}.{column}": {"offset": 40 * (row * GRID[1] + column), "size": 17 + column % 20}
        for row in range(GRID[0])
        for column in range(GRID[1])
    }
    manifest = dataset / ".zchunkstore"
    document = {"zchunkstore": 1, "sources": [{"uri": "../a.bin"}], "chunks": chunks}
    manifest.write_text(json.dumps(document, separators=(",", ":")))
    validator = jsonschema.Draft202012Validator(SCHEMA)

    def check(problems: Any) -> None:
        assert problems == []

    yield Job(
        "validate 300,000 entries",
        {"validate": lambda: zcs.validate(dataset)},
        {"jsonschema": lambda: list(validator.iter_errors(json.loads(manifest.read_bytes())))},
        check,
        target=10,
    )
