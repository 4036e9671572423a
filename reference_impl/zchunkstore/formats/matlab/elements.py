"""The tagged data elements of a version 5 MAT-file."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from zchunkstore.core.errors import MalformedSourceError
from zchunkstore.core.ranges import Values
from zchunkstore.dataset.datatypes import DType
from zchunkstore.formats.source_file import SourceFile

MATRIX, COMPRESSED, UTF8 = 14, 15, 16
_NUMBERS = {
    1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8",
    UTF8: "u1", 17: "u2", 18: "u4",
}  # fmt: skip


@dataclass(frozen=True)
class Element:
    file: SourceFile
    byte_order: str
    kind: int
    offset: int
    size: int

    @property
    def dtype(self) -> DType:
        if self.kind not in _NUMBERS:
            raise MalformedSourceError(f"it is damaged: numbers cannot have the type {self.kind}")
        return np.dtype(self.byte_order + _NUMBERS[self.kind])

    @property
    def count(self) -> int:
        return self.size // self.dtype.itemsize

    def read(self) -> bytes:
        return self.file.read(self.offset, self.size)

    def values(self) -> Values:
        return np.frombuffer(self.read(), self.dtype)

    def text(self) -> str:
        return self.read().decode(errors="replace")

    def __iter__(self) -> Iterator["Element"]:
        """The elements that this one holds."""
        at, end = self.offset, self.offset + self.size
        while at + 8 <= end:
            kind, size = struct.unpack(f"{self.byte_order}II", self.file.read(at, 8))
            if kind >> 16:  # Up to four bytes of data share the tag's eight.
                yield Element(self.file, self.byte_order, kind & 0xFFFF, at + 4, min(kind >> 16, 4))
                at += 8
                continue
            # Some writers overstate the size of a matrix, so only data is held to its size.
            if kind != MATRIX:
                self.file.require(at + 8, size)
            yield Element(self.file, self.byte_order, kind, at + 8, size)
            at += 8 + size + (0 if kind == COMPRESSED else -size % 8)

    def inflated(self) -> "Element":
        plain = self.file.inflated("zlib", self.offset, self.size)
        return take(iter(Element(plain, self.byte_order, MATRIX, 0, plain.size)))


def take(elements: Iterator[Element]) -> Element:
    for element in elements:
        return element
    raise MalformedSourceError("it is truncated or damaged: a variable ends too early")
