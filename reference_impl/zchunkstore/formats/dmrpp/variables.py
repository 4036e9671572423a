"""A variable of a DMR++ document as an array."""

import base64
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zchunkstore.core.documents import Json
from zchunkstore.core.errors import MalformedSourceError, UnreferenceableError
from zchunkstore.core.grid import grid_shape
from zchunkstore.core.ranges import Integers
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.datatypes import STRING, DType, element_codec
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.building import INLINE_LIMIT, chunked, codec, inline
from zchunkstore.formats.dmrpp.data_files import DataFiles
from zchunkstore.formats.dmrpp.document import (
    NUMBERS,
    VARIABLES,
    Element,
    attributes,
    children,
    first,
    kind,
    numbers,
)
from zchunkstore.formats.hdf_filters import (
    DEFLATE,
    FLETCHER32,
    SHUFFLE,
    Filter,
    filter_codecs,
    split_by_mask,
)
from zchunkstore.formats.scattered import Run, scattered
from zchunkstore.formats.windows import unwritten
from zchunkstore.sources.deflate import inflate

_FILTERS = {"deflate": DEFLATE, "shuffle": SHUFFLE, "fletcher32": FLETCHER32}
_PADDINGS = {"space": "space-padded", "zero": "null-terminated", "null": "null-terminated"}
_STORAGE = ("chunks", "compact", "missingdata", "vlsa")
_LARGEST_EMBEDDED = 64 * INLINE_LIMIT


