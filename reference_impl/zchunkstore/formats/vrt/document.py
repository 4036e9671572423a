"""What a VRT's XML says about its bands, and what in it cannot be a reference."""

from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from zchunkstore.arrays.format_codecs.gdal import rounded_and_clamped
from zchunkstore.core.errors import MalformedSourceError, UnreferenceableError
from zchunkstore.dataset.datatypes import DType
from zchunkstore.formats.raster.georeference import Georeference, nodata_value, text_name
from zchunkstore.formats.xml import parse_xml

Rectangle = tuple[int, int, int, int]
"""Row, column, height and width."""

_TYPES = {"byte": "u1", "cfloat32": "c8", "cfloat64": "c16"} | {
    f"{kind}{bits}": f"{kind}{bits}"
    for kind in ("int", "uint", "float")
    for bits in (8, 16, 32, 64)
}
_COMPUTED = {
    "VRTWarpedDataset": "warping", "VRTWarpedRasterBand": "warping",
    "VRTPansharpenedDataset": "pansharpening", "VRTProcessedDataset": "processing steps",
    "VRTDerivedRasterBand": "a pixel function", "KernelFilteredSource": "a kernel filter",
    "AveragedSource": "resampling", "LUT": "a lookup table", "Exponent": "non-linear scaling",
    "ColorTableComponent": "the expansion of a colour table",
}  # fmt: skip
_PIXEL_TOLERANCE = 1e-3
_NAMES = """
    VRTDataset rasterXSize rasterYSize SRS GeoTransform Metadata domain MDI key VRTRasterBand
    subClass dataType NoDataValue HideNoDataValue Description UnitType Scale Offset ColorInterp
    SourceFilename SourceBand OpenOptions SrcRect DstRect xOff yOff xSize
    ySize NODATA UseMaskBand ScaleRatio ScaleOffset ImageOffset PixelOffset LineOffset ByteOrder
""".split()  # noqa: SIM905
_SPELLINGS = {name.lower(): name for name in (*_NAMES, "LUT", "Exponent", "ColorTableComponent")}


def parse_document(data: bytes) -> Element:
    """GDAL takes most names in any case, and takes a value from an attribute or a child alike.

    Here they are spelled in one way, and are all attributes.
    """

    def spelled(name: str) -> str:
        name = name.rpartition("}")[2]
        return _SPELLINGS.get(name.lower(), name)

    root = parse_xml(data)
    for element in root.iter():
        element.tag = spelled(element.tag)
        values = [(child.tag, (child.text or "").strip()) for child in reversed(element)]
        element.attrib = {spelled(key): value for key, value in (*values, *element.items())}
    return root


def refusal(what: str) -> UnreferenceableError:
    return UnreferenceableError(
        f"it uses {what}, so its pixels are not stored anywhere. "
        "Write them out with gdal_translate, and index that file"
    )


def refuse_computed(name: str) -> UnreferenceableError:
    return refusal(f"{_COMPUTED[name]} ({name})" if name in _COMPUTED else name)


@dataclass(frozen=True)
class Placed:
    """A window of one band of a file, and where it goes."""

    name: str
    band: int
    window: Rectangle | None
    place: Rectangle | None
    nodata: str | None
    masked: bool
    scaling: tuple[float, float] | None
    """A factor, and then an offset."""


@dataclass(frozen=True)
class Band:
    element: Element
    dtype: DType
    background: Any
    """What shows where no source does."""
    nodata: Any
    sources: list[Placed]

    @property
    def bits(self) -> int:
        """GDAL clamps its values to this many."""
        for domain in self.element.iterfind("Metadata[@domain='IMAGE_STRUCTURE']"):
            for item in domain.iterfind("MDI[@key='NBITS']") if self.dtype.kind in "iu" else ():
                return int(item.text or 0) or 8 * self.dtype.itemsize
        return 8 * self.dtype.itemsize

    @property
    def is_raw(self) -> bool:
        return self.element.get("subClass") == "VRTRawRasterBand"


def parse_band(element: Element) -> Band:
    kind = element.get("subClass", "VRTSourcedRasterBand")
    if kind not in ("VRTSourcedRasterBand", "VRTRawRasterBand"):
        raise refuse_computed(kind)
    name = element.get("dataType", "Byte")
    if name.lower() not in _TYPES:
        raise UnreferenceableError(f"bands of type {name} are not read")
    dtype, stated = np.dtype(_TYPES[name.lower()]), element.get("NoDataValue")
    background = nodata = nodata_value(stated, dtype)
    if background is None:
        background = rounded_and_clamped(np.array([float(stated or 0)]), dtype)[0]
    if is_true(element.get("HideNoDataValue")):
        nodata = None
    sources = [_placed(child) for child in element if child.tag.endswith("Source")]
    return Band(element, dtype, background, nodata, sources)


def is_true(value: str | None) -> bool:
    return value is not None and value.lower() not in ("0", "no", "false", "off")


def file_name(element: Element) -> str:
    if name := element.get("SourceFilename"):
        return name
    raise MalformedSourceError(f"a {element.tag} names no file")


def _placed(element: Element) -> Placed:
    if element.tag not in ("SimpleSource", "ComplexSource"):
        raise refuse_computed(element.tag)
    for name in element.attrib:
        if name in _COMPUTED or name in ("OpenOptions", "VRTDataset"):
            raise refuse_computed(name)
    band = element.get("SourceBand") or "1"
    if not band.isdigit():
        raise refusal(f"a mask as a source (SourceBand {band})")
    scaling = float(element.get("ScaleRatio") or 1), float(element.get("ScaleOffset") or 0)
    is_complex = element.tag == "ComplexSource"
    return Placed(
        file_name(element),
        int(band) - 1,
        _rectangle(element.find("SrcRect")),
        _rectangle(element.find("DstRect")),
        element.get("NODATA") if is_complex else None,
        is_complex and is_true(element.get("UseMaskBand")),
        scaling if is_complex and scaling != (1, 0) else None,
    )


def _rectangle(element: Element | None) -> Rectangle | None:
    if element is None:
        return None
    numbers = [float(element.attrib[name]) for name in ("yOff", "xOff", "ySize", "xSize")]
    if any(abs(number - round(number)) > _PIXEL_TOLERANCE for number in numbers):
        raise refusal(f"resampling (a {element.tag} in fractions of a pixel)")
    row, column, height, width = map(round, numbers)
    return None if set(numbers) == {-1} else (row, column, height, width)


def metadata_items(element: Element) -> dict[str, Any]:
    return {
        text_name(item.get("key", "")): item.text or ""
        for domain in element.iterfind("Metadata")
        if not domain.get("domain")
        for item in domain.iterfind("MDI")
    }


def band_attributes(band: Band) -> dict[str, Any]:
    found = metadata_items(band.element)
    for tag, name, kind in (
        ("Description", "long_name", str), ("UnitType", "units", str),
        ("Scale", "scale_factor", float), ("Offset", "add_offset", float),
        ("ColorInterp", "color_interpretation", str),
    ):  # fmt: skip
        if value := band.element.get(tag):
            found[name] = kind(value)
    return found | ({} if band.nodata is None else {"_FillValue": band.nodata})


def georeference(root: Element) -> Georeference | None:
    numbers, crs = root.get("GeoTransform"), root.get("SRS") or None
    transform = tuple(map(float, numbers.split(","))) if numbers else None
    if transform and len(transform) != 6:
        raise MalformedSourceError("its GeoTransform has not six numbers")
    return Georeference(transform, crs) if transform or crs else None
