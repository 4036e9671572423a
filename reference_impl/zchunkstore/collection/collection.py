"""A collection: rows of an xarray Dataset, split into partitions."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from zchunkstore.collection.base import RETENTION, Names, Partitioned, new_variable, sized
from zchunkstore.collection.checking import Checker, Problem, complete
from zchunkstore.collection.chunks import require_codecs
from zchunkstore.collection.committing import Committer
from zchunkstore.collection.computing import Function, Window
from zchunkstore.collection.conforming import describe, stored_integers
from zchunkstore.collection.errors import SchemaMismatchError
from zchunkstore.collection.executing import run_tasks
from zchunkstore.collection.folder import Folder
from zchunkstore.collection.granules import FileOptions
from zchunkstore.collection.inserting import Insertion
from zchunkstore.collection.listing import Filters
from zchunkstore.collection.merging import parse_merge
from zchunkstore.collection.partitioning import GroupedSequence, Partitioning
from zchunkstore.collection.schema import (
    CONFIG,
    GROUPING,
    Schema,
    read_schema,
    require_unchanged,
)
from zchunkstore.collection.snapshot import Snapshot
from zchunkstore.core.documents import dump_json
from zchunkstore.core.errors import ConflictError, InvalidArgumentError
from zchunkstore.sources.fetcher import Access
from zchunkstore.sources.locations import Location, to_uri


class Collection(Partitioned):
    """A Dataset's rows, in partitions. `create_collection` and `open_collection` give one."""

    def _start(self) -> Snapshot:
        return Snapshot(self._folder, read_schema(self._folder))

    def _writing(self) -> Schema:
        self._require_writable()
        return sized(self._folder, read_schema(self._folder))

    def _updater(self, start: Snapshot) -> Callable[[Window, Function], None]:
        return _update_partition

    def insert(
        self,
        dataset: xr.Dataset,
        merge: str = "upsert",
        *,
        tolerance: Any = None,
        fill_missing: bool = False,
    ) -> list[str]:
        """Store rows, given in any order. Returns the partitions that they went to.

        In each of those, the merge "upsert" replaces rows that have the same axis value, "replace"
        all rows, and "time_series" those in the inserted span, but for gaps above `tolerance`.
        """
        if not isinstance(dataset, xr.Dataset):
            raise InvalidArgumentError(
                "insert takes an xarray Dataset. For files, use insert_files"
            )
        insertion = self._insertion(merge, tolerance, fill_missing)
        sizes = {str(name): size for name, size in dataset.sizes.items()}
        # An empty collection of zcollection's does not know the lengths of its dimensions yet.
        sizes.pop(insertion.schema.dimension, None)
        schema = replace(insertion.schema, sizes=sizes | dict(insertion.schema.sizes))
        insertion = replace(insertion, schema=schema)
        return self._swept(insertion.schema, insertion.dataset(dataset, self.client))

    def insert_files(
        self,
        files: Location | Iterable[Location],
        merge: str = "upsert",
        *,
        tolerance: Any = None,
        fill_missing: bool = False,
        group: str = "",
        exclude: str | Sequence[str] = (),
        copy: bool = False,
    ) -> list[str]:
        """Like `insert`, for netCDF or HDF5 files, which are pointed to unless `copy` is set.

        `group` is the group that holds the variables. `exclude` gives patterns to leave out.
        """
        insertion = self._insertion(merge, tolerance, fill_missing)
        uris = [
            to_uri(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)
        ]
        options = FileOptions(group, [exclude] if isinstance(exclude, str) else exclude, copy)
        return self._swept(insertion.schema, insertion.files(uris, options, self.client))

    def _insertion(self, merge: str, tolerance: Any, fill_missing: bool) -> Insertion:
        schema = self._writing()
        strategy = parse_merge(merge, tolerance, schema.variables[schema.axis].dtype)
        return Insertion(self._folder, schema, strategy, fill_missing)

    def _swept(self, schema: Schema, paths: list[str]) -> list[str]:
        Committer(self._folder, schema.dimension).sweep(self.retention)
        return paths

    def add_variable(
        self,
        name: str,
        dtype: Any = "float64",
        *,
        dims: Names = None,
        fill_value: Any = None,
        attrs: Mapping[str, Any] | None = None,
        compressor: Any = "auto",
    ) -> None:
        """Add a variable along the axis, with missing values. Inserts may leave it out."""
        self._require_writable()
        with self._folder.lock(CONFIG):
            schema = self._writing()
            if name in schema.variables:
                raise SchemaMismatchError(f"{self._folder.show()} has a variable {name} already")
            variable = new_variable(schema, name, dtype, dims, fill_value, attrs, compressor)
            # An interrupted drop may have left values under this name.
            self._complete(schema)
            self._complete(self._save(schema.with_variables([variable])))

    def drop_variable(self, name: str) -> None:
        self._require_writable()
        with self._folder.lock(CONFIG):
            schema = self._writing()
            schema.select(name)
            if name in schema.structural or name in schema.immutable:
                raise SchemaMismatchError(
                    f"{name} cannot be dropped: it decides where rows are, or lacks the axis"
                )
            rest = {other: item for other, item in schema.variables.items() if other != name}
            self._complete(self._save(replace(schema, variables=rest)))

    def _save(self, schema: Schema) -> Schema:
        self._folder.put(CONFIG, data := dump_json(schema.document()))
        return replace(schema, stored=data)

    def _paths(self, schema: Schema, filters: Filters) -> list[str]:
        keys = self._keys(Snapshot(self._folder, schema), filters)
        return [schema.partitioning.path(key) for key in keys]

    def _complete(self, schema: Schema) -> None:
        paths = self._paths(schema, None)
        tasks = [partial(complete, self._folder, schema, path) for path in paths]
        run_tasks(tasks, self._folder, self.client)
        self._swept(schema, paths)

    def drop_partitions(self, filters: Filters) -> list[str]:
        """Delete the partitions that pass `filters`, and return their paths."""
        self._require_writable()
        if not (callable(filters) or str(filters or "").strip()):
            raise InvalidArgumentError("give a filter. To drop everything, delete the folder")
        schema = read_schema(self._folder)
        paths, committer = self._paths(schema, filters), Committer(self._folder, schema.dimension)
        found = run_tasks([partial(_drop, committer, path) for path in paths], self._folder, None)
        return self._swept(schema, [path for path, was in zip(paths, found, strict=True) if was])

    def check(
        self, filters: Filters = None, *, repair: bool = False, adopt: bool = False
    ) -> list[Problem]:
        """Read every value of these partitions, and return what is wrong with them.

        `repair` first clears up after interrupted writers, and deletes no committed row.
        `adopt` first accepts chunks that another program, such as zcollection, has rewritten.
        """
        if repair or adopt:
            self._require_writable()
        schema = sized(self._folder, read_schema(self._folder))
        checker = Checker(self._folder, schema, repair, adopt)
        problems = checker.run(self._paths(schema, filters), self.client, whole=filters is None)
        if repair:
            self._swept(schema, [])
        return problems


