"""Replacing, deleting and locking files on local disk."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from zchunkstore.core.errors import WriteFailedError
from zchunkstore.core.ranges import Buffer
from zchunkstore.sources.backend import LOCK_WAIT_SECONDS, still_locked
from zchunkstore.sources.local import LocalBackend, local_path


@contextmanager
def writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteFailedError(f"cannot write {path}: {error.strerror}") from error


class WritableLocalBackend(LocalBackend):
    def put(self, uri: str, data: Buffer) -> None:
        path = local_path(uri)
        folder = os.path.dirname(path)
        draft = f"{folder}/.draft-{os.urandom(8).hex()}"
        with writing(path):
            if not os.path.isdir(folder):
                os.makedirs(folder, exist_ok=True)
            try:
                with open(draft, "wb") as file:
                    file.write(data)
                os.replace(draft, path)
            except OSError:
                Path(draft).unlink(missing_ok=True)
                raise

    def delete(self, uri: str) -> None:
        path = Path(local_path(uri))
        with writing(str(path)), suppress(FileNotFoundError, NotADirectoryError):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()

    @contextmanager
    def lock(self, uri: str) -> Iterator[None]:
        """The system releases this lock when its holder dies."""
        from filelock import FileLock, Timeout

        lock = FileLock(local_path(uri))
        with writing(local_path(uri)):
            try:
                lock.acquire(LOCK_WAIT_SECONDS, poll_interval=0.01)
            except Timeout:
                raise still_locked(uri) from None
        try:
            yield
        finally:
            lock.release()
