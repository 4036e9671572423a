"""What the cases for partial reads share."""

from typing import Any

import numpy as np

from conformance.generators.kit import steps
from conformance.generators.kit.files import Files, dataset
from conformance.generators.kit.suite import Suite

MANIFEST, GAP = "d/v/.zchunkstore", 2**16


def codec(name: str, **configuration: Any) -> dict[str, Any]:
    return {"name": name, "configuration": configuration}


def one_chunk(values: np.ndarray, data: bytes, *codecs: Any) -> Files:
    return dataset(values, encode=lambda _: data, gap=0, codecs=list(codecs))


def ordinary(files: Files) -> Files:
    """The same chunk as a file of an ordinary Zarr v3 array."""
    array = {name: value for name, value in files["d/v/zarr.json"].items() if name != "zchunkstore"}
    key = "d/v/c" + "/0" * len(array["shape"])
    return {
        "d/zarr.json": {"zarr_format": 3, "node_type": "group"},
        "d/v/zarr.json": array,
        key: files["data.bin"],
    }


def bounded(
    suite: Suite,
    name: str,
    what: str,
    rule: str,
    files: Files,
    values: np.ndarray,
    key: Any,
    most: int,
) -> None:
    """The case for a manifest, and the one for ordinary Zarr."""
    for prefix, stored, glob in (("", files, "data.bin"), ("zarr-", ordinary(files), "d/v/c/*")):
        read = steps.read(values, key, io={glob: {"max_bytes": most}})
        suite.case(
            prefix + name,
            what + (" The array is ordinary Zarr." if prefix else ""),
            f"PAR-001 {rule}",
            stored,
            read,
        )
