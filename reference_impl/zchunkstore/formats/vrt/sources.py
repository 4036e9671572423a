"""The files that a VRT names, as GDAL sees them: bands of rows and columns."""

import re
from dataclasses import dataclass
from urllib.parse import quote

import numpy as np

from zchunkstore.core.errors import SourceMissingError, UnreferenceableError
from zchunkstore.core.keys import Shape
from zchunkstore.core.manifest import Part
from zchunkstore.core.uris import display, is_absolute
from zchunkstore.dataset.datatypes import DType
from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset, safe_path
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.scanning import scan_file
from zchunkstore.formats.source_file import SourceFile
from zchunkstore.formats.vrt.layers import as_layers

_SCHEMES = {"/vsicurl/": "", "/vsis3/": "s3://", "/vsigs/": "gs://", "/vsiaz/": "az://"}
_SUBDATASET = re.compile(r'(HDF5|NETCDF):"?(.+?)"?:/*([^:]+)', re.IGNORECASE)
_CHANGES_VALUES = {"valid_range", "valid_min", "valid_max", "_Unsigned"}


@dataclass(frozen=True)
class Raster:
    shape: Shape
    dtype: DType
    layers: list[Part]
    bits: int
    """How many its values take at most."""
    has_mask: bool = False
    """Whether GDAL may find a mask or an alpha band in it, or else a nodata value."""


def raster(array: VirtualArray, *, bands_last: bool, has_mask: bool = False) -> Raster:
    layers = as_layers(array, bands_last=bands_last)
    dtype = array.metadata.dtype
    bits = array.metadata.attributes.get("bits_per_sample", 8 * dtype.itemsize)
    return Raster(layers[0].shape, dtype, layers, bits, has_mask)


def split_name(name: str) -> tuple[str | None, str, str | None]:
    """The driver, the file and the variable of a name such as NETCDF:"a.nc":t."""
    found = _SUBDATASET.fullmatch(name)
    return (found[1].upper(), found[2], found[3]) if found else (None, name, None)


def locate(vrt: SourceFile, name: str) -> SourceFile:
    """A relative name starts from the VRT's folder, since there is no working folder to trust."""
    uri = next(
        (to + name.removeprefix(at) for at, to in _SCHEMES.items() if name.startswith(at)), name
    )
    if uri.startswith("/vsi"):
        raise UnreferenceableError(f"sources in GDAL's /{uri.split('/')[1]}/ are not read")
    if uri.startswith("/") or is_absolute(uri):
        uri = f"file://{quote(uri)}" if uri.startswith("/") else uri
        ref = vrt.fetcher.identify(uri)
        found, shown = ref and SourceFile(vrt.fetcher, ref), display(uri)
    else:
        found, shown = vrt.find(name.replace("\\", "/")), name
    if not found:
        raise SourceMissingError(f"its source {shown} does not exist")
    return found


def stored_raster(
    file: SourceFile, format: str, driver: str | None, variable: str | None, options: ScanOptions
) -> Raster:
    if format == "tiff":
        from zchunkstore.formats.tiff.first_page import first_page

        page, bands_last, has_mask = first_page(file, options.chunk_bytes)
        return raster(page, bands_last=bands_last, has_mask=has_mask)
    if format == "jpeg2000":
        return raster(
            scan_file(file, options, format).arrays["data"], bands_last=True, has_mask=True
        )
    if format not in ("hdf5", "netcdf3") or variable is None:
        raise UnreferenceableError(
            f"GDAL has its own order for the bands and rows of {format} files. A source must be "
            'TIFF, JPEG 2000, VRT, or a variable named as in NETCDF:"file":name or HDF5:"file"://name'
        )
    dataset, path = scan_file(file, options, format), safe_path(variable)
    array = dataset.arrays.get(path)
    if array is None or len(array.metadata.shape) not in (2, 3):
        raise UnreferenceableError(dataset.skipped.get(path, f"it has no image called {variable}"))
    if driver == "NETCDF":
        _check_netcdf(file, dataset, path)
    return raster(array, bands_last=False, has_mask=True)


def _check_netcdf(file: SourceFile, dataset: VirtualDataset, path: str) -> None:
    """GDAL's netCDF driver turns an image north up, and changes values that it finds invalid."""
    from zchunkstore.arrays.reader import Reader

    metadata = dataset.arrays[path].metadata
    if changing := _CHANGES_VALUES & metadata.attributes.keys():
        raise UnreferenceableError(f"GDAL changes the values of {path}, by its {min(changing)}")
    name = path[: path.rfind("/") + 1] + str((metadata.dimension_names or [None] * 2)[-2])
    rows = dataset.arrays.get(name)
    along = Reader(file.fetcher, name, rows.metadata, rows.manifest).read() if rows else np.zeros(2)
    if along[0] <= along[-1]:
        raise UnreferenceableError(f"GDAL turns {path} upside down, as its rows run northward")
