"""The fields of one grid and level type as cubes over member, time, step and level."""

import base64
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from zchunkstore.core.source import Source
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.datatypes import DType
from zchunkstore.formats.building import chunked, codec, inline
from zchunkstore.formats.grib.grids import Grid
from zchunkstore.formats.grib.messages import Field
from zchunkstore.formats.grib.products import Product, level_attributes
from zchunkstore.formats.names import Names

_TIME = {"units": "seconds since 1970-01-01", "calendar": "proleptic_gregorian"}
_SECONDS = {"units": "seconds", "dtype": "timedelta64[s]"}
_ATTRIBUTES = {
    "number": {"standard_name": "realization"},
    "time": {"standard_name": "forecast_reference_time", **_TIME},
    "step": {"standard_name": "forecast_period", **_SECONDS},
}
_SHARED = ("number", "time", "step")
_MOST_LABELS = 2**18


class Cell(NamedTuple):
    number: int | None
    time: int
    step: int
    level: tuple[float, float]


class Entry(NamedTuple):
    cell: Cell
    product: Product
    field: Field


Axes = dict[str, tuple[Any, ...]]
"""The values along each of a cell's members that is a dimension."""


def variables(entries: Sequence[Entry]) -> Iterator[list[Entry]]:
    """Fields that would share a cell go to further variables, the longest accumulation first."""
    alike = defaultdict(list)
    numbered = {entry.product.identity for entry in entries if entry.cell.number is not None}
    for entry in entries:
        if (
            entry.cell.number is None
            and entry.field.headers.edition == 1
            and entry.product.identity in numbered
        ):
            # Edition 1 may not tell member 0 from no member.
            entry = entry._replace(cell=entry.cell._replace(number=0))
        alike[entry.product.identity, entry.cell.number is None].append(entry)
    for group in alike.values():
        seen: Counter[Cell] = Counter()
        layers = defaultdict(list)
        for entry in sorted(group, key=lambda entry: -entry.product.duration):
            layers[seen[entry.cell]].append(entry)
            seen[entry.cell] += 1
        yield from layers.values()


class Cubes:
    """`arrays` holds the variables of one group, and their coordinates."""

    def __init__(self, entries: Sequence[Entry], grid: Grid, source: Source, dtype: DType) -> None:
        self.grid, self.source, self.dtype = grid, source, dtype
        self.level_type = entries[0].product.level_type
        self.arrays, self.names = dict(grid.coordinates), Names()
        for name in dict.fromkeys([*grid.coordinates, *grid.dims]):
            self.names.fresh(name)
        groups = list(variables(entries))
        for group, axes in zip(groups, _shared([self._axes(g) for g in groups]), strict=True):
            self._add(group, axes)

    def _axes(self, entries: list[Entry]) -> Axes:
        columns = zip(
            Cell._fields, zip(*(entry.cell for entry in entries), strict=True), strict=True
        )
        axes = {name: tuple(sorted(set(column))) for name, column in columns}
        if axes["number"] == (None,):
            del axes["number"]
        if axes["level"] == ((0, 0),) and not level_attributes(self.level_type):
            del axes["level"]
        return axes

    def _add(self, entries: list[Entry], axes: Axes) -> None:
        dims = {axis: self._dimension(axis, values) for axis, values in axes.items()}
        cells = np.empty((len(entries), len(axes)), np.int64)
        for column, (axis, values) in zip(cells.T, axes.items(), strict=True):
            positions, at = {value: n for n, value in enumerate(values)}, Cell._fields.index(axis)
            column[:] = [positions[entry.cell[at]] for entry in entries]
        product = entries[0].product
        name = self.names.fresh(product.name)
        labels = [n for n in self.grid.coordinates if n not in self.grid.dims]
        labels += self._labels(name, entries, axes, dims, cells)
        attributes = product.attributes | self.grid.attributes
        attributes |= {"coordinates": " ".join(labels)} if labels else {}
        lengths, flat = tuple(map(len, axes.values())), (1,) * len(self.grid.shape)
        chunks = ChunkTable.build(
            lengths + flat,
            [self.source],
            number=np.ravel_multi_index(tuple(cells.T), lengths),
            offset=[entry.field.offset for entry in entries],
            size=[entry.field.size for entry in entries],
        )
        split = next((entry.field for entry in entries if not entry.field.is_whole), None)
        settings = {"grid": base64.b64encode(split.headers.grid).decode()} if split else {}
        self.arrays[name] = chunked(
            lengths + self.grid.shape,
            self.dtype,
            (1,) * len(axes) + self.grid.shape,
            [codec("zchunkstore.grib", **settings)],
            chunks,
            fill_value=np.nan,
            dims=[*dims.values(), *self.grid.dims],
            attrs=attributes,
        )

    def _dimension(self, axis: str, values: tuple[Any, ...]) -> str:
        name = self.names.of(self.level_type if axis == "level" else axis, values)
        if name not in self.arrays and axis == "level":
            firsts, seconds = np.array(values).T
            attributes = level_attributes(self.level_type)
            self.arrays[name] = inline(firsts, dims=[name], attrs=attributes)
            if (firsts != seconds).any():
                self.arrays[f"{name}_end"] = inline(seconds, dims=[name], attrs=attributes)
        elif name not in self.arrays:
            self.arrays[name] = inline(np.array(values), dims=[name], attrs=_ATTRIBUTES[axis])
        return name

    def _labels(
        self, name: str, entries: list[Entry], axes: Axes, dims: dict[str, str], cells: Any
    ) -> list[str]:
        """Add the coordinates that are not dimensions, and name them."""
        labels = [end for end in [f"{dims.get('level')}_end"] if end in self.arrays]
        if "level" not in axes:
            labels.append(level := self.names.of(self.level_type, ()))
            self.arrays.setdefault(level, inline(np.float64(0), dims=[]))
        when, shape = [dims["time"], dims["step"]], (len(axes["time"]), len(axes["step"]))
        if math.prod(shape) > _MOST_LABELS:
            return labels
        labels.append(valid := self.names.of("valid_time", tuple(when)))
        if valid not in self.arrays:
            attributes = {"standard_name": "time", **_TIME}
            times = np.add.outer(axes["time"], axes["step"])
            self.arrays[valid] = inline(times, dims=when, attrs=attributes)
        if any(entry.product.duration for entry in entries):
            durations, at = np.zeros(shape, np.int64), list(axes).index("time")
            durations[cells[:, at], cells[:, at + 1]] = [e.product.duration for e in entries]
            labels.append(self.names.fresh(f"{name}_duration"))
            self.arrays[labels[-1]] = inline(durations, dims=when, attrs=_SECONDS)
        return labels


def _shared(own: list[Axes]) -> list[Axes]:
    """Variables share their members, times and steps, unless that leaves one mostly empty."""
    union = {
        axis: tuple(sorted({value for axes in own for value in axes.get(axis, ())}))
        for axis in _SHARED
    }
    widened = [{axis: union.get(axis, values) for axis, values in axes.items()} for axes in own]
    fits = all(
        math.prod(map(len, wide.values())) <= 2 * math.prod(map(len, axes.values()))
        for wide, axes in zip(widened, own, strict=True)
    )
    return widened if fits else own
