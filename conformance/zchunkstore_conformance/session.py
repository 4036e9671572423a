"""A run of many cases, with its known failures and its verdict."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from zchunkstore_conformance.cases import Case
from zchunkstore_conformance.execution import Outcome, Result, run_case
from zchunkstore_conformance.process import Adapter, Identity
from zchunkstore_conformance.resources import UsageError, read_json
from zchunkstore_conformance.workspace import Stage

COUNTED_AS = {
    Outcome.PASS: "passed",
    Outcome.FAIL: "failed",
    Outcome.ERROR: "errors",
    Outcome.UNSUPPORTED: "unsupported",
    Outcome.KNOWN_FAILURE: "known_failures",
}


@dataclass(frozen=True)
class Run:
    identity: Identity
    results: Sequence[Result]
    seconds: float

    @property
    def succeeded(self) -> bool:
        """A run in which nothing passes shows nothing."""
        return all(result.acceptable for result in self.results) and any(
            result.outcome is Outcome.PASS for result in self.results
        )

    def by_profile(self) -> dict[str, list[Result]]:
        groups: dict[str, list[Result]] = {}
        for result in self.results:
            groups.setdefault(result.case.profile, []).append(result)
        return groups


def counts(results: Sequence[Result]) -> dict[str, int]:
    found = Counter(result.outcome for result in results)
    return {name: found[outcome] for outcome, name in COUNTED_AS.items()}


def verdict(results: Sequence[Result]) -> str:
    """What the results say of one profile."""
    outcomes = {result.outcome for result in results}
    if not any(result.claimed for result in results):
        return "not claimed"
    if outcomes & {Outcome.FAIL, Outcome.ERROR}:
        return "fails"
    if Outcome.KNOWN_FAILURE in outcomes:
        return "known failures"
    if Outcome.PASS not in outcomes or not all(result.acceptable for result in results):
        return "incomplete"
    return "passes" if all(result.claimed for result in results) else "partly claimed"


def run_cases(
    cases: Iterable[Case],
    adapter: Adapter,
    stage: Stage,
    known: Mapping[str, str],
    everything: Sequence[Case],
    keep: bool = False,
) -> Iterator[Result]:
    by_id = {case.id: case for case in everything}
    done: dict[str, Result] = {}

    def once(case: Case) -> Result:
        if case.id not in done:
            done[case.id] = run_case(case, adapter, stage, keep)
        return done[case.id]

    for case in cases:
        if not adapter.identity.claims(case):
            yield Result(case, Outcome.UNSUPPORTED, "not claimed", claimed=False)
            continue
        result = once(case)
        # Without codes, a refusal is for the right reason only if the valid twin is accepted.
        uncoded = result.outcome is Outcome.PASS and not adapter.identity.error_codes
        if uncoded and case.twin and once(by_id[case.twin]).outcome is not Outcome.PASS:
            detail = f"the refusal shows nothing, as the valid twin {case.twin} does not pass"
            result = replace(result, outcome=Outcome.UNSUPPORTED, detail=detail)
        yield _in_light_of(known, result)


def _in_light_of(known: Mapping[str, str], result: Result) -> Result:
    if result.case.id not in known:
        return result
    if result.outcome is Outcome.PASS:
        detail = "the case passes, but is listed as a known failure. Remove it from the list"
        return replace(result, outcome=Outcome.FAIL, detail=detail)
    if result.acceptable:
        return result
    return replace(result, outcome=Outcome.KNOWN_FAILURE, detail=known[result.case.id])


def read_known_failures(path: Path, cases: Sequence[Case]) -> dict[str, str]:
    known = read_json(path)
    if not isinstance(known, dict):
        raise UsageError(f"{path} must be a JSON object from case ID to reason")
    ids = {case.id for case in cases}
    for name, reason in known.items():
        if name not in ids:
            raise UsageError(f"{path} lists {name!r}, which is not a case")
        if not (isinstance(reason, str) and reason.strip()):
            raise UsageError(f"{path} gives no reason for {name}")
    return known


def updated_known_failures(known: Mapping[str, str], results: Sequence[Result]) -> dict[str, str]:
    """The list after a run that was made without it. Reasons that were written stay."""
    updated = dict(known)
    for result in results:
        if result.acceptable:
            updated.pop(result.case.id, None)
        else:
            last_line = result.detail.strip().rpartition("\n")[2]
            updated.setdefault(result.case.id, " ".join(last_line.split())[:200] or result.outcome)
    return dict(sorted(updated.items()))
