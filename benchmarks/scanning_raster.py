"""Indexing GRIB, TIFF and FITS against the peers, and reading against each format's own library."""

import itertools
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import zchunkstore as zcs
from benchmarks.harness import Contender, Job
from benchmarks.peers import virtualizarr_references, written
from benchmarks.scanning_other import forget, has_chunks

Values = np.ndarray[Any, Any]
_numbers = itertools.count()


def scene(shape: tuple[int, ...], dtype: str) -> Values:
    """Smooth with some noise, so that it compresses as real images do."""
    rows, columns = np.ogrid[: shape[-2], : shape[-1]]
    smooth = 2000 + 900 * np.sin(rows / 90) * np.cos(columns / 70)
    return (smooth + np.random.default_rng(0).normal(0, 6, shape)).astype(dtype)


def equal_to(expected: Values) -> Callable[[Any], None]:
    return lambda found: np.testing.assert_array_equal(np.ravel(found), expected.ravel())


def kerchunk_peer(path: Path, scan: Callable[[str], Any]) -> Contender:
    return written(path, lambda: scan(str(path)))


def virtualizarr_peer(path: Path, parser: Any) -> Contender:
    return written(path, lambda: virtualizarr_references(parser, path))


def indexing(
    name: str, path: Path, array: str, expected: Values, peers: dict[str, Contender]
) -> Job:
    def ours(checksums: bool | None = None) -> Path:
        forget()
        zcs.index(path, target := path.parent / f"{next(_numbers)}.zarr", checksums=checksums)
        return target

    def check(result: Any) -> None:
        if isinstance(result, Path):
            equal_to(expected)(zcs.open(result)[array][...])
            shutil.rmtree(result)
        else:
            assert has_chunks(result)

    # By default we also read the whole file for its checksums, which no peer does.
    contenders = {"index": ours, "index, checksums=False": lambda: ours(False)}
    return Job(f"Index {name}", contenders, peers, check)


def reading(
    name: str, path: Path, array: str, library: str, read: Contender, key: Any = ...
) -> Job:
    target = path.with_name(f"{path.name}.zarr")
    zcs.index(path, target, overwrite=True)
    ours = {"open": lambda: zcs.open(target)[array][key]}
    return Job(f"Read {name}", ours, {library: read}, equal_to(read()), target=1)


def tiff_jobs(folder: Path) -> Iterator[Job]:
    import tifffile
    from kerchunk.tiff import tiff_to_zarr
    from virtual_tiff import VirtualTIFF

    values = scene((4096, 4096), "u2")
    tiles = {"tile": (64, 64), "compression": "zlib"}
    files: dict[str, dict[str, Any]] = {
        "TIFF, 4,096 deflate tiles": tiles,
        "TIFF, 256 LZW strips": {"rowsperstrip": 16, "compression": "lzw"},
        "TIFF, 4,096 tiles with a predictor": tiles | {"predictor": True},
    }
    for name, options in files.items():
        path = folder / f"{next(_numbers)}.tif"
        tifffile.imwrite(path, values, metadata=None, **options)
        peers = {
            "kerchunk": kerchunk_peer(path, tiff_to_zarr),
            "VirtualiZarr": virtualizarr_peer(path, VirtualTIFF(ifd=0)),
        }
        if "predictor" not in options:
            yield indexing(name, path, "data", values, peers)
        yield reading(name, path, "data", "tifffile", partial(tifffile.imread, path))


def write_grib(path: Path, fields: list[dict[str, Any]]) -> None:
    import eccodes

    handle = eccodes.codes_grib_new_from_samples("regular_ll_pl_grib2")
    grid = {"Ni": 360, "Nj": 181, "bitsPerValue": 16} | {
        f"{name}InDegrees": degrees
        for name, degrees in (
            ("latitudeOfFirstGridPoint", 90), ("latitudeOfLastGridPoint", -90),
            ("longitudeOfLastGridPoint", 359), ("iDirectionIncrement", 1),
            ("jDirectionIncrement", 1),
        )
    }  # fmt: skip
    values = scene((181, 360), "f8").ravel()
    with path.open("wb") as file:
        for number, keys in enumerate([grid | fields[0], *fields[1:]]):
            for key, value in keys.items():
                eccodes.codes_set(handle, key, value)
            eccodes.codes_set_values(handle, values + number)
            eccodes.codes_write(handle, file)
    eccodes.codes_release(handle)


