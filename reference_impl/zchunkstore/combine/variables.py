"""Joining one variable across the files that have it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from zchunkstore.combine.assembling import assemble
from zchunkstore.combine.axes import Axis, Layout, cells, extent
from zchunkstore.combine.encodings import Encoding, common_encoding
from zchunkstore.combine.errors import (
    CannotCombineError,
    GridMismatchError,
    OverlapError,
    TypeMismatchError,
    VariableConflictError,
)
from zchunkstore.combine.members import Description, Member, Role, bounds_of
from zchunkstore.combine.pieces import Piece
from zchunkstore.combine.units import check_meaning
from zchunkstore.core.errors import LimitExceededError
from zchunkstore.core.keys import Shape
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.building import inline

MAX_COPIED_BYTES = 2**30


@dataclass
class _Arrangement:
    dims: tuple[str, ...]
    pieces: list[Piece]
    """Without those that only repeat another."""
    gaps: bool = False
    clash: tuple[Piece, Piece, str] | None = None


class Join:
    def __init__(self, path: str, members: Sequence[Member], layout: Layout) -> None:
        self.path, self.members = path, members
        self.axes = {dim: layout.axis(dim, path.rpartition("/")[0]) for dim in layout.dims}
        self.described: dict[Description, Member] = {}
        for member in members:
            self.described.setdefault(member.variables[path].description, member)
        self.model = max(self.described, key=lambda found: len(self.axes.keys() & found.dims))
        self.is_text = all(key.metadata.dtype == "S1" and key.dims for key in self.described)
        if self.is_text and self.model.dims[-1] not in self.axes:
            # Strings are rows of characters, as wide as each file needed.
            widest = max(self.described, key=lambda found: found.metadata.shape[-1])
            self.own = {key: (*key.dims[:-1], widest.dims[-1]) for key in self.described}
        else:
            self.own, self.is_text = {key: key.dims for key in self.described}, False

    def array(self) -> VirtualArray:
        check_meaning(self.path, self.described)
        self._check_shapes()
        arrangement = self._arrangement()
        shape = self._shape(arrangement.dims)
        described = {piece.variable.description: piece.member for piece in arrangement.pieces}
        ragged = self.is_text and any(p.shape[-1] != shape[-1] for p in arrangement.pieces)
        encoding = common_encoding(self.path, described, arrangement.gaps or ragged)
        pieces = [piece for piece in arrangement.pieces if 0 not in piece.shape]
        for piece in pieces if encoding.decodings else ():
            if piece.is_rounded_by(encoding):
                other = next((m for m in described.values() if m is not piece.member), piece.member)
                raise TypeMismatchError(
                    f"{self.path} has integers in {piece.member} that would be rounded in "
                    f"{encoding.dtype}, the type that it needs to go with {other}"
                )
        unnamed = (
            self.model.metadata.dimension_names is None and arrangement.dims == self.model.dims
        )
        dims = None if unnamed else arrangement.dims
        if all(piece.variable.values is not None for piece in arrangement.pieces):
            return self._copied(pieces, shape, dims, encoding)
        layers = [layer for piece in pieces for layer in piece.layers(encoding)]
        return assemble(layers, shape, dims, encoding)

    def _lengths(self, description: Description) -> list[tuple[str, int]]:
        lengths = zip(self.own[description], description.metadata.shape, strict=True)
        return [(dim, length) for dim, length in lengths if dim not in self.axes]

    def _check_shapes(self) -> None:
        def fixed(description: Description) -> list[tuple[str, int]]:
            return sorted(self._lengths(description)[: -1 if self.is_text else None])

        def shown(description: Description) -> str:
            sizes = zip(description.dims, description.metadata.shape, strict=True)
            return f"({', '.join(f'{d}: {n}' for d, n in sizes)}) in {self.described[description]}"

        for description in self.described:
            repeats = len(set(description.dims)) < len(description.dims)
            if fixed(description) != fixed(self.model) or (
                repeats and description.dims != self.model.dims
            ):
                raise GridMismatchError(
                    f"{self.path} has the shape {shown(self.model)} but {shown(description)}"
                )

    def _shape(self, dims: Sequence[str]) -> Shape:
        lengths = dict(self._lengths(self.model))
        if self.is_text:
            lengths[dims[-1]] = max(key.metadata.shape[-1] for key in self.described)
        return tuple(self.axes[dim].length if dim in self.axes else lengths[dim] for dim in dims)

    def _is_grid(self) -> bool:
        """A grid must be the same in all files. Anything else may vary from file to file."""
        model = self.model
        if model.role is Role.INDEX:
            return True
        return model.role is Role.AUXILIARY and bool(model.dims) and not model.is_time

    def _is_stacked(self, axis: Axis) -> bool:
        if self.model.role is not Role.INDEX:
            stacks = not axis.stacked.isdisjoint(self.members)
            return self.model.role is Role.DATA and stacks
        coordinate = self.members[0].variables.get(axis.coordinate or "")
        attributes = coordinate.description.metadata.attributes if coordinate else {}
        return self.path in (axis.coordinate, *bounds_of(axis.coordinate or "", attributes))

    def _choices(self) -> Iterator[tuple[str, ...]]:
        """The dimensions to try: those it must have, then more and more of the joined ones."""
        own = self.own[self.model]
        lacking = [dim for dim in self.axes if dim not in own]
        needed = {
            dim
            for dim in lacking
            if self._is_stacked(self.axes[dim]) or any(dim in key.dims for key in self.described)
        }
        for dim in self.axes.keys() & {*needed, *own}:
            spans = self.axes[dim].spans
            if lost := [member for member in self.members if member not in spans]:
                raise GridMismatchError(
                    f"{self.path} lies along {dim} in {next(iter(spans))}, "
                    f"but nothing says where on it {lost[0]} goes"
                )
        placed = [d for d in lacking if all(m in self.axes[d].spans for m in self.members)]
        optional = [] if self._is_grid() else [dim for dim in placed if dim not in needed]
        for count in range(len(optional) + 1):
            for more in combinations(optional, count):
                yield (*(dim for dim in lacking if dim in needed or dim in more), *own)

    def _arrangement(self) -> _Arrangement:
        for dims in self._choices():
            arrangement = self._arrange(dims)
            if arrangement.clash is None:
                return arrangement
            clash = arrangement.clash
        raise self._refusal(*clash)

    def _arrange(self, dims: tuple[str, ...]) -> _Arrangement:
        axes = [self.axes[dim] for dim in dims if dim in self.axes]
        owners: dict[tuple[int, ...], Piece] = {}
        arrangement = _Arrangement(dims, [])
        for member in self.members:
            variable = member.variables[self.path]
            if not axes and owners and owners[()].variable is variable:
                continue
            piece = Piece(member, self.path, self.own[variable.description], dims, self.axes)
            met = {owners.setdefault(cell, piece): None for cell in cells(axes, member)}
            for other in met:
                if other is not piece and (difference := other.difference(piece)):
                    arrangement.clash = other, piece, difference
                    return arrangement
            if piece in met or not met:
                arrangement.pieces.append(piece)
        arrangement.gaps = len(owners) < math.prod(axis.cell_count for axis in axes)
        return arrangement

    def _refusal(self, one: Piece, other: Piece, difference: str) -> CannotCombineError:
        text = f"{self.path} is not the same in {one.member} and {other.member}: {difference}"
        axes = list(self.axes.values())
        if self._is_grid() and not (self.axes and self.axes.keys() <= set(self.model.dims)):
            is_index = self.model.dims == (self.path.rpartition("/")[2],)
            hint = f". To join the files along it, pass --concat-dim {self.model.dims[-1]}"
            return GridMismatchError(text + hint * (is_index and self.model.is_time))
        if axes and all(piece.member in axis.spans for axis in axes for piece in (one, other)):
            return OverlapError(
                f"{extent(axes, one.member)} and {extent(axes, other.member)} overlap, "
                f"and both hold {self.path}"
            )
        return VariableConflictError(f"{text}. Leave it out with --exclude {self.path}")

    def _copied(
        self, pieces: list[Piece], shape: Shape, dims: Sequence[str] | None, encoding: Encoding
    ) -> VirtualArray:
        if math.prod(shape) * encoding.dtype.itemsize > MAX_COPIED_BYTES:
            raise LimitExceededError(f"the coordinate {self.path} would be larger than 1 GiB")
        values = np.full(shape, encoding.fill_value, encoding.dtype)
        for piece in pieces:
            piece.paste(values, encoding)
        return inline(values, fill_value=encoding.fill_value, dims=dims, attrs=encoding.attributes)
