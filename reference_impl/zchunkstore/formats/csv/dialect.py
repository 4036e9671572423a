"""Working out a table's delimiter, title and header from its first lines."""

import codecs
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from zchunkstore.arrays.format_codecs.csv import MAX_COLUMNS
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import InvalidArgumentError, LimitExceededError, MalformedSourceError
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.option_values import count, flag
from zchunkstore.formats.source_file import SourceFile

_DELIMITERS = "\t;|,"
"""Of two that fit equally well the first wins: a comma is the likeliest to be inside a cell."""
_SAMPLE_BYTES, _SAMPLE_ROWS = 4 * 2**20, 1000
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?")
_YEAR = re.compile(r"(1[89]|2[01])\d\d")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    encoding: str
    decimal: str | None
    """None unless the user gave it."""
    names: list[str]
    start: int
    """The offset of the first row of data."""
    title: str
    padded: bool
    """Whether a space follows each delimiter."""
    units: list[str]
    """Of each column, or empty."""
    footer: int
    """How many rows at the end are not data."""
    lines_of_spaces: bool = False

    @property
    def settings(self) -> Json:
        settings = {"delimiter": self.delimiter, "columns": len(self.names)}
        unusual = {
            "encoding": self.encoding != "utf-8" and self.encoding,
            "padded": self.padded,
            "lines_of_spaces": self.lines_of_spaces,
        }
        return settings | {name: value for name, value in unusual.items() if value}


class _Row(NamedTuple):
    start: int
    end: int
    cells: list[str]
    """In Latin-1, so that characters count as bytes."""

    @property
    def numbers(self) -> list[str]:
        return [cell for cell in self.cells if _NUMBER.fullmatch(cell)]


def undecodable(encoding: str) -> MalformedSourceError:
    return MalformedSourceError(
        f"it is not {encoding} text. Pass the option encoding, such as encoding=cp1252"
    )


def work_out_dialect(file: SourceFile, options: ScanOptions) -> Dialect:
    given = options.format_options
    encoding, delimiters = _checked(options)
    text, start = _sample(file, count(options, "skip_rows"))
    if hint := re.compile(r'"?sep=(.)"?[\r\n]+').match(text, start):
        delimiters, start = hint[1] if len(delimiters) > 1 else delimiters, hint.end()
    whole = len(text) == file.size
    candidates = {delimiter: _rows(text, start, delimiter, whole) for delimiter in delimiters}
    delimiter = max(candidates, key=lambda name: _fit(candidates[name]))
    if not (rows := candidates[delimiter]):
        raise MalformedSourceError("it holds no table")
    at = 0 if "skip_rows" in given else _top_of_table(rows)
    top, header = rows[at], flag(options, "header")
    if len(top.cells) > MAX_COLUMNS:
        raise LimitExceededError(f"a table may have {MAX_COLUMNS} columns at most")
    if header is None:
        header = _is_header(text, rows, at)
    heading = rows[at : at + header + bool(flag(options, "units_row"))]
    try:
        names, *below = (
            [cell.encode("latin-1").decode(encoding).strip() for cell in row.cells]
            for row in heading or [top]
        )
        title = text[start : top.start].encode("latin-1").decode(encoding)
    except UnicodeError:
        raise undecodable(encoding) from None
    names[0] = names[0].removeprefix("# ")
    title = "\n".join(filter(None, (line.strip(f"{delimiter} ") for line in title.splitlines())))
    units = (below or [names])[0] if len(heading) > header else []
    if units and len(units) != len(names):
        raise MalformedSourceError(f"its row of units has {len(units)} cells, not {len(names)}")
    names, first = names if header else [""] * len(names), heading[-1].end if heading else top.start
    padded = text.count(f"{delimiter} ", top.start, top.end) == len(names) - 1 > 0
    decimal, footer = given.get("decimal"), count(options, "skip_footer")
    return Dialect(delimiter, encoding, decimal, names, first, title, padded, units, footer)


def _checked(options: ScanOptions) -> tuple[str, str]:
    given = options.format_options
    delimiter = {"tab": "\t", "\\t": "\t"}.get(given.get("delimiter", ""), given.get("delimiter"))
    if delimiter is not None and not re.fullmatch(r"[\t -!#-~]", str(delimiter)):
        raise InvalidArgumentError("the option delimiter must be one ASCII character, or tab")
    if given.get("decimal") not in (None, ".", ","):
        raise InvalidArgumentError("the option decimal must be a point or a comma")
    try:
        encoding = codecs.lookup(given.get("encoding", "utf-8")).name.removesuffix("-sig")
        keeps_ascii = ',"\n'.encode(encoding) == b',"\n'
    except LookupError:
        keeps_ascii = False
    if not keeps_ascii:
        raise InvalidArgumentError("the option encoding must name one that keeps ASCII as it is")
    return encoding, delimiter or _DELIMITERS


