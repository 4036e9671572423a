"""FITS against astropy."""

import gzip
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from astropy.io import fits

import zchunkstore as zcs
from tests.formats.checks import assert_reads, assert_same, indexed
from tests.formats.samples_raster import noise
from zchunkstore_conformance.server import RangeServer


@pytest.fixture
def write(tmp_path):
    def write(*units, **options):
        primary = [] if isinstance(units[0], fits.PrimaryHDU) else [fits.PrimaryHDU()]
        fits.HDUList([*primary, *units]).writeto(tmp_path / "a.fits")
        return indexed(tmp_path / "a.fits", **options)

    return write


def stored(target, number=1):
    with fits.open(target.with_suffix(""), do_not_scale_image_data=True, memmap=False) as units:
        return units[number].data


def test_images_of_every_type_and_their_names(write):
    kinds = {
        "PRIMARY": "u1",
        "SCI": "i2",
        "SCI_2": "i4",
        "HDU3": "i8",
        "a%2Fb": "f4",
        "SCI_1": "f8",
    }
    images = [noise((2, 3 + n, 7)[n % 3 :], dtype) for n, dtype in enumerate(kinds.values())]
    names = [("SCI", 1), ("SCI", 2), (None, None), ("a/b", None), ("SCI", 1)]
    units = [fits.ImageHDU(i, name=n, ver=v) for i, (n, v) in zip(images[1:], names, strict=True)]
    units[3].header["EXTNAME"] = "a/b"
    target = write(fits.PrimaryHDU(images[0]), *units, chunk_bytes=40)
    for name, image in zip(kinds, images, strict=True):
        assert_reads(target, name, image)
    assert xr.open_zarr(zcs.FileChunkStore(target)).PRIMARY.dims == ("z", "y", "x")


def test_scaling_is_left_to_xarray(write):
    unit = fits.PrimaryHDU(np.array([[1, -5, 300]], "i2"))
    unit.header.update(BSCALE=0.25, BZERO=100, BLANK=-5)
    target = write(unit)
    assert_reads(target, "PRIMARY", np.array([[1, -5, 300]], "i2"))
    image = xr.open_zarr(zcs.FileChunkStore(target)).PRIMARY
    np.testing.assert_array_equal(image, fits.getdata(target.with_suffix("")))
    assert [image.attrs[name] for name in ("BSCALE", "BZERO", "BLANK")] == [0.25, 100, -5]


def test_header_values(write):
    cards = {
        "QUOTE": "it's / here", "LONG": "many words & more " * 12 + "end", "YES": True,
        "BIG": 2**40, "SMALL": -1.5e-30, "HIERARCH ESO DET CHIP": "ccd", "ENDTIME": 3,
        "EMPTY": "",
    }  # fmt: skip
    unit = fits.PrimaryHDU()
    unit.header.update(cards)
    unit.header["HISTORY"], unit.header["HISTORY"] = "first", "second = 2"
    attributes = zcs.open(write(unit)).attrs
    assert {name: attributes[name.removeprefix("HIERARCH ")] for name in cards} == cards
    assert attributes["HISTORY"] == "first\nsecond = 2"


@pytest.mark.parametrize("rows", [0, 7])
def test_binary_table(write, rows):
    kinds = {
        "B": "u1",
        "I": "i2",
        "J": "i4",
        "K": "i8",
        "E": "f4",
        "D": "f8",
        "C": "c8",
        "M": "c16",
        "L": "?",
    }
    columns = [
        fits.Column(f"as_{form}", form, array=noise((rows,), dtype))
        for form, dtype in kinds.items()
    ]
    columns += [
        fits.Column("bits", "11X", array=noise((rows, 11), "?")),
        fits.Column("matrix", "6E", dim="(3,2)", unit="Jy", array=noise((rows, 2, 3), "f4")),
        fits.Column("flags", "3L", array=noise((rows, 3), "?")),
        fits.Column("name", "5A", array=[f"n{'x' * (n % 4)}" for n in range(rows)]),
    ]
    target = write(fits.BinTableHDU.from_columns(columns, name="T"), chunk_bytes=200)
    table, root = stored(target), zcs.open(target)
    for name in [*(f"as_{form}" for form in kinds), "matrix", "flags"]:
        assert_reads(target, f"T/{name}", table[name])
    assert root["T/name"][...].astype(str).tolist() == list(table["name"])
    np.testing.assert_array_equal(
        np.unpackbits(root["T/bits"][...], axis=1, count=11), table["bits"]
    )
    assert xr.open_zarr(zcs.FileChunkStore(target), group="T").matrix.attrs["units"] == "Jy"


@pytest.mark.parametrize("form", ["PJ()", "QD()"])
def test_arrays_of_varying_length(write, form):
    cells = [list(range(1, n + 1)) for n in (3, 0, 5, 3, 1)]
    root = zcs.open(write(fits.BinTableHDU.from_columns([fits.Column("v", form, array=cells)])))
    rows = zip(root["HDU1/v"][...], root["HDU1/v_length"][...], strict=True)
    assert [row[:length].tolist() for row, length in rows] == cells


