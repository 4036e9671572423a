"""A lock for storage that has none: a small object that its holder keeps rewriting.

One that has not changed for LEASE_SECONDS, by the waiter's own clock, is taken over. So a killed
holder blocks nobody for long, and no two clocks have to agree.
"""

import os
import random
import threading
import time
from contextlib import suppress
from typing import Protocol

from zchunkstore.core.errors import ConflictError, ZChunkStoreError
from zchunkstore.core.uris import display, parent
from zchunkstore.sources.backend import LOCK_WAIT_SECONDS, still_locked

LEASE_SECONDS = 10.0

_held: set["Lease"] = set()
os.register_at_fork(after_in_child=_held.clear)


class Swapping(Protocol):
    def get(self, uri: str, limit: int) -> bytes | None: ...

    def delete(self, uri: str) -> None: ...

    def swap(self, uri: str, expected: bytes | None, data: bytes) -> bool:
        """Write `data` only if the file holds `expected`, or for None, only if it is absent."""


def require_leases(uri: str) -> None:
    """Stop a writer that was paused for so long that another took its lock."""
    for lease in list(_held):
        if uri.startswith(lease.guarded) and not lease.renew(if_older=LEASE_SECONDS / 2):
            raise ConflictError(
                f"another writer took the lock {display(lease.uri)} meanwhile. Run this again"
            )


class Lease:
    def __init__(self, storage: Swapping, uri: str) -> None:
        self.storage, self.uri = storage, uri
        self.guarded = parent(uri).removesuffix(".locks/")
        """The folder that the lock is for: its own, or the one above a folder of locks."""
        self._token: bytes | None = None
        self._renewed = 0.0
        self._renewing = threading.Lock()
        self._released = threading.Event()

    def _claim(self, expected: bytes | None) -> bool:
        token, started = os.urandom(16).hex().encode(), time.monotonic()
        won = self.storage.swap(self.uri, expected, token)
        self._token, self._renewed = token if won else None, started
        return won

    def __enter__(self) -> "Lease":
        seen, since, wait, started = None, 0.0, 0.01, time.monotonic()
        while True:
            current = self.storage.get(self.uri, 2**16)
            if current != seen:
                seen, since = current, time.monotonic()
            free = current is None or time.monotonic() - since > LEASE_SECONDS
            if free and self._claim(current):
                break
            if time.monotonic() - started > LOCK_WAIT_SECONDS:
                raise still_locked(self.uri)
            time.sleep(random.uniform(wait / 2, wait))
            wait = min(2 * wait, LEASE_SECONDS / 20)
        self._released = threading.Event()
        threading.Thread(target=self._keep, args=(self._released,), daemon=True).start()
        _held.add(self)
        return self

    def renew(self, if_older: float = 0.0) -> bool:
        """Whether the lock is still ours."""
        with self._renewing:
            if self._token is not None and time.monotonic() - self._renewed >= if_older:
                self._claim(self._token)
            return self._token is not None

    def _keep(self, released: threading.Event) -> None:
        while not released.wait(LEASE_SECONDS / 5):
            with suppress(ZChunkStoreError):
                self.renew()

    def __exit__(self, *_: object) -> None:
        self._released.set()
        _held.discard(self)
        # A lock that cannot be removed runs out by itself.
        with suppress(ZChunkStoreError):
            ours = self.renew(if_older=LEASE_SECONDS / 2)
            with self._renewing:
                self._token = None
            if ours:
                self.storage.delete(self.uri)
