"""Inserting rows, from memory or by reference. All is checked before anything is written."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from zchunkstore.collection.chunks import encode, require_codecs
from zchunkstore.collection.committing import Committer
from zchunkstore.collection.conforming import Labelled, conform_all
from zchunkstore.collection.errors import SchemaMismatchError
from zchunkstore.collection.executing import run_tasks
from zchunkstore.collection.folder import Folder
from zchunkstore.collection.granules import (
    GRANULES,
    FileOptions,
    new_name,
    row_origins,
    scan_granule,
    to_segments,
)
from zchunkstore.collection.merging import Merge
from zchunkstore.collection.partition import IMMUTABLE, Partition, Segment
from zchunkstore.collection.partitioning import Key
from zchunkstore.collection.ranges import recorded_span, span_of
from zchunkstore.collection.schema import Schema, require_unchanged
from zchunkstore.collection.snapshot import Piece, Snapshot
from zchunkstore.core.errors import located
from zchunkstore.core.ranges import Integers, Values
from zchunkstore.core.uris import display
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.dataset.writing import write_dataset

_BATCH_BYTES = 256 * 2**20
"""About this much of a lazy dataset is loaded at a time."""


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows on their way into a partition: some of those in `values`, or in `state`."""

    axis: Values
    picks: Integers | slice = field(default_factory=lambda: slice(None))
    values: Mapping[str, Values | Labelled] = field(default_factory=dict)
    state: Partition | None = None

    def take(self, picks: Integers) -> "Rows":
        """Fewer of these rows."""
        assert not isinstance(self.picks, slice)
        return replace(self, axis=self.axis[picks], picks=self.picks[picks])


@dataclass(frozen=True, eq=False)
class _Granule:
    uri: str
    dataset: VirtualDataset
    immutable: Mapping[str, Values]
    shares: Mapping[Key, Rows]
    name: str


