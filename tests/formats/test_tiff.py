"""TIFF against tifffile and GDAL."""

import imagecodecs
import numpy as np
import pyproj
import pytest
import rasterio
import tifffile
import xarray as xr
from affine import Affine
from PIL import Image

import zchunkstore as zcs
from tests.formats.checks import assert_reads, assert_same, indexed
from tests.formats.samples_raster import noise, write_gdal

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

STRIPS, TILES = {"rowsperstrip": 16}, {"tile": (16, 32)}
GREY, RGB, PLANES = (37, 45), (37, 45, 3), {"planarconfig": "separate", "photometric": "rgb"}
PAGES = {"photometric": "minisblack"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.mark.parametrize("layout", [STRIPS, TILES], ids=["strips", "tiles"])
@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        (GREY, "u2", {"byteorder": ">", "bigtiff": True}),
        (GREY, "f8", {"compression": "zlib", "byteorder": ">"}),
        (RGB, "i2", {"compression": "zstd", "photometric": "rgb"}),
        (RGB, "u2", {"compression": "lzw", "predictor": 2, "byteorder": ">"}),
        (GREY, "f4", {"compression": "zlib", "predictor": 3, "byteorder": ">"}),
        (RGB, "f4", {"compression": "lzw", "predictor": 3, "photometric": "rgb"}),
        ((3, *GREY), "u1", {"compression": "packbits", **PLANES}),
        ((2, 3, *GREY), "u1", {"compression": "lzma", **PLANES}),
        ((2, 1, 5, *GREY), "i1", {"compression": "zlib", **PAGES}),
        (GREY, "?", {}),
        (GREY, "?", {"compression": "zlib"}),
        (GREY, "c8", {"compression": "zlib"}),
        (RGB, "u1", {"compression": "jpeg"}),
        (RGB, "u1", {"compression": "webp"}),
        (RGB, "u2", {"compression": "png"}),
        (GREY, "u2", {"compression": "jpeg2000"}),
        (GREY, "u1", {"compression": "jpegxl"}),
        (GREY, "f4", {"compression": "lerc"}),
        ((1, 45), "u1", {"compression": "zlib"}),
        ((37, 1), "u1", {"compression": "zlib"}),
    ],
)
def test_as_tifffile_writes_it(path, layout, shape, dtype, options):
    tifffile.imwrite(path, noise(shape, dtype), **layout, **options)
    assert_reads(indexed(path), "data", tifffile.imread(path))


@pytest.mark.parametrize(
    ("bands", "dtype", "options"),
    [
        (3, "u1", {"compress": "jpeg", "photometric": "ycbcr", "blockysize": 16}),
        (3, "u1", {"compress": "jpeg", "tiled": True, "blockxsize": 32, "blockysize": 32}),
        (4, "u1", {"compress": "webp", "webp_lossless": True}),
        (1, "u2", {"nbits": 12, "blockysize": 8}),
        (2, "u2", {"nbits": 12, "compress": "lzw", "endianness": "big"}),
        (1, "u1", {"nbits": 4, "compress": "packbits"}),
        (1, "u1", {"nbits": 1, "compress": "ccittfax4", "blockysize": 16}),
        (1, "u1", {"nbits": 1, "compress": "ccittfax3"}),
        (1, "f4", {"compress": "zstd", "predictor": 2}),
        (2, "f4", {"compress": "lerc_zstd", "interleave": "band"}),
        (1, "c8", {"dtype": "complex_int16"}),
    ],
)
def test_as_gdal_writes_it(path, bands, dtype, options):
    values = noise((bands, *GREY), dtype)
    if "nbits" in options:
        values %= 2 ** options["nbits"]
    write_gdal(path, values, **options)
    assert_reads(indexed(path), "data", tifffile.imread(path))


def test_jpeg_planes(path):
    write_gdal(path, noise((3, *GREY)), compress="jpeg", interleave="band", blockysize=16)
    with rasterio.open(path) as file:
        assert_reads(indexed(path), "data", file.read())


def test_lerc_keeps_nan(path):
    values = noise((1, *GREY), "f4")
    values[0, 3:9, 4] = np.nan
    assert_reads(indexed(write_gdal(path, values, compress="lerc")), "data", values[0])


def test_reversed_bits(path):
    Image.fromarray(values := noise(GREY, "?")).save(path, compression="group4", tiffinfo={266: 2})
    assert_reads(indexed(path), "data", values)


