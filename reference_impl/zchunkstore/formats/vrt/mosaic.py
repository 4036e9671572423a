"""Bands as parts: each source's chunks, in a window, at their place."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from zchunkstore.core.errors import (
    LimitExceededError,
    MalformedSourceError,
    UnreferenceableError,
    located,
)
from zchunkstore.core.grid import grid_shape
from zchunkstore.core.keys import Shape
from zchunkstore.core.manifest import Part
from zchunkstore.core.ranges import Integers
from zchunkstore.core.table import ChunkTable
from zchunkstore.core.uris import display
from zchunkstore.dataset.datatypes import element_codec
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.building import chunked
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.raster.georeference import nodata_value
from zchunkstore.formats.scanning import detect
from zchunkstore.formats.source_file import SourceFile
from zchunkstore.formats.vrt.document import (
    Band,
    Placed,
    file_name,
    parse_band,
    parse_document,
    refusal,
    refuse_computed,
)
from zchunkstore.formats.vrt.holes import showing_through
from zchunkstore.formats.vrt.layers import Box, as_layers, converted, with_rounded_extreme
from zchunkstore.formats.vrt.raw import raw_band
from zchunkstore.formats.vrt.sources import Raster, locate, raster, split_name, stored_raster
from zchunkstore.formats.windows import windows
from zchunkstore.sources.threads import run_all

_LARGEST_DOCUMENT = 2**28
_DEEPEST = 16
_MOST_PARTS = 10**6
_SMALLEST_SIDE = 512


class Mosaic:
    """One VRT. `above` lists those that it is a source of, and they all share `rasters`."""

    def __init__(
        self,
        file: SourceFile,
        options: ScanOptions,
        above: Sequence[str] = (),
        rasters: dict[tuple[str, str | None, str | None], Raster] | None = None,
    ) -> None:
        if file.uri in above:
            raise MalformedSourceError("it is a source of itself")
        if file.size > _LARGEST_DOCUMENT or len(above) > _DEEPEST:
            raise LimitExceededError(f"a VRT may have 256 MiB, and be nested {_DEEPEST} deep")
        self.file, self.options, self.above = file, options, above
        self.rasters = {} if rasters is None else rasters
        self.root: Element = parse_document(file.read(0, file.size))
        if kind := self.root.get("subClass"):
            raise refuse_computed(kind)
        self.bands = [parse_band(element) for element in self.root.iterfind("VRTRasterBand")]
        if not self.bands:
            raise UnreferenceableError("it has no bands. Multidimensional VRTs are not read")
        self.size = tuple(int(self.root.attrib[f"raster{axis}Size"]) for axis in "YX")
        if not 0 < min(self.size) <= max(self.size) < 2**31:
            raise MalformedSourceError(f"its size is {self.size}")
        names = list({placed.name: None for band in self.bands for placed in band.sources})
        medium = file.fetcher.medium(file.ref)
        found = run_all(self._open, names, medium.in_flight if medium.remote else 1)
        self.sources = dict(zip(names, found, strict=True))

    def _open(self, name: str) -> Raster:
        driver, path, variable = split_name(name)
        file = locate(self.file, path)
        if (key := (file.uri, driver, variable)) not in self.rasters:
            with located(display(file.uri)):
                format, file = detect(file)
                options = ScanOptions(self.options.chunk_bytes)
                if format == "vrt":
                    inner = Mosaic(file, options, [*self.above, self.file.uri], self.rasters)
                    self.rasters[key] = inner._as_source()
                else:
                    self.rasters[key] = stored_raster(file, format, driver, variable, options)
        return self.rasters[key]

    def _as_source(self) -> Raster:
        layers: list[Part] = []
        for number, bands in enumerate(stacks := self.stacks()):
            first = sum(map(len, stacks[:number]))
            inner = raster(self.array(bands), bands_last=False)
            layers += windows(inner.layers, (0, 0, 0), inner.shape, (first, 0, 0))
        dtype = np.result_type(*(band.dtype for band in self.bands))
        bits = max(band.bits for band in self.bands)
        return Raster((len(self.bands), *self.size), dtype, layers, bits, has_mask=True)

    def stacks(self) -> list[list[Band]]:
        """All bands as one array if they can be, and otherwise each as its own."""
        kinds = {(band.dtype, repr(band.background), repr(band.nodata)) for band in self.bands}
        return [self.bands] if len(kinds) == 1 else [[band] for band in self.bands]

    def array(self, bands: list[Band]) -> VirtualArray:
        parts: list[Part] = []
        for band in bands:
            self._check_bits(band)
        for first, count in _runs(bands):
            for part in self._parts(bands[first], first, count):
                parts.append(part)
                if len(parts) > _MOST_PARTS:
                    raise LimitExceededError("a VRT may have a million pieces at most")
        shape, dtype = (len(bands), *self.size), bands[0].dtype
        step = _chunk_shape(shape, parts[0].chunk_shape if parts else (1, 1, 1))
        none = ChunkTable.build(grid_shape(shape, step))
        return chunked(
            shape,
            dtype,
            step,
            [element_codec(dtype)],
            none,
            parts=parts,
            fill_value=bands[0].background,
        )

    def _check_bits(self, band: Band) -> None:
        for placed in band.sources if band.bits < 8 * band.dtype.itemsize else ():
            if placed.scaling or self.sources[placed.name].bits > band.bits:
                raise refusal(f"clamping (NBITS is {band.bits}, and {placed.name} may need more)")

    def _parts(self, band: Band, first: int, count: int) -> Iterator[Part]:
        if band.is_raw:
            file = locate(self.file, file_name(band.element))
            layers = as_layers(
                raw_band(file, band, self.size, self.options.chunk_bytes), bands_last=False
            )
            yield from windows(layers, (0, 0, 0), (1, *self.size), (first, 0, 0))
        painted = np.zeros((len(band.sources), 2, 3), np.int64)
        parts: list[list[Part]] = []
        for at, placed in enumerate(band.sources):
            source = self.sources[placed.name]
            if placed.masked and source.has_mask:
                raise refusal(f"the mask of {placed.name} (UseMaskBand)")
            box = self._box(placed, first, count)
            painted[at] = box.to, np.add(box.to, box.shape)
            nodata = nodata_value(placed.nodata, np.result_type(source.dtype, np.uint8))
            source = replace(source, layers=with_rounded_extreme(source.layers, nodata))
            own = windows(source.layers, box.corner, box.shape, box.to)
            parts.append(
                [
                    converted(part, band.dtype, band.background, nodata, placed.scaling)
                    for part in own
                ]
            )
            if nodata is not None:
                parts[at] += self._behind(
                    placed.name, source, nodata, box, painted[: at + 1], parts
                )
            yield from parts[at]

    def _behind(
        self,
        name: str,
        source: Raster,
        nodata: Any,
        box: Box,
        painted: Integers,
        parts: list[list[Part]],
    ) -> list[Part]:
        """What shows through the last of the sources whose corners are in `painted`."""
        lows = np.maximum(painted[:-1, 0], painted[-1, 0])
        highs = np.minimum(painted[:-1, 1], painted[-1, 1])
        found: list[Part] = []
        # Each earlier source has its own holes mended, so painting them in order is right.
        for at in np.flatnonzero((lows < highs).all(axis=1)).tolist():
            corner, shape = lows[at] - box.to + box.corner, highs[at] - lows[at]
            overlap = (tuple(each.tolist()) for each in (corner, shape, lows[at]))
            found += showing_through(
                self.file.fetcher, name, source, nodata, Box(*overlap), parts[at]
            )
        return found

    def _box(self, placed: Placed, first: int, count: int) -> Box:
        """The part of a source's window that is in the source and lands in the VRT."""
        bands, *size = self.sources[placed.name].shape
        if not 0 <= placed.band <= bands - count:
            raise MalformedSourceError(f"{placed.name} has no band {placed.band + count}")
        if (placed.window is None) != (placed.place is None):
            raise MalformedSourceError(
                f"the source {placed.name} has only one of SrcRect and DstRect"
            )
        window, place = placed.window or (0, 0, *size), placed.place or (0, 0, *size)
        if window[2:] != place[2:]:
            raise refusal(f"resampling (SrcRect and DstRect of {placed.name} differ in size)")
        starts = np.array([window[:2], place[:2]])
        low = np.maximum(-starts.min(axis=0), 0)
        high = np.minimum(([size, self.size] - starts).min(axis=0), window[2:])
        corner, to = (starts + low).tolist()
        return Box(
            (placed.band, *corner), (count, *np.maximum(high - low, 0).tolist()), (first, *to)
        )


def _runs(bands: list[Band]) -> list[tuple[int, int]]:
    """Where runs of bands start, and their lengths. A run takes successive bands of its sources.

    Interleaved sources are then decoded once, not once for each band.
    """
    runs: list[tuple[int, int]] = []
    for at, band in enumerate(bands):
        following = [replace(placed, band=placed.band + 1) for placed in bands[at - 1].sources]
        if at and band.sources and band.sources == following:
            runs[-1] = runs[-1][0], runs[-1][1] + 1
        else:
            runs.append((at, 1))
    return runs


def _chunk_shape(shape: Shape, stored: Shape) -> Shape:
    """What zarr and Dask see: whole chunks of the first source, and not too few pixels."""
    sides = [step * -(-_SMALLEST_SIDE // step) for step in stored[1:]]
    return tuple(np.minimum([stored[0], *sides], shape).tolist())
