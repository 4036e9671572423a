"""A view: variables of its own over a collection that it only reads."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from zchunkstore.collection.base import RETENTION, Names, Partitioned, new_variable
from zchunkstore.collection.chunks import Encoded
from zchunkstore.collection.computing import Function, Window
from zchunkstore.collection.errors import SchemaMismatchError
from zchunkstore.collection.executing import run_tasks
from zchunkstore.collection.filters import Filter
from zchunkstore.collection.folder import Folder
from zchunkstore.collection.listing import Filters, find_keys
from zchunkstore.collection.partition import Fingerprint, Partition, read_partition
from zchunkstore.collection.partitioning import Key
from zchunkstore.collection.schema import CONFIG, Schema, read_schema, require_unchanged
from zchunkstore.collection.snapshot import Piece, Snapshot, fingerprint
from zchunkstore.collection.view_files import (
    AXIS_HASH,
    VIEW,
    ViewCommitter,
    ViewDocument,
    locate_bases,
    read_view,
    references,
)
from zchunkstore.core.errors import ConflictError, InvalidArgumentError, NodeNotFoundError
from zchunkstore.core.uris import display, public
from zchunkstore.sources.fetcher import Access
from zchunkstore.sources.locations import Location, to_uri
from zchunkstore.sources.threads import CORES, run_all


@dataclass(frozen=True, eq=False)
class _ViewSnapshot(Snapshot):
    own: frozenset[str] = frozenset()
    """The view's variables. The schema's `stored` is the view's document."""
    base_names: frozenset[str] = frozenset()


