"""Scanning many files at once: in helper processes of our own, or on the caller's executor."""

import pickle
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from zchunkstore.combine.members import scan_member
from zchunkstore.combine.processes import Forked, Process, Spawned, can_fork
from zchunkstore.combine.recipe import Recipe
from zchunkstore.combine.records import BundleWriter
from zchunkstore.core.errors import InvalidArgumentError, MalformedSourceError, ZChunkStoreError
from zchunkstore.core.uris import display
from zchunkstore.sources.fetcher import Access
from zchunkstore.sources.threads import CORES

Outcome = tuple[str, bytes | ZChunkStoreError]

_WORTH_STARTING = {Forked: 0.1, Spawned: 1.0}
"""Seconds of work that must be left."""
_SECONDS_A_BATCH = 0.05
_SHARED_SCHEMES = ("file", "http", "https", "s3", "gs", "gcs", "az", "abfs")
_REMOTE_WORKERS = 8


def scan_one(uri: str, recipe: Recipe, access: Access) -> Outcome:
    try:
        writer = BundleWriter()
        return uri, writer.finish(writer.member(scan_member(uri, recipe, access)))
    except ZChunkStoreError as error:
        return uri, error


def scan_batch(uris: Sequence[str], recipe: Recipe, access: Access) -> list[Outcome]:
    return [scan_one(uri, recipe, access) for uri in uris]


def on_executor(
    executor: Any, uris: Sequence[str], recipe: Recipe, access: Access
) -> Iterator[Outcome]:
    """`executor` is from `concurrent.futures`, or a Dask client."""
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)
    if not hasattr(executor, "submit"):
        raise InvalidArgumentError(f"{executor!r} is neither an executor nor a Dask client")
    size = min(len(uris) // 64 + 1, 32)
    batches = (uris[at : at + size] for at in range(0, len(uris), size))
    futures = {executor.submit(scan_batch, batch, recipe, access): batch for batch in batches}
    try:
        for future in as_completed(futures):
            batch = futures.pop(future)
            if (error := future.exception()) is None:
                yield from future.result()
            else:
                yield from ((uri, _lost(uri, repr(error))) for uri in batch)
    finally:
        for future in futures:
            future.cancel()


def _lost(uri: str, cause: str) -> ZChunkStoreError:
    return MalformedSourceError(f"{display(uri)}: the worker that was to scan it failed ({cause})")


def on_this_machine(
    workers: int | None, uris: Sequence[str], recipe: Recipe, access: Access
) -> Iterator[Outcome]:
    """This process scans too, and by default calls for help only if the work is long enough."""
    schemes = {uri.partition(":")[0] for uri in uris}
    count = workers or (CORES if schemes == {"file"} else max(CORES, _REMOTE_WORKERS))
    helpers = _Helpers(uris, recipe, access)
    may_start = count > 1 and schemes <= set(_SHARED_SCHEMES) and not hasattr(sys, "frozen")
    seconds: list[float] = []
    try:
        for _ in uris:
            # The first scan includes importing the scanner, so it says little about the rest.
            typical = min(seconds[-3:]) if len(seconds) > 1 or sum(seconds) > 2 else 0
            work = float("inf") if workers else typical * len(helpers.waiting)
            if may_start and work > _WORTH_STARTING[Forked]:
                kind = Forked if schemes == {"file"} and can_fork() else Spawned
                if work > _WORTH_STARTING[kind]:
                    helpers.start(kind, min(count, len(helpers.waiting)) - 1)
                    may_start = False
            start = time.perf_counter()
            yield helpers.next_outcome()
            seconds.append(time.perf_counter() - start)
    finally:
        helpers.stop()


def _answers(recipe: Recipe, access: Access, uris: Sequence[str]) -> Iterator[bytes | None]:
    for uri in uris:
        outcome = scan_one(uri, recipe, access)[1]
        yield outcome if isinstance(outcome, bytes) else None


class _Helpers:
    def __init__(self, uris: Sequence[str], recipe: Recipe, access: Access) -> None:
        self.waiting, self.job = deque(uris), (recipe, access)
        self.done: SimpleQueue[Outcome | str] = SimpleQueue()
        """Outcomes, and the files that a helper leaves to this process."""
        self.running: list[tuple[Process, threading.Thread]] = []

    def next_outcome(self) -> Outcome:
        mine = self._take(1) if self.done.empty() else []
        found = mine[0] if mine else self.done.get()
        return scan_one(found, *self.job) if isinstance(found, str) else found

    def _take(self, count: int) -> list[str]:
        taken = []
        with suppress(IndexError):
            for _ in range(count):
                taken.append(self.waiting.popleft())
        return taken

    def start(self, kind: type[Forked | Spawned], count: int) -> None:
        """Where options cannot be sent or no process can start, this one does all the work."""
        processes = []
        with suppress(OSError, pickle.PicklingError, TypeError, AttributeError):
            for _ in range(count):
                processes.append(kind(partial(_answers, *self.job)))
        for process in processes:
            thread = threading.Thread(target=self._drive, args=(process,), daemon=True)
            self.running.append((process, thread))
            thread.start()

    def _drive(self, process: Process) -> None:
        batch: list[str] = []
        try:
            process.receive()
            size = 1
            while batch := self._take(min(size, len(self.waiting) // 8 + 1)):
                start, count = time.perf_counter(), len(batch)
                process.send(batch)
                while batch:
                    data = process.receive()
                    uri = batch.pop(0)
                    # A failure is tried again here, where codecs may have been registered.
                    self.done.put((uri, data) if data else uri)
                size = int(_SECONDS_A_BATCH * count / (time.perf_counter() - start)) + 1
        except (OSError, EOFError, pickle.UnpicklingError):
            if batch:
                self.done.put((batch[0], _lost(batch[0], "it crashed or was killed")))
            for uri in batch[1:]:
                self.done.put(uri)

    def stop(self) -> None:
        self.waiting.clear()
        for process, thread in self.running:
            process.kill()
            thread.join()
            process.close()
