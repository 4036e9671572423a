import atexit
import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.forking import in_child
from zchunkstore_conformance.cases import load_cases
from zchunkstore_conformance.cli import main
from zchunkstore_conformance.pytest_wrapper import conformance_test

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "conformance" / "adapters" / "example_adapter.py"
REFERENCE = shlex.join([sys.executable, "-m", "zchunkstore", "adapter"])

# `nox -s conformance` runs all cases. These few show that the wrapper and the adapter meet.
test_reference = conformance_test(REFERENCE, ids=["*example*"])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_leaves_the_wrapper_running():
    case = next(case for case in load_cases() if case.id == "manifest/example-first")
    test_reference(case)
    # Newer Pythons do this in every child of multiprocessing.
    assert in_child(atexit._clear, seconds=30) == 0
    test_reference(case)


def test_the_example_adapter_passes_what_it_claims():
    assert main(["run", "--adapter", shlex.join([sys.executable, str(EXAMPLE)])]) == 0


def test_the_guide_shows_the_example_adapter():
    guide = (ROOT / "docs" / "writing-an-adapter.md").read_text(encoding="utf-8")
    source = EXAMPLE.read_text(encoding="utf-8")
    assert source in re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
    assert source.count("\n") < 100


@pytest.mark.parametrize("behaviour", ["accept-all", "reject-all", "reject-all-uncoded"])
def test_indiscriminate_adapters_fail_the_real_cases(behaviour):
    script = Path(__file__).with_name("scripted_adapter.py")
    command = shlex.join([sys.executable, str(script), behaviour])
    assert main(["run", "--adapter", command, "--rule", "RNG-012"]) == 1
