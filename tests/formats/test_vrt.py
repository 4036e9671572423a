"""VRT against GDAL."""

import h5py
import netCDF4
import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine

import zchunkstore as zcs
from tests.formats.checks import assert_reads, indexed
from tests.formats.samples_raster import SAMPLES, noise, vrt_source, write_gdal, write_vrt
from zchunkstore_conformance.server import RangeServer

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

WHOLE = (0, 0, 45, 37)
TILED = {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "deflate"}


@pytest.fixture
def vrt(tmp_path):
    write_gdal(tmp_path / "rgb.tif", noise((3, 37, 45)), compress="lzw", blockysize=8)
    write_gdal(tmp_path / "planes.tif", noise((2, 37, 45), seed=1), interleave="band", **TILED)
    return tmp_path / "a.vrt"


def assert_as_gdal(path):
    with rasterio.open(path) as file:
        assert_reads(target := indexed(path), "data", file.read())
    return zcs.open(target)


def test_band_stack(vrt):
    picks = [("rgb.tif", 2), ("rgb.tif", 3), ("planes.tif", 2), ("rgb.tif", 1)]
    assert_as_gdal(write_vrt(vrt, 45, 37, *(vrt_source(*pick) for pick in picks)))


def test_mosaic_with_overlaps_gaps_and_overhangs(vrt):
    sources = [
        vrt_source("rgb.tif", 1, (3, 5, 40, 32), (-4, -2, 40, 32)),
        vrt_source("planes.tif", 2, (17, 9, 40, 40), (20, 21, 40, 40)),
        vrt_source("rgb.tif", 3, (-2, -3, 20, 20), (50, 1, 20, 20)),
        vrt_source("rgb.tif", 2, WHOLE, (500, 0, 45, 37)),
    ]
    root = assert_as_gdal(write_vrt(vrt, 60, 55, "<NoDataValue>9</NoDataValue>" + "".join(sources)))
    assert root["data"].attrs["_FillValue"] == 9


def test_as_gdal_writes_it(vrt):
    transform = Affine(10, 0, 5e5, 0, -10, 4e6)
    source = write_gdal(
        vrt.with_name("geo.tif"),
        noise((3, 37, 45), "i2"),
        crs="EPSG:32633",
        transform=transform,
        nodata=5,
    )
    rasterio.shutil.copy(source, vrt, driver="VRT")
    root = assert_as_gdal(vrt)
    assert (root["x"][0], root["y"][0]) == (5e5 + 5, 4e6 - 5)
    assert rasterio.CRS.from_user_input(root["data"].attrs["crs"]).to_epsg() == 32633


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ("f4", "Int16"),
        ("f4", "Byte"),
        ("f8", "UInt32"),
        ("i2", "Byte"),
        ("u4", "Int16"),
        ("u1", "Float32"),
        ("f8", "Float32"),
    ],
)
def test_conversion_rounds_and_clamps(vrt, stored, shown):
    values = noise((1, 37, 45), stored)
    if stored[0] == "f":
        values[0, 0, :8] = [0.5, 1.5, -0.5, -2.5, 1e12, -1e12, 255.5, 254.5]
    write_gdal(vrt.with_name("source.tif"), values, blockysize=8)
    assert_as_gdal(write_vrt(vrt, 45, 37, vrt_source("source.tif"), dtype=shown))


@pytest.mark.parametrize(("stored", "nodata"), [("i2", -9), ("f4", np.nan)])
def test_source_nodata_becomes_the_bands(vrt, stored, nodata):
    values = noise((1, 37, 45), stored)
    values[:, :20, :20] = nodata
    write_gdal(vrt.with_name("holes.tif"), values, nodata=nodata, sparse_ok=True, **TILED)
    sources = [
        vrt_source(
            "holes.tif", 1, WHOLE, (x, 0, 45, 37), f"<NODATA>{nodata}</NODATA>", "ComplexSource"
        )
        for x in (0, 45)
    ]
    assert_as_gdal(
        write_vrt(vrt, 95, 37, "<NoDataValue>-1</NoDataValue>" + "".join(sources), dtype="Float32")
    )


