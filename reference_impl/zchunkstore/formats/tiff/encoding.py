"""The codecs of a page."""

import base64
from typing import Any

import numpy as np

from zchunkstore.arrays.format_codecs.tiff import FAXES, IMAGES, PREDICTORS
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import UnreferenceableError
from zchunkstore.dataset.datatypes import element_codec
from zchunkstore.formats.building import codec

_COMPRESSIONS = {
    code: name
    for name, codes in {
        "none": [1], "ccittrle": [2], "ccittfax3": [3], "ccittfax4": [4], "lzw": [5],
        "jpeg": [6, 7, 33007, 34892], "deflate": [8, 32946, 50013], "packbits": [32773],
        "jpeg2k": [33003, 33004, 33005, 34712], "lerc": [34887], "lzma": [34925],
        "zstd": [34926, 50000], "webp": [34927, 50001], "png": [34933],
        "jpegxr": [22610, 34934], "jpegxl": [50002, 52546],
    }.items()
    for code in codes
}  # fmt: skip
_STANDARD = {
    "none": [],
    "deflate": [codec("numcodecs.zlib", level=6)],
    "zstd": [codec("zstd", level=3, checksum=False)],
}
_RGB, _CMYK, _YCBCR = 2, 5, 6
_T4_OPTIONS, _LERC_PARAMETERS = 292, 50674


def settings(page: Any) -> Json:
    """The configuration of `zchunkstore.tiff` for a page, less what depends on its size."""
    key = page.keyframe
    compression = _COMPRESSIONS.get(key.compression)
    if reason := _obstacle(key, compression):
        raise UnreferenceableError(reason)
    found = {
        "compression": compression,
        "endian": "big" if key.parent.byteorder == ">" and compression != "lerc" else "little",
        "width": key.tilewidth if key.is_tiled else key.imagewidth,
        "samples": key.shaped[-1],
    }
    if compression in IMAGES:
        return found | (_jpeg(page) if compression == "jpeg" else {})
    if key.fillorder == 2:
        found["reversed_bits"] = True
    if compression in FAXES:
        return found | {"t4options": int(key.tags.valueof(_T4_OPTIONS, 0))}
    if key.predictor != 1:
        found["predictor"] = int(key.predictor)
    if (bits := key.bitspersample) != 8 * key.dtype.itemsize:
        found["bits"] = list(bits) if isinstance(bits, tuple) else bits
    if compression == "lerc" and (wrapper := key.tags.valueof(_LERC_PARAMETERS, (0, 0))[1]):
        found["wrapper"] = {1: "deflate", 2: "zstd"}[wrapper]
    return found


def standard_codecs(found: Json, dtype: Any) -> list[Json] | None:
    """Zarr's own codecs, if they decode the same."""
    if found["compression"] not in _STANDARD or found.keys() & {
        "bits", "predictor", "reversed_bits",
    }:  # fmt: skip
        return None
    stored = np.dtype(dtype).newbyteorder(">" if found["endian"] == "big" else "<")
    return [element_codec(stored), *_STANDARD[found["compression"]]]


def _obstacle(page: Any, compression: str | None) -> str | None:
    if compression is None:
        return (
            f"its compression, {getattr(page.compression, 'name', page.compression)}, is not read"
        )
    if page.dtype is None:
        return f"samples of {page.bitspersample} bits in format {page.sampleformat} are not read"
    if len(set(np.ravel(page.tags.valueof(339, 1)))) > 1:
        return "its samples are of different formats"
    if compression not in IMAGES and page.predictor not in PREDICTORS:
        return f"predictor {page.predictor} is not known"
    if page.is_subsampled and (compression not in IMAGES or page.planarconfig == 2):
        return "subsampled chroma is read only from JPEG and other image codecs"
    if page.compression == 6 and not _starts_a_jpeg(page):
        return "its old-style JPEG data has no header of its own"
    return None


def _starts_a_jpeg(page: Any) -> bool:
    page.parent.filehandle.seek(page.dataoffsets[0])
    return bool(page.parent.filehandle.read(2) == b"\xff\xd8")


def _jpeg(page: Any) -> Json:
    key = page.keyframe
    shared = {"tables": page.jpegtables, "header": key.jpegheader}
    found = {name: base64.b64encode(data).decode() for name, data in shared.items() if data}
    if key.samplesperpixel > 1 and key.planarconfig == 2:
        found["outcolorspace"] = "GRAYSCALE"
    elif not key.extrasamples and key.photometric in (_RGB, _YCBCR, _CMYK):
        found["outcolorspace"] = "CMYK" if key.photometric == _CMYK else "RGB"
        if key.photometric == _RGB and not key.is_jfif:
            found["colorspace"] = "RGB"
    return found
