"""Failures and totals as text."""

import shlex
import textwrap
from collections.abc import Mapping

from zchunkstore_conformance.execution import Outcome, Result
from zchunkstore_conformance.session import Run, counts, verdict
from zchunkstore_conformance.spec import Rule


def failure_text(result: Result, rules: Mapping[str, Rule], command: str) -> str:
    """What was asked, the rules behind it, expected against actual, and how to run it again."""
    case = result.case
    lines = [case.description]
    if case.twin:
        lines.append(f"Its valid twin is {case.twin}.")
    for rule in (rules[name] for name in case.rules if name in rules):
        text = f"{rule.id} (spec/{rule.file}): {' '.join(rule.text.split())}"
        lines.append(textwrap.fill(text, 96, subsequent_indent="    "))
    lines.append(result.detail)
    if result.outcome is Outcome.UNSUPPORTED and result.claimed:
        lines.append(f"The adapter claims the profile {case.profile}, which requires this case.")
    rerun = ["zchunkstore-conformance", "run", "--adapter", command, "--id", case.id]
    lines.append(f"rerun: {shlex.join(rerun)}")
    return f"{result.outcome.upper()} {case.id}\n" + textwrap.indent("\n".join(lines), "  ")


def summary_text(run: Run) -> str:
    headings = [name.replace("_", " ") for name in counts([])]
    rows = [("profile", headings, "")]
    groups = run.by_profile()
    claimed = {name: group for name, group in groups.items() if any(r.claimed for r in group)}
    for profile, results in claimed.items():
        rows.append((profile, [str(n) for n in counts(results).values()], verdict(results)))
    counted = [result for results in claimed.values() for result in results]
    rows.append(("total", [str(n) for n in counts(counted).values()], ""))
    lines = [
        f"{name:<12}"
        + "".join(cell.rjust(len(title) + 2) for cell, title in zip(cells, headings, strict=True))
        + f"  {remark}".rstrip()
        for name, cells, remark in rows
    ]
    if others := [name for name in groups if name not in claimed]:
        lines.append(f"Not claimed: {', '.join(others)}.")
    ending = "OK" if run.succeeded else "NOT OK"
    if not run.succeeded and all(result.acceptable for result in run.results):
        ending += ": no case passed"
    if not run.identity.error_codes:
        lines.append("The adapter gives no error codes, so any refusal counted as the right one.")
    who = f"{run.identity.name} {run.identity.version}"
    return "\n".join([*lines, f"{who}, {len(counted)} cases in {run.seconds:.1f} s: {ending}"])
