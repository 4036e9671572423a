"""Where the spec, the schemas and the fixtures are."""

import json
from functools import cache
from pathlib import Path
from typing import Any

Json = dict[str, Any]

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds them in the package. An editable install leaves them at the repository's root.
ROOT = _PACKAGE / "data" if (_PACKAGE / "data" / "spec").is_dir() else _PACKAGE.parents[1]
SPEC, SCHEMAS, FIXTURES = ROOT / "spec", ROOT / "schemas" / "v1", ROOT / "fixtures"


class UsageError(Exception):
    """The command cannot run as it was given."""


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {error}") from None


def schema_problems(name: str, document: Any) -> list[str]:
    """Each way in which `document` breaks the schema `name`."""
    return [
        f"{error.json_path}: {error.message[:200]}"
        for error in _validator(name).iter_errors(document)
    ]


@cache
def _validator(name: str) -> Any:
    from jsonschema import Draft202012Validator
    from referencing import Registry, Resource

    schemas = {path.name: read_json(path) for path in SCHEMAS.glob("*.schema.json")}
    registry: Registry[Any] = Registry().with_resources(
        (schema.get("$id", file), Resource.from_contents(schema))
        for file, schema in schemas.items()
    )
    return Draft202012Validator(schemas[f"{name}.schema.json"], registry=registry)
