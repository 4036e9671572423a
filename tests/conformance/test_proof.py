"""The lint, the check of fixtures and the mutant harness each notice what they are there for."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from conformance import lint
from conformance.generators import __main__ as generators
from conformance.generators.kit import steps
from conformance.generators.kit.files import dataset, edited
from conformance.generators.kit.suite import Suite
from conformance.mutants import Mutant, StaleMutantError
from zchunkstore_conformance.cases import Case
from zchunkstore_conformance.spec import Spec

TEXT = """**A-1** A reader MUST read.

**A-2** A reader MAY rest.

A reader MUST also be numbered.

```json
{"offset": 3, "size": 4}
```

```json
{"never": "used"}
```

| Code | Meaning |
| --- | --- |
| `real` | A code. |
"""
MANIFEST = "d/v/.zchunkstore"


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "a.md").write_text(TEXT)
    return Spec(tmp_path)


@pytest.fixture
def suite():
    suite = Suite("p")
    values = suite.values("x", (4,))
    suite.valid = suite.case("valid", "Valid.", "A-2", dataset(values, (2,)), steps.read(values))
    return suite


def cases(suite):
    return [Case(**entry, folder=Path("p")) for entry in suite.cases.values()]


def test_rules_cases_and_mutants_must_meet(spec, suite):
    suite.case("astray", "Astray.", "A-3", {}, steps.size("k", 1))
    assert list(lint.rule_problems(spec, cases(suite), [])) == [
        "A-1 (a.md) has no case",
        "A-1 (a.md) has no mutant",
        "a.md has a requirement without a rule ID: 'A reader MUST also be numbered.'",
        "p/astray cites A-3, which is no rule",
    ]


def test_twins_differ_in_one_place(suite):
    one = edited(suite.valid.files, MANIFEST, ["chunks", "0", "size"], -1)
    two = edited(one, MANIFEST, ["zchunkstore"], 2)
    for name, files in {"one": one, "two": two, "none": None}.items():
        suite.refusal(name, "Invalid.", "A-1", suite.valid, "real", files)
    suite.case("alone", "Invalid.", "A-1", one, steps.fails(suite.valid.steps[0], "real"))
    for name, files in {"needless": one, "explained": two}.items():
        suite.refusal(name, "Invalid.", "A-1", suite.valid, "real", files, difference="Because.")
    named = [line.split()[0] for line in lint.twin_problems(cases(suite))]
    assert named == ["p/two", "p/none", "p/alone", "p/needless"]


def test_codes_hosts_copies_and_examples(spec, suite):
    remote = edited(suite.valid.files, MANIFEST, ["sources", 0, "uri"], "http://a.invalid/x")
    suite.refusal("remote", "Invalid.", "A-1", suite.valid, "unreal", remote)
    found = [*cases(suite), replace(cases(suite)[0], id="p/copy")]
    code, host, copy = lint.case_problems(spec, found)
    assert "'unreal'" in code and "a.invalid" in host and "same as p/valid" in copy
    (example,) = lint.example_problems(spec, found)
    assert "never" in example


def test_other_encoders_may_change_bytes_but_not_values(suite, tmp_path, monkeypatch):
    monkeypatch.setattr(generators, "FIXTURES", tmp_path)
    generators.store(suite)
    assert not any(generators.disagreements(suite))
    suite.cases["p/valid"]["files"]["data.bin"] = {"base64": ""}
    assert any(generators.disagreements(suite))
    monkeypatch.setattr(generators, "installed_encoders", lambda: {"zlib": "other"})
    assert not any(generators.disagreements(suite))
    suite.cases["p/valid"]["steps"] = [steps.read([1, 2, 3, 4])]
    assert any(generators.disagreements(suite))


@pytest.mark.parametrize("old", ["no such text", "return"])
def test_a_mutant_that_does_not_apply_once_is_stale(old):
    with pytest.raises(StaleMutantError):
        Mutant("A-1", "x", "core/ranges.py", old, "y").sources()


TRIALS = """
import json
from functools import partial
from conformance.mutants import Mutant
from conformance.mutants.__main__ import in_children, trial
from zchunkstore_conformance.cases import load_cases
import zarr

cases = [case for case in load_cases() if case.id == "manifest/children"]
edits = ["[]", "sorted(list(node))", "sorte(node)"]
mutants = [Mutant("MAN-030", "", "adapter/reading.py", "sorted(node)", new) for new in edits]
jobs = [partial(trial, mutant, cases) for mutant in mutants]
print(json.dumps([found[0] for _, found in in_children(jobs, 1)]))
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="the harness forks")
def test_only_a_mutant_that_runs_and_goes_wrong_is_caught():
    root = Path(__file__).parents[2]
    output = subprocess.check_output([sys.executable, "-c", TRIALS], cwd=root)
    assert json.loads(output) == ["caught", "SURVIVED", "BROKEN"]
