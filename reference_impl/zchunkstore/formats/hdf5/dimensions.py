"""Dimension names and lengths, worked out as the netCDF library does."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from h5py import h5s

from zchunkstore.core.grid import grid_shape
from zchunkstore.core.keys import Shape
from zchunkstore.core.manifest import Manifest, Part
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.datatypes import scalar_json
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.hdf5.attributes import SCALES
from zchunkstore.formats.hdf5.tree import Node
from zchunkstore.formats.windows import clipped

Finish = Callable[[VirtualArray, dict[str, Any]], VirtualArray]

_NETCDF_FILLS = {
    "int8": -127, "uint8": 255, "int16": -32767, "uint16": 65535, "int32": -2147483647,
    "uint32": 4294967295, "int64": -9223372036854775806, "uint64": 18446744073709551614,
    "float32": 9.969209968386869e36, "float64": 9.969209968386869e36,
}  # fmt: skip


@dataclass(eq=False)
class _Dimension:
    name: str
    length: int
    unlimited: bool
    shared_length: bool = False
    """netCDF's unlimited dimensions are as long as the longest variable on them."""


_ByLength = dict[tuple[int, bool], list[_Dimension]]


class _Variable:
    def __init__(self, node: Node) -> None:
        self.node = node
        shape, most = node.object.space
        self.shape: Shape = (0,) if shape is None else shape
        self.unlimited = [length in (0, h5s.UNLIMITED) for length in most or self.shape]
        self.dims: list[_Dimension | None] = [None] * len(self.shape)


def apply_dimensions(root: Node) -> Iterator[tuple[Node, Finish]]:
    """Each variable, and the function that gives its array dimensions and attributes."""
    groups = {group: [_Variable(node) for node in group.datasets] for group in root.groups_below()}
    variables = [variable for members in groups.values() for variable in members]
    scales = _scales(variables, "_NCProperties" in root.attributes)
    numbered = _numbered(variables, scales)
    for variable in variables:
        _attach(variable, scales, numbered)
    count = len(scales)
    for group in _innermost_first(root):
        known: _ByLength = defaultdict(list)
        for variable in filter(_is_dimension, groups[group]):
            dimension = scales[variable.node.file, variable.node.address]
            known[dimension.length, dimension.unlimited].append(dimension)
        for variable in groups[group]:
            count = _invent(variable, known, count)
    for variable in variables:
        if not variable.node.is_only_a_dimension:
            yield variable.node, partial(_finish, [d for d in variable.dims if d])


def _is_dimension(variable: _Variable) -> bool:
    return variable.node.is_scale and bool(variable.shape)


def _scales(variables: list[_Variable], netcdf: bool) -> dict[Any, _Dimension]:
    scales: dict[Any, _Dimension] = {}
    for variable in filter(_is_dimension, variables):
        node, unlimited = variable.node, variable.unlimited[0]
        shared = netcdf or node.is_only_a_dimension or "_Netcdf4Dimid" in node.attributes
        length = 0 if unlimited and node.is_only_a_dimension else variable.shape[0]
        dimension = _Dimension(node.name, length, unlimited, shared and unlimited)
        scales.setdefault((node.file, node.address), dimension)
    return scales


def _numbered(variables: list[_Variable], scales: dict[Any, _Dimension]) -> dict[Any, _Dimension]:
    """Dimensions by netCDF's own number, where that is not in doubt."""
    pairs = {
        ((v.node.file, int(number)), scales[v.node.file, v.node.address])
        for v in filter(_is_dimension, variables)
        if isinstance(number := v.node.attributes.get("_Netcdf4Dimid"), np.integer)
    }
    uses = Counter(key for key, _ in pairs)
    return {key: dimension for key, dimension in pairs if uses[key] == 1}


def _attach(
    variable: _Variable, scales: dict[Any, _Dimension], numbered: dict[Any, _Dimension]
) -> None:
    node = variable.node
    rank, attached = len(variable.shape), node.attributes.get(SCALES)
    if isinstance(attached, list) and len(attached) == rank:
        found = [scales.get((node.file, address)) for address in attached]
    else:
        # A scale cannot have scales of its own, so netCDF lists the dimensions of one by number.
        numbers = np.ravel(node.attributes.get("_Netcdf4Coordinates", ())).tolist()
        found = [numbered.get((node.file, number)) for number in numbers]
        found = found if len(found) == rank else [None] * rank
    if _is_dimension(variable):
        found[0] = scales[node.file, node.address]
    for at, (dimension, length) in enumerate(zip(found, variable.shape, strict=True)):
        if dimension and dimension.shared_length and not node.is_only_a_dimension:
            dimension.length = max(dimension.length, length)
        if dimension and (dimension.shared_length or dimension.length == length):
            variable.dims[at] = dimension


def _innermost_first(group: Node) -> Iterator[Node]:
    for member in group.groups:
        yield from _innermost_first(member)
    yield group


def _invent(variable: _Variable, known: _ByLength, count: int) -> int:
    """Give each unnamed axis a dimension of the group that fits it. Returns the new count."""
    for at, wanted in enumerate(zip(variable.shape, variable.unlimited, strict=True)):
        if variable.dims[at] is None:
            dimension = next((d for d in known[wanted] if d not in variable.dims), None)
            if dimension is None:
                known[wanted].append(dimension := _Dimension(f"phony_dim_{count}", *wanted))
                count += 1
            variable.dims[at] = dimension
    return count


def _finish(dims: list[_Dimension], array: VirtualArray, attrs: dict[str, Any]) -> VirtualArray:
    metadata = array.metadata
    # An element that is itself an array adds dimensions.
    inner = metadata.shape[len(dims) :]
    names = [d.name for d in dims] + [f"element_{at}_{n}" for at, n in enumerate(inner)]
    metadata = replace(metadata, dimension_names=names, attributes={**attrs, **metadata.attributes})
    array = VirtualArray(metadata, array.manifest)
    shape = (*(dimension.length for dimension in dims), *inner)
    return array if shape == metadata.shape else _lengthened(array, shape)


def _lengthened(array: VirtualArray, shape: Shape) -> VirtualArray:
    """Past its own end a variable holds netCDF's fill value, whatever its last chunk holds."""
    metadata, old = array.metadata, array.metadata.shape
    chunks = clipped(array.manifest.chunks.load(), grid_shape(shape, metadata.chunk_shape))
    fill = metadata.attributes.get("_FillValue", _NETCDF_FILLS.get(metadata.dtype.name))
    if fill is None or np.size(fill) != 1 or metadata.dtype.kind in "VO":
        fill = metadata.fill_value
    parts = list(array.manifest.parts)
    for at, (length, wanted) in enumerate(zip(old, shape, strict=True)):
        extent = (*shape[:at], wanted - length, *shape[at + 1 :])
        if 0 not in extent:
            origin = tuple(length if axis == at else 0 for axis in range(len(shape)))
            steps = metadata.chunk_shape
            nothing = ChunkTable.build(grid_shape(extent, steps))
            parts.append(
                Part(origin, extent, steps, nothing, fill_value=scalar_json(fill, metadata.dtype))
            )
    return VirtualArray(replace(metadata, shape=shape), Manifest(chunks, parts))
