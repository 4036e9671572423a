"""A Parquet column chunk. pyarrow decodes it, given the footer of a file with that chunk alone."""

import base64
import json
import math
from functools import lru_cache
from typing import Any

import numpy as np

from zchunkstore.arrays.codecs.base import ArrayCodec, ChunkSpec
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import CorruptChunkError, needs_extra
from zchunkstore.core.limits import MAX_NESTING
from zchunkstore.core.ranges import Buffer, Values

with needs_extra("tables"):
    import pyarrow as pa
    import pyarrow.parquet as pq

# Each is in the order of its enumeration in parquet.thrift.
_TYPES = [
    "BOOLEAN",
    "INT32",
    "INT64",
    "INT96",
    "FLOAT",
    "DOUBLE",
    "BYTE_ARRAY",
    "FIXED_LEN_BYTE_ARRAY",
]
_COMPRESSIONS = ["UNCOMPRESSED", "SNAPPY", "GZIP", "LZO", "BROTLI", "LZ4", "ZSTD", "LZ4_RAW"]
_REPETITIONS = ["required", "optional", "repeated"]
_CONVERTED_TYPES = """
    UTF8 MAP MAP_KEY_VALUE LIST ENUM DECIMAL DATE TIME_MILLIS TIME_MICROS TIMESTAMP_MILLIS
    TIMESTAMP_MICROS UINT_8 UINT_16 UINT_32 UINT_64 INT_8 INT_16 INT_32 INT_64 JSON
""".split()  # noqa: SIM905
_I32, _I64, _BINARY, _LIST, _STRUCT = 5, 6, 8, 9, 12

Field = tuple[int, int, bytes]
"""In Thrift's compact protocol: a field's identifier, its type and its encoded value."""


@lru_cache(1024)
def _varint(number: int) -> bytes:
    groups = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])


def _integer(identifier: int, value: int, kind: int = _I32) -> Field:
    return identifier, kind, _varint(2 * value)


def _text(identifier: int, value: str) -> Field:
    return identifier, _BINARY, _varint(len(value.encode())) + value.encode()


def _list(identifier: int, kind: int, items: list[bytes]) -> Field:
    return identifier, _LIST, bytes([0xF0 | kind]) + _varint(len(items)) + b"".join(items)


def _struct(*fields: Field) -> bytes:
    encoded = (bytes([kind]) + _varint(2 * number) + value for number, kind, value in fields)
    return b"".join(encoded) + b"\0"


def _schema(configuration: Json) -> list[bytes]:
    *outer, last = [_REPETITIONS.index(name) for name in configuration["levels"]] or [0]
    if len(outer) > MAX_NESTING:
        raise ValueError("it nests too deeply")
    leaf = [_integer(1, _TYPES.index(configuration["type"])), _integer(3, last), _text(4, "v")]
    if "converted_type" in configuration:
        leaf.append(_integer(6, _CONVERTED_TYPES.index(configuration["converted_type"])))
    for identifier, name in ((2, "type_length"), (7, "scale"), (8, "precision")):
        if name in configuration:
            leaf.append(_integer(identifier, int(configuration[name])))
    groups = [_struct(_integer(3, level), _text(4, "v"), _integer(5, 1)) for level in [0, *outer]]
    return [*groups, _struct(*leaf)]


class ParquetColumn(ArrayCodec):
    def __init__(self, configuration: Json, spec: ChunkSpec) -> None:
        super().__init__(configuration, spec)
        self.rows, self.schema = math.prod(spec.shape), _schema(configuration)
        self.compression = _COMPRESSIONS.index(configuration["compression"])
        self.output = configuration.get("output", "values")
        if self.output not in ("values", "is_null", "json"):
            raise ValueError(f"there is no output {self.output!r}")

    def _footer(self, size: int) -> bytes:
        # A list has more values than rows. The pages end where the bytes do.
        values = 2**31 - 1 if "repeated" in self.configuration["levels"] else self.rows
        column = _struct(
            _integer(1, _TYPES.index(self.configuration["type"])),
            _list(2, _I32, []),
            _list(3, _BINARY, []),
            _integer(4, self.compression),
            _integer(5, values, _I64),
            _integer(6, size, _I64),
            _integer(7, size, _I64),
            _integer(9, 0, _I64),
        )
        group = _struct(
            _list(1, _STRUCT, [_struct(_integer(2, 0, _I64), (3, _STRUCT, column))]),
            _integer(2, size, _I64),
            _integer(3, self.rows, _I64),
        )
        footer = _struct(
            _integer(1, 2),
            _list(2, _STRUCT, self.schema),
            _integer(3, self.rows, _I64),
            _list(4, _STRUCT, [group]),
            _text(6, self.configuration.get("created_by", "zchunkstore")),
        )
        return b"PAR1" + footer + len(footer).to_bytes(4, "little") + b"PAR1"

    def decode(self, data: Buffer) -> Values:
        metadata = pq.ParquetFile(pa.BufferReader(self._footer(len(data)))).metadata
        file = pq.ParquetFile(
            pa.BufferReader(pa.py_buffer(data)),
            metadata=metadata,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        column = file.reader.read_column(0)
        if len(column) != self.rows:
            raise CorruptChunkError(f"it holds {len(column)} rows, not {self.rows}")
        if self.output == "json":
            texts = [json.dumps(_unwrapped(row), default=_as_text) for row in column.to_pylist()]
            return np.array(texts, self.spec.dtype)
        while pa.types.is_struct(column.type):
            (column,) = column.flatten()
        if self.output == "is_null":
            return np.asarray(column.is_null())
        if not column.null_count:
            return self._values(column)
        if not self.configuration.get("nulls"):
            raise CorruptChunkError("it holds nulls, though the file's statistics count none")
        values = np.full(self.rows, self.spec.fill_value, self.spec.dtype)
        values[np.asarray(column.is_valid())] = self._values(column.drop_null())
        return values

    def _values(self, column: Any) -> Values:
        dtype = self.spec.dtype
        if pa.types.is_decimal(column.type):
            # By way of text, since only that cast rounds correctly.
            column = column.cast(pa.string())
            column = column.cast(pa.float64()) if dtype.kind == "f" else column
        if dtype == np.float16:
            return np.frombuffer(b"".join(column.to_pylist()), "<f2")
        return np.asarray(column).astype(dtype, copy=False)


def _unwrapped(value: Any) -> Any:
    while isinstance(value, dict):
        value = value["v"]
    return [_unwrapped(item) for item in value] if isinstance(value, list) else value


def _as_text(value: Any) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


CODEC = ParquetColumn