def test_volume_tiles(path):
    tifffile.imwrite(path, values := noise((5, *GREY)), tile=(2, 16, 16), volumetric=True, **PAGES)
    assert_reads(indexed(path), "data", values)


def test_padded_last_strip_and_cropped_edge_tiles(tmp_path):
    values = noise(GREY)
    padded = np.pad(values, [(0, 11), (0, 0)])
    segments = {
        "strips": (STRIPS, [padded[y : y + 16] for y in (0, 16, 32)]),
        "tiles": (TILES, [values[y : y + 16, x : x + 32] for y in (0, 16, 32) for x in (0, 32)]),
    }
    for name, (layout, pieces) in segments.items():
        encoded = (imagecodecs.zlib_encode(piece.tobytes()) for piece in pieces)
        tifffile.imwrite(
            tmp_path / name, encoded, shape=GREY, dtype="u1", compression="zlib", **layout
        )
        assert_reads(indexed(tmp_path / name), "data", values)


def test_a_short_strip_in_the_middle_is_an_error(path):
    encoded = (imagecodecs.lzw_encode(bytes(45 * rows)) for rows in (16, 5, 5))
    tifffile.imwrite(path, encoded, shape=GREY, dtype="u1", compression="lzw", **STRIPS)
    with pytest.raises(zcs.ZChunkStoreError, match="holds 225 samples, not 720"):
        zcs.open(indexed(path))["data"][...]


def test_sparse_tiles_are_nodata(path):
    values = noise((1, 64, 64), "i2")
    values[:, 16:48] = -9
    write_gdal(path, values, tiled=True, blockxsize=16, blockysize=16, sparse_ok=True, nodata=-9)
    with tifffile.TiffFile(path) as tiff:
        assert 0 in tiff.pages[0].databytecounts
    assert_reads(target := indexed(path), "data", values[0])
    assert zcs.open(target)["data"].attrs["_FillValue"] == -9


@pytest.mark.parametrize("options", [{"imagej": True, "truncate": True}, {"ome": True}])
def test_uncompressed_stacks_get_chunks_of_the_size_asked_for(path, options):
    tifffile.imwrite(path, values := noise((5, *GREY), "u2"), rowsperstrip=1, **options)
    assert_reads(target := indexed(path, chunk_bytes=1000), "data", values)
    assert 5 < zcs.open(target)["data"].chunks[1] <= 11


def test_cog_levels_have_gdals_coordinates(path):
    transform = Affine(30, 0, 5e5, 0, -30, 4e6)
    write_gdal(
        path,
        noise((2, 300, 290)),
        driver="COG",
        blocksize=128,
        interleave="pixel",
        crs="EPSG:32633",
        transform=transform,
    )
    tree = xr.open_datatree(zcs.FileChunkStore(indexed(path)), engine="zarr")
    for name, level in (
        ("data", {}),
        ("level_1/data", {"overview_level": 0}),
        ("level_2/data", {"overview_level": 1}),
    ):
        image = tree[name]
        with rasterio.open(path, **level) as file:
            assert_same(image.values, file.read().transpose(1, 2, 0))
            np.testing.assert_allclose(image.attrs["transform"], file.transform[:6])
            np.testing.assert_allclose(
                [image[image.dims[1]][7], image[image.dims[0]][5]], file.xy(5, 7)
            )
        assert (
            image.attrs["crs"]
            == image[image.attrs["grid_mapping"]].attrs["spatial_ref"]
            == "EPSG:32633"
        )


def test_pixel_is_point_scale_and_band_names(path):
    write_gdal(path, noise((2, 4, 4)), crs="EPSG:4326", transform=Affine(1, 0, 10, 0, -1, 50))
    with rasterio.open(path, "r+") as file:
        file.update_tags(AREA_OR_POINT="Point")
        file.scales, file.descriptions = (0.5, 0.5), ("red", "nir")
    with rasterio.open(path) as file:
        attributes = zcs.open(indexed(path))["data"].attrs
        assert list(attributes["transform"]) == list(file.transform[:6])
    assert (attributes["scale_factor"], attributes["band_long_name"]) == (0.5, ["red", "nir"])


