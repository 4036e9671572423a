"""Cases for the codecs of TIFF, GRIB, FITS, JPEG 2000 and GDAL. The bytes are built here."""

import base64
import gzip
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conformance.generators.kit import steps
from conformance.generators.kit.files import Files, dataset, edited
from conformance.generators.kit.suite import Added, Suite

# OpenJPEG's lossless coding of 7 * arange(35) as 5 rows of 7, in tiles of 3 rows of 5.
_CODESTREAM = base64.b64decode(
    "/0//UQApAAAAAAAHAAAABQAAAAAAAAAAAAAABQAAAAMAAAAAAAAAAAABBwEB/1IADAAAAAEAAQQEAAH/XAAHQEBISFD/"
    "ZAAFAAF4/5AACgAAAAAAGQAB/5PfgDgHywQCwtfTgP+QAAoAAQAAABoAAf+Tz7QMB7nmwHwhAAhf/5AACgACAAAAHAAB"
    "/5PPtBANAPpnofUBgAjv8/+QAAoAAwAAAB0AAf+Tz7QIAr/AfCDD6gIACQif/9k="
)


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _codecs(name: str, **configuration: Any) -> list[Any]:
    return [{"name": f"zchunkstore.{name}", "configuration": configuration}]


class _Cases:
    def __init__(self, suite: Suite) -> None:
        self.suite = suite

    def add(
        self,
        name: str,
        description: str,
        rules: str,
        values: NDArray[Any],
        data: bytes,
        codecs: Any,
    ) -> Added:
        files = _one_chunk(values, data, codecs)
        return self.suite.case(name, description, rules, files, steps.read(values), optional=True)


def _one_chunk(values: NDArray[Any], data: bytes, codecs: Any) -> Files:
    return dataset(values, encode=lambda _: data, codecs=codecs)


def _tiff(cases: _Cases) -> None:
    suite, grey = cases.suite, {"width": 3, "samples": 1, "endian": "big", "compression": "none"}
    values = suite.values("tiff", (2, 3), "uint16") >> 4
    packed = bytes.fromhex("".join("{:03x}{:03x}{:03x}0".format(*row) for row in values))
    cases.add(
        "tiff-12-bits",
        "Rows of 12-bit samples are padded.",
        "RAS-001",
        values,
        packed,
        _codecs("tiff", **grey, bits=12),
    )

    pixels = suite.values("tiff-rgb", (2, 3, 3), "uint16")
    plain = np.diff(pixels, axis=1, prepend=np.uint16(0)).astype(">u2").tobytes()
    settings = grey | {"samples": 3, "compression": "packbits", "predictor": 2}
    cases.add(
        "tiff-differences",
        "Big-endian differences in PackBits.",
        "RAS-001 RAS-002",
        pixels,
        bytes([len(plain) - 1]) + plain,
        _codecs("tiff", **settings),
    )

    floats = suite.values("tiff-floats", (2, 3), "float32")
    planes = floats.astype(">f4").view("u1").reshape(2, 3, 4).transpose(0, 2, 1).reshape(2, 12)
    cases.add(
        "tiff-floats",
        "The floating-point predictor.",
        "RAS-002",
        floats,
        np.diff(planes, prepend=np.uint8(0)).tobytes(),
        _codecs("tiff", **grey, predictor=3),
    )

    long = cases.add(
        "tiff-padded",
        "A strip has samples to spare.",
        "RAS-003",
        values,
        values.astype(">u2").tobytes() + b"\xff" * 6,
        _codecs("tiff", **grey),
    )
    short = edited(long.files, "d/v/.zchunkstore", ["chunks", "0.0", "size"], 6)
    suite.refusal("tiff-short", "A strip lacks a row.", "RAS-003", long, "corrupt-chunk", short)


def _section(number: int, body: bytes) -> bytes:
    return struct.pack(">IB", 5 + len(body), number) + body


def _grib_field(numbers: list[int], bitmap: bytes) -> bytes:
    """Sections 4 to 7, for the values (100 + 2 * number) / 10."""
    product = struct.pack(">HH5BHBBIBBIBBI", 0, 0, 0, 0, 2, 0, 0, 0, 0, 1, 0, 1, 0, 0, 255, 0, 0)
    packing = struct.pack(">IHfHHBB", len(numbers), 0, 100, 1, 1, 8, 0)
    bodies = product, packing, bitmap, bytes(numbers)
    return b"".join(_section(number, body) for number, body in enumerate(bodies, 4))


