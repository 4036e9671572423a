"""What collections and views have in common: querying, mapping and updating."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import xarray as xr

from zchunkstore.collection.chunks import require_codecs
from zchunkstore.collection.committing import Committer
from zchunkstore.collection.computing import Function, Window
from zchunkstore.collection.conforming import describe
from zchunkstore.collection.errors import InvalidCollectionError
from zchunkstore.collection.executing import run_tasks
from zchunkstore.collection.folder import Folder
from zchunkstore.collection.lazy import to_dataset
from zchunkstore.collection.listing import Filters, find_keys, some_keys
from zchunkstore.collection.partition import IMMUTABLE, read_partition
from zchunkstore.collection.partitioning import Key, Partitioning
from zchunkstore.collection.ranges import AxisRange, parse_range
from zchunkstore.collection.schema import Schema, Variable
from zchunkstore.collection.snapshot import Piece, Snapshot, array_sizes
from zchunkstore.core.errors import InvalidArgumentError, ReadOnlyError, needs_extra
from zchunkstore.sources.threads import CORES, run_all

RETENTION = 600.0
"""Seconds for which overwritten chunks stay, for readers that began before the change."""

Names = str | Iterable[str] | None


class Partitioned(ABC):
    """Each call looks at the storage anew, so that it sees what other writers have done."""

    def __init__(self, folder: Folder, mode: str, client: Any, retention: float) -> None:
        if mode not in ("r", "w"):
            raise InvalidArgumentError(f"the mode must be 'r' or 'w', not {mode!r}")
        self._folder, self.mode, self.client, self.retention = folder, mode, client, retention

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"client": None}

    def __repr__(self) -> str:
        schema = self._start().schema
        return (
            f"<zchunkstore.{type(self).__name__} {self._folder.show()} along {schema.axis}, "
            f"by {schema.partitioning!r}: {', '.join(schema.variables)}>"
        )

    @abstractmethod
    def _start(self) -> Snapshot:
        """The schema as it is now, with no partitions yet."""

    @abstractmethod
    def _updater(self, start: Snapshot) -> Callable[[Window, Function], None]:
        """What computes and stores one partition. It is pickled for Dask."""

    def _own_filter(self) -> str | None:
        return None

    def _load(self, start: Snapshot, keys: Sequence[Key]) -> dict[Key, Piece]:
        """Those of the partitions that have rows."""
        folder, schema = start.folder, start.schema
        paths = [schema.partitioning.path(key) for key in keys]
        states = run_all(
            lambda path: read_partition(folder, path, schema.dimension), paths, folder.in_flight
        )
        return {key: Piece(s) for key, s in zip(keys, states, strict=True) if s and s.rows}

    def _keys(
        self, start: Snapshot, filters: Filters, between: tuple[Key, Key] = ((), ())
    ) -> list[Key]:
        both = [filters, self._own_filter()]
        return find_keys(start.folder, start.schema.partitioning, both, between)

    def _completed(self, start: Snapshot, pieces: Iterable[Piece]) -> Snapshot:
        """Looked up after the partitions, since writers store it before them."""
        snapshot = replace(start, pieces=list(pieces))
        if start.schema.immutable:
            state = read_partition(start.folder, IMMUTABLE, start.schema.dimension)
            if state is not None and state.rows:
                snapshot = replace(snapshot, immutable=state)
            elif snapshot.pieces:
                raise InvalidCollectionError(
                    f"{start.folder.show(IMMUTABLE)} is missing. Copy hidden folders too", "COL-010"
                )
        return snapshot.with_sizes()

    @property
    def axis(self) -> str:
        return self._start().schema.axis

    @property
    def partitioning(self) -> Partitioning:
        return self._start().schema.partitioning

    @property
    def variables(self) -> list[str]:
        return list(self._start().schema.variables)

    def partitions(self, filters: Filters = None) -> list[str]:
        """The paths of the partitions, such as "year=2022/month=03", in order."""
        return [piece.base.path for piece in self.pieces(filters)]

    def pieces(self, filters: Filters = None) -> list[Piece]:
        """The committed state of each partition, for tools that show or check them."""
        start = self._start()
        return list(Partitioned._load(self, start, self._keys(start, filters)).values())

    def query(
        self,
        filters: Filters = None,
        *,
        axis_range: tuple[Any, Any] | slice | None = None,
        variables: Names = None,
        decode: bool = True,
        dask: bool | None = None,
    ) -> xr.Dataset:
        """The rows of the partitions that pass `filters`, as a lazy Dataset.

        `axis_range` is the first and the last axis value wanted; either may be None.
        `decode=False` leaves CF masking, packing and time units unapplied. `dask` gives Dask
        arrays with a chunk for each partition, which is the default where there is a client.
        """
        start = self._start()
        schema, names = start.schema, start.schema.select(variables)
        span = AxisRange()
        if axis_range is not None:
            span = parse_range(axis_range, schema.variables[schema.axis].dtype)
        pieces = list(self._load(start, self._keys(start, filters, span.keys(schema))).values())
        snapshot = self._completed(start, pieces)
        if axis_range is not None:
            workers = max(start.folder.in_flight, CORES)
            pieces = run_all(partial(span.narrow, snapshot), pieces, workers)
            snapshot = replace(snapshot, pieces=[piece for piece in pieces if len(piece)])
        snapshot.require_fresh(snapshot.pieces, names)
        dataset = to_dataset(snapshot, names, decode=decode)
        if not (self.client is not None if dask is None else dask):
            return dataset
        with needs_extra("dask"):
            import_module("dask.array")
        rows = {schema.dimension: tuple(map(len, snapshot.pieces)) or -1}
        return dataset.chunk(rows, token=os.urandom(16).hex())

    def map(
        self,
        function: Function,
        filters: Filters = None,
        *,
        variables: Names = None,
        depth: int = 0,
    ) -> dict[str, Any]:
        """What `function` returns for the Dataset of each partition, by the partition's path.

        With `depth`, the Dataset also has that many partitions on either side. A function with a
        parameter `partition_info` is given the dimension and the slice of the partition's own rows.
        """
        start = self._start()
        windows = self._windows(start, self._keys(start, filters), variables, depth)
        tasks = [partial(window.call, function) for window in windows]
        results = run_tasks(tasks, self._folder, self.client)
        return {w.piece.base.path: result for w, result in zip(windows, results, strict=True)}

    def update(
        self,
        function: Function,
        filters: Filters = None,
        *,
        variables: Names = None,
        depth: int = 0,
    ) -> list[str]:
        """Store the dict or Dataset of variables that `function` returns for each partition.

        `function` is called as by `map`, and sees its neighbours as they were before the update.
        """
        self._require_writable()
        start = self._start()
        return self._update(start, function, self._keys(start, filters), variables, depth)

    def _update(
        self, start: Snapshot, function: Function, keys: list[Key], variables: Names, depth: int
    ) -> list[str]:
        windows, updater = self._windows(start, keys, variables, depth), self._updater(start)
        run_tasks([partial(updater, item, function) for item in windows], self._folder, self.client)
        self._committer(start).sweep(self.retention)
        return [window.piece.base.path for window in windows]

    def _committer(self, start: Snapshot) -> Committer:
        return Committer(self._folder, start.schema.dimension)

    def _windows(self, start: Snapshot, keys: list[Key], names: Names, depth: int) -> list[Window]:
        if not isinstance(depth, int) or depth < 0:
            raise InvalidArgumentError("depth is a number of partitions, 0 or more")
        selected = start.schema.select(names)
        pieces = self._load(start, keys)
        chosen = set(pieces)
        if depth:
            pieces = self._with_neighbours(start, pieces, depth)
        snapshot, ordered = self._completed(start, pieces.values()), list(pieces.values())
        return [
            Window(
                replace(snapshot, pieces=ordered[max(at - depth, 0) : at + depth + 1]),
                min(at, depth),
                selected,
            )
            for at, key in enumerate(pieces)
            if key in chosen
        ]

    def _with_neighbours(
        self, start: Snapshot, chosen: dict[Key, Piece], depth: int
    ) -> dict[Key, Piece]:
        """Neighbours need not pass the filter, so that no result depends on it."""
        keys, pieces = sorted({*self._keys(start, None), *chosen}), dict(chosen)
        while True:
            places = [at for at, key in enumerate(keys) if key in chosen]
            around = (keys[max(at - depth, 0) : at + depth + 1] for at in places)
            wanted = {key for near in around for key in near} - pieces.keys()
            pieces |= self._load(start, sorted(wanted))
            if not (empty := wanted - pieces.keys()):
                return dict(sorted(pieces.items()))
            keys = [key for key in keys if key not in empty]

    def _require_writable(self) -> None:
        if self.mode == "r":
            raise ReadOnlyError(f"{self._folder.show()} was opened with mode='r'")


def sized(folder: Folder, schema: Schema) -> Schema:
    """With the lengths that zcollection does not record taken from what is stored."""
    used = {name for item in schema.variables.values() for name in item.dimensions}
    if used - {schema.dimension} <= schema.sizes.keys():
        return schema
    paths = (schema.partitioning.path(key) for key in some_keys(folder, schema.partitioning))
    states = (read_partition(folder, path, schema.dimension) for path in paths)
    found = [read_partition(folder, IMMUTABLE, schema.dimension), next(filter(None, states), None)]
    sizes = {**array_sizes(filter(None, found)), **schema.sizes}
    sizes.pop(schema.dimension, None)
    return replace(schema, sizes=sizes)


def new_variable(
    schema: Schema,
    name: str,
    dtype: Any,
    dims: Names,
    fill_value: Any,
    attrs: Mapping[str, Any] | None,
    compressor: Any,
) -> Variable:
    dimensions = (dims,) if isinstance(dims, str) else tuple(dims or [schema.dimension])
    attributes = dict(attrs or {}) | ({} if fill_value is None else {"_FillValue": fill_value})
    try:
        empty = np.empty((0,) * len(dimensions), dtype)
        if fill_value is not None and empty.dtype.kind in "iu":
            empty.dtype.type(int(fill_value))
        variable = describe(name, xr.Variable(dimensions, empty, attributes), compressor)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgumentError(f"{name} cannot be made: {error}") from None
    schema.require_partitioned(variable)
    require_codecs(variable)
    return replace(variable, optional=True)