@pytest.mark.parametrize(
    "crs",
    [
        "+proj=aea +lat_0=23 +lon_0=-96 +lat_1=29.5 +lat_2=45.5 +datum=WGS84",
        "+proj=sinu +R=6371007.181",
        "+proj=lcc +lat_0=40 +lon_0=-97 +lat_1=33 +lat_2=45 +x_0=600000 +ellps=GRS80 +units=us-ft",
        "+proj=lcc +lat_0=41 +lat_1=41 +lon_0=3 +k_0=0.999 +ellps=intl",
        "+proj=stere +lat_0=-90 +lat_ts=-70 +lon_0=11 +datum=WGS84",
        "+proj=utm +zone=25 +south +ellps=GRS80",
        "+proj=tmerc +lon_0=17 +k=0.9 +x_0=5000 +y_0=70 +ellps=bessel",
        "+proj=merc +lat_ts=21 +lon_0=5 +datum=WGS84",
        "+proj=laea +lat_0=51 +lon_0=9 +datum=WGS84",
        "+proj=geos +h=35786023 +lon_0=-75 +ellps=GRS80",
    ],
)
def test_a_crs_without_a_code(path, crs):
    write_gdal(path, noise((1, 2, 2)), crs=crs, transform=Affine(10, 0, 0, 0, -10, 0))
    found = zcs.open(indexed(path))["data"].attrs["crs"]
    ours, theirs = (pyproj.Proj(text)(2e5, 3e5, inverse=True) for text in (found, crs))
    np.testing.assert_allclose(ours, theirs, atol=1e-7)


def test_ome_series_and_pyramid(path):
    large, small = noise((2, 3, 64, 48), "u2"), noise((20, 30, 3))
    options = {"tile": (16, 16), "compression": "zlib", **PAGES}
    with tifffile.TiffWriter(path, ome=True) as writer:
        writer.write(large, subifds=1, metadata={"axes": "TCYX", "Name": "cells"}, **options)
        writer.write(large[..., ::2, ::2], subfiletype=1, **options)
        writer.write(small)
    target = indexed(path)
    for name, values in {
        "data": large,
        "level_1/data": large[..., ::2, ::2],
        "data_1": small,
    }.items():
        assert_reads(target, name, values)
    dataset = xr.open_zarr(zcs.FileChunkStore(target))
    assert (dataset.data.dims, dataset.data.attrs["name"]) == (
        ("time", "channel", "y", "x"),
        "cells",
    )


def test_ome_planes_in_other_files(tmp_path):
    values = noise((2, 3, *GREY))
    planes = "".join(
        f'<TiffData FirstT="{t}" IFD="0" PlaneCount="3">'
        f'<UUID FileName="t{t}.ome.tif">urn:uuid:{t}</UUID></TiffData>'
        for t in range(2)
    )
    for t, options in enumerate([{"compression": "lzw", **STRIPS}, TILES]):
        description = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{t}" '
            'xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">'
            '<Image ID="Image:0"><Pixels DimensionOrder="XYZCT" Type="uint8" SizeX="45" SizeY="37" '
            f'SizeZ="3" SizeC="1" SizeT="2">{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(
            tmp_path / f"t{t}.ome.tif",
            values[t],
            description=description,
            metadata=None,
            **PAGES,
            **options,
        )
    assert_reads(indexed(tmp_path / "t1.ome.tif"), "data", values)
    (tmp_path / "t1.ome.tif").unlink()
    with pytest.raises(zcs.ZChunkStoreError, match=r"t1\.ome\.tif, which is not beside it"):
        indexed(tmp_path / "t0.ome.tif")
    alone = indexed(tmp_path / "t0.ome.tif", format_options={"companions": "false"})
    assert_reads(alone, "data", values[0])


def test_lost_pages_are_noticed(path):
    with tifffile.TiffWriter(path) as writer:
        for seed in range(3):
            writer.write(noise(GREY, seed=seed), metadata=None)
    with tifffile.TiffFile(path) as tiff:
        third = tiff.pages[2].offset
    path.write_bytes(path.read_bytes()[:third])
    with pytest.raises(zcs.ZChunkStoreError, match="truncated"):
        indexed(path)


def test_an_unknown_compression_is_named(path):
    tifffile.imwrite(path, noise(GREY), compression="zlib")
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[0].tags["Compression"].overwrite(32809)
    with pytest.raises(zcs.ZChunkStoreError, match="THUNDERSCAN"):
        indexed(path)
