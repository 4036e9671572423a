"""The boxes of a JP2 file: its codestream, its colours and its place on the Earth."""

import io
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from zchunkstore.core.errors import needs_extra
from zchunkstore.core.ranges import Values
from zchunkstore.formats.jpeg2000.codestream import damaged
from zchunkstore.formats.raster.georeference import Georeference
from zchunkstore.formats.source_file import SourceFile
from zchunkstore.formats.xml import parse_xml

_CONTAINERS = (b"jp2h", b"asoc")
_GEOTIFF = bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03")
_COLOUR_SPACES = {12: "CMYK", 14: "CIELab", 16: "sRGB", 17: "greyscale", 18: "sYCC"}
_LARGEST_BOX, _DEEPEST = 2**22, 8
_UTM = re.compile(r"EPSG.*?[:/](32[67]\d\d)$")


@dataclass
class Boxes:
    codestream: tuple[int, int] | None = None
    attributes: dict[str, Any] = field(default_factory=dict)
    palette: Values | None = None
    where: Georeference | None = None


def read_boxes(file: SourceFile) -> Boxes:
    if file.head.startswith(b"\xff\x4f"):
        return Boxes((0, file.size))
    found = Boxes()
    for kind, start, end in _walk(file, 0, file.size, 0):
        if kind == b"jp2c":
            found.codestream = found.codestream or (start, end)
        elif kind in (b"colr", b"cdef", b"pclr", b"uuid", b"xml ") and end - start < _LARGEST_BOX:
            _note(found, kind, file.read(start, end - start))
    return found


def _walk(file: SourceFile, at: int, end: int, depth: int) -> Iterator[tuple[bytes, int, int]]:
    while at + 8 <= end:
        (size, kind), start = struct.unpack(">I4s", file.read(at, 8)), at + 8
        if size == 1:
            size, start = int.from_bytes(file.read(start, 8)), start + 8
        following = at + size if size else end
        if not start <= following <= end:
            raise damaged(f"the box at byte {at} ends past its end")
        if kind in _CONTAINERS and depth < _DEEPEST:
            yield from _walk(file, start, following, depth + 1)
        yield kind, start, following
        at = following


def _note(found: Boxes, kind: bytes, data: bytes) -> None:
    if kind == b"colr":
        name = _COLOUR_SPACES.get(int.from_bytes(data[3:7]), "other") if data[0] == 1 else "ICC"
        found.attributes.setdefault("color_space", name)
    elif kind == b"cdef":
        found.attributes["channel_definitions"] = (
            np.frombuffer(data[2:], ">u2").reshape(-1, 3).tolist()
        )
    elif kind == b"pclr" and len(set(data[3 : 3 + data[2]])) == 1 and data[3] < 16:
        entries = np.frombuffer(data[3 + data[2] :], "u1" if data[3] < 8 else ">u2")
        found.palette = entries.reshape(-1, data[2]).T
    elif kind == b"uuid" and data.startswith(_GEOTIFF):
        found.where = _geotiff(data[len(_GEOTIFF) :]) or found.where
    elif kind == b"xml " and b"RectifiedGrid" in data:
        found.attributes["gml"] = data.rstrip(b"\0").decode(errors="replace")
        found.where = found.where or _gml(data.rstrip(b"\0"))


def _geotiff(data: bytes) -> Georeference | None:
    with needs_extra("jpeg2000"):
        import tifffile

    from zchunkstore.formats.tiff.geokeys import georeference

    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        return georeference(tiff.pages.first)


def _gml(data: bytes) -> Georeference | None:
    """For UTM, as in Sentinel-2. The order of other systems' axes takes a database to know."""
    grid = parse_xml(data).find(".//{*}RectifiedGrid")
    if grid is None:
        return None
    names = (_UTM.search(element.get("srsName", "")) for element in grid.iter())
    code = next(filter(None, names), None)
    vectors = [*grid.iterfind("{*}origin//{*}pos"), *grid.iterfind("{*}offsetVector")]
    if code is None or len(vectors) != 3:
        return None
    rows = np.array([(vector.text or "").split()[:2] for vector in vectors], float).T
    rows[:, 0] -= rows[:, 1:].sum(axis=1) / 2
    return Georeference(tuple(rows.ravel().tolist()), f"EPSG:{code[1]}")
