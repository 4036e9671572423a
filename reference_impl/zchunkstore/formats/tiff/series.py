"""The images of a file: tifffile's series, or those that OME-XML spreads over several files."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from zchunkstore.core.errors import UnreferenceableError
from zchunkstore.core.keys import Shape
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.building import contiguous
from zchunkstore.formats.source_file import SourceFile
from zchunkstore.formats.tiff.opening import check_chain, check_tags, opened, truncated
from zchunkstore.formats.tiff.stack import Plane, page_axes, stacked
from zchunkstore.formats.xml import parse_xml


@dataclass(frozen=True)
class Level:
    array: VirtualArray
    axes: str
    """A letter for each dimension, as in tifffile."""
    page: Any


@dataclass(frozen=True)
class Series:
    name: str
    is_mask: bool
    levels: Callable[[], list[Level]]
    """From the largest down. It raises UnreferenceableError for what we cannot decode."""


def find_series(
    file: SourceFile, tiff: Any, chunk_bytes: int, files: ExitStack, *, companions: bool
) -> Iterator[Series]:
    """Other files are opened in `files`."""
    check_chain(file, tiff)
    check_tags(file, tiff.pages.first)
    if companions and (document := _spread_ome(tiff)) is not None:
        spread = _Spread(file, tiff, document.get("UUID"), chunk_bytes, files)
        for image in document.iterfind("{*}Image"):
            for pixels in image.iterfind("{*}Pixels"):
                yield Series(image.get("Name", ""), False, partial(spread.levels, pixels))
        return
    _check_imagej(file, tiff)
    for series in tiff.series:
        if math.prod(series.shape):
            is_mask = bool(series.keyframe.subfiletype & 4)
            yield Series(series.name, is_mask, partial(_levels, file, series, chunk_bytes))


def _check_imagej(file: SourceFile, tiff: Any) -> None:
    """ImageJ may describe only the first page. tifffile gives just that if the rest is lost."""
    page = tiff.pages.first
    if tiff.is_imagej and len(tiff.pages) == 1 and page.is_final:
        images = tiff.imagej_metadata.get("images", 1)
        if images not in (1, page.samplesperpixel) and not isinstance(images, str):
            file.require(page.dataoffsets[0], images * page.nbytes)


def _levels(file: SourceFile, series: Any, chunk_bytes: int) -> list[Level]:
    return [_level(file, level, chunk_bytes) for level in series.levels]


def _level(file: SourceFile, series: Any, chunk_bytes: int) -> Level:
    key, shape, axes = series.keyframe, tuple(series.shape), series.axes
    if series.dataoffset and key.is_final and key.databytecounts[0]:
        check_tags(file, key)
        stored = key.dtype.newbyteorder(key.parent.byteorder)
        array = contiguous(file, series.dataoffset, shape, stored, chunk_bytes=chunk_bytes)
        return Level(array, axes, key)
    planes = [Plane(at, file, page) for at, page in enumerate(series) if page is not None]
    if math.prod(shape) != len(series) * math.prod(key.shaped):
        raise truncated(f"its {len(series)} pages do not fill an image of shape {shape}")
    if page_axes(shape, key.shaped) is None:
        shape, axes = (len(series), *key.shape), "I" + key.axes
    return Level(stacked(planes, shape, chunk_bytes), axes, key)


def _spread_ome(tiff: Any) -> Element | None:
    """The OME-XML, if it may name other files."""
    text = tiff.ome_metadata if tiff.is_ome else None
    if not text or "FileName" not in text:
        return None
    document = parse_xml(text)
    named = {uuid.text for uuid in document.iterfind(".//{*}TiffData/{*}UUID")}
    return document if named - {document.get("UUID")} else None


class _Spread:
    """An OME-TIFF image whose planes lie in several files."""

    def __init__(
        self, file: SourceFile, tiff: Any, uuid: str | None, chunk_bytes: int, files: ExitStack
    ) -> None:
        self.file, self.tiff, self.uuid = file, tiff, uuid
        self.chunk_bytes, self.files = chunk_bytes, files
        self.companion = cache(self._open)

    def _open(self, name: str) -> tuple[SourceFile, Any]:
        found = self.file.find(name)
        if found is None:
            raise UnreferenceableError(
                f"some of its planes are in {name}, which is not beside it. "
                "To index this file's pages alone, set the format option companions=false"
            )
        # Hundreds of files may take part, so none keeps a descriptor open.
        tiff = self.files.enter_context(opened(found, holding=False))
        check_chain(found, tiff)
        return found, tiff

    def _holder(self, data: Element) -> tuple[SourceFile, Any]:
        uuid = data.find("{*}UUID")
        if uuid is None or uuid.text == self.uuid or uuid.get("FileName") == self.file.name:
            return self.file, self.tiff
        return self.companion(uuid.get("FileName", ""))

    def levels(self, pixels: Element) -> list[Level]:
        axes = pixels.attrib["DimensionOrder"][:1:-1]
        sizes = {axis: int(pixels.attrib[f"Size{axis}"]) for axis in axes}
        if (channel := pixels.find("{*}Channel")) is not None:
            sizes["C"] = max(sizes["C"] // int(channel.get("SamplesPerPixel", 1)), 1)
        planes = list({plane.position: plane for plane in self._planes(pixels, sizes)}.values())
        if not planes:
            return []
        kept = {axis: size for axis, size in sizes.items() if size > 1}
        reduced = [
            [Plane(plane.position, plane.file, plane.page.pages[at]) for plane in planes]
            for at in range(len(planes[0].page.subifds or ()))
        ]
        return [self._level(level, kept) for level in (planes, *reduced)]

    def _planes(self, pixels: Element, sizes: dict[str, int]) -> Iterator[Plane]:
        lengths: Shape = tuple(sizes.values())
        for data in pixels.iterfind("{*}TiffData"):
            file, tiff = self._holder(data)
            start = [int(data.get(f"First{axis}", 0)) for axis in sizes]
            position, first = int(np.ravel_multi_index(start, lengths)), int(data.get("IFD", 0))
            stated = data.get("PlaneCount", data.get("NumPlanes", 1 if "IFD" in data.attrib else 0))
            count = min(int(stated) or len(tiff.pages), math.prod(lengths) - position)
            if first + count > len(tiff.pages):
                raise truncated(f"{file.name} lacks pages that the OME-XML names")
            for at in range(count):
                yield Plane(position + at, file, tiff.pages[first + at].aspage())

    def _level(self, planes: list[Plane], sizes: dict[str, int]) -> Level:
        key = planes[0].page
        array = stacked(planes, (*sizes.values(), *key.shape), self.chunk_bytes)
        return Level(array, "".join(sizes) + key.axes, key)