def test_ascii_table(write):
    columns = [
        fits.Column("count", "I6", array=[1, -20, 300]),
        fits.Column("flux", "D20.10", array=[1.5e-7, -2.25, 3e20]),
        fits.Column("ratio", "F8.3", array=[0.125, 10, -3.5]),
    ]
    target = write(fits.TableHDU.from_columns(columns), chunk_bytes=70)
    for column, dtype in zip(columns, ("i8", "f8", "f8"), strict=True):
        assert_reads(target, f"HDU1/{column.name}", stored(target)[column.name].astype(dtype))


def test_random_groups(write):
    images, parameters = noise((4, 2, 3), "f4"), noise((2, 4), "f4", 1)
    data = fits.GroupData(images, parnames=["u", "v"], pardata=list(parameters), bitpix=-32)
    target = write(fits.GroupsHDU(data), fits.ImageHDU(images[0]))
    assert_reads(target, "PRIMARY", images)
    assert_reads(target, "PRIMARY_parameters", parameters.T)
    assert_reads(target, "HDU1", images[0])


@pytest.mark.parametrize(
    "algorithm", ["RICE_1", "GZIP_1", "GZIP_2", "HCOMPRESS_1", "PLIO_1", "NOCOMPRESS"]
)
@pytest.mark.parametrize("dtype", ["u1", "i2", "i4"])
def test_compressed_integers(write, algorithm, dtype):
    values = noise((2, 21, 26), dtype)
    if algorithm in ("PLIO_1", "HCOMPRESS_1"):  # Their encoders have no room for noise.
        values = (values % 8 == 0).astype(dtype) * 100
    target = write(
        fits.CompImageHDU(values, name="C", compression_type=algorithm, tile_shape=(1, 16, 16))
    )
    assert_reads(target, "C", values)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("f4", {"quantize_method": -1}),
        ("f4", {"quantize_method": 1, "dither_seed": 9990}),
        ("f8", {"quantize_method": 2, "dither_seed": 17, "tile_shape": (13, 50)}),
        ("f4", {"quantize_method": 1, "dither_seed": 10000, "tile_shape": (120, 130)}),
        ("f4", {"compression_type": "GZIP_2", "quantize_level": 0}),
        ("f8", {"compression_type": "GZIP_1", "quantize_method": 1, "dither_seed": 3}),
        ("f4", {"compression_type": "HCOMPRESS_1", "hcomp_scale": 2, "quantize_method": -1}),
    ],
)
def test_compressed_floats(write, monkeypatch, dtype, options):
    monkeypatch.setattr("zchunkstore.formats.fits.compressed._SLAB_BYTES", 20_000)
    values = noise((120, 130), dtype)
    values[50, 5:9], values[:13] = 0, 2.5  # A flat tile cannot be quantised, and is gzipped.
    if options.get("compression_type") != "HCOMPRESS_1":
        values[70, 20:30] = np.nan
    target = write(fits.CompImageHDU(values, name="C", **options))
    assert_reads(target, "C", stored(target))


def test_a_window_of_a_large_gzipped_file_reads_little(tmp_path):
    values = noise((24, 256, 512), "i2") // 16
    fits.PrimaryHDU(values).writeto(tmp_path / "a.fits")
    (tmp_path / "a.fits.gz").write_bytes(
        zipped := gzip.compress((tmp_path / "a.fits").read_bytes(), 1)
    )
    with RangeServer(tmp_path) as server:
        zcs.index(f"{server.url}/a.fits.gz", tmp_path / "a.zarr")
        server.log.clear()
        assert_same(zcs.open(tmp_path / "a.zarr")["PRIMARY"][20, 7], values[20, 7])
        assert server.bytes_sent < len(zipped) / 3


def test_no_final_padding_and_trailing_records(tmp_path):
    fits.PrimaryHDU(values := noise((3, 4), "i2")).writeto(tmp_path / "a.fits")
    data = (tmp_path / "a.fits").read_bytes()
    for name, content in {
        "short": data[: 2880 + values.nbytes],
        "long": data + bytes(3000),
    }.items():
        (tmp_path / name).write_bytes(content)
        assert_reads(indexed(tmp_path / name), "PRIMARY", values)


@pytest.mark.parametrize("algorithm", ["HCOMPRESS_1", "RICE_1", "PLIO_1"])
def test_tiles_decode_on_many_threads_at_once(write, algorithm):
    values = (noise((512, 512)) < 20).astype("i2") * 100
    unit = fits.CompImageHDU(values, name="C", compression_type=algorithm, tile_shape=(128, 128))
    array = zcs.open(write(unit))["C"]
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(lambda _: array[...], range(16)):
            assert_same(found, values)