def _grib(cases: _Cases) -> None:
    origin = _section(1, struct.pack(">HHBBBH7B", 255, 0, 2, 0, 1, 2020, 1, 1, 0, 0, 0, 0, 1))
    corners = struct.pack(">IIBIIIIB", 10**6, 0, 48, 0, 2 * 10**6, 10**6, 10**6, 0)
    grid = _section(3, struct.pack(">BIBBHB15xII8x", 0, 6, 0, 0, 0, 6, 3, 2) + corners)

    def message(field: bytes) -> bytes:
        body = origin + grid + field + b"7777"
        return b"GRIB\0\0\0\2" + struct.pack(">Q", 16 + len(body)) + body

    def values(*numbers: float) -> NDArray[Any]:
        return ((100 + 2 * np.reshape(numbers, (2, 3))) / 10).astype("float32")

    whole = [9, 200, 3, 0, 77, 255]
    plain = cases.add(
        "grib-simple",
        "Simple packing.",
        "RAS-004",
        values(*whole),
        message(_grib_field(whole, b"\xff")),
        _codecs("grib"),
    )
    narrow = _one_chunk(
        values(*whole)[:, :2], message(_grib_field(whole, b"\xff")), _codecs("grib")
    )
    cases.suite.refusal(
        "grib-other-grid",
        "The field has more points than the chunk.",
        "RAS-004",
        plain,
        "corrupt-chunk",
        narrow,
    )
    first, second = _grib_field([1, 2, 3, 4], b"\0\xb4"), _grib_field([5, 6, 7, 8], b"\xfe")
    cases.add(
        "grib-bitmap",
        "Points outside the bitmap are NaN.",
        "RAS-004",
        values(1, np.nan, 2, 3, np.nan, 4),
        message(first),
        _codecs("grib"),
    )
    cases.add(
        "grib-run",
        "A second field uses the bitmap of the first.",
        "RAS-005",
        values(5, np.nan, 6, 7, np.nan, 8),
        first + second,
        _codecs("grib", grid=_text(grid)),
    )


def _fits(cases: _Cases) -> None:
    values = cases.suite.values("fits", (2, 3), "int16")
    shuffled = values.astype(">i2").view("u1").reshape(6, 2).T.tobytes()
    cases.add(
        "fits-shuffled",
        "A GZIP_2 tile.",
        "RAS-006",
        values,
        gzip.compress(shuffled, 0, mtime=0),
        _codecs("fits_tile", algorithm="GZIP_2"),
    )

    randoms = [float(np.float32(pow(16807, n, 2**31 - 1) / (2**31 - 1))) for n in range(1, 600)]
    pixels = np.array([[5, -7, -2147483646], [-99, 12, 300]])
    restored, tiles = np.empty((2, 3)), b""
    for row, (scale, zero) in enumerate([(0.25, 10.0), (3.0, -2.0)]):
        first = int(randoms[41 + row] * 500)
        restored[row] = (pixels[row] - randoms[first : first + 3] + 0.5) * scale + zero
        tiles += struct.pack("<qqdddB", 12 * row, 12, scale, zero, -99, 0)
    restored[0, 2], restored[1, 0] = 0, np.nan
    codecs = _codecs(
        "fits_tile",
        algorithm="NOCOMPRESS",
        dither="SUBTRACTIVE_DITHER_2",
        seed=42,
        tile_shape=[1, 3],
        tiles=_text(tiles),
    )
    cases.add(
        "fits-dithered",
        "Two tiles, each with its scale.",
        "RAS-007",
        restored,
        pixels.astype(">i4").tobytes(),
        codecs,
    )

    cases.add(
        "fits-text",
        "Fortran's numbers.",
        "RAS-008",
        np.array([1500, -1.25, 0, 0]),
        b" 1.5D3  -125   ***      ",
        _codecs("fits_text", width=6, decimals=2, null="***"),
    )


def _jpeg2000(suite: Suite) -> None:
    at = _CODESTREAM.index(b"\xff\x90\x00\x0a")
    header, tiles = _CODESTREAM[:at], []
    while at < len(_CODESTREAM) - 2:
        tiles.append(_CODESTREAM[at : at + int.from_bytes(_CODESTREAM[at + 6 : at + 10])])
        at += len(tiles[-1])
    values, chunks = (
        7 * np.arange(35, dtype="uint8").reshape(5, 7),
        iter([tiles[0] + tiles[3], *tiles[1:]]),
    )
    files = dataset(
        values, (3, 5), lambda _: next(chunks), codecs=_codecs("jpeg2000", header=_text(header))
    )
    suite.case(
        "jpeg2000-tiles",
        "Tiles start at odd places, and one chunk runs into another tile.",
        "RAS-009",
        files,
        steps.read(values),
        optional=True,
    )


def _gdal(cases: _Cases) -> None:
    stored = np.array([2.5, -2.5, 1.4, 1e9, -1e9, np.nan, -9], "<f4")
    codecs = _codecs(
        "gdal",
        data_type="float32",
        nodata=-9,
        background=77,
        codecs=[{"name": "bytes", "configuration": {"endian": "little"}}],
    )
    cases.add(
        "gdal-rounding",
        "Floats are rounded and clamped.",
        "RAS-010",
        np.array([3, -3, 1, 32767, -32768, 0, 77], "int16"),
        stored.tobytes(),
        codecs,
    )


def generate(suite: Suite) -> None:
    for some in (_tiff, _grib, _fits, _gdal):
        some(_Cases(suite))
    _jpeg2000(suite)
