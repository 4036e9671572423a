"""Finding the fields of a file, from the headers of their sections alone."""

import re
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from zchunkstore.arrays.format_codecs.grib import BITMAP_AS_BEFORE, BITMAP_FOLLOWS, END
from zchunkstore.core.errors import MalformedSourceError, ZChunkStoreError
from zchunkstore.formats.grib.headers import Headers
from zchunkstore.formats.source_file import SourceFile
from zchunkstore.sources.threads import run_all

Read = Callable[[int, int], bytes]

_START = re.compile(rb"GRIB...[\x01\x02]", re.DOTALL)
_LISTED_OFFSET = re.compile(rb'^[\d.]+:(\d+):|"_offset": *(\d+)', re.MULTILINE)
_SEARCHED_AT_ONCE = 2**16
_WINDOW = 2**10
_INDEX_ABOVE = 2**20
_SMALL_MESSAGE = 2**14
_MAY_FOLLOW = {0: (1,), 1: (2, 3), 2: (3,), 3: (4,), 4: (5,), 5: (6,), 6: (7,), 7: (2, 3, 4)}
_LARGE, _LARGE_UNIT = 0x800000, 120


class Field(NamedTuple):
    offset: int
    size: int
    """A whole message, or in one of several fields, the sections that this field needs."""
    is_whole: bool
    headers: Headers


Message = tuple[int, list[Field]]
"""Its size and its fields."""


def find_fields(file: SourceFile) -> Iterator[Field]:
    listed = _listed_messages(file)
    with file.open() as handle:

        def read(offset: int, size: int) -> bytes:
            file.require(offset, size)
            handle.seek(offset)
            return handle.read(size)

        at: int | None = 0
        while (
            at is not None
            and (at := at if at in listed else _next(read, at, file.size)) is not None
        ):
            size, fields = listed.get(at) or _message(read, at)
            yield from fields
            at += size


def _next(read: Read, at: int, end: int) -> int | None:
    """Where the next message starts. Bulletin headers and padding may lie between messages."""
    length = 8
    while at < end:
        block = read(at, min(length, end - at))
        if found := _START.search(block):
            return at + found.start()
        if at + len(block) == end:
            if b"GRIB" in block[-7:] or (length == 8 and b"GRIB".startswith(block)):
                raise _damaged(at, "is cut short")
            break
        at, length = at + len(block) - 7, _SEARCHED_AT_ONCE
    return None


def _damaged(offset: int, how: str) -> MalformedSourceError:
    return MalformedSourceError(
        f"it is truncated or damaged: the GRIB message at byte {offset} {how}. Get a whole copy"
    )


def _message(read: Read, at: int) -> Message:
    head = read(at, 16)
    if not _START.match(head):
        raise _damaged(at, "is not there")
    size, fields = (_edition1 if head[7] == 1 else _edition2)(read, at, head)
    if size < 32 or read(at + size - 4, 4) != END:
        raise _damaged(at, "does not end in 7777")
    return size, fields


def _edition1(read: Read, at: int, head: bytes) -> Message:
    size, product = int.from_bytes(head[4:7]), read(at + 8, int.from_bytes(head[8:11]))
    if len(product) < 28:
        raise _damaged(at, "has no product definition")
    position = at + 8 + len(product)
    grid = read(position, int.from_bytes(read(position, 3))) if product[7] & 0x80 else b""
    if size & _LARGE:
        # ECMWF counts a long message in units of 120 bytes, and says so by a tiny data section.
        position += len(grid)
        position += int.from_bytes(read(position, 3)) if product[7] & 0x40 else 0
        if (excess := int.from_bytes(read(position, 3))) < _LARGE_UNIT:
            size = (size - _LARGE) * _LARGE_UNIT - excess + len(END)
    return size, [Field(at, size, True, Headers(1, 0, b"", b"", grid, product))]


def _edition2(read: Read, at: int, head: bytes) -> Message:
    size = int.from_bytes(head[8:])
    position, end = at + 16, at + size - len(END)
    latest, number, fields = {2: b""}, 0, []
    start = with_bitmap = position
    while position < end:
        length, following, indicator = struct.unpack(">IBB", read(position, 6))
        if following not in _MAY_FOLLOW[number] or not 5 <= length <= end - position:
            raise _damaged(at, f"has no proper section after section {number}")
        number = following
        if number <= 4:
            latest[number], start = read(position, length), position
        elif number == 6 and indicator == BITMAP_FOLLOWS:
            with_bitmap = start
        elif number == 6 and indicator == BITMAP_AS_BEFORE:
            start = with_bitmap
        position += length
        if number == 7:
            headers = Headers(2, head[6], latest[1], latest[2], latest[3], latest[4])
            fields.append(Field(start, position - start, False, headers))
    if number != 7:
        raise _damaged(at, "has no data section")
    return size, fields if len(fields) > 1 else [Field(at, size, True, fields[0].headers)]


def _listed_messages(file: SourceFile) -> dict[int, Message]:
    """The messages that an index beside a remote file points to, all fetched at once.

    The index is only a hint. What it leaves out or gets wrong is found by walking the file.
    """
    medium = file.fetcher.medium(file.ref)
    if not medium.remote or file.ref.stream or file.size < _INDEX_ABOVE:
        return {}
    offsets = sorted({int(a or b) for a, b in _LISTED_OFFSET.findall(_index_text(file))})
    if len(offsets) * _SMALL_MESSAGE > file.size:
        return {}

    def attempt(offset: int) -> Message | None:
        try:
            return _message(_Window(file).read, offset)
        except MalformedSourceError:
            return None

    found = zip(offsets, run_all(attempt, offsets, medium.in_flight), strict=True)
    return {offset: message for offset, message in found if message}


def _index_text(file: SourceFile) -> bytes:
    """wgrib's inventory or ECMWF's."""
    for name in (f"{file.name}.idx", f"{file.name.rpartition('.')[0]}.index"):
        try:
            if (index := file.find(name)) and index.size < file.size:
                return index.read(0, index.size)
        except ZChunkStoreError:
            continue  # Object stores answer 403 for what is not there.
    return b""


class _Window:
    """Reads a little ahead, where the file's own cache would fetch much of each message."""

    def __init__(self, file: SourceFile) -> None:
        self.file, self.start, self.data = file, 0, b""

    def read(self, offset: int, size: int) -> bytes:
        if not self.start <= offset <= self.start + len(self.data) - size:
            self.file.require(offset, size)
            length = min(size + _WINDOW, self.file.size - offset)
            self.start, self.data = offset, bytes(self.file.read_many([(offset, length)])[0])
        return self.data[offset - self.start : offset - self.start + size]
