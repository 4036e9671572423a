"""Cases for the codecs of HDF5 and HDF4. Most chunks are built byte by byte."""

import io
import struct
from collections.abc import Callable
from typing import Any

import h5py
import hdf5plugin
import numpy as np
from numpy.typing import NDArray

from conformance.generators.kit import steps
from conformance.generators.kit.files import dataset, edited
from conformance.generators.kit.suite import Added, Suite

_ELEMENTS = {"name": "bytes", "configuration": {"endian": "little"}}


def generate(suite: Suite) -> None:
    def decodes(
        name: str, about: str, rule: str, data: bytes, values: NDArray[Any], **given: Any
    ) -> Added:
        codec = {"name": f"zchunkstore.{name.partition('-')[0]}", "configuration": given}
        files = dataset(values, encode=lambda _: data, codecs=[_ELEMENTS, codec])
        name = name.replace("_", "-")
        return suite.case(name, about, rule, files, steps.read(values), optional=True)

    field = {"offset": 0, "size": 2, "endian": "little", "precision": 5, "shift": 3}
    decodes(
        "hdf5_fields-signed", "Five bits among ones are a signed number.", "HDF-001",
        struct.pack("<2H", 0xFF07 | 9 << 3, 30 << 3), np.array([9, -2], "i2"),
        size=2, fields=[field | {"kind": "signed"}],
    )  # fmt: skip
    decodes(
        "hdf5_fields-text", "Two fields of text are padded in two ways.", "HDF-001",
        b"a\0xy b  ", np.frombuffer(b"a\0\0\0 b\0\0", "u1"), size=8,
        fields=[{"offset": 0, "size": 4, "kind": "null-terminated"},
                {"offset": 4, "size": 4, "kind": "space-padded"}],
    )  # fmt: skip
    decodes(
        "hdf5_nbit", "Three numbers of five bits fill two bytes.", "HDF-002",
        _bits("10001 00010 11100"), np.array([17, 2, 28], "u2") << 3,
        count=3, size=2, fields=[field],
    )  # fmt: skip
    decodes(
        "hdf5_scaleoffset-integers", "The highest step is the fill value.", "HDF-003",
        struct.pack("<IBq8x", 3, 8, -4) + _bits("000 110 111"), np.array([-4, 2, 99], "i2"),
        count=3, size=2, endian="little", fill="6300",
    )  # fmt: skip
    decodes(
        "hdf5_scaleoffset-floats", "Steps are hundredths.", "HDF-003",
        struct.pack("<IBf12x", 7, 8, 1.5) + _bits("0011001 1001011"), np.array([1.75, 2.25], "f4"),
        count=2, size=4, endian="little", decimals=2,
    )  # fmt: skip
    decodes(
        "hdf5_lz4", "One block is compressed, and a short one is not.", "HDF-004",
        struct.pack(">QII", 6, 4, 5) + b"\x40abcd" + struct.pack(">I", 2) + b"ef", _text("abcdef"),
    )  # fmt: skip
    values = suite.values("bitshuffle", (19,), "uint16")
    decodes(
        "hdf5_bitshuffle", "Two blocks are followed by three plain elements.", "HDF-005",
        _planes(values[:8]) + _planes(values[8:16]) + values[16:].astype("<u2").tobytes(), values,
        elementsize=2, block_elements=8, compressor="none",
    )  # fmt: skip
    decodes("lzf", "A match overlaps itself.", "HDF-006", b"\x01ab\x60\x01", _text("abababa"))
    decodes("hdf4_rle", "A run follows two bytes.", "HDF-007", b"\x01ab\x81c", _text("abcccc"))
    _filtered(decodes)
    joined = decodes(
        "pieces", "Pieces are out of order.", "HDF-008", b"cd--ab", _text("abcd"),
        pieces=[[4, 2], [0, 2]],
    )  # fmt: skip
    outside = edited(
        joined.files, "d/v/zarr.json", ["codecs", 1, "configuration", "pieces", 0, 0], 5
    )
    suite.refusal(
        "pieces-outside", "A piece ends too late.", "HDF-008", joined, "corrupt-chunk", outside
    )


def _filtered(decodes: Callable[..., Added]) -> None:
    """These two are defined by their libraries, so HDF5 itself writes the chunks."""
    values = np.arange(256, dtype="<i2").reshape(8, 32) // 3
    with h5py.File(io.BytesIO(), "w") as file:
        szip = file.create_dataset("s", data=values, chunks=values.shape, compression="szip")
        names = "options_mask", "pixels_per_block", "bits_per_pixel", "pixels_per_scanline"
        settings = dict(zip(names, szip.id.get_create_plist().get_filter(0)[2], strict=True))
        skipped, data = szip.id.read_direct_chunk((0, 0))
        assert not skipped
        decodes("szip", "A ramp of 16-bit numbers.", "HDF-009", data, values, **settings)
        frames = file.create_dataset("b", data=values, chunks=values.shape, **hdf5plugin.Blosc2())
        skipped, data = frames.id.read_direct_chunk((0, 0))
        assert not skipped
        decodes(
            "hdf5_blosc2", "A frame with two dimensions.", "HDF-010", data, values,
            shape=values.shape, elementsize=2,
        )  # fmt: skip


def _bits(digits: str) -> bytes:
    return np.packbits([int(digit) for digit in digits.replace(" ", "")]).tobytes()


def _text(letters: str) -> NDArray[np.uint8]:
    return np.frombuffer(letters.encode(), np.uint8)


def _planes(values: NDArray[Any]) -> bytes:
    return np.packbits([values >> bit & 1 for bit in range(16)], bitorder="little").tobytes()
