"""Scanning many files at once: in helper processes of our own, or on the caller's executor.

Helpers are fresh interpreters that never import the caller's script. multiprocessing would either
run that script again, or fork, which is unsafe while threads are running.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any

from zchunkstore.combine.members import Recipe, scan_member
from zchunkstore.combine.records import BundleWriter
from zchunkstore.core.errors import InvalidArgumentError, MalformedSourceError, ZChunkStoreError
from zchunkstore.core.uris import display
from zchunkstore.sources.fetcher import Access
from zchunkstore.sources.threads import CORES

Outcome = tuple[str, bytes | ZChunkStoreError]

_WORTH_HELPERS = 1.0
"""Seconds of work left. A helper takes a good part of that to start."""
_SECONDS_A_BATCH = 0.05
_SHARED_SCHEMES = ("file", "http", "https", "s3", "gs", "gcs", "az", "abfs")
_REMOTE_WORKERS = 8
_START = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from zchunkstore.combine.workers import serve; serve()"
)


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
    may_start = count > 1 and schemes <= set(_SHARED_SCHEMES)
    seconds: list[float] = []
    try:
        for _ in uris:
            # The first scan includes importing the scanner, so it says little about the rest.
            typical = min(seconds[-3:]) if len(seconds) > 1 or sum(seconds) > 2 else 0
            if may_start and (workers or typical * len(helpers.waiting) > _WORTH_HELPERS):
                helpers.start(min(count, len(helpers.waiting)) - 1)
                may_start = False
            start = time.perf_counter()
            yield helpers.next_outcome()
            seconds.append(time.perf_counter() - start)
    finally:
        helpers.stop()


class _Helpers:
    def __init__(self, uris: Sequence[str], recipe: Recipe, access: Access) -> None:
        self.waiting, self.job = deque(uris), (recipe, access)
        self.done: SimpleQueue[Outcome | str] = SimpleQueue()
        """Outcomes, and the files that a helper leaves to this process."""
        self.running: list[tuple[subprocess.Popen[bytes], threading.Thread]] = []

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

    def start(self, count: int) -> None:
        """Where options cannot be sent or no process can start, this one does all the work."""
        with suppress(OSError, pickle.PicklingError, TypeError, AttributeError):
            greeting = pickle.dumps(sys.path) + pickle.dumps(self.job)
            for _ in range(0 if getattr(sys, "frozen", False) else count):
                process = subprocess.Popen(
                    [sys.executable, "-P", "-c", _START],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                )
                thread = threading.Thread(target=self._drive, args=(process, greeting), daemon=True)
                self.running.append((process, thread))
                thread.start()

    def _drive(self, process: Any, greeting: bytes) -> None:
        batch: list[str] = []
        try:
            _send(process.stdin, greeting)
            pickle.load(process.stdout)
            size = 1
            while batch := self._take(min(size, len(self.waiting) // 8 + 1)):
                start, count = time.perf_counter(), len(batch)
                _send(process.stdin, pickle.dumps(batch))
                while batch:
                    data = pickle.load(process.stdout)
                    uri = batch.pop(0)
                    # A failure is tried again here, where codecs may have been registered.
                    self.done.put((uri, data) if data else uri)
                size = int(_SECONDS_A_BATCH * count / (time.perf_counter() - start)) + 1
        except (OSError, EOFError, pickle.UnpicklingError):
            if batch:
                self.done.put((batch[0], _lost(batch[0], f"exit status {process.wait()}")))
            for uri in batch[1:]:
                self.done.put(uri)

    def stop(self) -> None:
        self.waiting.clear()
        for process, thread in self.running:
            process.kill()
            thread.join()
            with suppress(OSError), process:
                pass


def _send(pipe: IO[bytes], data: bytes) -> None:
    pipe.write(data)
    pipe.flush()


def serve() -> None:
    """A helper's life. It ends when its input does, so it cannot outlive the caller."""
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not end up among the answers.
    with suppress(EOFError, BrokenPipeError):
        recipe, access = pickle.load(sys.stdin.buffer)
        _send(answers, pickle.dumps(None))
        while True:
            for uri in pickle.load(sys.stdin.buffer):
                data = scan_one(uri, recipe, access)[1]
                _send(answers, pickle.dumps(data if isinstance(data, bytes) else None))
    os._exit(0)
