"""Finished scans, kept until the dataset is written, so that a second try repeats none."""

import hashlib
import os
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from zchunkstore import __version__
from zchunkstore.combine.recipe import Recipe
from zchunkstore.sources.local import local_path

_HEADER = struct.Struct("<QI")


class Journal:
    """A hidden file beside a local target, else in the user's cache. Losing it loses only time."""

    def __init__(self, target: str, recipe: Recipe) -> None:
        self._salt = zlib.crc32(repr((__version__, recipe)).encode())
        if target.startswith("file:"):
            path = Path(local_path(target))
            self.path = path.with_name(f".{path.name[:200]}.zscans")
        else:
            cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "zchunkstore")
            self.path = cache / f"{hashlib.sha256(target.encode()).hexdigest()[:32]}.zscans"
        self._intact = 0

    def entries(self) -> Iterator[bytes]:
        """Up to the first that is torn, or was made with other options."""
        with suppress(OSError), open(self.path, "rb") as file:
            end = os.fstat(file.fileno()).st_size
            while len(header := file.read(_HEADER.size)) == _HEADER.size:
                size, checksum = _HEADER.unpack(header)
                data = file.read(min(size, end))
                if zlib.crc32(data, self._salt) != checksum:
                    return
                self._intact = file.tell()
                yield data

    @contextmanager
    def appending(self) -> Iterator[Callable[[bytes], None]]:
        file = None
        with suppress(OSError):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            file = open(self.path, "ab", buffering=0)  # noqa: SIM115 (closed below)
            file.truncate(self._intact)

        def append(data: bytes) -> None:
            with suppress(OSError):
                if file:
                    file.write(_HEADER.pack(len(data), zlib.crc32(data, self._salt)) + data)

        try:
            yield append
        finally:
            if file:
                is_empty = not os.fstat(file.fileno()).st_size
                file.close()
                if is_empty:
                    self.discard()

    def discard(self) -> None:
        with suppress(OSError):
            self.path.unlink()
