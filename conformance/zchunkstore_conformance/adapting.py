"""For adapters written in Python: the message loop, and the protocol's forms of numpy things."""

import base64
import json
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zchunkstore_conformance.resources import Json

Operation = Callable[[Json], Json]
"""From a request to its result."""
ErrorCode = Callable[[Exception], str | None]
"""The spec's code for an exception, or None if the exception is a bug."""


class Unsupported(Exception):
    """The implementation does not offer what the request needs."""


def answer(request: Json, operations: Mapping[str, Operation], error_code: ErrorCode) -> Json:
    reply: Json = {"id": request["id"]}
    try:
        if request["op"] not in operations:
            raise Unsupported(f"no operation {request['op']}")
        return reply | {"result": operations[request["op"]](request)}
    except (Unsupported, NotImplementedError) as reason:
        return reply | {"unsupported": str(reason) or "not implemented"}
    except Exception as error:
        if code := error_code(error):
            return reply | {"error": {"code": code, "message": str(error)}}
        return reply | {"crash": "".join(traceback.format_exception(error, limit=-3)).rstrip()}


def serve(operations: Mapping[str, Operation], error_code: ErrorCode) -> None:
    """Answer requests until standard input ends."""
    with os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8") as replies:
        # Whatever a library prints from here on goes to standard error.
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        for line in sys.stdin.buffer:
            try:
                request = json.loads(line)
                reply = answer(request, operations, error_code)
            except (ValueError, TypeError, KeyError):
                reply = {"id": None, "crash": "a request is a JSON object with `id` and `op`"}
            print(json.dumps(strict_json(reply)), file=replies, flush=True)


def strict_json(value: Any) -> Any:
    """`value` with NaN and the infinities as strings, since JSON has no such numbers."""
    return json.loads(json.dumps(value), parse_constant=str)


def encode_bytes(data: bytes | bytearray | memoryview | None) -> str | None:
    return None if data is None else base64.b64encode(data).decode()


def data_type_name(dtype: np.dtype[Any]) -> str:
    if dtype.kind in "UTO":
        return "string"
    return dtype.name if dtype.kind in "biufcmM" else f"r{8 * _packed(dtype).itemsize}"


def _packed(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.names:
        return np.dtype(
            [(name, _packed(dtype[name].base), dtype[name].shape) for name in dtype.names]
        )
    return dtype.newbyteorder("<")


def encode_values(values: Any) -> Json:
    array = np.asarray(values)
    encoded: Json = {"data_type": data_type_name(array.dtype), "shape": list(array.shape)}
    if encoded["data_type"] != "string":
        return encoded | {"data": encode_bytes(array.astype(_packed(array.dtype)).tobytes())}
    items = array.ravel().tolist()
    if any(isinstance(item, bytes) for item in items):
        return encoded | {"data_type": "bytes", "items": [encode_bytes(item) for item in items]}
    return encoded | {"items": items}


def decode_values(encoded: Json) -> NDArray[Any]:
    if encoded["data_type"] == "string":
        return np.array(encoded["items"], object).reshape(encoded["shape"])
    dtype = np.dtype(encoded["data_type"])
    stored = np.frombuffer(base64.b64decode(encoded["data"]), dtype.newbyteorder("<"))
    return stored.astype(dtype).reshape(encoded["shape"])


def decode_selection(request: Json) -> tuple[Any, ...]:
    """An index for orthogonal selection. It ends in an ellipsis, so the result is an array."""
    items = (
        slice(item.get("start"), item.get("stop"), item.get("step"))
        if isinstance(item, dict)
        else np.array(item, np.int64)
        if isinstance(item, list)
        else item
        for item in request.get("selection", ())
    )
    return (*items, ...)
