"""GeoTIFF's keys as a transform and a coordinate reference system."""

from enum import Enum
from typing import Any

import numpy as np

from zchunkstore.formats.raster.georeference import Georeference

_USER_DEFINED = 32767
_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION = 33550, 33922, 34264
_PIXEL_IS_POINT, _GEOGRAPHIC, _DEGREE, _METRE, _GREENWICH = 2, 2, 9102, 9001, 8901
_ESRI = "ESRI PE String = "
_PROJECTIONS = {
    1: "tmerc", 7: "merc", 8: "lcc", 9: "lcc", 10: "laea", 11: "aea", 12: "aeqd", 13: "eqdc",
    14: "stere", 15: "stere", 16: "sterea", 17: "eqc", 18: "cass", 19: "gnom", 20: "mill",
    21: "ortho", 22: "poly", 23: "robin", 24: "sinu", 25: "vandg", 26: "nzmg", 28: "cea",
}  # fmt: skip
_PARAMETERS = {
    "lat_1": ["StdParallel1"],
    "lat_2": ["StdParallel2"],
    "lat_0": ["NatOriginLat", "FalseOriginLat", "CenterLat"],
    "lon_0": ["StraightVertPoleLong", "NatOriginLong", "FalseOriginLong", "CenterLong"],
    "k_0": ["ScaleAtNatOrigin", "ScaleAtCenter"],
    "x_0": ["FalseEasting", "FalseOriginEasting", "CenterEasting"],
    "y_0": ["FalseNorthing", "FalseOriginNorthing", "CenterNorthing"],
}
_DATUMS = {4326: "WGS84", 6326: "WGS84", 4269: "NAD83", 6269: "NAD83", 4267: "NAD27", 6267: "NAD27"}
_METRES = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937, 9036: 1000.0}


def georeference(page: Any) -> Georeference | None:
    keys = {
        str(name).removesuffix("GeoKey"): value.value if isinstance(value, Enum) else value
        for name, value in (page.geotiff_tags or {}).items()
    }
    transform = _transform(page.tags, keys.get("GTRasterType") == _PIXEL_IS_POINT)
    return Georeference(transform, _crs(keys), keys) if keys or transform else None


def _transform(tags: Any, pixel_is_point: bool) -> tuple[float, ...] | None:
    scale, tie = tags.valueof(_PIXEL_SCALE), tags.valueof(_TIE_POINTS)
    if scale is not None and tie is not None and scale[0] and scale[1]:
        # As in GDAL, a negative height is taken for its writer's mistake.
        across, down = scale[0], -abs(scale[1])
        x, y = tie[3] - tie[0] * across, tie[4] - tie[1] * down
        rows = np.array([[x, across, 0], [y, 0, down]], float)
    elif np.size(matrix := tags.valueof(_TRANSFORMATION)) == 16:
        rows = np.reshape(matrix, (4, 4))[:2, [3, 0, 1]]
    else:
        return None
    if pixel_is_point:
        rows[:, 0] -= rows[:, 1:].sum(axis=1) / 2
    return tuple(rows.ravel().tolist())


def _crs(keys: dict[str, Any]) -> str | None:
    """None where the keys say what we cannot put in other words. They are kept all the same."""
    geographic = keys.get("GTModelType") == _GEOGRAPHIC
    code = keys.get("GeographicType" if geographic else "ProjectedCSType", 0)
    if isinstance(code, int) and 0 < code < _USER_DEFINED:
        return f"EPSG:{code}"
    for value in keys.values():
        if isinstance(value, str) and _ESRI in value:
            return value.partition(_ESRI)[2].rstrip("|")
    datum, projection = _datum(keys), {"proj": "longlat"} if geographic else _projection(keys)
    if not datum or not projection or keys.get("GeogAngularUnits", _DEGREE) != _DEGREE:
        return None
    terms = projection | datum
    return " ".join(f"+{name}" + f"={value}" * (value is not True) for name, value in terms.items())


def _datum(keys: dict[str, Any]) -> dict[str, Any] | None:
    if keys.get("GeogPrimeMeridian", _GREENWICH) not in (_GREENWICH, _USER_DEFINED):
        return None
    if name := _DATUMS.get(
        keys.get("GeographicType", 0), _DATUMS.get(keys.get("GeogGeodeticDatum", 0))
    ):
        return {"datum": name}
    if "GeogSemiMajorAxis" not in keys:
        return None
    major = keys["GeogSemiMajorAxis"]
    flattening = keys.get("GeogInvFlattening")
    found = {"a": major} | (
        {"rf": flattening} if flattening else {"b": keys.get("GeogSemiMinorAxis", major)}
    )
    if keys.get("GeogPrimeMeridianLong"):
        found["pm"] = keys["GeogPrimeMeridianLong"]
    if "GeogTOWGS84" in keys:
        found["towgs84"] = ",".join(map(str, keys["GeogTOWGS84"]))
    return found


def _projection(keys: dict[str, Any]) -> dict[str, Any] | None:
    metres = _METRES.get(keys.get("ProjLinearUnits", _METRE), keys.get("ProjLinearUnitSize"))
    method, (hemisphere, zone) = keys.get("ProjCoordTrans"), divmod(keys.get("Projection", 0), 100)
    if metres and hemisphere in (160, 161) and 1 <= zone <= 60:
        south = {"south": True} if hemisphere == 161 else {}
        return {"proj": "utm", "zone": zone, **south, "to_meter": metres}
    if not metres or method not in _PROJECTIONS:
        return None
    terms: dict[str, Any] = {"proj": _PROJECTIONS[method]}
    for term, names in _PARAMETERS.items():
        for name in reversed(names):
            if f"Proj{name}" in keys:
                terms[term] = keys[f"Proj{name}"] * (metres if term in ("x_0", "y_0") else 1)
    if terms["proj"] in ("merc", "eqc", "cea") and "lat_1" in terms:
        terms["lat_ts"] = terms.pop("lat_1")
    elif method == 9:  # Lambert with one standard parallel
        terms["lat_1"] = terms.get("lat_0", 0)
    elif method == 15 and abs(terms.get("lat_0", 90)) != 90:  # Polar, true to scale at a latitude
        terms |= {"lat_ts": terms["lat_0"], "lat_0": 90 if terms["lat_0"] > 0 else -90}
    return terms | {"to_meter": metres}
