"""A page's tags as attributes."""

from enum import Enum
from typing import Any

import numpy as np

from zchunkstore.core.errors import MalformedSourceError
from zchunkstore.formats.raster.georeference import merged_bands, nodata_value, text_name
from zchunkstore.formats.xml import parse_xml

_TAGS = {
    262: "photometric", 269: "document_name", 271: "make", 272: "model", 274: "orientation",
    282: "x_resolution", 283: "y_resolution", 285: "page_name", 296: "resolution_unit",
    305: "software", 306: "datetime", 315: "artist", 338: "extra_samples", 33432: "copyright",
}  # fmt: skip
_GDAL_METADATA, _GDAL_NODATA = 42112, 42113
_BAND_ROLES = {
    "scale": "scale_factor", "offset": "add_offset", "unittype": "units",
    "description": "long_name",
}  # fmt: skip


def page_attributes(page: Any) -> dict[str, Any]:
    found = {
        name: _plain(value, name)
        for code, name in _TAGS.items()
        if (value := page.tags.valueof(code)) is not None
    }
    if isinstance(page.bitspersample, int) and page.bitspersample != 8 * page.dtype.itemsize:
        found["bits_per_sample"] = page.bitspersample
    if (nodata := nodata_value(page.tags.valueof(_GDAL_NODATA), page.dtype)) is not None:
        found["_FillValue"] = nodata
    if text := page.tags.valueof(_GDAL_METADATA):
        found = _gdal_items(text, page.samplesperpixel) | found
    return found


def _plain(value: Any, name: str) -> Any:
    if name.endswith("_resolution") and np.size(value) == 2:
        return value[0] / value[1] if value[1] else 0.0
    if isinstance(value, tuple):
        return [_plain(item, "") for item in value]
    return value.name.lower() if isinstance(value, Enum) else value


def _gdal_items(text: str, bands: int) -> dict[str, Any]:
    try:
        items = parse_xml(text).findall("Item")
    except MalformedSourceError:
        return {"gdal_metadata": text}
    found: dict[str, Any] = {}
    of_bands: list[dict[str, Any]] = [{} for _ in range(bands)]
    for item in items:
        name, role, value = item.get("name", ""), item.get("role", ""), item.text or ""
        if "sample" not in item.attrib:
            found[text_name(name)] = value
        elif 0 <= (band := int(item.attrib["sample"])) < bands:
            number = role in ("scale", "offset")
            of_bands[band][_BAND_ROLES.get(role) or text_name(name)] = (
                float(value) if number else value
            )
    return found | merged_bands(of_bands)
