"""CF time units and calendars. An instant is a whole number of nanoseconds."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from zchunkstore.core.ranges import Values

SECOND = 10**9
DAY = 86400 * SECOND
STEPS = {
    "days": DAY, "hours": 3600 * SECOND, "minutes": 60 * SECOND, "seconds": SECOND,
    "milliseconds": 10**6, "microseconds": 1000, "nanoseconds": 1,
}  # fmt: skip
GREGORIAN = ("standard", "proleptic_gregorian")
REFORM = 2299161 * DAY
"""1582-10-15, from which the two Gregorian calendars agree. Days are Julian day numbers."""

_UNIX_EPOCH = 2440588 * DAY
_SHORT = {
    "d": "days", "h": "hours", "hr": "hours", "hrs": "hours", "min": "minutes", "mins": "minutes",
    "s": "seconds", "sec": "seconds", "secs": "seconds", "ms": "milliseconds",
    "msec": "milliseconds", "us": "microseconds", "ns": "nanoseconds",
}  # fmt: skip
_ALIASES = {"gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}
_DATE = re.compile(
    r"(?:(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)|(?P<Y>[-+]?\d{1,5})(?:[-/](?P<M>\d\d?)(?:[-/](?P<D>\d\d?))?)?)"
    r"(?:[T ] *(?P<h>\d\d?)(?::?(?P<n>\d\d?)(?::?(?P<s>\d\d?)(?:\.(?P<f>\d{0,18}))?)?)?)?"
    r" *(?:Z|UTC|GMT)? *(?:(?P<sign>[-+])(?P<zh>\d\d?)(?::?(?P<zn>\d\d))?|0?0:00)?",
    re.ASCII,
)


@dataclass(frozen=True)
class TimeUnits:
    step: int
    epoch: int | None
    """None for durations."""
    calendar: str
    since: str
    """The text after the unit's name."""

    def instants(self, numbers: Values, zero: int = 0) -> Values:
        """What xarray makes of numbers: nanoseconds where datetime64 can, else microseconds.

        They are counted from `zero`. With one nearby, they fit in 64 bits.
        """
        if numbers.dtype.kind == "f":
            spans = exactly(numbers.astype("f8") * self.step)
        else:
            spans = exactly(numbers, self.step)
        if self.epoch is not None and self.step > 1 and not self._suits_datetime64(spans):
            spans = _microseconds(numbers, self.step)
        return exactly(spans, shift=(self.epoch or 0) - zero)

    def _suits_datetime64(self, spans: Values) -> bool:
        start, ends = (self.epoch or 0) - _UNIX_EPOCH, ends_of(spans)
        return self.calendar in GREGORIAN and all(
            abs(span) < 2**63 for span in (start, *ends, *(start + end for end in ends))
        )


def ends_of(numbers: Values) -> tuple[int, int]:
    return (int(numbers.min()), int(numbers.max())) if len(numbers) else (0, 0)


def exactly(numbers: Values, factor: int = 1, shift: int = 0) -> Values:
    """`int(number) * factor + shift` of each: as int64 if that is safe, else as Python's own."""
    if (max(map(abs, ends_of(numbers))) + 1) * factor + abs(shift) < 2**63:
        return numbers.astype(np.int64) * factor + shift
    return np.array([int(number) * factor + shift for number in numbers], object)


def _microseconds(numbers: Values, step: int) -> Values:
    """cftime rounds to a microsecond, and leans towards a whole second that is within one."""
    exact = numbers.astype("f8").astype(np.longdouble) * (step // 1000)
    rounded = np.rint(exact)
    if step >= SECOND:
        rounded = np.where(rounded % 10**6 == 1, np.floor(exact), rounded)
        rounded = np.where(rounded % 10**6 == 10**6 - 1, np.ceil(exact), rounded)
    return exactly(rounded, 1000)


def calendar_of(attributes: Mapping[str, Any]) -> str:
    name = str(attributes.get("calendar", "standard")).strip().lower()
    return _ALIASES.get(name, name)


@lru_cache(maxsize=4096)
def parse_units(text: str, calendar: str) -> TimeUnits | None:
    """None for units of no fixed length, such as months, and for what is not understood."""
    name, since, date = (piece.strip() for piece in text.partition(" since "))
    name = _SHORT.get(name.lower(), name.lower().removesuffix("s") + "s")
    step = 30 * DAY if (name, calendar) == ("months", "360_day") else STEPS.get(name)
    if step is None:
        return None
    if not since:
        return TimeUnits(step, None, calendar, "")
    epoch = _epoch(date, calendar)
    return None if epoch is None else TimeUnits(step, epoch, calendar, f" since {date}")


def _epoch(date: str, calendar: str) -> int | None:
    import cftime

    if not (match := _DATE.fullmatch(date)):
        return None
    year, month, day = (int(match[name] or match[name.upper()] or 1) for name in "ymd")
    hours, minutes, seconds, zone_hours, zone_minutes = (
        int(match[name] or 0) for name in ("h", "n", "s", "zh", "zn")
    )
    try:
        days = int(cftime.datetime(year, month, day, calendar=calendar).toordinal())
    except ValueError:
        return None
    zone = (zone_hours * 60 + zone_minutes) * (-1 if match["sign"] == "-" else 1)
    fraction = int((match["f"] or "").ljust(9, "0")[:9])
    return days * DAY + ((hours * 60 + minutes - zone) * 60 + seconds) * SECOND + fraction


def date_text(instant: int, calendar: str) -> str:
    """The day of an instant, and its time unless that is midnight."""
    import cftime

    days, rest = divmod(instant, DAY)
    day = cftime.datetime.fromordinal(days, calendar=calendar)
    minutes, seconds = divmod(rest // SECOND, 60)
    clock = f" {minutes // 60:02}:{minutes % 60:02}:{seconds:02}" if rest else ""
    return f"{day.year:04}-{day.month:02}-{day.day:02}{clock}"
