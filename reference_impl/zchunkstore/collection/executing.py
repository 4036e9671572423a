"""Running one task for each partition, on threads or on a Dask cluster."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from zchunkstore.collection.folder import Folder
from zchunkstore.sources.threads import CORES, run_all

Result = TypeVar("Result")

_REMOTE_TASKS = 16
"""Each task holds a partition in memory, and makes several requests at once itself."""


def run_tasks(tasks: Sequence[Callable[[], Result]], folder: Folder, client: Any) -> list[Result]:
    if client is None or not tasks:
        return run_all(_call, tasks, _REMOTE_TASKS if folder.remote else CORES)
    from distributed import wait

    # Scattered, so that the rows to insert do not sit in the scheduler's graph.
    sent = client.scatter([_Opaque(task) for task in tasks], hash=False)
    futures = client.map(_call, sent, pure=False)
    # No task may still be writing when an error reaches the caller.
    wait(futures)
    return list(client.gather(futures))


class _Opaque:
    def __init__(self, task: Callable[[], Any]) -> None:
        self.task = task

    def __call__(self) -> Any:
        return self.task()


def _call(task: Callable[[], Result]) -> Result:
    return task()