def read_grib(path: Path, count: int) -> Values:
    import eccodes

    found = np.empty((count, 181 * 360), "f4")
    with path.open("rb") as file:
        for row in found:
            handle = eccodes.codes_grib_new_from_file(file)
            row[:] = eccodes.codes_get_values(handle)
            eccodes.codes_release(handle)
    return found


def grib_jobs(folder: Path) -> Iterator[Job]:
    from gribberish.virtualizarr import GribberishParser

    levels = range(100, 1001, 100)
    names = ["t", "u", "v", "w", "q", "r", "z", "gh", "vo", "d", "pv", "absv"]
    files = {
        "GRIB, 120 fields of one parameter": [
            {"step": s, "level": n} for s in range(12) for n in levels
        ],
        "GRIB, 120 fields of 12 parameters": [
            {"shortName": s, "level": n} for s in names for n in levels
        ],
    }
    for count, (name, fields) in zip((120, 10), files.items(), strict=True):
        write_grib(path := folder / f"{next(_numbers)}.grib2", fields)
        # kerchunk takes seconds for each of these files, so it is left out.
        # Unless its groups are collapsed, the root that VirtualiZarr writes out is empty.
        peers = {"VirtualiZarr": virtualizarr_peer(path, GribberishParser(collapse_groups=True))}
        yield indexing(name, path, "t", read_grib(path, count), peers)
        if count == len(fields):
            yield reading(name, path, "t", "ecCodes", partial(read_grib, path, count))


def fits_jobs(folder: Path) -> Iterator[Job]:
    from astropy.io import fits
    from kerchunk.fits import process_file
    from virtualizarr.parsers import FITSParser

    values = scene((2048, 2048), "f4")
    header = fits.Header([(f"KEY{n}", n / 7, "a comment") for n in range(200)])
    fits.PrimaryHDU(values, header).writeto(path := folder / "image.fits")
    peers = {
        "kerchunk": kerchunk_peer(path, process_file),
        "VirtualiZarr": virtualizarr_peer(path, FITSParser()),
    }
    yield indexing("FITS, a 17 MB image", path, "PRIMARY", values, peers)
    yield reading(
        "FITS, a 17 MB image", path, "PRIMARY", "astropy", lambda: fits.getdata(path).astype("f4")
    )
    for name, dtype in (("Rice integers", "i2"), ("dithered floats", "f4")):
        tiled = folder / f"{dtype}.fits"
        fits.CompImageHDU(values.astype(dtype), name="C", quantize_method=1).writeto(tiled)
        yield reading(f"FITS, {name}", tiled, "C", "astropy", partial(fits.getdata, tiled))


def gdal_jobs(folder: Path) -> Iterator[Job]:
    import rasterio

    from tests.formats.samples_raster import vrt_source, write_gdal, write_vrt

    def read(path: Path) -> Values:
        with rasterio.open(path) as file:
            return np.asarray(file.read())

    sources = []
    for row, column in itertools.product(range(4), repeat=2):
        piece = scene((1, 512, 512), "u2") + row * 4 + column
        write_gdal(folder / f"{row}{column}.tif", piece, tiled=True, compress="deflate")
        place = (512 * column, 512 * row, 512, 512)
        sources.append(vrt_source(f"{row}{column}.tif", 1, (0, 0, 512, 512), place))
    mosaic = write_vrt(folder / "mosaic.vrt", 2048, 2048, "".join(sources), dtype="UInt16")
    yield reading("VRT, a mosaic of 16 files", mosaic, "data", "GDAL", lambda: read(mosaic))

    import imagecodecs

    tiles = {"driver": "JP2OpenJPEG", "blockxsize": 256, "blockysize": 256}
    image = write_gdal(folder / "tiles.jp2", scene((1, 1024, 1024), "u2"), **tiles)
    yield reading(
        "JPEG 2000, 16 tiles",
        image,
        "data",
        "OpenJPEG",
        lambda: imagecodecs.jpeg2k_decode(image.read_bytes()),
    )


def jobs(folder: Path) -> Iterator[Job]:
    for some in (tiff_jobs, grib_jobs, fits_jobs, gdal_jobs):
        yield from some(folder)
