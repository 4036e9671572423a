"""Indexed files, whose rows virtual partitions point to. Each is a dataset in `.granules`."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
import xarray as xr
from xarray.conventions import decode_cf_variables

from zchunkstore.arrays.nodes import Array
from zchunkstore.arrays.reader import Reader
from zchunkstore.collection.conforming import Labelled, conform, is_stored_like
from zchunkstore.collection.errors import InvalidCollectionError
from zchunkstore.collection.folder import Folder
from zchunkstore.collection.partition import Partition, Segment
from zchunkstore.collection.schema import Schema, Variable
from zchunkstore.core.errors import NodeNotFoundError, located
from zchunkstore.core.ranges import Integers, Values
from zchunkstore.core.uris import display
from zchunkstore.dataset.hierarchy import Hierarchy
from zchunkstore.dataset.virtual import VirtualDataset, safe_path
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.scanning import scan
from zchunkstore.integrations.xarray_variables import raw_variable
from zchunkstore.sources.fetcher import Access, Fetcher

GRANULES = ".granules"


@dataclass(frozen=True)
class FileOptions:
    group: str
    exclude: Sequence[str]
    copy: bool


def new_name() -> str:
    """It starts with the time, so that one that nothing points to yet is not taken for litter."""
    return f"{int(time.time())}-{os.urandom(8).hex()}"


def _scan(
    uri: str, group: str, exclude: Sequence[str], access: Access, checksums: bool | None
) -> tuple[VirtualDataset, dict[str, Labelled]]:
    """One group of a file as a dataset to store, and as lazy variables with nothing decoded."""
    scanned = scan(uri, ScanOptions(exclude=exclude), checksums=checksums, access=access)
    if (group := safe_path(group)) not in scanned.groups:
        raise NodeNotFoundError(f"{display(uri)} has no group {group!r}")
    dataset, fetcher = VirtualDataset({"": scanned.groups[group]}), Fetcher(uri, access)
    raw = {}
    for path, array in scanned.arrays.items():
        parent, _, name = path.rpartition("/")
        if parent == group:
            dataset.arrays[name] = array
            raw[name] = raw_variable(Reader(fetcher, name, array.metadata, array.manifest))
    return dataset, raw


def open_file(uri: str, group: str, exclude: Sequence[str], access: Access) -> xr.Dataset:
    dataset, raw = _scan(uri, group, exclude, access, checksums=False)
    attributes = {n: item for n, item in dataset.groups[""].items() if not n.startswith("_")}
    return xr.decode_cf(xr.Dataset(raw, attrs=attributes), decode_timedelta=False)


def scan_granule(
    uri: str, schema: Schema, options: FileOptions, access: Access
) -> tuple[VirtualDataset, dict[str, Labelled]]:
    """A file as a dataset to store, and as variables to check against the schema."""
    dataset, raw = _scan(
        uri, options.group, options.exclude, access, False if options.copy else None
    )
    kinds = {name: variable.dtype.kind for name, variable in schema.variables.items()}
    plain = _decoded(raw, frozenset(name for name, kind in kinds.items() if kind == "m"))
    return dataset, {n: _closer(raw[n], plain[n], schema.variables.get(n)) for n in raw}


def _decoded(raw: Mapping[str, Labelled], durations: frozenset[str]) -> dict[Any, Labelled]:
    copies = {name: variable.copy(deep=False) for name, variable in raw.items()}
    wanted = {name: name in durations for name in raw}
    return dict(decode_cf_variables(copies, {}, decode_timedelta=wanted)[0])


def _closer(raw: Labelled, plain: Labelled, variable: Variable | None) -> Labelled:
    alike = variable and len(variable.dimensions) == raw.ndim and is_stored_like(raw, variable)
    return raw if alike else plain


@lru_cache(maxsize=1024)
def _raw_variables(folder: Folder, granule: str) -> dict[str, Labelled]:
    hierarchy = Hierarchy(folder.locate(GRANULES, granule), folder.access)
    return {name: raw_variable(Array(hierarchy, name)) for name in hierarchy.children("")}


def _read_box(folder: Folder, granule: str, variable: Variable, box: Mapping[str, slice]) -> Values:
    name, raw = variable.name, _raw_variables(folder, granule)
    if name not in raw:
        raise InvalidCollectionError(f"{folder.show(GRANULES, granule)} has no array {name!r}")
    # Bounds take their time units from the variable that names them.
    related = {n: item for n, item in raw.items() if name in (n, str(item.attrs.get("bounds")))}
    plain = _decoded(related, frozenset([name] * (variable.dtype.kind == "m")))[name]
    source = _closer(raw[name], plain, variable).isel(box, missing_dims="ignore")
    with located(folder.show(GRANULES, granule)):
        sizes = {dimension: span.stop - span.start for dimension, span in box.items()}
        return np.asarray(conform(source, variable, sizes).values)


def row_origins(partition: Partition) -> tuple[Values, Integers]:
    """For each row: its granule, and its number there."""
    names, starts, stops = map(np.array, zip(*partition.segments, strict=True))
    lengths = stops - starts
    shifts = np.repeat(stops - lengths.cumsum(), lengths)
    return np.repeat(names.astype(object), lengths), np.arange(partition.rows) + shifts


def to_segments(granules: Values, rows: Integers) -> tuple[Segment, ...]:
    breaks = np.flatnonzero((granules[1:] != granules[:-1]) | (np.diff(rows) != 1)) + 1
    firsts, lasts = np.append(0, breaks), np.append(breaks, len(rows)) - 1
    return tuple(map(Segment, granules[firsts], rows[firsts].tolist(), (rows[lasts] + 1).tolist()))


def read_virtual(
    folder: Folder,
    partition: Partition,
    variable: Variable,
    along: int,
    corner: Sequence[int],
    out: Values,
) -> None:
    """Put the box that starts at `corner` into `out`, with one read from each granule."""
    wanted, place = [], -corner[along]
    for granule, start, stop in partition.segments:
        low, high = max(place, 0), min(place + stop - start, out.shape[along])
        if low < high:
            wanted.append((granule, start + low - place, low, high - low))
        place += stop - start
    box = {
        dimension: slice(low, low + length)
        for dimension, low, length in zip(variable.dimensions, corner, out.shape, strict=True)
    }
    for granule, group in groupby(sorted(wanted), key=lambda run: run[0]):
        runs = list(group)
        first, last = runs[0][1], max(start + length for _, start, _, length in runs)
        box[variable.dimensions[along]] = slice(first, last)
        values = np.moveaxis(_read_box(folder, granule, variable, box), along, 0)
        target = np.moveaxis(out, along, 0)
        for _, start, low, length in runs:
            target[low : low + length] = values[start - first : start - first + length]
