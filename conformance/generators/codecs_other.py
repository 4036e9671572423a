"""Cases for the codecs of tables, MATLAB, DICOM and Sigmet. Chunks are built byte by byte."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conformance.generators.kit import steps
from conformance.generators.kit.files import dataset, edited
from conformance.generators.kit.suite import Added, Suite

_ARRAY = "d/v/zarr.json"


def generate(suite: Suite) -> None:
    _parquet(suite)
    _csv(suite)
    _complex_planes(suite)
    _dicom(suite)
    _sigmet(suite)


def _decodes(
    suite: Suite, name: str, about: str, rules: str, data: bytes, values: NDArray[Any], **given: Any
) -> Added:
    """One chunk of `data` holds `values`. The case's name starts with the codec's."""
    metadata = {key: given.pop(key) for key in ("fill_value", "data_type") if key in given}
    codec = name.partition("-")[0].replace("planes", "complex_planes")
    codecs = [{"name": f"zchunkstore.{codec}", "configuration": given}]
    files = dataset(values, encode=lambda _: data, codecs=codecs, **metadata)
    return suite.case(name, about, rules, files, steps.read(values), optional=True)


def _refuses(suite: Suite, name: str, about: str, rule: str, twin: Added, **change: Any) -> None:
    ((member, value),) = change.items()
    files = edited(twin.files, _ARRAY, ["codecs", 0, "configuration", member], value)
    suite.refusal(name, about, rule, twin, "corrupt-chunk", files)


def _page(kind: int, count: int, encoding: int, body: bytes) -> bytes:
    """A data page (0) or a dictionary page (2), with its header in Thrift's compact protocol."""

    def fields(*numbers: int) -> bytes:
        return b"".join(bytes([0x15, 2 * number]) for number in numbers)

    inner = b"\x2c" + fields(count, encoding, 3, 3) if kind == 0 else b"\x4c" + fields(count, 0)
    return fields(kind, len(body), len(body)) + inner + b"\0\0" + body


def _parquet(suite: Suite) -> None:
    plain = {"type": "INT32", "compression": "UNCOMPRESSED"}
    # Indices of one bit, as two runs: 1 twice, and 0 once.
    pages = _page(2, 2, 0, struct.pack("<2i", 7, -9)) + _page(0, 3, 8, bytes([1, 4, 1, 2, 0]))
    _decodes(
        suite, "parquet-dictionary", "Rows are indices into a dictionary page.", "TAB-001",
        pages, np.array([-9, -9, 7], "i4"), levels=[], **plain,
    )  # fmt: skip
    # Definition levels of 1, 0, 1, bit-packed, and then the two values.
    page = _page(0, 3, 0, struct.pack("<IBB2i", 2, 3, 0b101, 5, 6))
    nulls = _decodes(
        suite, "parquet-nulls", "A null is the fill value.", "TAB-001 TAB-002",
        page, np.array([5, -1, 6], "i4"), fill_value=-1, levels=["optional"], nulls=True, **plain,
    )  # fmt: skip
    _refuses(suite, "parquet-null-unexpected", "No null may occur.", "TAB-002", nulls, nulls=False)
    _decodes(
        suite, "parquet-is-null", "The mask of nulls.", "TAB-001",
        page, np.array([False, True, False]), levels=["optional"], output="is_null", **plain,
    )  # fmt: skip


def _csv(suite: Suite) -> None:
    rows = b'1;"a;\n""b""";1.234,5\r\n\r\n2;5" disk; NA \n-3;;0,25'
    table = {"delimiter": ";", "columns": 3}
    whole = _decodes(
        suite, "csv-integers", "Line ends of each kind, an empty line and quotes.",
        "TAB-003 TAB-005", rows, np.array([1, 2, -3]), column=0, **table,
    )  # fmt: skip
    _decodes(
        suite, "csv-text", "Quotes hold delimiters, line ends and quotes.", "TAB-003 TAB-004",
        rows, np.array(['a;\n"b"', '5" disk', ""], object), data_type="string", column=1, **table,
    )  # fmt: skip
    _decodes(
        suite, "csv-marks", "Decimal commas, thousands and a missing cell.", "TAB-004",
        rows, np.array([1234.5, np.nan, 0.25]), column=2, decimal=",", thousands=".", **table,
    )  # fmt: skip
    _refuses(suite, "csv-ragged", "The rows lack a cell.", "TAB-005", whole, columns=4)
    filled = _decodes(
        suite, "csv-filled", "The first column has no gap.", "TAB-005",
        b"1,4\n2,\n", np.array([1, 2]), delimiter=",", columns=2, column=0,
    )  # fmt: skip
    _refuses(suite, "csv-gap", "An integer is missing.", "TAB-005", filled, column=1)


