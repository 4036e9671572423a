"""The cases as pytest tests: `test_conformance = conformance_test("my-adapter")`."""

import atexit
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from zchunkstore_conformance.cases import Case, load_cases, select
from zchunkstore_conformance.execution import Outcome
from zchunkstore_conformance.process import AdapterError, AdapterProcess
from zchunkstore_conformance.reports.terminal import failure_text
from zchunkstore_conformance.session import read_known_failures, run_cases
from zchunkstore_conformance.spec import Spec
from zchunkstore_conformance.workspace import Stage, staged


def conformance_test(
    command: str,
    *,
    profiles: Sequence[str] = (),
    rules: Sequence[str] = (),
    ids: Sequence[str] = (),
    known_failures: str | Path | None = None,
    timeout: float = 30.0,
) -> Callable[[Case], None]:
    """A test function with a parameter for each case. All share one adapter process."""
    everything = load_cases()
    cases = select(everything, profiles, rules, ids)
    known = read_known_failures(Path(known_failures), everything) if known_failures else {}
    # Not held by atexit alone: a forked child clears that, and would stop its parent's servers.
    stack = ExitStack()

    @cache
    def started() -> tuple[AdapterProcess, Stage] | str:
        atexit.register(stack.close)
        try:
            adapter = stack.enter_context(AdapterProcess(command, timeout))
        except AdapterError as error:
            return str(error)
        if not any(adapter.identity.claims(case) for case in cases):
            return "the adapter claims none of these cases"
        return adapter, stack.enter_context(staged())

    @pytest.mark.parametrize("case", cases, ids=lambda case: case.id)
    def test(case: Case) -> None:
        if isinstance(running := started(), str):
            pytest.fail(running, pytrace=False)
        (result,) = run_cases([case], *running, known, everything)
        if not result.acceptable or (profiles and not result.claimed):
            texts = {rule.id: rule for rule in Spec().rules()}
            pytest.fail(failure_text(result, texts, command), pytrace=False)
        if result.outcome is Outcome.KNOWN_FAILURE:
            pytest.xfail(result.detail)
        if result.outcome is Outcome.UNSUPPORTED:
            pytest.skip(result.detail)

    return test
