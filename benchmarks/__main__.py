"""python -m benchmarks [MODULE...]: prints a Markdown table for each set of benchmarks."""

import argparse
import json
import tempfile
import warnings
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Outcome, figure, ratio, run_job

HEADER = "| Job | Through | Ours | Fastest peer | Ratio | Target |\n" + "| --- " * 6 + "|"


def rows(outcome: Outcome) -> list[str]:
    job, peer = outcome.job, outcome.best_peer()
    lines = []
    for name in job.ours:
        cells = [job.name, name, figure(outcome.figures[name], job.unit), "none", "", ""]
        if peer:
            times = outcome.figures[peer] / outcome.figures[name]
            cells[3:] = [
                f"{peer} {figure(outcome.figures[peer], job.unit)}",
                ratio(times),
                f"{job.target:g}x" + (" **missed**" if times < job.target else ""),
            ]
        lines.append(f"| {' | '.join(cells)} |")
    return lines


def main() -> None:
    here = Path(__file__).parent
    sets = sorted(path.stem for path in here.glob("[a-z]*.py") if "\ndef jobs(" in path.read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", default=sets, help=", ".join(sets))
    parser.add_argument("--only", default="", help="run the jobs whose names hold this text")
    parser.add_argument("--json", type=Path, help="also write every contender's figure here")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    report = []
    for module in arguments.modules:
        print(f"\n### {module}\n\n{HEADER}")
        with tempfile.TemporaryDirectory() as folder:
            for job in import_module(f"benchmarks.{module}").jobs(Path(folder)):
                if arguments.only in job.name:
                    outcome = run_job(job)
                    print(*rows(outcome), sep="\n", flush=True)
                    report.append(
                        {
                            "set": module,
                            "job": job.name,
                            "unit": job.unit,
                            "figures": outcome.figures,
                            "failures": outcome.failures,
                        }
                    )
                    if arguments.json:
                        arguments.json.write_text(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()
