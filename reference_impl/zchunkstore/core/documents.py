"""JSON documents: strict about duplicate keys, integers and members."""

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


def parse_json(data: bytes) -> Json:
    if len(data) > MAX_DOCUMENT_BYTES:
        raise LimitExceededError(f"the document is larger than {MAX_DOCUMENT_BYTES} bytes")
    try:
        document = json.loads(data, object_pairs_hook=_without_duplicates)
    except RecursionError:
        raise LimitExceededError(f"the document nests deeper than {MAX_NESTING} levels") from None
    except ValueError as error:
        raise InvalidJsonError(f"not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise InvalidJsonError("the document must be a JSON object")
    return document


def dump_json(document: Any) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


def _without_duplicates(pairs: list[tuple[str, Any]]) -> Json:
    members = dict(pairs)
    if len(members) != len(pairs):
        seen: set[str] = set()
        for name, _ in pairs:
            if name in seen:
                raise DuplicateKeyError(f"the key {name!r} appears twice in one object")
            seen.add(name)
    return members


def integer(value: Any, path: str, minimum: int = 0) -> int:
    """A whole number that every JSON parser reads exactly. As in JSON Schema, 1.0 is one."""
    if type(value) in (int, float) and minimum <= value <= MAX_INTEGER and value == int(value):
        return int(value)
    raise InvalidManifestError(
        f"{path} must be an integer from {minimum} to 2^53 - 1, not {value!r}", path=path
    )


def members(value: Any, path: str, required: Set[str], optional: Set[str] = frozenset()) -> Json:
    """An object with these members. An unknown one could change the meaning, so it is refused."""
    if not isinstance(value, dict):
        raise InvalidManifestError(f"{path} must be an object", path=path)
    if missing := required - value.keys():
        raise InvalidManifestError(f"{path} lacks the member {min(missing)!r}", path=path)
    for name in value.keys() - required - optional:
        if not name.startswith("x-"):
            raise UnsupportedFeatureError(f"{path} has the unknown member {name!r}", path=path)
    return value
