"""The steps of a case: requests with what they must give, and changes between them."""

import base64
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from zchunkstore_conformance.adapting import encode_bytes, encode_values
from zchunkstore_conformance.resources import Json
from zchunkstore_conformance.values import canonical

LOCAL, REMOTE = "${file}/d", "${http}/d"
_HASHED_ABOVE = 1024


def values(array: Any, tolerance: float = 0) -> Json:
    """Matches this array. A large one is kept as its hash."""
    encoded = encode_values(array)
    if "data" in encoded:
        data = canonical(encoded["data_type"], base64.b64decode(encoded.pop("data")))
        if len(data) > _HASHED_ABOVE and not tolerance:
            encoded["sha256"] = hashlib.sha256(data).hexdigest()
        else:
            encoded["data"] = encode_bytes(data)
    return {"$values": encoded | ({"tolerance": tolerance} if tolerance else {})}


def stored(data: bytes | None) -> Json | None:
    """Matches these bytes, or an absent key."""
    return None if data is None else {"$bytes": encode_bytes(data)}


def ask(op: str, result: Json, io: Json | None = None, **members: Any) -> Json:
    """Any operation. `dataset` is LOCAL by default, or REMOTE where `io` bounds the traffic."""
    request = {"op": op, "dataset": REMOTE if io else LOCAL} | members
    request = {name: value for name, value in request.items() if value is not None}
    return {"request": request, "expect": {"result": result}} | ({"io": io} if io else {})


def read(
    array: Any, selection: Any = None, path: str = "v", tolerance: float = 0, **members: Any
) -> Json:
    """`array` is the whole array. numpy applies `selection` to it, an axis at a time."""
    expected = np.asarray(array)
    if selection is not None:
        items = selection if isinstance(selection, tuple) else (selection,)
        for axis, item in reversed(list(enumerate(items))):
            expected = expected[(*[slice(None)] * axis, item, ...)]
        members["selection"] = [_selector(item) for item in items]
    return ask("read", {"values": values(expected, tolerance)}, path=path, **members)


def _selector(item: Any) -> Any:
    if not isinstance(item, slice):
        return np.asarray(item).tolist()
    bounds = {"start": item.start, "stop": item.stop, "step": item.step}
    return {name: int(bound) for name, bound in bounds.items() if bound is not None}


def get(key: str, expected: bytes | None, range: Json | None = None, **members: Any) -> Json:
    return ask("get", {"bytes": stored(expected)}, key=key, range=range, **members)


def get_many(items: Sequence[tuple[str, bytes | None, Json | None]], **members: Any) -> Json:
    """Each item is a key, the bytes expected and a range."""
    wanted = [{"key": key} | ({"range": span} if span else {}) for key, _, span in items]
    result = {"bytes": [stored(expected) for _, expected, _ in items]}
    return ask("get_many", result, items=wanted, **members)


def size(key: str, expected: int | None, **members: Any) -> Json:
    return ask("size", {"size": expected}, key=key, **members)


def list_keys(prefix: str, expected: Sequence[str], **members: Any) -> Json:
    return ask("list", {"keys": {"$unordered": sorted(expected)}}, prefix=prefix, **members)


def list_dir(prefix: str, expected: Sequence[str], **members: Any) -> Json:
    return ask("list_dir", {"names": {"$unordered": sorted(expected)}}, prefix=prefix, **members)


def describe(expected: Json, path: str = "v", **members: Any) -> Json:
    return ask("describe", expected, path=path, **members)


def layout(separator: str, detected: bool, path: str = "v", **members: Any) -> Json:
    return ask("layout", {"separator": separator, "detected": detected}, path=path, **members)


def validate(*problems: Json, **members: Any) -> Json:
    """Each problem has some of `code`, `rule` and `path`. With none, the dataset is valid."""
    found = {"problems": {"$contains": list(problems)}} if problems else {}
    return ask("validate", {"valid": not problems} | found, **members)


def fails(step: Json, *codes: str, **about_message: Sequence[str]) -> Json:
    """`step`, expecting one of `codes`. The message `mentions` or `conceals` lists of texts."""
    return step | {"expect": {"error": list(codes), **about_message}}


def may_fail(step: Json, *codes: str) -> Json:
    """`step`, accepting either its result or one of `codes`."""
    return step | {"expect": step["expect"] | {"error": list(codes)}}


def write(file: str, content: Any, keep_mtime: bool = False) -> Json:
    return {"action": "write", "file": file, "content": content, "keep_mtime": keep_mtime}


def touch(file: str) -> Json:
    return {"action": "touch", "file": file}


def delete(file: str) -> Json:
    return {"action": "delete", "file": file}


def copy(file: str, to: str) -> Json:
    return {"action": "copy", "file": file, "to": to}


def move(file: str, to: str) -> Json:
    return {"action": "move", "file": file, "to": to}


def serve(**settings: Any) -> Json:
    return {"action": "serve", "settings": settings}