def test_earlier_sources_show_through_nodata(vrt):
    bands = ["", ""]
    for seed, corner in enumerate([(0, 0), (20, 10), (10, 22), (15, 5)]):
        values = noise((2, 37, 45), seed=seed) // 4
        values[:, :6], values[0, 10:30, 8 * seed : 20 + seed] = 0, 0
        write_gdal(vrt.with_name(f"{seed}.tif"), values, blockysize=8)
        for at in range(2):
            place, nodata = (*corner, 45, 37), "<NODATA>0</NODATA>"
            bands[at] += vrt_source(f"{seed}.tif", at + 1, WHOLE, place, nodata, "ComplexSource")
    assert_as_gdal(write_vrt(vrt, 70, 60, *(f"<NoDataValue>99</NoDataValue>{b}" for b in bands)))


@pytest.mark.parametrize("stored", ["i2", "i4", "f4", "f8"])
@pytest.mark.parametrize("shown", ["Byte", "Int32", "Float32", "Float64"])
def test_linear_scaling(vrt, stored, shown):
    write_gdal(vrt.with_name("source.tif"), noise((1, 37, 45), stored))
    scaling = "<ScaleOffset>100.3</ScaleOffset><ScaleRatio>0.0137</ScaleRatio>"
    source = vrt_source("source.tif", inner=scaling, kind="ComplexSource")
    assert_as_gdal(write_vrt(vrt, 45, 37, source, dtype=shown))


def test_sources_of_other_formats(vrt):
    folder = vrt.parent
    SAMPLES["jpeg2000"](folder)
    SAMPLES["vrt"](folder)
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_dataset("g/v", data=noise((2, 37, 45)), chunks=(2, 10, 10), compression="gzip")
    with netCDF4.Dataset(folder / "a.nc", "w") as file:
        for name, values in {"lat": np.arange(37.0)[::-1], "lon": np.arange(45.0)}.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", name)[:] = values
        file["lat"].units, file["lon"].units = "degrees_north", "degrees_east"
        file.createVariable("v", "u1", ("lat", "lon"))[:] = noise((37, 45))
    names = [
        ("tiles.jp2", 2),
        ("mosaic.vrt", 1),
        (f'HDF5:"{folder}/a.h5"://g/v', 2),
        (f'NETCDF:"{folder}/a.nc":v', 1),
    ]
    assert_as_gdal(
        write_vrt(
            vrt, 40, 30, *(vrt_source(*name, (3, 2, 36, 28), (1, 1, 36, 28)) for name in names)
        )
    )


@pytest.mark.parametrize(
    ("start", "pixel", "line", "order"),
    [
        (10, 2, 18, "LSB"),
        (3, 6, 54, "MSB"),
        (0, 2, 25, "MSB"),
        (4, 4, 50, "LSB"),
        (400, 2, -18, "LSB"),
    ],
)
def test_raw_bands(vrt, start, pixel, line, order):
    vrt.with_name("raw.bin").write_bytes(noise((1000,)).tobytes())
    band = (
        f'<SourceFilename relativeToVRT="1">raw.bin</SourceFilename>'
        f"<ImageOffset>{start}</ImageOffset>"
        f"<PixelOffset>{pixel}</PixelOffset>"
        f"<LineOffset>{line}</LineOffset><ByteOrder>{order}</ByteOrder>"
    )
    write_vrt(vrt, 9, 11, band, dtype="Int16", band_attributes='subClass="VRTRawRasterBand"')
    with rasterio.open(vrt) as file:
        assert_reads(indexed(vrt, chunk_bytes=120), "data", file.read())


def complex_source(inner):
    return vrt_source("rgb.tif", 1, WHOLE, inner=inner, kind="ComplexSource")


