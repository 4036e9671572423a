"""Times one job done by us and by each peer, in turns, and checks every result."""

import gc
import os
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

os.environ.setdefault("ICECHUNK_LOG", "error")

Contender = Callable[[], Any]

_MOST_ROUNDS = 40
_HOPELESS = 4
"""A peer this many times slower than the best peer is not run again."""


@dataclass(frozen=True)
class Job:
    name: str
    ours: Mapping[str, Contender]
    """By interface, such as "open" or "xarray". A contender does the whole job on each call."""
    peers: Mapping[str, Contender]
    check: Callable[[Any], None]
    """Raises if a contender's result is wrong. It is not timed."""
    target: float = 2.0
    """How many times faster than the fastest peer we mean to be."""
    measure: Callable[[Any], float] | None = None
    """For a job that is not about time: its figure in `unit`, from a result. Less is better."""
    unit: str = "ms"


@dataclass
class Outcome:
    job: Job
    figures: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """Peers that raised or gave wrong values. A failure of ours ends the run instead."""

    def best_peer(self) -> str | None:
        ran = [name for name in self.job.peers if name in self.figures]
        return min(ran, key=self.figures.__getitem__, default=None)


def figure(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def ratio(value: float) -> str:
    return f"{value:.2f}x" if value < 10 else f"{value:.0f}x"


def run_job(job: Job, seconds: float = 0.6, least_rounds: int = 3) -> Outcome:
    """The first call of each contender warms it up; the figure is the median of the others."""
    outcome = Outcome(job)
    contenders = {}
    for name, contender in {**job.ours, **job.peers}.items():
        try:
            result = contender()
            job.check(result)
        except Exception as error:
            if name in job.ours:
                raise
            outcome.failures[name] = (
                "wrong values" if isinstance(error, AssertionError) else "error"
            )
            print(f"{job.name}: {name} is left out: {error!r:.200}", file=sys.stderr)
            continue
        if job.measure:
            outcome.figures[name] = job.measure(result)
        else:
            contenders[name] = contender
    # A full collection walks every peer's modules, and would charge whoever happened to be running.
    gc.unfreeze()
    gc.collect()
    gc.freeze()
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for round_number in range(_MOST_ROUNDS):
        best = min((min(times[name]) for name in job.peers if times.get(name)), default=None)
        for name, contender in contenders.items():
            spent = sum(times[name])
            hopeless = (
                name in job.peers and best and times[name] and min(times[name]) > _HOPELESS * best
            )
            if spent > seconds and (round_number >= least_rounds or hopeless):
                continue
            start = time.perf_counter()
            result = contender()
            times[name].append(time.perf_counter() - start)
            if not round_number:
                job.check(result)
            del result
    outcome.figures |= {name: 1000 * statistics.median(spent) for name, spent in times.items()}
    return outcome
