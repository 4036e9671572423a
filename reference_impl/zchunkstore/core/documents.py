"""JSON documents: strict about duplicate keys, nesting, integers and members."""

import base64
import gc
import json
from collections.abc import Set
from typing import Any

from zchunkstore.core.errors import (
    DuplicateKeyError,
    InvalidJsonError,
    InvalidManifestError,
    LimitExceededError,
    UnsupportedFeatureError,
)
from zchunkstore.core.limits import MAX_DOCUMENT_BYTES, MAX_INTEGER, MAX_NESTING

Json = dict[str, Any]

_TYPE_NAMES: dict[type, str] = {dict: "an object", list: "an array", str: "a string"}


def parse_json(data: bytes) -> Json:
    if len(data) > MAX_DOCUMENT_BYTES:
        message = f"the document is larger than {MAX_DOCUMENT_BYTES} bytes"
        raise LimitExceededError(message, "MAN-034")
    try:
        document = json.loads(data, object_pairs_hook=_without_duplicates)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise InvalidJsonError(f"not valid JSON: {error}", "MAN-001") from None
    if not isinstance(document, dict):
        raise InvalidJsonError("the document must be a JSON object", "MAN-001")
    _check_nesting(document)
    return document


def dump_json(document: Any) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


def _without_duplicates(pairs: list[tuple[str, Any]]) -> Json:
    members = dict(pairs)
    if len(members) != len(pairs):
        seen: set[str] = set()
        for name, _ in pairs:
            if name in seen:
                raise DuplicateKeyError(f"the key {name!r} appears twice in one object", "MAN-003")
            seen.add(name)
    return members


def _check_nesting(document: Json) -> None:
    level: list[Any] = [document]
    for _ in range(MAX_NESTING):
        # The values of every list and dict in `level`, without a loop in Python.
        if not (level := gc.get_referents(*level)):
            return
    if any(isinstance(value, dict | list) for value in level):
        raise _too_deep()


def _too_deep() -> LimitExceededError:
    return LimitExceededError(f"the document nests deeper than {MAX_NESTING} levels", "MAN-034")


def invalid(path: str, fault: str, rule: str) -> InvalidManifestError:
    return InvalidManifestError(f"{path} {fault}", rule, path)


def integer(value: Any, path: str, minimum: int = 0, rule: str = "MAN-004") -> int:
    """A whole number that every JSON parser reads exactly. As in JSON Schema, 1.0 is one."""
    if type(value) in (int, float) and minimum <= value <= MAX_INTEGER and value == int(value):
        return int(value)
    raise invalid(path, f"must be an integer from {minimum} to 2^53 - 1, not {value!r:.40}", rule)


def typed(value: Any, kind: type, path: str) -> Any:
    if not isinstance(value, kind):
        raise invalid(path, f"must be {_TYPE_NAMES[kind]}", "MAN-007")
    return value


def binary(value: Any, path: str) -> bytes:
    try:
        return base64.b64decode(typed(value, str, path), validate=True)
    except ValueError:
        raise invalid(path, "is not base64", "MAN-018") from None


def members(value: Any, path: str, required: Set[str], optional: Set[str] = frozenset()) -> Json:
    """An object with these members. An unknown one could change the meaning, so it is refused."""
    found: Json = typed(value, dict, path)
    if missing := required - found.keys():
        raise invalid(path, f"lacks the member {min(missing)!r}", "MAN-007")
    for name in found:
        if name not in required and name not in optional and not name.startswith("x-"):
            message = f"{path} has the unknown member {name!r}"
            raise UnsupportedFeatureError(message, "MAN-005", path)
    return found