def _sample(file: SourceFile, skip: int) -> tuple[str, int]:
    """The start of the file, and the offset in it after any byte order mark and skipped lines."""
    data = file.read(0, min(file.size, _SAMPLE_BYTES))
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise MalformedSourceError(
            "it is UTF-16, whose rows cannot be referenced. Save it as UTF-8"
        )
    if b"\0" in data or re.match(rb"(?i)\s*<(!doctype|html|\?xml)", data):
        raise MalformedSourceError("it is binary data or markup, not a table in text")
    start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    for line_end in islice(re.finditer(rb"\r\n?|\n|\Z", data), skip):
        start = line_end.end()
    return data.decode("latin-1"), start


def _rows(text: str, at: int, delimiter: str, whole: bool) -> list[_Row]:
    """The first rows that hold anything."""
    mark = re.escape(delimiter)
    cell = re.compile(rf'(?:"((?:[^"]++|"")*+)"?)?([^\r\n{mark}]*)({mark}|[\r\n]+|\Z)')
    rows: list[_Row] = []
    cells: list[str] = []
    for found in cell.finditer(text, at):
        cells.append(((found[1] or "").replace('""', '"') + found[2]).strip(" \t"))
        if found[3] != delimiter:
            if any(cells) and (whole or found[3]):
                rows.append(_Row(at, found.end(), cells))
            at, cells = found.end(), []
            if len(rows) == _SAMPLE_ROWS or (len(rows) > 20 and at > 2**17):
                break
    return rows


def _width(rows: list[_Row]) -> int:
    """The usual number of cells. Rows of one cell count only if they are most of the table."""
    widths = Counter(len(row.cells) for row in reversed(rows) if len(row.cells) > 1)
    if not widths:
        return 1
    width, count = widths.most_common(1)[0]
    first = next(at for at, row in enumerate(rows) if len(row.cells) == width)
    return width if 2 * count >= len(rows) - first and (count > 1 or len(rows) < 3) else 1


def _fit(rows: list[_Row]) -> int:
    width = _width(rows)
    return 0 if width == 1 else sum(len(row.cells) == width for row in rows)


def _top_of_table(rows: list[_Row]) -> int:
    """The position of the first row that is not a title."""
    width = _width(rows)
    full = [at for at, row in enumerate(rows) if len(row.cells) == width]
    if not full:
        return 0
    last = max(column for at in full for column, cell in enumerate(rows[at].cells) if cell)
    for at, following in zip(full, [*full[1:], None], strict=True):
        cells = rows[at].cells
        is_comment = cells[0].startswith("#") and following is not None
        if is_comment and not rows[following or 0].numbers and rows[full[-1]].numbers:
            continue
        if all(cells[1 : last + 1]):
            # A spreadsheet pads its titles with empty cells, but a header leaves few unnamed.
            return at if at == full[0] or not rows[at].numbers else full[0]
        if 2 * sum(map(bool, cells)) > max(width, 4):
            break
    return full[0]


def _is_header(text: str, rows: list[_Row], at: int) -> bool:
    top, above = rows[at], rows[at - 1] if at else None
    numbers = top.numbers
    # A row just above, with about as many cells, may be the real header.
    rival = (
        above is not None
        and len(above.cells) != len(top.cells)
        and (bool(numbers) or abs(len(above.cells) - len(top.cells)) == 1 < len(above.cells))
    )
    if not rival and not numbers:
        return True
    if not rival and len(numbers) > 1 and all(map(_YEAR.fullmatch, numbers)):
        return True
    counts_up = numbers == [str(column) for column in range(len(numbers))]
    if not rival and len(numbers) == sum(map(bool, top.cells)) and not counts_up:
        return False
    line = 1 + max(text.count(end, 0, top.start) for end in "\r\n")
    raise MalformedSourceError(
        f"it is not clear whether line {line} names the columns: "
        f"{text[top.start : top.end].strip()[:80]!r}. "
        "Pass the option header=true or header=false, and skip_rows if lines come before the table"
    )
