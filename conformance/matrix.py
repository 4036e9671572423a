"""`python -m conformance.matrix`: run every adapter, and write the matrix into docs/."""

import argparse
import re
import shlex
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from zchunkstore_conformance.cases import Case, load_cases
from zchunkstore_conformance.process import AdapterProcess
from zchunkstore_conformance.reports.files import json_report
from zchunkstore_conformance.reports.matrix import matrix_page, profile_cases, tally_text
from zchunkstore_conformance.resources import Json
from zchunkstore_conformance.session import Run, run_cases
from zchunkstore_conformance.spec import Spec
from zchunkstore_conformance.workspace import staged

ADAPTERS = Path(__file__).parent / "adapters"
LIBRARIES = ("fsspec", "virtualizarr", "icechunk", "zarr", "tensorstore")
_SUMMARY = re.compile(r"(?<=<!-- matrix -->\n).*(?=<!-- end of matrix -->)", re.DOTALL)


def commands() -> list[list[str]]:
    return [
        [sys.executable, "-m", "zchunkstore", "adapter"],
        ["node", str(ADAPTERS / "javascript" / "adapter.mjs")],
        *([sys.executable, "-m", f"conformance.adapters.{name}_adapter"] for name in LIBRARIES),
    ]


def report_of(command: Sequence[str], cases: Sequence[Case]) -> Json:
    started = time.perf_counter()
    with AdapterProcess(shlex.join(command)) as adapter, staged() as stage:
        results = list(run_cases(cases, adapter, stage, {}, cases))
    report = json_report(Run(adapter.identity, results, time.perf_counter() - started))
    print(f"{adapter.identity.name}: {tally_text(report['cases'])} ({report['seconds']:.0f} s)")
    return report


def summary_table(reports: Sequence[Json]) -> str:
    rows = ["| Implementation | Version | Profiles | Cases |", "| --- | --- | --- | --- |"]
    for report in reports:
        who = report["implementation"]
        profiles = [name for name in report["profiles"] if name in who["profiles"]]
        cases = [case for name in profiles for case in profile_cases(report, name)]
        claimed = "all" if len(profiles) == len(report["profiles"]) else ", ".join(profiles)
        rows.append(f"| {who['name']} | {who['version']} | {claimed} | {tally_text(cases)} |")
    return "\n".join(rows) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=ADAPTERS.parents[1] / "docs")
    folder = parser.parse_args().output
    cases = load_cases()
    reports = [report_of(command, cases) for command in commands()]
    folder.mkdir(parents=True, exist_ok=True)
    page = matrix_page(reports, Spec().rules())
    (folder / "conformance-matrix.html").write_text(page, encoding="utf-8")
    if (guide := folder / "conformance.md").exists():
        text = _SUMMARY.sub(lambda _: summary_table(reports), guide.read_text(encoding="utf-8"))
        guide.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
