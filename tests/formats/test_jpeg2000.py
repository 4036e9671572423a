"""JPEG 2000 against OpenJPEG's decoding of the whole file."""

import struct

import imagecodecs
import numpy as np
import pytest
from affine import Affine
from PIL import Image

import zchunkstore as zcs
from tests.formats.checks import assert_reads, indexed
from tests.formats.samples_raster import noise, write_gdal

GDAL = {"driver": "JP2OpenJPEG", "blockxsize": 64, "blockysize": 64, "resolutions": 3}


def assert_as_openjpeg(path, chunks):
    assert_reads(target := indexed(path), "data", imagecodecs.jpeg2k_decode(path.read_bytes()))
    assert zcs.open(target)["data"].chunks[:2] == chunks
    return zcs.open(target)["data"]


@pytest.mark.parametrize(
    ("name", "options", "chunks"),
    [
        ("a.jp2", {}, (70, 90)),
        ("a.j2k", {"tile_size": (32, 48)}, (48, 32)),
        (
            "a.jp2",
            {"tile_size": (33, 27), "irreversible": True, "mct": 1, "quality_layers": [20, 5]},
            (27, 33),
        ),
        (
            "a.j2k",
            {"tile_size": (40, 40), "offset": (13, 9), "tile_offset": (5, 2), "plt": True},
            (40, 40),
        ),
        ("a.jp2", {"tile_size": (512, 512)}, (70, 90)),
    ],
)
def test_tiles(tmp_path, name, options, chunks):
    Image.fromarray(noise((70, 90, 3))).save(tmp_path / name, num_resolutions=3, **options)
    assert_as_openjpeg(tmp_path / name, chunks)


@pytest.mark.parametrize(
    ("bands", "dtype", "options"),
    [
        (1, "u2", {"tlm": True}),
        (5, "i2", {"tileparts": "resolutions", "progression": "RPCL"}),
        (1, "u2", {"nbits": 12}),
    ],
)
def test_as_gdal_writes_it(tmp_path, bands, dtype, options):
    values = noise((bands, 150, 170), dtype) // 16
    assert_as_openjpeg(write_gdal(tmp_path / "a.jp2", values, **GDAL, **options), (64, 64))


@pytest.mark.parametrize("box", ["geojp2", "gmljp2"])
def test_georeference(tmp_path, box):
    transform = Affine(10, 0, 6e5, 0, -10, 5e6)
    boxes = {"geojp2": False, "gmljp2": False, box: True}
    path = write_gdal(
        tmp_path / "a.jp2",
        noise((1, 70, 70)),
        crs="EPSG:32631",
        transform=transform,
        **GDAL,
        **boxes,
    )
    attributes = assert_as_openjpeg(path, (64, 64)).attrs
    assert attributes["crs"] == "EPSG:32631"
    np.testing.assert_allclose(attributes["transform"], transform[:6])


def test_tile_parts_that_take_turns(tmp_path):
    path = write_gdal(
        tmp_path / "a.j2k",
        noise((1, 100, 100)),
        **GDAL,
        tileparts="resolutions",
        progression="RPCL",
    )
    data = path.read_bytes()
    parts, at = [], data.index(b"\xff\x90\x00\x0a")
    header = data[:at]
    while at < len(data) - 2:
        (size,) = struct.unpack_from(">I", data, at + 6)
        parts.append(data[at : at + size])
        at += size
    assert len(parts) == 12
    path.write_bytes(b"".join([header, *sorted(parts, key=lambda part: part[10]), data[-2:]]))
    assert_as_openjpeg(path, (64, 64))
