"""The variables of a version 5 MAT-file as arrays and groups."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zchunkstore.core.errors import LimitExceededError, MalformedSourceError
from zchunkstore.core.keys import Shape
from zchunkstore.core.limits import MAX_DIMENSIONS
from zchunkstore.core.manifest import Manifest
from zchunkstore.core.table import Chunks, ChunkTable
from zchunkstore.dataset.datatypes import STRING
from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset, safe_name
from zchunkstore.formats.building import INLINE_LIMIT, codec, contiguous, inline
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.matlab.elements import COMPRESSED, MATRIX, UTF8, Element, take
from zchunkstore.formats.source_file import SourceFile

MAX_DEPTH = 32
MAX_NODES = 200_000
_HEADER = 128
_CLASSES = (
    "", "cell", "struct", "object", "char", "sparse", "double", "single", "int8", "uint8", "int16",
    "uint16", "int32", "uint32", "int64", "uint64", "function_handle", "opaque",
)  # fmt: skip
_COMPLEX, _LOGICAL = 0x800, 0x200


@dataclass(frozen=True)
class _Matrix:
    kind: str
    flags: int
    shape: Shape
    name: str
    content: list[Element]

    @classmethod
    def parse(cls, element: Element) -> "_Matrix":
        if element.kind != MATRIX:
            raise MalformedSourceError(f"it is damaged: no variable is at byte {element.offset}")
        if not element.size:
            return cls("double", 0, (0, 0), "", [replace(element, kind=9)])
        parts = iter(element)
        flags = int(take(parts).values()[0])
        if not 0 < flags & 0xFF < len(_CLASSES):
            raise MalformedSourceError(f"it is damaged: there is no class {flags & 0xFF}")
        kind = _CLASSES[flags & 0xFF]
        shape = () if kind == "opaque" else tuple(take(parts).values().tolist())
        if len(shape) > MAX_DIMENSIONS or min(shape, default=0) < 0:
            raise MalformedSourceError("it is damaged: a variable has an impossible shape")
        return cls(kind, flags, shape, take(parts).text(), list(parts))

    @property
    def attributes(self) -> dict[str, Any]:
        return {"MATLAB_class": "logical" if self.flags & _LOGICAL else self.kind}

    @property
    def group_attributes(self) -> dict[str, Any]:
        return self.attributes | {"MATLAB_shape": list(self.shape)}


class Variables:
    def __init__(self, options: ScanOptions) -> None:
        self.options, self.dataset = options, VirtualDataset()

    def read(self, file: SourceFile) -> VirtualDataset:
        header = file.read(0, _HEADER)
        self.dataset.add_group("", {"header": header[:116].strip(b" \0")})
        order, end = "<" if header[126:] == b"IM" else ">", _HEADER
        for element in Element(file, order, MATRIX, _HEADER, file.size - _HEADER):
            end = element.offset + element.size
            matrix = _Matrix.parse(element.inflated() if element.kind == COMPRESSED else element)
            self._add(safe_name(matrix.name or "function_workspace"), matrix)
        if end < file.size and any(file.read(end, file.size - end)):
            raise MalformedSourceError("it is truncated: it ends inside a tag. Get a whole copy")
        return self.dataset

    def _add(self, path: str, matrix: _Matrix) -> None:
        if self.options.excludes(path):
            return
        nodes = len(self.dataset.arrays) + len(self.dataset.groups)
        if path.count("/") > MAX_DEPTH or nodes > MAX_NODES:
            raise LimitExceededError(
                f"structs and cells may nest {MAX_DEPTH} deep and hold {MAX_NODES} values. "
                f"Pass --exclude {path.partition('/')[0]}"
            )
        content = iter(matrix.content)
        if matrix.kind in ("struct", "object"):
            self._add_struct(path, matrix, content)
        elif matrix.kind == "cell":
            self._add_cell(path, matrix)
        elif matrix.kind == "sparse":
            self._add_sparse(path, matrix, content)
        elif matrix.kind in ("function_handle", "opaque"):
            self._add_private(path, matrix)
        elif matrix.kind == "char" and matrix.content[0].size <= INLINE_LIMIT:
            self.dataset.add_array(path, inline(_strings(matrix), attrs=matrix.attributes))
        else:
            self.dataset.add_array(path, self._numbers(matrix, matrix.shape, content))

    def _add_struct(self, path: str, matrix: _Matrix, content: Iterator[Element]) -> None:
        attributes = matrix.group_attributes
        if matrix.kind == "object":
            attributes["MATLAB_class"] = take(content).text()
        width, packed = max(int(take(content).values()[0]), 1), take(content).read()
        fields: dict[str, None] = {}
        for at in range(0, len(packed), width):
            name = safe_name(packed[at : at + width].partition(b"\0")[0].decode(errors="replace"))
            fields[f"{name}_{len(fields)}" if name in fields else name] = None
        self.dataset.add_group(path, attributes)
        count = math.prod(matrix.shape)
        for index in range(count if fields else 0):
            for name in fields:
                below = f"{path}/{name}" if count == 1 else f"{path}/{index}/{name}"
                self._add(below, _Matrix.parse(take(content)))

    def _add_cell(self, path: str, matrix: _Matrix) -> None:
        if len(matrix.content) != math.prod(matrix.shape):
            raise MalformedSourceError(f"it is truncated or damaged: {path} lacks cells")
        cells = [_Matrix.parse(element) for element in matrix.content]
        all_text = all(cell.kind == "char" and math.prod(cell.shape[:-1]) <= 1 for cell in cells)
        if cells and all_text and sum(cell.content[0].size for cell in cells) <= INLINE_LIMIT:
            texts = np.array(["".join(_strings(cell).flat) for cell in cells], STRING)
            array = inline(texts.reshape(matrix.shape, order="F"), attrs=matrix.attributes)
            self.dataset.add_array(path, array)
            return
        self.dataset.add_group(path, matrix.group_attributes)
        for index, cell in enumerate(cells):
            self._add(f"{path}/{index}", cell)

    def _add_sparse(self, path: str, matrix: _Matrix, content: Iterator[Element]) -> None:
        """Compressed columns, under the names that version 7.3 uses."""
        rows, starts, *values = content
        if matrix.flags & _LOGICAL and values[0].size == rows.count:
            values[0] = replace(values[0], kind=2)  # MATLAB tags these bytes as doubles.
        count = int(replace(starts, offset=starts.offset + starts.size - 4, size=4).values()[0])
        indices = replace(matrix, kind="int32", flags=0)
        self.dataset.add_group(path, matrix.group_attributes)
        for name, owner, length, elements in (
            ("ir", indices, count, [rows]),
            ("jc", indices, starts.count, [starts]),
            ("data", matrix, count, values),
        ):
            used = (replace(e, size=min(e.size, length * e.dtype.itemsize)) for e in elements)
            self.dataset.add_array(f"{path}/{name}", self._numbers(owner, (length,), used))

    def _add_private(self, path: str, matrix: _Matrix) -> None:
        """MATLAB does not publish what these mean, so they appear as they are stored."""
        *names, stored = matrix.content
        attributes = {
            "MATLAB_class": names[-1].text() if names else matrix.kind,
            "comment": "MATLAB's private encoding of an object, not its values",
        }
        self.dataset.add_group(path, attributes)
        self._add(f"{path}/encoded", _Matrix.parse(stored))

    def _numbers(self, matrix: _Matrix, shape: Shape, content: Iterator[Element]) -> VirtualArray:
        planes = [take(content) for _ in range(2 if matrix.flags & _COMPLEX else 1)]
        real = planes[0]
        if matrix.kind == "char" and real.kind == UTF8 and real.size != math.prod(shape):
            shape = (real.size,)
        if any(plane.count != math.prod(shape) for plane in planes):
            raise MalformedSourceError(f"it is damaged: {real.size} bytes do not fill {shape}")
        chunk_bytes = self.options.chunk_bytes // len(planes)
        if real.dtype != planes[-1].dtype:
            chunk_bytes = max(real.size, 1)  # Only whole planes lie a fixed distance apart.
        array = contiguous(
            real.file, real.offset, shape, real.dtype, order="F", chunk_bytes=chunk_bytes,
            attrs=matrix.attributes,
        )  # fmt: skip
        return array if len(planes) == 1 else _with_imaginary(array, *planes)


def _with_imaginary(array: VirtualArray, real: Element, imaginary: Element) -> VirtualArray:
    """Make each chunk of the real plane take in the same elements of the imaginary one."""

    def both(chunks: Chunks) -> ChunkTable:
        table, distance = chunks.load(), imaginary.offset - real.offset
        if real.dtype == imaginary.dtype:
            table.column("stride")[:], table.column("count")[:] = distance, 2
        else:
            table.column("size")[:] = distance + imaginary.size
        return table

    single = real.dtype.char == "f" and np.can_cast(imaginary.dtype, "f4")
    dtype = np.dtype("c8" if single else "c16")
    planes = codec(
        "zchunkstore.complex_planes",
        real=real.dtype.name,
        imaginary=imaginary.dtype.name,
        endian="little" if real.byte_order == "<" else "big",
    )
    metadata = replace(
        array.metadata,
        dtype=dtype,
        fill_value=dtype.type(0),
        codecs=[*array.metadata.codecs[:-1], planes],
    )
    parts = [replace(part, chunks=both(part.chunks)) for part in array.manifest.parts]
    return VirtualArray(metadata, Manifest(both(array.manifest.chunks), parts))


def _strings(matrix: _Matrix) -> Any:
    """A string for each row of characters. A single row is a scalar."""
    element, shape = matrix.content[0], matrix.shape
    if not element.size:
        return np.array("", STRING)
    if element.kind == UTF8:
        units = np.frombuffer(element.text().encode("utf-32-le"), "<u4")
        if len(units) != math.prod(shape):
            units = np.frombuffer(element.text().encode("utf-16-le"), "<u2")
    else:
        units = element.values()
    encoding, width = ("utf-32-le", "<u4") if units.itemsize == 4 else ("utf-16-le", "<u2")
    if math.prod(shape[:-1]) == 1:
        return np.array(units.astype(width).tobytes().decode(encoding, "replace"), STRING)
    rows = units.astype(width).reshape(shape, order="F").reshape(-1, shape[-1])
    texts = [row.tobytes().decode(encoding, "replace") for row in rows]
    return np.array(texts, STRING).reshape(shape[:-1])
