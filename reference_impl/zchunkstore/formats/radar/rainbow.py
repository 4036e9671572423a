"""Rainbow 5: an XML header, and then a blob for each array."""

import math
import re
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import numpy as np

from zchunkstore.arrays.reader import Reader
from zchunkstore.core.errors import MalformedSourceError
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.datatypes import element_codec
from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset
from zchunkstore.formats.building import chunked, codec
from zchunkstore.formats.dimension_names import with_dimension_names
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.radar.sweeps import Sweep, midway, signed
from zchunkstore.formats.source_file import SourceFile
from zchunkstore.formats.xml import parse_xml

_END_OF_HEADER = b"<!-- END XML -->"
_LARGEST_HEADER = 4 * 2**20
_BLOB = re.compile(rb"\s*(?:</BLOB>\s*)?<BLOB ([^>]*)>\r?\n")
_SITE = {"lat": "latitude", "lon": "longitude", "alt": "altitude"}


def scan(file: SourceFile, options: ScanOptions) -> VirtualDataset:
    header, end = _header(file)
    blobs = _Blobs(file, _find_blobs(file, end))
    dataset = VirtualDataset({"": dict(header.attrib)})
    slices = header.findall("scan/slice")
    for number, element in enumerate(slices):
        # A slice lists only the settings in which it differs from the first.
        layers = (*header.findall("scan/pargroup"), slices[0], element)
        settings = {item.tag: item.text for layer in layers for item in layer if item.text}
        sweep = Sweep(dataset, number, is_rhi=header.get("type") == "ele")
        sweep.add_site(float(settings["posangle"]), _site(header))
        for data in element.findall("slicedata"):
            _add_slice(sweep, data, settings, blobs)
    if not slices:
        for element in header.iterfind(".//*[@blobid][@depth]"):
            repeated = element.tag in dataset.arrays
            name = f"{element.tag}_{element.get('blobid')}" if repeated else element.tag
            dataset.add_array(name, blobs.array(element, None, dict(element.attrib)))
    return with_dimension_names(dataset)


def _header(file: SourceFile) -> tuple[ElementTree.Element, int]:
    for size in (2**17, _LARGEST_HEADER):
        text, found, _ = file.read(0, min(size, file.size)).partition(_END_OF_HEADER)
        if found:
            return parse_xml(text.decode(errors="replace")), len(text + found)
    raise MalformedSourceError("it is truncated or damaged: its XML header has no proper end")


def _find_blobs(file: SourceFile, at: int) -> dict[str, tuple[int, int, bool]]:
    """The offset and size of each blob, and whether it is compressed."""
    blobs = {}
    while match := _BLOB.match(file.read(at, min(256, file.size - at))):
        found = dict(re.findall(r'(\w+)="([^"]*)"', match[1].decode()))
        at, size = at + match.end(), abs(int(found["size"]))
        file.require(at, size)
        blobs[found["blobid"]] = (at, size, found.get("compression") == "qt")
        at += size
    return blobs


def _site(header: ElementTree.Element) -> dict[str, float]:
    return {
        name: float(value)
        for element in (*header.findall("radarinfo"), *header.findall("sensorinfo"))
        for key, name in _SITE.items()
        if (value := element.findtext(key) or element.get(key))
    }


@dataclass(frozen=True)
class _Blobs:
    file: SourceFile
    places: dict[str, tuple[int, int, bool]]

    def array(self, element: ElementTree.Element, dims: Any, attrs: dict[str, Any]) -> VirtualArray:
        found = element.attrib
        if found["blobid"] not in self.places:
            raise MalformedSourceError(f"it is truncated: blob {found['blobid']} is missing")
        offset, size, compressed = self.places[found["blobid"]]
        shape = [int(found[key]) for key in ("rays", "bins", "rows", "columns") if key in found]
        if (depth := int(found["depth"])) < 8:
            attrs = {"packed_shape": shape, "packed_bits": depth}
            shape, dims, depth = [-(-math.prod(shape) * depth // 8)], None, 8
        dtype = np.dtype(f">u{depth // 8}")
        codecs, plain_size = [element_codec(dtype)], size
        if compressed:  # Qt's framing: the plain size, and then a zlib stream.
            plain_size = int.from_bytes(self.file.read(offset, 4), "big")
            offset, size = offset + 4, size - 4
            codecs.append(codec("numcodecs.zlib", level=6))
        if plain_size != math.prod(shape) * dtype.itemsize or min(shape) < 0:
            raise MalformedSourceError(f"it is damaged: blob {found['blobid']} has the wrong size")
        table = ChunkTable.build((1,) * len(shape), [self.file.ref], offset=[offset], size=size)
        return chunked(shape, dtype, shape, codecs, table, dims=dims, attrs=attrs)

    def degrees(self, array: VirtualArray) -> Any:
        values = Reader(self.file.fetcher, "an angle", array.metadata, array.manifest).read()
        return values * (360 / 256**values.itemsize)


def _add_slice(
    sweep: Sweep, data: ElementTree.Element, settings: dict[str, str], blobs: _Blobs
) -> None:
    angles, gates = {}, 0
    for element in data.iterfind("*[@blobid]"):
        name = element.get("refid") or element.get("type") or element.tag
        if element.tag == "rawdata":
            low, high = float(element.attrib["min"]), float(element.attrib["max"])
            scale = (high - low) / (2 ** int(element.attrib["depth"]) - 2)
            attrs = sweep.moment_attributes(scale, low - scale, _FillValue=0)
            array = blobs.array(element, [sweep.dim, "range"], attrs)
            gates = array.metadata.shape[-1]
        else:
            array = blobs.array(element, [sweep.dim] if element.tag == "rayinfo" else None, {})
        if name in ("startangle", "stopangle"):
            angles[name] = blobs.degrees(array)
        sweep.add(name, array)
    step = 1000 * float(settings["rangestep"])
    start = 1000 * float(settings.get("start_range") or settings.get("startrange") or 0)
    sweep.add_range(start + step / 2, step, gates)
    if "startangle" not in angles:
        return
    turn, speed = float(settings["anglestep"]), float(settings.get("antspeed", 0)) or math.inf
    backwards = settings.get("antdirection", "0") != "0"
    first = angles["startangle"]
    moving = midway(first, angles.get("stopangle", first + (-turn if backwards else turn)))
    fixed = np.full(len(first), float(settings["posangle"]))
    azimuth, elevation = (fixed, signed(moving - 90) + 90) if sweep.is_rhi else (moving, fixed)
    sweep.add_rays(
        azimuth,
        elevation,
        np.datetime64(f"{data.get('date')}T{data.get('time')}"),
        (np.arange(len(first)) + 0.5) * turn / speed,
    )
