"""validate, info and read."""

import json
import re

import jsonschema
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import zchunkstore as zcs
from conformance.generators.kit.files import dataset
from tests.dataset.samples import VALUES, write_files
from zchunkstore.cli.main import main
from zchunkstore.core import errors
from zchunkstore_conformance.cases import load_cases
from zchunkstore_conformance.resources import SCHEMAS
from zchunkstore_conformance.spec import Spec

MANIFEST = "d/v/.zchunkstore"
BEYOND_SCHEMAS = {"MAN-012", "MAN-015", "MAN-017", "DIA-005"}


@pytest.fixture
def good(tmp_path):
    return write_files(tmp_path, dataset(VALUES, (2, 3))) / "d"


def run(capsys, *words):
    status = main([str(word) for word in words])
    return status, *capsys.readouterr()


def test_every_problem_has_its_rule_and_path(tmp_path, capsys):
    files = dataset(VALUES, (2, 3))
    files[MANIFEST] |= {"colour": 1, "sources": [{"uri": ""}]}
    files[MANIFEST]["chunks"] |= {
        "0.0": {"offset": -1, "size": "12"},
        "0.1": {"source": 4, "offset": 0, "size": 12},
        "2.0": {"offset": 0},
    }
    files |= {"d/w/zarr.json": files["d/v/zarr.json"], "d/x/zarr.json": b"{"}
    status, out, _ = run(capsys, "validate", "--json", write_files(tmp_path, files) / "d")
    found = [
        (p["file"].partition("/d/")[2], p["path"], p["rule"]) for p in json.loads(out)["problems"]
    ]
    assert status == 1
    assert sorted(found) == [
        ("v/.zchunkstore", "$", "MAN-005"),
        ("v/.zchunkstore", "$.chunks['0.0'].offset", "MAN-004"),
        ("v/.zchunkstore", "$.chunks['0.0'].size", "MAN-004"),
        ("v/.zchunkstore", "$.chunks['0.1']", "MAN-015"),
        ("v/.zchunkstore", "$.chunks['2.0']", "MAN-007"),
        ("v/.zchunkstore", "$.chunks['2.0']", "MAN-012"),
        ("v/.zchunkstore", "$.sources[0].uri", "MAN-007"),
        ("w/.zchunkstore", "$", "MAN-026"),
        ("x/zarr.json", "$", "MAN-001"),
    ]


@pytest.mark.parametrize("size", [{}, {"size": 48}])
def test_checksums_need_a_size_and_a_value_for_each_block(tmp_path, size):
    files = dataset(VALUES)
    checksums = {"algorithm": "crc32", "block_size": 16, "data": "AAAAAA=="}
    files["d/v/.zchunkstore"]["sources"] = [{"uri": "a.bin", "checksums": checksums, **size}]
    problems = zcs.validate(write_files(tmp_path, files) / "d")
    assert [(found.rule, found.code) for found in problems] == [("INT-002", "invalid-manifest")]


def test_several_paths(good, tmp_path, capsys):
    lone = write_files(tmp_path, {"m.json": {"a/0": {"offset": 1}}}) / "m.json"
    status, out, _ = run(capsys, "validate", good, good / "v/.zchunkstore", lone, tmp_path / "no")
    assert status == 1
    assert out.count(": valid (versioned)") == 2
    assert "m.json: $['a/0']: [MAN-007 invalid-manifest] lacks the member 'size'" in out
    assert "node-not-found" in out


def test_schema_and_validator_agree_on_every_manifest_among_the_cases(tmp_path):
    schema = jsonschema.Draft202012Validator(
        json.loads((SCHEMAS / "zchunkstore.schema.json").read_text())
    )
    documents = {
        json.dumps(content["json"]): case
        for case in load_cases()
        if case.profile in ("manifest", "dialects", "parts")
        for name, content in case.files.items()
        if name.endswith("/.zchunkstore") and "json" in content
    }
    assert len(documents) > 200
    for text, case in documents.items():
        (tmp_path / "m.json").write_text(text)
        rules = {problem.rule for problem in zcs.validate(tmp_path / "m.json")}
        if schema.is_valid(json.loads(text)):
            assert rules <= BEYOND_SCHEMAS | {"PRT-005"}, case.id
        else:
            assert rules, case.id
            assert case.invalid, case.id


def test_every_error_code_is_in_the_spec():
    classes = [kind for kind in vars(errors).values() if getattr(kind, "code", "error") != "error"]
    assert {kind.code for kind in classes} <= Spec().error_codes()


def test_info(good, capsys):
    status, out, _ = run(capsys, "info", good)
    assert status == 0
    assert re.search(r"└── v +\(4, 6\) int16, chunks \(2, 3\), 4 stored \(48B\)", out)
    assert out.rstrip().endswith("data.bin")
    assert json.loads(run(capsys, "info", good, "v", "--json")[1])["stored_bytes"] == VALUES.nbytes


@pytest.mark.parametrize(
    ("text", "index"),
    [
        ("", ...),
        ("-1,::2", np.s_[-1, ::2]),
        ("[0:2, 3]", np.s_[:2, 3]),
        ("..., [5, 0]", np.s_[..., [5, 0]]),
        ("[0,1],[2,3]", np.s_[[0, 1], [2, 3]]),
        ("0:0", np.s_[:0]),
        ("1, 2", (1, 2)),
    ],
)
def test_read_selects_as_numpy_does(good, capsys, text, index):
    assert json.loads(run(capsys, "read", good, "v", text, "--json")[1]) == VALUES[index].tolist()


@pytest.mark.parametrize(
    "words", [["w"], [], ["v", "9"], ["v", "1 2"], ["v", "print(1)"], ["v", "::0"]]
)
def test_read_refuses_with_one_line(good, capsys, words):
    status, out, error = run(capsys, "read", good, *words)
    assert (status, out, error.count("\n")) == (1, "", 1)


def test_read_replaces_nothing_unless_asked(good, tmp_path, capsys):
    target = tmp_path / "out.npy"
    assert run(capsys, "read", good, "v", "-o", target)[0] == 0
    assert run(capsys, "read", good, "v", "0", "-o", target)[0] == 1
    assert_array_equal(np.load(target), VALUES)
    assert run(capsys, "read", good / "v", "0", "-o", target, "--overwrite")[0] == 0
    assert_array_equal(np.load(target), VALUES[0])


def test_the_prototypes_form_does_not_replace_the_folder_of_its_source(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    zcs.index(tmp_path / "a.npy", tmp_path / "d", zarr_format=2)
    source = (tmp_path / "a.npy").rename(tmp_path / "d/a.npy")
    with pytest.raises(zcs.ZChunkStoreError, match=r"would destroy .*a\.npy"):
        zcs.index(source, tmp_path / "d", zarr_format=2, overwrite=True)
    assert_array_equal(np.load(source), VALUES)
