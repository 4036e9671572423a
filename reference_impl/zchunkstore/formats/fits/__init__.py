"""FITS. An image is an array of the root, and a table is a group with an array for each column."""

import math
import re
from dataclasses import replace

from zchunkstore.core.errors import MalformedSourceError, UnreferenceableError
from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset, safe_name
from zchunkstore.formats.building import contiguous
from zchunkstore.formats.fits.compressed import compressed_image
from zchunkstore.formats.fits.headers import (
    Header,
    Unit,
    cf_attributes,
    count,
    find_units,
    pixel_type,
)
from zchunkstore.formats.fits.tables import ascii_table, binary_table, strided
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.names import Names
from zchunkstore.formats.source_file import SourceFile

_TABLES = {"BINTABLE": binary_table, "A3DTABLE": binary_table, "TABLE": ascii_table}
_COLUMN_KEYWORDS = ("TSCAL", "TZERO", "TNULL", "TUNIT", "TFORM", "TDISP", "TUCD", "TCOMM")
_OF_THE_TABLE = re.compile(
    r"XTENSION|BITPIX|NAXIS\d*|[PG]COUNT|TFIELDS|T(TYPE|FORM)\d+|THEAP|CHECKSUM|DATASUM"
)
_OF_THE_IMAGE = re.compile(r"Z(BITPIX|NAXIS\d*)")


def scan(file: SourceFile, options: ScanOptions) -> VirtualDataset:
    units = _Units(file, options.chunk_bytes)
    for unit in find_units(file):
        units.add(unit)
    return units.dataset


class _Units:
    def __init__(self, file: SourceFile, chunk_bytes: int) -> None:
        self.file, self.chunk_bytes = file, chunk_bytes
        self.dataset, self.names = VirtualDataset(), Names()

    def add(self, unit: Unit) -> None:
        if not unit.number:
            self.dataset.add_group("", unit.header)
            if not unit.size:
                return
        name = self._name(unit)
        try:
            self._add(name, unit)
        except UnreferenceableError as error:
            self.dataset.skip(name, str(error))

    def _name(self, unit: Unit) -> str:
        name = str(
            unit.header.get("EXTNAME") or (f"HDU{unit.number}" if unit.number else "PRIMARY")
        )
        version = unit.header.get("EXTVER", 1)
        return self.names.fresh(safe_name(name if version == 1 else f"{name}_{version}"))

    def _add(self, name: str, unit: Unit) -> None:
        header, kind = unit.header, unit.header.get("XTENSION")
        if kind in _TABLES and len(unit.shape) != 2:
            raise MalformedSourceError(f"the table in HDU {unit.number} has not two axes")
        if unit.is_groups:
            self._add_groups(name, unit)
        elif kind == "BINTABLE" and header.get("ZIMAGE") is True:
            shown = {
                keyword[1:] if _OF_THE_IMAGE.fullmatch(keyword) else keyword: value
                for keyword, value in header.items()
                if not _OF_THE_TABLE.fullmatch(keyword)
            }
            if count(header, "ZNAXIS"):
                self._add_image(name, compressed_image(self.file, unit), shown)
            else:
                self.dataset.add_group(name, shown)
        elif header.get("ZTABLE") is True:
            raise UnreferenceableError("tile-compressed tables are not read. Run funpack on it")
        elif kind in _TABLES:
            self._add_table(name, unit)
        elif unit.shape:
            dtype = pixel_type(header["BITPIX"])
            image = contiguous(
                self.file, unit.offset, unit.shape, dtype, chunk_bytes=self.chunk_bytes
            )
            self._add_image(name, image, header)
        else:
            self.dataset.add_group(name, header)

    def _add_image(self, path: str, image: VirtualArray, header: Header) -> None:
        shape, dtype = image.metadata.shape, image.metadata.dtype
        dims = [
            self.names.of("xyz"[n - 1] if n <= 3 else f"axis{n}", length)
            for n, length in zip(range(len(shape), 0, -1), shape, strict=True)
        ]
        blank = header.get("BLANK", header.get("ZBLANK"))
        scaling = cf_attributes(
            dtype, header.get("BSCALE"), header.get("BZERO"), blank, header.get("BUNIT")
        )
        self._put(path, image, dims, header | scaling)

    def _add_groups(self, name: str, unit: Unit) -> None:
        """Random groups: each is a few parameters and then an image."""
        header, dtype, shape = unit.header, pixel_type(unit.header["BITPIX"]), unit.shape[:-1]
        groups, parameters = count(header, "GCOUNT", 1), count(header, "PCOUNT", 0)
        stride = (parameters + math.prod(shape)) * dtype.itemsize
        start = unit.offset + parameters * dtype.itemsize
        images = strided(self.file, start, (groups, *shape), dtype, stride, self.chunk_bytes)
        self._add_image(name, images, header)
        values = strided(
            self.file, unit.offset, (groups, parameters), dtype, stride, self.chunk_bytes
        )
        dims = [
            (self.dataset.arrays[name].metadata.dimension_names or [""])[0] or "",
            self.names.fresh("parameter"),
        ]
        self._put(self.names.fresh(f"{name}_parameters"), values, dims, {})

    def _add_table(self, name: str, unit: Unit) -> None:
        header, names = unit.header, Names()
        self.dataset.add_group(name, header)
        row = names.fresh("row")
        for column, number, array in _TABLES[header["XTENSION"]](self.file, unit, self.chunk_bytes):
            column, metadata = names.fresh(safe_name(column)), array.metadata
            # The root's dimensions are inherited, so these must not be called as any of those.
            cell = [names.fresh(f"{column}_item") for _ in metadata.shape[1:]]
            own = {k: header[f"{k}{number}"] for k in _COLUMN_KEYWORDS if f"{k}{number}" in header}
            scaling = cf_attributes(metadata.dtype, *map(own.get, _COLUMN_KEYWORDS[:4]))
            self._put(
                f"{name}/{column}", array, [row, *cell], own | scaling | dict(metadata.attributes)
            )

    def _put(self, path: str, array: VirtualArray, dims: list[str], attributes: Header) -> None:
        metadata = replace(array.metadata, dimension_names=dims, attributes=attributes)
        self.dataset.add_array(path, replace(array, metadata=metadata))
