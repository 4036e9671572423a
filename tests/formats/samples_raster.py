"""Small valid files of the raster formats, each written by the format's own library."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np


def noise(shape, dtype="uint8", seed=0):
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return random.random(shape) < 0.5
    if dtype.kind in "iu":
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    real, imaginary = random.normal(0, 100, (2, *shape))
    return (real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


def write_gdal(path, bands, **profile):
    import rasterio

    count, height, width = bands.shape
    profile = {"driver": "GTiff", "dtype": bands.dtype} | profile
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(path, "w", count=count, height=height, width=width, **profile) as file:
            file.write(bands)
    return path


def grib_message(sample="regular_ll_sfc_grib2", values=None, seed=0, **keys):
    """One of ecCodes' samples, with these keys set in order, and random values."""
    import eccodes

    handle = eccodes.codes_grib_new_from_samples(sample)
    packing = keys.pop("packingType", None)
    if values is None:
        values = 280 + noise((eccodes.codes_get_size(handle, "values"),), "f8", seed) / 10
    for key, value in ({"bitsPerValue": 16} | keys).items():
        eccodes.codes_set(handle, key, value)
    eccodes.codes_set_values(handle, np.ravel(values))
    if packing:
        eccodes.codes_set(handle, "packingType", packing)
    message = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return message


def vrt_source(name, band=1, window=None, place=None, inner="", kind="SimpleSource"):
    """Rectangles are column, row, width and height."""
    rectangles = "".join(
        '<{} xOff="{}" yOff="{}" xSize="{}" ySize="{}"/>'.format(tag, *rectangle)
        for tag, rectangle in (("SrcRect", window), ("DstRect", place or window))
        if rectangle
    )
    return (
        f'<{kind}><SourceFilename relativeToVRT="1">{name}</SourceFilename>'
        f"<SourceBand>{band}</SourceBand>{rectangles}{inner}</{kind}>"
    )


def write_vrt(path, width, height, *bands, dtype="Byte", band_attributes="", head=""):
    elements = "".join(
        f'<VRTRasterBand dataType="{dtype}" band="{n}" {band_attributes}>{band}</VRTRasterBand>'
        for n, band in enumerate(bands, 1)
    )
    path.write_text(
        f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}">{head}{elements}</VRTDataset>'
    )
    return path


def _tiff(folder):
    import tifffile

    path = folder / "strips.tif"
    values = noise((2, 11, 9), "uint16")
    tifffile.imwrite(
        path, values, photometric="minisblack", rowsperstrip=4, compression="lzw", predictor=True
    )
    return path


def _geotiff(folder):
    from affine import Affine

    return write_gdal(
        folder / "tiles.tif", noise((2, 20, 20)), tiled=True, blockxsize=16, blockysize=16,
        compress="deflate", crs="EPSG:32633", transform=Affine(10, 0, 5e5, 0, -10, 4e6), nodata=7,
    )  # fmt: skip


def _grib(edition):
    def write(folder):
        path, sample = folder / f"levels.grib{edition}", f"regular_ll_pl_grib{edition}"
        path.write_bytes(b"".join(grib_message(sample, level=n, seed=n) for n in (500, 850)))
        return path

    return write


def _fits(folder):
    from astropy.io import fits

    columns = [
        fits.Column("flux", "E", array=[1.5, 2.5]),
        fits.Column("ragged", "PJ()", array=[[1], [2, 3]]),
    ]
    units = [
        fits.PrimaryHDU(noise((5, 6), "int16")),
        fits.BinTableHDU.from_columns(columns),
        fits.CompImageHDU(noise((8, 9), "int16"), tile_shape=(5, 5)),
        fits.CompImageHDU(noise((4, 40), "float32"), dither_seed=5, quantize_method=1),
    ]
    fits.HDUList(units).writeto(folder / "units.fits")
    return folder / "units.fits"


def _vrt(folder):
    write_gdal(folder / "piece.tif", noise((1, 10, 12), "int16"), blockysize=4)
    sources = [vrt_source("piece.tif", 1, (1, 2, 8, 8), (at, at, 8, 8)) for at in (0, 6)]
    return write_vrt(folder / "mosaic.vrt", 16, 16, "".join(sources))


def _jpeg2000(folder):
    from PIL import Image

    Image.fromarray(noise((40, 50, 3)) // 64).save(
        folder / "tiles.jp2", tile_size=(32, 32), num_resolutions=3
    )
    return folder / "tiles.jp2"


SAMPLES: dict[str, Callable[[Path], Path]] = {
    "tiff": _tiff,
    "geotiff": _geotiff,
    "grib1": _grib(1),
    "grib2": _grib(2),
    "fits": _fits,
    "vrt": _vrt,
    "jpeg2000": _jpeg2000,
}
