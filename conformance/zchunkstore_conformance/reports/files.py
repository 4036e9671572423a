"""The JSON and JUnit reports."""

import re
from collections.abc import Callable
from dataclasses import asdict
from xml.etree import ElementTree

from zchunkstore_conformance.execution import Outcome, Result
from zchunkstore_conformance.resources import Json
from zchunkstore_conformance.session import Run, counts, verdict

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def json_report(run: Run) -> Json:
    return {
        "implementation": asdict(run.identity),
        "succeeded": run.succeeded,
        "seconds": round(run.seconds, 3),
        "summary": counts(run.results) | {"total": len(run.results)},
        "profiles": {
            profile: counts(results) | {"verdict": verdict(results)}
            for profile, results in run.by_profile().items()
        },
        "cases": [
            {
                "id": result.case.id,
                "rules": result.case.rules,
                "outcome": result.outcome,
                "claimed": result.claimed,
                "mistake": result.mistake,
                "detail": result.detail,
            }
            for result in run.results
        ],
    }


def junit_report(run: Run, explain: Callable[[Result], str]) -> str:
    root = ElementTree.Element("testsuites", name=run.identity.name)
    for profile, results in run.by_profile().items():
        suite = ElementTree.SubElement(root, "testsuite", name=profile, tests=str(len(results)))
        for result in results:
            entry = ElementTree.SubElement(
                suite, "testcase", classname=profile, name=result.case.id,
                time=f"{result.seconds:.3f}",
            )  # fmt: skip
            if not result.acceptable:
                tag = "error" if result.outcome is Outcome.ERROR else "failure"
                problem = ElementTree.SubElement(entry, tag, message=result.case.description)
                problem.text = explain(result)
            elif result.outcome is not Outcome.PASS:
                ElementTree.SubElement(
                    entry, "skipped", message=f"{result.outcome}: {result.detail}"
                )
        for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            suite.set(total, str(len(suite.findall(f"*/{tag}"))))
    ElementTree.indent(root)
    text = _NOT_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'