class Variable:
    def __init__(self, element: Element, group: str, declared: Mapping[str, Element]) -> None:
        self.element, self.group, self.declared = element, group, declared
        self.attrs = attributes(element)
        declared_empty = str(self.attrs.get("NAME")).startswith(
            "This is a netCDF dimension but not a netCDF variable"
        )
        if str(self.attrs.get("CLASS")) == "DIMENSION_SCALE":
            self.attrs = {n: v for n, v in self.attrs.items() if n not in ("CLASS", "NAME")}
        self.shape, self.dims = self._dimensions(element)
        storage = first(element, "chunks")
        self.storage = Element("chunks") if storage is None else storage
        self.chunks = [member for member in self.storage if "nBytes" in member.attrib]
        stored = any(kind(member) in _STORAGE for member in element)
        self.is_only_a_dimension = declared_empty or (
            not stored and self.dims == [element.get("name")]
        )

    def _declaration(self, name: str) -> Element:
        scope = self.group
        while not name.startswith("/") and scope and f"{scope}/{name}" not in self.declared:
            scope = scope.rpartition("/")[0]
        path = name if name.startswith("/") else f"{scope}/{name}"
        if path not in self.declared:
            raise MalformedSourceError(f"{self.element.get('name')} uses the undeclared {name}")
        return self.declared[path]

    def _dimensions(self, element: Element) -> tuple[tuple[int, ...], list[str]]:
        shape: list[int] = []
        names = []
        for dim in children(element, "Dim"):
            name = dim.get("name", "")
            length = int(dim.get("size") or self._declaration(name).attrib["size"])
            if length < 0:
                raise MalformedSourceError(f"a dimension has the length {length}")
            repeats = f"_{shape.count(length)}" * (length in shape)
            names.append(name.rpartition("/")[2] or f"dim_{length}{repeats}")
            shape.append(length)
        return tuple(shape), names

    def array(self, files: DataFiles, chunk_bytes: int) -> VirtualArray:
        array = self._embedded() or self._referenced(files, chunk_bytes)
        metadata = replace(array.metadata, dimension_names=self.dims, attributes=self.attrs)
        return VirtualArray(metadata, array.manifest)

    def _dtype(self, element: Element) -> DType:
        name = kind(element)
        if name == "Enum":
            name = self._declaration(element.attrib["enum"]).get("basetype", "Int32")
        if name in NUMBERS:
            return NUMBERS[name].newbyteorder(">" if self.storage.get("byteOrder") == "BE" else "<")
        if name == "Char":
            return np.dtype("S1")
        if name == "Structure" and element is self.element:
            return self._record()
        if (fixed := first(element, "FixedLengthStringArray")) is not None:
            return np.dtype(f"S{int(fixed.attrib['string_length'])}")
        if name == "String" and element is self.element and len(self.chunks) == 1:
            # A string of any length would be 16 bytes that point into a heap.
            width, rest = divmod(int(self.chunks[0].attrib["nBytes"]), math.prod(self.shape) or 1)
            if width not in (0, 16) and not rest and not self.storage.get("compressionType"):
                return np.dtype(f"S{width}")
        raise UnreferenceableError(f"the document does not say how its {name} values are stored")

    def _record(self) -> DType:
        members = [member for member in self.element if kind(member) in VARIABLES]
        layout: Any = {
            "names": [member.attrib["name"] for member in members],
            "formats": [(self._dtype(member), self._dimensions(member)[0]) for member in members],
        }
        # The offsets of the members after the first, and then the size of the whole.
        if ends := [int(end) for end in self.storage.get("structOffset", "").split()]:
            layout |= {"offsets": [0, *ends[:-1]], "itemsize": ends[-1]}
        record: DType = np.dtype(layout)
        return record

    def _embedded(self) -> VirtualArray | None:
        """Values that the document holds itself."""
        if (strings := first(self.element, "vlsa")) is not None:
            return inline(_strings(strings, math.prod(self.shape)).reshape(self.shape))
        for name in ("compact", "missingdata"):
            if (found := first(self.element, name)) is None:
                continue
            data, count = base64.b64decode(found.text or ""), math.prod(self.shape)
            if (
                kind(self.element) == "String"
                and first(self.element, "FixedLengthStringArray") is None
            ):
                dtype = np.dtype(f"S{max(len(data) // max(count, 1), 1)}")
            else:
                dtype = self._dtype(self.element)
            if name == "missingdata" and len(data) != count * dtype.itemsize:
                data = bytes(inflate(data, "zlib", _LARGEST_EMBEDDED))
            data = data or bytes(dtype.kind == "S")
            return inline(np.frombuffer(data, dtype, count).reshape(self.shape))
        return None

    def _fill_value(self, dtype: DType) -> Any:
        stated = self.storage.get("fillValue")
        if dtype.kind not in "iuf" or (stated or "").startswith("unsupported"):
            return None
        if stated:
            return numbers([stated], dtype)[0]
        masked = self.attrs.get("_FillValue")
        return masked if isinstance(masked, np.number) else None

    def _referenced(self, files: DataFiles, chunk_bytes: int) -> VirtualArray:
        steps = first(self.storage, "chunkDimensionSizes")
        if not self.chunks and steps is None:
            is_text = kind(self.element) == "String"
            dtype = STRING if is_text else self._dtype(self.element)
            fill = self._fill_value(dtype)
            if fill is None and self.shape and 0 not in self.shape and not self.storage.attrib:
                raise UnreferenceableError("the document does not say where its values are")
            return unwritten(self.shape, dtype, fill, chunk_bytes)
        dtype = self._dtype(self.element)
        if steps is not None or self.storage.get("compressionType", "").strip():
            lengths = self.shape if steps is None else map(int, (steps.text or "").split())
            return self._chunked(files, tuple(lengths), dtype)
        offsets, sizes = self._column("offset").tolist(), self._column("nBytes").tolist()
        dtype = self._narrowed(dtype, sum(sizes), self.shape)
        if sum(sizes) < math.prod(self.shape) * dtype.itemsize:
            raise MalformedSourceError(
                f"{self.element.get('name')} has too few bytes for its shape"
            )
        places = zip(self.chunks, offsets, sizes, strict=True)
        runs = [Run(files[chunk.get("href")], offset, size) for chunk, offset, size in places]
        array = scattered(runs, self.shape, dtype, self._fill_value(dtype), chunk_bytes)
        return replace(array, metadata=replace(array.metadata, codecs=self._element_codecs(dtype)))

    def _column(self, name: str) -> Integers:
        return np.array([int(chunk.get(name, 0)) for chunk in self.chunks], np.int64)

    def _element_codecs(self, dtype: DType) -> list[Json]:
        fixed = first(self.element, "FixedLengthStringArray")
        padding = None if fixed is None else _PADDINGS.get(fixed.get("pad", ""))
        field = {"offset": 0, "size": dtype.itemsize, "kind": padding}
        trim = codec("zchunkstore.hdf5_fields", size=dtype.itemsize, fields=[field])
        return [element_codec(dtype), *[trim] * bool(padding)]

    def _narrowed(self, dtype: DType, size: int, shape: Sequence[int]) -> DType:
        """Documents made for DAP2 clients call signed bytes Int16."""
        is_bytes = kind(self.element) == "Int16" and size - math.prod(shape) in (0, 4 * self._sums)
        return (
            np.dtype("i1") if is_bytes and size != 2 * math.prod(shape) + 4 * self._sums else dtype
        )

    @property
    def _sums(self) -> int:
        return self.storage.get("compressionType", "").count("fletcher32")

    def _plain_size(self, files: DataFiles, most: int) -> int:
        """How many bytes the smallest chunk inflates to, or 0 if the data file is not at hand."""
        chunk = min(self.chunks, key=lambda chunk: int(chunk.attrib["nBytes"]))
        file, size = files[chunk.get("href")], int(chunk.attrib["nBytes"])
        names = self.storage.get("compressionType", "").split()
        if "deflate" not in names:
            return size
        if file.ref.size is None or int(chunk.get("fm", 0)):
            return 0
        data = file.read(int(chunk.attrib["offset"]), size - 4 * (names[-1] == "fletcher32"))
        return len(inflate(data, "zlib", most))

    def _filters(self, width: int) -> list[Filter]:
        names = self.storage.get("compressionType", "").split()
        if unknown := set(names) - _FILTERS.keys():
            raise UnreferenceableError(f"it uses the filter {min(unknown)}, which has no codec")
        if "shuffle" in names and "deflate" in names[: names.index("shuffle")]:
            # Older documents list the filters in no order. Shuffling always came first.
            names.insert(names.index("deflate"), names.pop(names.index("shuffle")))
        return [Filter(_FILTERS[name], [width] * (name == "shuffle")) for name in names]

    def _chunked(self, files: DataFiles, steps: tuple[int, ...], dtype: DType) -> VirtualArray:
        if len(steps) != len(self.shape) or min(steps, default=1) < 1:
            raise MalformedSourceError(f"the chunks of {self.element.get('name')} do not fit it")
        if any(chunk.get("LinkedBlockIndex") for chunk in self.chunks) or (
            self.chunks and kind(self.chunks[0]) == "block"
        ):
            raise UnreferenceableError(
                "its chunks are in HDF4's linked blocks. Index the HDF4 file"
            )
        if kind(self.element) == "Int16" and self.chunks:
            size = self._plain_size(files, 2 * math.prod(steps) + 2**16)
            dtype = self._narrowed(dtype, size, steps)
        filters, fill = self._filters(dtype.itemsize), self._fill_value(dtype)

        def codecs_for(applied: Sequence[Filter]) -> list[Json]:
            return self._element_codecs(dtype) + filter_codecs(applied)

        table, masks = self._table(files, steps)
        table, parts = split_by_mask(table, masks, filters, (self.shape, steps), codecs_for)
        codecs = codecs_for(filters)
        return chunked(self.shape, dtype, steps, codecs, table, parts=parts, fill_value=fill)

    def _table(self, files: DataFiles, steps: tuple[int, ...]) -> tuple[ChunkTable, Integers]:
        """The chunks, and the mask of the filters that each skipped."""
        origin = ",".join("0" * len(steps))
        text = ",".join(c.get("chunkPositionInArray", origin).strip("[] ") for c in self.chunks)
        starts = np.array(text.split(",") if text.strip(",") else [], np.int64)
        cells, rest = np.divmod(starts.reshape(len(self.chunks), len(steps)), np.array(steps, int))
        if rest.any():
            raise MalformedSourceError(f"a chunk of {self.element.get('name')} is off its grid")
        order = np.lexsort(cells.T[::-1]) if steps else np.arange(len(cells))
        hrefs: dict[str | None, int] = {}
        source = np.array([hrefs.setdefault(c.get("href"), len(hrefs)) for c in self.chunks], int)
        table = ChunkTable.build(
            grid_shape(self.shape, steps),
            [files[href].ref for href in hrefs],
            coordinates=cells[order],
            source=source[order],
            offset=self._column("offset")[order],
            size=self._column("nBytes")[order],
        )
        return table, self._column("fm")[order]


def _strings(element: Element, count: int) -> Any:
    """Each value may stand for `c` equal ones, and is deflated if it states its size `s`."""
    values: list[str] = []
    room = _LARGEST_EMBEDDED
    for value in element:
        text, repeats = value.text or "", max(int(value.get("c", 1)), 1)
        if value.get("s"):
            text = bytes(inflate(base64.b64decode(text), "zlib", room)).decode(errors="replace")
        if (room := room - repeats * (len(text) + 16)) < 0:
            raise UnreferenceableError("its strings take more than 64 MiB")
        values += [text] * repeats
    if len(values) != count:
        raise MalformedSourceError(f"it lists {len(values)} strings where {count} belong")
    return np.array(values, STRING)
