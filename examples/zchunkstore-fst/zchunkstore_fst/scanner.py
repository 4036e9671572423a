"""The directory of an FST file as arrays over time and level."""

import struct
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import numpy as np
from fstd2nc import extra

from zchunkstore.formats import (
    ChunkTable,
    MalformedSourceError,
    ScanOptions,
    SourceFile,
    UnreferenceableError,
    VirtualDataset,
    chunked,
    codec,
    inline,
    safe_name,
)
from zchunkstore_fst.record import HEADER_SIZE, LIBRMN, data_type

Header = dict[str, Any]

_FIRST_PAGE, _PAGE_ENTRIES = 27, 256
_DESCRIPTORS = {">>": "x_axis", "^^": "y_axis", "^>": "subgrids", "!!": "vertical"}
_SHARED = ("nomvar", "typvar", "etiket", "ip3", "grtyp", "ig1", "ig2", "ig3", "ig4")
_COORDINATES = {"time": {"units": "seconds since 1970-01-01"}}


def scan(file: SourceFile, options: ScanOptions) -> VirtualDataset:
    if file.head[8:16] != b"XDF0STDR":
        raise UnreferenceableError("RSF and sequential files are not read. Copy it with editfst")
    variables: dict[Any, list[Header]] = defaultdict(list)
    seen: Counter[Any] = Counter()
    for header in _headers(file):
        kind, header["place"] = _place(header)
        shape = (header["nk"], header["nj"], header["ni"])[header["nk"] == 1 :]
        dtype = data_type(header["datyp"], header["nbits"], header["nk"])
        identity = (shape, dtype, str(dtype), kind, *(header[key] for key in _SHARED))
        # Records that would share a cell go to a further array, so that none is hidden.
        cell = (identity, *header["place"].items())
        variables[identity, tuple(header["place"]), seen[cell]].append(header)
        seen[cell] += 1
    builder = _Builder(file)
    for (identity, _, _), headers in variables.items():
        builder.add(headers, identity[0], identity[1], identity[3])
    return builder.dataset


def _headers(file: SourceFile) -> Iterator[Header]:
    """The directory is a chain of pages. Addresses count 8-byte words from 1."""
    address, visited = _FIRST_PAGE, set()
    while address:
        following, count = struct.unpack(">16xII8x", file.read(8 * address - 8, 32))
        if address in visited or count > _PAGE_ENTRIES:
            raise MalformedSourceError("its directory is damaged")
        visited.add(address)
        entries = np.frombuffer(file.read(8 * address + 24, count * HEADER_SIZE), np.uint8)
        columns = extra.decode_headers(entries.reshape(count, HEADER_SIZE)) if count else {}
        for row in zip(*(column.tolist() for column in columns.values()), strict=True):
            values = (v.decode("latin-1").strip() if isinstance(v, bytes) else v for v in row)
            if not (header := dict(zip(columns, values, strict=True)))["dltf"]:
                yield header
        address = following


def _place(header: Header) -> tuple[Any, dict[str, float]]:
    """The kind of a record's level, and its time and level. A descriptor has only its tags."""
    import rpnpy.librmn.all as rmn  # Importing fstd2nc makes it available.

    if header["nomvar"] in _DESCRIPTORS:
        return (header["ip1"], header["ip2"]), {}
    place: dict[str, float] = {}
    with LIBRMN:
        if header["datev"]:
            day, clock = rmn.newdate(rmn.NEWDATE_STAMP2PRINT, header["datev"])
            moment = datetime.strptime(f"{day:08}{clock // 100:06}", "%Y%m%d%H%M%S")
            place["time"] = int((moment - datetime(1970, 1, 1)).total_seconds())
        place["level"], kind = rmn.convertIp(rmn.CONVIP_DECODE, header["ip1"])
    return kind, place


class _Builder:
    def __init__(self, file: SourceFile) -> None:
        self.file, self.dataset = file, VirtualDataset()
        self.names: dict[str, dict[Any, str]] = defaultdict(dict)

    def _name(self, base: str, meaning: Any) -> str:
        """`base`, or `base_1`, `base_2`... if that already means something else."""
        given = self.names[base]
        return given.setdefault(meaning, f"{base}_{len(given)}" if given else base)

    def _axis(self, axis: str, values: tuple[float, ...], kind: int) -> str:
        attributes = _COORDINATES.get(axis, {"kind": kind})
        name = self._name(axis, (values, *attributes.values()))
        if name not in self.dataset.arrays:
            self.dataset.add_array(name, inline(values, dims=[name], attrs=attributes))
        return name

    def add(self, headers: list[Header], shape: tuple[int, ...], dtype: Any, kind: Any) -> None:
        first = headers[0]
        base = _DESCRIPTORS.get(first["nomvar"]) or safe_name(first["nomvar"])
        name = self._name(base, first["swa"])
        if dtype is None:
            self.dataset.skip(
                name, "datyp {datyp} with nbits {nbits} and nk {nk} is not read".format(**first)
            )
            return
        axes = {a: np.unique([h["place"][a] for h in headers]) for a in first["place"]}
        lengths = tuple(map(len, axes.values()))
        chunks = ChunkTable.build(
            lengths + (1,) * len(shape),
            [self.file.ref],
            coordinates=[
                [axes[a].searchsorted(at) for a, at in h["place"].items()] + [0] * len(shape)
                for h in headers
            ],
            offset=[8 * header["swa"] - 8 for header in headers],
            size=[4 * header["lng"] for header in headers],
        )
        dims = [self._axis(axis, tuple(values), kind) for axis, values in axes.items()]
        dims += [self._name(*pair) for pair in zip("kyx"[-len(shape) :], shape, strict=True)]
        tags = () if axes else ("ip1", "ip2")
        array = chunked(
            lengths + shape,
            dtype,
            (1,) * len(lengths) + shape,
            [codec("fst.record")],
            chunks,
            fill_value=np.nan if dtype.kind == "f" else None,
            dims=dims,
            attrs={key: first[key] for key in _SHARED + tags},
        )
        self.dataset.add_array(name, array)
