"""Narrowing partitions to the rows whose axis value is in a range."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from zchunkstore.collection.partition import Partition
from zchunkstore.collection.partitioning import Date, Key
from zchunkstore.collection.schema import Schema
from zchunkstore.collection.snapshot import Piece, Snapshot
from zchunkstore.core.errors import InvalidArgumentError
from zchunkstore.core.ranges import Values
from zchunkstore.dataset.datatypes import DType

_NANOSECOND_DAYS = np.array(["1677-09-23", "2262-04-11"], "M8[D]")
"""Beyond these, numpy's times in nanoseconds wrap around."""


@dataclass(frozen=True)
class AxisRange:
    first: Any = None
    last: Any = None
    """Both are included. None sets no limit."""

    def keys(self, schema: Schema) -> tuple[Key, Key]:
        """The first and the last partition that can hold such rows, where that is known."""
        dates = schema.partitioning
        if not isinstance(dates, Date) or dates.variables != (schema.axis,):
            return (), ()
        first, last = (() if end is None else dates.key_of(end) for end in (self.first, self.last))
        return first, last

    def _above(self, values: Values) -> Values:
        return np.ones(len(values), bool) if self.first is None else values >= self.first

    def _below(self, values: Values) -> Values:
        return np.ones(len(values), bool) if self.last is None else values <= self.last

    def narrow(self, snapshot: Snapshot, piece: Piece) -> Piece:
        """The axis is read only where the range begins or ends inside the partition."""
        axis = snapshot.schema.variables[snapshot.schema.axis]
        if (span := recorded_span(snapshot, piece.base)) is not None:
            above, below = self._above(span), self._below(span)
            if not (above[1] and below[0]):
                return replace(piece, rows=np.zeros(0, np.int64))
            if above[0] and below[1]:
                return piece
        values = snapshot.whole(piece, axis.name)
        return replace(piece, rows=np.flatnonzero(self._above(values) & self._below(values)))


def span_of(values: Values) -> list[str]:
    """As text, since JSON parsers round integers as large as times in nanoseconds."""
    ends = np.array([values.min(), values.max()])
    return [str(end) for end in (ends.view(np.int64) if ends.dtype.kind in "mM" else ends).tolist()]


def recorded_span(snapshot: Snapshot, state: Partition) -> Values | None:
    if state.span is None:
        return None
    dtype = snapshot.schema.variables[snapshot.schema.axis].dtype
    with snapshot.folder.parsing(state.path):
        least, greatest = map(float if dtype.kind == "f" else int, state.span)
        return np.array([least, greatest], dtype)


def parse_range(given: Any, dtype: DType) -> AxisRange:
    try:
        if isinstance(given, slice) and given.step is None:
            given = (given.start, given.stop)
        if isinstance(given, str):
            raise ValueError(given)
        first, last = given
        return AxisRange(_end(first, dtype, last=False), _end(last, dtype, last=True))
    except (ValueError, TypeError, OverflowError):
        kind = "dates such as '2022-03-31T12:00'" if dtype.kind == "M" else f"{dtype} values"
        raise InvalidArgumentError(
            f"the range {given!r} is not valid. Give the first and the last of the {kind}, "
            "or None for either"
        ) from None


def _end(value: Any, dtype: DType, *, last: bool) -> Any:
    if value is None:
        return None
    if dtype.kind == "m":
        return pd.Timedelta(value).to_timedelta64()
    if dtype.kind != "M":
        return value + 0
    if isinstance(value, datetime):
        value = pd.Timestamp(value).to_datetime64()
    time = np.datetime64(value.removesuffix("Z") if isinstance(value, str) else value)
    if np.isnat(time):
        raise ValueError(value)
    if not np.can_cast(time.dtype, dtype):
        return time
    # As in xarray, the text "2022-03" stands for all of March.
    whole_period = int(last and isinstance(value, str))
    time = _later(time, whole_period)
    if dtype == "M8[ns]" and not _NANOSECOND_DAYS[0] < time.astype("M8[D]") < _NANOSECOND_DAYS[1]:
        time = np.clip(time.astype("M8[D]"), *_NANOSECOND_DAYS)
    return _later(time.astype(dtype), -whole_period)


def _later(time: Any, units: int) -> Any:
    return (time.view(np.int64) + units).view(time.dtype)
