"""Tables as our writer spells them, read straight from the text: far quicker than a JSON parser."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from zchunkstore.core.documents import Json, parse_json
from zchunkstore.core.entries import checked_table, key_pattern
from zchunkstore.core.errors import ZChunkStoreError
from zchunkstore.core.keys import INDEX, Shape
from zchunkstore.core.manifest import Manifest

_OPENING = b',"chunks":{'
_DIGITS_ONLY = bytes(byte if chr(byte) in "0123456789" else ord(" ") for byte in range(256))
_SHORTEST = 1024


@dataclass(frozen=True)
class CompactTable:
    """The text of a table that is the last member of a manifest."""

    text: bytes
    grid: Shape

    def put_in(self, manifest: Manifest) -> Manifest | None:
        """`manifest`, whose own table is empty, with these chunks. None if one is not valid."""
        rank, text = len(self.grid), self.text
        sourced = b'"source"' in text
        if sourced:
            text = text.replace(b'{"o', b'{0"o')
        numbers = np.fromstring(text.translate(_DIGITS_ONLY), np.int64, sep=" ")
        rows = numbers.reshape(-1, rank + sourced + 2)
        source = rows[:, rank] if sourced else 0
        listed = manifest.chunks.load().sources
        table = checked_table(self.grid, listed, rows[:, :rank], rows[:, -2], rows[:, -1], source)
        return table and replace(manifest, chunks=table)


def split_table(data: bytes, grid: Shape) -> tuple[Json, CompactTable] | None:
    """The manifest with an empty table, and the table's text. None if it is spelled otherwise."""
    if not grid or len(data) < _SHORTEST or not data.endswith(b"}}}"):
        return None
    head, opening, tail = data.partition(_OPENING)
    key = key_pattern(len(grid))
    entry = f'"{key}":{{(?:"source":{INDEX},)?+"offset":{INDEX},"size":{INDEX}}}'
    if re.fullmatch(f"(?:{entry},)*+{entry}}}}}".encode(), tail):
        with suppress(ZChunkStoreError):
            document = parse_json(head + opening + b"}}")
            return (document, CompactTable(tail, grid)) if "zchunkstore" in document else None
    return None
