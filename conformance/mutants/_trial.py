"""Running cases against a changed library, in a child of a process that has loaded the rest."""

import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import SourceFileLoader
from multiprocessing.connection import Connection
from pathlib import Path
from types import CodeType
from typing import Any

from conformance.mutants import LIBRARY
from zchunkstore_conformance.adapting import answer, strict_json
from zchunkstore_conformance.cases import Case
from zchunkstore_conformance.execution import Outcome, run_case
from zchunkstore_conformance.process import AdapterError, Identity
from zchunkstore_conformance.resources import Json
from zchunkstore_conformance.workspace import staged

SECONDS_A_REPLY = 15
Failure = tuple[str, str]
"""A case's ID, and how it went wrong."""


class _TimeUp(BaseException):
    """Not an Exception, so that the library cannot take it for a failed request."""


def _time_up(*_: object) -> None:
    raise _TimeUp


class _LoadedAdapter:
    def __init__(self) -> None:
        self.module = import_module("zchunkstore.adapter")
        self.operations = self.module.operations()
        self.identity = Identity.of(self.ask({"op": "hello"}))

    def ask(self, request: Json) -> Json:
        signal.alarm(SECONDS_A_REPLY)
        try:
            reply = answer({"id": 0, **request}, self.operations, self.module.error_code)
        except _TimeUp:
            raise AdapterError(f"no answer within {SECONDS_A_REPLY} s") from None
        finally:
            signal.alarm(0)
        return dict(strict_json(reply))


def _compiled(text: str, path: Path) -> CodeType:
    return compile(text, path, "exec", dont_inherit=True)


@cache
def compiled_library() -> dict[Path, CodeType]:
    """Called before forking, so that no child compiles more than it changes."""
    return {path: _compiled(path.read_text("utf-8"), path) for path in LIBRARY.rglob("*.py")}


def _load_changed(sources: dict[Path, str]) -> None:
    """Forget the library, so that it is imported anew, with `sources` in place of its files."""
    original = SourceFileLoader.get_code
    code = compiled_library() | {path: _compiled(text, path) for path, text in sources.items()}

    def get_code(loader: Any, name: str) -> Any:
        return code.get(Path(loader.path)) or original(loader, name)

    SourceFileLoader.get_code = get_code  # type: ignore[assignment,method-assign]
    for name in [name for name in sys.modules if name.partition(".")[0] == "zchunkstore"]:
        del sys.modules[name]


def failures(sources: dict[Path, str], cases: Sequence[Case], first_only: bool) -> list[Failure]:
    """Call this in a child only: it changes how the process imports."""
    signal.signal(signal.SIGALRM, _time_up)
    warnings.simplefilter("ignore")
    _load_changed(sources)
    adapter, found = _LoadedAdapter(), []
    with staged() as stage:
        for case in cases:
            result = run_case(case, adapter, stage)
            if result.outcome is not Outcome.PASS:
                found.append((case.id, result.detail))
                if first_only:
                    break
    return found


def start(work: Callable[[], Any]) -> tuple[Connection, int]:
    """Fork. The connection gives what `work` returns or raises, or ends if the child dies."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    sys.stdout.flush()
    if child := os.fork():
        sender.close()
        return receiver, child
    try:
        sender.send(work())
    except Exception as error:
        sender.send(RuntimeError(f"{type(error).__name__}: {error}"))
    finally:
        os._exit(0)
