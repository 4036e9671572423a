"""Where an image lies on the Earth, in the attributes that rioxarray and GDAL read."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from zchunkstore.dataset.datatypes import DType
from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset
from zchunkstore.formats.building import inline

GRID_MAPPING = "spatial_ref"
_LONGEST_COORDINATE = 2**22
_ACTED_ON = {
    "_FillValue", "_Unsigned", "add_offset", "bounds", "coordinates", "dtype", "grid_mapping",
    "missing_value", "scale_factor",
}  # fmt: skip


@dataclass(frozen=True)
class Georeference:
    transform: tuple[float, ...] | None
    """GDAL's six numbers, from the corner of the first pixel."""
    crs: str | None
    """An authority's code, WKT or a PROJ string."""
    details: dict[str, Any] = field(default_factory=dict, compare=False)

    def coarser(self, across: float, down: float) -> "Georeference":
        if self.transform is None:
            return self
        factors = (1, across, down, 1, across, down)
        return replace(self, transform=tuple(np.multiply(self.transform, factors).tolist()))

    def attributes(self) -> dict[str, Any]:
        found: dict[str, Any] = {"crs": self.crs} if self.crs else {}
        if self.transform:
            found["transform"] = [self.transform[at] for at in (1, 2, 0, 4, 5, 3)]
        return found

    def grid_mapping(self) -> VirtualArray:
        found = dict(self.details)
        if self.crs:
            found["spatial_ref"] = self.crs
        if self.transform:
            found["GeoTransform"] = " ".join(map(repr, self.transform))
        return inline(np.int32(0), dims=(), attrs=found)

    def centres(self, axis: str, name: str, length: int) -> VirtualArray | None:
        """The coordinate of axis "X" or "Y". A rotated image has none."""
        if not self.transform or any(self.transform[2::2]) or length > _LONGEST_COORDINATE:
            return None
        start, step = self.transform[:2] if axis == "X" else self.transform[3::2]
        return inline(start + step * (np.arange(length) + 0.5), dims=[name], attrs={"axis": axis})


def add_image(
    dataset: VirtualDataset,
    path: str,
    image: VirtualArray,
    where: Georeference | None,
    y_and_x: tuple[str, str] = ("y", "x"),
    mapping: str = GRID_MAPPING,
) -> None:
    """Add an image, and beside it whichever of its coordinates are not there yet."""
    if where is not None:
        metadata, group = image.metadata, path[: path.rfind("/") + 1]
        lengths = dict(zip(metadata.dimension_names or (), metadata.shape, strict=True))
        for axis, name in zip("YX", y_and_x, strict=True):
            if group + name not in dataset.arrays and (
                centres := where.centres(axis, name, lengths[name])
            ):
                dataset.add_array(group + name, centres)
        if group + mapping not in dataset.arrays:
            dataset.add_array(group + mapping, where.grid_mapping())
        links = {"grid_mapping": mapping, "coordinates": mapping}
        attributes = {**metadata.attributes, **where.attributes(), **links}
        image = replace(image, metadata=replace(metadata, attributes=attributes))
    dataset.add_array(path, image)


def nodata_value(text: str | None, dtype: DType) -> Any:
    """GDAL's nodata value in `dtype`. None if there is none, or no pixel could have it."""
    try:
        number = float((text or "").replace(",", "."))
    except ValueError:
        return None
    if dtype.kind == "f":
        # Writers round the extremes of float32, at times to just outside its range.
        largest = float(np.finfo(dtype).max)
        if largest < abs(number) < np.inf:
            return dtype.type(np.sign(number) * largest) if abs(number) < largest * 1.001 else None
        return dtype.type(number)
    if dtype.kind not in "iu" or not number.is_integer():
        return None
    whole = int(text) if text and text.strip().lstrip("-").isdigit() else int(number)
    return dtype.type(whole) if np.iinfo(dtype).min <= whole <= np.iinfo(dtype).max else None


def text_name(name: str) -> str:
    """The name for an item of GDAL's metadata. These are text, where xarray would want numbers."""
    return f"gdal_{name}" if name in _ACTED_ON else name


def merged_bands(bands: list[dict[str, Any]]) -> dict[str, Any]:
    """What all bands agree on, and a list `band_NAME` for each attribute in which they differ."""
    merged = {}
    for name in dict.fromkeys(name for band in bands for name in band):
        values = [band.get(name) for band in bands]
        if values.count(values[0]) == len(values):
            merged[name] = values[0]
        else:
            merged[f"band_{name}"] = values
    return merged
