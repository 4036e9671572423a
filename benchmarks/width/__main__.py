"""python -m benchmarks.width [MODULE...]: a row for each job and interface, a column a size."""

import argparse
import tempfile
import warnings
from collections import defaultdict
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Outcome, figure, ratio, run_job
from benchmarks.width import SCALES


def cell(outcome: Outcome, interface: str) -> str:
    ours, peer = outcome.figures[interface], outcome.best_peer()
    text = figure(ours, outcome.job.unit)
    return f"{text} ({ratio(outcome.figures[peer] / ours)})" if peer else text


def table(module: str, sizes: list[str], only: str) -> list[str]:
    cells: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    peers: dict[tuple[str, str], set[str]] = defaultdict(set)
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            for job in import_module(f"{__package__}.{module}").jobs(Path(folder), SCALES[size]):
                if only in job.name:
                    outcome = run_job(job, seconds=0.15, least_rounds=1 if SCALES[size] > 1 else 3)
                    for interface in job.ours:
                        if peer := outcome.best_peer():
                            peers[job.name, interface].add(peer)
                        cells[job.name, interface][size] = cell(outcome, interface)
    rows = [["Job", "Through", *sizes, "Fastest peer"], ["---"] * (len(sizes) + 3)]
    for (job, interface), found in cells.items():
        figures = [found.get(size, "") for size in sizes]
        fastest = ", ".join(sorted(peers[job, interface])) or "none"
        rows.append([job, interface, *figures, fastest])
    return [f"| {' | '.join(row)} |" for row in rows]


def main() -> None:
    modules = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", default=modules, help=", ".join(modules))
    parser.add_argument("--only", default="", help="run the jobs whose names hold this text")
    parser.add_argument("--size", action="append", choices=list(SCALES))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for module in arguments.modules:
        lines = table(module, arguments.size or list(SCALES), arguments.only)
        print(f"\n### {module}\n", *lines, sep="\n", flush=True)


if __name__ == "__main__":
    main()
