"""`.retired`: copies of overwritten chunks, for readers of the state before a commit."""

import time
from collections.abc import Iterator, Mapping

from zchunkstore.collection.folder import Folder, flat

RETIRED = ".retired"
PERIOD = 60
"""Seconds. Copies are filed by period, so that one listing finds those that have expired."""


def chunk_copy(chunk: str, checksum: int) -> str:
    return f"{flat(chunk)}-{checksum:08x}"


def retire(folder: Folder, path: str, copies: Mapping[str, bytes]) -> None:
    folder.put_all(f"{RETIRED}/{int(time.time()) // PERIOD * PERIOD}/{flat(path)}", copies)


def periods(folder: Folder) -> list[int]:
    """When each period began, newest first."""
    names = (name.removesuffix("/") for name in folder.names_if_listable(RETIRED))
    return sorted((int(name) for name in names if name.isdecimal()), reverse=True)


def find_copies(folder: Folder, path: str, name: str) -> Iterator[bytes]:
    for period in periods(folder):
        if (data := folder.get_chunk(RETIRED, str(period), flat(path), name)) is not None:
            yield data
