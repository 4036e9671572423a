"""One file's share of a combined variable."""

from collections.abc import Iterable, Mapping, Sequence
from operator import add
from typing import Any

import numpy as np

from zchunkstore.combine.axes import Axis
from zchunkstore.combine.decoding import FLOAT32, Decoding, rounds
from zchunkstore.combine.encodings import Encoding
from zchunkstore.combine.errors import TypeMismatchError
from zchunkstore.combine.layers import Layer, layers_of, repeated, transposed
from zchunkstore.combine.members import Member, too_long
from zchunkstore.combine.times import show, spelling
from zchunkstore.core.ranges import Values
from zchunkstore.dataset.datatypes import data_type_json, scalar_json
from zchunkstore.formats.building import inline


class Piece:
    __slots__ = ("added", "member", "order", "origin", "path", "shape", "variable")

    def __init__(
        self, member: Member, path: str, own: Sequence[str], dims: Sequence[str],
        axes: Mapping[str, Axis],
    ) -> None:  # fmt: skip
        """`own` are the file's names for its dimensions, and `dims` those of the result."""
        self.member, self.path, self.variable = member, path, member.variables[path]
        shape = self.variable.description.metadata.shape
        self.added: tuple[int, ...] = ()
        self.order: list[int] | None = None
        if own != dims:
            new = [dim for dim in dims if dim not in own]
            self.added = tuple(axes[dim].spans[member][1] for dim in new)
            shape = self.added + shape
            if (names := (*new, *own)) != dims:
                self.order = [names.index(dim) for dim in dims]
                shape = tuple(shape[axis] for axis in self.order)
        self.shape = shape
        self.origin = tuple([axes[dim].spans[member][0] if dim in axes else 0 for dim in dims])

    @property
    def box(self) -> tuple[slice, ...]:
        return tuple(map(slice, self.origin, map(add, self.origin, self.shape)))

    def arranged(self, values: Values) -> Values:
        if self.added:
            values = np.broadcast_to(values, self.added + values.shape)
        return values.transpose(self.order) if self.order else values

    def difference(self, other: "Piece") -> str | None:
        """How two pieces differ where they overlap, if they do or cannot be shown not to."""
        same_box = (self.origin, self.shape) == (other.origin, other.shape)
        if same_box and self.variable is other.variable:
            return None
        if self.variable.values is not None and other.variable.values is not None:
            return self._difference_of_values(other)
        one, two = self.variable.description, other.variable.description
        if (
            same_box
            and one.dims == two.dims
            and (not one.is_time or spelling(one) == spelling(two))
            and self.member.digest(self.path) == other.member.digest(other.path)
        ):
            return None
        return "the values differ"

    def _shared_with(self, other: "Piece") -> Values:
        decoded = self.variable.description.decoding.exact(np.asarray(self.variable.values))
        window = (
            slice(max(theirs.start - at, 0), theirs.stop - at)
            for at, theirs in zip(self.origin, other.box, strict=True)
        )
        shared: Values = self.arranged(decoded)[_key(window)]
        return shared

    def _difference_of_values(self, other: "Piece") -> str | None:
        one, two = self._shared_with(other), other._shared_with(self)
        if one.dtype.kind == two.dtype.kind == "f" and FLOAT32 in (one.dtype, two.dtype):
            # One grid, written in single precision by one producer and in double by another.
            one, two = one.astype(FLOAT32), two.astype(FLOAT32)
        if one.dtype != two.dtype and "V" in (one.dtype.kind, two.dtype.kind):
            return f"it is {one.dtype} in one and {two.dtype} in the other"
        unequal = np.ravel((one != two) & ((one == one) | (two == two)))
        if not unequal.any():
            return None
        at, description = int(unequal.argmax()), self.variable.description
        first, second = (show(np.ravel(values)[at], description) for values in (one, two))
        is_flipped = one.ndim == 1 and np.array_equal(one, two[::-1])
        return f"{'it is flipped, ' * is_flipped}{first} against {second}" + f" at index {at}" * (
            one.size > 1
        )

    def paste(self, out: Values, encoding: Encoding) -> None:
        values = np.asarray(self.variable.values)
        if decoding := encoding.decodings.get(self.variable.description):
            values = decoding.apply(values, encoding.dtype, encoding.fill_value)
        out[_key(self.box)] = self.arranged(values)

    def is_rounded_by(self, encoding: Encoding) -> bool:
        """64-bit integers fit a float only if they are small, so these are read to find out."""
        decoding = encoding.decodings.get(self.variable.description)
        if decoding is None or decoding.packed or not rounds(decoding.stored, encoding.dtype):
            return False
        blocks = self.member.blocks(self.path)
        return any(too_long(raw.view(decoding.stored)[~decoding.absent(raw)]) for raw in blocks)

    def layers(self, encoding: Encoding) -> list[Layer]:
        metadata, manifest = self.variable.description.metadata, self.variable.manifest
        if manifest is None:
            copied = inline(np.asarray(self.variable.values))
            metadata, manifest = copied.metadata, copied.manifest
        decoding = encoding.decodings.get(self.variable.description)
        layers = []
        for layer in layers_of(metadata, manifest):
            if layer.conversion is not None:
                self._keep_conversion(layer, decoding, encoding)
            elif decoding:
                _convert(layer, decoding, encoding)
            layer = repeated(layer, self.added) if self.added else layer
            layer = transposed(layer, self.order) if self.order else layer
            layer.origin = tuple(map(add, layer.origin, self.origin))
            layers.append(layer)
        return layers

    def _keep_conversion(self, layer: Layer, decoding: Decoding | None, encoding: Encoding) -> None:
        """A layer has room for one conversion, and what it finds missing takes the array's fill."""
        metadata, conversion = self.variable.description.metadata, layer.conversion or {}
        fill = np.array(metadata.fill_value, metadata.dtype)
        if decoding:
            fill = decoding.apply(fill, encoding.dtype, encoding.fill_value)
        fills = [scalar_json(value, encoding.dtype) for value in (fill, encoding.fill_value)]
        if (decoding and decoding.conversion(metadata.dtype, encoding.dtype)) or (
            conversion.get("missing") and fills[0] != fills[1]
        ):
            raise TypeMismatchError(
                f"{self.path} in {self.member} is converted already, and would need a second "
                "conversion to match the other files. Combine the files that it was made from"
            )
        layer.conversion = {"data_type": data_type_json(metadata.dtype)} | conversion


def _key(slices: Iterable[slice]) -> Any:
    """An index that gives an array even where there are no dimensions."""
    return (*slices, ...)


def _convert(layer: Layer, decoding: Decoding, encoding: Encoding) -> None:
    if layer.dtype == decoding.raw != decoding.stored:
        layer.dtype = decoding.stored
        if layer.fill_value is not None:
            layer.fill_value = np.array(layer.fill_value, decoding.raw).view(decoding.stored)[()]
    layer.conversion = decoding.conversion(layer.dtype, encoding.dtype)
