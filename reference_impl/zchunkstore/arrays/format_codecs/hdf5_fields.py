"""Rewrites the fields of HDF5 elements that numpy would misread: odd numbers and padded text."""

from collections.abc import Callable, Sequence

import numpy as np

from zchunkstore.arrays.codecs.base import BytesCodec
from zchunkstore.core.documents import Json
from zchunkstore.core.ranges import Buffer, Range, Values
from zchunkstore.sources.stored import Stored

_BYTE_ORDERS = {"little": "<", "big": ">"}


class Fields(BytesCodec):
    addressable = True

    def __init__(self, configuration: Json) -> None:
        super().__init__(configuration)
        self.size = int(configuration["size"])
        self.fields = [(_KINDS[field["kind"]], field) for field in configuration["fields"]]
        if self.size < 1 or not all(
            0 <= field["offset"] < field["offset"] + field["size"] <= self.size
            for _, field in self.fields
        ):
            raise ValueError("each field must lie inside the element")

    def encoded_size(self, size: int) -> int:
        return size

    def decode(self, data: Buffer, limit: int) -> Buffer:
        elements = np.frombuffer(data, np.uint8).reshape(-1, self.size).copy()
        for rewrite, field in self.fields:
            rewrite(elements[:, field["offset"] : field["offset"] + field["size"]], field)
        return elements.ravel().data

    def decode_part(self, stored: Stored, ranges: Sequence[Range], size: int) -> list[Buffer]:
        whole = [
            (at - at % self.size, at % self.size + length + -(at + length) % self.size)
            for at, length in ranges
        ]
        return [
            self.decode(piece, size)[at % self.size :][:length]
            for piece, (at, length) in zip(stored.read_merged(whole), ranges, strict=True)
        ]


def _null_terminated(text: Values, field: Json) -> None:
    # Most writers leave zeros after the terminator, and that is far quicker to see than to make.
    ends = (text == 0).ravel()
    resumed = ends[:-1] > ends[1:]
    resumed[text.shape[1] - 1 :: text.shape[1]] = False
    if resumed.any():
        text *= np.logical_and.accumulate(text != 0, axis=1)


def _space_padded(text: Values, field: Json) -> None:
    text[:, ::-1] *= np.logical_or.accumulate(text[:, ::-1] != ord(" "), axis=1)


def _numbers(stored: Values, kind: str, field: Json) -> Values:
    return stored.view(f"{_BYTE_ORDERS[field['endian']]}{kind}{field['size']}")


def _integer(stored: Values, field: Json) -> None:
    numbers = _numbers(stored, "i" if field["kind"] == "signed" else "u", field)
    unused = 8 * field["size"] - field["precision"]
    numbers[...] = (numbers << unused - field["shift"]) >> unused


def _float(stored: Values, field: Json) -> None:
    bits = _numbers(stored, "u", field).astype(np.uint64)
    exponent, mantissa, sign = (
        ((bits >> shift) & (2 ** min(width, 52) - 1)).astype(np.int64)
        for shift, width in (field["exponent"], field["mantissa"], (field["sign"], 1))
    )
    width = min(field["mantissa"][1], 52)
    with np.errstate(over="ignore"):
        power = np.maximum(exponent, 1) - field["bias"] - width
        values = np.ldexp((mantissa + (exponent > 0) * 2**width).astype(float), power)
        special = exponent == 2 ** min(field["exponent"][1], 52) - 1
        values[special] = np.where(mantissa[special], np.nan, np.inf)
        _numbers(stored, "f", field)[...] = np.where(sign, -values, values)


_KINDS: dict[str, Callable[[Values, Json], None]] = {
    "null-terminated": _null_terminated,
    "space-padded": _space_padded,
    "signed": _integer,
    "unsigned": _integer,
    "float": _float,
}
CODEC = Fields
