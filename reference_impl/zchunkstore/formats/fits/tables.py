"""Tables, a column as an array. Rows interleave the columns, so their chunks are strided."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from zchunkstore.core.errors import MalformedSourceError
from zchunkstore.core.grid import grid_shape
from zchunkstore.core.keys import Shape
from zchunkstore.core.manifest import Manifest, Part
from zchunkstore.core.ranges import Integers, Values
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.datatypes import DType, element_codec, scalar_json
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.building import chunked, codec, contiguous
from zchunkstore.formats.fits.headers import Unit, count
from zchunkstore.formats.source_file import SourceFile

_TYPES = {
    "L": "u1", "X": "u1", "B": "u1", "I": ">i2", "J": ">i4", "K": ">i8", "A": "S1", "E": ">f4",
    "D": ">f8", "C": ">c8", "M": ">c16", "P": ">i4", "Q": ">i8",
}  # fmt: skip
_BINARY_FORM = re.compile(r"\s*(\d*)([LXBIJKAEDCM]|[PQ](?=([LXBIJKAEDCM])))")
_ASCII_FORM = re.compile(r"\s*([AIFED])(\d+)(?:\.(\d+))?")
_FALSE = [0, ord("F")]
_NO_INTEGER = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Column:
    number: int
    name: str
    start: int
    """Its first byte in a row."""
    letter: str
    dtype: DType
    cell: Shape
    in_heap: str | None
    """For arrays of varying length, the letter of their elements."""

    @property
    def width(self) -> int:
        return math.prod(self.cell) * self.dtype.itemsize


def column_name(unit: Unit, number: int) -> str:
    return str(unit.header.get(f"TTYPE{number}") or f"column_{number}")


def binary_columns(unit: Unit) -> list[Column]:
    columns, start = [], 0
    for number in range(1, count(unit.header, "TFIELDS") + 1):
        digits, letter, in_heap = _form(unit, number, _BINARY_FORM).groups()
        repeat, dtype = int(digits or 1), np.dtype(_TYPES[letter])
        repeat = -(-repeat // 8) if letter == "X" else 2 * repeat if in_heap else repeat
        stated = re.findall(r"\d+", str(unit.header.get(f"TDIM{number}", "")))
        cell = tuple(map(int, stated[::-1]))
        if not cell or math.prod(cell) > repeat or in_heap or letter == "X":
            cell = (repeat,) if repeat != 1 else ()
        following = start + repeat * dtype.itemsize
        if letter == "A" and cell and cell[-1]:
            dtype, cell = np.dtype(f"S{cell[-1]}"), cell[:-1]
        columns.append(
            Column(number, column_name(unit, number), start, letter, dtype, cell, in_heap)
        )
        start = following
    if start > unit.shape[1]:
        raise MalformedSourceError(f"the columns of HDU {unit.number} are wider than its rows")
    return columns


def _form(unit: Unit, number: int, pattern: re.Pattern[str]) -> re.Match[str]:
    form = str(unit.header.get(f"TFORM{number}")).upper()
    if found := pattern.match(form):
        return found
    raise MalformedSourceError(f"HDU {unit.number} has TFORM{number} = {form!r}")


def read_columns(file: SourceFile, unit: Unit, columns: list[Column]) -> dict[str, Values]:
    """The cells of a few columns, by name."""
    rows, width = unit.shape
    layout = np.dtype(
        {
            "names": [column.name for column in columns],
            "formats": [(column.dtype, column.cell) for column in columns],
            "offsets": [column.start for column in columns],
            "itemsize": width,
        }
    )
    step = max(2**24 // max(width, 1), 1)
    found = {c.name: np.empty((rows, *c.cell), c.dtype.newbyteorder("=")) for c in columns}
    for at in range(0, rows, step):
        data = file.read(unit.offset + at * width, min(step, rows - at) * width)
        for name, values in found.items():
            values[at : at + step] = np.frombuffer(data, layout)[name]
    return found


def in_heap(unit: Unit, column: Column, descriptors: Values) -> tuple[Integers, Integers, DType]:
    """Where each row's array starts in the file, how many elements it has, and their type."""
    dtype = np.dtype(_TYPES[column.in_heap or ""])
    # Writers of heaps above 2 GiB use the sign bit too.
    lengths, offsets = descriptors.view(f"u{descriptors.itemsize}").astype(np.int64).T
    lengths = -(-lengths // 8) if column.in_heap == "X" else lengths
    offsets += count(unit.header, "THEAP", math.prod(unit.shape))
    used = lengths != 0
    if ((offsets < 0) | (lengths < 0) | (lengths > (unit.size - offsets) // dtype.itemsize))[
        used
    ].any():
        raise MalformedSourceError(f"column {column.name} points outside the heap of its table")
    return unit.offset + offsets, lengths, dtype


def binary_table(
    file: SourceFile, unit: Unit, chunk_bytes: int
) -> Iterator[tuple[str, int | None, VirtualArray]]:
    """Each array's name, the number of the column whose keywords apply to it, and the array."""
    rows, width = unit.shape
    for column in binary_columns(unit):
        start = unit.offset + column.start
        if column.in_heap and column.width:
            array = _ragged(file, unit, column)
            lengths = strided(file, start, (rows,), column.dtype, width, chunk_bytes)
            yield f"{column.name}_length", None, lengths
        else:
            array = strided(file, start, (rows, *column.cell), column.dtype, width, chunk_bytes)
        is_logical = (column.in_heap or column.letter) == "L"
        yield column.name, column.number, _logical(array) if is_logical else array


def strided(
    file: SourceFile, start: int, shape: Shape, dtype: DType, stride: int, chunk_bytes: int
) -> VirtualArray:
    """A chunk spans about `chunk_bytes` of the file, since reading it reads what lies between."""
    width = math.prod(shape[1:]) * dtype.itemsize
    share = max(chunk_bytes * width // max(stride, 1), min(width, chunk_bytes), 1)
    return contiguous(file, start, shape, dtype, stride=stride, chunk_bytes=share)


def _ragged(file: SourceFile, unit: Unit, column: Column) -> VirtualArray:
    """Arrays of varying length, padded to the longest. The rows of each length are a part."""
    offsets, lengths, dtype = in_heap(unit, column, read_columns(file, unit, [column])[column.name])
    rows, order = len(lengths), lengths.argsort(kind="stable")
    distinct, firsts = np.unique(lengths[order], return_index=True)
    parts = []
    for length, alike in zip(distinct.tolist(), np.split(order, firsts[1:]), strict=False):
        if length:
            chunks = ChunkTable.build(
                (rows, 1),
                [file.ref],
                number=alike,
                offset=offsets[alike],
                size=length * dtype.itemsize,
            )
            parts.append(Part((0, 0), (rows, length), (1, length), chunks))
    shape = (rows, int(lengths.max(initial=0)))
    step = (min(max(2**20 // max(shape[1], 1), 1), max(rows, 1)), max(shape[1], 1))
    none = ChunkTable.build(grid_shape(shape, step))
    fill = np.nan if dtype.kind == "f" else None
    return chunked(shape, dtype, step, [element_codec(dtype)], none, parts=parts, fill_value=fill)


def _logical(array: VirtualArray) -> VirtualArray:
    """The letters T and F as booleans."""
    metadata, manifest = array.metadata, array.manifest
    whole = Part((0,) * len(metadata.shape), metadata.shape, metadata.chunk_shape, manifest.chunks)
    parts = [
        replace(part, data_type="uint8", conversion={"missing": _FALSE})
        for part in (whole, *manifest.parts)
        if len(part.chunks.load())
    ]
    return VirtualArray(
        replace(metadata, dtype=np.dtype(bool), fill_value=np.False_),
        Manifest(ChunkTable.build(metadata.grid), parts),
    )


def ascii_table(
    file: SourceFile, unit: Unit, chunk_bytes: int
) -> Iterator[tuple[str, int | None, VirtualArray]]:
    rows, stride = unit.shape
    for number in range(1, count(unit.header, "TFIELDS") + 1):
        letter, width, decimals = _form(unit, number, _ASCII_FORM).groups()
        start = count(unit.header, f"TBCOL{number}") - 1
        if start < 0 or not 0 < int(width) <= stride - start:
            raise MalformedSourceError(
                f"column {number} of HDU {unit.number} lies outside its rows"
            )
        array = strided(
            file, unit.offset + start, (rows,), np.dtype(f"S{width}"), stride, chunk_bytes
        )
        if letter != "A":
            null = unit.header.get(f"TNULL{number}")
            settings = {
                "width": int(width),
                "decimals": int(decimals or 0),
                "null": str(null if null is not None else ""),
            }
            # A blank integer is 0, unless the column has a way to say that it is missing.
            fill = (
                np.float64("nan") if letter != "I" else np.int64(0 if null is None else _NO_INTEGER)
            )
            metadata = replace(
                array.metadata,
                dtype=fill.dtype,
                fill_value=fill,
                codecs=[codec("zchunkstore.fits_text", **settings)],
                attributes={"_FillValue": fill} if fill == _NO_INTEGER else {},
            )
            fill_json = scalar_json(fill, fill.dtype)
            parts = [replace(part, fill_value=fill_json) for part in array.manifest.parts]
            array = VirtualArray(metadata, Manifest(array.manifest.chunks, parts))
        yield column_name(unit, number), number, array
