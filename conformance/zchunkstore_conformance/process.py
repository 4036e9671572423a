"""The adapter: one long-lived process that speaks JSON lines."""

import json
import os
import queue
import shlex
import signal
import subprocess
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import IO, Any, Protocol, Self

from zchunkstore_conformance.cases import Case
from zchunkstore_conformance.matching import shown
from zchunkstore_conformance.resources import Json

PROTOCOL = 1
_LONGEST_LINE = 2**26
_STARTUP_SECONDS = 60.0
_MOST_SILENCES = 10


class AdapterError(Exception):
    """The adapter crashed, hung or broke the protocol."""


@dataclass(frozen=True)
class Identity:
    """What an adapter says of itself in the handshake."""

    name: str
    version: str
    profiles: list[str]
    error_codes: bool = True
    rules: list[str] | None = None
    """Patterns, if only some rules of those profiles are claimed."""

    def claims(self, case: Case) -> bool:
        patterns = ["*"] if self.rules is None else self.rules
        return case.profile in self.profiles and all(
            any(fnmatchcase(rule, pattern) for pattern in patterns) for rule in case.rules
        )

    @classmethod
    def of(cls, reply: Json) -> "Identity":
        result = reply.get("result", {})
        profiles = result.get("profiles")
        if (
            result.get("protocol") != PROTOCOL
            or not all(isinstance(result.get(name), str) for name in ("name", "version"))
            or not all(map(_is_texts, (profiles, result.get("rules", []))))
        ):
            raise AdapterError(
                f"the answer to `hello` needs protocol {PROTOCOL}, a name, a version and "
                f"a list of profiles, but was {shown(reply)}"
            )
        codes = result.get("error_codes") is not False
        return cls(result["name"], result["version"], profiles, codes, result.get("rules"))


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


class Adapter(Protocol):
    identity: Identity

    def ask(self, request: Json) -> Json:
        """A reply that has one of `result`, `error` and `unsupported`."""


def checked_reply(line: bytes, number: int) -> Json:
    try:
        reply: Any = json.loads(line)
    except (ValueError, RecursionError):
        raise AdapterError(
            f"the adapter wrote a line that is not JSON (logs go to standard error): {line!r:.200}"
        ) from None
    kinds = {"result": dict, "error": dict, "unsupported": str, "crash": str}
    present = [name for name in kinds if isinstance(reply, dict) and name in reply]
    if len(present) != 1 or not isinstance(reply[present[0]], kinds[present[0]]):
        raise AdapterError(f"a reply needs exactly one of {', '.join(kinds)}: {shown(reply)}")
    if reply.get("id") != number:
        raise AdapterError(f"expected the reply to request {number}, got {shown(reply)}")
    return dict(reply)


class AdapterProcess:
    """Starts `command` on entering a `with` block, and again after each crash or time-out."""

    def __init__(self, command: str, timeout: float = 30.0) -> None:
        self.command, self.timeout = command, timeout
        self._process: subprocess.Popen[bytes] | None = None
        self._number = 0
        self._silences = 0

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop(grace=2.0)

    def ask(self, request: Json) -> Json:
        if self._silences >= _MOST_SILENCES:
            raise AdapterError(f"not run, after {_MOST_SILENCES} time-outs in a row")
        if self._process is None:
            self._start()
        reply = self._exchange(request, self.timeout)
        self._silences = 0
        return reply

    def _start(self) -> None:
        try:
            words = shlex.split(self.command, posix=os.name == "posix")
            process = subprocess.Popen(
                words or [""], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                stderr=subprocess.PIPE, start_new_session=True,
            )  # fmt: skip
        except (OSError, ValueError) as error:
            raise AdapterError(f"cannot start {self.command!r}: {error}") from None
        self._process = process
        self._requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._replies: queue.Queue[bytes] = queue.Queue(maxsize=4)
        self._log: deque[bytes] = deque(maxlen=15)
        self._logger = _in_background(_keep_tail, process.stderr, self._log)
        _in_background(_feed, process.stdin, self._requests)
        _in_background(_collect, process.stdout, self._replies)
        hello = {"op": "hello", "protocol": PROTOCOL}
        reply = self._exchange(hello, max(self.timeout, _STARTUP_SECONDS))
        try:
            self.identity = Identity.of(reply)
        except AdapterError:
            self._stop()
            raise

    def _exchange(self, request: Json, timeout: float) -> Json:
        self._number += 1
        self._requests.put(json.dumps({"id": self._number, **request}).encode() + b"\n")
        try:
            if line := self._replies.get(timeout=timeout):
                return checked_reply(line, self._number)
            problem = f"the adapter ended with status {self._stop(grace=1.0)} before it answered"
        except queue.Empty:
            self._silences += 1
            problem = f"the adapter did not answer within {timeout:g} s"
        except AdapterError as error:
            problem = str(error)
        except BaseException:
            self._stop()
            raise
        self._stop()
        self._logger.join(1.0)
        log = b"".join(self._log).decode(errors="replace").rstrip()
        raise AdapterError(f"{problem}. Its standard error ends:\n{log}" if log else problem)

    def _stop(self, grace: float = 0.0) -> int | None:
        process, self._process = self._process, None
        if process is None:
            return None
        self._requests.put(b"")
        with suppress(subprocess.TimeoutExpired):
            process.wait(grace)
        if process.returncode is None:
            # The adapter leads its own group, which holds whatever a wrapper script started.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
        return process.wait()


def _in_background(function: Any, *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _feed(stream: IO[bytes], requests: queue.SimpleQueue[bytes]) -> None:
    with suppress(OSError), stream:
        while line := requests.get():
            stream.write(line)
            stream.flush()


def _collect(stream: IO[bytes], replies: queue.Queue[bytes]) -> None:
    with stream:
        while line := stream.readline(_LONGEST_LINE):
            replies.put(line)
    replies.put(b"")


def _keep_tail(stream: IO[bytes], log: deque[bytes]) -> None:
    with stream:
        while line := stream.readline(1000):
            log.append(line)