@dataclass(frozen=True, eq=False)
class Insertion:
    folder: Folder
    schema: Schema
    merge: Merge
    fill_missing: bool

    @property
    def _committer(self) -> Committer:
        return Committer(self.folder, self.schema.dimension)

    def _conform(self, sources: Mapping[Any, Labelled]) -> dict[str, Labelled]:
        for variable in self.schema.variables.values():
            require_codecs(variable)
        variables = conform_all(sources, self.schema, self.fill_missing)
        for name in [*self.schema.structural, *(self.schema.immutable.keys() & variables.keys())]:
            variables[name] = xr.Variable(variables[name].dims, np.asarray(variables[name].values))
        axis = variables[self.schema.axis].values
        if (axis != axis).any():
            raise SchemaMismatchError(f"the axis {self.schema.axis} has missing values")
        return variables

    def _values(self, variables: Mapping[str, Labelled], names: Any) -> dict[str, Values]:
        wanted = (name for name in names if name in variables)
        return {n: np.asarray(variables[n].values, self.schema.variables[n].dtype) for n in wanted}

    def _split(self, variables: Mapping[str, Labelled]) -> dict[Key, Integers]:
        values = self._values(variables, self.schema.structural)
        return dict(self.schema.partitioning.split(values))

    def dataset(self, dataset: xr.Dataset, client: Any) -> list[str]:
        variables = self._conform(dataset.variables)
        shares = self._split(variables)
        if shares:
            self._store_immutable([self._values(variables, self.schema.immutable)])
        rest = xr.Dataset(
            {n: variables[n] for n in self.schema.partitioned if n in variables},
        ).drop_indexes(self.schema.dimension, errors="ignore")
        row_bytes = rest.nbytes / max(rest.sizes[self.schema.dimension], 1)
        for batch in _batches(shares, _BATCH_BYTES / max(row_bytes, 1)):
            tasks = [partial(self._write, key, [rows]) for key, rows in self._load(rest, batch)]
            run_tasks(tasks, self.folder, client)
        return [self.schema.partitioning.path(key) for key in shares]

    def _load(self, rest: xr.Dataset, batch: Mapping[Key, Integers]) -> Iterator[tuple[Key, Rows]]:
        dimension, picks = self.schema.dimension, np.concatenate(list(batch.values()))
        in_order = (np.diff(picks) == 1).all()
        loaded = rest.isel({dimension: slice(picks[0], picks[-1] + 1) if in_order else picks})
        whole = self._values(dict(loaded.compute().variables), self.schema.partitioned)  # type: ignore[arg-type]
        start = 0
        for key, rows in batch.items():
            span, start = slice(start, start + len(rows)), start + len(rows)
            values = {name: item[self._index(name, span)] for name, item in whole.items()}
            yield key, Rows(values[self.schema.axis], values=values)

    def _index(self, name: str, picks: Integers | slice) -> tuple[Any, ...]:
        dimensions = self.schema.variables[name].dimensions
        return (*[slice(None)] * dimensions.index(self.schema.dimension), picks)

    def files(self, uris: Sequence[str], options: FileOptions, client: Any) -> list[str]:
        scans = [partial(self._scan, uri, options) for uri in uris]
        granules = [item for item in run_tasks(scans, self.folder, client) if item.shares]
        shares: dict[Key, list[Rows]] = defaultdict(list)
        for granule in granules:
            for key, rows in granule.shares.items():
                shares[key].append(rows)
        if granules:
            self._store_immutable([item.immutable for item in granules], [g.uri for g in granules])
        if not options.copy:
            run_tasks([partial(self._store_granule, g) for g in granules], self.folder, client)
        keys = sorted(shares)
        run_tasks([partial(self._write, key, shares[key]) for key in keys], self.folder, client)
        return [self.schema.partitioning.path(key) for key in keys]

    def _scan(self, uri: str, options: FileOptions) -> _Granule:
        if not options.copy:
            self.folder.fetcher.check(uri)
        dataset, sources = scan_granule(uri, self.schema, options, self.folder.access)
        with located(display(uri)):
            variables = self._conform(sources)
            split = self._split(variables)
        name, axis = new_name(), np.asarray(variables[self.schema.axis].values)
        virtual = tuple(item for item in self.schema.partitioned if item in variables)
        state = Partition("", len(axis), segments=[Segment(name, 0, len(axis))], virtual=virtual)
        every = Rows(axis, np.arange(len(axis)), state=state)
        if options.copy:
            every = replace(every, values={item: variables[item] for item in virtual}, state=None)
        shares = {key: every.take(picks) for key, picks in split.items()}
        return _Granule(uri, dataset, self._values(variables, self.schema.immutable), shares, name)

    def _store_granule(self, granule: _Granule) -> None:
        target = self.folder.locate(GRANULES, granule.name)
        write_dataset(granule.dataset, target, access=self.folder.access)

    def _store_immutable(
        self, inputs: Sequence[Mapping[str, Values]], uris: Sequence[str] = ()
    ) -> None:
        """The first insert stores the variables without the axis. Later ones must agree."""
        if not self.schema.immutable:
            return
        state = self._committer.read(IMMUTABLE)
        if state is None or not state.rows:
            known = {name: values for given in inputs for name, values in given.items()}
            if missing := self.schema.immutable.keys() - known.keys():
                raise SchemaMismatchError(
                    f"the first insert must have the variable {min(missing)!r}"
                )
            _require_equal(known, inputs, uris)
            with self.folder.lock(IMMUTABLE):
                if (state := self._committer.settled(IMMUTABLE)) is None:
                    variables = self.schema.immutable
                    arrays = {n: encode(variables[n], known[n], self.schema) for n in variables}
                    self._committer.store(None, Partition(IMMUTABLE, 1), arrays)
                    return
        snapshot = Snapshot(self.folder, self.schema, immutable=state).with_sizes()
        names = {name for given in inputs for name in given}
        _require_equal({name: snapshot.whole(Piece(state), name) for name in names}, inputs, uris)

    def _write(self, key: Key, inserted: Sequence[Rows]) -> None:
        path, committer = self.schema.partitioning.path(key), self._committer
        inserted = _later_wins(inserted)
        with self.folder.lock(path):
            require_unchanged(self.folder, self.schema)
            old = committer.settled(path)
            if old is not None and self.merge.name != "replace":
                new_axis = np.concatenate([rows.axis for rows in inserted])
                inserted = [self._staying(old, new_axis), *inserted]
            state, values = self._joined(path, [rows for rows in inserted if len(rows.axis)])
            variables = self.schema.partitioned
            arrays = {name: encode(variables[name], item, self.schema) for name, item in values}
            committer.store(old, state, arrays)

    def _staying(self, old: Partition, inserted: Values) -> Rows:
        span = recorded_span(self._snapshot, old)
        if span is not None and (inserted.min() > span[1] or inserted.max() < span[0]):
            # All stay in their order, so the ends stand in for an axis that may lie in many files.
            return Rows(span.repeat([old.rows - 1, 1]), state=old)
        axis = self._snapshot.whole(Piece(old), self.schema.axis)
        kept = self.merge.kept(axis, inserted)
        return Rows(axis[kept], kept, state=old)

    @property
    def _snapshot(self) -> Snapshot:
        return Snapshot(self.folder, self.schema)

    def _joined(
        self, path: str, parts: Sequence[Rows]
    ) -> tuple[Partition, Iterator[tuple[str, Values]]]:
        """The rows in order of the axis. A variable stays virtual if it is so in all parts."""
        axis = np.concatenate([rows.axis for rows in parts])
        order = slice(None) if (axis[1:] >= axis[:-1]).all() else axis.argsort(kind="stable")
        virtual = tuple(
            name
            for name in self.schema.partitioned
            if all(rows.state and name in rows.state.virtual for rows in parts)
        )
        state = Partition(path, len(axis), span=span_of(axis))
        if virtual:
            origins = [[at[rows.picks] for at in row_origins(rows.state)] for rows in parts]  # type: ignore[arg-type]
            columns = (np.concatenate(column)[order] for column in zip(*origins, strict=True))
            state = replace(state, segments=to_segments(*columns), virtual=virtual)

        def join(name: str) -> Values:
            index = self._index(name, order)
            columns = [self._column(rows, name) for rows in parts]
            whole = np.concatenate(columns, len(index) - 1) if columns[1:] else columns[0]
            return np.asarray(whole[index])

        return state, ((n, join(n)) for n in self.schema.partitioned if n not in virtual)

    def _column(self, rows: Rows, name: str) -> Values:
        if rows.state is not None:
            whole = self._snapshot.whole(Piece(rows.state), name)
            return np.asarray(whole[self._index(name, rows.picks)])
        variable = self.schema.variables[name]
        if name in rows.values:
            return np.asarray(rows.values[name][self._index(name, rows.picks)], variable.dtype)
        return np.full(
            self.schema.shape(variable, len(rows.axis)), variable.missing, variable.dtype
        )


