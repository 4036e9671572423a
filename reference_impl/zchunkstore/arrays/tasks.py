"""The steps of a read, and how many of them run at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from zchunkstore.arrays.explain import call_recording
from zchunkstore.sources.backend import Medium
from zchunkstore.sources.threads import run_all

SHARED_ABOVE = 128 * 2**10
"""Tasks that handle less mostly run Python, so threads only take the GIL from each other."""
_MEMORY = 96 * 2**20
"""What the tasks in flight may hold between them."""


class Task(NamedTuple):
    run: Callable[[], None]
    medium: Medium
    memory: int
    """About how many bytes it holds while it runs."""


def run_tasks(tasks: Sequence[Task]) -> None:
    if len(tasks) == 1:
        return call_recording(tasks[0].run)
    memory = [task.memory for task in tasks]
    heavy = sum(memory) > SHARED_ABOVE * len(tasks)
    in_flight = [task.medium.in_flight for task in tasks if heavy or task.medium.remote]
    workers = min(max(in_flight, default=1), _MEMORY // max([1, *memory]))
    run_all(call_recording, [task.run for task in tasks], workers)
