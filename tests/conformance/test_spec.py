"""The spec, the schemas, the cases and the code say the same."""

import re
from importlib import import_module
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

import zchunkstore
from zchunkstore.arrays import codecs
from zchunkstore.core import limits
from zchunkstore_conformance.cases import load_cases
from zchunkstore_conformance.resources import SCHEMAS, read_json, schema_problems
from zchunkstore_conformance.spec import Spec

SPEC = Spec()
SCHEMA_OF = {
    ".zchunkstore": "zchunkstore",
    ".zcollection": "collection",
    ".grouping": "grouping",
    ".view": "view",
}


def schemas():
    return {path.name.partition(".")[0]: read_json(path) for path in SCHEMAS.glob("*.json")}


def descendants(kind):
    for child in kind.__subclasses__():
        yield child
        yield from descendants(child)


def test_the_error_codes_are_the_specs():
    for path in Path(zchunkstore.__file__).parent.glob("*/errors.py"):
        import_module(f"zchunkstore.{path.parent.name}.errors")
    raised = {kind.code for kind in descendants(zchunkstore.ZChunkStoreError)}
    assert raised - {"error"} == SPEC.error_codes()


def test_every_codec_is_in_the_index_and_ours_are_defined():
    index = SPEC.texts["codecs/README.md"]
    for name in (*codecs._BUILT_IN, *codecs.format_codec_names()):
        assert f"`{name.rpartition('.')[2]}`" in index
        if name.startswith("zchunkstore."):
            assert any(f"`{name}`" in text for text in SPEC.texts.values() if text != index)


@pytest.mark.parametrize(
    ("what", "limit"),
    [
        ("A document", f"{limits.MAX_DOCUMENT_BYTES / 2**20:g} MiB"),
        ("counting the document", limits.MAX_NESTING),
        ("Dimensions of an array", limits.MAX_DIMENSIONS),
        ("or trying each", f"2^{limits.MAX_LISTED.bit_length() - 1}"),
        ("once decoded", f"{limits.MAX_DECODED_BYTES / 2**30:g} GiB"),
    ],
)
def test_the_limits_are_the_specs(what, limit):
    assert f"{what} | {limit} |" in SPEC.texts["manifest.md"]


def test_each_schema_is_listed_and_valid():
    listed = re.findall(r"^\| `([a-z-]+)` \|", SPEC.texts["README.md"], re.MULTILINE)
    assert sorted(listed) == sorted(schemas())
    for schema in schemas().values():
        Draft202012Validator.check_schema(schema)


def test_schemas_that_stand_alone_share_their_definitions():
    first = {}
    for file, schema in schemas().items():
        for name, definition in schema.get("$defs", {}).items():
            if not file.startswith("conformance"):
                assert first.setdefault(name, definition) == definition, (file, name)


def test_the_schemas_accept_the_documents_of_valid_cases():
    checked = set()
    for case in load_cases():
        for name, content in case.files.items():
            schema = SCHEMA_OF.get(name.rpartition("/")[2])
            if case.profile == "collection" and name.endswith("/.zmetadata"):
                schema = "partition"
            if schema and "json" in content and not case.invalid:
                assert schema_problems(schema, content["json"]) == [], (case.id, name)
                checked.add(schema)
    assert len(checked) == 5


def test_the_schema_refuses_checksums_without_a_size():
    (case,) = (case for case in load_cases() if case.id == "integrity/checksums-without-size")
    assert schema_problems("manifest", case.files["d/v/.zchunkstore"]["json"])
