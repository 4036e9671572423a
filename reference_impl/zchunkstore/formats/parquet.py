"""Parquet: each column is an array along `row`, and each row group a chunk of it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from zchunkstore.core.documents import Json
from zchunkstore.core.errors import UnreferenceableError, needs_extra
from zchunkstore.dataset.datatypes import BYTE_STRING, STRING, DType
from zchunkstore.dataset.virtual import VirtualDataset, safe_name
from zchunkstore.formats.building import codec
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.row_blocks import Block, from_blocks
from zchunkstore.formats.source_file import SourceFile

with needs_extra("tables"):
    import pyarrow as pa
    import pyarrow.parquet as pq

_EXACT_IN_FLOAT = 2**53
_EXACT_DIGITS = 15
_UNITS = {"milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}
_PLAIN_TYPES = {"BOOLEAN": "?", "INT32": "i4", "INT64": "i8", "FLOAT": "f4", "DOUBLE": "f8"}
_OLD_WRITERS_SLACK = 100


@dataclass(frozen=True)
class _Leaf:
    names: tuple[str, ...]
    levels: tuple[str, ...]
    """"optional" or "repeated", for each field on its path that is not required."""
    arrow_type: Any


def scan(file: SourceFile, options: ScanOptions) -> VirtualDataset:
    if file.head.startswith(b"PARE"):
        raise UnreferenceableError("it is encrypted")
    with file.open() as handle:
        table = _Table(file, pq.ParquetFile(handle, pre_buffer=False))
        dataset = VirtualDataset({"": table.attributes()})
        for index, (leaf, path) in enumerate(zip(table.leaves, _paths(table.leaves), strict=True)):
            if not options.excludes(path):
                table.add_column(dataset, path, index, leaf)
    return dataset


def _leaves(field: Any, names: tuple[str, ...], levels: tuple[str, ...]) -> Iterator[_Leaf]:
    kind = getattr(field.type, "storage_type", field.type)
    levels += ("optional",) * field.nullable
    if pa.types.is_map(kind):
        for name, member in (("key", kind.key_field), ("value", kind.item_field)):
            yield from _leaves(member, (*names, name), (*levels, "repeated"))
    elif pa.types.is_struct(kind):
        for member in kind:
            yield from _leaves(member, (*names, member.name), levels)
    elif hasattr(kind, "value_field"):
        yield from _leaves(kind.value_field, names, (*levels, "repeated"))
    else:
        yield _Leaf(names, levels, getattr(kind, "value_type", kind))


def _paths(leaves: list[_Leaf]) -> list[str]:
    """A field of a struct is `struct.field`, so that all columns share one group."""
    paths: dict[str, None] = {}
    for leaf in leaves:
        name = safe_name(".".join(leaf.names))
        while name in paths:
            name = f"{name}_{len(paths)}"
        paths[name] = None
    return list(paths)


class _Table:
    def __init__(self, file: SourceFile, parquet: Any) -> None:
        self.file, self.parquet, metadata = file, parquet, parquet.metadata
        groups = (metadata.row_group(at) for at in range(metadata.num_row_groups))
        self.groups = [group for group in groups if group.num_rows]
        self.rows = sum(group.num_rows for group in self.groups)
        self.writer = metadata.created_by or ""
        self.leaves = [
            leaf for field in parquet.schema_arrow for leaf in _leaves(field, (field.name,), ())
        ]

    def attributes(self) -> dict[str, Any]:
        pairs = (self.parquet.metadata.metadata or {}).items()
        found = {key.decode(errors="replace"): value for key, value in pairs}
        found.pop("ARROW:schema", None)
        return found

    def add_column(self, dataset: VirtualDataset, path: str, index: int, leaf: _Leaf) -> None:
        column = self.parquet.schema.column(index)
        chunks = [group.column(index) for group in self.groups]
        if column.max_definition_level != len(leaf.levels):
            dataset.skip(path, "its nesting is not understood")
            return
        if any(chunk.file_path or chunk.compression == "LZO" for chunk in chunks):
            dataset.skip(path, "its data is in another file, or is compressed with LZO")
            return
        dtype, settings, attrs = _described(column, leaf)
        fill, masked = None, False
        if "repeated" in leaf.levels:
            dtype, attrs = STRING, {"comment": "Each row is a JSON text"}
            settings["output"] = "json"
        elif leaf.levels and (dtype.kind in "fmM" or self._has_nulls(index, chunks)):
            dtype, fill, masked = _with_nulls(dtype, chunks)
            settings["nulls"] = True
            if masked and dtype.kind in "iu":
                attrs["_FillValue"] = fill
        dataset.add_array(path, self._array(chunks, dtype, settings, fill, attrs))
        if masked:
            mask = self._array(chunks, np.dtype(bool), settings | {"output": "is_null"}, None, {})
            dataset.add_array(f"{path}.is_null", mask)

    def _has_nulls(self, index: int, chunks: list[Any]) -> bool:
        counted = [chunk.statistics for chunk in chunks]
        if all(found is not None and found.has_null_count for found in counted):
            return any(found.null_count for found in counted)
        for group in range(self.parquet.num_row_groups):
            table = self.parquet.reader.read_row_group(group, [index], use_threads=False)
            while pa.types.is_struct(table.schema.types[0]):
                table = table.flatten()
            if table.column(0).null_count:
                return True
        return False

    def _array(
        self, chunks: list[Any], dtype: DType, settings: Json, fill: Any, attrs: Json
    ) -> Any:
        if self.writer.startswith("parquet-cpp version 1."):
            settings = settings | {"created_by": self.writer}

        def codecs(compression: str) -> list[Json]:
            # pyarrow has no name for Hadoop's framing of LZ4, and calls the other kind LZ4.
            name = {"UNKNOWN": "LZ4", "LZ4_HADOOP": "LZ4"}.get(compression, compression)
            return [codec("zchunkstore.parquet", **settings, compression=name)]

        usual = chunks[0].compression if chunks else "UNCOMPRESSED"
        blocks, row = [], 0
        for group, chunk in zip(self.groups, chunks, strict=True):
            own = None if chunk.compression == usual else codecs(chunk.compression)
            blocks.append(
                Block(row, (group.num_rows,), self.file.ref, *self._range(chunk), codecs=own)
            )
            row += group.num_rows
        return from_blocks(
            (self.rows,), dtype, codecs(usual), blocks, fill_value=fill, dims=["row"], attrs=attrs
        )

    def _range(self, chunk: Any) -> tuple[int, int]:
        start, size = chunk.data_page_offset, chunk.total_compressed_size
        if 0 < (chunk.dictionary_page_offset or 0) < start:
            start = chunk.dictionary_page_offset
        if re.match(r"parquet-mr($| version 1\.([01]\.|2\.[0-8]\b))", self.writer):
            # These left the header of the dictionary page out of the size.
            size = max(min(size + _OLD_WRITERS_SLACK, self.file.size - start), size)
        return start, size


def _described(column: Any, leaf: _Leaf) -> tuple[DType, Json, Json]:
    """A column's type if it has no nulls, its codec's configuration, and its attributes."""
    logical, physical = json.loads(column.logical_type.to_json()), column.physical_type
    kind, arrow = logical["Type"], leaf.arrow_type
    settings: Json = {"type": physical, "levels": list(leaf.levels)}
    attrs: Json = {}
    if physical == "FIXED_LEN_BYTE_ARRAY":
        settings["type_length"] = column.length
    if column.converted_type not in ("NONE", "UNKNOWN", "INTERVAL", "BSON", "NA"):
        settings["converted_type"] = column.converted_type
    dtype = np.dtype(_PLAIN_TYPES.get(physical, BYTE_STRING))
    if kind == "Decimal":
        settings |= {"precision": logical["precision"], "scale": logical["scale"]}
        dtype = np.dtype("f8") if logical["precision"] <= _EXACT_DIGITS else STRING
    elif kind in ("String", "Enum", "JSON"):
        dtype, settings["converted_type"] = STRING, "UTF8"
    elif kind == "Int":
        dtype = np.dtype(f"{'i' if logical['isSigned'] else 'u'}{logical['bitWidth'] // 8}")
    elif kind in ("Timestamp", "Time"):
        dtype = np.dtype(f"{'m' if kind == 'Time' else 'M'}8[{_UNITS[logical['timeUnit']]}]")
        settings.pop("converted_type", None)
        attrs = {"time_zone": arrow.tz} if getattr(arrow, "tz", None) else {}
    elif kind == "Date" or physical == "INT96":
        dtype = np.dtype("M8[s]" if kind == "Date" else "M8[ns]")
    elif kind == "Float16":
        dtype = np.dtype("f2")
    elif pa.types.is_duration(arrow):
        dtype = np.dtype(f"m8[{arrow.unit}]")
    return dtype, settings, attrs


def _with_nulls(dtype: DType, chunks: list[Any]) -> tuple[DType, Any, bool]:
    """A type with room for nulls, what they become, and whether a real value may equal that."""
    if dtype.kind in "fmM":
        return dtype, np.nan if dtype.kind == "f" else np.array("NaT", dtype)[()], False
    if dtype.kind not in "biu":
        return dtype, None, True
    if dtype.itemsize < 8 or all(map(_fits_a_float, chunks)):
        return np.dtype("f8"), np.nan, False
    limits = np.iinfo(dtype)
    return dtype, dtype.type(limits.min or limits.max), True


def _fits_a_float(chunk: Any) -> bool:
    found = chunk.statistics
    if found is None:
        return False
    if not found.has_min_max:
        return bool(found.has_null_count and found.null_count == chunk.num_values)
    return bool(max(abs(found.min), abs(found.max)) <= _EXACT_IN_FLOAT)
