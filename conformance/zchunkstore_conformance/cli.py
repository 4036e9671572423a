"""The command `zchunkstore-conformance`."""

import argparse
import json
import os
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from zchunkstore_conformance.cases import Case, load_cases, select
from zchunkstore_conformance.execution import Result
from zchunkstore_conformance.export import export
from zchunkstore_conformance.process import AdapterError, AdapterProcess
from zchunkstore_conformance.reports.files import json_report, junit_report
from zchunkstore_conformance.reports.terminal import failure_text, summary_text
from zchunkstore_conformance.resources import FIXTURES, UsageError, read_json, schema_problems
from zchunkstore_conformance.session import (
    Run,
    read_known_failures,
    run_cases,
    updated_known_failures,
)
from zchunkstore_conformance.spec import Spec
from zchunkstore_conformance.workspace import staged


def main(argv: Sequence[str] | None = None) -> int:
    """0 if all is well, 1 if the implementation is at fault, 2 if the command is."""
    arguments = _parser().parse_args(argv)
    try:
        status = int(arguments.run(arguments) or 0)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (AdapterError, UsageError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1 if isinstance(error, AdapterError) else 2
    except KeyboardInterrupt:
        return 130
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="zchunkstore-conformance", description="Test an implementation of the standard."
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    choice = argparse.ArgumentParser(add_help=False)
    for name, text in (
        ("profile", "only this profile; `core` is manifest, layout, ranges and dialects"),
        ("rule", "only cases that cite this rule, such as MAN-007 or 'MAN-*'"),
        ("id", "only this case; * stands for any text"),
    ):
        choice.add_argument(f"--{name}", action="append", default=[], help=text)
    choice.add_argument("--fixtures", type=Path, default=FIXTURES, help="another folder of cases")

    run = commands.add_parser("run", parents=[choice], help="run cases against an adapter")
    _configure_run(run)
    listing = commands.add_parser("list", parents=[choice], help="show cases and their rules")
    listing.set_defaults(run=_list)
    writing = commands.add_parser("export", parents=[choice], help="write cases out as folders")
    writing.add_argument("folder", type=Path, help="a new or empty folder")
    writing.set_defaults(run=lambda arguments: export(_chosen(arguments), arguments.folder))
    matrix = commands.add_parser("matrix", help="compare JSON reports in one HTML page")
    matrix.add_argument("reports", type=Path, nargs="+", metavar="REPORT")
    matrix.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")
    matrix.set_defaults(run=_matrix)
    return parser


def _configure_run(run: argparse.ArgumentParser) -> None:
    run.set_defaults(run=_run)
    run.add_argument("--adapter", required=True, metavar="COMMAND", help="starts the adapter")
    run.add_argument(
        "--timeout", type=_seconds, default=30.0, metavar="SECONDS", help="for each reply (30)"
    )
    run.add_argument(
        "--known-failures", type=Path, metavar="FILE", help="a JSON object: case ID to reason"
    )
    run.add_argument(
        "--update-known-failures", action="store_true", help="write that file from this run"
    )
    for form, text in (("json", "JSON"), ("junit", "JUnit XML"), ("html", "one HTML page")):
        run.add_argument(f"--{form}", type=Path, metavar="FILE", help=f"write a report in {text}")
    run.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the cases' files here")
    run.add_argument(
        "--show", type=int, default=20, metavar="N", help="explain at most N failures (20)"
    )


def _seconds(text: str) -> float:
    if not 0 < float(text) <= 86400:
        raise argparse.ArgumentTypeError("must be above 0 and at most 86400")
    return float(text)


def _chosen(arguments: argparse.Namespace) -> list[Case]:
    return select(load_cases(arguments.fixtures), arguments.profile, arguments.rule, arguments.id)


def _list(arguments: argparse.Namespace) -> None:
    for case in _chosen(arguments):
        print(f"{case.id}\t{' '.join(case.rules)}\t{case.description}")


def _known_failures(arguments: argparse.Namespace, cases: Sequence[Case]) -> dict[str, str]:
    path, updating = arguments.known_failures, arguments.update_known_failures
    if updating and not path:
        raise UsageError("--update-known-failures needs --known-failures FILE")
    if path and not updating and not path.exists():
        raise UsageError(f"there is no {path}. To write it, add --update-known-failures")
    return read_known_failures(path, cases) if path and path.exists() else {}


def _run(arguments: argparse.Namespace) -> int:
    everything = load_cases(arguments.fixtures)
    cases = select(everything, arguments.profile, arguments.rule, arguments.id)
    known, updating = _known_failures(arguments, everything), arguments.update_known_failures
    rules = {rule.id: rule for rule in Spec().rules()}
    explain = partial(failure_text, rules=rules, command=arguments.adapter)
    if arguments.keep:
        arguments.keep.mkdir(parents=True, exist_ok=True)
    started, results, failures = time.perf_counter(), list[Result](), 0
    with (
        AdapterProcess(arguments.adapter, arguments.timeout) as adapter,
        staged(arguments.keep) as stage,
    ):
        _check_claims(adapter, arguments, cases)
        for result in run_cases(
            cases, adapter, stage, {} if updating else known, everything, bool(arguments.keep)
        ):
            results.append(result)
            failures += not result.acceptable
            if not result.acceptable and failures <= arguments.show:
                print(explain(result), end="\n\n", flush=True)
            if sys.stderr.isatty():
                print(f"{len(results)}/{len(cases)}", end="\r", file=sys.stderr)
    run = Run(adapter.identity, results, time.perf_counter() - started)
    if failures > arguments.show:
        print(f"{failures - arguments.show} more are not shown. Use --show, or a report.\n")
    if failures and not arguments.keep:
        print("To look at a case's files, rerun it with --keep FOLDER.\n")
    print(summary_text(run))
    if arguments.json:
        _write(arguments.json, json.dumps(json_report(run), indent=1))
    if arguments.junit:
        _write(arguments.junit, junit_report(run, explain))
    if arguments.html:
        from zchunkstore_conformance.reports.matrix import matrix_page

        _write(arguments.html, matrix_page([json_report(run)], Spec().rules()))
    if updating:
        known = updated_known_failures(known, results)
        _write(arguments.known_failures, json.dumps(known, indent=1) + "\n")
        print(f"{arguments.known_failures} lists {len(known)} cases.")
    return 0 if run.succeeded or updating else 1


def _check_claims(
    adapter: AdapterProcess, arguments: argparse.Namespace, cases: Sequence[Case]
) -> None:
    """Asking for a profile by name is asking whether the adapter conforms to it."""
    unclaimed = {case.profile for case in cases if not adapter.identity.claims(case)}
    if arguments.profile and unclaimed:
        raise AdapterError(f"the adapter does not claim all of {', '.join(sorted(unclaimed))}")


def _matrix(arguments: argparse.Namespace) -> None:
    from zchunkstore_conformance.reports.matrix import matrix_page

    reports = [read_json(path) for path in arguments.reports]
    for path, report in zip(arguments.reports, reports, strict=True):
        for problem in schema_problems("conformance-report", report):
            raise UsageError(f"{path} is not a report from `run --json`: {problem}")
    _write(arguments.output, matrix_page(reports, Spec().rules()))


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", errors="replace")
