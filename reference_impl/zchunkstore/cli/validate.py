"""`zchunkstore validate`."""

import argparse
import json
from dataclasses import asdict

from zchunkstore.cli.common import add_storage_option, progress_bar, storage_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "locations", metavar="LOCATION", nargs="+",
        help="a dataset, a manifest, or a dataset in a single document",
    )  # fmt: skip
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument(
        "--strict", action="store_true", help="also report a chunk layout that is not declared"
    )
    parser.add_argument(
        "--allow", metavar="PREFIX", action="append", help="also read tables under this URL prefix"
    )
    add_storage_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from zchunkstore.core.uris import display
    from zchunkstore.sources.fetcher import Access
    from zchunkstore.validation import Report, examine

    access = Access(storage_options(arguments), arguments.allow)
    reports: dict[str, Report] = {}
    with progress_bar("validating") as progress:
        for location in arguments.locations:
            progress(len(reports), len(arguments.locations))
            shown = display(location) if "://" in location else location
            reports[shown] = examine(location, access, strict=arguments.strict)
    problems = list(dict.fromkeys(p for report in reports.values() for p in report.problems))
    if arguments.json:
        locations = [
            {"location": name, "valid": not report.problems, "dialects": sorted(report.dialects)}
            for name, report in reports.items()
        ]
        found = [asdict(problem) for problem in problems]
        print(
            json.dumps({"valid": not problems, "locations": locations, "problems": found}, indent=2)
        )
        return int(bool(problems))
    for problem in problems:
        print(problem)
    for name, report in reports.items():
        count = len(report.problems)
        verdict = f"{count} problem{'s' * (count > 1)}" if count else "valid"
        print(
            f"{name}: {verdict}"
            + (f" ({', '.join(sorted(report.dialects))})" * bool(report.dialects))
        )
    return int(bool(problems))
