"""`python -m conformance.mutants [NAME...]`: is each caught by a case that cites its rule?"""

import argparse
import gc
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from multiprocessing.connection import wait
from typing import Any

from conformance.mutants import Mutant, StaleMutantError, load_mutants
from conformance.mutants._trial import Failure, compiled_library, failures, start
from zchunkstore_conformance.cases import Case, load_cases

_SLIP = re.compile(r"^(NameError|UnboundLocalError|ImportError|ModuleNotFoundError)\b.*", re.M)


def in_children(jobs: Sequence[Callable[[], Any]], workers: int) -> Iterator[tuple[int, Any]]:
    waiting = list(enumerate(jobs))[::-1]
    running: dict[Any, tuple[int, int]] = {}
    while waiting or running:
        while waiting and len(running) < workers:
            position, job = waiting.pop()
            connection, child = start(job)
            running[connection] = position, child
        for ready in wait(list(running)):
            position, child = running.pop(ready)
            try:
                outcome = ready.recv()  # type: ignore[union-attr]
            except EOFError:
                outcome = RuntimeError("the process died")
            os.waitpid(child, 0)
            yield position, outcome


def trial(mutant: Mutant, cases: Sequence[Case]) -> tuple[str, str]:
    """A verdict and its grounds. A mutant that cannot run proves nothing about the cases."""
    try:
        sources = mutant.sources()
    except StaleMutantError as error:
        return "STALE", str(error)
    found = failures(sources, cases, first_only=True)
    if not found:
        return "SURVIVED", f"{len(cases)} passing cases cite the rule"
    case, detail = found[0]
    if slip := _SLIP.search(detail):
        return "BROKEN", slip[0]
    return "caught", f"by {case}: {detail.rpartition(chr(10))[2][:150]}"


def _unchanged(cases: Sequence[Case]) -> tuple[list[Failure], list[str]]:
    return failures({}, cases, first_only=False), list(sys.modules)


def _preload(modules: Sequence[str]) -> None:
    """Import once, here, the other libraries that every child would need."""
    with warnings.catch_warnings(action="ignore"):
        for name in modules:
            if name.partition(".")[0] != "zchunkstore":
                with suppress(ImportError):
                    import_module(name)


def sound_cases(cases: Sequence[Case], workers: int) -> tuple[list[Case], int]:
    """The cases that the unchanged library passes, and how many it does not."""
    shares = [partial(_unchanged, cases[n::workers]) for n in range(workers)]
    failing = set()
    for _, found in list(in_children(shares, workers)):
        if isinstance(found, Exception):
            sys.exit(f"the reference cannot run: {found}")
        _preload(found[1])
        for name, _ in found[0]:
            print(f"UNSOUND {name}: the reference itself does not pass")
            failing.add(name)
    return [case for case in cases if case.id not in failing], len(failing)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="modules or profiles; all by default")
    parser.add_argument("--rule", action="append", help="only the mutants of this rule")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 8))
    parser.add_argument("-v", "--verbose", action="store_true", help="show what caught each")
    arguments = parser.parse_args()
    mutants = [m for m in load_mutants(arguments.names) if m.rule in (arguments.rule or [m.rule])]
    if not mutants:
        parser.error("there are no such mutants")
    rules = {mutant.rule for mutant in mutants}
    cases = [case for case in load_cases() if rules.intersection(case.rules)]
    compiled_library()
    cases, unsound = sound_cases(cases, arguments.jobs)
    gc.freeze()
    jobs = [partial(trial, m, [case for case in cases if m.rule in case.rules]) for m in mutants]
    caught = 0
    for position, outcome in in_children(jobs, arguments.jobs):
        verdict, grounds = ("BROKEN", outcome) if isinstance(outcome, Exception) else outcome
        caught += verdict == "caught"
        if verdict != "caught" or arguments.verbose:
            mutant = mutants[position]
            print(f"{verdict} {mutant.group} {mutant.rule} ({mutant.mistake}): {grounds}")
    print(f"{caught} of {len(mutants)} mutants caught, over {len(rules)} rules")
    return 0 if caught == len(mutants) and not unsound else 1


if __name__ == "__main__":
    raise SystemExit(main())
