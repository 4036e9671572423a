"""Tables of plain references, read straight from the text: far quicker than a JSON parser."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from zchunkstore.core.documents import Json, parse_json
from zchunkstore.core.errors import ZChunkStoreError
from zchunkstore.core.keys import INDEX, Shape
from zchunkstore.core.manifest import Manifest
from zchunkstore.dataset.plain_tables import checked_table, key_pattern

_SPACE = r"[ \t\r\n]*+"
_OPENING = re.compile(f',{_SPACE}"chunks"{_SPACE}:{_SPACE}{{'.encode())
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
        return None if table is None else replace(manifest, chunks=table)


def split_table(data: bytes, grid: Shape) -> tuple[Json, CompactTable] | None:
    """The manifest with an empty table, and the table's text. None if it is spelled otherwise."""
    if not grid or len(data) < _SHORTEST or not (opening := _OPENING.search(data)):
        return None
    head, tail = data[: opening.end()], data[opening.end() :]
    if not _table_pattern(len(grid), "").fullmatch(tail):
        if not _table_pattern(len(grid), _SPACE).fullmatch(tail):
            return None
        tail = tail.translate(None, b" \t\r\n")
    with suppress(ZChunkStoreError):
        if "zchunkstore" in (document := parse_json(head + b"}}")):
            return document, CompactTable(tail, grid)
    return None


@cache
def _table_pattern(rank: int, gap: str) -> re.Pattern[bytes]:
    """Plain references up to the end of the document, with `gap` between their tokens."""
    source = f'(?:"source" : {INDEX} , )?+'
    entry = f' "{key_pattern(rank)}" : {{ {source}"offset" : {INDEX} , "size" : {INDEX} }} '
    return re.compile(f"(?:{entry},)*+{entry}}} }} ".replace(" ", gap).encode())
