"""Finding what is wrong with a collection, and clearing up after interrupted writers."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from zchunkstore.collection.chunks import encode, with_checksums
from zchunkstore.collection.committing import Committer
from zchunkstore.collection.executing import run_tasks
from zchunkstore.collection.folder import Folder
from zchunkstore.collection.granules import GRANULES
from zchunkstore.collection.partition import IMMUTABLE, RECORD, Partition, digest
from zchunkstore.collection.schema import Schema, require_unchanged
from zchunkstore.collection.snapshot import Piece, Snapshot
from zchunkstore.core.errors import ZChunkStoreError

_LONGEST_INSERT = 24 * 3600
"""Seconds. A younger granule that nothing points to may belong to an insert still running."""
_REPAIR = "Run `zchunkstore collection check --repair`"


@dataclass(frozen=True)
class Problem:
    partition: str
    code: str
    message: str

    def __str__(self) -> str:
        return f"{self.partition} [{self.code}]: {self.message}"


def _incomplete(state: Partition, schema: Schema) -> set[str]:
    """The variables that only one of the partition and the schema has."""
    return {*state.arrays, *state.virtual} ^ schema.partitioned.keys()


def complete(folder: Folder, schema: Schema, path: str) -> None:
    """Give a partition exactly the schema's variables, which zcollection needs."""
    committer = Committer(folder, schema.dimension)
    with folder.lock(path):
        state = committer.settled(path)
        if state is None or not (names := _incomplete(state, schema) - set(schema.structural)):
            return
        require_unchanged(folder, schema)
        state, arrays = committer.adopt(state), {}
        for name in names & schema.partitioned.keys():
            variable = schema.variables[name]
            blank = np.asarray(variable.missing, variable.dtype)
            values = np.broadcast_to(blank, schema.shape(variable, state.rows))
            arrays[name] = encode(variable, values, schema)
        committer.store(state, state.without(names), arrays)


@dataclass(frozen=True, eq=False)
class Checker:
    folder: Folder
    schema: Schema
    repair: bool
    adopt: bool

    @property
    def _committer(self) -> Committer:
        return Committer(self.folder, self.schema.dimension)

    def run(self, paths: Sequence[str], client: Any, *, whole: bool) -> list[Problem]:
        """`whole` says that these are all the partitions."""
        every = [*[IMMUTABLE] * bool(self.schema.immutable), *paths]
        results = run_tasks([partial(self._check, path) for path in every], self.folder, client)
        problems = [problem for _, found in results for problem in found]
        states = {state.path: state for state, _ in results if state and state.rows}
        if self.schema.immutable and states and IMMUTABLE not in states and not results[0][1]:
            problems.append(Problem(IMMUTABLE, "invalid-collection", "it is missing"))
        if self.repair and whole and not problems:
            self._drop_granules({s.granule for state in states.values() for s in state.segments})
        return problems

    def _drop_granules(self, used: set[str]) -> None:
        for name in self.folder.names(GRANULES):
            began = name.partition("-")[0]
            old = began.isdecimal() and int(began) + _LONGEST_INSERT < time.time()
            if old and name.removesuffix("/") not in used:
                self.folder.delete(GRANULES, name)

    def _check(self, path: str) -> tuple[Partition | None, list[Problem]]:
        try:
            if self.repair or self.adopt:
                self._mend(path)
            state = self._committer.read(path)
            found = [] if state is None else list(self._problems(state))
        except ZChunkStoreError as error:
            state, found = None, [(error.code, str(error))]
        return state, [Problem(path, *problem) for problem in found]

    def _mend(self, path: str) -> None:
        committer = self._committer
        with self.folder.lock(path):
            if (state := committer.settled(path)) is None:
                self.folder.delete(path)
                return
            if self.adopt and state.foreign is None:
                state = self._adopted(state)
            if state.foreign is None:
                committer.tidy(state)
        if path != IMMUTABLE:
            complete(self.folder, self.schema, path)

    def _adopted(self, state: Partition) -> Partition:
        """Record the chunks as they are now, if all are there and can be decoded."""
        arrays = {name: replace(array, checksums=None) for name, array in state.arrays.items()}
        record = digest(self.folder.get(state.path, RECORD) or b"")
        now = with_checksums(self.folder, replace(state, arrays=arrays, foreign=record))
        if now == state or now.checksums().keys() < state.checksums().keys():
            return state
        if list(self._unreadable(now)):
            return state
        self.folder.put(f"{state.path}/{RECORD}", replace(now, span=None).record())
        return now

    def _problems(self, state: Partition) -> Iterator[tuple[str, str]]:
        if state.interrupted or not state.rows:
            yield "interrupted", f"a writer is at work on it, or was interrupted. {_REPAIR}"
        elif state.path != IMMUTABLE and (names := _incomplete(state, self.schema)):
            yield "interrupted", f"adding or dropping {min(names)} was not finished. {_REPAIR}"
        elif state.foreign is None and (extra := self._committer.leftovers(state)):
            yield "interrupted", f"{extra[0]} is left over from a write. {_REPAIR}"
        if state.rows:
            unreadable = list(self._unreadable(state))
            yield from unreadable or self._misplaced(state)

    def _unreadable(self, state: Partition) -> Iterator[tuple[str, str]]:
        snapshot, schema = Snapshot(self.folder, self.schema), self.schema
        for name in schema.immutable if state.path == IMMUTABLE else schema.partitioned:
            try:
                snapshot.whole(Piece(state), name)
            except ZChunkStoreError as error:
                yield error.code, str(error)

    def _misplaced(self, state: Partition) -> Iterator[tuple[str, str]]:
        if state.path == IMMUTABLE:
            return
        snapshot, partitioning = Snapshot(self.folder, self.schema), self.schema.partitioning
        values = {name: snapshot.whole(Piece(state), name) for name in partitioning.variables}
        homes = {partitioning.path(key) for key, _ in partitioning.split(values)}
        if elsewhere := homes - {state.path}:
            yield "invalid-collection", f"it holds rows that belong in {min(elsewhere)}"
