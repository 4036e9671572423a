"""Delimited text: each column is an array along `row`, and each block of rows a chunk of it."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from zchunkstore.arrays.format_codecs.csv import parse_rows
from zchunkstore.core.errors import MalformedSourceError, ZChunkStoreWarning, needs_extra
from zchunkstore.core.ranges import Integers
from zchunkstore.core.uris import display
from zchunkstore.dataset.virtual import VirtualDataset, safe_name
from zchunkstore.formats.building import codec
from zchunkstore.formats.csv.columns import Evidence, decimal_mark
from zchunkstore.formats.csv.dialect import Dialect, undecodable, work_out_dialect
from zchunkstore.formats.csv.rows import line_number, row_bounds
from zchunkstore.formats.interface import DEFAULT_CHUNK_BYTES, ScanOptions
from zchunkstore.formats.row_blocks import Block, from_blocks
from zchunkstore.formats.source_file import SourceFile
from zchunkstore.sources.threads import CORES, run_all

with needs_extra("tables"):
    import pyarrow as pa

_BLOCK_BYTES = 2 * 2**20
"""Reading one cell parses its whole block, so blocks are smaller than other formats' chunks."""
_TOTAL = re.compile(rb'(?i)\W*((grand )?totals?|sum|mean|average):?"? *[,;|\t]')
_OTHER_DATE = re.compile(r"\d{1,4}([-/. ])(\d\d?|[A-Z][a-z]{2,8})\1(\d\d|\d{4})( \d\d?:.*)?")


def scan(file: SourceFile, options: ScanOptions) -> VirtualDataset:
    dialect = work_out_dialect(file, options)
    size = _BLOCK_BYTES if options.chunk_bytes == DEFAULT_CHUNK_BYTES else options.chunk_bytes
    bounds, lines_of_spaces = row_bounds(file, dialect)
    bounds = bounds[: max(len(bounds) - dialect.footer, 1)]
    dialect, blocks = replace(dialect, lines_of_spaces=lines_of_spaces), _blocks(file, bounds, size)
    columns = [Evidence() for _ in dialect.names]
    for at in range(0, len(blocks), CORES):
        seen = run_all(partial(_examine, file, dialect, columns), blocks[at : at + CORES], CORES)
        columns = [Evidence.joined(each) for each in zip(*seen, strict=True)]
    mark = decimal_mark(columns, dialect)
    rows = sum(block.shape[0] for block in blocks)
    dataset = VirtualDataset({"": {"comment": dialect.title} if dialect.title else {}})
    doubts = [] if "skip_footer" in options.format_options else _doubts_of_the_end(file, bounds)
    for number, (name, column) in enumerate(zip(dialect.names, columns, strict=True)):
        if not name and rows and column.is_blank:
            continue  # A spreadsheet's unused column, or a delimiter at the end of each line.
        name = safe_name(name or f"column_{number}")
        while name in dataset.arrays:
            name = f"{name}_{number}"
        if not options.excludes(name):
            dtype, settings = column.stored_as(name, mark)
            codecs = [codec("zchunkstore.csv", **dialect.settings, column=number, **settings)]
            fill = {"f": np.nan, "M": np.datetime64("NaT", "s")}.get(dtype.kind)
            attrs = {"units": unit} if dialect.units and (unit := dialect.units[number]) else {}
            array = from_blocks(
                (rows,), dtype, codecs, blocks, fill_value=fill, dims=["row"], attrs=attrs
            )
            dataset.add_array(name, array)
            doubts += _doubts_of(name, column) if dtype.kind == "T" else []
    for doubt in doubts:
        warnings.warn(f"{display(file.uri)}: {doubt}", ZChunkStoreWarning, stacklevel=2)
    return dataset


def _doubts_of_the_end(file: SourceFile, bounds: Integers) -> list[str]:
    start, end = bounds[-2:].tolist() if len(bounds) > 2 else (0, 0)
    if found := _TOTAL.match(file.read(start, min(end - start, 64))):
        return [
            f"its last row starts with {found[1].decode()!r}, and is taken as data. "
            "Pass the option skip_footer=1 to leave it out, or skip_footer=0 to keep it"
        ]
    return []


def _doubts_of(name: str, column: Evidence) -> list[str]:
    """Why a column that seems to hold numbers or times is text."""
    if column.stray is not None:
        return [
            f"the column {name} is text, because of the cell {column.stray[:80]!r}. Correct that "
            "cell or, if it is in a row of units, pass the option units_row=true"
        ]
    if _OTHER_DATE.fullmatch(column.example or "") and not column.holds & {"local", "zoned"}:
        return [f"the column {name} is text, because {column.example!r} is not an ISO 8601 date"]
    return []


def _blocks(file: SourceFile, bounds: Integers, size: int) -> list[Block]:
    """Equally many rows in each, so that they form a regular grid."""
    rows = len(bounds) - 1
    step = max(rows * size // max(int(bounds[-1] - bounds[0]), 1), 1)
    blocks = []
    for row in range(0, rows, step):
        count = min(step, rows - row)
        start, end = int(bounds[row]), int(bounds[row + count])
        blocks.append(Block(row, (count,), file.ref, start, end - start))
    return blocks


def _examine(
    file: SourceFile, dialect: Dialect, so_far: Sequence[Evidence], block: Block
) -> list[Evidence]:
    data = file.read(block.offset, block.size)
    try:
        table = parse_rows(data, dialect.settings, dict.fromkeys(range(len(so_far)), pa.string()))
    except UnicodeError:
        raise undecodable(dialect.encoding) from None
    except pa.ArrowInvalid as error:
        if "UTF8" in str(error):
            raise undecodable(dialect.encoding) from None
        raise _ragged(file, block, data, str(error)) from None
    if table.num_rows != block.shape[0]:
        raise MalformedSourceError(
            f"its quotes do not pair up, from line {line_number(file, block.offset)} on"
        )
    return [known.with_cells(cells) for known, cells in zip(so_far, table.columns, strict=True)]


def _ragged(file: SourceFile, block: Block, data: bytes, message: str) -> MalformedSourceError:
    found = re.search(r"Expected (\d+) columns, got (\d+): (.*)", message, re.DOTALL)
    if found is None:
        return MalformedSourceError(message)
    whole = b"" if found[3].endswith(" ...") else rb"(?![^\r\n])"
    text = re.escape(found[3].removesuffix(" ...").encode())
    row = re.search(rb"(?<![^\r\n])" + text + whole, data)
    where = f"line {line_number(file, block.offset + row.start())}" if row else "a line"
    return MalformedSourceError(
        f"{where} has {found[2]} cells where the table has {found[1]}: {found[3]!r}. If the file "
        "is not truncated, correct that line, or pass the option delimiter or skip_rows"
    )