def _later_wins(parts: Sequence[Rows]) -> list[Rows]:
    """Where files of one insert have the same axis value, the last file's rows are kept."""
    if len(parts) == 1:
        return list(parts)
    source = np.repeat(np.arange(len(parts)), [len(rows.axis) for rows in parts])
    values, group = np.unique(np.concatenate([rows.axis for rows in parts]), return_inverse=True)
    winner = np.zeros(len(values), np.int64)
    np.maximum.at(winner, group, source)
    stays = np.split(winner[group] == source, np.flatnonzero(np.diff(source)) + 1)
    return [rows.take(np.flatnonzero(kept)) for rows, kept in zip(parts, stays, strict=True)]


def _batches(shares: Mapping[Key, Integers], most_rows: float) -> Iterator[dict[Key, Integers]]:
    batch, count = {}, 0
    for key, rows in shares.items():
        batch[key], count = rows, count + len(rows)
        if count >= most_rows:
            yield batch
            batch, count = {}, 0
    if batch:
        yield batch


def _require_equal(
    known: Mapping[str, Values], inputs: Sequence[Mapping[str, Values]], uris: Sequence[str]
) -> None:
    for at, given in enumerate(inputs):
        for name, values in given.items():
            if not np.array_equal(known[name], values, equal_nan=values.dtype.kind in "fcmM"):
                where = f"{display(uris[at])}: " if uris else ""
                raise SchemaMismatchError(
                    f"{where}{name} lacks the axis, so it is stored once, but its values differ "
                    "from the collection's. Leave it out, or give it the axis's dimension"
                )
