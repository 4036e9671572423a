"""Where the rows of a table start. A line break inside quotes starts none."""

import re

import numpy as np

from zchunkstore.core.errors import LimitExceededError, MalformedSourceError
from zchunkstore.core.ranges import Integers
from zchunkstore.formats.csv.dialect import Dialect
from zchunkstore.formats.source_file import SourceFile

MAX_ROW_BYTES = 16 * 2**20
_SPACES = re.compile(rb" +[\r\n]")
_LF, _CR, _QUOTE = b'\n\r"'


def row_bounds(file: SourceFile, dialect: Dialect) -> tuple[Integers, bool]:
    """The offset of each row and the end of the last, and whether any line is only spaces."""
    has_spaces = False
    end, at, found = _end_of_data(file, dialect), dialect.start, []
    while at < end:
        data = file.read(at, min(MAX_ROW_BYTES, end - at))
        starts, unclosed = _row_starts(data, dialect.delimiter.encode())
        spaces = _only_spaces(data, starts) if len(dialect.names) > 1 else []
        has_spaces |= bool(spaces)
        if at + len(data) == end:
            if unclosed is not None:
                raise MalformedSourceError(
                    f"it is truncated or damaged: the quote on line "
                    f"{line_number(file, at + unclosed)} is never closed"
                )
            found.append(at + np.delete(starts, spaces))
            break
        if len(starts) < 2:
            raise LimitExceededError(
                f"line {line_number(file, at)} starts a row of more than {MAX_ROW_BYTES} bytes. "
                "Look for a quote that is never closed"
            )
        found.append(at + np.delete(starts[:-1], spaces))
        at += int(starts[-1])
    return np.concatenate([*found, [end]]).astype(np.int64), has_spaces


def _only_spaces(data: bytes, starts: Integers) -> list[int]:
    indented = np.flatnonzero(np.frombuffer(data, np.uint8)[starts[:-1]] == ord(" "))
    return [row for row in indented.tolist() if _SPACES.match(data, starts[row])]


def _end_of_data(file: SourceFile, dialect: Dialect) -> int:
    """Where the last row with a value ends. Spreadsheets add rows of empty cells below it."""
    start = max(dialect.start, file.size - 2**20)
    tail = file.read(start, file.size - start)
    kept = len(tail.rstrip(b"\r\n \x1a" + dialect.delimiter.encode()))
    if not kept and start == dialect.start:
        return start
    line_end = re.compile(rb"[\r\n]").search(tail, kept)
    return start + (line_end.start() if line_end else len(tail))


def _row_starts(data: bytes, delimiter: bytes) -> tuple[Integers, int | None]:
    """For bytes that begin at a row. Also where a quote opens that they do not close."""
    text = np.frombuffer(data, np.uint8)
    breaks = np.flatnonzero((text == _LF) | (text == _CR) if b"\r" in data else text == _LF)
    unclosed = None
    if b'"' in data:
        quotes = _quotes(data, delimiter)
        breaks = breaks[quotes.searchsorted(breaks) % 2 == 0]
        unclosed = int(quotes[-1]) if len(quotes) % 2 else None
    starts = np.append(0, breaks + 1)
    starts = starts[starts < len(text)]
    return starts[(text[starts] != _LF) & (text[starts] != _CR)], unclosed


def _quotes(data: bytes, delimiter: bytes) -> Integers:
    """The quotes that open and close cells, in turn."""
    text = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(text == _QUOTE)
    opening = quotes[::2]
    if np.isin(text[opening[opening > 0] - 1], [_LF, _CR, _QUOTE, *delimiter]).all():
        return quotes
    # Some quote is inside an unquoted cell, as in 5" disk, and is just a character.
    quoted = re.compile(rb'"(?<![^\r\n%b]")(?:[^"]++|"")*+(")?' % re.escape(delimiter))
    marks = (at for cell in quoted.finditer(data) for at in (cell.start(), cell.start(1)))
    return np.array([at for at in marks if at >= 0], np.int64)


def line_number(file: SourceFile, offset: int) -> int:
    pieces = (file.read(at, min(2**24, offset - at)) for at in range(0, offset, 2**24))
    return 1 + sum(max(piece.count(b"\n"), piece.count(b"\r")) for piece in pieces)
