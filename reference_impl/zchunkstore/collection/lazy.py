"""A snapshot as an xarray Dataset that reads a partition only when its rows are asked for."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from zchunkstore.arrays.selection import Axis, shifted
from zchunkstore.collection.conforming import decoded, stored_attributes
from zchunkstore.collection.schema import Variable
from zchunkstore.collection.snapshot import Piece, Snapshot
from zchunkstore.core.ranges import Integers, Values
from zchunkstore.sources.threads import CORES, run_all

_WORTH_A_THREAD = 2**17
"""With fewer bytes a partition, threads lose more in handing over than they gain."""


class _Rows(BackendArray):
    """One variable, through all pieces of a snapshot."""

    def __init__(self, snapshot: Snapshot, variable: Variable) -> None:
        self.snapshot, self.variable, self.dtype = snapshot, variable, variable.dtype
        self.bounds = np.cumsum([0, *map(len, snapshot.pieces)])
        self.shape = snapshot.schema.shape(variable, int(self.bounds[-1]))

    def __deepcopy__(self, memo: Any) -> "_Rows":
        return self

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> Values:
        """xarray has made each slice and each array increasing."""
        picks = [
            range(length)[item] if isinstance(item, slice) else np.atleast_1d(item)
            for item, length in zip(key, self.shape, strict=True)
        ]
        out = np.empty([len(along) for along in picks], self.dtype)
        if out.size:
            shares = self._shares(picks, out)
            small = out.nbytes < len(shares) * _WORTH_A_THREAD and not shares[0][0].base.segments
            workers = max(self.snapshot.folder.in_flight, 1 if small else CORES)
            run_all(lambda share: self._read_piece(*share), shares, workers)
        return out[(*(slice(None) if isinstance(i, slice) or np.ndim(i) else 0 for i in key), ...)]

    def _shares(self, picks: list[Axis], out: Values) -> list[tuple[Piece, list[Axis], Values]]:
        pieces, dimensions = self.snapshot.pieces, self.variable.dimensions
        if self.snapshot.schema.dimension not in dimensions:
            return [(pieces[0], picks, out)]
        along = dimensions.index(self.snapshot.schema.dimension)
        wanted, shares = picks[along], []
        first, last = (self.bounds.searchsorted([wanted[0], wanted[-1]], "right") - 1).tolist()
        bounds = self.bounds[first : last + 2]
        if isinstance(wanted, range):
            cuts = np.clip(-((wanted.start - bounds) // wanted.step), 0, len(wanted))
        else:
            cuts = wanted.searchsorted(bounds)
        for piece, start, (low, high) in zip(
            pieces[first : last + 1], bounds.tolist(), pairwise(cuts.tolist()), strict=False
        ):
            if low < high:
                rows = shifted(wanted[low:high], -start)
                rows = rows if piece.rows is None else piece.rows[_index(rows)]
                target = out[(*[slice(None)] * along, slice(low, high))]
                shares.append((piece, [*picks[:along], rows, *picks[along + 1 :]], target))
        return shares

    def _read_piece(self, piece: Piece, picks: list[Axis], out: Values) -> None:
        corner = [int(along[0]) for along in picks]
        if all(isinstance(along, range) and along.step == 1 for along in picks):
            self.snapshot.read(piece, self.variable, corner, out)
            return
        box = np.empty([int(along[-1] - along[0]) + 1 for along in picks], self.dtype)
        self.snapshot.read(piece, self.variable, corner, box)
        for at, (along, low) in enumerate(zip(picks, corner, strict=True)):
            box = box[(*[slice(None)] * at, _index(shifted(along, -low)))]
        out[...] = box


def _index(picks: Axis) -> slice | Integers:
    return slice(picks.start, picks.stop, picks.step) if isinstance(picks, range) else picks


def to_dataset(snapshot: Snapshot, names: Iterable[str], *, decode: bool = True) -> xr.Dataset:
    schema, variables, coordinates = snapshot.schema, {}, set()
    rows = tuple(map(len, snapshot.pieces))
    for name in names:
        variable, source = schema.variables[name], snapshot
        if name in schema.immutable:
            if snapshot.immutable is None:
                continue
            source = replace(snapshot, pieces=[Piece(snapshot.immutable)])
        lazy: Any = indexing.LazilyIndexedArray(_Rows(source, variable))
        data = indexing.MemoryCachedArray(indexing.CopyOnWriteArray(lazy))
        stored = xr.Variable(variable.dimensions, data, stored_attributes(variable))
        if rows and name in schema.partitioned:
            stored.encoding["preferred_chunks"] = {schema.dimension: rows}
        if decode and isinstance(stored.attrs.get("coordinates"), str):
            stored.encoding["coordinates"] = stored.attrs.pop("coordinates")
            coordinates.update(stored.encoding["coordinates"].split())
        variables[name] = decoded(name, stored) if decode else stored
    coordinates.update(name for name in variables if schema.variables[name].coordinate)
    dataset = xr.Dataset(variables, attrs=dict(schema.attributes))
    return dataset.set_coords(coordinates & variables.keys())
