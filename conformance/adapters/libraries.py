"""What the adapters of other libraries share."""

from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

import zarr
from zarr.abc.store import Store

from conformance.adapters.translation import document, join
from zchunkstore_conformance.adapting import (
    Operation,
    Unsupported,
    decode_selection,
    encode_values,
    serve,
)
from zchunkstore_conformance.resources import Json
from zchunkstore_conformance.zarr_stores import key_operations

GROUP = {"zarr_format": 3, "node_type": "group"}
LAYOUT_RULES = ["LAY-00[1-35-8]", "MAN-013", "MAN-027"]
"""Those that apply to a library with no strict mode and no way to report a layout."""


def serve_library(
    name: str, packages: Sequence[str], operations: dict[str, Operation], **claims: Any
) -> None:
    """These libraries have no error codes, so every exception is a refusal."""
    versions = [version(packages[0]), *(f"{other} {version(other)}" for other in packages[1:])]
    identity = {"protocol": 1, "name": name, "version": ", ".join(versions), "error_codes": False}
    serve({"hello": lambda _: identity | claims, **operations}, lambda error: type(error).__name__)


def store_operations(open_store: Callable[[Json], Store]) -> dict[str, Operation]:
    def read(request: Json) -> Json:
        array = zarr.open_array(open_store(request), path=request["path"], mode="r")
        selection: Any = decode_selection(request)
        values = array.oindex[selection] if "selection" in request else array[...]
        return {"values": encode_values(values)}

    return {"read": read, **key_operations(open_store)}


def ordinary_array(request: Json) -> str:
    """The URL of the array, for libraries that read ordinary Zarr only."""
    url = join(request["dataset"], request.get("path", ""))
    if request.get("options") or document(f"{url}/.zchunkstore") is not None:
        raise Unsupported("the library has neither manifests nor options")
    return url
