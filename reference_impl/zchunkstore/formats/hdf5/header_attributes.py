"""Numbers and text in attributes, read from the file directly: several times quicker than h5py."""

import math
import struct
from typing import Any

import numpy as np

from zchunkstore.dataset.datatypes import DType
from zchunkstore.formats.hdf5.heaps import GlobalHeaps, fractal_heap
from zchunkstore.formats.hdf5.indexes import btree_v2_records
from zchunkstore.formats.hdf5.inlining import text
from zchunkstore.formats.hdf5.structures import (
    UNDEFINED,
    Blocks,
    Message,
    UnexpectedError,
    parse_space,
)

OTHER = object()
"""In place of a value whose type is left to h5py."""

_ATTRIBUTE, _DENSE_STORAGE = 0x0C, 0x15
_INTEGER, _FLOAT, _STRING, _VARIABLE = 0, 1, 3, 9
_SHARED, _SPACE_PADDED = 2, 2
_FLOAT_FIELDS = {4: (23, 8, 0, 23, 127), 8: (52, 11, 0, 52, 1023)}
_NUMBERS: dict[bytes, DType] = {
    **{
        struct.pack("<B2xIHH", big | 8 * (kind == "i"), size, 0, 8 * size): np.dtype(
            f"{'<>'[big]}{kind}{size}"
        )
        for big in (0, 1)
        for kind in "iu"
        for size in (1, 2, 4, 8)
    },
    **{
        struct.pack("<BBxIHH4BI", 0x20 | big, 8 * size - 1, size, 0, 8 * size, *fields): np.dtype(
            f"{'<>'[big]}f{size}"
        )
        for big in (0, 1)
        for size, fields in _FLOAT_FIELDS.items()
    },
}
"""The standard types, by their datatype message less its first byte."""


def header_attributes(
    blocks: Blocks, heaps: GlobalHeaps, messages: list[Message]
) -> dict[bytes, Any]:
    """An object's attributes, in the order of their creation where the file keeps that."""
    found = []
    for kind, flags, order, body in messages:
        if kind == _ATTRIBUTE:
            found.append((order, flags, body))
        elif kind == _DENSE_STORAGE:
            found += _dense(blocks, *struct.unpack_from("<QQ", body, 4 if body[1] & 1 else 2))
    if any(flags & _SHARED for _, flags, _ in found):
        raise UnexpectedError
    parsed = [(order, *_parse(body, heaps)) for order, _, body in found]
    return {name: value for _, name, value in sorted(parsed, key=lambda entry: entry[:2])}


def _dense(blocks: Blocks, heap: int, names: int) -> list[tuple[int, int, bytes]]:
    if heap == UNDEFINED:
        return []
    (data, offset_size), found = fractal_heap(blocks, heap), []
    for kind, place, flags, order in struct.iter_unpack(
        "<B7sBI4x", btree_v2_records(blocks, names)[0]
    ):
        if kind:  # too large or too small for the heap's blocks
            raise UnexpectedError
        size, offset = divmod(int.from_bytes(place, "little"), 256**offset_size)
        found.append((offset, order, flags, data[offset : offset + size]))
    # In the order of the heap, their strings are neighbours too.
    return [attribute[1:] for attribute in sorted(found)]


def _parse(message: bytes, heaps: GlobalHeaps) -> tuple[bytes, Any]:
    version, shared, *sizes = struct.unpack_from("<BBHHH", message)
    at, pieces = 9 if version == 3 else 8, []
    for size in sizes:
        pieces.append(message[at : at + size])
        at += size + -size % 8 if version == 1 else size
    name, kind, space = pieces[0].partition(b"\0")[0], pieces[1], pieces[2]
    if name == b"REFERENCE_LIST" or version > 3 or (version > 1 and shared) or space[1] > 1:
        return name, OTHER
    shape = parse_space(space)[0]
    count = 0 if shape is None else math.prod(shape)
    size = count * int.from_bytes(kind[4:8], "little")
    if len(data := message[at : at + size]) != size:
        raise UnexpectedError
    return name, _value(name, kind, count, data, heaps)


def _value(name: bytes, kind: bytes, count: int, data: bytes, heaps: GlobalHeaps) -> Any:
    family = kind[0] & 15
    if (
        family in (_INTEGER, _FLOAT)
        and (dtype := _NUMBERS.get(kind[1 : 20 if family else 12])) is not None
    ):
        values = np.frombuffer(data, dtype)
        return values[0] if count == 1 else values
    if family == _STRING and count <= 1 and name != b"_FillValue":
        data = data.partition(b"\0")[0]
        return text(data.rstrip(b" ") if kind[1] & 15 == _SPACE_PADDED else data)
    if family == _VARIABLE and kind[1] & 15 == 1:
        strings = [text(item.partition(b"\0")[0]) for item in heaps.objects(data, 1)]
        return strings[0] if count == 1 else strings
    if name == b"DIMENSION_LIST" and family == _VARIABLE and kind[8:10] == b"\x17\0":
        # The address of the last scale that is attached to each dimension.
        return [int.from_bytes(item[-8:], "little") for item in heaps.objects(data, 8)]
    return OTHER
