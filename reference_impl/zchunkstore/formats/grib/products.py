"""What a message holds, by ecCodes' tables."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from zchunkstore.arrays.format_codecs.grib import handle_of
from zchunkstore.core.errors import needs_extra
from zchunkstore.formats.grib.headers import Headers

with needs_extra("grib"):
    import eccodes

_CODES = {
    1: ("centre", "table2Version", "indicatorOfParameter", "timeRangeIndicator"),
    2: (
        "centre",
        "discipline",
        "parameterCategory",
        "parameterNumber",
        "typeOfStatisticalProcessing",
    ),
}
_QUALIFIERS = (
    "derivedForecast", "probabilityType", "lowerLimit", "upperLimit", "percentileValue",
    "quantileValue", "clusterIdentifier", "constituentType", "aerosolType", "typeOfSizeInterval",
    "scaledValueOfFirstSize", "scaledValueOfSecondSize", "scaledValueOfFirstWavelength",
    "directionNumber", "frequencyNumber", "scaledValueOfCentralWaveNumber", "channel",
    "tileIndex", "spatialProcessing",
)  # fmt: skip
_LONG_NAMES = {
    "shortName": "GRIB_shortName", "name": "long_name", "units": "units", "cfName": "standard_name",
}  # fmt: skip
_LEVEL_UNITS = {
    "isobaricInhPa": "hPa", "heightAboveGround": "m", "heightAboveSea": "m", "theta": "K",
    "depthBelowSea": "m", "heightAboveGroundLayer": "m", "hybrid": "1",
}  # fmt: skip


@dataclass(frozen=True)
class Product:
    name: str
    level_type: str
    identity: tuple[Any, ...]
    """Fields that share this, a level type and a grid are one variable."""
    attributes: dict[str, Any]
    level: tuple[float, float]
    """The first and second surface. They are the same unless this is a layer."""
    member: int | None
    step: int
    duration: int
    """The seconds before `step` over which it is accumulated or otherwise reduced."""


def level_attributes(level_type: str) -> dict[str, Any]:
    return {"units": _LEVEL_UNITS[level_type]} if level_type in _LEVEL_UNITS else {}


def present(handle: Any, keys: Iterable[str], kind: type | None = None) -> dict[str, Any]:
    """Those of the keys that the message has, with a value."""
    found = {}
    for key in keys:
        # A key that is worked out from others fails if those are missing.
        with suppress(eccodes.CodesInternalError):
            if eccodes.codes_is_defined(handle, key) and not eccodes.codes_is_missing(handle, key):
                found[key] = eccodes.codes_get(handle, key, kind)
    return found


def _words(handle: Any, keys: Iterable[str]) -> dict[str, str]:
    """Each costs ecCodes a search through thousands of parameters."""
    found = present(handle, keys, str)
    return {key: word for key, word in found.items() if word not in ("unknown", "~")}


@lru_cache(4096)
def long_names(origin: Headers, kind: tuple[Any, ...]) -> dict[str, str]:
    """Where they are kept for a variable, whose fields differ only in level or time range."""
    return {}


@lru_cache(4096)
def describe(blank: Headers) -> Product:
    with handle_of(blank.message()) as handle:
        codes = present(handle, _CODES[blank.edition], int)
        qualifiers = present(handle, _QUALIFIERS)
        qualifiers |= present(handle, ["stepType"], str)
        level_type, level = _level(handle, blank.edition)
        ensemble = present(handle, ("number", "totalNumber"), int)
        start, end = _steps(handle, qualifiers)
        attributes = {f"GRIB_{key}": value for key, value in (codes | qualifiers).items()}
        short = _words(handle, ["cfVarName"]) or _words(handle, ["shortName"])
        kind = (*short.values(), level_type, *attributes.items())
        known = long_names(blank._replace(product=b""), kind)
        if not known:
            known |= _words(handle, _LONG_NAMES)
    codes.pop("timeRangeIndicator", None)
    attributes |= {_LONG_NAMES[key]: word for key, word in known.items()}
    attributes |= {"GRIB_edition": blank.edition, "GRIB_typeOfLevel": level_type}
    numbers = "_".join(map(str, list(codes.values())[1:4]))
    name = next(iter(short.values()), f"parameter_{numbers}")
    # In edition 1, ECMWF calls a forecast that is in no ensemble member 0 of 0.
    member = ensemble.get("number") if blank.edition == 2 or any(ensemble.values()) else None
    identity = (name, *codes.items(), *qualifiers.items())
    return Product(name, level_type, identity, attributes, level, member, end, end - start)


def _level(handle: Any, edition: int) -> tuple[str, tuple[float, float]]:
    name = present(handle, ["typeOfLevel"], str).get("typeOfLevel", "unknown")
    if edition == 1:
        (code,) = present(handle, ["indicatorOfTypeOfLevel"], int).values() or [255]
        first, second = (eccodes.codes_get_double(handle, k) for k in ("topLevel", "bottomLevel"))
    else:
        keys = [f"typeOf{which}FixedSurface" for which in ("First", "Second")]
        code = "_".join(str(code) for code in present(handle, keys, int).values() if code != 255)
        first = _surface(handle, "First") or 0.0
        second = first if (found := _surface(handle, "Second")) is None else found
    if name in ("isobaricInhPa", "isobaricInPa") and (edition == 2 or name == "isobaricInPa"):
        name, first, second = "isobaricInhPa", first / 100, second / 100
    return f"level_type_{code}" if name == "unknown" else name, (first, second)


def _surface(handle: Any, which: str) -> float | None:
    kind, factor, value = (
        f"{k}Of{which}FixedSurface" for k in ("type", "scaleFactor", "scaledValue")
    )
    found = present(handle, (kind, factor, value), int)
    if found.get(kind, 255) == 255 or value not in found:
        return None
    return float(f"{found[value]}e{-found.get(factor, 0)}")


def _steps(handle: Any, qualifiers: dict[str, Any]) -> tuple[int, int]:
    if not eccodes.codes_is_defined(handle, "endStep"):
        return 0, 0
    try:
        eccodes.codes_set_string(handle, "stepUnits", "s")
        return eccodes.codes_get_long(handle, "startStep"), eccodes.codes_get_long(
            handle, "endStep"
        )
    except eccodes.CodesInternalError:
        # Such as centuries, or a centre's own kind of range. The raw numbers keep fields apart.
        qualifiers |= present(
            handle, ("indicatorOfUnitOfTimeRange", "P1", "P2", "forecastTime"), int
        )
        return 0, 0