class View(Partitioned):
    """Variables added or changed over a collection. `create_view` and `open_view` give one."""

    def __init__(self, folder: Folder, base: Folder, mode: str, client: Any, retention: float):
        super().__init__(folder, mode, client, retention)
        self._base, self._filters = base, read_view(folder).filters

    def _own_filter(self) -> str | None:
        return self._filters

    def _start(self) -> _ViewSnapshot:
        document, base = read_view(self._folder), read_schema(self._base)
        schema = replace(base.with_variables(document.variables.values()), stored=document.stored)
        with self._folder.parsing(VIEW):
            schema.validate()
        own, theirs = frozenset(document.variables), frozenset(base.partitioned)
        return _ViewSnapshot(self._base, schema, view=self._folder, own=own, base_names=theirs)

    def _committer(self, start: Snapshot) -> ViewCommitter:
        return ViewCommitter(self._folder, start.schema.dimension)

    def _updater(self, start: Snapshot) -> Callable[[Window, Function], None]:
        assert isinstance(start, _ViewSnapshot)
        return partial(_update_partition, self._committer(start), start.own)

    def _load(self, start: Snapshot, keys: Sequence[Key]) -> dict[Key, Piece]:
        assert isinstance(start, _ViewSnapshot)
        pieces = super()._load(start, keys)
        judge = _Judge(
            start, self._committer(start), {p.base.path: p.base for p in pieces.values()}
        )
        judged = run_all(judge.piece, list(pieces.values()), max(self._base.in_flight, CORES))
        return dict(zip(pieces, judged, strict=True))

    def add_variable(
        self,
        name: str,
        dtype: Any = None,
        *,
        dims: Names = None,
        fill_value: Any = None,
        attrs: Mapping[str, Any] | None = None,
        compressor: Any = "auto",
    ) -> None:
        """Add a variable along the axis, with missing values (float64 by default).

        The name alone of one of the base's variables lets `update` change it, in this view only.
        """
        self._require_writable()
        with self._folder.lock(VIEW):
            document, schema = read_view(self._folder), read_schema(self._base)
            if name in document.variables:
                raise SchemaMismatchError(f"{self._folder.show()} has a variable {name} already")
            if name not in schema.variables:
                variable = new_variable(schema, name, dtype, dims, fill_value, attrs, compressor)
            elif name in schema.structural or name in schema.immutable:
                raise SchemaMismatchError(f"{name} decides where rows are, or lacks the axis")
            elif any(option is not None for option in (dtype, dims, fill_value, attrs)):
                raise InvalidArgumentError(f"{name} is the base's, so give its name alone")
            else:
                variable = schema.variables[name]
            # An interrupted drop may have left values under this name.
            self._reset(())
            self._save(document, {**document.variables, name: variable})
            self._reset([name])

    def drop_variable(self, name: str) -> None:
        """Drop one of the view's variables. If the base has one of that name, it shows again."""
        self._require_writable()
        with self._folder.lock(VIEW):
            document = read_view(self._folder)
            if name not in document.variables:
                raise NodeNotFoundError(f"{self._folder.show()} has no variable {name} of its own")
            self._save(document, {n: v for n, v in document.variables.items() if n != name})
            self._reset(())

    def _save(self, document: ViewDocument, variables: Mapping[str, Any]) -> None:
        bases = references(public(self._folder.uri), public(self._base.uri))
        self._folder.put(VIEW, replace(document, bases=bases, variables=variables).dump())

    def stale(self, filters: Filters = None) -> list[str]:
        """The partitions that have changed, come or gone since the view was computed from them."""
        start = self._start()
        keys, orphans = self._survey(start, filters)
        return [start.schema.partitioning.path(key) for key in sorted([*keys, *orphans])]

    def is_synced(self) -> bool:
        return not self.stale()

    def _survey(self, start: Snapshot, filters: Filters) -> tuple[list[Key], list[Key]]:
        """The partitions that are stale, and those of the view's whose base is gone."""
        partitioning = start.schema.partitioning
        pieces = self._load(start, self._keys(start, filters))
        ours = find_keys(self._folder, partitioning, [filters, self._filters])
        unmatched = (key for key in ours if key not in pieces)
        orphans = [key for key in unmatched if self._folder.names(partitioning.path(key))]
        return [key for key, piece in pieces.items() if piece.stale], orphans

    def sync(
        self,
        function: Function | None = None,
        filters: Filters = None,
        *,
        variables: Names = None,
        depth: int = 0,
    ) -> list[str]:
        """Bring the stale partitions up to date, and return their paths.

        `function` recomputes them, as in `update`. Stale values that it does not replace are
        discarded: they become missing values, or the base's for a variable that the base has.
        """
        self._require_writable()
        start = self._start()
        (keys, orphans), committer = self._survey(start, filters), self._committer(start)
        if function is not None:
            self._update(start, function, keys, variables, depth)
        self._reset(start.own, keys)
        for path in map(start.schema.partitioning.path, orphans):
            with self._folder.lock(path):
                committer.remove(path)
        return [start.schema.partitioning.path(key) for key in sorted([*keys, *orphans])]

    def _reset(self, names: Collection[str], keys: list[Key] | None = None) -> None:
        """Empty those of `names` that are stale, and discard variables that were dropped."""
        start = self._start()
        committer, tasks = self._committer(start), []
        for piece in self._load(start, self._keys(start, None) if keys is None else keys).values():
            emptied = piece.stale.intersection(names)
            if emptied or (piece.overlay and piece.overlay.computed_from.keys() - start.own):
                sources = {name: {piece.base.path: piece.fingerprint} for name in emptied}
                tasks.append(
                    partial(_store, committer, start.schema, start.own, piece, sources, {})
                )
        run_tasks(tasks, self._folder, self.client)
        committer.sweep(self.retention)


class _Judge:
    """Tells which of a view's variables were computed from the base as it is now."""

    def __init__(
        self, start: _ViewSnapshot, committer: ViewCommitter, states: Mapping[str, Partition]
    ) -> None:
        self.start, self.committer, self.states = start, committer, states
        self.fingerprint = cache(self._fingerprint)

    def _state(self, path: str) -> Partition | None:
        folder, dimension = self.start.folder, self.start.schema.dimension
        return self.states.get(path) or read_partition(folder, path, dimension)

    def _fingerprint(self, path: str) -> Fingerprint | None:
        state = self._state(path)
        if state is None or not state.rows:
            return None
        return fingerprint(self.start.folder, state, sorted(self.start.base_names))

    def _matches(self, path: str, then: Fingerprint) -> bool:
        if (now := self.fingerprint(path)) is None:
            return False
        if AXIS_HASH in then:
            axis = self.start.whole(Piece(self.states[path]), self.start.schema.axis)
            return hashlib.sha256(axis.tobytes()).hexdigest() == then[AXIS_HASH]
        # A variable that the base has gained or lost since changes no value.
        return all(now[name] == then[name] for name in now.keys() & then.keys())

    def piece(self, piece: Piece) -> Piece:
        path = piece.base.path
        overlay = self.committer.read(path)
        overlay = overlay if overlay and overlay.rows else None
        with self.committer.folder.parsing(path):
            fresh = {
                name
                for name, sources in (overlay.computed_from if overlay else {}).items()
                if path in sources and all(self._matches(*item) for item in sources.items())
            }
        return Piece(
            piece.base, None, overlay, self.start.own - fresh, self.fingerprint(path) or {}
        )


