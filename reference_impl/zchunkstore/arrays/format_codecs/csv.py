"""One column of a block of delimited rows, parsed by pyarrow."""

import codecs
import math
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from zchunkstore.arrays.codecs.base import ArrayCodec, ChunkSpec
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import CorruptChunkError, needs_extra
from zchunkstore.core.ranges import Buffer, Values

with needs_extra("tables"):
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

MAX_COLUMNS = 2**16
MISSING = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None"]
"""What counts as no value, in any column but one of text."""


_DIALECT = ("delimiter", "columns", "encoding", "lines_of_spaces")
_LARGEST_SHARED = 4 * 2**20


@dataclass
class _Block:
    data: bytes
    dialect: list[Any]
    first_column: int
    cells: Any = None


recent_blocks: deque[_Block] = deque(maxlen=8)
"""Every column is in the same bytes. Once a second one is asked for, all are split at once."""


def parse_rows(data: bytes, configuration: Json, types: Mapping[int, Any]) -> Any:
    """A table of the columns that `types` lists by number."""
    return pyarrow.csv.read_csv(
        pa.BufferReader(pa.py_buffer(data)),
        pyarrow.csv.ReadOptions(
            column_names=[str(number) for number in range(configuration["columns"])],
            encoding=configuration.get("encoding", "utf8"),
            block_size=min(4 * len(data) + 64, 2**31 - 1),
            use_threads=False,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=configuration["delimiter"],
            newlines_in_values=b'"' in data,
            invalid_row_handler=_skip_spaces if configuration.get("lines_of_spaces") else None,
        ),
        pyarrow.csv.ConvertOptions(
            column_types={str(number): kind for number, kind in types.items()},
            include_columns=[str(number) for number in types],
            null_values=MISSING,
            decimal_point=configuration.get("decimal", "."),
        ),
    )


def _shared_cells(data: bytes, configuration: Json) -> Any:
    """The column's cells as bytes, if another column of this block was read lately. Else None."""
    dialect, column = [configuration.get(name) for name in _DIALECT], configuration["column"]
    for block in list(recent_blocks):
        if block.dialect == dialect and block.data == data:
            if block.cells is None and block.first_column != column:
                every = dict.fromkeys(range(configuration["columns"]), pa.binary())
                block.cells = parse_rows(data, configuration, every)
            return None if block.cells is None else block.cells.column(column)
    if len(data) <= _LARGEST_SHARED:
        recent_blocks.append(_Block(data, dialect, column))
    return None


def _skip_spaces(row: Any) -> str:
    return "error" if row.text.strip(" ") else "skip"


def stated(texts: Any) -> Any:
    """The cells without the spaces around them, and null where they hold no value."""
    texts = pc.utf8_trim_whitespace(texts)
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        # As typeset: a true minus sign, and thousands set off by a space that does not break.
        texts = pc.replace_substring(texts, "\u2212", "-")
        texts = pc.replace_substring_regex(texts, "[\u00a0\u202f]([0-9]{3})", r"\1")
    return pc.if_else(pc.is_in(texts, pa.array(MISSING)), None, texts)


class CsvColumn(ArrayCodec):
    def __init__(self, configuration: Json, spec: ChunkSpec) -> None:
        super().__init__(configuration, spec)
        self.column, kind = int(configuration["column"]), spec.dtype.kind
        if not 0 <= self.column < configuration["columns"] <= MAX_COLUMNS or kind not in "biufMT":
            raise ValueError("the column is out of range, or of a type that text cannot hold")
        codecs.lookup(configuration.get("encoding", "utf8"))
        self.type = pa.string() if kind == "T" else pa.from_numpy_dtype(spec.dtype)
        if configuration.get("boolean"):
            self.type = pa.bool_()
        elif configuration.get("zoned"):
            self.type = pa.timestamp(self.type.unit, "UTC")

    def decode(self, data: Buffer) -> Values:
        column, rows = self._typed(bytes(data)), math.prod(self.spec.shape)
        if len(column) != rows:
            raise CorruptChunkError(f"it holds {len(column)} rows, not {rows}")
        if column.null_count and self.spec.dtype.kind in "biu":
            raise CorruptChunkError(f"it has an empty cell, which {self.spec.dtype} cannot hold")
        if self.spec.dtype.kind == "T" and self.configuration.get("padded"):
            column = pc.utf8_ltrim(column, " ")
        if self.spec.dtype.kind == "f":
            column = column.cast(pa.from_numpy_dtype(self.spec.dtype))
        return np.asarray(column).astype(self.spec.dtype, copy=False)

    def _typed(self, data: bytes) -> Any:
        settings = self.configuration
        cells = _shared_cells(data, settings)
        # pyarrow's own conversions are quicker, but take fewer spellings.
        if "thousands" not in settings:
            with suppress(pa.ArrowInvalid):
                if cells is None:
                    return parse_rows(data, settings, {self.column: self.type}).column(0)
                return cells.cast(pa.string()).cast(self.type)
        if cells is None:
            cells = parse_rows(data, settings, {self.column: pa.string()}).column(0)
        texts = stated(cells.cast(pa.string()))
        if "thousands" in settings:
            texts = pc.replace_substring(texts, settings["thousands"], "")
        if self.spec.dtype.kind in "iuf":
            texts = pc.utf8_ltrim(
                pc.replace_substring(texts, settings.get("decimal", "."), "."), "+"
            )
        return texts.cast(self.type)


CODEC = CsvColumn
