"""Running one case against an adapter."""

import time
from dataclasses import dataclass
from enum import StrEnum

from zchunkstore_conformance.cases import Case
from zchunkstore_conformance.matching import reply_difference, shown, traffic_problems, traffic_text
from zchunkstore_conformance.process import Adapter, AdapterError
from zchunkstore_conformance.resources import Json
from zchunkstore_conformance.workspace import Stage, Workspace


class Outcome(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    ERROR = "error"
    UNSUPPORTED = "unsupported"
    KNOWN_FAILURE = "known-failure"


class Mistake(StrEnum):
    """The ways to fail, the gravest first."""

    WRONG_ANSWER = "wrong-answer"
    ACCEPTS_INVALID = "accepts-invalid"
    REFUSES_VALID = "refuses-valid"
    WRONG_ERROR = "wrong-error"
    TRAFFIC = "traffic"


@dataclass(frozen=True)
class Result:
    case: Case
    outcome: Outcome
    detail: str = ""
    seconds: float = 0.0
    claimed: bool = True
    """Whether the adapter claims the case's profile and rules."""
    mistake: Mistake | None = None

    @property
    def acceptable(self) -> bool:
        """To claim a profile is to support every case of it that is not optional."""
        if self.outcome is Outcome.UNSUPPORTED:
            return self.case.optional or not self.claimed
        return self.outcome in (Outcome.PASS, Outcome.KNOWN_FAILURE)


class _Stopped(Exception):
    def __init__(self, outcome: Outcome, detail: str, mistake: Mistake | None = None) -> None:
        self.outcome, self.detail, self.mistake = outcome, detail, mistake


def run_case(case: Case, adapter: Adapter, stage: Stage, keep: bool = False) -> Result:
    started = time.perf_counter()
    with stage.workspace(case, keep) as workspace:
        for number, step in enumerate(case.steps, 1):
            try:
                _run_step(step, adapter, workspace)
            except _Stopped as stop:
                detail = stop.detail
                if stop.outcome is not Outcome.UNSUPPORTED:
                    what = workspace.filled(step.get("request") or {"inspect": step["inspect"]})
                    traffic = workspace.take_traffic()
                    asked = f"over HTTP: {traffic_text(traffic)}\n" if traffic else ""
                    detail = f"step {number}: {shown(what, 500)}\n{asked}{detail}"
                seconds = time.perf_counter() - started
                detail = detail if keep else workspace.unfilled(detail)
                return Result(case, stop.outcome, detail, seconds, mistake=stop.mistake)
    return Result(case, Outcome.PASS, seconds=time.perf_counter() - started)


def _run_step(step: Json, adapter: Adapter, workspace: Workspace) -> None:
    if "action" in step:
        workspace.perform(step)
        return
    if "inspect" in step:
        from zchunkstore_conformance.inspection import inspect

        reply = inspect(workspace, workspace.filled(step["inspect"]))
    else:
        workspace.take_traffic()
        reply = _ask(adapter, workspace.filled(step["request"]))
    expect = workspace.filled(step["expect"])
    if problem := reply_difference(expect, reply, adapter.identity.error_codes):
        raise _Stopped(Outcome.FAIL, problem, _mistake(step, reply))
    for problem in traffic_problems(step.get("io", {}), workspace.take_traffic()):
        raise _Stopped(Outcome.FAIL, problem, Mistake.TRAFFIC)


def _mistake(step: Json, reply: Json) -> Mistake:
    if "error" in reply and "request" in step:
        return Mistake.WRONG_ERROR if "error" in step["expect"] else Mistake.REFUSES_VALID
    return Mistake.WRONG_ANSWER if "result" in step["expect"] else Mistake.ACCEPTS_INVALID


def _ask(adapter: Adapter, request: Json) -> Json:
    try:
        reply = adapter.ask(request)
    except AdapterError as error:
        raise _Stopped(Outcome.ERROR, str(error)) from None
    if "crash" in reply:
        raise _Stopped(Outcome.ERROR, reply["crash"])
    if "unsupported" in reply:
        raise _Stopped(Outcome.UNSUPPORTED, reply["unsupported"])
    return reply
