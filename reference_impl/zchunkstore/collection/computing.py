"""Calling a user's function on one partition with its neighbours, and checking what it returns."""

import inspect
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from zchunkstore.collection.chunks import Encoded, encode
from zchunkstore.collection.conforming import Labelled, conform
from zchunkstore.collection.errors import SchemaMismatchError
from zchunkstore.collection.lazy import to_dataset
from zchunkstore.collection.schema import Variable
from zchunkstore.collection.snapshot import Piece, Snapshot
from zchunkstore.core.errors import InvalidArgumentError, located
from zchunkstore.core.ranges import Values

Function = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Window:
    """A partition between its neighbours."""

    snapshot: Snapshot
    position: int
    names: list[str]

    @property
    def piece(self) -> Piece:
        return self.snapshot.pieces[self.position]

    @property
    def own_rows(self) -> slice:
        start = sum(map(len, self.snapshot.pieces[: self.position]))
        return slice(start, start + len(self.piece))

    def call(self, function: Function) -> Any:
        keywords = {}
        with suppress(ValueError):  # Some built-in functions have no signature.
            if "partition_info" in inspect.signature(function).parameters:
                keywords["partition_info"] = (self.snapshot.schema.dimension, self.own_rows)
        return function(to_dataset(self.snapshot, self.names), **keywords)

    def compute(self, function: Function, writable: Collection[str]) -> dict[str, Encoded]:
        """The arrays that `function` gives for this partition."""
        result, schema = self.call(function), self.snapshot.schema
        if isinstance(result, xr.Dataset):
            result = {n: result[n] for n in result if n in writable or not self._same(result[n])}
        if not isinstance(result, Mapping):
            raise InvalidArgumentError("the function must return a dict of variables, or a Dataset")
        for name in result.keys() - set(writable):
            known = name in schema.structural or name in schema.immutable
            why = "decides where rows are or lacks the axis" if known else "was not added"
            raise SchemaMismatchError(
                f"{name} cannot be updated: it {why}" + ". Call add_variable first" * (not known)
            )
        with located(self.piece.base.path):
            values = {n: self._values(schema.variables[n], item) for n, item in result.items()}
        return {name: encode(schema.variables[name], item, schema) for name, item in values.items()}

    def _same(self, result: xr.DataArray) -> bool:
        """Whether a variable of a returned Dataset is as it was given."""
        name = str(result.name)
        if name not in self.snapshot.schema.variables:
            return False
        return bool(result.variable.equals(to_dataset(self.snapshot, [name]).variables[name]))

    def _values(self, variable: Variable, result: Any) -> Values:
        schema, source = self.snapshot.schema, self._as_variable(variable, result)
        if source.sizes.get(schema.dimension) == sum(map(len, self.snapshot.pieces)):
            source = source.isel({schema.dimension: self.own_rows})
            result = result.isel({schema.dimension: self.own_rows}) if _labelled(result) else result
        if _labelled(result) and schema.axis in result.coords:
            axis = self.snapshot.whole(self.piece, schema.axis)
            if result[schema.axis].dtype == axis.dtype and not np.array_equal(
                result[schema.axis], axis
            ):
                raise SchemaMismatchError(f"{variable.name} is not along the rows that were given")
        sizes = {**schema.sizes, schema.dimension: len(self.piece)}
        return np.asarray(conform(source, variable, sizes, computed=True).values, variable.dtype)

    def _as_variable(self, variable: Variable, result: Any) -> Labelled:
        if np.ndim(result) == 0:
            result = np.broadcast_to(np.asarray(result), self.snapshot.shape(variable, self.piece))
        if isinstance(result, xr.DataArray | xr.Variable):
            return xr.Variable(result.dims, result.data)
        if np.ndim(result) != len(variable.dimensions):
            raise SchemaMismatchError(f"{variable.name} has the dimensions {variable.dimensions}")
        return xr.Variable(variable.dimensions, result)


def _labelled(result: Any) -> bool:
    return isinstance(result, xr.DataArray) and result.ndim > 0
