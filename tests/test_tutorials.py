"""Each tutorial's blocks run in order, and a text block is what the block before it prints."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", sorted(ROOT.glob("docs/tutorials/*.md")), ids=lambda page: page.stem
)
def test_tutorial(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    namespace, compared = {}, 0
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "python":
            exec(block, namespace)
        elif language == "sh":
            subprocess.run(["sh", "-ec", block], check=True)
        elif language == "text":
            assert capsys.readouterr().out == block
            compared += 1
    assert compared


def test_quickstart(capsys):
    runpy.run_path(str(ROOT / "examples/quickstart.py"))
    printed = capsys.readouterr().out
    assert "validate: 0" in printed
    assert printed.count("reads the values that were written") == 3