def _update_partition(window: Window, function: Function) -> None:
    folder, schema, seen = window.snapshot.folder, window.snapshot.schema, window.piece.base
    arrays = window.compute(function, schema.partitioned.keys() - set(schema.structural))
    committer = Committer(folder, schema.dimension)
    with folder.lock(seen.path):
        require_unchanged(folder, schema)
        if committer.settled(seen.path) != seen:
            raise ConflictError(
                f"another writer changed {folder.show(seen.path)} meanwhile. Run this again"
            )
        old = committer.adopt(seen)
        committer.store(old, old.without(arrays), arrays)


def _drop(committer: Committer, path: str) -> bool:
    if not committer.folder.names(path):
        return False
    with committer.folder.lock(path):
        committer.remove(path)
    return True


def create_collection(
    location: Location,
    dataset: xr.Dataset,
    axis: str,
    partitioning: Partitioning,
    *,
    compressor: Any = "auto",
    chunks: Mapping[str, int] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    allow: Sequence[str] | None = None,
    client: Any = None,
    retention: float = RETENTION,
) -> Collection:
    """Make an empty collection with the variables and attributes of `dataset`.

    `compressor` is a numcodecs codec or None. By default it is each variable's
    `encoding["compressor"]`, or else Blosc with LZ4. `chunks` gives chunk lengths by dimension.
    """
    if not isinstance(dataset, xr.Dataset) or not isinstance(partitioning, Partitioning):
        raise InvalidArgumentError("give an xarray Dataset, and a partitioning such as Date")
    schema = _describe(dataset, axis, partitioning, compressor, chunks or {})
    folder = Folder(to_uri(location, folder=True), Access(storage_options, allow))
    folder.require_empty(GROUPING)
    with folder.lock(CONFIG):
        folder.require_empty(GROUPING)
        if isinstance(partitioning, GroupedSequence):
            grouping = {"size": partitioning.size, "start": partitioning.start}
            folder.put(GROUPING, dump_json(grouping))
        elif GROUPING in folder.names():
            folder.delete(GROUPING)
        folder.put(CONFIG, dump_json(schema.document()))
    return Collection(folder, "w", client, retention)


def _describe(
    dataset: xr.Dataset,
    axis: str,
    partitioning: Partitioning,
    compressor: Any,
    chunks: Mapping[str, int],
) -> Schema:
    variables = {}
    for name, item in ((str(name), item) for name, item in dataset.variables.items()):
        if name in partitioning.variables and (dtype := stored_integers(item)) is not None:
            item = xr.Variable(item.dims, np.zeros(item.shape, dtype), item.attrs, item.encoding)
        variables[name] = replace(
            describe(name, item, compressor), coordinate=name in dataset.coords
        )
    schema = Schema(axis, partitioning, variables, dataset.attrs, chunks=chunks)
    schema.validate()
    for variable in variables.values():
        require_codecs(variable)
    for name, length in chunks.items():
        if name not in dataset.sizes or not isinstance(length, int) or length < 1:
            raise InvalidArgumentError(f"chunks must give a dimension a length: {name}={length!r}")
    sizes = {str(name): size for name, size in dataset.sizes.items() if name != schema.dimension}
    return replace(schema, sizes=sizes)


def open_collection(
    location: Location,
    mode: str = "w",
    *,
    storage_options: Mapping[str, Any] | None = None,
    allow: Sequence[str] | None = None,
    mirrors: Mapping[str, str] | None = None,
    client: Any = None,
    retention: float = RETENTION,
) -> Collection:
    """Open a collection of ours or of zcollection's. With `mode="r"` it refuses changes.

    `client` is a Dask client to do the work. Overwritten chunks stay for `retention` seconds, for
    queries that began before. The other options are those of `zchunkstore.open`.
    """
    folder = Folder(to_uri(location, folder=True), Access(storage_options, allow, None, mirrors))
    read_schema(folder)
    return Collection(folder, mode, client, retention)
