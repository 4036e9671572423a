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
from xarray.conventions import decode_cf_variable, decode_cf_variables

from zchunkstore.arrays.nodes import Array
from zchunkstore.arrays.reader import Reader
from zchunkstore.collection.conforming import Labelled, conform, is_stored_like
from zchunkstore.collection.errors import InvalidCollectionError
from zchunkstore.collection.folder import Folder
from zchunkstore.collection.partition import Partition, Segment
from zchunkstore.collection.schema import Schema, Variable
from zchunkstore.combine.members import time_attributes
from zchunkstore.core.errors import NodeNotFoundError, located
from zchunkstore.core.ranges import Integers, Values
from zchunkstore.core.uris import display
from zchunkstore.dataset.hierarchy import Hierarchy
from zchunkstore.dataset.virtual import VirtualDataset, safe_path
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.scanning import scan
from zchunkstore.integrations.xarray_variables import raw_variable
from zchunkstore.sources.fetcher import Access, Fetcher
from zchunkstore.sources.threads import run_all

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
    known = schema.variables
    durations = {name: name in known and known[name].dtype.kind == "m" for name in raw}
    copies = {name: variable.copy(deep=False) for name, variable in raw.items()}
    plain = decode_cf_variables(copies, {}, decode_timedelta=durations)[0]
    return dataset, {n: raw[n] if _is_alike(raw[n], known.get(n)) else plain[n] for n in raw}


def _is_alike(raw: Labelled, variable: Variable | None) -> bool:
    """Whether the file's stored values are what the collection stores."""
    return bool(variable and len(variable.dimensions) == raw.ndim and is_stored_like(raw, variable))


@lru_cache(maxsize=1024)
def _granule(folder: Folder, name: str) -> Hierarchy:
    return Hierarchy(folder.locate(GRANULES, name), folder.access)


def _read_box(folder: Folder, granule: str, variable: Variable, box: Mapping[str, slice]) -> Values:
    name, hierarchy = variable.name, _granule(folder, granule)
    if hierarchy.node(name) is None:
        raise InvalidCollectionError(f"{folder.show(GRANULES, granule)} has no array {name!r}")
    # Read before it is decoded, or xarray would read times twice more to learn their type.
    source = raw_variable(Array(hierarchy, name)).isel(box, missing_dims="ignore").load()
    if not _is_alike(source, variable):
        if variable.dtype.kind == "M" and (source.ndim > 1 or "units" not in source.attrs):
            source.attrs = _inherited(hierarchy, name) | source.attrs
        source = decode_cf_variable(
            name,
            source,
            decode_timedelta=variable.dtype.kind == "m",
            stack_char_dim=source.ndim > len(variable.dimensions),
        )
    with located(folder.show(GRANULES, granule)):
        sizes = {dimension: span.stop - span.start for dimension, span in box.items()}
        return np.asarray(conform(source, variable, sizes).values)


def _inherited(hierarchy: Hierarchy, bounds: str) -> dict[str, Any]:
    """Bounds take their time units from the variable that names them."""
    for _, node in hierarchy.walk():
        if str(node.attributes.get("bounds")) == bounds:
            return time_attributes(node.attributes)
    return {}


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

    def read(runs: list[tuple[str, int, int, int]]) -> None:
        first, last = runs[0][1], max(start + length for _, start, _, length in runs)
        rows = {variable.dimensions[along]: slice(first, last)}
        values = np.moveaxis(_read_box(folder, runs[0][0], variable, box | rows), along, 0)
        target = np.moveaxis(out, along, 0)
        for _, start, low, length in runs:
            target[low : low + length] = values[start - first : start - first + length]

    by_granule = groupby(sorted(wanted), key=lambda run: run[0])
    run_all(read, [list(runs) for _, runs in by_granule], folder.in_flight)
