"""The main header of a codestream, and where its tiles are."""

import struct
from collections.abc import Iterator
from itertools import accumulate

from zchunkstore.arrays.format_codecs.jpeg2000 import END_OF_CODESTREAM, START_OF_TILE, TILE_PART
from zchunkstore.core.errors import MalformedSourceError, UnreferenceableError
from zchunkstore.formats.source_file import SourceFile

_START = b"\xff\x4f\xff\x51"
_TILE_LENGTHS, _PACKET_LENGTHS, _PACKED_HEADERS, _COMMENT = 0xFF55, 0xFF57, 0xFF60, 0xFF64
_LONGEST_HEADER = 2**24


def damaged(what: str) -> MalformedSourceError:
    return MalformedSourceError(f"it is truncated or damaged: {what}. Get a whole copy")


class Codestream:
    def __init__(self, file: SourceFile, start: int, end: int) -> None:
        self.file, self.end = file, end
        if file.read(start, 4) != _START:
            raise damaged("its codestream does not start with the image's size")
        kept, at = [_START[:2]], start + 2
        self._lengths: list[bytes] = []
        while (head := struct.unpack(">HH", file.read(at, 4)))[0] != START_OF_TILE:
            if head[0] < 0xFF00 or head[1] < 2 or at - start > _LONGEST_HEADER:
                raise damaged(f"there is no marker at byte {at}")
            if head[0] == _PACKED_HEADERS:
                raise UnreferenceableError("its tiles' packet headers are in the main header (PPM)")
            segment = file.read(at, 2 + head[1])
            if head[0] == _TILE_LENGTHS:
                self._lengths.append(segment)
            elif head[0] not in (_PACKET_LENGTHS, _COMMENT):
                kept.append(segment)
            at += len(segment)
        self.header, self.first = b"".join(kept), at
        """What every tile needs, and where the first one starts."""

    def tiles(self) -> dict[int, tuple[int, int]]:
        """For each tile, where its first part starts and its last one ends."""
        spans: dict[int, tuple[int, int]] = {}
        for tile, start, size in self._listed() or self._walked():
            spans[tile] = spans.get(tile, (start,))[0], start + size
        return spans

    def _listed(self) -> list[tuple[int, int, int]] | None:
        """The tile-parts by the TLM markers, which save a read for each, if they add up."""
        tiles: list[int] = []
        sizes = []
        for segment in sorted(self._lengths, key=lambda segment: segment[4]):
            numbered, long = segment[5] >> 4 & 3, segment[5] >> 6 & 1
            entry = struct.Struct(">" + ["", "B", "H", "3x"][numbered] + "HI"[long])
            for *tile, size in entry.iter_unpack(segment[6:]):
                tiles += tile or [len(tiles)]
                sizes.append(size)
        *starts, end = accumulate(sizes, initial=self.first)
        if not sizes or end + 2 > self.end or self.file.read(end, 2) != END_OF_CODESTREAM:
            return None
        return list(zip(tiles, starts, sizes, strict=True))

    def _walked(self) -> Iterator[tuple[int, int, int]]:
        at = self.first
        while (head := self.file.read(at, max(min(TILE_PART.size, self.end - at), 2)))[
            :2
        ] != END_OF_CODESTREAM:
            if len(head) < TILE_PART.size:
                raise damaged("its codestream has no end")
            marker, _, tile, size = TILE_PART.unpack(head)
            size = size or self.end - 2 - at
            if marker != START_OF_TILE or not TILE_PART.size <= size <= self.end - at:
                raise damaged(f"there is no whole tile-part at byte {at}")
            yield tile, at, size
            at += size
