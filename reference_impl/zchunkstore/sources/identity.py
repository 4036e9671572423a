"""Recording what a source is, so that a later change shows."""

from dataclasses import replace

import numpy as np
from deflate import crc32

from zchunkstore.core.source import Checksums, Source
from zchunkstore.sources.fetcher import Fetcher
from zchunkstore.sources.threads import run_all

BLOCK_SIZE = 64 * 2**10
DEFAULT_CHECKSUM_LIMIT = 256 * 2**20


def sealed(fetcher: Fetcher, source: Source, checksums: bool | None) -> Source:
    """`source`, identified before it was scanned, as the manifest records it.

    Fails if the file has changed since. `checksums=None` sums local files up to the limit.
    """
    size, medium = source.size or 0, fetcher.medium(source)
    if checksums is None:
        checksums = not medium.remote and size <= DEFAULT_CHECKSUM_LIMIT
    if not checksums:
        fetcher.read(source, [])
        return source

    def sums(offset: int) -> list[int]:
        data = memoryview(fetcher.read(source, [(offset, min(2**20, size - offset))])[0])
        return [crc32(data[at : at + BLOCK_SIZE]) for at in range(0, len(data), BLOCK_SIZE)]

    values = [
        value for run in run_all(sums, range(0, size, 2**20), medium.in_flight) for value in run
    ]
    return replace(source, checksums=Checksums(BLOCK_SIZE, np.array(values, "<u4").tobytes()))
