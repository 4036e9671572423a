"""Whether two files mean the same by a variable's numbers."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from zchunkstore.combine.errors import GridMismatchError, UnitsMismatchError
from zchunkstore.combine.members import Description, Member, is_grid_mapping
from zchunkstore.dataset.attributes import plain

_SPELLINGS = {
    "K": "kelvin degk deg_k degree_k degrees_k degreek degreesk",
    "degC": "celsius degc deg_c degree_c degrees_c degree_celsius degrees_celsius °c",
    "degrees_north": "degrees_north degree_north degree_n degrees_n degreen degreesn",
    "degrees_east": "degrees_east degree_east degree_e degrees_e degreee degreese",
    "degree": "degree degrees deg",
    "m": "meter meters metre metres",
    "km": "kilometer kilometers kilometre kilometres",
    "mm": "millimeter millimeters millimetre millimetres",
    "s": "sec second seconds",
    "min": "minute minutes",
    "h": "hr hour hours",
    "d": "day days",
    "kg": "kilogram kilograms",
    "Pa": "pascal pascals",
    "hPa": "hectopascal hectopascals mbar millibar millibars",
    "W": "watt watts",
    "%": "percent",
}
_SYMBOLS = {word: symbol for symbol, words in _SPELLINGS.items() for word in words.split()}
_FACTOR = re.compile(r"\s*([/.*]?)\s*([^\W\d]+|°C|%)(?:\^|\*\*)?([-+]?[0-9]{1,3})?")
_MEANING = ("flag_values", "flag_masks", "flag_meanings", "enum", "positive", "_Encoding")
_NOT_THE_PROJECTION = {"GeoTransform", "long_name", "comment", "coordinates", "_FillValue", "units"}

Described = tuple[Description, Member]


@lru_cache(maxsize=1024)
def _normal(units: str) -> Any:
    """Equal for spellings of one unit, such as m/s and m s-1. Nothing is ever converted."""
    if _FACTOR.sub("", units):
        return units
    powers: Counter[str] = Counter()
    for sign, word, power in _FACTOR.findall(units):
        powers[_SYMBOLS.get(word.lower(), word)] += int(power or 1) * (-1 if sign == "/" else 1)
    return sorted(powers.items())


def check_meaning(path: str, described: Mapping[Description, Member]) -> None:
    """An attribute that a file lacks is taken to agree. Times are checked as they are converted."""
    seen: dict[str, tuple[Any, Member]] = {}
    (first, first_member), *_ = described.items()
    for description, member in described.items():
        attributes = description.metadata.attributes
        if description.is_time != first.is_time:
            raise units_differ(path, (first, first_member), (description, member))
        is_projection = is_grid_mapping(attributes)
        names = (*_MEANING, *([] if description.is_time else ["units"]))
        for name in sorted(attributes.keys() - _NOT_THE_PROJECTION) if is_projection else names:
            if name in attributes:
                value = plain(attributes[name])
                known, other = seen.setdefault(name, (value, member))
                if not _agree(name, known, value):
                    raise (GridMismatchError if is_projection else UnitsMismatchError)(
                        f"{path} has {name} {known!r} in {other} but {value!r} in {member}"
                    )


def _agree(name: str, one: Any, other: Any) -> bool:
    if isinstance(one, str) and isinstance(other, str):
        if name == "units":
            return bool(_normal(one.strip()) == _normal(other.strip()))
        return one.lower().split() == other.lower().split()
    if isinstance(one, float) and isinstance(other, float):
        return bool(np.isclose(one, other, rtol=2**-23, atol=0, equal_nan=True))
    return bool(one == other or [one] == other or one == [other])


def units_differ(path: str, one: Described, other: Described) -> UnitsMismatchError:
    first, second = (found.metadata.attributes.get("units") for found, _ in (one, other))
    return UnitsMismatchError(
        f"{path} has units {first!r} in {one[1]} but {second!r} in {other[1]}"
    )
