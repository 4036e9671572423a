"""Where something is written: what may be replaced, and folders that appear whole or not at all."""

import ctypes
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from zchunkstore.core.errors import InvalidArgumentError, TargetExistsError
from zchunkstore.core.uris import display
from zchunkstore.sources.local_writing import writing

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def require_replaceable(uri: str, kind: str, *, is_that: bool, overwrite: bool) -> None:
    """Something is at `uri`. Only a thing of the `kind` that is being written may make way."""
    if not is_that:
        raise TargetExistsError(f"{display(uri)} exists and is not {kind}. Pick another name")
    if not overwrite:
        raise TargetExistsError(
            f"{display(uri)} exists. To replace it, pass --overwrite (overwrite=True)"
        )


def require_outside(target: str, inputs: Iterable[str]) -> None:
    for uri in inputs:
        if f"{uri}/".startswith(f"{target.rstrip('/')}/"):
            raise InvalidArgumentError(
                f"writing to {display(target)} would destroy {display(uri)}, "
                "which is being read. Pick another name"
            )


@contextmanager
def drafted_folder(path: str, *, replacing: bool = False) -> Iterator[str]:
    """A hidden folder to fill, which becomes the folder `path` only if all goes well."""
    draft = os.path.join(os.path.dirname(path), f".draft-{os.urandom(8).hex()}")
    try:
        with writing(path):
            os.makedirs(draft)
            yield draft
            if replacing:
                _exchange(draft, path)
            elif os.path.exists(path) and os.listdir(path):
                raise TargetExistsError(f"{path} appeared while it was being written")
            else:
                os.rename(draft, path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _exchange(new: str, old: str) -> None:
    """In one step on Linux's local file systems. Elsewhere `old` is absent for an instant."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    names = _AT_FDCWD, os.fsencode(new), _AT_FDCWD, os.fsencode(old)
    if rename is not None and rename(*names, _RENAME_EXCHANGE) == 0:
        return
    os.rename(old, aside := f"{new}-old")
    try:
        os.rename(new, old)
    finally:
        os.rename(aside, new if os.path.exists(old) else old)
