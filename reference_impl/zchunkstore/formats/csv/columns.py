"""Finding the type that holds for every cell of a column."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zchunkstore.arrays.format_codecs.csv import stated
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import MalformedSourceError, needs_extra
from zchunkstore.dataset.datatypes import STRING, DType
from zchunkstore.formats.csv.dialect import Dialect

with needs_extra("tables"):
    import pyarrow as pa
    import pyarrow.compute as pc

_WHOLE = r"(0|[1-9]\d*)"
"""With a leading zero it is a code, such as a postal one, and stays text."""


def _real(mark: str) -> str:
    return rf"[+-]?(({_WHOLE}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?|(?i:inf|infinity|nan))"


def _grouped(mark: str, thousands: str) -> str:
    return rf"[+-]?({_WHOLE}|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)([{mark}]\d+)?"


_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"[T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?"
_SPELLINGS = {
    "integer": rf"[+-]?{_WHOLE}",
    ".": _real("."),
    ",": _real(","),
    ".,": _grouped(".", ","),
    ",.": _grouped(",", "."),
    "whole,": r"[+-]?(0|[1-9]\d{0,14}|[1-9]\d{0,2}(,\d{3}){1,4})",
    "whole.": r"[+-]?(0|[1-9]\d{0,14}|[1-9]\d{0,2}(\.\d{3}){1,4})",
    "boolean": r"(?i:true|false)",
    "local": rf"{_DATE}({_TIME})?",
    "zoned": rf"{_DATE}{_TIME}(Z|[+-]\d\d(:?\d\d)?)",
}
"""A spelling of real numbers is named by its decimal mark, and then any mark of thousands.
One of whole numbers is named by its mark of thousands."""
_PATTERNS = {name: re.compile(pattern, re.ASCII) for name, pattern in _SPELLINGS.items()}
_LIKE_A_VALUE = rf"^([+-]?[\d.,]*\d[\d.,]*([eE][+-]?\d+)?|{_DATE}({_TIME}.*)?)$"
_REALS = (".", ",", ".,", ",.")
_INTEGER_RANGES = ("exact", "int64", "uint64")
_TIME_UNITS = ("s", "ms", "us", "ns")
_EXACT_IN_FLOAT = 2**53
_EXACT_DIGITS = 15
_SAMPLE = 64


@dataclass(frozen=True)
class Evidence:
    """What is true of all the cells so far."""

    holds: frozenset[str] = frozenset({*_SPELLINGS, *_INTEGER_RANGES, *_TIME_UNITS})
    """Their spellings, and the integer types and time units that they fit."""
    example: str | None = None
    """None until a cell has a value."""
    has_gaps: bool = False
    stray: str | None = None
    """A cell that makes text of a column whose other cells are mostly numbers or times."""

    @property
    def is_blank(self) -> bool:
        return self.example is None

    @classmethod
    def joined(cls, each: Sequence["Evidence"]) -> "Evidence":
        return cls(
            frozenset.intersection(*(one.holds for one in each)),
            max((one.example for one in each if one.example is not None), key=len, default=None),
            any(one.has_gaps for one in each),
            next((one.stray for one in each if one.stray is not None), None),
        )

    def with_cells(self, cells: Any) -> "Evidence":
        if not self.holds & _SPELLINGS.keys():
            return self
        cells = cells.combine_chunks()
        forms = stated(_forms(cells))
        has_gaps, forms = self.has_gaps or bool(forms.null_count), forms.drop_null()
        if not len(forms):
            return replace(self, has_gaps=has_gaps)
        holds = self.holds & _true_of(cells, forms, self.holds)
        stray = None if holds & _SPELLINGS.keys() else _stray(cells, among_values=not self.is_blank)
        return Evidence(holds, self.example or _example(cells), has_gaps, stray)

    @property
    def marks(self) -> set[str]:
        """The decimal marks under which it is a column of numbers that are not plain integers."""
        return set() if "integer" in self.holds else {s[0] for s in _REALS if s in self.holds}

    def stored_as(self, name: str, mark: str | None) -> tuple[DType, Json]:
        """The column's type, and what its codec must be told. `mark` is the file's, if known."""
        holds = self.holds
        if self.is_blank:
            return np.dtype("f8"), {}
        if "integer" in holds:
            if self.has_gaps:
                return np.dtype("f8") if "exact" in holds else STRING, {}
            return next((np.dtype(k) for k in ("int64", "uint64") if k in holds), STRING), {}
        if self.marks:
            settings = self._number_marks(name, mark)
            is_whole = f"whole{settings.get('thousands')}" in holds and not self.has_gaps
            return np.dtype("i8" if is_whole else "f8"), settings
        if "boolean" in holds:
            return np.dtype("f8" if self.has_gaps else "?"), {"boolean": True}
        unit = next((unit for unit in _TIME_UNITS if unit in holds), None)
        if unit and holds & {"local", "zoned"}:
            return np.dtype(f"M8[{unit}]"), {"zoned": True} if "zoned" in holds else {}
        return STRING, {}

    def _number_marks(self, name: str, mark: str | None) -> Json:
        if len(self.marks) == 1:
            (mark,) = self.marks
        elif mark == "either":
            mark = "." if "." in self.holds else None
        if mark is None:
            raise MalformedSourceError(
                f"in the column {name}, {self.example!r} may have a decimal mark or one of "
                "thousands. Pass the option decimal=. or decimal=,"
            )
        settings = {} if mark == "." else {"decimal": mark}
        return settings if mark in self.holds else settings | {"thousands": ".,".replace(mark, "")}


def decimal_mark(columns: Sequence[Evidence], dialect: Dialect) -> str | None:
    """What decides a column such as 1,234: the user, or the columns that leave no doubt.

    "either" means that nothing hints at decimal commas, so that 1.234 is what it seems.
    """
    certain = {mark for column in columns if len(column.marks) == 1 for mark in column.marks}
    if dialect.decimal or len(certain) == 1:
        return dialect.decimal or certain.pop()
    return None if certain or dialect.delimiter == ";" else "either"


def _forms(cells: Any) -> Any:
    """The distinct cells, once each digit is a 1. A 0 that follows no digit stays.

    These are spelled as the cells are, and a column of numbers or times has only a few.
    """
    _, offsets, data = cells.buffers()
    text = np.frombuffer(data or b"", np.uint8)
    digits = text - np.uint8(ord("0")) < 10
    inner = np.append(False, digits)
    inner[np.frombuffer(offsets, np.int32, cells.offset + len(cells))] = False
    ones = digits & (inner[:-1] | (text != ord("0")))
    changed = pa.py_buffer(text - (text - np.uint8(ord("1"))) * ones)
    return pa.StringArray.from_buffers(len(cells), offsets, changed, offset=cells.offset).unique()


def _example(cells: Any) -> str:
    texts = stated(cells[:_SAMPLE]).drop_null() or stated(cells).drop_null()[:_SAMPLE]
    return str(max(texts.to_pylist(), key=len))


def _stray(cells: Any, *, among_values: bool) -> str | None:
    texts = stated(cells).drop_null()
    others = texts.filter(pc.invert(pc.match_substring_regex(texts, _LIKE_A_VALUE)))
    few = among_values or 2 * len(others) < len(texts)
    return others[0].as_py() if others and few else None


def _true_of(cells: Any, forms: Any, candidates: frozenset[str]) -> set[str]:
    found = set(candidates & _SPELLINGS.keys())
    spelled: list[str] = []
    # The first few rule out most spellings, and spare a column of text the rest.
    for some in (forms[:_SAMPLE], forms[_SAMPLE:]):
        spelled += (listed := some.to_pylist() if found else [])
        found = {name for name in found if all(map(_PATTERNS[name].fullmatch, listed))}
    if candidates & set(_REALS) and found and all(map(_PATTERNS["integer"].fullmatch, spelled)):
        short = max(map(len, spelled)) <= _EXACT_DIGITS
        ranges = _integer_ranges(forms if short else stated(cells))
        return {"integer", *_REALS, *ranges, *(("whole,", "whole.") if "int64" in ranges else ())}
    if found & {"local", "zoned"}:
        found |= _time_units(stated(cells), "UTC" if "zoned" in found else None)
    return found


def _time_units(texts: Any, zone: str | None) -> set[str]:
    found = set()
    for unit in _TIME_UNITS:
        with suppress(pa.ArrowInvalid):
            texts.cast(pa.timestamp(unit, zone))
            found.add(unit)
    return found


def _integer_ranges(texts: Any) -> set[str]:
    for kind in (pa.int64(), pa.uint64()):
        with suppress(pa.ArrowInvalid):
            low, high = pc.min_max(pc.utf8_ltrim(texts, "+").cast(kind)).as_py().values()
            fits = (max(-low, high) <= _EXACT_IN_FLOAT, high < 2**63, low >= 0)
            return {name for name, holds in zip(_INTEGER_RANGES, fits, strict=True) if holds}
    return set()
