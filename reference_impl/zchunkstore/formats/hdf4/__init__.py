"""HDF4 and HDF-EOS2: scientific data sets and tables. It needs no library."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from zchunkstore.core.errors import UnreferenceableError, ZChunkStoreWarning
from zchunkstore.core.uris import display
from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset, safe_name
from zchunkstore.formats.building import INLINE_LIMIT, contiguous, inline
from zchunkstore.formats.hdf4.data_sets import attributes, data_sets
from zchunkstore.formats.hdf4.elements import Elements
from zchunkstore.formats.hdf4.vsets import VDATA, VDATA_RECORDS, VGROUP, Vdata, Vgroup
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.source_file import SourceFile

_Found = tuple[str, Callable[[], VirtualArray]]

_LIBRARY_GROUPS = ("CDF0.0", "Var0.0", "Dim0.0", "UDim0.0", "RIG0.0", "RI0.0")
_LIBRARY_TABLES = ("Attr0.0", "DimVal0.", "_HDF_", "RIATTR0.", "SDSVar", "CoordVar")
_RASTER_IMAGES = (202, 203, 204, 302, 303)


def scan(file: SourceFile, options: ScanOptions) -> VirtualDataset:
    elements = Elements(file)
    groups = {ref: Vgroup.read(elements, ref) for ref in elements.refs(VGROUP)}
    root = next((group for group in groups.values() if group.kind == "CDF0.0"), None)
    dataset = VirtualDataset({"": attributes(elements, root) if root else {}})
    found: list[_Found] = [
        (safe_name(each.name), partial(each.array, elements, options.chunk_bytes))
        for each in data_sets(elements, groups)
        if not each.only_describes_a_dimension
    ]
    uses: Counter[str] = Counter()
    folder = "tables" + "_" * any(name == "tables" for name, _ in found)
    found += [(f"{folder}/{n}", f) for n, f in _tables(elements, groups, options.chunk_bytes)]
    for name, describe in found:
        # HDF4 lets any number of things share a name.
        path = name
        while path in dataset.arrays or path in dataset.skipped:
            uses[name] += 1
            path = f"{name}_{uses[name] + 1}"
        try:
            dataset.add_array(path, describe())
        except UnreferenceableError as error:
            dataset.skip(path, str(error))
    if any(tag & 0x3FFF in _RASTER_IMAGES for tag, _ in elements.places):
        message = f"{display(file.uri)}: its raster images are left out; only data sets are read"
        if not dataset.arrays:
            raise UnreferenceableError(message)
        warnings.warn(message, ZChunkStoreWarning, stacklevel=2)
    return dataset


def _tables(elements: Elements, groups: dict[int, Vgroup], chunk_bytes: int) -> Iterator[_Found]:
    """Each field of the tables that are data, where HDF-EOS keeps its one-dimensional fields."""
    internal = {ref for g in groups.values() if g.kind in _LIBRARY_GROUPS for ref in g.refs(VDATA)}
    for ref in elements.refs(VDATA):
        if ref in internal or (table := Vdata(elements, ref)).kind.startswith(_LIBRARY_TABLES):
            continue
        for at, field in enumerate(table.fields):
            name = table.name if len(table.fields) == 1 else f"{table.name}.{field}"
            yield safe_name(name), partial(_field, table, at, chunk_bytes)


def _field(table: Vdata, at: int, chunk_bytes: int) -> VirtualArray:
    dtype = table.field_type(at)
    shape = (table.count, *dtype.shape)
    dims = [f"records_{table.count}", *(f"values_{length}" for length in dtype.shape)]
    runs = table.elements.runs(VDATA_RECORDS, table.ref)
    if len(runs) == 1 and not table.by_column:
        file, start, _ = runs[0]
        return contiguous(
            file,
            start + table.offsets[at],
            shape,
            dtype.base,
            stride=table.record_size,
            chunk_bytes=chunk_bytes,
            dims=dims,
        )
    if table.count * dtype.itemsize > INLINE_LIMIT:
        raise UnreferenceableError("it is in linked blocks, and too large to copy instead")
    return inline(table.columns()[at], dims=dims)
