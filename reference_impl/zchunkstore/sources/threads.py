"""One thread pool for fetching and decoding, safe to nest and to use after a fork."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = min(
    len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, 16
)

_pool: ThreadPoolExecutor


def _start_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(128, thread_name_prefix="zchunkstore")


_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)


def run_all(
    function: Callable[[Item], Result], items: Sequence[Item], workers: int
) -> list[Result]:
    """`function` of each item, on up to `workers` threads. The first error stops the rest.

    The caller is one of the workers, so a nested call makes progress even if the pool is full.
    """
    if min(workers, len(items)) <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))
    failures: list[BaseException] = []

    def work() -> None:
        try:
            for position in waiting:
                if failures:
                    return
                results[position] = function(items[position])
        except BaseException as error:
            failures.append(error)

    helpers = [_pool.submit(work) for _ in range(min(workers, len(items)) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    if failures:
        raise failures[0]
    return results


def submit(function: Callable[[Item], Result], item: Item) -> Future[Result]:
    return _pool.submit(function, item)
