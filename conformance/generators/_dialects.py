"""What the generators of the dialects share."""

from typing import Any

from conformance.generators._core import (
    GROUP_V2,
    MANIFEST,
    keyed,
    zarray,
)  # fmt: skip
from conformance.generators.kit.files import (
    Files,
    packed_source,
)

INVALID, UNSUPPORTED, BAD_KEY = "invalid-manifest", "unsupported-feature", "invalid-chunk-key"
GIVEN = {"source": "${file}/data.bin"}
ZARRAY = "d/v/.zarray"


def prototype(
    values: Any, chunk_shape: Any = (2, 3), separator: str = ".", prefix: str = "v/", **members: Any
) -> Files:
    source, references = packed_source(keyed(values, chunk_shape, separator, prefix))
    return {
        "data.bin": source,
        "d/.zgroup": GROUP_V2,
        ZARRAY: zarray(values, chunk_shape, **members),
        MANIFEST: references | {"source": {"uri": "../../data.bin", "array_name": "/v"}},
    }


def inside(files: Files) -> dict[str, Any]:
    return {key.removeprefix("d/"): file for key, file in files.items() if key.startswith("d/")}
