"""netCDF3: the classic, 64-bit offset and CDF5 forms."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from zchunkstore.arrays.reader import Reader
from zchunkstore.core.errors import LimitExceededError, MalformedSourceError
from zchunkstore.core.limits import MAX_DIMENSIONS, MAX_DOCUMENT_BYTES
from zchunkstore.dataset.datatypes import DType
from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset, safe_name
from zchunkstore.formats.building import contiguous, inline
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.source_file import SourceFile

_Item = TypeVar("_Item")

_DIMENSIONS, _VARIABLES, _ATTRIBUTES = 10, 11, 12
_MOST_RECORDS_COPIED = 2**16
_TYPES: dict[int, DType] = {
    code: np.dtype(f">{kind}")
    for code, kind in enumerate(
        ("i1", "S1", "i2", "i4", "f4", "f8", "u1", "u2", "u4", "i8", "u8"), 1
    )
}


@dataclass(frozen=True)
class _Variable:
    name: str
    dims: list[str]
    lengths: list[int]
    """The record dimension has length 0 here."""
    attrs: dict[str, Any]
    dtype: DType
    offset: int

    @property
    def in_records(self) -> bool:
        return self.lengths[:1] == [0]

    @property
    def record_size(self) -> int:
        # The header's own figure overflows above 4 GiB.
        return math.prod(self.lengths[1:]) * self.dtype.itemsize


class _Header:
    def __init__(self, file: SourceFile) -> None:
        self.file, self.data, self.position = file, file.head, 0
        magic = self.take(4)
        if magic not in (b"CDF\x01", b"CDF\x02", b"CDF\x05"):
            raise MalformedSourceError("it does not start as a netCDF3 file does")
        self.count_size = 8 if magic[3] == 5 else 4
        self.offset_size = 4 if magic[3] == 1 else 8
        self.records = self.number(self.count_size)
        self.dimensions = self.items(_DIMENSIONS, self.dimension)
        self.attrs = dict(self.items(_ATTRIBUTES, self.attribute))
        self.variables = self.items(_VARIABLES, self.variable)

    def take(self, size: int) -> bytes:
        """The next bytes. Everything in the header is padded to a multiple of four."""
        start, end = self.position, self.position + size
        if end > len(self.data):
            self.file.require(start, size)
            if end > MAX_DOCUMENT_BYTES:
                raise LimitExceededError("a netCDF3 header may have 256 MiB at most")
            self.data = self.file.read(0, min(4 * end, self.file.size))
        self.position = end + -size % 4
        return self.data[start:end]

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "big")

    def name(self) -> str:
        return self.take(self.number(self.count_size)).partition(b"\0")[0].decode(errors="replace")

    def dtype(self) -> DType:
        code = self.number(4)
        if code not in _TYPES:
            raise MalformedSourceError(f"its header is damaged: {code} is not a netCDF3 type")
        return _TYPES[code]

    def items(self, tag: int, read: Callable[[], _Item]) -> list[_Item]:
        found, count = self.number(4), self.number(self.count_size)
        if found != tag and (found or count):
            raise MalformedSourceError(f"its header is damaged before byte {self.position}")
        self.file.require(self.position, 8 * count)
        return [read() for _ in range(count)]

    def dimension(self) -> tuple[str, int]:
        if not (name := self.name()):
            raise MalformedSourceError("its header is damaged: a dimension has no name")
        return name, self.number(self.count_size)

    def attribute(self) -> tuple[str, Any]:
        name, dtype = self.name(), self.dtype()
        data = self.take(self.number(self.count_size) * dtype.itemsize)
        if dtype.kind == "S":
            text = data.replace(b"\0", b"")
            return name, np.bytes_(text) if name == "_FillValue" else text.decode(errors="replace")
        values = np.frombuffer(data, dtype)
        return name, values[0] if len(values) == 1 else values.astype(dtype.newbyteorder("="))

    def variable(self) -> _Variable:
        name, rank = self.name(), self.number(self.count_size)
        if rank > MAX_DIMENSIONS:
            raise LimitExceededError(f"{name} has more than {MAX_DIMENSIONS} dimensions")
        numbers = [self.number(self.count_size) for _ in range(rank)]
        if max(numbers, default=-1) >= len(self.dimensions):
            raise MalformedSourceError(f"its header is damaged: {name} has an unknown dimension")
        dims, lengths = ([self.dimensions[n][at] for n in numbers] for at in (0, 1))
        if 0 in lengths[1:]:
            raise MalformedSourceError(f"the record dimension of {name} is not its first")
        attrs, dtype = dict(self.items(_ATTRIBUTES, self.attribute)), self.dtype()
        self.take(self.count_size)
        return _Variable(name, dims, lengths, attrs, dtype, self.number(self.offset_size))  # type: ignore[arg-type]


def scan(file: SourceFile, options: ScanOptions) -> VirtualDataset:
    header = _Header(file)
    records, stride = _records(header)
    dataset = VirtualDataset({"": header.attrs})
    for variable in header.variables:
        shape = [records, *variable.lengths[1:]] if variable.in_records else variable.lengths
        if variable.offset < header.position and 0 not in shape:
            raise MalformedSourceError(f"it is damaged: {variable.name} starts inside the header")
        array = contiguous(
            file,
            variable.offset,
            shape,
            variable.dtype,
            stride=stride if variable.in_records else None,
            chunk_bytes=options.chunk_bytes,
            dims=variable.dims,
            attrs=variable.attrs,
        )
        if options.copy_coordinates and variable.in_records and variable.dims == [variable.name]:
            array = _gathered(file, array)
        dataset.add_array(safe_name(variable.name), array)
    return dataset


def _gathered(file: SourceFile, coordinate: VirtualArray) -> VirtualArray:
    """xarray reads it on opening, at a request for each record. From disk, a copy is cheap."""
    metadata = coordinate.metadata
    if not file.local_path or not 1 < metadata.shape[0] <= _MOST_RECORDS_COPIED:
        return coordinate
    values = Reader(file.fetcher, "the record coordinate", metadata, coordinate.manifest).read()
    return inline(values, dims=metadata.dimension_names, attrs=metadata.attributes)


def _records(header: _Header) -> tuple[int, int]:
    """How many records there are, and how far apart."""
    members = [variable for variable in header.variables if variable.in_records]
    if not members:
        return 0, 0
    sizes = [variable.record_size for variable in members]
    # A record of one variable is not padded.
    stride = sizes[0] if len(sizes) == 1 else sum(size + -size % 4 for size in sizes)
    if header.records == 256**header.count_size - 1:  # written as a stream, and never counted
        return max(header.file.size - min(v.offset for v in members), 0) // stride, stride
    return header.records, stride
