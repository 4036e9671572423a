import json
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from conformance.generators.kit import steps
from conformance.generators.kit.suite import Suite
from zchunkstore_conformance.cli import main
from zchunkstore_conformance.resources import schema_problems

SCRIPT = Path(__file__).with_name("scripted_adapter.py")


def scripted(behaviour):
    return shlex.join([sys.executable, "-S", str(SCRIPT), behaviour])


@pytest.fixture
def fixtures(tmp_path):
    suite = Suite("ranges")
    suite.case("first", "The first.", "RNG-001", {"a/b.bin": b"xy"}, steps.get("first", b"\1\2"))
    good = suite.case("good", "A valid one.", "RNG-006", {}, steps.get("good", b"\1\2"))
    refusal = steps.fails(steps.get("bad", None), "invalid-range")
    suite.case("bad", "An invalid one.", "RNG-012", {}, refusal, twin=good)
    path = tmp_path / "fixtures" / "ranges" / "ranges.json"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps({"cases": list(suite.cases.values())}))
    return ["--fixtures", str(path.parents[1])]


@pytest.fixture
def run(fixtures, tmp_path):
    def run(behaviour, *options):
        path = tmp_path / "report.json"
        words = ["run", "--adapter", scripted(behaviour), "--json", str(path), *map(str, options)]
        status = main(words + fixtures)
        report = json.loads(path.read_text())
        assert schema_problems("conformance-report", report) == []
        return status, [case["outcome"] for case in report["cases"]]

    return run


@pytest.mark.parametrize(
    ("behaviour", "status", "outcomes"),
    [
        ("right", 0, "pass pass pass"),
        ("uncoded", 0, "pass pass pass"),
        ("partly", 0, "pass unsupported unsupported"),
        ("wrong", 1, "fail pass pass"),
        ("accept-all", 1, "pass pass fail"),
        ("reject-all", 1, "fail fail pass"),
        ("reject-all-uncoded", 1, "fail fail unsupported"),
        ("support-nothing", 1, "unsupported unsupported unsupported"),
        ("claim-nothing", 1, "unsupported unsupported unsupported"),
        ("crash", 1, "error pass pass"),
        ("chatter", 1, "error pass pass"),
        ("wrong-id", 1, "error pass pass"),
    ],
)
def test_outcomes(run, behaviour, status, outcomes):
    assert run(behaviour) == (status, outcomes.split())


def test_a_hang_is_cut_short_and_the_adapter_restarted(run):
    assert run("hang", "--timeout", 1.5) == (1, ["error", "pass", "pass"])


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("pass", "ended with status 0"),
        ("print(input(), flush=True)", "exactly one of"),
        ("""print('{"id": 1, "result": {}}', flush=True)""", "needs protocol 1"),
    ],
)
def test_programs_that_do_nothing_or_echo_do_not_conform(fixtures, capsys, code, message):
    assert main(["run", "--adapter", shlex.join([sys.executable, "-Sc", code]), *fixtures]) == 1
    assert message in capsys.readouterr().err


def test_a_failure_shows_the_rule_both_answers_and_a_command_that_reruns_it(run, fixtures, capsys):
    run("wrong")
    text = capsys.readouterr().out
    assert "RNG-001 (spec/ranges.md): A store MUST" in text
    assert "expected 2 bytes 01 02\n  actual   2 bytes 01 03" in text
    rerun = shlex.split(text.partition("rerun: ")[2].splitlines()[0])
    assert main(rerun[1:] + fixtures) == 1
    assert "1 cases" in capsys.readouterr().out


def test_profiles_that_are_not_claimed_take_one_line(run, capsys):
    run("claim-nothing")
    assert "Not claimed: ranges.\n" in capsys.readouterr().out


def test_a_crash_shows_the_adapters_last_words(run, capsys):
    run("crash")
    assert "last words" in capsys.readouterr().out


def test_known_failures_are_generated_keep_their_reasons_and_must_fail(run, tmp_path):
    path = tmp_path / "known.json"
    options = ("--known-failures", path)
    run("wrong", *options, "--update-known-failures")
    assert json.loads(path.read_text()) == {"ranges/first": "actual 2 bytes 01 03"}
    path.write_text('{"ranges/first": "off by one"}', encoding="utf-8-sig")
    assert run("wrong", *options) == (0, ["known-failure", "pass", "pass"])
    assert run("right", *options) == (1, ["fail", "pass", "pass"])
    run("wrong", *options, "--update-known-failures")
    assert json.loads(path.read_text()) == {"ranges/first": "off by one"}
    run("right", *options, "--update-known-failures")
    assert json.loads(path.read_text()) == {}


@pytest.mark.parametrize("text", ['{"ranges/none": "x"}', '{"ranges/first": " "}', "[]", "{"])
def test_a_bad_list_of_known_failures_is_refused(fixtures, tmp_path, capsys, text):
    (path := tmp_path / "known.json").write_text(text)
    assert main(["run", "--adapter", "x", "--known-failures", str(path), *fixtures]) == 2
    assert "known.json" in capsys.readouterr().err


def test_selection(run, fixtures, capsys):
    assert run("wrong", "--rule", "RNG-00*", "--id", "*/g*", "--id", "*/bad") == (0, ["pass"])
    assert main(["list", "--rule", "RNG-999", *fixtures]) == 2
    assert main(["run", "--adapter", scripted("partly"), "--profile", "ranges", *fixtures]) == 1
    assert "does not claim all of ranges" in capsys.readouterr().err


def test_reports_keep_an_adapters_text_as_text(run, tmp_path):
    junit, page, matrix = (tmp_path / name for name in ("junit.xml", "a.html", "b.html"))
    run("markup", "--junit", junit, "--html", page)
    (suite,) = ElementTree.parse(junit).getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("3", "3")
    assert "<script>" in suite[0][0].text
    assert main(["matrix", str(tmp_path / "report.json"), "-o", str(matrix)]) == 0
    assert matrix.read_bytes() == page.read_bytes()
    text = page.read_text(encoding="utf-8")
    assert "&lt;script&gt;" in text and "<script" not in text and "<i>" not in text
    assert "2 refuses, 1 other error" in " ".join(text.split())


def test_export(fixtures, tmp_path):
    target = tmp_path / "out"
    assert main(["export", str(target), *fixtures]) == 0
    assert (target / "cases/ranges/first/files/a/b.bin").read_bytes() == b"xy"
    assert json.loads((target / "cases/ranges/bad/case.json").read_text())["twin"] == "ranges/good"
    assert len(json.loads((target / "index.json").read_text())) == 3
    assert (target / "spec/protocol.md").exists()
    assert main(["export", str(target), *fixtures]) == 2


def test_the_runner_needs_neither_the_reference_nor_numpy(fixtures):
    code = (
        "import sys; sys.modules.update(zchunkstore=None, numpy=None, zarr=None);"
        "import zchunkstore_conformance.inspection, zchunkstore_conformance.__main__"
    )
    words = [sys.executable, "-c", code, "run", "--adapter", scripted("right"), *fixtures]
    assert subprocess.run(words, capture_output=True).returncode == 0