@pytest.mark.parametrize(
    ("band", "attributes", "cause"),
    [
        (vrt_source("rgb.tif", 1, WHOLE, (0, 0, 20, 20)), "", "resampling"),
        (vrt_source("rgb.tif", 1, (0.5, 0, 20, 20)), "", "resampling"),
        (vrt_source("rgb.tif"), 'subClass="VRTDerivedRasterBand"', "pixel function"),
        ("", 'subClass="VRTWarpedRasterBand"', "warping"),
        (complex_source("<Exponent>2</Exponent>"), "", "non-linear scaling"),
        (complex_source("<LUT>0:1,9:9</LUT>"), "", "lookup table"),
        (vrt_source("rgb.tif", 4), "", "no band 4"),
        (vrt_source("gone.tif"), "", "gone.tif does not exist"),
        (vrt_source("a.vrt"), "", "source of itself"),
    ],
)
def test_refusals_name_their_cause(vrt, band, attributes, cause):
    with pytest.raises(zcs.ZChunkStoreError, match=cause):
        indexed(write_vrt(vrt, 45, 37, band, band_attributes=attributes))


def test_a_remote_vrt_cannot_name_a_local_file(vrt):
    write_vrt(vrt, 45, 37, vrt_source(vrt.with_name("rgb.tif")))
    with RangeServer(vrt.parent) as server, pytest.raises(zcs.ZChunkStoreError) as caught:
        zcs.index(f"{server.url}/a.vrt", vrt.with_name("a.zarr"))
    assert caught.value.code == "source-not-allowed"


@pytest.mark.parametrize(
    "names", [["dataType"], ["SrcRect", "DstRect"], ["xOff", "ySize"], ["ScaleRatio", "NODATA"]]
)
def test_names_in_another_case(vrt, names):
    inner = "<ScaleRatio>3</ScaleRatio><NODATA>7</NODATA>"
    source = vrt_source("rgb.tif", 1, (3, 5, 20, 20), (9, 2, 20, 20), inner, "ComplexSource")
    text = write_vrt(vrt, 45, 37, source, dtype="Int16").read_text()
    for name in names:
        text = text.replace(name, name.lower())
    vrt.write_text(text)
    assert_as_gdal(vrt)


@pytest.mark.parametrize(
    "band",
    [
        '<SimpleSource SourceFilename="{}" SourceBand="2"/>',
        vrt_source("rgb.tif", 1, (-1, -1, -1, -1)),
        vrt_source("rgb.tif", kind="simplesource"),
        "<dataType>Int16</dataType>" + vrt_source("rgb.tif"),
    ],
)
def test_other_spellings(vrt, band):
    text = write_vrt(vrt, 45, 37, band.format(vrt.with_name("rgb.tif"))).read_text()
    vrt.write_text(text.replace('dataType="Byte"', 'xmlns="urn:example"'))
    assert_as_gdal(vrt)


@pytest.mark.parametrize("background", ["-3.40282e+38", "nan"])
def test_nodata_that_is_the_extreme_in_fewer_digits(vrt, background):
    values = noise((1, 37, 45), "f4")
    values[0, :5], values[0, 9] = np.finfo("f4").min, -3.40282e38
    write_gdal(vrt.with_name("f.tif"), values)
    source = vrt_source("f.tif", inner="<NODATA>-3.40282e+38</NODATA>", kind="ComplexSource")
    below = vrt_source("rgb.tif", 1, (0, 0, 9, 20))
    band = f"<NoDataValue>{background}</NoDataValue>{below}{source}"
    assert_as_gdal(write_vrt(vrt, 45, 37, band, dtype="Float32"))


def test_fewer_bits_than_the_type_has(vrt):
    bits = '<Metadata domain="IMAGE_STRUCTURE"><MDI key="NBITS">4</MDI></Metadata>'
    write_gdal(vrt.with_name("four.tif"), noise((1, 37, 45)) // 16, nbits=4)
    assert_as_gdal(write_vrt(vrt, 45, 37, bits + vrt_source("four.tif")))
    with pytest.raises(zcs.ZChunkStoreError, match="NBITS is 4"):
        indexed(write_vrt(vrt.with_name("b.vrt"), 45, 37, bits + vrt_source("rgb.tif")))
