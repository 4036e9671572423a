"""The header-and-data units of a file."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from zchunkstore.core.errors import MalformedSourceError
from zchunkstore.core.keys import Shape
from zchunkstore.dataset.datatypes import DType
from zchunkstore.formats.source_file import SourceFile

Header = dict[str, Any]

_BLOCK, _CARD = 2880, 80
_READ_AT_ONCE = 8 * _BLOCK
_LONGEST_HEADER = 2**26
_PIXEL_TYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
_STRING = re.compile(r"\s*'((?:[^']|'')*)'")
_INTEGER = re.compile(r"[+-]?\d+")
_REAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([EeDd][+-]?\d+)?")
_SCALING = {"scale_factor": 1, "add_offset": 0}


@dataclass(frozen=True)
class Unit:
    number: int
    header: Header
    offset: int
    """Of its data."""

    @property
    def shape(self) -> Shape:
        return axes(self.header, "NAXIS")

    @property
    def is_groups(self) -> bool:
        return self.number == 0 and self.header.get("GROUPS") is True and self.shape[-1:] == (0,)

    @property
    def size(self) -> int:
        if not self.shape:
            return 0
        elements = math.prod(self.shape[:-1] if self.is_groups else self.shape)
        if self.number or self.is_groups:
            extra, groups = count(self.header, "PCOUNT", 0), count(self.header, "GCOUNT", 1)
            elements = max(groups, 1) * (extra + elements)
        return elements * pixel_type(self.header["BITPIX"]).itemsize


def count(header: Header, keyword: str, default: int | None = None) -> int:
    value = header.get(keyword, default)
    if type(value) is not int or value < 0:
        raise MalformedSourceError(f"a header has {keyword} = {value!r}, where a count belongs")
    return value


def axes(header: Header, prefix: str) -> Shape:
    """In C order, which is the reverse of the header's."""
    return tuple(count(header, f"{prefix}{n}") for n in range(count(header, prefix), 0, -1))


def pixel_type(bitpix: Any) -> DType:
    if bitpix not in _PIXEL_TYPES:
        raise MalformedSourceError(f"a header has BITPIX = {bitpix!r}")
    return np.dtype(_PIXEL_TYPES[bitpix])


def cf_attributes(dtype: DType, scale: Any, zero: Any, blank: Any, unit: Any) -> Header:
    """FITS's scaling in the words that xarray acts on."""
    found: Header = {"units": unit} if isinstance(unit, str) and unit else {}
    for (name, neutral), value in zip(_SCALING.items(), (scale, zero), strict=True):
        if type(value) in (int, float) and value != neutral and dtype.kind in "iuf":
            found[name] = np.float64(value)
    if (
        dtype.kind in "iu"
        and type(blank) is int
        and np.iinfo(dtype).min <= blank <= np.iinfo(dtype).max
    ):
        found["_FillValue"] = dtype.type(blank)
    return found


def find_units(file: SourceFile) -> Iterator[Unit]:
    """Whatever follows the last extension is ignored, as the standard allows special records."""
    at, number = 0, 0
    while not number or (
        at < file.size and b"XTENSION".startswith(file.read(at, min(8, file.size - at)))
    ):
        header, length = _read_header(file, at)
        unit = Unit(number, header, at + _padded(length))
        if size := unit.size:
            file.require(unit.offset, size)
        yield unit
        at, number = unit.offset + _padded(size), number + 1


def _padded(size: int) -> int:
    return size + -size % _BLOCK


def _read_header(file: SourceFile, start: int) -> tuple[Header, int]:
    cards: list[str] = []
    for at in range(start, min(file.size, start + _LONGEST_HEADER), _READ_AT_ONCE):
        text = file.read(at, min(_READ_AT_ONCE, file.size - at)).decode("latin-1")
        for position in range(0, len(text), _CARD):
            card = text[position : position + _CARD]
            if card.startswith("END") and card[3:4] in " \0" and card[8:9] != "=":
                return _parse(cards), (len(cards) + 1) * _CARD
            cards.append(card)
    raise MalformedSourceError(
        f"it is truncated or damaged: the header at byte {start} has no END. Get a whole copy"
    )


def _parse(cards: list[str]) -> Header:
    header: Header = {}
    remarks: dict[str, list[str]] = {}
    long_strings: dict[str, list[str]] = {}
    continued = None
    for card in cards:
        keyword, text = card[:8].rstrip().upper(), card[9:]
        if keyword == "CONTINUE" and continued and isinstance(more := _value(card[8:]), str):
            pieces = long_strings.setdefault(continued, [header[continued]])
            pieces[-1:] = pieces[-1].removesuffix("&"), more
            continue
        if keyword == "HIERARCH" and "=" in text:
            keyword, text = (part.strip() for part in text.split("=", 1))
        elif card[8:9] != "=" or keyword in ("COMMENT", "HISTORY", ""):
            if remark := card[8:].rstrip():
                remarks.setdefault(keyword or "COMMENT", []).append(remark)
            continue
        continued = None
        if keyword not in header:
            header[keyword] = value = _value(text)
            continued = keyword if isinstance(value, str) and value.endswith("&") else None
    header |= {keyword: "".join(pieces) for keyword, pieces in long_strings.items()}
    return header | {k: "\n".join(lines) for k, lines in remarks.items() if k not in header}


def _value(text: str) -> Any:
    if quoted := _STRING.match(text):
        return quoted[1].replace("''", "'").rstrip()
    text = text.partition("/")[0].strip()
    if _INTEGER.fullmatch(text):
        return int(text)
    if _REAL.fullmatch(text):
        return float(text.upper().replace("D", "E"))
    return {"T": True, "F": False}.get(text, text)