def _complex_planes(suite: Suite) -> None:
    _decodes(
        suite, "planes-of-two-types", "Other bytes lie between the planes.", "TAB-006",
        struct.pack(">2h4x2d", -1, 300, 0.5, -2), np.array([-1 + 0.5j, 300 - 2j]),
        real="int16", imaginary="float64", endian="big",
    )  # fmt: skip


def _dicom(suite: Suite) -> None:
    grey = {"rows": 1, "columns": 2, "samples": 1, "endian": "little"}
    colour = grey | {"samples": 3}
    pixels = np.array([[[1, 2, 3], [4, 5, 6]]], "u1")
    _decodes(
        suite, "dicom-planar", "Each sample is a plane.", "MED-001",
        bytes([1, 4, 2, 5, 3, 6]), pixels, planar=True, **colour,
    )  # fmt: skip
    _decodes(
        suite, "dicom-bits", "Two frames share a byte.", "MED-001",
        bytes([0b1101]), np.array([[[1, 0]], [[1, 1]]], "u1"), packed_bits=True, **grey,
    )  # fmt: skip
    _decodes(
        suite, "dicom-12-bits", "The sign is bit 11, whatever lies above it.", "MED-003",
        struct.pack("<2H", 0x0FFF, 0xF005), np.array([[-1, 5]], "i2"), bits_stored=12, **grey,
    )  # fmt: skip
    _decodes(
        suite, "dicom-ybr-422", "Two pixels share their colour.", "MED-001 MED-004",
        bytes([100, 250, 128, 138]), np.array([[[114, 93, 100], [255, 243, 250]]], "u1"),
        colour="YBR_FULL_422", **colour,
    )  # fmt: skip
    # The high bytes are one repeated run, and the low bytes a literal one with padding.
    frame = struct.pack("<3I52x", 2, 64, 66) + bytes([255, 1, 1, 2, 3, 0])
    items = b"".join(
        b"\xfe\xff\x00\xe0" + struct.pack("<I", len(piece)) + piece
        for piece in (frame[:40], frame[40:])
    )
    rle = _decodes(
        suite, "dicom-rle", "An RLE frame in two items.", "MED-002",
        items, np.array([[0x102, 0x103]], "u2"), compression="rle", **grey,
    )  # fmt: skip
    damaged = rle.files | {"data.bin": rle.files["data.bin"].replace(b"\x00\xe0", b"\x00\xe1", 1)}
    suite.refusal("dicom-not-items", "A tag is wrong.", "MED-002", rle, "corrupt-chunk", damaged)


def _sigmet(suite: Suite) -> None:
    def ray(*codes: int) -> list[int]:
        return [0x8006, 1, 2, 3, 4, 5, 6, *codes, 1]

    other = ray(0x8001, 99)
    words = [*other, *ray(0x8001, 7, 3, 0x8001, 8), *other, 1, *other, *ray(0x8002, 9, 10)]
    sweep = _decodes(
        suite, "sigmet-runs", "The second of two moments, with zeros and a missing ray.",
        "RAD-001 RAD-002", bytes(2 * 76) + np.array(words, "<u2").tobytes(),
        np.array([[7, 0, 0, 0, 8], [9, 10, 0, 0, 0]], "u2"), moments=2, moment=1, rays=3,
    )  # fmt: skip
    _refuses(suite, "sigmet-too-many-rays", "This moment has three.", "RAD-002", sweep, moment=0)
