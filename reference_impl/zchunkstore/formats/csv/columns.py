"""Finding the type that holds for every cell of a column."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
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
_REALS = (".", ",", ".,", ",.")
_INTEGER_RANGES = ("exact", "int64", "uint64")
_TIME_UNITS = ("s", "ms", "us", "ns")
_EXACT_IN_FLOAT = 2**53


@dataclass(frozen=True)
class Evidence:
    """What is true of all the cells so far."""

    holds: frozenset[str] = frozenset({*_SPELLINGS, *_INTEGER_RANGES, *_TIME_UNITS})
    """Their spellings, and the integer types and time units that they fit."""
    example: str | None = None
    """None until a cell has a value."""
    has_gaps: bool = False

    @property
    def is_blank(self) -> bool:
        return self.example is None

    @classmethod
    def joined(cls, each: Sequence["Evidence"]) -> "Evidence":
        return cls(
            frozenset.intersection(*(one.holds for one in each)),
            max((one.example for one in each if one.example is not None), key=len, default=None),
            any(one.has_gaps for one in each),
        )

    def with_cells(self, cells: Any) -> "Evidence":
        if not self.holds & _SPELLINGS.keys():
            return self
        texts = stated(cells).drop_null()
        has_gaps = self.has_gaps or len(texts) < len(cells)
        if not len(texts):
            return Evidence(self.holds, self.example, has_gaps)
        example = max((text for text in texts[:100].to_pylist()), key=len)
        return Evidence(self.holds & _true_of(texts, self.holds), self.example or example, has_gaps)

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


def _spelled(texts: Any, spelling: str) -> bool:
    pattern = f"^(?:{_SPELLINGS[spelling]})$"
    # The first few cells rule out most spellings.
    samples = (texts[:64], texts[64:])
    return all(not len(s) or pc.all(pc.match_substring_regex(s, pattern)).as_py() for s in samples)


def _true_of(texts: Any, candidates: frozenset[str]) -> set[str]:
    if candidates & set(_REALS) and _spelled(texts, "integer"):
        ranges = _integer_ranges(texts)
        return {"integer", *_REALS, *ranges, *(("whole,", "whole.") if "int64" in ranges else ())}
    found = {s for s in candidates & _SPELLINGS.keys() - {"integer"} if _spelled(texts, s)}
    for unit in _TIME_UNITS if found & {"local", "zoned"} else ():
        with suppress(pa.ArrowInvalid):
            texts.cast(pa.timestamp(unit, "UTC" if "zoned" in found else None))
            found.add(unit)
    return found


def _integer_ranges(texts: Any) -> set[str]:
    for kind in (pa.int64(), pa.uint64()):
        with suppress(pa.ArrowInvalid):
            low, high = pc.min_max(pc.utf8_ltrim(texts, "+").cast(kind)).as_py().values()
            fits = (max(-low, high) <= _EXACT_IN_FLOAT, high < 2**63, low >= 0)
            return {name for name, holds in zip(_INTEGER_RANGES, fits, strict=True) if holds}
    return set()
