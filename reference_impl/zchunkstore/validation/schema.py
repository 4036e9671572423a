"""The JSON Schemas, run on the pieces of a manifest that the parser refused.

The parser is quick and stops at a piece's first fault. The schema is slow and finds the others.
"""

import json
from collections.abc import Callable
from functools import cache
from typing import Any

from zchunkstore.core.errors import ZChunkStoreError
from zchunkstore.validation.report import Findings

_MOST_DETAILED = 1000
"""After this many problems, only the first of each piece is reported."""
_BY_KEYWORD = {
    "additionalProperties": ("MAN-005", "unsupported-feature"),
    "dependentRequired": ("MAN-017", "invalid-manifest"),
}


@cache
def _validator(definition: str) -> Any:
    from jsonschema import Draft202012Validator

    from zchunkstore_conformance.resources import SCHEMAS

    definitions = json.loads((SCHEMAS / "zchunkstore.schema.json").read_bytes())["$defs"]
    return Draft202012Validator({"$ref": f"#/$defs/{definition}", "$defs": definitions})


def check_piece(
    findings: Findings, definition: str, piece: Any, path: str, parse: Callable[[], object]
) -> bool:
    """Whether `parse` accepts the piece at `path`. If not, all its problems are reported."""
    try:
        parse()
    except ZChunkStoreError as error:
        findings.add_error(error, path)
        if len(findings) < _MOST_DETAILED:
            _add_others(findings, definition, piece, path, error)
        return False
    return True


def _add_others(
    findings: Findings, definition: str, piece: Any, path: str, known: ZChunkStoreError
) -> None:
    for error in _validator(definition).iter_errors(piece):
        here = path + error.json_path[1:]
        usual = error.schema.get("$comment", "MAN-007"), "invalid-manifest"
        rule, code = _BY_KEYWORD.get(error.validator, usual)
        if here != known.path or (code != known.code and "data" not in str(known)):
            findings.add(here, rule, code, f"{error.message:.200}")
