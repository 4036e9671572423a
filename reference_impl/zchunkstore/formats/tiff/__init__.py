"""TIFF, with BigTIFF, GeoTIFF, OME-TIFF and the other kinds that tifffile knows."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from zchunkstore.core.errors import UnreferenceableError
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.formats.building import inline
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.names import Names
from zchunkstore.formats.option_values import flag
from zchunkstore.formats.raster.georeference import GRID_MAPPING, Georeference, add_image
from zchunkstore.formats.source_file import SourceFile
from zchunkstore.formats.tiff.attributes import page_attributes
from zchunkstore.formats.tiff.geokeys import georeference
from zchunkstore.formats.tiff.opening import opened
from zchunkstore.formats.tiff.series import Level, Series, find_series

_DIMENSIONS = {
    "X": "x", "Y": "y", "Z": "z", "S": "band", "C": "channel", "T": "time", "I": "page",
    "Q": "axis",
}  # fmt: skip
_PALETTE = 3


def scan(file: SourceFile, options: ScanOptions) -> VirtualDataset:
    """Each series is an array of the root, and its reduced levels are in `level_1`, `level_2`..."""
    companions = flag(options, "companions") is not False
    with ExitStack() as files:
        tiff = files.enter_context(opened(file))
        images = _Images(tiff.pages.first)
        for series in find_series(file, tiff, options.chunk_bytes, files, companions=companions):
            images.add(series)
    return images.dataset


class _Images:
    def __init__(self, first_page: Any) -> None:
        self.dataset, self.names = VirtualDataset(), Names()
        self.size, self.where = first_page.shaped[2:4], georeference(first_page)
        if first_page.description:
            self.dataset.add_group("", {"description": first_page.description})

    def add(self, series: Series) -> None:
        name = self.names.fresh("mask" if series.is_mask else "data")
        try:
            levels = series.levels()
        except UnreferenceableError as error:
            self.dataset.skip(name, str(error))
            return
        if not levels:
            return
        page = levels[0].page
        attributes = page_attributes(page) | ({"name": series.name} if series.name else {})
        where = georeference(page)
        if where is None and page.subfiletype & 5:  # A mask or a reduced copy of the first image
            where = self._reduced(self.where, self.size, page)
        for number, level in enumerate(levels):
            group = f"level_{number}/" if number else ""
            here = self._reduced(where, page.shaped[2:4], level.page)
            self._add_level(group + name, level, attributes, here)
        if page.photometric == _PALETTE and np.ndim(colours := page.colormap) == 2:
            dims = [
                self.names.of(*pair) for pair in zip(("rgb", "colour"), colours.shape, strict=False)
            ]
            self.dataset.add_array(self.names.fresh("colormap"), inline(colours, dims=dims))

    @staticmethod
    def _reduced(where: Georeference | None, size: Any, page: Any) -> Georeference | None:
        return where and where.coarser(size[1] / page.imagewidth, size[0] / page.imagelength)

    def _add_level(
        self, path: str, level: Level, attributes: dict[str, Any], where: Georeference | None
    ) -> None:
        metadata = level.array.metadata
        dims = [
            self.names.of(
                _DIMENSIONS.get(axis, axis.lower()),
                (length, level.axes[:at].count(axis), where if axis in "XY" else None),
            )
            for at, (axis, length) in enumerate(zip(level.axes, metadata.shape, strict=True))
        ]
        fill = attributes.get("_FillValue", metadata.fill_value)
        metadata = replace(metadata, dimension_names=dims, attributes=attributes, fill_value=fill)
        image = replace(level.array, metadata=metadata)
        if where is None or not {"X", "Y"} <= set(level.axes):
            self.dataset.add_array(path, image)
            return
        y_and_x = dims[level.axes.index("Y")], dims[level.axes.index("X")]
        add_image(self.dataset, path, image, where, y_and_x, self.names.of(GRID_MAPPING, where))
