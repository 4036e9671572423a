"""Helper processes that work in any script.

multiprocessing would either import the caller's script again, or fork while threads are running.
Ours are forked only when no thread can be holding a lock, and are otherwise fresh interpreters.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

Work = Callable[[Any], Iterator[Any]]
"""Turns a request into answers."""

_START = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from zchunkstore.combine.processes import serve_spawned; serve_spawned()"
)


def can_fork() -> bool:
    """Whether every other thread is a pool's, or a library's that sleeps until it is called."""
    frames = sys._current_frames()

    def is_idle(thread: threading.Thread) -> bool:
        if thread.name in ("zarr_io", "fsspecIO") or type(thread).__name__ == "TMonitor":
            return True
        frame = frames.get(thread.ident or 0)
        return (
            frame is not None
            and frame.f_globals.get("__name__") == "concurrent.futures.thread"
            and frame.f_code.co_name == "_worker"
        )

    others = (one for one in threading.enumerate() if one is not threading.current_thread())
    return sys.platform == "linux" and all(map(is_idle, others))


class Process:
    """It ends when its input does, so it cannot outlive the caller."""

    requests: IO[bytes]
    answers: IO[bytes]

    def send(self, request: Any) -> None:
        _send(self.requests, request)

    def receive(self) -> Any:
        """The first answer only says that it is ready."""
        return pickle.load(self.answers)

    def kill(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        for pipe in (self.requests, self.answers):
            with suppress(OSError):
                pipe.close()


class Spawned(Process):
    def __init__(self, work: Work) -> None:
        greeting = pickle.dumps(sys.path) + pickle.dumps(work)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )
        assert self._process.stdin and self._process.stdout
        self.requests, self.answers = self._process.stdin, self._process.stdout
        self.requests.write(greeting)
        self.requests.flush()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


class Forked(Process):
    def __init__(self, work: Work) -> None:
        (their_input, requests), (answers, their_output) = os.pipe(), os.pipe()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self._pid = os.fork()  # Python warns of any thread, even those that `can_fork` allows.
        if not self._pid:
            try:
                os.close(requests)
                os.close(answers)
                _serve(work, os.fdopen(their_input, "rb"), os.fdopen(their_output, "wb"))
            finally:
                os._exit(1)
        os.close(their_input)
        os.close(their_output)
        self.requests, self.answers = os.fdopen(requests, "wb"), os.fdopen(answers, "rb")

    def kill(self) -> None:
        with suppress(ChildProcessError):  # The caller may reap its children by itself.
            if not os.waitpid(self._pid, os.WNOHANG)[0]:
                os.kill(self._pid, signal.SIGKILL)
                os.waitpid(self._pid, 0)


def _send(pipe: IO[bytes], message: Any) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def serve_spawned() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not end up among the answers.
    _serve(pickle.load(sys.stdin.buffer), sys.stdin.buffer, answers)


def _serve(work: Work, requests: IO[bytes], answers: IO[bytes]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(EOFError, BrokenPipeError):
        _send(answers, None)
        while True:
            for answer in work(pickle.load(requests)):
                _send(answers, answer)
    os._exit(0)
