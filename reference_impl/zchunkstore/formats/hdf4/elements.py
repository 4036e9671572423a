"""HDF4's lowest layer: elements by tag and reference number, and the ways they are stored."""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from zchunkstore.core.errors import MalformedSourceError, UnreferenceableError
from zchunkstore.core.limits import MAX_DOCUMENT_BYTES
from zchunkstore.formats.neighbours import find_file
from zchunkstore.formats.scattered import Run, joined
from zchunkstore.formats.source_file import SourceFile

Key = tuple[int, int]
"""A tag and a reference number."""

LINKED, EXTERNAL, COMPRESSED, CHUNKED = 1, 2, 3, 5

_EMPTY, _BLOCK, _SPECIAL = 1, 20, 0x4000
_SMALL = 256
_DESCRIPTOR = np.dtype([("tag", ">u2"), ("ref", ">u2"), ("offset", ">i4"), ("size", ">i4")])


class Cursor:
    """Reads big-endian fields one after another."""

    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    def fields(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(f">{layout}", self.data, self.position)
        self.position += struct.calcsize(f">{layout}")
        return values

    def number(self, layout: str = "H") -> int:
        return int(self.fields(layout)[0])

    def take(self, size: int) -> bytes:
        return bytes(self.fields(f"{size}s")[0])

    def name(self) -> str:
        return text(self.take(self.number()))


def text(data: bytes) -> str:
    return data.rstrip(b"\0").decode(errors="replace")


@dataclass(frozen=True)
class Special:
    """An element that is not simply its bytes."""

    kind: int
    header: Cursor


class Elements:
    def __init__(self, file: SourceFile) -> None:
        if not file.head.startswith(b"\x0e\x03\x13\x01"):
            raise MalformedSourceError("it does not start as an HDF4 file does")
        self.file = file
        self.places: dict[Key, tuple[int, int]] = {}
        at, room = 4, file.size
        while at:
            count, following = struct.unpack(">Hi", file.read(at, 6))
            if (room := room - 6 - count * _DESCRIPTOR.itemsize) < 0:
                raise MalformedSourceError("it is damaged: its directory runs in a circle")
            block = np.frombuffer(file.read(at + 6, count * _DESCRIPTOR.itemsize), _DESCRIPTOR)
            for tag, ref, offset, size in block.tolist():
                if tag != _EMPTY:
                    self.places[tag, ref] = (offset, size) if min(offset, size) > 0 else (0, 0)
            at = following
        # Headers are many and small, so they are fetched together.
        small = [p for p in set(self.places.values()) if p[1] <= _SMALL and sum(p) <= file.size]
        self._fetched = dict(zip(small, file.read_many(small), strict=True))

    def _bytes(self, run: Run) -> bytes:
        data = self._fetched.get(run[1:]) if run.file is self.file else None
        return run.file.read(run.offset, run.size) if data is None else bytes(data)

    def refs(self, tag: int) -> list[int]:
        return [ref for found, ref in self.places if found == tag]

    def cursor(self, tag: int, ref: int) -> Cursor:
        """An element that is stored plainly."""
        if (tag, ref) not in self.places:
            raise MalformedSourceError(f"it is damaged: it lacks the element {tag}/{ref}")
        return Cursor(self._bytes(Run(self.file, *self.places[tag, ref])))

    def special(self, tag: int, ref: int) -> Special | None:
        if (tag | _SPECIAL, ref) not in self.places:
            return None
        header = self.cursor(tag | _SPECIAL, ref)
        return Special(header.number(), header)

    def runs(self, tag: int, ref: int) -> list[Run]:
        """Where the bytes of an uncompressed element are. None are, if it was never written."""
        special = self.special(tag, ref)
        if special is None:
            offset, size = self.places.get((tag, ref), (0, 0))
            return [Run(self.file, offset, size)] if size else []
        if special.kind == LINKED:
            return self._linked(special.header)
        if special.kind != EXTERNAL:
            raise UnreferenceableError(f"it is stored in a way ({special.kind}) that is not read")
        size, offset, name_size = special.header.fields("3i")
        name = text(special.header.take(name_size))
        if (other := find_file(self.file, name)) is None:
            raise UnreferenceableError(f"its data is in {name}, which is missing")
        return [Run(other, offset, size)]

    def _linked(self, header: Cursor) -> list[Run]:
        size, block_size, count, table = header.fields("iiIH")
        runs: list[Run] = []
        seen, found = set(), 0
        while table and table not in seen and found < size:
            seen.add(table)
            table, *blocks = self.cursor(_BLOCK, table).fields(f"{count + 1}H")
            for block in blocks:
                if found >= size:
                    break
                if (_BLOCK, block) not in self.places:
                    raise UnreferenceableError("some of its linked blocks were never written")
                offset, length = self.places[_BLOCK, block]
                runs.append(Run(self.file, offset, block_size if runs else length))
                found += runs[-1].size
        if found < size or size > self.file.size:
            raise MalformedSourceError("it is damaged: a chain of linked blocks ends early")
        return joined(runs, size)

    def read(self, tag: int, ref: int) -> bytes:
        runs = self.runs(tag, ref)
        if sum(run.size for run in runs) > MAX_DOCUMENT_BYTES:
            raise UnreferenceableError("a table has more than 256 MiB")
        return b"".join(map(self._bytes, runs))
