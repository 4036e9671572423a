"""A TIFF file as GDAL opens it: the first page, whose samples are its bands."""

from dataclasses import replace

import numpy as np

from zchunkstore.core.errors import UnreferenceableError
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.raster.georeference import nodata_value
from zchunkstore.formats.source_file import SourceFile
from zchunkstore.formats.tiff.opening import opened
from zchunkstore.formats.tiff.stack import Plane, stacked

_TURNED_INTO_RGB = (5, 8, 32844, 32845)
_YCBCR, _JPEG, _GDAL_NODATA = 6, 7, 42113


def first_page(file: SourceFile, chunk_bytes: int) -> tuple[VirtualArray, bool, bool]:
    """The image, whether its bands are the last axis, and whether it may have a mask."""
    with opened(file) as tiff:
        page = tiff.pages.first
        if (
            page.photometric in _TURNED_INTO_RGB
            or (page.photometric == _YCBCR and page.compression != _JPEG)
            or page.imagedepth > 1
        ):
            raise UnreferenceableError("GDAL converts its colours, or reads only some of it")
        separate, _, *image, interleaved = page.shaped
        shape = (*image, interleaved) if interleaved > 1 else (separate, *image)
        array = stacked([Plane(0, file, page)], shape, chunk_bytes)
        nodata = nodata_value(page.tags.valueof(_GDAL_NODATA), page.dtype)
        has_mask = bool(page.extrasamples) or nodata is not None or len(tiff.pages) > 1
    attributes = {"bits_per_sample": int(np.max(page.bitspersample))}
    fill = array.metadata.fill_value if nodata is None else nodata
    metadata = replace(array.metadata, attributes=attributes, fill_value=fill)
    return replace(array, metadata=metadata), interleaved > 1, has_mask
