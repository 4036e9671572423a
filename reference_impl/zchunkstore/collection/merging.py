"""Which rows a partition has after an insert."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from zchunkstore.core.errors import InvalidArgumentError
from zchunkstore.core.ranges import Integers, Values
from zchunkstore.dataset.datatypes import DType

MERGES = ("upsert", "replace", "time_series")


@dataclass(frozen=True)
class Merge:
    name: str = "upsert"
    tolerance: Any = None

    def kept(self, existing: Values, inserted: Values) -> Integers:
        """The existing rows that stay, given the axis values of both."""
        if self.name == "replace":
            return np.zeros(0, np.int64)
        firsts = lasts = inserted = np.sort(inserted, kind="stable")
        if self.name == "time_series":
            gaps = np.zeros(0, np.int64)
            if self.tolerance is not None:
                gaps = np.flatnonzero(np.diff(inserted) > self.tolerance)
            firsts, lasts = inserted[np.append(0, gaps + 1)], inserted[np.append(gaps, -1)]
        span = firsts.searchsorted(existing, "right") - 1
        return np.flatnonzero((span < 0) | ~(existing <= lasts[span]))


def parse_merge(name: str, tolerance: Any, axis: DType) -> Merge:
    if name not in MERGES:
        raise InvalidArgumentError(f"{name!r} is not a merge. Use one of {', '.join(MERGES)}")
    if tolerance is None:
        return Merge(name)
    if name != "time_series":
        raise InvalidArgumentError("a tolerance goes with the merge time_series only")
    try:
        tolerance = _duration(tolerance) if axis.kind in "mM" else float(tolerance)
        if not tolerance >= tolerance * 0:
            raise ValueError(tolerance)
    except (ValueError, TypeError):
        needed = "a duration such as '90s'" if axis.kind in "mM" else "a number"
        raise InvalidArgumentError(f"the tolerance must be {needed}, and not negative") from None
    return Merge(name, tolerance)


def _duration(value: Any) -> np.timedelta64:
    if str(value).replace(".", "").isdigit():
        raise ValueError("it has no unit")
    duration: np.timedelta64 = pd.Timedelta(value).to_timedelta64()
    return duration