def _update_partition(
    committer: ViewCommitter, own: frozenset[str], window: Window, function: Function
) -> None:
    arrays = window.compute(function, own)
    inputs = {piece.base.path: piece.fingerprint for piece in window.snapshot.pieces}
    sources = dict.fromkeys(arrays, inputs)
    _store(committer, window.snapshot.schema, own, window.piece, sources, arrays)


def _store(
    committer: ViewCommitter,
    schema: Schema,
    own: frozenset[str],
    piece: Piece,
    sources: Mapping[str, Mapping[str, Fingerprint]],
    arrays: Mapping[str, Encoded],
) -> None:
    """Replace the variables in `sources`. One that has no array is left without values."""
    folder, path = committer.folder, piece.base.path
    with folder.lock(path):
        require_unchanged(folder, schema, VIEW)
        if (old := committer.settled(path)) != piece.overlay:
            raise ConflictError(
                f"another writer changed {folder.show(path)} meanwhile. Run this again"
            )
        old = old and committer.adopt(old)
        rest = replace(old or Partition(path, 0), rows=piece.base.rows)
        rest = rest.without({*sources, *(rest.computed_from.keys() - own)})
        committer.store(old, replace(rest, computed_from={**rest.computed_from, **sources}), arrays)


def create_view(
    location: Location,
    base: Partitioned | Location,
    filters: str | None = None,
    *,
    storage_options: Mapping[str, Any] | None = None,
    allow: Sequence[str] | None = None,
    client: Any = None,
    retention: float = RETENTION,
) -> View:
    """Make a view of the collection `base`, or of those of its partitions that pass `filters`."""
    access = Access(storage_options, allow)
    folder = Folder(to_uri(location, folder=True), access)
    if isinstance(base, View):
        raise InvalidArgumentError("the base of a view must be a collection")
    under = _base_folder(base, access)
    schema = read_schema(under)
    if filters is not None:
        if not isinstance(filters, str):
            raise InvalidArgumentError("a view's filter is stored, so it must be a string")
        Filter(filters, schema.partitioning.levels)
    folder.require_empty()
    with folder.lock(VIEW):
        folder.require_empty()
        bases = references(public(folder.uri), public(under.uri))
        folder.put(VIEW, ViewDocument(bases, filters, {}).dump())
    return View(folder, under, "w", client, retention)


def _base_folder(base: Partitioned | Location, access: Access) -> Folder:
    if isinstance(base, Partitioned):
        return base._folder
    return Folder(to_uri(base, folder=True), access)


def open_view(
    location: Location,
    mode: str = "w",
    *,
    base: Partitioned | Location | None = None,
    storage_options: Mapping[str, Any] | None = None,
    allow: Sequence[str] | None = None,
    mirrors: Mapping[str, str] | None = None,
    client: Any = None,
    retention: float = RETENTION,
) -> View:
    """Open a view of ours or of zcollection's. `base` says where its collection has moved to."""
    access = Access(storage_options, allow, None, mirrors)
    folder = Folder(to_uri(location, folder=True), access)
    if base is not None:
        return View(folder, _base_folder(base, access), mode, client, retention)
    places = locate_bases(folder, read_view(folder))
    for uri in places:
        # The view chose this place, not the user, so the view's rights apply to it.
        folder.fetcher.check(uri)
        if (under := Folder(uri, access)).get(CONFIG) is not None:
            return View(folder, under, mode, client, retention)
    raise NodeNotFoundError(
        f"the collection of {folder.show()} is not at {' or '.join(map(display, places))}. "
        "Pass base= with the place that it has moved to"
    )
